package prompt

import (
	"bytes"
	"cmp"
	"math"

	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/workload"
)

const (
	maxHeadroom = 0.045
	lookahead   = 64 // turns
)

// Chat renders prompts as messages: the replies are the assistant's, and what
// lies between them is the user's, or with tools their results. Its fields say
// how the server counts tokens.
type Chat struct {
	// PerWord is the tokens of a word.
	PerWord float64
	// PerRequest is what the chat template and the tools add to a lone user
	// message, and PerExchange what is added for each further reply and input.
	PerRequest, PerExchange float64
	// Tools go with every request, and take ToolTokens.
	Tools      []wire.Tool
	ToolTokens int
	Reasoning  ReasoningUse
}

// A ReasoningUse says what a server does with the reasoning of earlier replies.
type ReasoningUse int

// What a server may do with reasoning.
const (
	ReasoningKept    ReasoningUse = iota
	ReasoningDropped              // by the chat template
	ReasoningRefused              // so it is not sent
)

// Conversation returns a prompt's messages. The words of a span depend only on
// what comes before it, so prompts that share spans share text. A span gets
// fewer words where the template's own tokens have put the count ahead, and
// more where it has dropped reasoning.
func (c Chat) Conversation(p *Prompt) *wire.Conversation {
	conversation := &wire.Conversation{Tools: c.Tools}
	var lastReply wire.Message
	var input filler
	tokens, start := c.PerRequest, 0
	lastKey := p.spans[0].source.key
	endInput := func() {
		if len(input) == 0 { // templates refuse an empty message
			input = filler{{lastKey, 1}}
			tokens += c.PerWord
		}
		if len(conversation.Messages) == 0 {
			conversation.Add(UserMessage(input...))
		} else {
			Continue(conversation, lastReply, UserMessage(input...))
		}
		input = nil
	}
	// fill brings the count up to a position, with the words named by key.
	fill := func(key uint64, end int) {
		if count := c.words(float64(end) - tokens); count > 0 {
			input = append(input, Passage{key, count})
			tokens += float64(count) * c.PerWord
		}
	}
	for _, s := range p.spans {
		length, reply := s.end-start, s.source.reply
		start = s.end
		if reply == nil {
			fill(s.source.key, min(s.end, cmp.Or(s.source.wordsEnd, s.end)))
			continue
		}
		endInput()
		// The server's own count corrects the drift of re-tokenized replies.
		if counted := float64(reply.PromptTokens); math.Abs(counted-tokens) < tokens/4 {
			tokens = counted
		}
		tokens += float64(length) + c.PerExchange
		lastKey = ^s.source.key
		if reply.standIn {
			lastReply = filler{{s.source.key, max(1, c.words(float64(length)))}}.message(wire.RoleAssistant)
			continue
		}
		lastReply = reply.leading(length)
		if c.Reasoning != ReasoningKept && len(lastReply.Reasoning) > 0 {
			tokens -= min(float64(length), reply.reasoningTokens())
			fill(lastKey, s.end)
		}
		if c.Reasoning == ReasoningRefused {
			lastReply.Reasoning = nil
		}
	}
	endInput()
	return conversation
}

// words returns how many words make so many tokens.
func (c Chat) words(tokens float64) int { return int(math.Round(tokens / c.PerWord)) }

// headroom returns by how many tokens to shorten the turn at an index. A later turn that
// adds fewer tokens than the chat template does comes out too long, so the turns
// before it are made shorter, by up to maxHeadroom of their length.
func (c Chat) headroom(session *workload.Session, index int) int {
	trace, turns := session.Trace, session.Turns
	over, most := 0.0, 0.0
	for i := index + 1; i < min(len(turns), index+lookahead) && turns[i].Continues && turns[i].Parent == i-1; i++ {
		room := trace.Input(&turns[i]) - trace.Input(&turns[i-1]) - trace.Output(&turns[i-1])
		over += c.PerExchange + c.PerWord - float64(room)
		// Half of the excess is shared out, so that short and long errors are alike.
		most = max(most, over/2)
	}
	return int(min(most, maxHeadroom*float64(trace.Input(&turns[index]))))
}

// size returns the bytes of all of a reply's message.
func (r *Reply) size() int {
	size := len(r.Message.Reasoning) + len(r.Message.Text)
	for _, call := range r.Message.Calls {
		size += len(call.Name) + len(call.Arguments)
	}
	return size
}

// reasoningTokens takes the server's count, or else goes by the text.
func (r *Reply) reasoningTokens() float64 {
	return cmp.Or(float64(r.ReasoningTokens), float64(r.Tokens*len(r.Message.Reasoning))/float64(r.size()))
}

// leading returns about the first so many tokens of a reply. A part of one has no calls.
func (r *Reply) leading(tokens int) wire.Message {
	m := r.Message
	if tokens >= r.Tokens {
		return m
	}
	left := max(1, r.size()*tokens/r.Tokens)
	take := func(text []byte) []byte {
		text = text[:min(len(text), left)]
		left -= len(text)
		return bytes.ToValidUTF8(text, nil)
	}
	return wire.Message{Reasoning: take(m.Reasoning), Text: take(m.Text)}
}
