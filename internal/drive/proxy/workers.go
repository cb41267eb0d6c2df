package proxy

import (
	"context"
	"fmt"
	"net"
	"strconv"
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
}

func (w *worker) String() string { return fmt.Sprintf("worker %d (%s)", w.index, w.pool.Endpoint()) }

// joinWorkers has the configured workers join the router, prefill before decode.
func (p *Proxy) joinWorkers() {
	for role, endpoints := range p.config.endpoints() {
		for i, endpoint := range *endpoints {
			w := &worker{role: route.Role(role), pool: transport.NewPool(endpoint, p.config.TLS), checkWanted: make(chan struct{}, 1)}
			w.index = p.router.Join(route.Server{URL: endpoint.String(), Role: w.role})
			if p.config.Connector == route.Mooncake && w.role == route.Prefill {
				host := net.JoinHostPort(endpoint.Hostname(), strconv.Itoa(p.config.bootstrapPort(i)))
				w.bootstrap = transport.NewPool(transport.Endpoint{Host: host}, nil) // a bootstrap server never has TLS
			}
			p.workers = append(p.workers, w)
		}
	}
}

// SetDraining has the worker with an index finish its requests and get no new ones, or undoes that.
func (p *Proxy) SetDraining(index int, draining bool) {
	p.router.Update(index, func(s *route.Server) { s.Draining = draining })
}

// send sends a request to a worker, and marks the worker as down if it could not be reached.
func (p *Proxy) send(ctx context.Context, w *worker, request transport.Request) (*transport.Response, error) {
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
	for _, w := range p.workers {
		w.pool.Close()
		if w.bootstrap != nil {
			w.bootstrap.Close()
		}
	}
}
