package predict

// A Deployment says which model runs on which GPUs, mostly in vLLM's flags.
type Deployment struct {
	ModelConfig string `json:"model_config,omitempty" flag:"model-config" arg:"model" path:"or-name" nonempty:"true" help:"predict the workers for this model: a config.json, a model's folder or a Hugging Face id"`
	GPUType     string `json:"gpu_type,omitempty" flag:"gpu-type" arg:"GPU" path:"or-name" nonempty:"true" help:"the GPU that it runs on: a name such as H200, or a YAML file of its figures"`
	// TensorParallel is 0 if nothing says how many GPUs a rank has.
	TensorParallel int     `json:"tensor_parallel_size,omitempty" flag:"tensor-parallel-size" arg:"N" range:"1..1024" help:"GPUs of each rank (default 1)"`
	ExpertParallel bool    `json:"enable_expert_parallel,omitempty" flag:"enable-expert-parallel" help:"give each GPU whole experts, not a slice of every one"`
	Quantization   string  `json:"quantization,omitempty" flag:"quantization" choices:"bf16,fp8,fp4,int4" help:"format of the weights (default: the config's)"`
	KVCacheDType   string  `json:"kv_cache_dtype,omitempty" flag:"kv-cache-dtype" choices:"auto,bf16,bfloat16,fp8,fp8_e4m3,fp8_e5m2" arg:"auto|bf16|fp8" help:"format of the KV cache (default auto: the config's, else bf16)"`
	MemoryShare    float64 `json:"gpu_memory_utilization,omitempty" flag:"gpu-memory-utilization" arg:"share" range:"0.01..1" help:"share of a GPU's memory that the engine takes (default: the engine's own, 0.92 for vLLM)"`
}
