// Package proxy routes requests over a cluster's workers, and records why each
// went where it did.
//
// It is meant to be measured through, so it hides nothing: an answer's bytes,
// status or sudden end reach the client as they came, and a request goes to a
// second worker only if the first could not be reached.
package proxy

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/serve"
	"github.com/turnload/turnload/internal/wire/transport"
)

const (
	// StateRoute is where a proxy serves its State.
	StateRoute     = "/worker_state/latest"
	snapshotsRoute = "/worker_state"
	breakdownRoute = "/breakdown"
)

// State is what the proxy believes of its workers now.
type State struct {
	Workers []schema.WorkerState `json:"workers"`
	// BlockSize is the tokens in a block of the shadow cache, if a policy looks at that.
	BlockSize int `json:"block_size,omitempty"`
}

// A Proxy serves on one listener.
type Proxy struct {
	config Config
	router *route.Router
	joined atomic.Pointer[[]*worker]
	// newcomers passes to the health checks the workers that join while the proxy serves.
	newcomers chan *worker
	*sender
	// ownRoutes are those that no worker sees.
	ownRoutes map[string]func(*serve.Call)
	breakdown *breakdown
	decoder   wire.Decoder
	stored    *storedIndex
	// noTransferNotice gives once a warning that every request would bring.
	noTransferNotice sync.Once
	// exiting is closed when a stopping proxy can wait no longer for abandoned prefills.
	exiting chan struct{}
	// passedBodies counts the bodies that were passed through, which go to the workers in turn.
	passedBodies atomic.Uint32
	// unpacking has a slot for each compressed or large body that is being read.
	unpacking chan struct{}
}

// New returns the proxy of a valid config.
func New(config Config, listener *serve.Listener) *Proxy {
	if config.disaggregated() { // where the default policy has no say in the block
		config.BlockSize = cmp.Or(config.BlockSize, config.BlockSizeFor(1))
	}
	config.Config = config.Resolved()
	p := &Proxy{
		config: config, router: route.NewRouter(config.Config), sender: newSender(listener, config.Notify),
		breakdown: newBreakdown(config.Log, config.Notify), stored: newStoredIndex(),
		newcomers: make(chan *worker), exiting: make(chan struct{}), unpacking: make(chan struct{}, maxUnpacking),
	}
	p.ownRoutes = map[string]func(*serve.Call){
		breakdownRoute: p.breakdown.rows.serve, snapshotsRoute: p.breakdown.snapshots.serve, StateRoute: p.serveState,
		"/metrics": p.serveMetrics, "/health": p.serveHealth,
	}
	p.joinConfigured()
	return p
}

// Serve runs the proxy until ctx ends and the open requests have finished or
// been cut. By then every row has been written to the config's Log. A log that
// cannot be written does not stop the proxy, and is its error at the end.
func (p *Proxy) Serve(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { time.AfterFunc(p.config.Grace+exitTime, func() { close(p.exiting) }) })()

	stopChecks := p.startChecks(ctx)
	err := p.config.server(p.handle, p.reportShortage).Serve(ctx, p.listener)
	stopChecks()
	p.closeConnections()
	return errors.Join(err, p.breakdown.close())
}

func (p *Proxy) handle(call *serve.Call) {
	if handler := p.ownRoutes[call.Path()]; handler != nil {
		if !p.config.refuseState(call, p.blockSizeInUse()) && call.Allow(http.MethodGet) {
			handler(call)
		}
		return
	}
	if refuseUnforwardable(call) {
		return
	}
	if p.config.Key == "" {
		p.offerKey(call.Header("Authorization"))
	}
	switch api := apiAt(call.Path()); {
	case api == nil || call.Request.Header.IsOptions(): // a browser's preflight
		p.passThrough(call)
	case call.Allow(http.MethodPost):
		p.serveGeneration(call, api)
	}
}

// passThrough relays a request that generates nothing to the first worker that
// can be reached. Those with a body, which may cost a worker time to tokenize, take turns.
// One that names a stored response or conversation starts with the worker that has it.
func (p *Proxy) passThrough(call *serve.Call) {
	ctx, request := call.Context(), p.config.upstreamRequest(call)
	workers, first := p.workers(), 0
	if named := p.stored.find(storedAt(call.Path())); named != nil {
		first = named.holder.Index
	} else if request.Body != nil {
		first = int(p.passedBodies.Add(1) % uint32(len(workers)))
	}
	newConversation := call.Request.Header.IsPost() && strings.HasSuffix(call.Path(), "/conversations")
	if newConversation {
		request = withHeader(request, "Accept-Encoding", "")
	}
	err := p.ready(ctx)
	for step := range workers {
		w := workers[(first+step)%len(workers)]
		if p.router.Down(w.index) {
			continue
		}
		var answer *transport.Response
		answer, err = p.send(ctx, w, request)
		switch {
		case err == nil && newConversation:
			p.passNewConversation(call, answer, w)
			return
		case err == nil:
			passAnswer(call, answer)
			return
		}
		w.checkSoon()
		if !unreachable(ctx, err) {
			break // it may have taken effect
		}
	}
	fail(call, cmp.Or(err, route.ErrNoWorker))
}

// blockSizeInUse is 0 unless a policy looks at the shadow cache.
func (p *Proxy) blockSizeInUse() int {
	if p.config.ReadsCache(p.config.disaggregated()) {
		return p.config.BlockSize
	}
	return 0
}

func (p *Proxy) serveState(call *serve.Call) {
	state := State{BlockSize: p.blockSizeInUse()}
	for _, w := range p.router.Workers() {
		state.Workers = append(state.Workers, w.WorkerState)
	}
	serve.SendJSON(call, state)
}

func (p *Proxy) serveHealth(call *serve.Call) {
	if err := p.ready(call.Context()); err != nil {
		call.Fail(http.StatusServiceUnavailable, err.Error())
		return
	}
	call.Send(http.StatusOK, "application/json", []byte(`{"status":"ok"}`))
}
