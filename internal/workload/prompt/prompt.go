// Package prompt turns the blocks of a trace into prompts: token ids, or chat
// messages of plain words.
//
// A prompt is never stored. It is a short list of spans, each a stretch of some
// source: pseudo-random tokens named by a key, or a reply that the server
// generated. A source always follows the same prefix, so one mark on it, how far
// the server has seen it, tells what a perfect cache would hold of any prompt.
package prompt

import (
	"math/bits"
	"sync/atomic"

	"github.com/turnload/turnload/internal/wire"
)

// A source gives the tokens at some positions of every prompt that holds it.
type source struct {
	key uint64
	// reply is set if the source is, or stands in for, what the assistant said.
	reply *Reply
	// wordsEnd, unless 0, is the position at which a chat prompt stops giving the source words.
	wordsEnd int
	// served is the position up to which the server has processed the source.
	served atomic.Int32
}

// A Reply is what the server generated for a turn.
type Reply struct {
	// IDs are its tokens, for completions.
	IDs []uint32
	// Message is what it said, for the other APIs, and Tokens its length.
	Message wire.Message
	Tokens  int
	// ReasoningTokens is the part of those that the server calls reasoning, or 0.
	ReasoningTokens int
	// PromptTokens is the server's count of the prompt that it answers, if known.
	PromptTokens int

	// standIn marks a reply that is made up, for lack of a real one.
	standIn bool
}

// parsed reports that the server has parsed reasoning or a tool call out of the
// reply. Whether a cache can hold it then depends on the chat template.
func (r *Reply) parsed() bool { return len(r.Message.Reasoning)+len(r.Message.Calls) > 0 }

// A span covers the positions from the end of the span before it to its own.
type span struct {
	source *source
	end    int
}

// A Prompt is the input of one turn.
type Prompt struct {
	// ReplyFed reports that the prompt holds the real reply to the turn that it continues.
	ReplyFed bool
	// ReplyMissing reports that it would, had the server's reply been usable.
	ReplyMissing bool

	// ToolTokens is how many leading tokens define tools, and so are the same in all prompts.
	ToolTokens int
	// ThroughReply is the length up to the end of the reply to the turn's parent, or 0 if it has no parent.
	ThroughReply int

	spans []span
}

// Len returns the prompt's length in tokens.
func (p *Prompt) Len() int { return endOf(p.spans) }

// ExpectedCached returns how many leading tokens a cache that never evicts holds now.
func (p *Prompt) ExpectedCached() int {
	start := 0
	for _, s := range p.spans {
		if served := int(s.source.served.Load()); served < s.end {
			return max(start, served)
		}
		start = s.end
	}
	return start
}

// MarkServed notes that the server has processed the prompt.
func (p *Prompt) MarkServed() {
	for _, s := range p.spans {
		for served := &s.source.served; ; {
			if old := served.Load(); int(old) >= s.end || served.CompareAndSwap(old, int32(s.end)) {
				break
			}
		}
	}
}

// draw returns the pseudo-random number at a position of the stream named by
// key. It is one multiplication, since every token of every prompt costs one.
func draw(key uint64, position int) uint64 {
	x := key + uint64(position)*0x9e3779b97f4a7c15
	high, low := bits.Mul64(x, x^0xd6e8feb86659fd93)
	return high ^ low
}

// derive returns the key of a stream that is named by a key and some numbers.
func derive(key uint64, names ...int) uint64 {
	for _, name := range names {
		key = draw(draw(key, name), 1)
	}
	return key
}
