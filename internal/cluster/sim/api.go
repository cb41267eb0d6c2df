package sim

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/apis"
	"github.com/turnload/turnload/internal/wire/openai"
	"github.com/turnload/turnload/internal/wire/serve"
)

// defaultMaxTokens is the length of a reply for which none was asked.
const defaultMaxTokens = 16

// An api is vLLM's HTTP interface to the ranks behind one URL.
type api struct {
	config   *Config
	ranks    []*worker
	turn     atomic.Int64 // of the ranks, among equals
	exchange *exchange
	listener *serve.Listener
	// bootstrap is a mooncake prefill worker's second port, else nil.
	bootstrap *serve.Listener
}

func (a *api) handle(call *serve.Call) {
	path := call.Path()
	if format := apis.ForRoute(path); format != nil {
		if call.Allow(http.MethodPost) {
			a.generate(call, format)
		}
		return
	}
	switch path {
	case openai.RouteModels:
		if call.Allow(http.MethodGet) {
			serve.SendJSON(call, a.models())
		}
	case "/metrics":
		if call.Allow(http.MethodGet) {
			call.SendMetrics(a.metrics())
		}
	case "/health":
		call.Allow(http.MethodGet)
	default:
		call.Fail(http.StatusNotFound, fmt.Sprintf("the simulator has no route %.100q", path))
	}
}

type modelList struct {
	Object string       `json:"object"`
	Data   []modelEntry `json:"data"`
}

type modelEntry struct {
	ID          string `json:"id"`
	Object      string `json:"object"`
	Created     int64  `json:"created"`
	OwnedBy     string `json:"owned_by"`
	MaxModelLen int    `json:"max_model_len"`
	Simulated   bool   `json:"simulated"`
}

func (a *api) models() modelList {
	return modelList{"list", []modelEntry{{a.config.Simulator.Model, "model", a.ranks[0].origin.Unix(), "vllm", a.config.Simulator.MaxModelLen, true}}}
}

func (a *api) generate(call *serve.Call, format wire.API) {
	fail := func(status int, err error) {
		call.Send(status, "application/json", format.ErrorBody(status, err.Error()))
	}
	job, err := a.accept(call, format)
	if err != nil {
		fail(http.StatusBadRequest, err)
		return
	}
	ctx := call.Context()
	if job.reply.streamed {
		call.Stream("text/event-stream; charset=utf-8", func(w io.Writer) error { return a.stream(ctx, job, w) })
		return
	}
	if err := a.run(ctx, job, func(int) error { return nil }); err != nil {
		fail(http.StatusInternalServerError, err)
		return
	}
	call.Send(http.StatusOK, "application/json", job.reply.whole(a.exportParams(job)))
}

// accept reads a request, and refuses what vLLM would.
func (a *api) accept(call *serve.Call, format wire.API) (*job, error) {
	body, err := format.ParseRequest(call.Request.Body())
	if err != nil {
		return nil, err
	}
	prompt := promptTokens(body)
	maxTokens, err := a.replyLength(body, len(prompt))
	if err != nil {
		return nil, err
	}
	rank, err := a.pickRank(call)
	if err != nil {
		return nil, err
	}
	id := cmp.Or(call.Header(wire.HeaderRequestID), rand.Text())
	call.Response.Header.Set(wire.HeaderRequestID, id)
	writer := format.NewReplyWriter(wire.ReplyOptions{Request: body, ID: id, Model: a.config.Simulator.Model, Created: time.Now().Unix(), PromptIDs: prompt})
	request := a.config.Simulator.Engine.NewRequest(writer.EngineID(), prompt, maxTokens)
	j := &job{worker: rank, request: request}
	j.reply = &reply{writer: writer, streamed: body.Stream, request: request, cached: &request.Cached, prefix: request.Prefix()}
	return j, a.readTransfer(j, body.KVTransfer)
}

func (a *api) replyLength(body *wire.Request, prompt int) (int, error) {
	limit := a.config.Simulator.MaxModelLen
	maxTokens := max(1, min(max(defaultMaxTokens, body.MinTokens), limit-prompt))
	if body.MaxTokens != nil {
		maxTokens = *body.MaxTokens
	}
	switch {
	case body.Prompts > 1:
		return 0, errors.New("the simulator takes one prompt a request")
	case prompt == 0:
		return 0, errors.New("the prompt has no tokens")
	case maxTokens < 1:
		return 0, fmt.Errorf("max_tokens must be at least 1, got %d", maxTokens)
	case body.MinTokens < 0:
		return 0, fmt.Errorf("min_tokens must be greater than or equal to 0, got %d", body.MinTokens)
	case body.MinTokens > maxTokens:
		return 0, fmt.Errorf("min_tokens must be less than or equal to max_tokens=%d, got %d", maxTokens, body.MinTokens)
	case prompt+maxTokens > limit:
		return 0, fmt.Errorf("this model's maximum context length is %d tokens, but the request needs %d: %d for the prompt and %d for the completion",
			limit, prompt+maxTokens, prompt, maxTokens)
	}
	return maxTokens, nil
}

// stream writes a job's events. As in vLLM, a failure is an event too.
func (a *api) stream(ctx context.Context, j *job, w io.Writer) error {
	err := a.run(ctx, j, func(generated int) error { return j.reply.writeTokens(w, generated) })
	if err == nil || ctx.Err() != nil {
		return err
	}
	_, err = w.Write(j.reply.writer.AppendError(nil, http.StatusInternalServerError, err.Error()))
	return err
}
