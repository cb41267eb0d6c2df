package predict

// Constants are what physics cannot tell. None is for one model. They offset each other, so none
// is a kernel's efficiency. BenchmarkDerive in internal/testing/published fits them to measurements.
type Constants struct {
	Hopper, Blackwell, CDNA FamilyConstants

	// MoELaunch is what an MoE layer adds to a layer's launches, as a share of them.
	MoELaunch float64
	// SyncS is a layer's wait for the other GPUs, for each doubling of them.
	SyncS float64
	// ExpertCompute is the share of a dense layer's speed that experts reach, with their routing.
	ExpertCompute float64
	// Narrowing is the exponent by which the higher peak of FP8 or FP4 becomes speed.
	Narrowing float64
	// These are the delays of a request outside its steps.
	VLLMRequestS, SGLangRequestS float64

	Reserves Reserves
}

// FamilyConstants hold a layer's launches, and shares of the GPU's peaks.
type FamilyConstants struct{ LayerS, Memory, Compute, Link float64 }

// Reserves are the GiB of its share of a GPU that an engine gives to neither the weights nor the pool.
type Reserves struct {
	// vLLM sets activations and buffers aside within its share, and SGLang outside.
	OneGPU, SeveralGPUs, LargeMoE, SGLang float64
}

// Short prompts cannot tell these costs, so they are not fitted.
const (
	// kvBandwidth and attentionCompute are the shares of the peaks that well-made attention kernels reach.
	kvBandwidth      = 0.85
	attentionCompute = 0.6
	// promptS is the time in which an API server takes in 1,000 tokens.
	promptS = 0.0017
)

// Fitted returns the constants that predictions use.
func Fitted() Constants {
	return Constants{
		Hopper:    FamilyConstants{LayerS: 55.3e-6, Memory: 0.801, Compute: 0.733, Link: 0.459},
		Blackwell: FamilyConstants{LayerS: 48.3e-6, Memory: 0.933, Compute: 0.531, Link: 0.212},
		CDNA:      FamilyConstants{LayerS: 81e-6, Memory: 0.762, Compute: 0.33, Link: 0.286},
		MoELaunch: 0.286, SyncS: 5.89e-6, ExpertCompute: 0.262, Narrowing: 0.781,
		VLLMRequestS: 0.02, SGLangRequestS: 0.16,
		Reserves: Reserves{OneGPU: 2.4, SeveralGPUs: 4.1, LargeMoE: 8.1, SGLang: 2.3},
	}
}

// of returns Hopper's constants for a family that has none.
func (c *Constants) of(family Family) FamilyConstants {
	switch family {
	case Blackwell:
		return c.Blackwell
	case CDNA:
		return c.CDNA
	}
	return c.Hopper
}
