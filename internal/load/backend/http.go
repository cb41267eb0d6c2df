package backend

import (
	"cmp"
	"context"
	"io"
	"strconv"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/load/prompt"
	"github.com/turnload/turnload/internal/wire/openai"
	"github.com/turnload/turnload/internal/wire/transport"
)

// HTTP is the Backend that sends requests to the servers of a Config.
type HTTP struct {
	Config client.Config

	client   *client.Client
	renderer prompt.Renderer
}

// Open implements Backend.
func (h *HTTP) Open(ctx context.Context, options Options) (info Info, err error) {
	h.client, err = client.New(h.Config, options.ReplyIDs)
	if err != nil {
		return info, err
	}
	transport.GrowDescriptorTable()
	info = Info{Endpoints: h.client.Endpoints(), MaxContext: h.Config.MaxContext}
	if h.Config.Chat() {
		info.Chat, err = h.calibrate(ctx, options)
		h.renderer = info.Chat
	} else {
		h.renderer = prompt.NewTokens(cmp.Or(h.Config.VocabSize, prompt.DefaultVocabSize))
	}
	return info, err
}

// Do implements Backend.
func (h *HTTP) Do(ctx context.Context, req *Request) *client.Result {
	return h.client.Do(ctx, &client.Request{
		Endpoint:     req.Endpoint,
		Headers:      h.headers(req),
		Prompt:       func(w io.Writer) error { return h.renderer.Render(w, req.Prompt) },
		PromptTokens: req.Prompt.Len(),
		MaxTokens:    req.MaxTokens,
		KeepReply:    req.KeepReply,
		OnDispatch:   req.OnDispatch,
		OnFirstToken: req.OnFirstToken,
	})
}

func (h *HTTP) headers(req *Request) []transport.Header {
	headers := []transport.Header{
		{Name: openai.HeaderSessionID, Value: req.SessionID},
		{Name: openai.HeaderSessionTurn, Value: strconv.Itoa(req.Turn)},
		{Name: openai.HeaderRequestID, Value: req.RequestID},
	}
	if h.Config.SessionHeader != "" {
		headers = append(headers, transport.Header{Name: h.Config.SessionHeader, Value: req.SessionID})
	}
	if req.Echo != "" {
		headers = append(headers, transport.Header{Name: h.Config.EchoHeader, Value: req.Echo})
	}
	return headers
}

// Close closes the connections, whether or not Open succeeded.
func (h *HTTP) Close() {
	if h.client != nil {
		h.client.Close()
	}
}
