# The built-in methods. docs/plugins.md describes the format.
# A stage's settings are its paper's recipe. A preset's budgets replace them, equally for every method.

tasks:
  translation: {source: clear, target: foggy}
  depth:
    source: vkitti
    target: kitti
    truth: depth
    settings: {task: depth, width: 64, backbone: unet, pretrained: true, max_depth: 655.35}
  segmentation:
    source: vkitti
    target: kitti
    truth: label
    settings: {task: segmentation, width: 64, backbone: unet, pretrained: true, tanh_logits: false}

presets:
  tiny:
    description: under a minute a stage on a CPU
    demo: {size: [96, 320], train: 256, test: 32}
    budgets:
      translation: {size: [64, 64], margin: 8, width: 16, blocks: 3, steps: 300, lr_scale: 5}
      latent: {resolution: 64, width: 16, batch: 8, micro_batch: null, steps: 300, inversion_steps: 30}
      adaptation: {size: [48, 160], width: 8, blocks: 2, max_depth: 80.0, lr_scale: 20}
      style: {batch: 1, steps: 300, lr_scale: 5}
      task: {batch: 4, steps: 200}
      contrast: {batch: 8, steps: 50}
      joint: {batch: 2, steps: 50, lr_scale: 2}
  small:
    description: minutes a stage on a CPU
    demo: {size: [192, 640], train: 512, test: 64}
    budgets:
      translation: {size: [128, 128], margin: 16, width: 16, blocks: 4, steps: 1000, lr_scale: 5}
      latent: {resolution: 64, width: 32, batch: 16, micro_batch: null, steps: 1000, inversion_steps: 100}
      adaptation: {size: [96, 320], width: 8, blocks: 3, max_depth: 80.0, lr_scale: 20}
      style: {batch: 1, steps: 800, lr_scale: 5}
      task: {batch: 4, steps: 800}
      contrast: {batch: 8, steps: 200}
      joint: {batch: 2, steps: 200, lr_scale: 2}
  paper:
    description: the papers' networks and schedules; days on a GPU
    demo: {size: [375, 1242], train: 256, test: 32}

stages:
  translator:
    budgets: [translation]
    reads: {source: [image], target: [image]}
    settings: {size: [256, 256], margin: 30, batch: 1, epochs: 200, hold: 0.5, lr: 2e-4, betas: [0.5, 0.999], width: 64}

  cyclegan:
    use: translator
    objective: bench_plugins.translators.cyclegan:CycleGAN
    two_way: true
    settings: {blocks: 9, cycle: 10.0, identity: 0.5, pool: 50, d_every: 1}

  task:
    objective: bench_plugins.adaptation.supervised:Supervised
    budgets: [adaptation, task]
    supervised: true
    reads: {source: [image]}
    settings:
      {size: [192, 640], batch: 8, epoch: 22600, epochs: 20, halve_at: [0.5], jitter: 0.2, lr: 1e-4, betas: [0.9, 0.999]}

methods:
  identity:
    label: Identity
    description: The unchanged input
    control: true
    tasks:
      translation:
        supervision: none
        stages:
          identity:
            objective: bench_plugins.translators.controls:Identity
            budgets: [translation]
            settings: {size: [256, 256]}

  cyclegan:
    label: CycleGAN
    description: Unpaired translation by cycle consistency; for depth and segmentation, training on its output
    tasks:
      translation:
        supervision: unpaired
        stages:
          cyclegan: {use: cyclegan}

  dabgan:
    label: DAB-GAN
    description: CycleGAN with a depth branch and self-attention
    tasks:
      translation:
        supervision: unpaired
        stages:
          dabgan:
            use: cyclegan
            objective: bench_plugins.translators.dabgan:DABGAN
            reads: {source: [image, guide], target: [image, guide]}
            settings: {epochs: 100, crop: centre, cycle: 100.0, d_every: 3, depth: auto, attention: true, fusion: after-tanh}
            choices: {fusion: [after-tanh, before-tanh]}
    ablations:
      no-depth: {label: no depth, settings: {depth: none}}
      no-attention: {label: no attention, settings: {attention: false}}
      no-both: {label: no depth or attention, settings: {depth: none, attention: false}}

  source-only:
    label: Source only
    description: The task network trained on the source, with no adaptation
    tasks:
      depth: &source-only
        supervision: source labels
        stages:
          task: {use: task}
      segmentation: *source-only

sweeps:
  hyperparameters:
    method: dabgan
    vary:
      hold: [0.25, 0.5, 0.75]
      cycle: [10.0, 50.0, 100.0, 200.0]
      identity: [0.1, 0.5, 1.0]
