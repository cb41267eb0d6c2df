// Command tinymodel writes a tiny llama-architecture model with random weights
// in GGUF format, so that a real llama.cpp server can be tested without
// downloading a model. The text it generates is nonsense, but tokenization,
// batching, KV caching and streaming are the real thing.
//
// Usage:
//
//	go run ./internal/testing/tinymodel OUT.gguf
//
// Every run writes the same bytes.
package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
)

// Model shape.
const (
	vocabSize     = 32000
	contextLength = 131072
	layerCount    = 2
	embeddingSize = 64
	hiddenSize    = 128 // feed-forward width
	headCount     = 1
)

// logitSpread is the standard deviation of the logits of word tokens. All
// other tokens have a logit of exactly zero, so greedy decoding picks one only
// if more than 31,000 random logits are negative at once.
const logitSpread = 5

const chatTemplate = `{% for message in messages %}` +
	`{{ '<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>\n' }}` +
	`{% endfor %}` +
	`{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}`

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: tinymodel OUT.gguf")
		os.Exit(2)
	}
	var file ggufFile
	vocab := newVocabulary()
	addMetadata(&file, vocab)
	addWeights(&file, vocab)
	if err := os.WriteFile(os.Args[1], file.encode(), 0o644); err != nil {
		fmt.Fprintln(os.Stderr, "tinymodel:", err)
		os.Exit(1)
	}
}

// Token kinds, as GGUF numbers them.
const (
	kindNormal  = 1
	kindUnknown = 2
	kindControl = 3
	kindByte    = 6
)

// spaceMark is how SentencePiece spells a space.
const spaceMark = "\u2581"

// A vocabulary is a SentencePiece token table, indexed by token id.
type vocabulary struct {
	pieces []string
	kinds  []int32

	unknown, bos, eos uint32
	firstWord         uint32 // this id and all later ones are words
}

// newVocabulary lays out special tokens, byte fallbacks, printable ASCII and
// then the words " a" ... " z", " aa", " ab" and so on. Every prefix of a word
// is a token too and nothing else merges, so a run of words tokenizes back to
// the ids it came from.
func newVocabulary() *vocabulary {
	v := new(vocabulary)
	v.unknown = v.add("<unk>", kindUnknown)
	v.bos = v.add("<s>", kindControl)
	v.add("</s>", kindControl)
	for b := range 256 {
		v.add(fmt.Sprintf("<0x%02X>", b), kindByte)
	}
	v.add("<|im_start|>", kindControl)
	v.eos = v.add("<|im_end|>", kindControl)
	v.add(spaceMark, kindNormal)
	for c := '!'; c <= '~'; c++ {
		v.add(string(c), kindNormal)
	}
	v.firstWord = uint32(len(v.pieces))
	for n := 1; len(v.pieces) < vocabSize; n++ {
		v.add(spaceMark+nthWord(n), kindNormal)
	}
	return v
}

// add appends a token and returns its id.
func (v *vocabulary) add(piece string, kind int32) uint32 {
	v.pieces = append(v.pieces, piece)
	v.kinds = append(v.kinds, kind)
	return uint32(len(v.pieces) - 1)
}

// nthWord counts like spreadsheet columns: 1 is "a", 26 is "z", 27 is "aa".
func nthWord(n int) string {
	word := ""
	for ; n > 0; n = (n - 1) / 26 {
		word = string(rune('a'+(n-1)%26)) + word
	}
	return word
}

func addMetadata(f *ggufFile, v *vocabulary) {
	f.set("general.architecture", "llama")
	f.set("general.name", "tiny-random-llama")

	f.set("llama.vocab_size", uint32(vocabSize))
	f.set("llama.context_length", uint32(contextLength))
	f.set("llama.block_count", uint32(layerCount))
	f.set("llama.embedding_length", uint32(embeddingSize))
	f.set("llama.feed_forward_length", uint32(hiddenSize))
	f.set("llama.attention.head_count", uint32(headCount))
	f.set("llama.attention.head_count_kv", uint32(headCount))
	f.set("llama.attention.layer_norm_rms_epsilon", float32(1e-5))
	f.set("llama.rope.dimension_count", uint32(embeddingSize/headCount))

	f.set("tokenizer.ggml.model", "llama") // SentencePiece
	f.set("tokenizer.ggml.tokens", v.pieces)
	f.set("tokenizer.ggml.token_type", v.kinds)
	f.set("tokenizer.ggml.scores", make([]float32, vocabSize)) // merges never compete
	f.set("tokenizer.ggml.unknown_token_id", v.unknown)
	f.set("tokenizer.ggml.bos_token_id", v.bos)
	f.set("tokenizer.ggml.eos_token_id", v.eos)
	f.set("tokenizer.ggml.add_bos_token", true)
	f.set("tokenizer.ggml.add_space_prefix", false)
	f.set("tokenizer.chat_template", chatTemplate)
}

