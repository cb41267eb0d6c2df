package proxy

import (
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/turnload/turnload/internal/cluster/route"
	"github.com/turnload/turnload/internal/wire/transport"
)

// A worker is the proxy's connections to one server.
type worker struct {
	index int
	pool  *transport.Pool

	// Only a Mooncake prefill worker has these.
	bootstrap *transport.Pool
	engines   atomic.Pointer[[]engine]
}

func (w *worker) String() string { return fmt.Sprintf("worker %d (%s)", w.index, w.pool.Endpoint()) }

// A cluster is the workers, and the router that chooses among them.
type cluster struct {
	workers []*worker
	router  *route.Router
	notify  func(message string)
}

func newCluster(config Config) *cluster {
	c := &cluster{notify: config.Notify}
	var urls []string
	for i, endpoint := range slices.Concat(config.Workers, config.Prefill, config.Decode) {
		w := &worker{index: i, pool: transport.NewPool(endpoint, config.TLS)}
		if config.Connector == Mooncake && i < len(config.Prefill) {
			w.bootstrap = bootstrapPool(endpoint, config.BootstrapPorts[i%len(config.BootstrapPorts)])
		}
		c.workers = append(c.workers, w)
		urls = append(urls, endpoint.String())
	}
	front := len(urls) - len(config.Decode)
	c.router = route.NewRouter(config.Config, urls[:front], urls[front:])
	return c
}

func (c *cluster) close() {
	for _, w := range c.workers {
		w.pool.Close()
		if w.bootstrap != nil {
			w.bootstrap.Close()
		}
	}
}
