package predict

import "github.com/turnload/turnload/internal/model/shape"

// A part is some weights on one GPU.
type part struct {
	count  float64
	format shape.Format
}

// bytes has four-bit weights with the scales of their groups. Those of integers vary, about this size.
func (d *deployed) bytes(p part) float64 {
	switch {
	case p.format == shape.FP8:
		return p.count
	case p.format == shape.FP4 && !d.Model.Formats.MX:
		return p.count * (0.5 + 1.0/16)
	case p.format == shape.FP4, p.format == shape.Int4:
		return p.count * (0.5 + 1.0/32)
	}
	return p.count * 2
}

// passed returns the weights that every token passes, but for the head.
func (d *deployed) passed() (parts []part) {
	model, gpus := d.Model, float64(d.tensorGPUs)
	for _, m := range model.Mixers {
		kvGPUs := gpus
		if m.Kind == shape.Grouped {
			kvGPUs = min(gpus, float64(m.KVHeads))
		}
		each := float64(m.Weights)/gpus + float64(m.KVWeights)/kvGPUs + float64(m.WholeWeights)
		parts = append(parts, part{float64(m.Layers) * each, model.Formats.Mixers})
	}
	moeLayers := float64(model.Experts.Layers)
	return append(parts,
		part{float64(model.DenseWeights) / gpus, model.Formats.Dense},
		part{moeLayers * float64(model.Experts.SharedWeights) / gpus, model.Formats.Shared},
		part{moeLayers * float64(model.Experts.RouterWeights), shape.BF16})
}

// head is also the size of the embedding.
func (d *deployed) head() part {
	return part{float64(d.Model.Vocabulary) * float64(d.Model.Width) / float64(d.tensorGPUs), shape.BF16}
}

// experts returns so many experts of each MoE layer, divided among some GPUs.
func (d *deployed) experts(count, gpus int) part {
	e := d.Model.Experts
	return part{float64(e.Layers) * float64(count) * float64(e.Weights) / float64(gpus), d.Model.Formats.Experts}
}

func (d *deployed) passedBytes() (bytes float64) {
	for _, p := range d.passed() {
		bytes += d.bytes(p)
	}
	return bytes
}

func (d *deployed) expertBytes() float64 {
	return d.bytes(d.experts(d.Model.Experts.Count, d.expertGPUs))
}

// weightBytes returns what one GPU holds. A draft model is one more layer, as MTP and EAGLE are.
func (d *deployed) weightBytes() float64 {
	bytes := d.passedBytes() + d.expertBytes()
	if d.Engine.Drafts > 0 {
		bytes += bytes / float64(d.Model.Layers)
	}
	if !d.Model.Tied {
		bytes += d.bytes(d.head())
	}
	return bytes + d.bytes(d.head()) + d.bytes(part{float64(d.Model.EncoderWeights) / float64(d.tensorGPUs), shape.BF16})
}

// mainFormat returns that of most weights.
func (d *deployed) mainFormat() shape.Format {
	if d.isMoE() {
		return d.Model.Formats.Experts
	}
	return d.Model.Formats.Dense
}
