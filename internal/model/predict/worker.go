package predict

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/model/shape"
)

// A Worker is what a prediction starts from.
type Worker struct {
	// Model has passed its Check, and so has the GPU.
	Model *shape.Model
	GPU   GPU
	Deployment
	Ranks int
	// Engine holds the scheduler's settings. The prediction reads its kind, token budget, block size and drafts.
	Engine engine.Config
	// KeepBlock keeps the block's size, which vLLM would enlarge to that of a recurrent state.
	KeepBlock bool
}

// Derive returns the Engine with the pool and the costs that the worker would have, or why it could not run.
func (w Worker) Derive(c Constants) (engine.Config, *Prediction, error) {
	e := w.Engine
	d, err := w.deploy()
	if err != nil {
		return e, nil, err
	}
	pool := d.poolBytes(&c.Reserves)
	d.sizePool(&e, pool)
	if e.Blocks < 2 || e.MaxContext() < 2 {
		return e, nil, d.doesNotFit(&c.Reserves)
	}
	e.Cost = timer{d, &c, c.of(w.GPU.Family)}.cost(e.Cost)
	return e, &Prediction{
		Model: w.Model, GPU: w.GPU, Weights: d.mainFormat(), KV: d.kv,
		WeightBytes: int64(d.weightBytes()), PoolBytes: int64(pool), Error: d.measuredError(), Notes: d.notes(),
	}, nil
}

func (d *deployed) notes() (notes []string) {
	note := func(applies bool, format string, args ...any) {
		if applies {
			notes = append(notes, fmt.Sprintf(format, args...))
		}
	}
	format := d.mainFormat()
	note((format == shape.FP8 && d.GPU.FP8 == 0) || (format == shape.FP4 && d.GPU.FP4 == 0),
		"%s has no %s units, so such weights save memory and no compute.", d.GPU.Name, format)
	note(!slices.Contains([]Family{Hopper, Blackwell, CDNA}, d.GPU.Family), "%s takes the constants of Hopper GPUs.", d.GPU.Name)
	note(!d.GPU.fitsNode(d.expertGPUs), "The worker spans nodes, which are taken to have a 400 Gb/s adapter for each GPU.")
	note(d.ExpertParallel && d.Ranks > d.Model.Experts.PerToken,
		"A token is taken to go only to the GPUs of its experts, as with DeepEP. The engines' default sends it to all, which is slower.")
	note(d.Engine.Kind == engine.SGLang && d.expertGPUs > d.tensorGPUs && d.tensorGPUs > 1,
		"The worker has %d GPUs, as with SGLang's --tp %[1]d --dp %d --enable-dp-attention: --tensor-parallel-size is for one rank.", d.expertGPUs, d.Ranks)
	note(!d.has(isLasting), "Every layer has a window, but a running request is taken to hold its whole context, so fewer fit than in a real worker.")
	note(d.Engine.Drafts > 0, "The draft model is taken to be one more layer, as MTP and EAGLE are.")
	return notes
}

// A deployed worker has its settings resolved.
type deployed struct {
	Worker
	kv shape.Format
	// tensorGPUs divide a rank's layers. expertGPUs divide the experts, which all ranks share.
	tensorGPUs, expertGPUs int
}

func (w Worker) deploy() (*deployed, error) {
	if w.Quantization != "" {
		w.Model = w.Model.Quantized(shape.Format(w.Quantization))
	}
	d := &deployed{Worker: w, kv: w.Model.Formats.KV, tensorGPUs: cmp.Or(w.TensorParallel, 1)}
	d.expertGPUs = d.tensorGPUs
	if d.isMoE() {
		d.expertGPUs *= w.Ranks
	}
	switch {
	case strings.HasPrefix(w.KVCacheDType, "fp8"):
		d.kv = shape.FP8
	case strings.HasPrefix(w.KVCacheDType, "b"):
		d.kv = shape.BF16
	case d.has(isCompressed):
		d.kv = shape.FP8 // the kernels of compressed attention default to it
	case d.has(isSparse) && d.has(isLatent) && (w.GPU.Family == BlackwellRTX || w.GPU.Family == Blackwell && w.Engine.Kind == engine.SGLang):
		d.kv = shape.FP8 // and so do those of sparse MLA there
	}
	return d, d.checkParallelism()
}

func (d *deployed) isMoE() bool { return d.Model.Experts.Layers > 0 }

func (d *deployed) has(matches func(shape.Mixer) bool) bool { return d.layers(matches) > 0 }

func (d *deployed) layers(matches func(shape.Mixer) bool) (count int) {
	for _, m := range d.Model.Mixers {
		if matches(m) {
			count += m.Layers
		}
	}
	return count
}

// lastingLayers counts those that keep something of every token, as a draft layer does. It is at least 1.
func (d *deployed) lastingLayers() float64 {
	return float64(cmp.Or(d.layers(isLasting), d.layers(isAttention)))
}

func isLasting(m shape.Mixer) bool    { return isAttention(m) && (m.Window == 0 || isCompressed(m)) }
func isRecurrent(m shape.Mixer) bool  { return m.Kind == shape.Recurrent }
func isAttention(m shape.Mixer) bool  { return m.Kind != shape.Recurrent }
func isLatent(m shape.Mixer) bool     { return m.Kind == shape.Latent }
func isCompressed(m shape.Mixer) bool { return m.Compression > 0 }
func isSparse(m shape.Mixer) bool     { return m.Picks > 0 }

// checkParallelism refuses what the engines refuse.
func (d *deployed) checkParallelism() error {
	gpus, parts := d.tensorGPUs, d.Engine.ContextParallel
	if gpus%parts != 0 {
		return fmt.Errorf("--decode-context-parallel-size %d does not divide --tensor-parallel-size %d", parts, gpus)
	}
	for _, m := range d.Model.Mixers {
		if m.Heads%gpus != 0 {
			return fmt.Errorf("--tensor-parallel-size %d does not divide the model's %d heads", gpus, m.Heads)
		}
		if m.Kind == shape.Grouped && max(m.KVHeads, gpus)%min(m.KVHeads, gpus) != 0 {
			return fmt.Errorf("--tensor-parallel-size %d neither divides the model's %d KV heads nor is a multiple of them", gpus, m.KVHeads)
		}
		if parts > 1 && (m.Window > 0 || m.Kind == shape.Grouped && parts*m.KVHeads > gpus) {
			return fmt.Errorf("--decode-context-parallel-size %d needs layers without windows, whose KV so many GPUs would otherwise each hold", parts)
		}
	}
	switch {
	case d.ExpertParallel && !d.isMoE():
		return errors.New("--enable-expert-parallel needs an MoE model, and this one is dense")
	case d.ExpertParallel && d.expertGPUs > d.Model.Experts.Count:
		return fmt.Errorf("--enable-expert-parallel cannot spread %d experts over %d GPUs", d.Model.Experts.Count, d.expertGPUs)
	}
	return nil
}
