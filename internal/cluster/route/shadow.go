package route

import (
	"encoding/binary"
	"slices"
	"sort"

	"github.com/cespare/xxhash/v2"

	"github.com/turnload/turnload/internal/wire/openai"
)

// bytesPerToken is the size of a token id, and the usual length of a token of English or code.
const bytesPerToken = 4

// A Prompt is what routing knows of a request.
type Prompt struct {
	// Length is in tokens; for text it is an estimate.
	Length int
	// Blocks name the whole blocks, each by a hash of all the prompt up to its end.
	Blocks []uint64
}

// NewPrompt cuts a request's prompt into blocks of blockSize tokens. Prompts for
// different models, such as two LoRA adapters, share no block.
func NewPrompt(request *openai.IncomingRequest, blockSize int) Prompt {
	size := bytesPerToken*len(request.IDs) + len(request.Text)
	for _, message := range request.Messages {
		size += len(message.Role) + len(message.Content) + 2
	}
	content := make([]byte, 0, size)
	for _, id := range request.IDs {
		content = binary.LittleEndian.AppendUint32(content, id)
	}
	content = append(content, request.Text...)
	for _, message := range request.Messages {
		content = append(append(content, message.Role...), '\n')
		content = append(append(content, message.Content...), '\n')
	}

	prompt := Prompt{Length: (size + bytesPerToken - 1) / bytesPerToken}
	digest := xxhash.NewWithSeed(xxhash.Sum64String(request.Model))
	for block := range slices.Chunk(content, bytesPerToken*blockSize) {
		if len(block) == bytesPerToken*blockSize {
			_, _ = digest.Write(block) // it cannot fail
			prompt.Blocks = append(prompt.Blocks, digest.Sum64())
		}
	}
	return prompt
}

// A Shadow is a guess at one worker's prefix cache: the blocks most recently sent to it.
type Shadow struct{ blocks *lru[struct{}] }

// NewShadow returns an empty shadow that holds up to capacity blocks.
func NewShadow(capacity int) Shadow { return Shadow{newLRU[struct{}](capacity)} }

// Len returns the number of blocks held.
func (s Shadow) Len() int { return len(s.blocks.entries) }

// Add marks a prompt's blocks as the most recently used. As in vLLM the tail
// will go before the head, without which it is useless.
func (s Shadow) Add(blocks []uint64) {
	for _, block := range slices.Backward(blocks) {
		s.blocks.put(block, struct{}{})
	}
}

// Match returns how many of a prompt's leading blocks are held, and changes nothing.
func (s Shadow) Match(blocks []uint64) int {
	// Add's order means that no block outlives one that precedes it.
	return sort.Search(len(blocks), func(i int) bool {
		_, held := s.blocks.get(blocks[i])
		return !held
	})
}
