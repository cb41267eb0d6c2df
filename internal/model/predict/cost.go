package predict

import (
	"math"
	"slices"
	"time"

	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/model/shape"
)

// A timer gives the seconds of a deployed worker's parts.
type timer struct {
	*deployed
	*Constants
	FamilyConstants
}

// cost sets the times of steps and requests, and leaves those of transfers.
func (t timer) cost(cost engine.Cost) engine.Cost {
	bend := new(engine.CostShape)
	layers, head := t.launches()+t.read(t.passedBytes()), t.read(t.bytes(t.head()))
	experts := t.read(t.expertBytes())
	dense, routed := t.denseToken(), t.routedToken()
	if e := t.Model.Experts; t.isMoE() {
		bend.ExpertChance, bend.ExpertWork = float64(e.PerToken)/float64(e.Count), routed/(dense+routed)
		if t.ExpertParallel && t.expertGPUs > 1 {
			bend.Experts, bend.ExpertGPUs = e.Count, t.expertGPUs
		}
	}
	// The draft layer sees every token once, and then takes a pass of its own, with the head, for each draft.
	oneLayer, withDraft := 1/float64(t.Model.Layers), 1.0
	if t.Engine.Drafts > 0 {
		withDraft += oneLayer
	}
	context, attention := t.attention(bend)

	cost.Step, cost.Experts, cost.Token = duration(layers+head), duration(experts*withDraft), duration((dense+routed)*withDraft)
	cost.Draft = duration(layers*oneLayer + head)
	cost.Context, cost.Attention = duration(1000*context), duration(1000*attention)
	cost.Request, cost.Prompt = duration(t.VLLMRequestS), duration(promptS)
	if t.Engine.Kind == engine.SGLang {
		cost.Request = duration(t.SGLangRequestS)
	}
	cost.Shape = bend
	return cost
}

// duration stays within the range of a cost's flag, and above 0 if there is any cost.
func duration(seconds float64) time.Duration {
	return time.Duration(math.Ceil(min(seconds, 60) * float64(time.Second)))
}

func (t timer) read(bytes float64) float64 { return bytes / (t.GPU.bytesPerSecond() * t.Memory) }

func (t timer) compute(p part) float64 {
	base := t.GPU.flops(shape.BF16)
	return 2 * p.count / (base * math.Pow(t.GPU.flops(p.format)/base, t.Narrowing) * t.Compute)
}

// launches returns the time that a step's many small kernels take, however few its tokens.
// MLA, an indexer and a recurrent layer each have about as many again as a plain layer.
func (t timer) launches() float64 {
	layers, moeLayers := float64(t.Model.Layers), float64(t.Model.Experts.Layers)
	intricate := t.layers(isLatent) + t.layers(isRecurrent) + t.layers(func(m shape.Mixer) bool { return m.IndexHeads > 0 })
	doublings := layers*math.Log2(float64(t.tensorGPUs)) + moeLayers*math.Log2(float64(t.expertGPUs/t.tensorGPUs))
	return t.LayerS*(layers+float64(intricate)+t.MoELaunch*moeLayers) + t.SyncS*doublings
}

// exchange returns the time in which some GPUs sum a token's activations, and each gets the result.
func (t timer) exchange(gpus int) float64 {
	bytes := 2 * t.bytes(part{float64(t.Model.Width), shape.BF16}) * float64(gpus-1) / float64(gpus)
	return bytes / (t.GPU.linkBytesPerSecond(gpus) * t.Link)
}

// denseToken returns a token's time outside attention and the routed experts. A layer has two exchanges.
func (t timer) denseToken() float64 {
	seconds := 2 * float64(t.Model.Layers) * t.exchange(t.tensorGPUs)
	for _, p := range t.passed() {
		seconds += t.compute(p)
	}
	return seconds
}

// routedToken returns a token's time in the experts, if every rank has as many tokens.
// Ranks that share slices of the experts exchange the tokens of them all. Whole experts need only those that pick them.
func (t timer) routedToken() float64 {
	e := t.Model.Experts
	seconds := t.compute(t.experts(e.PerToken, t.tensorGPUs)) / t.ExpertCompute
	if copies := t.Ranks; t.expertGPUs > t.tensorGPUs {
		if t.ExpertParallel {
			copies = min(copies, e.PerToken)
		}
		seconds += float64(e.Layers) * (float64(copies)*t.exchange(t.expertGPUs) - t.exchange(t.tensorGPUs))
	}
	return seconds
}

// attention returns a request's time for a token of context and for a pair of tokens, while
// its context is short. It notes in bend how a long one differs.
func (t timer) attention(bend *engine.CostShape) (context, pair float64) {
	// No attention kernel outruns the GPU's matrix products.
	compute, bandwidth := min(attentionCompute, t.Compute), t.GPU.bytesPerSecond()*kvBandwidth
	read := func(c cache) float64 { return c.bytes / float64(t.Engine.ContextParallel) / bandwidth }
	caches := t.caches()
	for _, c := range caches {
		context, pair = context+read(c), pair+c.prefill/compute
	}
	for _, c := range caches {
		i := slices.IndexFunc(bend.Reaches, func(r engine.Reach) bool { return r.Limit == c.limit })
		if i < 0 {
			i, bend.Reaches = len(bend.Reaches), append(bend.Reaches, engine.Reach{Limit: c.limit})
		}
		reach := &bend.Reaches[i]
		reach.Context += read(c) / context
		reach.Attention += c.prefill / compute / pair
		reach.Decode += c.decode / compute / pair
		bend.Expand += c.expand / compute / pair
		if c.limit == 0 {
			bend.DraftContext += read(c) / context / t.lastingLayers()
		}
	}
	bend.State = 2 * t.stateBytes() / bandwidth / context // it is read and written
	return context, pair
}
