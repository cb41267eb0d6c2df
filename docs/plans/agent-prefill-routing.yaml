# prefill-routing.yaml on agent-sized sessions, in virtual time. The head of
# agent-policies.yaml says how to make the trace.
repeats: 3
defaults:
  trace: agents.jsonl.zst
  virtual: true
  prefill-workers: 6
  decode-workers: 2
  rate: 0.002
  duration: 24h
  warmup: 1h
  drain: 10m
  warm-start: true
cells:
  - {name: rr, prefill-routing: rr}
  - {name: session, prefill-routing: session}
