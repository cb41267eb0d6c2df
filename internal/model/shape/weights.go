package shape

import (
	"slices"
	"strings"
)

// Parameters counts all weights, and those that a token of text passes. Both have the embedding and the head.
// Norms, biases and the layers of a built-in draft model are left out.
func (m *Model) Parameters() (total, active int64) {
	common := times(m.Vocabulary, m.Width)
	if !m.Tied {
		common *= 2
	}
	common += m.DenseWeights
	for _, mixer := range m.Mixers {
		common += int64(mixer.Layers) * (mixer.Weights + mixer.KVWeights + mixer.WholeWeights)
	}
	e := m.Experts
	common += int64(e.Layers) * (e.SharedWeights + e.RouterWeights)
	return common + m.EncoderWeights + times(e.Layers, e.Count)*e.Weights, common + times(e.Layers, e.PerToken)*e.Weights
}

// IsQuantized reports whether any weights have fewer than 16 bits.
func (m *Model) IsQuantized() bool {
	return m.Formats != Formats{Mixers: BF16, Dense: BF16, Shared: BF16, Experts: BF16, KV: m.Formats.KV}
}

// Quantized returns the model as a checkpoint in that format usually is. Four bits are for all
// linear layers of a dense model, but only for the routed experts of an MoE model.
func (m Model) Quantized(f Format) *Model {
	rest := func(own Format) Format {
		switch {
		case f == BF16 || f == FP8 || m.Experts.Layers == 0:
			return f
		case own == FP8:
			return FP8
		}
		return BF16
	}
	m.Formats = Formats{Mixers: rest(m.Formats.Mixers), Dense: rest(m.Formats.Dense), Shared: rest(m.Formats.Shared), Experts: f, KV: m.Formats.KV, MX: m.Formats.MX && f == FP4}
	m.Notes = slices.DeleteFunc(slices.Clone(m.Notes), func(note string) bool { return strings.HasPrefix(note, formatNote) })
	return &m
}
