package predict

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/model/shape"
	"github.com/turnload/turnload/internal/units"
)

const (
	gibibyte = 1 << 30
	// largeMoE is the number of GPUs from which an MoE model's buffers take a larger reserve.
	largeMoE = 4
	// mostBlocks is the limit of --num-gpu-blocks-override.
	mostBlocks = 1 << 30
)

// of returns the reserve that applies to a worker.
func (r *Reserves) of(d *deployed) float64 {
	switch {
	case d.Engine.Kind == engine.SGLang:
		return r.SGLang
	case d.isMoE() && d.expertGPUs >= largeMoE:
		return r.LargeMoE
	case d.expertGPUs > 1:
		return r.SeveralGPUs
	}
	return r.OneGPU
}

// poolBytes returns what one GPU has left for KV.
func (d *deployed) poolBytes(reserves *Reserves) float64 {
	return (d.memoryShare()*d.GPU.MemoryGiB-reserves.of(d))*gibibyte - d.weightBytes()
}

// A footprint is what a request keeps on one GPU.
type footprint struct {
	// These are the bytes of a token, in the layers that keep all tokens and in those that keep a window.
	token, windowToken float64
	// draftToken is the draft layer's part of token.
	draftToken float64
	window     int
	state      float64
}

func (d *deployed) footprint() (f footprint) {
	for _, c := range d.caches() {
		if c.isWindow {
			f.windowToken, f.window = f.windowToken+c.bytes, max(f.window, c.limit)
		} else {
			f.token += c.bytes
		}
	}
	if f.token == 0 { // where all layers slide, the prefix cache keeps whole prompts all the same
		f = footprint{token: f.windowToken}
	}
	if d.Engine.Drafts > 0 {
		f.draftToken = f.token / d.lastingLayers()
		f.token += f.draftToken
	}
	f.state = d.stateBytes()
	return f
}

// sizePool sets the cache's layout and its blocks.
func (d *deployed) sizePool(e *engine.Config, bytes float64) {
	f := d.footprint()
	// Every GPU loads its part over a link of its own. Of the latent KV that all have, vLLM keeps one copy in host memory.
	copies, allAlike := float64(d.tensorGPUs), d.layers(isLatent) == d.layers(isAttention) && f.state == 0 && e.ContextParallel == 1
	if allAlike && e.Kind != engine.SGLang && d.GPU.Family != CDNA && d.GPU.fitsNode(d.tensorGPUs) {
		copies = 1
	}
	usual := engine.DefaultCost()
	e.Cost.KVBytesPerToken = int(min(math.Ceil(copies*f.token/float64(e.ContextParallel)), gibibyte))
	e.Cost.HostGBps, e.Cost.TransferGBps = copies*usual.HostGBps, copies*usual.TransferGBps
	e.Hybrid = f.state > 0
	if e.Kind == engine.SGLang {
		// States and windows have pools of their own, in fixed ratios to the attention's.
		const stateRatio = 0.9
		windowRatio := 0.8
		if d.has(isCompressed) {
			windowRatio = 0.1
		}
		if e.Hybrid {
			bytes /= 1 + stateRatio
			const statesOfRequest = 5
			e.MaxSeqs = int(max(1, min(float64(e.MaxSeqs), stateRatio*bytes/f.state/statesOfRequest)))
		}
		f.token += windowRatio * f.windowToken
	} else {
		e.Window, e.WindowShare = f.window, f.windowToken/f.token
		if e.Hybrid {
			d.padBlocks(e, f)
		}
	}
	// Under context parallelism, a GPU holds one hash unit of each block.
	e.Blocks = int(min(bytes/(f.token*float64(e.HashUnit)), mostBlocks))
}

// padBlocks makes a block of one attention layer as large as the state of one recurrent layer, as vLLM does.
func (d *deployed) padBlocks(e *engine.Config, f footprint) {
	ratio := float64(d.layers(isRecurrent)) / float64(d.layers(isAttention))
	unit := e.HashUnit
	if d.has(isLatent) {
		unit = max(unit, 128)
	}
	const largestBlock = 16_384
	if !d.KeepBlock {
		e.HashUnit = int(min(float64(unit)*math.Ceil(f.state/ratio/(f.token-f.draftToken)/float64(unit)), largestBlock))
	}
	e.StateBlocks = int(math.Ceil(max(ratio, f.state/(f.token*float64(e.HashUnit)))))
}

// memoryShare returns that of a GPU's memory which the engine takes.
func (d *deployed) memoryShare() float64 {
	if d.Engine.Kind != engine.SGLang {
		return cmp.Or(d.MemoryShare, 0.92)
	}
	share := cmp.Or(d.MemoryShare, d.sglangMemoryShare())
	if d.GPU.Family == CDNA {
		share *= 0.85 // SGLang leaves the rest to AMD's attention kernels, whoever chose the share
	}
	return share
}

// remedy returns the least change with which the model fits.
func (d *deployed) remedy(reserves *Reserves) string {
	fits := func(w Worker) bool {
		changed, err := w.deploy()
		return err == nil && changed.poolBytes(reserves) > gibibyte
	}
	if d.Engine.Kind == engine.SGLang && d.MemoryShare == 0 && d.memoryShare() < 0.6 {
		return "SGLang sets the rest aside for --max-num-batched-tokens, which here is for each rank: lower that, or give --gpu-memory-utilization"
	}
	var remedies []string
	narrower := d.Worker
	if narrower.Quantization = string(shape.FP8); d.mainFormat() == shape.BF16 && fits(narrower) {
		remedies = append(remedies, "--quantization fp8")
	}
	for wider := d.Worker; wider.TensorParallel < 64; {
		if wider.TensorParallel = 2 * max(1, wider.TensorParallel); fits(wider) {
			remedies = append(remedies, fmt.Sprint("--tensor-parallel-size ", wider.TensorParallel))
			break
		}
	}
	if remedies == nil {
		return "Use more GPUs, a larger one, or --quantization"
	}
	return "It fits with " + strings.Join(remedies, ", or with ")
}

// doesNotFit says why, and what would.
func (d *deployed) doesNotFit(reserves *Reserves) error {
	return fmt.Errorf("the model does not fit %s: in %s its weights take %.1f GiB of each, and the engine's buffers %.1f, of the %.1f that it may use (%s of %.1f). %s",
		units.Counted(d.expertGPUs, d.GPU.Name+" GPU"), d.mainFormat(), d.weightBytes()/gibibyte, reserves.of(d),
		d.memoryShare()*d.GPU.MemoryGiB, units.Percent(d.memoryShare()), d.GPU.MemoryGiB, d.remedy(reserves))
}
