package wire

import (
	"encoding/binary"
	"slices"

	"github.com/cespare/xxhash/v2"
)

// ChunkSize is the most bytes that a Chunk covers, which is some 64 tokens.
const ChunkSize = 256

// A PartKind says what a part of a Conversation is. Recordings hold its values.
type PartKind string

// The kinds of part.
const (
	PartTool      PartKind = "tools"
	PartSystem    PartKind = "system"
	PartUser      PartKind = "user"
	PartReasoning PartKind = "reasoning"
	PartText      PartKind = "text" // the assistant's
	PartCall      PartKind = "call"
	PartResult    PartKind = "result"
)

// Preamble is the Chunk.Message of the tools and the system prompt, which belong to no message.
const Preamble = -1

// A Chunk stands for some bytes of a part: of a tool's definition, the system
// prompt, or a message's reasoning, text or call. With chunks, prompts can be
// compared without a tokenizer.
type Chunk struct {
	// Hash covers the part's kind, and its bytes up to the chunk's end. Anyone
	// can compute it from a guessed text, so it must be keyed before it is stored.
	Hash uint64
	Size int
	Kind PartKind
	// First marks the chunk with which a part starts.
	First bool
	// Message is an index into the Conversation's messages, or Preamble.
	Message int
}

// Chunks cuts what the model sees of a conversation into chunks: the tools, the
// system prompt, and then each message's reasoning, text and calls. The ids of
// calls are left out. Each part is hashed on its own, since chat templates move
// and drop parts; Template.Chain hashes the prefixes.
func (c *Conversation) Chunks() []Chunk {
	var chunks []Chunk
	var digest xxhash.Digest
	cut := func(message int, kind PartKind, part []byte) {
		digest.ResetWithSeed(xxhash.Sum64String(string(kind)))
		for start := 0; start == 0 || start < len(part); start += ChunkSize {
			size, _ := digest.Write(part[start:min(start+ChunkSize, len(part))]) // it cannot fail
			chunks = append(chunks, Chunk{digest.Sum64(), size, kind, start == 0, message})
		}
	}
	for _, tool := range c.Tools {
		cut(Preamble, PartTool, slices.Concat([]byte(tool.Name), tool.Description, tool.Schema))
	}
	if len(c.System) > 0 {
		cut(Preamble, PartSystem, c.System)
	}
	for i := range c.Messages {
		m := &c.Messages[i]
		if len(m.Reasoning) > 0 {
			cut(i, PartReasoning, m.Reasoning)
		}
		if m.HasText() || len(m.Reasoning)+len(m.Calls) == 0 {
			cut(i, m.Role.textKind(), m.Content())
		}
		for _, call := range m.Calls {
			cut(i, PartCall, append([]byte(call.Name), call.Arguments...))
		}
	}
	return chunks
}

func (r Role) textKind() PartKind {
	switch r {
	case RoleSystem:
		return PartSystem
	case RoleAssistant:
		return PartText
	case RoleTool:
		return PartResult
	}
	return PartUser
}

// A Template holds the two properties of a chat template that decide which prefixes
// prompts share. The zero value is the most common case.
type Template struct {
	// SystemFirst puts the system prompt before the tools.
	SystemFirst bool
	// KeepsReasoning renders reasoning that precedes the last user message.
	KeepsReasoning bool
}

// Chain returns the chunks that the template renders, in its order, each with
// the Hash of all the prompt up to its end. Prompts with different seeds share none.
func (t Template) Chain(seed uint64, chunks []Chunk) []Chunk {
	tools, preamble, lastUser := 0, 0, 0
	for i, chunk := range chunks {
		switch {
		case chunk.Kind == PartTool:
			tools, preamble = i+1, i+1
		case chunk.Message == Preamble:
			preamble = i + 1
		case chunk.Kind == PartUser:
			lastUser = i
		}
	}
	chain := make([]Chunk, 0, len(chunks))
	if t.SystemFirst {
		chain = append(append(chain, chunks[tools:preamble]...), chunks[:tools]...)
	}
	for i := len(chain); i < len(chunks); i++ {
		if t.KeepsReasoning || chunks[i].Kind != PartReasoning || i > lastUser {
			chain = append(chain, chunks[i])
		}
	}
	var pair [16]byte
	for i := range chain {
		binary.LittleEndian.PutUint64(pair[:8], seed)
		binary.LittleEndian.PutUint64(pair[8:], chain[i].Hash)
		seed = xxhash.Sum64(pair[:])
		chain[i].Hash = seed
	}
	return chain
}
