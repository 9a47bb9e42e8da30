# The built-in methods. docs/plugins.md describes the format, and docs/methods.md each method.
# A stage's settings are its paper's recipe. A preset's budgets replace them, equally for every method.
# A budget's lr_scale multiplies the recipe's learning rates, but none that --set or an ablation gives.

defaults: {demo_preset: tiny, cpu_preset: small, full_preset: paper, unchanged: identity, stress_translator: physical-fog}

tasks:
  translation: {kind: image, source: clear, target: foggy}
  depth:
    kind: depth
    source: vkitti
    target: kitti
    settings: {task: depth, max_depth: 655.35, <<: &network {width: 64, backbone: unet, pretrained: true}}
  segmentation:
    kind: classes
    source: vkitti
    target: kitti
    settings: {task: segmentation, tanh_logits: false, <<: *network}

presets:
  tiny:
    description: under a minute a stage on a CPU
    demo: {size: [96, 320], train: 256, test: 32}
    light: true
    budgets:
      translation: {size: [64, 64], margin: 8, width: 16, blocks: 3, steps: 300, lr_scale: 5}
      own-rate: {lr_scale: 1}
      latent: {size: [64, 64], test_size: [64, 64], width: 16, batch: 8, steps: 300, inversion_steps: 20, half_life: 160}
      adaptation: {size: [48, 160], width: 8, blocks: 2, grid: [3, 10], max_depth: 80.0, hold: 0.5, halve_at: []}
      style: {batch: 1, steps: 300, lr_scale: 5}
      task: {batch: 4, steps: 250, lr_scale: 60}
      contrast: {batch: 8, steps: 50, lr_scale: 20}
      joint: {batch: 2, steps: 50, lr_scale: 1}
      frozen: {size: [80, 256], batch: 1, steps: 150, lr_scale: 2, width: 32, memory: 64, replay: 4, updates: 4}
      tuned: {size: [64, 192], backbone: resnet18, width: 16, block: 8, steps: 200, lr_scale: 10, momentum: 0.9, confidence: 0.9}
      resnet: {backbone: resnet18.a1_in1k, lr_scale: 10}
      content: {batch: 4, steps: 50, lr_scale: 10}
      semantic: {panoptic: none, instances: 8, mask_size: [31, 31], box_scale: [1.0, 1.0]}
  small:
    description: minutes a stage on a CPU
    demo: {size: [192, 640], train: 512, test: 64}
    light: true
    budgets:
      translation: {size: [128, 128], margin: 16, width: 16, blocks: 4, steps: 600, lr_scale: 5}
      own-rate: {lr_scale: 1}
      latent: {size: [64, 64], test_size: [128, 128], width: 32, batch: 16, steps: 600, inversion_steps: 50, half_life: 1000}
      adaptation: {size: [96, 320], width: 8, blocks: 3, grid: [6, 20], max_depth: 80.0, hold: 0.5, halve_at: []}
      style: {batch: 1, steps: 500, lr_scale: 5}
      task: {batch: 4, steps: 500, lr_scale: 40}
      contrast: {batch: 8, steps: 100, lr_scale: 20}
      joint: {batch: 2, steps: 100, lr_scale: 1}
      frozen: {size: [160, 544], batch: 1, steps: 900, lr_scale: 2, width: 64, memory: 128, replay: 4, updates: 4}
      frozen-depth: {size: [224, 736], steps: 600, memory: 300, updates: 5}
      tuned: {size: [128, 416], backbone: resnet18, width: 32, block: 8, steps: 400, lr_scale: 10, momentum: 0.98, confidence: 0.9}
      resnet: {backbone: resnet18.a1_in1k, lr_scale: 10}
      content: {batch: 4, steps: 100, lr_scale: 10}
      semantic: {instances: 12, mask_size: [31, 31], box_scale: [1.0, 1.0]}
  paper:
    description: the papers' networks and schedules; days on a GPU
    demo: {size: [375, 1242], train: 256, test: 32}

