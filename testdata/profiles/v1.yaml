engine_profile: 1
settings:
  block-size: 32
  num-gpu-blocks-override: 1000
  max-model-len: 20000
  step-time: 10ms
  token-time: 20µs
  async-scheduling: true
source: made up for the tests
measured:
  max_prompt: 1000
  max_running: 8
error:
  ttft: 0.3
  tpot: 0.02
  method: none was made
