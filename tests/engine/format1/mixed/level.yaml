methods:
  level:
    label: Level
    tasks:
      depth:
        supervision: source labels
        stages:
          level:
            objective: level:Level
            budgets: [task]
            reads: {source: [image, depth]}
            settings: {size: [32, 32], lr: 1e-3}
