package proxy

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/wire/transport"
)

// A worker is the proxy's connections to one server, and what it knows of that server's state.
type worker struct {
	index     int
	role      route.Role
	pool      *transport.Pool
	bootstrap *transport.Pool // nil unless this is a Mooncake prefill worker

	ranks        atomic.Pointer[rankList] // nil until it has been asked
	ranksInDoubt atomic.Bool
	// key is a client's Authorization, kept for one try at an SGLang that tells its ranks only with a key.
	key            atomic.Pointer[string]
	wrongKeyNotice sync.Once

	answers     atomic.Int64 // response headers so far
	failures    atomic.Int64 // in a row
	restUntil   atomic.Pointer[time.Time]
	checkWanted chan struct{}
	// announced is the fault of the last Announce, if there was one.
	announced atomic.Pointer[error]
}

func (w *worker) String() string { return fmt.Sprintf("worker %d (%s)", w.index, w.pool.Endpoint()) }

// send sends a request to a worker, and marks the worker as down if it could not be reached.
func (p *Proxy) send(ctx context.Context, w *worker, request transport.Request) (*transport.Response, error) {
	if err := w.refusal(); err != nil {
		return nil, fmt.Errorf("%s: %w", w, err)
	}
	answer, err := p.do(ctx, w.pool, request)
	if err == nil {
		return answer, nil
	}
	if unreachable(ctx, err) {
		p.setFault(w, err)
	}
	return nil, fmt.Errorf("%s: %w", w, err)
}

func (p *Proxy) closeConnections() {
	for _, w := range p.workers() {
		w.pool.Close()
		if w.bootstrap != nil {
			w.bootstrap.Close()
		}
	}
}
