package shape

import (
	"fmt"
	"slices"
	"unicode"
)

// The limits are far beyond any model, and keep every product of counts within an int64.
const (
	maxLayers     = 1 << 10
	maxSize       = 1 << 18
	maxVocabulary = 1 << 24
	maxTokens     = 1 << 30
	maxWeights    = 1 << 40 // of a layer, with all its experts
	maxNotes      = 32
)

// A checker keeps the first fault of the part that its path names.
type checker struct {
	path string
	findings
}

func within[N int | int64](c *checker, key string, n, least, most N) {
	switch {
	case n >= least && n <= most:
	case least == most:
		c.refuse("%s%s is %d, but must be %d", c.path, key, n, least)
	default:
		c.refuse("%s%s is %d, but must be from %d to %d", c.path, key, n, least, most)
	}
}

// sizeIf wants a size where it applies, and none elsewhere.
func sizeIf[N int | int64](c *checker, applies bool, key string, n, most N) {
	if applies {
		within(c, key, n, 1, most)
	} else {
		within(c, key, n, 0, 0)
	}
}

func oneOf[T ~string](c *checker, key string, value T, allowed ...T) {
	if !slices.Contains(allowed, value) {
		c.refuse("%s%s is %.40q, but must be one of %v", c.path, key, value, allowed)
	}
}

// Check tells whether a model, which may have been edited by hand, is one to compute with.
func (m *Model) Check() error {
	c := &checker{}
	within(c, "layers", m.Layers, 1, maxLayers)
	within(c, "width", m.Width, 1, maxSize)
	within(c, "vocabulary", m.Vocabulary, 1, maxVocabulary)
	within(c, "max_context", m.MaxContext, 0, maxTokens)
	within(c, "dense_weights", m.DenseWeights, 0, maxLayers*maxWeights)
	within(c, "encoder_weights", m.EncoderWeights, 0, maxWeights)
	within(c, "the number of mixers", len(m.Mixers), 1, 2*maxLayers)
	within(c, "the number of notes", len(m.Notes), 0, maxNotes)
	for _, text := range append([]string{m.Type}, m.Notes...) {
		if slices.ContainsFunc([]rune(text), func(r rune) bool { return !unicode.IsPrint(r) }) {
			c.refuse("%.40q has a character that cannot be shown", text)
		}
	}

	// A layer may have attention and a recurrent state side by side, or neither.
	attention, recurrent := 0, 0
	for i, mixer := range m.Mixers {
		c.path = fmt.Sprintf("mixers[%d].", i)
		mixer.check(c)
		if mixer.Kind == Recurrent {
			recurrent += mixer.Layers
		} else {
			attention += mixer.Layers
		}
	}
	c.path = ""
	within(c, "the number of attention layers", attention, 1, m.Layers)
	within(c, "the number of recurrent layers", recurrent, 0, m.Layers)

	c.path = "experts."
	if e := m.Experts; e != (Experts{}) {
		within(c, "layers", e.Layers, 1, m.Layers)
		within(c, "count", e.Count, 1, maxSize)
		within(c, "per_token", e.PerToken, 1, e.Count)
		within(c, "weights", e.Weights, 1, maxWeights/int64(max(e.Count, 1)))
		within(c, "shared_weights", e.SharedWeights, 0, maxWeights)
		within(c, "router_weights", e.RouterWeights, 0, maxWeights)
	}

	c.path = "formats."
	oneOf(c, "mixers", m.Formats.Mixers, BF16, FP8, FP4, Int4)
	oneOf(c, "dense", m.Formats.Dense, BF16, FP8, FP4, Int4)
	oneOf(c, "shared", m.Formats.Shared, BF16, FP8, FP4, Int4)
	oneOf(c, "experts", m.Formats.Experts, BF16, FP8, FP4, Int4)
	oneOf(c, "kv", m.Formats.KV, BF16, FP8)
	return c.err
}

func (m Mixer) check(c *checker) {
	oneOf(c, "kind", m.Kind, Grouped, Latent, Recurrent)
	within(c, "layers", m.Layers, 1, maxLayers)
	within(c, "heads", m.Heads, 1, maxSize)
	within(c, "key_size", m.KeySize, 1, maxSize)
	within(c, "value_size", m.ValueSize, 1, maxSize)
	sizeIf(c, m.Kind == Grouped, "kv_heads", m.KVHeads, m.Heads)
	sizeIf(c, m.Kind == Latent, "latent_size", m.LatentSize, maxSize)
	sizeIf(c, m.Kind == Latent && m.RopeSize != 0, "rope_size", m.RopeSize, maxSize)
	sizeIf(c, m.Kind == Recurrent, "state_bytes", m.StateBytes, maxWeights)
	sizeIf(c, m.Kind != Recurrent && m.Window != 0, "window", m.Window, maxTokens)
	sizeIf(c, m.Kind != Recurrent && m.Compression != 0, "compression", m.Compression, maxSize)
	sizeIf(c, m.Kind != Recurrent && m.Picks != 0, "picks", m.Picks, maxTokens)
	sizeIf(c, m.Picks != 0 && m.IndexHeads != 0, "index_heads", m.IndexHeads, maxSize)
	sizeIf(c, m.IndexHeads != 0, "index_size", m.IndexSize, maxSize)
	within(c, "weights", m.Weights, 1, maxWeights)
	sizeIf(c, m.Kind == Grouped && m.KVWeights != 0, "kv_weights", m.KVWeights, maxWeights)
	within(c, "whole_weights", m.WholeWeights, 0, maxWeights)
}
