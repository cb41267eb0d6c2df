# Four routing policies on eight simulated workers, and one of them again on
# sessions cut to eight turns. For real workers, replace "workers: 8" with a
# list of their URLs under "worker".
repeats: 3
defaults:
  workers: 8
  rate: 12
  duration: 40s
  warm-start: true
cells:
  - {name: lmetric, policy: lmetric}
  - {name: load_only, policy: load_only}
  - {name: sticky, policy: sticky}
  - {name: unified, policy: unified}
  - {name: lmetric-capped, policy: lmetric, max-turns: 8}
