tasks:
  night: {like: translation, source: day, target: dark}

methods:
  dimmed:
    label: Dimmed
    description: The input with less light, as by a shorter exposure
    control: true
    tasks:
      night:
        supervision: none
        stages:
          dimmed: {use: control, objective: "bench_night.dimmed:Dimmed", settings: {stops: 4.0}}

benchmarks:
  night:
    task: night
    data: day
    protocols:
      default:
        description: Against the input and held-out pictures of the night
        scorer: bench.metrics.translation:Translation
        reads: [image]
        weights: {dinov2: "bench.metrics.weights:dinov2"}

tables:
  night:
    title: Day to night
    benchmark: night
    rank_by: [fd_dinov2]
    worst_by: [structure]
    columns:
      fd_dinov2: {label: FD DINOv2, better: lower, digits: 1, basis: dinov2}
      structure: {label: Structure distance, better: lower}
      psnr_input: {label: PSNR input, digits: 2}
