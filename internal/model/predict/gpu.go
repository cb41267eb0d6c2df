package predict

// A GPU is a row of the built-in table, or a user's file. Its TFLOPS are dense, and 0 for a format that it lacks.
type GPU struct {
	Name   string `json:"name" yaml:"name"`
	Family Family `json:"family" yaml:"family"`
	// MemoryGiB is what software sees.
	MemoryGiB     float64 `json:"memory_gib" yaml:"memory_gib"`
	BandwidthTBps float64 `json:"bandwidth_tb_s" yaml:"bandwidth_tb_s"`
	BF16          float64 `json:"bf16_tflops" yaml:"bf16_tflops"`
	FP8           float64 `json:"fp8_tflops,omitempty" yaml:"fp8_tflops,omitempty"`
	FP4           float64 `json:"fp4_tflops,omitempty" yaml:"fp4_tflops,omitempty"`
	// LinkGBps is the speed to the other GPUs of a worker, one way.
	LinkGBps float64 `json:"link_gb_s" yaml:"link_gb_s"`
}

// A Family is the GPUs that share their kernels, and so their constants.
type Family string
