package route

import (
	"encoding/binary"
	"slices"

	"github.com/cespare/xxhash/v2"
)

// BytesPerToken is the size of a token id, and the usual length of a token of English or code.
const BytesPerToken = 4

// A Prompt is what routing knows of a request.
type Prompt struct {
	// Length is in tokens. For a prompt that IsText it is an estimate.
	Length int
	IsText bool
	// ThroughReply is the length up to the end of the assistant's last message, or 0 without
	// one. A prompt that is not made of messages may hold a reply anywhere, so all of it counts.
	ThroughReply int
	// Blocks name the whole blocks, each by a hash of all the prompt up to its end. A caller
	// may reuse their memory once Decide has returned, unless it goes on to ReplaceDecode.
	Blocks []uint64
}

// TokenPrompt cuts token ids into blocks of blockSize.
func TokenPrompt(model string, ids []uint32, blockSize int) Prompt {
	content := make([]byte, 0, BytesPerToken*len(ids))
	for _, id := range ids {
		content = binary.LittleEndian.AppendUint32(content, id)
	}
	prompt := TextPrompt(model, content, blockSize)
	prompt.IsText = false
	return prompt
}

// TextPrompt cuts text into blocks of about blockSize tokens. Prompts for
// different models, such as two LoRA adapters, share no block.
func TextPrompt(model string, text []byte, blockSize int) Prompt {
	prompt := Prompt{Length: (len(text) + BytesPerToken - 1) / BytesPerToken, IsText: true}
	prompt.ThroughReply = prompt.Length
	digest := xxhash.NewWithSeed(xxhash.Sum64String(model))
	for block := range slices.Chunk(text, BytesPerToken*blockSize) {
		if len(block) == BytesPerToken*blockSize {
			_, _ = digest.Write(block) // it cannot fail
			prompt.Blocks = append(prompt.Blocks, digest.Sum64())
		}
	}
	return prompt
}
