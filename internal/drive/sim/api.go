package sim

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/valyala/fastjson"

	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/anthropic"
	"github.com/turnload/turnload/internal/wire/apis"
	"github.com/turnload/turnload/internal/wire/openai"
	"github.com/turnload/turnload/internal/wire/serve"
)

// errNotStored is the answer of a vLLM that, as by default, stores no response.
var errNotStored = errors.New("no response is stored under that id")

// An api is vLLM's HTTP interface to the ranks behind one URL.
type api struct {
	config    *Config
	ranks     []*rank
	turn      atomic.Int64 // which rank goes first among those with equal load
	down      atomic.Bool
	kills     atomic.Int64
	exchange  *exchange
	listener  *serve.Listener
	bootstrap *serve.Listener // nil unless this is a Mooncake prefill worker
}

func (a *api) handle(call *serve.Call) {
	path := call.Path()
	switch format := apis.ForRoute(path); {
	case a.down.Load() && format != nil:
		call.HangUp()
	case a.down.Load():
		call.Fail(http.StatusServiceUnavailable, worker.ErrDown.Error())
	case format != nil:
		if call.Allow(http.MethodPost) {
			a.generate(call, format)
		}
	case path == routeCountTokens:
		if call.Allow(http.MethodPost) {
			a.countTokens(call)
		}
	case path == routeTokenize:
		if call.Allow(http.MethodPost) {
			a.tokenize(call)
		}
	case renderedAPI(path) != nil:
		if call.Allow(http.MethodPost) {
			a.render(call, renderedAPI(path))
		}
	case path == openai.RouteModels:
		if call.Allow(http.MethodGet) {
			serve.SendJSON(call, a.models())
		}
	case path == "/metrics":
		if call.Allow(http.MethodGet) {
			call.SendMetrics(a.metrics())
		}
	case path == "/health":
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
	ID          string          `json:"id"`
	Object      string          `json:"object"`
	Created     int64           `json:"created"`
	OwnedBy     string          `json:"owned_by"`
	MaxModelLen int             `json:"max_model_len"`
	Simulated   bool            `json:"simulated"`
	Basis       json.RawMessage `json:"simulated_worker"`
}

func (a *api) models() modelList {
	w := a.config.Simulator
	return modelList{"list", []modelEntry{{w.Model, "model", a.ranks[0].worker.Origin.Unix(), "vllm", w.MaxModelLen, true, w.Basis().Public()}}}
}

func fail(call *serve.Call, format wire.API, status int, err error) {
	call.Send(status, "application/json", format.ErrorBody(status, err.Error()))
}

// refuse answers a request that cannot be served as it is.
func refuse(call *serve.Call, format wire.API, err error) {
	status := http.StatusBadRequest
	if errors.Is(err, errNotStored) {
		status = http.StatusNotFound
	}
	fail(call, format, status, err)
}

func (a *api) generate(call *serve.Call, format wire.API) {
	job, err := a.accept(call, format)
	switch ctx := call.Context(); {
	case err != nil:
		refuse(call, format, err)
	case job.reply.streamed:
		call.Stream("text/event-stream; charset=utf-8", func(w io.Writer) error { return a.stream(ctx, job, w) })
	default:
		a.answerWhole(call, format, job)
	}
}

func (a *api) answerWhole(call *serve.Call, format wire.API, j *job) {
	switch err := a.run(call.Context(), j, func(int) error { return nil }); {
	case errors.Is(err, worker.ErrDown):
		call.HangUp()
	case err != nil:
		fail(call, format, http.StatusInternalServerError, err)
	default:
		call.Send(http.StatusOK, "application/json", j.reply.whole(a.exportParams(j)))
	}
}

// read reads a request, and refuses what vLLM would.
func (a *api) read(call *serve.Call, format wire.API) (body *wire.Request, prompt []uint32, shape worker.Shape, err error) {
	body, err = parse(format, call.Request.Body())
	if err != nil {
		return nil, nil, shape, err
	}
	prompt = a.promptTokens(body)
	shape, err = shapeReply(a.config.Simulator, body, len(prompt))
	return body, prompt, shape, err
}

// accept makes a job of a request.
func (a *api) accept(call *serve.Call, format wire.API) (*job, error) {
	body, prompt, shape, err := a.read(call, format)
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
	request := a.config.Simulator.Engine.NewRequest(writer.EngineID(), prompt, shape.Length)
	if !body.IgnoreEOS {
		request.Limit = shape.Limit
	}
	reply := newReply(shape, writer, body, request)
	if a.config.Simulator.Engine.Drafts > 0 {
		reply.stepLengths = make([]uint8, shape.Length)
	}
	j := newJob(rank, request, reply)
	return j, a.readTransfer(j, body.KVTransfer)
}

// parse reads a request as vLLM does on the route of that API.
func parse(format wire.API, text []byte) (*wire.Request, error) {
	body, err := format.ParseRequest(text)
	if err != nil {
		return nil, err
	}
	switch format.(type) {
	case anthropic.Messages:
		body.IgnoreEOS, body.MinTokens = false, 0
		if body.MaxTokens == nil {
			return nil, errors.New("max_tokens is required")
		}
	case openai.Responses:
		const field = "previous_response_id"
		if body.Has(field) && fastjson.GetString(text, field) != "" {
			return nil, fmt.Errorf("%s %.100q: %w", field, fastjson.GetString(text, field), errNotStored)
		}
	}
	return body, nil
}

func (a *api) promptTokens(body *wire.Request) []uint32 {
	chat := body.Conversation
	if chat == nil {
		return worker.AppendWords(body.IDs, body.Text)
	}
	tools, messages := make([]worker.Tool, len(chat.Tools)), make([]worker.Message, len(chat.Messages))
	for i, tool := range chat.Tools {
		tools[i] = worker.Tool{Name: tool.Name, Description: tool.Description, Schema: tool.Schema}
	}
	for i, message := range chat.Messages {
		messages[i] = worker.Message{Role: string(message.Role), Reasoning: message.Reasoning, Text: message.Text}
		for _, call := range message.Calls {
			messages[i].Calls = append(messages[i].Calls, call.Arguments)
		}
	}
	return a.config.Simulator.Replies.ChatTokens(tools, chat.System, messages)
}

// stream writes a job's events. As in vLLM, a failure is an event too, but a worker that is killed writes no more.
func (a *api) stream(ctx context.Context, j *job, w io.Writer) error {
	err := a.run(ctx, j, func(generated int) error { return j.reply.writeTokens(w, generated) })
	if err == nil || ctx.Err() != nil || errors.Is(err, worker.ErrDown) {
		return err
	}
	_, err = w.Write(j.reply.writer.AppendError(nil, http.StatusInternalServerError, err.Error()))
	return err
}
