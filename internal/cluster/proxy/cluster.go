package proxy

import (
	"slices"
	"sync"

	"github.com/turnload/turnload/internal/cluster/route"
	"github.com/turnload/turnload/internal/wire/transport"
)

// maxSessions bounds the table of sessions. One that is forgotten is routed as if new.
const maxSessions = 1 << 18

// An account is all that the proxy has booked to a worker.
type account struct {
	route.Worker
	routed, promptTokens, hitTokens int // since the start
}

type worker struct {
	index     int
	url       string
	pool      *transport.Pool
	bootstrap *transport.Pool // nil unless this is a Mooncake prefill worker

	// The cluster's lock guards the rest.
	account account
	shadow  route.Shadow
	fault   error // why it is down
	ranks   []rank
}

// A cluster holds the workers' state. Choosing a worker and booking the request
// to it are one step, so that every decision sees all the earlier ones.
type cluster struct {
	config  Config
	workers []*worker
	// front are the workers that read prompts: all of them, or the prefill workers.
	front, decode []*worker

	mu               sync.Mutex
	sessions         route.Sessions
	turn, decodeTurn int
}

func newCluster(config Config) *cluster {
	c := &cluster{config: config, sessions: route.NewSessions(maxSessions)}
	for i, endpoint := range slices.Concat(config.Workers, config.Prefill, config.Decode) {
		w := &worker{index: i, url: endpoint.String(), pool: transport.NewPool(endpoint, config.TLS)}
		w.account.Worker = route.Worker{Index: i, URL: w.url}
		w.shadow = route.NewShadow(config.ShadowBlocks)
		if config.Connector == Mooncake && i < len(config.Prefill) {
			w.bootstrap = bootstrapPool(endpoint, config.BootstrapPorts[i%len(config.BootstrapPorts)])
			w.ranks = make([]rank, 1) // holds its place among the targets until it is known
		}
		c.workers = append(c.workers, w)
	}
	front := len(c.workers) - len(config.Decode)
	c.front, c.decode = c.workers[:front], c.workers[front:]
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

func (c *cluster) accounts() []account {
	c.mu.Lock()
	defer c.mu.Unlock()
	accounts := make([]account, len(c.workers))
	for i, w := range c.workers {
		accounts[i] = w.account
	}
	return accounts
}

// A booking is the load that one request has put on a worker and not yet taken off.
type booking struct {
	*worker
	load route.Load
}

func (w *worker) book(length, pending int) booking {
	w.account.routed++
	w.account.promptTokens += length
	w.account.NumRequests++
	w.account.OngoingTokens += length
	w.account.PendingPrefillTokens += pending
	return booking{w, route.Load{NumRequests: 1, OngoingTokens: length, PendingPrefillTokens: pending}}
}

// prefilled gives back a booking's pending tokens.
func (c *cluster) prefilled(b *booking) {
	c.mu.Lock()
	defer c.mu.Unlock()
	b.account.PendingPrefillTokens -= b.load.PendingPrefillTokens
	b.load.PendingPrefillTokens = 0
}

// release gives back what is left of a booking, so a second call does no harm.
func (c *cluster) release(b *booking) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if b.worker != nil {
		b.account.NumRequests -= b.load.NumRequests
		b.account.OngoingTokens -= b.load.OngoingTokens
		b.account.PendingPrefillTokens -= b.load.PendingPrefillTokens
		b.load = route.Load{}
	}
}
