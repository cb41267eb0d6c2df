package shape

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// MaxConfigBytes leaves room for a quantized model's list of all its modules.
const MaxConfigBytes = 16 << 20

const maxFields = 2000

// A config is the part of a config.json that describes the language model.
type config struct {
	fields
	layers, width, maxContext int
}

// A block holds the weights of one layer. Any part may be absent.
type block struct {
	attention, recurrent Mixer
	dense                int64
	experts              Experts
}

// Parse reads a config.json. It refuses what it knows that it cannot describe, and notes what it is unsure of.
func Parse(data []byte) (*Model, error) { return ParseQuantized(data, nil) }

// ParseQuantized also takes the hf_quant_config.json beside a config, if there is one.
// As in vLLM, it counts only if the config says nothing of quantization.
func ParseQuantized(data, quantization []byte) (*Model, error) {
	found := &findings{}
	root := decode("the config", data, found)
	c := config{fields: root}
	if name := root.find("text_config", "llm_config", "language_config"); name != "" {
		c.fields = root.object(name)
	}
	if len(root.values) > maxFields || len(c.values) > maxFields {
		found.refuse("the config has more than %d fields", maxFields)
	}
	if found.err != nil {
		return nil, found.err
	}
	c.addImplied(cmp.Or(c.text("model_type"), root.text("model_type")))
	refuseOtherArchitectures(root)
	refuseOtherArchitectures(c.fields)

	c.width = c.need("hidden_size", "n_embd", "n_embed")
	c.maxContext = c.readMaxContext()
	m := &Model{
		Type:       printable(cmp.Or(root.text("model_type"), c.text("model_type")), 60),
		Width:      c.width,
		Vocabulary: c.needUpTo(maxVocabulary, "padded_vocab_size", "vocab_size"),
		MaxContext: c.maxContext,
	}
	blocks := c.readBlocks()
	for _, b := range blocks {
		m.add(b, found)
	}
	if !slices.ContainsFunc(m.Mixers, func(mixer Mixer) bool { return mixer.Kind != Recurrent }) {
		found.refuse("no layer has attention: a model without a KV cache is not covered")
	}
	m.Formats = c.readFormats(root, quantization, blocks)
	m.EncoderWeights = readEncoders(root, c.width)
	c.reportUnread()
	if found.err != nil {
		return nil, found.err
	}
	if err := m.Check(); err != nil {
		return nil, fmt.Errorf("the config's sizes do not fit together: %w", err)
	}
	m.Tied = c.readTied(root, m)
	if total, _ := m.Parameters(); m.EncoderWeights > total/10 {
		found.note("The size of the encoders, %d%% of the weights, is an estimate.", m.EncoderWeights/(total/100+1))
	}
	if m.Notes = found.notes; found.err != nil {
		return nil, found.err
	}
	return m, nil
}

// readBlocks also finds out how many layers there are.
func (c *config) readBlocks() (blocks []block) {
	if !c.has("num_hidden_layers") {
		c.layers = min(len(c.texts("layers_block_type")), maxLayers)
	}
	if c.layers == 0 {
		c.layers = c.needUpTo(maxLayers, "num_hidden_layers", "n_layer", "num_layers")
	}
	layers := c.readLayers()
	var recurrent Mixer
	if slices.ContainsFunc(layers, func(l layer) bool { return l.recurrent }) {
		recurrent = c.readRecurrent()
	} else { // Granite's configs have the sizes of Mamba even so.
		c.passOver(slices.DeleteFunc(c.names(), func(name string) bool { return !isRecurrentField(name) })...)
	}
	for _, l := range layers {
		if c.err != nil {
			return nil
		}
		var b block
		own := c.forLayer(l)
		if l.recurrent {
			b.recurrent = recurrent
		}
		if l.attention != noAttention {
			b.attention = own.readAttention(l)
		}
		switch l.mlp {
		case denseMLP:
			b.dense = own.readDense()
		case expertMLP:
			b.experts = own.readExperts()
		}
		blocks = append(blocks, b)
	}
	return blocks
}