stages:
  # Translation.
  control:
    budgets: [translation]
    settings: {size: [256, 256]}
  translator:
    budgets: [translation]
    reads: {source: [image], target: [image]}
    settings: {size: [256, 256], margin: 30, batch: 1, epochs: 200, hold: 0.5, lr: 2e-4, betas: [0.5, 0.999], width: 64}
  cyclegan:
    use: translator
    objective: bench_plugins.translators.cyclegan:CycleGAN
    two_way: true
    settings: {blocks: 9, cycle: 10.0, identity: 0.5, pool: 50, d_every: 1}
  pix2pix:
    objective: bench_plugins.translators.pix2pix:Pix2Pix
    budgets: [translation]
    reads: {source: [image, pair]}
    settings:
      {size: [256, 256], margin: 30, epochs: 200, hold: 0.5, lr: 2e-4, betas: [0.5, 0.999], width: 64, reconstruction: 100.0}
  latent:
    budgets: [latent]
    reads: {target: [image]}
    settings:
      size: [64, 64]
      test_size: [256, 256]
      batch: 64
      epochs: 25
      lr: 2e-4
      betas: [0.5, 0.999]
      width: 64
      inversion_steps: 200

  # Adaptation. An epoch is the length of Eigen's training list, whatever the data.
  style:
    use: cyclegan
    budgets: [adaptation, style]
    settings: {translator: cyclegan, size: [192, 640], margin: 0, batch: 4, epoch: 22600, epochs: 10}
  network:
    budgets: [adaptation, task]
    settings:
      {size: [192, 640], batch: 8, epoch: 22600, epochs: 20, halve_at: [0.5], jitter: 0.2, lr: 1e-4, betas: [0.9, 0.999]}
  task:
    use: network
    objective: bench_plugins.adaptation.supervised:Supervised
    supervised: true
    reads: {source: [image]}
  contrast:
    use: network
    objective: bench_plugins.adaptation.dacl:Contrast
    budgets: [adaptation, contrast]
    settings:
      <<: *network
      rotate: 5
      queue: 1024
      negatives: 65536
      dimensions: 256
      head_layers: 1
      temperature: 0.07
      momentum: 0.999
  contrast-target: {use: contrast, reads: {source: [image]}, inputs: {translator: style.to_target}}
  contrast-source: {use: contrast, reads: {target: [image]}, inputs: {translator: style.to_source}}
  one-way:
    use: task
    objective: bench_plugins.adaptation.gasda:OneWay
    reads: {target: [image, right, stereo]}
    settings: {rotate: 5, geometry: 1.0, smoothness: 0.01}
  depth-target: {use: one-way, inputs: {translator: style.to_target}, settings: {look: target}, choices: {look: [target]}}
  depth-source: {use: one-way, inputs: {translator: style.to_source}, settings: {look: source}, choices: {look: [source]}}
  joint:
    use: network
    objective: bench_plugins.adaptation.gasda:Joint
    budgets: [adaptation, joint]
    reads: {source: [image, depth], target: [image, right, stereo]}
    inputs: {style: style, target_net: depth-target.net, source_net: depth-source.net}
    settings:
      batch: 4
      epochs: 40
      halve_at: [0.25, 0.5, 0.75]
      rotate: 5
      betas: [0.95, 0.999]
      style_lr: 5e-5
      style_betas: [0.5, 0.9]
      cycle: 1.0
      identity: 30.0
      supervision: 50.0
      geometry: 50.0
      consistency: 50.0
      smoothness: 0.01
  frozen:
    budgets: [frozen]
    settings:
      size: [256, 832]
      batch: 8
      epoch: 22600
      epochs: 10
      hold: 0.5
      jitter: 0.2
      lr: 1e-3
      betas: [0.9, 0.999]
      backbone: vit_small_patch14_dinov2.lvd142m
      pretrained: true
      width: 256
      dropout: 0.2
      memory: 128
      replay: 2
      updates: 2
  frozen-depth:
    use: frozen
    objective: bench_plugins.adaptation.self_train:Depth
    budgets: [frozen, frozen-depth]
    version: 2
    reads: {source: [image, depth]}
    settings: {max_depth: 135.0, source_weight: 1.0}
  frozen-segmentation:
    use: frozen
    objective: bench_plugins.adaptation.self_train:Segmentation
    reads: {source: [image, label]}
    settings: {momentum: 0.99, confidence: 0.9}
  desc:
    use: network
    settings: {batch: 2, halve_at: [], flip: false, betas: [0.95, 0.999]}
  desc-panoptic:
    use: desc
    annotators:
      panoptic: {load: "bench_plugins.adaptation.panoptic:load", fields: [class_ids, instance_ids]}
    reads: {source: [image, depth, class_ids, instance_ids, focal]}
    settings: {panoptic: facebook/detr-resnet-101-panoptic, supervision: 50.0}

