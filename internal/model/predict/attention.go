package predict

import "github.com/turnload/turnload/internal/model/shape"

// sparseHeads is how many heads the kernels of sparse attention compute, however few a GPU has.
const sparseHeads = 64

// A cache is one kind of entry that some layers keep. Its figures are for one token of context, on one GPU.
type cache struct {
	bytes float64
	// A window keeps only its last limit tokens. Other caches keep all, and attend to so many unless it is 0.
	limit    int
	isWindow bool
	// These are seconds at the GPU's peak: for a new token to attend to it in a prefill and in
	// a decode, and for a prefill to expand it into keys and values.
	prefill, decode, expand float64
}

func (d *deployed) caches() (caches []cache) {
	for _, m := range d.Model.Mixers {
		if isRecurrent(m) {
			continue
		}
		layers, entries := float64(m.Layers), 1/float64(max(1, m.Compression))
		main := d.entry(m)
		if m.Window > 0 {
			window := main.times(layers)
			window.limit, window.isWindow = m.Window, true
			caches = append(caches, window)
		}
		if isLasting(m) {
			main.limit = m.Picks * max(1, m.Compression)
			caches = append(caches, main.times(layers*entries))
		}
		if m.IndexHeads > 0 {
			caches = append(caches, d.indexEntry(m).times(layers*entries))
		}
	}
	return caches
}

func (c cache) times(count float64) cache {
	c.bytes, c.prefill, c.decode, c.expand = count*c.bytes, count*c.prefill, count*c.decode, count*c.expand
	return c
}

// entry returns what one layer keeps of a token. Attention computes in 16 bits, whatever the cache holds.
func (d *deployed) entry(m shape.Mixer) cache {
	heads, perOperation := float64(m.Heads/d.tensorGPUs), 2/d.GPU.flops(shape.BF16)
	width := float64(m.KeySize + m.ValueSize)
	if m.Kind == shape.Grouped {
		values := part{float64(max(1, m.KVHeads/d.tensorGPUs)) * width, d.kv}
		return cache{bytes: d.bytes(values), prefill: heads * width * perOperation, decode: heads * width * perOperation}
	}

	// A decode attends to the latent vector itself. A prefill expands it first, since the heads are then narrower.
	latent, rope := float64(m.LatentSize), float64(m.RopeSize)
	c := cache{bytes: d.bytes(part{latent + rope, d.kv})}
	if !isSparse(m) && !isCompressed(m) {
		c.prefill, c.decode = heads*width*perOperation, heads*(2*latent+rope)*perOperation
		c.expand = heads * latent * (width - rope) * perOperation
		return c
	}
	if d.kv == shape.FP8 { // the rotary part stays in 16 bits, and there are scales
		c.bytes = latent + 2*rope + latent/32
	}
	c.decode = max(heads, sparseHeads) * (2*latent + rope) * perOperation
	c.prefill = c.decode
	return c
}

// indexEntry returns an indexer's key, which has 8 bits and a scale. Every GPU runs the whole indexer.
func (d *deployed) indexEntry(m shape.Mixer) cache {
	const scaleBytes, scoreBytes = 4, 4
	// Each score is written, and read again to pick the best.
	seconds := 2*float64(m.IndexHeads*m.IndexSize)/d.GPU.flops(shape.FP8) + 2*scoreBytes/d.GPU.bytesPerSecond()
	return cache{bytes: float64(m.IndexSize + scaleBytes), prefill: seconds, decode: seconds}
}

// stateBytes returns the size of a request's recurrent state on one GPU.
func (d *deployed) stateBytes() (bytes float64) {
	for _, m := range d.Model.Mixers {
		bytes += float64(m.Layers) * float64(m.StateBytes) / float64(d.tensorGPUs)
	}
	return bytes
}