func (m *Model) add(b block, found *findings) {
	m.Layers++
	m.DenseWeights += b.dense
	for _, mixer := range []Mixer{b.attention, b.recurrent} {
		alike := slices.IndexFunc(m.Mixers, func(known Mixer) bool {
			known.Layers = mixer.Layers
			return known == mixer
		})
		if alike >= 0 {
			m.Mixers[alike].Layers++
		} else if mixer.Kind != "" {
			mixer.Layers = 1
			m.Mixers = append(m.Mixers, mixer)
		}
	}
	if b.experts.Count > 0 {
		if b.experts.Layers = m.Experts.Layers; m.Experts.Layers > 0 && b.experts != m.Experts {
			found.refuse("layer %d has other experts than the layers before it, which is not covered", m.Layers-1)
		}
		m.Experts = b.experts
		m.Experts.Layers++
	}
}

// readMaxContext follows vLLM's default for --max-model-len.
func (c config) readMaxContext() int {
	tokens := 0
	for _, name := range []string{"max_position_embeddings", "n_positions", "max_seq_len", "seq_length", "max_sequence_length", "max_seq_length", "seq_len"} {
		if n := c.upTo(maxTokens, name); n > 0 && (tokens == 0 || n < tokens) {
			tokens = n
		}
	}
	// A tokenizer's config has 1e30 here for no limit, and some models copy that.
	if n := scalar[float64](c.fields, "a number", "model_max_length"); n >= 1 && n <= maxTokens {
		tokens = int(n)
	}
	rope := c.object("rope_scaling", "rope_parameters")
	if rope.isObject("full_attention") {
		rope = rope.object("full_attention")
	}
	switch rope.text("rope_type", "type") {
	case "longrope", "su":
		return cmp.Or(c.upTo(maxTokens, "original_max_position_embeddings"), tokens)
	case "linear", "dynamic":
		if factor := scalar[float64](rope, "a number", "factor"); factor > 1 && !c.flag("context_is_scaled") {
			return int(min(float64(tokens)*factor, maxTokens))
		}
	}
	return tokens
}

func (c config) readTied(root fields, m *Model) bool {
	for _, f := range []fields{root, c.fields} {
		if f.has("tie_word_embeddings", "tie_embedding") {
			return f.flag("tie_word_embeddings", "tie_embedding")
		}
	}
	// Before version 5, transformers left the field out where it was true. In a nested config it left out any default.
	tied := c.path == "" && root.has("transformers_version")
	if total, _ := m.Parameters(); times(m.Vocabulary, m.Width) > total/100 {
		c.note("%stie_word_embeddings is missing, and is taken to be %t.", c.path, tied)
	}
	return tied
}

// refuseOtherArchitectures keeps out what is no plain decoder that writes one token after another.
func refuseOtherArchitectures(f fields) {
	other := regexp.MustCompile(`For(MaskedLM|\w*Classification|QuestionAnswering|\w*Reward\w*|CTC|PreTraining)|(?i:bert(?:For|Model|LM|Gen)|berta|mpnet|diffusion|llada|eagle3|draft)`)
	if slices.ContainsFunc(f.texts("architectures"), other.MatchString) {
		f.unsupported("architectures", "only a decoder that generates text is covered")
	}
	for _, uncovered := range []struct{ what, names string }{
		{"an encoder-decoder model", "is_encoder_decoder encoder_layers decoder_layers num_decoder_layers"},
		{"an encoder", "type_vocab_size"},
		{"cross attention", "add_cross_attention cross_attention_layers"},
		{"a config for each block", "block_configs"},
		{"KV that layers share", "num_kv_shared_layers kv_source_layer_ids use_cla"},
		{"an embedding for each layer", "hidden_size_per_layer_input ple_layer_ids"},
		{"an embedding of n-grams", "engram_layer_ids ngram_vocab_size_base ngram_vocab_size_ratio"},
		{"a layer that runs several times", "num_mem_blocks H_cycles loop_num n_recurrent_loops total_ut_steps"},
		{"an expert that does no work", "zero_expert_num"},
		{"attention with experts", "mova_num_experts attention_has_experts"},
		{"this kind of sparse attention", "index_kpool indexer_budget"},
		{"this kind of window", "interleaved_sliding_window"},
	} {
		for name := range strings.FieldsSeq(uncovered.names) {
			if f.isSet(name) {
				f.unsupported(name, uncovered.what+" is not covered")
			}
		}
	}
	if mode := string(f.values[f.find("use_bidirectional_attention")]); mode == "true" || mode == `"all"` || f.isOff("is_causal") {
		f.unsupported(f.find("use_bidirectional_attention", "is_causal"), "an encoder is not covered")
	}
}
