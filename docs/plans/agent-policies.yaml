# policies.yaml on agent-sized sessions, in virtual time. First make the trace:
#   turnload trace synth --profile claude-code --sessions 500 --max-context 262144 -o docs/plans/agents.jsonl.zst
repeats: 5
defaults:
  trace: agents.jsonl.zst
  virtual: true
  workers: 8
  rate: 0.004
  duration: 24h
  warmup: 1h
  drain: 10m
  warm-start: true
cells:
  - {name: lmetric, policy: lmetric}
  - {name: load_only, policy: load_only}
  - {name: sticky, policy: sticky}
  - {name: unified, policy: unified}
  - {name: lmetric-capped, policy: lmetric, max-turns: 8}
