repeats: 1
defaults: {rate: 2, duration: 1s, warmup: 200ms, drain: 500ms, workers: 1, max-turns: 2, max-output: 4, no-hash-ids: true, think-scale: 0.05}
cells:
  - {name: sticky, policy: sticky}
  - {name: lmetric, policy: lmetric}