methods:
  identity:
    label: Identity
    description: The unchanged input
    control: true
    tasks:
      translation:
        supervision: none
        stages:
          identity: {use: control, objective: "bench_plugins.translators.controls:Identity"}

  physical-fog:
    label: Physical fog
    description: The optical model of fog, at a visibility in metres
    control: true
    optical: true
    tasks:
      translation:
        supervision: none
        weather: fog
        stages:
          physical-fog:
            use: control
            objective: bench_plugins.translators.controls:PhysicalFog
            version: 2
            settings: &fog {depth: auto, visibility: 150.0, airlight: 0.0}

  plasma-fog:
    label: Plasma fog
    description: The fog of imagecorruptions, a fractal veil that ignores depth
    control: true
    tasks:
      translation:
        supervision: none
        weather: fog
        stages:
          plasma-fog:
            use: control
            objective: bench_plugins.translators.augmentations:PlasmaFog
            settings: {severity: 3}

  patch-fog:
    label: Patch fog
    description: The RandomFog of albumentations, white discs and a blur that ignore depth
    control: true
    tasks:
      translation:
        supervision: none
        weather: fog
        stages:
          patch-fog: {use: control, objective: "bench_plugins.translators.augmentations:PatchFog"}

  dcgan:
    label: DCGAN
    description: A generator of target images, inverted for each input
    tasks:
      translation:
        supervision: target only, latent inversion
        stages:
          dcgan: {use: latent, objective: "bench_plugins.translators.dcgan:DCGAN"}

  cogan:
    label: CoGAN
    description: Two generators on one latent, which is found by inverting the source's
    tasks:
      translation:
        supervision: unpaired, latent inversion
        stages:
          cogan:
            use: latent
            objective: bench_plugins.translators.cogan:CoGAN
            reads: {source: [image]}
            params: {weight_decay: 5e-4}

  stylegan2:
    label: StyleGAN2
    description: A style-based generator of target images, inverted for each input
    tasks:
      translation:
        default: false
        supervision: target only, latent inversion
        stages:
          stylegan2:
            use: latent
            objective: bench_plugins.translators.stylegan2:StyleGAN2
            settings:
              size: [256, 256]
              micro_batch: 8
              epoch: 1000000
              lr: 2.5e-3
              betas: [0.0, 0.99]
              mapping_layers: 8
              group: 8
              mixing: 0.9
              gamma: 1.0
              path_length: 2.0
              half_life: 20000

  pix2pix:
    label: Pix2Pix
    description: Translation learnt from aligned pairs, or without them from the fog model's
    tasks:
      translation:
        supervision: paired
        stages:
          pix2pix: {use: pix2pix}
        without_pairs:
          supervision: fog-model pairs
          weather: fog
          stages:
            pix2pix:
              use: pix2pix
              objective: bench_plugins.translators.pix2pix:FogModelPix2Pix
              version: 2
              reads: {source: [image, distance]}
              camera: true
              settings: *fog

  flat-road:
    label: Flat road
    description: A level road that ends in a wall, whatever the image shows
    control: true
    tasks:
      depth:
        supervision: none
        stages:
          flat-road:
            objective: bench_plugins.adaptation.flat_road:FlatRoad
            budgets: [adaptation]
            settings: {size: [192, 640], camera_height: 1.65, wall: 20.0}

  source-only:
    label: Source only
    description: The task network trained on the source, with no adaptation
    tasks:
      depth: &source-only
        supervision: source labels
        stages:
          task: {use: task}
      segmentation: *source-only

  grl:
    label: GRL
    description: Features that a domain classifier cannot tell apart, through gradient reversal
    tasks:
      depth: &grl
        supervision: source labels, target images
        stages:
          grl:
            use: task
            objective: bench_plugins.adaptation.grl:GRL
            reads: {target: [image]}
            settings: {domain_weight: 1.0}
      segmentation: *grl

  cyclegan:
    label: CycleGAN
    description: Unpaired translation by cycle consistency; for depth and segmentation, training on its output
    tasks:
      translation:
        supervision: unpaired
        importer: bench_plugins.official:CYCLEGAN
        stages:
          cyclegan: {use: cyclegan}
      depth: &cyclegan
        supervision: source labels, target images
        stages:
          style: {use: style}
          task: {use: task, inputs: {translator: style.to_target}}
      segmentation: *cyclegan

  cut:
    label: CUT
    description: One-way unpaired translation by patchwise contrast
    tasks:
      translation:
        default: false
        supervision: unpaired
        stages:
          cut:
            use: translator
            objective: bench_plugins.translators.cut:CUT
            budgets: [translation, own-rate]  # its initial weights are so small that a raised rate overturns them
            settings: {epochs: 400, blocks: 9, patches: 256, temperature: 0.07}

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

  depth-affine:
    label: Depth-affine (ours)
    description: A smooth field of colour transforms from the image and its depth, for real-time use
    tasks:
      translation:
        default: false
        supervision: unpaired
        stages:
          depth-affine:
            use: translator
            objective: bench_plugins.translators.depth_affine:DepthAffine
            version: 2
            two_way: true
            reads: {source: [image, guide], target: [image, guide]}
            settings:
              {epochs: 100, blocks: 2, stride: 4, cycle: 1.0, identity: 0.0, pool: 50, d_every: 1, depth: auto}

  t2net:
    label: T2Net
    description: A translator and a depth network trained together, with aligned features
    tasks:
      depth:
        default: false
        supervision: source labels, target images
        stages:
          t2net:
            use: task
            objective: bench_plugins.adaptation.t2net:T2Net
            reads: {target: [image]}
            settings:
              batch: 6
              epochs: 10
              hold: 0.6
              halve_at: []
              jitter: 0
              rotate: 5
              max_depth: 80.0
              betas: [0.95, 0.999]
              style_lr: 5e-5
              style_betas: [0.5, 0.9]
              grid: [12, 40]
              pool: 20
              d_every: 5
              supervision: 100.0
              identity: 100.0
              features: 0.1
              smoothness: 0.1

  monodepth:
    label: Monodepth
    description: The target's stereo pairs alone, which shows what synthetic data adds
    tasks:
      depth:
        default: false
        supervision: target stereo
        stages:
          monodepth:
            use: network
            objective: bench_plugins.adaptation.monodepth:Monodepth
            reads: {target: [image, right, stereo]}
            settings: {<<: *network, epochs: 50, halve_at: [0.6, 0.8], smoothness: 0.1, consistency: 1.0}

  atapour:
    label: Atapour et al.
    description: The source-only network on real images translated to the synthetic style
    tasks:
      depth:
        default: false
        supervision: source labels, target images
        stages:
          style: {use: style}
          task: {use: task}
          atapour:
            objective: bench_plugins.adaptation.atapour:TranslateThenPredict
            budgets: [adaptation]
            inputs: {to_source: style.to_source, net: task.net}
            settings: {size: [192, 640]}

  adadepth:
    label: AdaDepth (reconstruction)
    description: A ResNet whose last stage is adapted against critics of features and of depth; rebuilt without code
    tasks:
      depth:
        default: false
        supervision: source labels, target images; pretrained encoder
        stages:
          fcrn:
            use: network
            objective: bench_plugins.adaptation.adadepth:SourceDepth
            budgets: [adaptation, task, resnet]
            kind: depth
            reads: {source: [image, depth]}
            settings: {backbone: resnet50.a1_in1k, pretrained: true, width: 64, max_depth: 80.0}
          content:
            use: network
            objective: bench_plugins.adaptation.adadepth:Content
            budgets: [adaptation, content]
            reads: {target: [image]}
            inputs: {encoder: fcrn.net.encoder}
            settings: {steps: 2000, halve_at: []}
          adadepth:
            use: network
            objective: bench_plugins.adaptation.adadepth:AdaDepth
            budgets: [adaptation, joint]
            reads: {source: [image, depth], target: [image]}
            inputs: {net: fcrn.net, reconstruction: content.reconstruction}
            protocols: [median-scaled]
            settings: {steps: 20000, halve_at: [], betas: [0.5, 0.999], critic_lr: 1e-5, width: 64, content: 10.0}

  desc:
    label: DESC
    description: T2Net's image adaptation, taught by depth from classes and edges and by the sizes of objects
    tasks:
      depth:
        default: false
        supervision: source labels, target images
        stages:
          semantic:
            use: desc-panoptic
            objective: bench_plugins.adaptation.desc:Semantic
            budgets: [adaptation, task, semantic]
            settings:
              <<: *network
              task: depth
              max_depth: 80.0
              batch: 4
              epochs: 10
              instances: 32
              mask_size: [92, 308]
              box_scale: [368.0, 1232.0]
          images:
            use: desc
            objective: bench_plugins.adaptation.desc:Images
            supervised: true
            reads: {source: [image], target: [image]}
            settings:
              max_depth: 80.0
              style_lr: 5e-5
              style_betas: [0.5, 0.9]
              pool: 20
              d_every: 1
              supervision: 50.0
              identity: 100.0
              smoothness: 0.01
          desc:
            use: desc-panoptic
            objective: bench_plugins.adaptation.desc:DESC
            budgets: [adaptation, joint, semantic]
            reads: {target: [image, class_ids, instance_ids, focal]}
            inputs: {net: images.net, translator: images.to_target, semantic_net: semantic.net, heights: semantic.heights}
            protocols: [median-scaled]
            settings: {steps: 20000, smoothness: 0.01, consistency: 1.0, prior: 1.0}

  dacl:
    label: DACL
    description: The CycleGAN baseline, from an encoder pretrained by contrast between an image and its translation
    tasks:
      segmentation: &dacl
        supervision: source labels, target images
        importer: bench_plugins.official:DACL
        stages:
          style: {use: style}
          contrast-target: {use: contrast-target}
          task: {use: task, inputs: {translator: style.to_target, encoder: contrast-target.query.encoder}}
      depth: {<<: *dacl, default: false, importer: null}

  gasda:
    label: GASDA
    description: Translation both ways, two depth networks and stereo geometry
    tasks:
      depth:
        supervision: source labels, target stereo
        importer: bench_plugins.official:GASDA
        stages:
          style: {use: style}
          depth-target: {use: depth-target}
          depth-source: {use: depth-source}
          joint: {use: joint}

  gasda-dacl:
    extends: gasda
    label: GASDA+DACL
    description: GASDA, from encoders pretrained by DACL's contrast
    tasks:
      depth:
        importer: bench_plugins.official:GASDA
        stages:
          contrast-target: {use: contrast-target}
          contrast-source: {use: contrast-source}
          depth-target: {inputs: {encoder: contrast-target.query.encoder}}
          depth-source: {inputs: {encoder: contrast-source.query.encoder}}

  mic:
    label: MIC
    description: DAFormer's self-training with masked image consistency, without HRDA's crops
    tasks:
      segmentation:
        default: false
        supervision: source labels, target images; pretrained encoder
        stages:
          mic:
            objective: bench_plugins.adaptation.mic:MIC
            budgets: [tuned]
            reads: {source: [image, label], target: [image]}
            settings:
              size: [512, 1024]
              batch: 2
              steps: 40000
              rare_class_temperature: 0.01
              optimiser: adamw
              lr: 6e-4
              backbone_lr_scale: 0.1
              betas: [0.9, 0.999]
              weight_decay: 0.01
              warm_up: 0.0375
              schedule: linear
              backbone: pvt_v2_b5
              pretrained: true
              width: 256
              dropout: 0.1
              momentum: 0.999
              confidence: 0.968
              borders: [0.03, 0.235, 0.015]
              mixed: 1.0
              pasted: 0.5
              colour_jitter: 0.2
              blur: 0.5
              masked: 1.0
              hidden: 0.7
              block: 32
              distance: 0.005
              objects: auto
              coverage: 0.75
    ablations:
      no-masking: {label: no masking, settings: {masked: 0.0}}
      no-mixing: {label: no class mixing, settings: {pasted: 0.0}}
      no-distortion: {label: no colour jitter or blur, settings: {colour_jitter: 0.0, blur: 0.0}}
      no-average: {label: no averaged teacher, settings: {momentum: 0.0}}
      no-rare-classes: {label: no rare-class sampling, settings: {rare_class_temperature: none}}
      no-distance: {label: no feature distance, settings: {distance: 0.0}}
      no-target: {label: no target losses, settings: {mixed: 0.0, masked: 0.0}}

  source-only-frozen:
    label: Source only, frozen encoder (ours)
    description: The network of self-train on the source alone, which shows what its encoder gives
    tasks:
      depth:
        default: false
        supervision: source labels; pretrained encoder
        stages:
          frozen: {use: frozen-depth}
      segmentation:
        default: false
        supervision: source labels; pretrained encoder
        stages:
          frozen: {use: frozen-segmentation}

  self-train:
    label: Self-train (ours)
    description: A head on a frozen, pretrained encoder, with pseudo-labels on the target
    tasks:
      depth:
        default: false
        supervision: source labels, target stereo; pretrained encoder
        stages:
          self-train: {use: frozen-depth, reads: {target: [image, matches]}, settings: {source_weight: 0.05}}
      segmentation:
        default: false
        supervision: source labels, target images; pretrained encoder
        stages:
          self-train: {use: frozen-segmentation, reads: {target: [image]}}

sweeps:
  # Around the DAB-GAN paper's best values; its own grid is not published.
  hyperparameters:
    method: dabgan
    vary:
      hold: [0.25, 0.5, 0.75]
      cycle: [10.0, 50.0, 100.0, 200.0]
      identity: [0.1, 0.5, 1.0]
