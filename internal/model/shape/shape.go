// Package shape reads a model's config.json into what decides its size and its speed.
// It goes by the config's fields. The model's type only supplies those that a config leaves out.
package shape

// A Model is never changed once it is read. Engine profiles and run.json keep it, so its keys are
// part of those formats. Weights are counts of parameters, in one layer if they stand in a kind of layer.
type Model struct {
	// Type is the config's model_type. It is only shown.
	Type       string `json:"type" yaml:"type"`
	Layers     int    `json:"layers" yaml:"layers"`
	Width      int    `json:"width" yaml:"width"`
	Vocabulary int    `json:"vocabulary" yaml:"vocabulary"`
	// MaxContext is vLLM's default context limit, or 0 if the config states none.
	MaxContext int `json:"max_context,omitempty" yaml:"max_context,omitempty"`
	// Tied is set if the output head is the embedding.
	Tied bool `json:"tied,omitempty" yaml:"tied,omitempty"`

	// Mixers has an entry for each kind of attention or recurrent layer.
	Mixers []Mixer `json:"mixers" yaml:"mixers"`
	// DenseWeights are those of all dense MLP layers together.
	DenseWeights int64   `json:"dense_weights,omitempty" yaml:"dense_weights,omitempty"`
	Experts      Experts `json:"experts,omitzero" yaml:"experts,omitempty"`
	// EncoderWeights are those of a vision or audio encoder, which takes memory but no part in a step.
	EncoderWeights int64 `json:"encoder_weights,omitempty" yaml:"encoder_weights,omitempty"`

	Formats Formats `json:"formats" yaml:"formats"`
	// Notes say what the reader had to assume or pass over, each in a sentence.
	Notes []string `json:"notes,omitempty" yaml:"notes,omitempty"`
}

// A Kind is a way to mix tokens.
type Kind string

// The kinds of mixer.
const (
	// Grouped is attention with KV heads: MHA, GQA or MQA.
	Grouped Kind = "gqa"
	// Latent is MLA. All heads share one vector for each token, which every GPU keeps whole.
	Latent Kind = "mla"
	// Recurrent is Mamba or linear attention. It keeps one state for a whole context.
	Recurrent Kind = "recurrent"
)

// A Mixer stands for some layers that are alike.
type Mixer struct {
	Kind   Kind `json:"kind" yaml:"kind"`
	Layers int  `json:"layers" yaml:"layers"`
	// Heads are those of the queries, or of a recurrent state. Tensor parallelism divides them.
	Heads   int `json:"heads" yaml:"heads"`
	KVHeads int `json:"kv_heads,omitempty" yaml:"kv_heads,omitempty"` // if Grouped
	// These are the sizes of one head's key and value as a prefill attends to them, or the two sides of a head's state.
	KeySize   int `json:"key_size" yaml:"key_size"`
	ValueSize int `json:"value_size" yaml:"value_size"`
	// A Latent layer caches LatentSize + RopeSize values for a token, and takes its values from the first part.
	LatentSize int `json:"latent_size,omitempty" yaml:"latent_size,omitempty"`
	RopeSize   int `json:"rope_size,omitempty" yaml:"rope_size,omitempty"`
	// StateBytes is the size of a Recurrent layer's state, with that of its convolution.
	StateBytes int64 `json:"state_bytes,omitempty" yaml:"state_bytes,omitempty"`

	// Window is the most recent tokens that the layer keeps, or 0 if it keeps all.
	Window int `json:"window,omitempty" yaml:"window,omitempty"`
	// With a Compression, the layer keeps one entry for every so many tokens, beside its Window.
	Compression int `json:"compression,omitempty" yaml:"compression,omitempty"`
	// With Picks, a token attends to only so many entries. An indexer chooses them, from a key of
	// IndexSize for each entry. IndexHeads is 0 in a layer that takes the picks of an earlier one.
	Picks      int `json:"picks,omitempty" yaml:"picks,omitempty"`
	IndexHeads int `json:"index_heads,omitempty" yaml:"index_heads,omitempty"`
	IndexSize  int `json:"index_size,omitempty" yaml:"index_size,omitempty"`

	// Tensor parallelism divides Weights, divides KVWeights no further than by KVHeads, and gives every GPU all WholeWeights.
	Weights      int64 `json:"weights" yaml:"weights"`
	KVWeights    int64 `json:"kv_weights,omitempty" yaml:"kv_weights,omitempty"`
	WholeWeights int64 `json:"whole_weights,omitempty" yaml:"whole_weights,omitempty"`
}

// Experts describes the MoE layers, of which a dense model has none.
type Experts struct {
	Layers   int `json:"layers" yaml:"layers"`
	Count    int `json:"count" yaml:"count"`
	PerToken int `json:"per_token" yaml:"per_token"`
	// Weights are those of one expert.
	Weights int64 `json:"weights" yaml:"weights"`
	// SharedWeights are those that every token passes and that tensor parallelism divides, such as shared experts.
	SharedWeights int64 `json:"shared_weights,omitempty" yaml:"shared_weights,omitempty"`
	// RouterWeights are whole on every GPU, and never quantized. They include the projections around latent experts.
	RouterWeights int64 `json:"router_weights" yaml:"router_weights"`
}

// A Format is how numbers are stored. BF16 stands for any of 16 bits, and FP8 for any of 8.
type Format string

// The formats.
const (
	BF16 Format = "bf16"
	FP8  Format = "fp8"
	FP4  Format = "fp4"
	Int4 Format = "int4"
)

// Formats are those of a model's parts. The embedding and the head are always BF16.
type Formats struct {
	Mixers  Format `json:"mixers" yaml:"mixers"`
	Dense   Format `json:"dense" yaml:"dense"`
	Shared  Format `json:"shared" yaml:"shared"`
	Experts Format `json:"experts" yaml:"experts"`
	// KV is FP8 if the checkpoint asks for that, which vLLM follows under --kv-cache-dtype auto.
	KV Format `json:"kv" yaml:"kv"`
	// MX is set if FP4 weights have a scale for every 32, as in MXFP4, and not for every 16, as in NVFP4.
	MX bool `json:"mx,omitempty" yaml:"mx,omitempty"`
}
