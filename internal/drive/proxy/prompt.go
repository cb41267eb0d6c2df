package proxy

import (
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/turnload/turnload/internal/model/route"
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
	return emptyPrefix(body.Model).with(body.Conversation.Chunks(), blockSize).prompt()
}

// A prefix is a conversation up to some point.
type prefix struct {
	blocks []uint64
	bytes  int
	hash   uint64
	// replyEnd is the bytes up to the end of the assistant's last message.
	replyEnd int
}

func emptyPrefix(model string) prefix { return prefix{hash: xxhash.Sum64String(model)} }

// with returns a longer prefix, and leaves p as it is.
func (p prefix) with(chunks []wire.Chunk, blockSize int) prefix {
	p.blocks = slices.Clip(p.blocks)
	for _, chunk := range (wire.Template{}).Chain(p.hash, chunks) {
		p.bytes, p.hash = p.bytes+chunk.Size, chunk.Hash
		if chunk.First {
			p.bytes += partBytes
		}
		if chunk.Kind == wire.PartText || chunk.Kind == wire.PartCall || chunk.Kind == wire.PartReasoning {
			p.replyEnd = p.bytes
		}
		// A block is named by the chunk in which it ends, and by its number, since several may end in one.
		for number := len(p.blocks); number < p.bytes/(route.BytesPerToken*blockSize); number++ {
			p.blocks = append(p.blocks, chunk.Hash+uint64(number))
		}
	}
	return p
}

// withUnknown is like with for some bytes that end with a reply, and of which only a name is known.
func (p prefix) withUnknown(name uint64, bytes, blockSize int) prefix {
	return p.with([]wire.Chunk{{Hash: name, Size: bytes, Kind: wire.PartText}}, blockSize)
}

func (p prefix) prompt() route.Prompt {
	tokens := func(bytes int) int { return (bytes + route.BytesPerToken - 1) / route.BytesPerToken }
	return route.Prompt{IsText: true, Blocks: p.blocks, Length: tokens(p.bytes), ThroughReply: tokens(p.replyEnd)}
}

// A history is a Responses prompt that a later one may continue.
type history struct {
	prefix
	// The head is the tools and instructions, which every request brings anew.
	headBytes int
	headHash  uint64
}

// continuedBy returns the whole prompt of a request that continues h, which may be empty.
func (h history) continuedBy(body *wire.Request, blockSize int) history {
	var chunks []wire.Chunk
	if body.Conversation != nil {
		chunks = body.Conversation.Chunks()
	}
	inHead := 0
	for inHead < len(chunks) && body.Stored.PrecedesHistory(chunks[inHead]) {
		inHead++
	}
	head := emptyPrefix(body.Model).with(chunks[:inHead], blockSize)
	before := h.prefix
	switch {
	case h.bytes == 0:
		before = head
	case h.headHash != head.hash || h.blocks == nil:
		before = head.withUnknown(h.hash, h.bytes-h.headBytes, blockSize)
	}
	return history{before.with(chunks[inHead:], blockSize), head.bytes, head.hash}
}
