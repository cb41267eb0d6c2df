package engine

// A Layout says what a model keeps of a context. As in vLLM, it has a group for each kind of layer.
type Layout []Group

// A Group is the layers that keep the same kind of KV.
type Group struct {
	TokenBytes int64 // for each token, in attention layers
	Window     int   // if it is not 0, those layers keep only so many tokens
	StateBytes int64 // for the whole context, in recurrent layers
}

// Layout returns that of the model which c describes.
func (c *Config) Layout() Layout {
	tokenBytes := int64(c.Cost.KVBytesPerToken)
	layout := Layout{{TokenBytes: tokenBytes}}
	if c.Window > 0 {
		layout = append(layout, Group{TokenBytes: int64(float64(tokenBytes) * c.WindowShare), Window: c.BlocksFor(c.Window) * c.BlockTokens()})
	}
	if c.Hybrid { // vLLM pads the recurrent state to whole blocks
		layout = append(layout, Group{StateBytes: tokenBytes * int64(c.stateBlocks()*c.BlockTokens())})
	}
	return layout
}

// Bytes returns the size of the KV of so many tokens.
func (l Layout) Bytes(tokens int) (bytes int64) {
	for _, group := range l {
		kept := tokens
		if group.Window > 0 {
			kept = min(tokens, group.Window)
		}
		bytes += group.TokenBytes*int64(kept) + group.StateBytes
	}
	return bytes
}
