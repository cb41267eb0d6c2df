package probe

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/workload/prompt"
	"github.com/turnload/turnload/metrics"
)

// shortPrompt is the length of prompts that are not about the cache.
const shortPrompt = 24

// An input is a prompt: ids for completions, and a conversation for the other APIs.
type input struct {
	// length is exact for ids, and an estimate for a conversation.
	length       int
	ids          []uint32
	conversation *wire.Conversation
}

// An exchange is a request and how it went.
type exchange struct {
	input
	asked int
	*client.Result
}

// answered accepts a reply of the wrong length, which only checkLengths judges.
func (e exchange) answered() bool {
	return e.Status == metrics.StatusOK || e.Kind == metrics.KindLengthMismatch
}

// freshPrompt returns a prompt that no cache holds.
func (p *prober) freshPrompt(length int) input {
	if !p.api.TakesMessages() {
		return input{length: length, ids: p.randomIDs(length)}
	}
	words := max(1, length-p.overhead)
	tools := prompt.Tools(fmt.Sprint(p.session, rand.Uint64()), p.config.Tools)
	return input{length: p.overhead + words, conversation: &wire.Conversation{Tools: tools, Messages: []wire.Message{randomWords(words)}}}
}

// followUp returns the next turn after e, with its real reply.
func (p *prober) followUp(e exchange, newTokens int) input {
	if !p.api.TakesMessages() {
		ids := slices.Concat(e.ids, e.IDs, p.randomIDs(newTokens))
		return input{length: len(ids), ids: ids}
	}
	next := &wire.Conversation{Tools: e.conversation.Tools, Messages: slices.Clone(e.conversation.Messages)}
	prompt.Continue(next, e.Reply, randomWords(newTokens))
	return input{length: e.length + e.asked + newTokens, conversation: next}
}

func (p *prober) randomIDs(count int) []uint32 {
	special := min(1000, p.config.VocabSize/2) // vocabularies start with control tokens and raw bytes
	ids := make([]uint32, count)
	for i := range ids {
		ids[i] = uint32(special + rand.N(p.config.VocabSize-special))
	}
	return ids
}

func randomWords(count int) wire.Message {
	var words []byte
	for range count {
		words = append(words, ' ', byte('a'+rand.N(26))) // one token to any tokenizer
	}
	return wire.Message{Role: wire.RoleUser, Text: words[1:]}
}

// contextLimit returns the most tokens that a request and its reply may have.
func (p *prober) contextLimit() int {
	if p.config.MaxContext == 0 {
		return math.MaxInt32
	}
	if p.api.TakesMessages() {
		return p.config.MaxContext / 2 // the length of messages is only a guess
	}
	return p.config.MaxContext
}

func (p *prober) send(ctx context.Context, text input, tokens int) exchange {
	return p.sendWith(ctx, p.client, text, tokens)
}

func (p *prober) sendWith(ctx context.Context, c *client.Client, text input, tokens int) exchange {
	turn := len(p.history)
	if turn > 0 && p.history[turn-1].Kind == metrics.KindTimeout {
		return exchange{text, tokens, p.history[turn-1].Result} // dozens more would wait as long
	}
	request := &client.Request{
		SessionID: p.session, Turn: turn + 1, Echo: p.echo,
		RequestID: wire.RequestID{Session: p.session, Turn: turn + 1, ChatID: strconv.Itoa(turn + 1), Index: turn}.String(),
		Prompt:    wire.IDPrompt(text.ids...), PromptTokens: text.length, MaxTokens: tokens, KeepReply: true,
	}
	request.Prompt.Conversation = text.conversation
	e := exchange{text, tokens, c.DoAndAdapt(ctx, request)}
	p.echo = cmp.Or(e.Echo, p.echo)
	p.history = append(p.history, e)
	return e
}
