engine_profile: 1
settings:
  async-scheduling: "true"
  attention-time: 56ns
  block-size: "16"
  context-time: 1.95us
  enable-prefix-caching: "true"
  engine: vllm
  expert-time: 3.26ms
  gpu-type: H200
  kv-bytes-per-token: "8192"
  max-num-batched-tokens: "8192"
  max-num-seqs: "1024"
  mixed-context-time: 0s
  model-config: config.json
  num-gpu-blocks-override: "1995525"
  prompt-time: 1.87ms
  request-time: 26.1ms
  step-time: 919us
  tensor-parallel-size: "2"
  token-time: 5.29us
source: 4 rows of made.csv
measured:
  max_prompt: 4000
  max_running: 16
error:
  ttft: 0.509
  tpot: 0.603
  method: the median error of the rows at concurrency 16, by a fit of the other rows
model:
  type: made_up
  layers: 8
  width: 2048
  vocabulary: 50000
  max_context: 65536
  mixers:
    - kind: gqa
      layers: 4
      heads: 16
      kv_heads: 4
      key_size: 128
      value_size: 128
      window: 256
      weights: 8388608
      kv_weights: 2097152
    - kind: gqa
      layers: 4
      heads: 16
      kv_heads: 4
      key_size: 128
      value_size: 128
      weights: 8388608
      kv_weights: 2097152
  experts:
    layers: 8
    count: 64
    per_token: 4
    weights: 6291456
    router_weights: 131072
  formats:
    mixers: bf16
    dense: bf16
    shared: bf16
    experts: bf16
    kv: bf16
  notes:
    - tie_word_embeddings is missing, and is taken to be false.
gpu:
  name: H200
  family: hopper
  memory_gib: 140.4
  bandwidth_tb_s: 4.8
  bf16_tflops: 989
  fp8_tflops: 1979
  link_gb_s: 450
  node_gpus: 8
