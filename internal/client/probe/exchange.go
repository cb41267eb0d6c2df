package probe

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/metrics"
)

// shortPrompt is the length of prompts that are not about the cache.
const shortPrompt = 24

// A prompt has ids for completions, and messages for the other APIs.
type prompt struct {
	// length is exact for ids, and the aim for messages.
	length   int
	ids      []uint32
	messages []wire.Message
}

// An exchange is a request and how it went.
type exchange struct {
	prompt
	asked int
	*client.Result
}

// answered leaves the length of the reply to the one check that is about it.
func (e exchange) answered() bool {
	return e.Status == metrics.StatusOK || e.Kind == metrics.KindLengthMismatch
}

// fresh returns a prompt that no cache holds.
func (p *prober) fresh(length int) prompt {
	return p.extended(prompt{length: p.overhead}, max(1, length-p.overhead))
}

// followUp returns the next turn after e, with its real reply.
func (p *prober) followUp(e exchange, newTokens int) prompt {
	next := prompt{length: e.length + len(e.IDs), ids: slices.Concat(e.ids, e.IDs)}
	if p.api.TakesMessages() {
		next.length += e.asked
		next.messages = append(slices.Clip(e.messages), e.Reply)
	}
	return p.extended(next, newTokens)
}

func (p *prober) extended(start prompt, tokens int) prompt {
	start.length += tokens
	if p.api.TakesMessages() {
		var words []byte
		for range tokens {
			words = append(words, ' ', byte('a'+rand.N(26))) // one token to any tokenizer
		}
		start.messages = append(start.messages, wire.Message{Role: wire.RoleUser, Text: words[1:]})
		return start
	}
	special := min(1000, p.config.VocabSize/2) // vocabularies start with control tokens and raw bytes
	for range tokens {
		start.ids = append(start.ids, uint32(special+rand.N(p.config.VocabSize-special)))
	}
	return start
}

// room returns the most tokens that a request and its reply may have.
func (p *prober) room() int {
	if p.config.MaxContext == 0 {
		return math.MaxInt32
	}
	if p.api.TakesMessages() {
		return p.config.MaxContext / 2 // the length of messages is only a guess
	}
	return p.config.MaxContext
}

func (p *prober) ask(ctx context.Context, text prompt, tokens int) exchange {
	turn := len(p.history)
	if turn > 0 && p.history[turn-1].Kind == metrics.KindTimeout {
		return exchange{text, tokens, p.history[turn-1].Result} // dozens more would wait as long
	}
	request := &client.Request{
		SessionID: p.session, Turn: turn + 1, Echo: p.echo,
		RequestID: wire.RequestID{Session: p.session, Turn: turn + 1, ChatID: strconv.Itoa(turn + 1), Index: turn}.String(),
		Prompt:    text.input(), PromptTokens: text.length, MaxTokens: tokens, KeepReply: true,
	}
	e := exchange{text, tokens, p.client.Do(ctx, request)}
	p.echo = cmp.Or(e.Echo, p.echo)
	p.history = append(p.history, e)
	return e
}

func (p prompt) input() wire.Prompt {
	if p.messages != nil {
		return wire.Prompt{Conversation: &wire.Conversation{Messages: p.messages}}
	}
	return wire.IDPrompt(p.ids...)
}
