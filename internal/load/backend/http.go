package backend

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/transport"
	"github.com/turnload/turnload/internal/workload/prompt"
	"github.com/turnload/turnload/metrics"
)

// HTTP is the Backend that sends requests to the servers of a Config.
type HTTP struct {
	Config client.Config

	// client is nil until Open, which WaitForPendingReads does not wait for.
	client atomic.Pointer[client.Client]
	// chat is nil if the API takes token ids.
	chat *prompt.Chat
}

// Open implements Backend.
func (h *HTTP) Open(ctx context.Context, options Options) (info Info, err error) {
	c, err := client.New(h.Config, options.ReplyIDs)
	if err != nil {
		return info, err
	}
	h.client.Store(c)
	transport.GrowDescriptorTable()
	if c.API().TakesMessages() {
		h.chat, err = prompt.MeasureChat(options.Salt, h.Config.Tools, h.Config.MaxContext, h.counter(ctx, options.SessionTag+wire.SizingSuffix))
	}
	if err == nil {
		c.Connect(ctx, options.AtOnce)
	}
	return Info{Endpoints: c.Endpoints(), MaxContext: h.Config.MaxContext, Chat: h.chat}, err
}

// counter has the server count conversations, by asking it for one token.
func (h *HTTP) counter(ctx context.Context, session string) prompt.Counter {
	sent := 0
	return func(conversation *wire.Conversation) (int, error) {
		id := wire.RequestID{Session: session, Turn: sent + 1, ChatID: "0", Index: sent}
		sent++
		result := h.client.Load().DoAndAdapt(ctx, &client.Request{
			SessionID: session, RequestID: id.String(), Turn: id.Turn,
			Prompt: wire.Prompt{Conversation: conversation}, MaxTokens: 1,
		})
		// The count of the prompt holds even if the reply was faulty.
		if result.Status != metrics.StatusOK && result.Usage.Prompt == wire.Unreported && result.Events == 0 {
			return 0, fmt.Errorf("a request to size chat prompts failed: %s", cmp.Or(result.Message, "cancelled"))
		}
		return result.Usage.Prompt, nil
	}
}

// Do implements Backend.
func (h *HTTP) Do(ctx context.Context, req *Request) *client.Result {
	req.Request.Prompt, req.PromptTokens = h.input(req.Prompt), req.Prompt.Len()
	return h.client.Load().Do(ctx, &req.Request)
}

func (h *HTTP) input(p *prompt.Prompt) wire.Prompt {
	if h.chat != nil {
		return wire.Prompt{Conversation: h.chat.Conversation(p)}
	}
	return wire.Prompt{IDs: p.IDs(cmp.Or(h.Config.VocabSize, prompt.DefaultVocabSize))}
}

// WaitForPendingReads is the client's. It may be called before Open, or during it.
func (h *HTTP) WaitForPendingReads() {
	if c := h.client.Load(); c != nil {
		c.WaitForPendingReads()
	}
}

// Close closes the connections, whether or not Open succeeded.
func (h *HTTP) Close() {
	if c := h.client.Load(); c != nil {
		c.Close()
	}
}
