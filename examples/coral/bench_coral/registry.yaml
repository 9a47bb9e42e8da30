methods:
  coral:
    extends: source-only
    label: Deep CORAL
    description: Source labels, with the domains' feature covariances aligned
    tasks:
      depth: &coral
        supervision: source labels, target images
        stages:
          task:
            objective: bench_coral.method:Coral
            reads: {target: [image]}
            settings: {coral: 1.0}
      segmentation: *coral
