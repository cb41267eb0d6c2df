package proxy

import (
	"github.com/cespare/xxhash/v2"

	"github.com/turnload/turnload/internal/cluster/route"
	"github.com/turnload/turnload/internal/wire"
)

// partBytes stands for what a chat template puts around each part of a conversation.
const partBytes = 8

// newPrompt cuts what the model will see of a request into blocks of about blockSize tokens.
func newPrompt(body *wire.Request, blockSize int) route.Prompt {
	switch {
	case len(body.IDs) > 0:
		return route.TokenPrompt(body.Model, body.IDs, blockSize)
	case body.Conversation == nil:
		return route.TextPrompt(body.Model, body.Text, blockSize)
	}
	prompt := route.Prompt{IsText: true}
	size, blockBytes := 0, route.BytesPerToken*blockSize
	for _, chunk := range (wire.Template{}).Chain(xxhash.Sum64String(body.Model), body.Conversation.Chunks()) {
		size += chunk.Size
		if chunk.First {
			size += partBytes
		}
		// A block is named by the chunk in which it ends, and by its number, since several may end in one.
		for number := len(prompt.Blocks); number < size/blockBytes; number++ {
			prompt.Blocks = append(prompt.Blocks, chunk.Hash+uint64(number))
		}
	}
	prompt.Length = (size + route.BytesPerToken - 1) / route.BytesPerToken
	return prompt
}
