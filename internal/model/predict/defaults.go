package predict

import (
	"math"

	"github.com/turnload/turnload/internal/model/engine"
)

// Defaults returns the Engine with the scheduler's settings that vLLM 0.33 or SGLang 0.5.23 picks for the GPU.
func (w *Worker) Defaults() engine.Config {
	e, memory := w.Engine, w.GPU.MemoryGiB
	e.Async = true
	switch {
	case e.Kind == engine.SGLang:
		e.MaxBatchedTokens, e.MaxSeqs = sglangChunk(memory), 2048
		sharing := 1
		if w.Model.Experts.Layers > 0 { // its ranks are then those of DP attention, which share these limits
			sharing = w.Ranks
		}
		if e.MaxBatchedTokens /= sharing; e.Drafts > 0 {
			e.MaxSeqs = max(1, 48/sharing)
		}
	case memory >= 160:
		e.MaxBatchedTokens, e.MaxSeqs = 16_384, 1024
	case memory >= 70 && w.GPU.Family != Ampere:
		e.MaxBatchedTokens, e.MaxSeqs = 8192, 1024
	default:
		e.MaxBatchedTokens, e.MaxSeqs = 2048, 256
	}
	return e
}

func sglangChunk(memoryGiB float64) int {
	switch {
	case memoryGiB < 20:
		return 2048
	case memoryGiB < 60:
		return 4096
	case memoryGiB < 160:
		return 8192
	}
	return 16_384
}

// sglangMemoryShare returns its --mem-fraction-static, which leaves room for a chunk's activations and for CUDA graphs.
func (d *deployed) sglangMemoryShare() float64 {
	memory, ranks := d.GPU.MemoryGiB, float64(d.expertGPUs/d.tensorGPUs)
	graphBatch := 512.0
	if memory < 160 && d.expertGPUs < 4 {
		graphBatch = 256
	}
	mebibytes := 1024 + 1.5*max(2048, ranks*float64(d.Engine.MaxBatchedTokens)) + 128*float64(d.expertGPUs) + 2*graphBatch
	if d.has(isLatent) {
		mebibytes += 1024
	}
	if ranks > 1 {
		mebibytes += 4.5 * graphBatch * ranks
	}
	if memory > 60 {
		mebibytes = max(mebibytes, 10_240)
	}
	share := max(0, 1-mebibytes/1024/memory)
	if encoder := float64(d.Model.EncoderWeights); encoder > 0 {
		const usualEncoder = 3e8 // ViT-L
		share *= 0.95 * min(max(1.1-0.1*encoder/usualEncoder, 0.8), 1.05)
	}
	return math.Round(1000*share) / 1000
}
