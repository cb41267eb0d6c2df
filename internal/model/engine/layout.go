package engine

// A Layout says what a model keeps of a context. As in vLLM, it has a group for each kind of layer.
type Layout []Group

// A Group is the layers that keep the same kind of KV.
type Group struct {
	TokenBytes int64 // for each token, in attention layers
	StateBytes int64 // for the whole context, in recurrent layers
}

// Layout returns that of the model which c describes.
func (c *Config) Layout() Layout {
	attention := Group{TokenBytes: int64(c.Cost.KVBytesPerToken)}
	if !c.Hybrid {
		return Layout{attention}
	}
	// vLLM pads the recurrent state to the size of a block.
	return Layout{attention, {StateBytes: attention.TokenBytes * int64(c.BlockTokens())}}
}

// Bytes returns the size of the KV of so many tokens.
func (l Layout) Bytes(tokens int) (bytes int64) {
	for _, group := range l {
		bytes += group.TokenBytes*int64(tokens) + group.StateBytes
	}
	return bytes
}
