package probe

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/wire/openai"
	"github.com/turnload/turnload/internal/wire/transport"
	"github.com/turnload/turnload/metrics"
)

// shortPrompt is the length of prompts that are not about the cache.
const shortPrompt = 24

// A prompt has ids for completions, and messages for chat.
type prompt struct {
	// length is exact for ids, and the aim for messages.
	length   int
	ids      []uint32
	messages []message
}

type message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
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
	if p.config.Chat() {
		next.length += e.asked
		next.messages = append(slices.Clip(e.messages), message{"assistant", string(e.Text)})
	}
	return p.extended(next, newTokens)
}

func (p *prober) extended(start prompt, tokens int) prompt {
	start.length += tokens
	if p.config.Chat() {
		var words []byte
		for range tokens {
			words = append(words, ' ', byte('a'+rand.N(26))) // one token to any tokenizer
		}
		start.messages = append(start.messages, message{"user", string(words[1:])})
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
	if p.config.Chat() {
		return p.config.MaxContext / 2 // the length of messages is only a guess
	}
	return p.config.MaxContext
}

func (p *prober) ask(ctx context.Context, text prompt, tokens int) exchange {
	turn := len(p.history)
	if turn > 0 && p.history[turn-1].Kind == metrics.KindTimeout {
		return exchange{text, tokens, p.history[turn-1].Result} // dozens more would wait as long
	}
	headers := []transport.Header{
		{Name: openai.HeaderSessionID, Value: p.session},
		{Name: openai.HeaderRequestID, Value: fmt.Sprintf("%s:%d:%[2]d:%d", p.session, turn+1, turn)},
	}
	if p.config.SessionHeader != "" {
		headers = append(headers, transport.Header{Name: p.config.SessionHeader, Value: p.session})
	}
	for _, earlier := range slices.Backward(p.history) {
		if earlier.Echo != "" {
			headers = append(headers, transport.Header{Name: p.config.EchoHeader, Value: earlier.Echo})
			break
		}
	}
	e := exchange{text, tokens, p.client.Do(ctx, &client.Request{
		Headers: headers, Prompt: text.write, PromptTokens: text.length, MaxTokens: tokens, KeepReply: true,
	})}
	p.history = append(p.history, e)
	return e
}

func (p prompt) write(w io.Writer) error {
	if p.messages != nil {
		return json.NewEncoder(w).Encode(p.messages)
	}
	return json.NewEncoder(w).Encode(p.ids)
}
