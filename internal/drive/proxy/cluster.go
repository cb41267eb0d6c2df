package proxy

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/wire/serve"
	"github.com/turnload/turnload/internal/wire/transport"
)

// A worker is the proxy's connections to one server, and what it knows of that server's state.
type worker struct {
	index     int
	pool      *transport.Pool
	bootstrap *transport.Pool // nil unless this is a Mooncake prefill worker

	ranks      atomic.Pointer[rankList] // nil until it has been asked
	doubtRanks atomic.Bool
	// key is a client's Authorization, held until it has been shown to an SGLang that wants one before it tells its ranks.
	key      atomic.Pointer[string]
	wrongKey sync.Once

	answers   atomic.Int64 // response headers so far
	failures  atomic.Int64 // in a row
	restUntil atomic.Pointer[time.Time]
	suspected chan struct{}
}

func (w *worker) String() string { return fmt.Sprintf("worker %d (%s)", w.index, w.pool.Endpoint()) }

// A cluster is the workers, and the router that chooses among them.
type cluster struct {
	workers []*worker
	router  *route.Router
	*sender
	ranks int
	// sizeGiven reports that the workers need not be asked for the size of their caches.
	sizeGiven bool
	// authorization is the proxy's own, or empty.
	authorization string
	hangTime      time.Duration
}

func newCluster(config Config, listener *serve.Listener) *cluster {
	c := &cluster{sender: newSender(listener, config.Notify), ranks: config.Ranks, sizeGiven: config.ShadowBlocks > 0, authorization: config.authorization(), hangTime: config.hangTime}
	c.router = route.NewRouter(config.Config)
	for role, endpoints := range [][]transport.Endpoint{route.Colocated: config.Workers, route.Prefill: config.Prefill, route.Decode: config.Decode} {
		for i, endpoint := range endpoints {
			w := &worker{pool: transport.NewPool(endpoint, config.TLS), suspected: make(chan struct{}, 1)}
			w.index = c.router.Join(route.Server{URL: endpoint.String(), Role: route.Role(role)})
			if config.Connector == route.Mooncake && route.Role(role) == route.Prefill {
				w.bootstrap = bootstrapPool(endpoint, config.bootstrapPort(i))
			}
			c.workers = append(c.workers, w)
		}
	}
	return c
}

// send sends a request to a worker, and marks the worker as down if it could not be reached.
func (c *cluster) send(ctx context.Context, w *worker, request transport.Request) (*transport.Response, error) {
	answer, err := c.do(ctx, w.pool, request)
	if err == nil {
		return answer, nil
	}
	if unreachable(ctx, err) {
		c.setFault(w, err)
	}
	return nil, fmt.Errorf("%s: %w", w, err)
}

func (c *cluster) close() {
	for _, w := range c.workers {
		w.pool.Close()
		if w.bootstrap != nil {
			w.bootstrap.Close()
		}
	}
}