func addWeights(f *ggufFile, v *vocabulary) {
	source := rand.NewPCG(1, 2)
	// random returns uniform weights that turn unit-variance inputs into
	// outputs with the given standard deviation.
	random := func(inputs, outputs uint64, spread float64) []float32 {
		limit := spread * math.Sqrt(3/float64(inputs))
		weights := make([]float32, inputs*outputs)
		for i := range weights {
			unit := float64(int32(source.Uint64())) / (1 << 31) // in [-1, 1)
			weights[i] = float32(unit * limit)
		}
		return weights
	}
	addMatrix := func(name string, inputs, outputs uint64, spread float64) {
		f.addTensor(name, random(inputs, outputs, spread), inputs, outputs)
	}
	addNorm := func(name string) { f.addTensor(name, slices.Repeat([]float32{1}, embeddingSize), embeddingSize) }

	addMatrix("token_embd.weight", embeddingSize, vocabSize, 1)
	for layer := range layerCount {
		block := fmt.Sprintf("blk.%d.", layer)
		addNorm(block + "attn_norm.weight")
		// Sharp attention makes the output depend on the whole prompt.
		addMatrix(block+"attn_q.weight", embeddingSize, embeddingSize, 2)
		addMatrix(block+"attn_k.weight", embeddingSize, embeddingSize, 2)
		addMatrix(block+"attn_v.weight", embeddingSize, embeddingSize, 1)
		addMatrix(block+"attn_output.weight", embeddingSize, embeddingSize, 1)
		addNorm(block + "ffn_norm.weight")
		addMatrix(block+"ffn_gate.weight", embeddingSize, hiddenSize, 1)
		addMatrix(block+"ffn_up.weight", embeddingSize, hiddenSize, 1)
		addMatrix(block+"ffn_down.weight", hiddenSize, embeddingSize, 1)
	}
	addNorm("output_norm.weight")
	output := random(embeddingSize, vocabSize, logitSpread)
	clear(output[:v.firstWord*embeddingSize]) // see logitSpread
	f.addTensor("output.weight", output, embeddingSize, vocabSize)
}

// GGUF format constants.
const (
	ggufMagic     = "GGUF"
	ggufVersion   = 3
	ggufAlignment = 32

	typeUint32  uint32 = 4
	typeInt32   uint32 = 5
	typeFloat32 uint32 = 6
	typeBool    uint32 = 7
	typeString  uint32 = 8
	typeArray   uint32 = 9

	tensorFloat32 uint32 = 0
)

// A ggufFile collects the three parts of a GGUF file that follow its header.
type ggufFile struct {
	metadata, directory, data encoder
	keyCount, tensorCount     uint64
}

// set adds a metadata entry.
func (f *ggufFile) set(key string, value any) {
	f.keyCount++
	f.metadata.put(key)
	switch v := value.(type) {
	case uint32:
		f.metadata.put(typeUint32, v)
	case float32:
		f.metadata.put(typeFloat32, v)
	case bool:
		f.metadata.put(typeBool, v)
	case string:
		f.metadata.put(typeString, v)
	case []int32:
		f.metadata.put(typeArray, typeInt32, uint64(len(v)), v)
	case []float32:
		f.metadata.put(typeArray, typeFloat32, uint64(len(v)), v)
	case []string:
		f.metadata.put(typeArray, typeString, uint64(len(v)))
		for _, s := range v {
			f.metadata.put(s)
		}
	default:
		panic(fmt.Sprintf("metadata %s has unsupported type %T", key, value))
	}
}

// addTensor adds a tensor, whose shape starts with the fastest-varying dimension.
func (f *ggufFile) addTensor(name string, values []float32, shape ...uint64) {
	f.tensorCount++
	f.directory.put(name, uint32(len(shape)), shape, tensorFloat32, uint64(f.data.Len()))
	f.data.put(values)
	f.data.align()
}

func (f *ggufFile) encode() []byte {
	var out encoder
	out.put([]byte(ggufMagic), uint32(ggufVersion), f.tensorCount, f.keyCount, f.metadata.Bytes(), f.directory.Bytes())
	out.align()
	return append(out.Bytes(), f.data.Bytes()...)
}

// An encoder is a buffer of GGUF-encoded values.
type encoder struct{ bytes.Buffer }

// put appends little-endian values; a string is preceded by its length.
func (e *encoder) put(values ...any) {
	for _, value := range values {
		if s, ok := value.(string); ok {
			e.put(uint64(len(s)), []byte(s))
		} else if err := binary.Write(e, binary.LittleEndian, value); err != nil {
			panic(err) // a value without a fixed size
		}
	}
}

// align pads with zeros to the next multiple of ggufAlignment.
func (e *encoder) align() {
	for e.Len()%ggufAlignment != 0 {
		e.WriteByte(0)
	}
}
