// Package proxy routes OpenAI-style requests over a cluster's workers, and
// records why each went where it did.
//
// It is meant to be measured through, so it hides nothing: an answer's bytes,
// status or sudden end reach the client as they came, and a request goes to a
// second worker only if the first could not be reached.
package proxy

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/openai"
	"github.com/turnload/turnload/internal/wire/serve"
)

type proxy struct {
	config Config
	*cluster
	breakdown *breakdown
	decoder   wire.Decoder
	// noTransfer keeps a warning about every request from being given more than once.
	noTransfer sync.Once
}

// Serve runs a proxy on a listener until ctx ends and the open requests have
// finished or been cut. By then every row has been written to config.Log. A log
// that cannot be written does not stop the proxy, and is its error at the end.
func Serve(ctx context.Context, listener *serve.Listener, config Config) error {
	if err := config.Validate(); err != nil {
		listener.Close()
		return err
	}
	if config.Notify == nil {
		config.Notify = func(string) {}
	}
	p := &proxy{config: config, cluster: newCluster(config), breakdown: newBreakdown(config.Log, config.Notify)}
	stopWatching := p.watch(ctx)
	err := serve.Server{Handler: p.handle, MaxBody: config.MaxBody, Grace: config.Grace}.Serve(ctx, listener)
	stopWatching()
	p.close()
	return errors.Join(err, p.breakdown.close())
}

func (p *proxy) handle(call *serve.Call) {
	method, handler := http.MethodGet, p.serveHealth
	switch call.Path() {
	case openai.RouteCompletions, openai.RouteChat:
		method, handler = http.MethodPost, p.serveCompletion
	case openai.RouteModels:
		handler = p.serveModels
	case "/breakdown":
		handler = func(call *serve.Call) { serve.SendJSON(call, p.breakdown.latestRows()) }
	case "/worker_state":
		handler = func(call *serve.Call) { serve.SendJSON(call, p.breakdown.latestSnapshots()) }
	case "/worker_state/latest":
		handler = p.serveWorkers
	case "/metrics":
		handler = p.serveMetrics
	case "/health":
	default:
		call.Fail(http.StatusNotFound, fmt.Sprintf("the proxy does not serve %.200q", call.Path()))
		return
	}
	if call.Allow(method) {
		handler(call)
	}
}

func (p *proxy) serveWorkers(call *serve.Call) {
	var state struct {
		Workers []folder.WorkerState `json:"workers"`
	}
	for _, account := range p.router.Accounts() {
		state.Workers = append(state.Workers, account.WorkerState)
	}
	serve.SendJSON(call, state)
}

func (p *proxy) serveHealth(call *serve.Call) {
	if err := p.ready(call.Context()); err != nil {
		call.Fail(http.StatusServiceUnavailable, err.Error())
		return
	}
	call.Send(http.StatusOK, "application/json", []byte(`{"status":"ok"}`))
}
