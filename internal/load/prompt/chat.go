package prompt

import (
	"bytes"
	"cmp"
	"math"
	"slices"

	"github.com/turnload/turnload/internal/load/workload"
	"github.com/turnload/turnload/internal/wire"
)

const (
	maxHeadroom = 0.045
	lookahead   = 64 // turns
)

// Chat renders prompts as messages: the replies are the assistant's, and what
// lies between them is the user's. Its fields say how the server counts tokens.
type Chat struct {
	// PerWord is the tokens of a word.
	PerWord float64
	// PerRequest is what the chat template adds to a lone user message, and
	// PerExchange what it adds for each further reply and user message.
	PerRequest, PerExchange float64
}

// Conversation returns a prompt's messages. The words of a span depend only on
// what comes before it, so prompts that share spans share text. A span gets
// fewer words where the template's own tokens have put the count ahead.
func (c Chat) Conversation(p *Prompt) *wire.Conversation {
	conversation := new(wire.Conversation)
	var user filler
	tokens, start := c.PerRequest, 0
	lastKey := p.spans[0].source.key
	endUser := func() {
		if len(user) == 0 { // templates refuse an empty message
			user = filler{{lastKey, 1}}
			tokens += c.PerWord
		}
		conversation.Add(user.message(wire.RoleUser))
		user = nil
	}
	for _, s := range p.spans {
		length, said := s.end-start, s.source.reply
		start = s.end
		if said == nil {
			end := min(s.end, cmp.Or(s.source.wordsEnd, s.end))
			if count := c.words(float64(end) - tokens); count > 0 {
				user = append(user, wordRun{s.source.key, count})
				tokens += float64(count) * c.PerWord
			}
			continue
		}
		endUser()
		// The server's own count corrects the drift of re-tokenized replies.
		if counted := float64(said.PromptTokens); math.Abs(counted-tokens) < tokens/4 {
			tokens = counted
		}
		if said.standIn {
			conversation.Add(filler{{s.source.key, max(1, c.words(float64(length)))}}.message(wire.RoleAssistant))
		} else {
			conversation.Add(said.leading(length))
		}
		tokens += float64(length) + c.PerExchange
		lastKey = ^s.source.key
	}
	endUser()
	return conversation
}

// words returns how many words make so many tokens.
func (c Chat) words(tokens float64) int { return int(math.Round(tokens / c.PerWord)) }

// headroom returns how many tokens short the turn at an index should fall. Turns
// that add less than the template's own tokens run over, so the turns before
// them give way, by up to maxHeadroom of their length.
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

// leading returns about the first so many tokens of a reply, as text.
func (r *reply) leading(tokens int) wire.Message {
	text := r.Message.Text
	if r.parsed() {
		text = slices.Concat(r.Message.Reasoning, text)
		for _, call := range r.Message.Calls {
			text = append(append(text, call.Name...), call.Arguments...)
		}
	}
	if tokens < r.Tokens && len(text) > 0 {
		text = bytes.ToValidUTF8(text[:max(1, len(text)*tokens/r.Tokens)], nil)
	}
	return wire.Message{Role: wire.RoleAssistant, Text: text}
}
