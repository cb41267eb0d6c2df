package route

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/turnload/turnload/internal/schema"
)

// ErrNoWorker reports that every worker of one role is down.
var ErrNoWorker = errors.New("no worker can be reached")

// A Role is the part of a request that a server does. A cluster's servers are
// either all Colocated, or Prefill and Decode.
type Role int

// The roles.
const (
	Colocated Role = iota
	Prefill
	Decode
	roles
)

func (r Role) String() string { return [roles]string{"colocated", schema.Prefill, schema.Decode}[r] }

// A Server is what listens at one URL.
type Server struct {
	URL  string
	Role Role
	// RingName, if set, stands for the URL on a hash ring.
	RingName string
	// Ranks are the numbers of its data-parallel ranks, in rising order. With fewer than two it is one worker without a rank.
	Ranks []int
	Cache CacheSize // of each rank

	// A server that has a Fault or is Draining is down: it gets no new requests, and is taken to
	// come back with an empty cache. They are apart so that a health check cannot undo a drain.
	Fault    error
	Draining bool
}

func (s *Server) down() bool { return s.Fault != nil || s.Draining }

type server struct {
	Server
	workers []*worker // one for each rank
}

// WorkerStats are a worker's state and totals.
type WorkerStats struct {
	schema.WorkerState
	// Routed, PromptTokens and HitTokens count from the start.
	Routed, PromptTokens, HitTokens int
	// ShadowBlocks is how many blocks the worker is taken to cache.
	ShadowBlocks int
}

type worker struct {
	WorkerStats
	server *server
	shadow *prefixTree
	// promptBlocks, unless 0, is the most blocks of one prompt that the shadow cache takes.
	promptBlocks int
	polled       Metrics
	// routedAtPoll is what Routed was when polled came.
	routedAtPoll int
	// streams counts the disaggregated requests that it has served and whose replies are under way, even from another worker.
	streams int
}

// Join adds a server and returns its index. Indices count from 0, and are never changed or reused.
func (r *Router) Join(s Server) (index int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.servers = append(r.servers, new(server))
	index = len(r.servers) - 1
	r.update(index, func(joined *Server) { *joined = s })
	return index
}

// Update changes what is known of a server, and reports whether that took it
// down or brought it back. The change must not call the router.
func (r *Router) Update(index int, change func(*Server)) (toggled bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.update(index, change)
}

// FailUnlessLast sets the Fault of a server that still answers, though badly. It spares
// the last of its role, whose own errors tell a client more than the router's would.
func (r *Router) FailUnlessLast(index int, fault error) (toggled bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	peers := r.pools[r.servers[index].Role].workers
	hasPeer := slices.ContainsFunc(peers, func(w *worker) bool { return w.Index != index && !w.Down })
	return hasPeer && r.update(index, func(s *Server) { s.Fault = fault })
}

// update makes the workers match their server's new description. Those that stay keep their load and sessions.
func (r *Router) update(index int, change func(*Server)) (toggled bool) {
	s := r.servers[index]
	wasDown := s.down()
	change(&s.Server)
	count := max(len(s.Ranks), 1)
	for len(s.workers) < count {
		s.workers = append(s.workers, &worker{server: s, shadow: newPrefixTree()})
	}
	for _, gone := range s.workers[count:] {
		gone.shadow = newPrefixTree() // sessions may point at the worker for long
	}
	s.workers = slices.Clip(s.workers[:count])
	for i, w := range s.workers {
		w.Index, w.URL, w.Rank, w.Down = index, s.URL, nil, s.down()
		if count > 1 {
			w.Rank = new(s.Ranks[i])
		}
		if w.Down {
			w.shadow, w.polled = newPrefixTree(), Metrics{}
		}
	}
	r.listWorkers()
	r.sizeShadows()
	return s.down() != wasDown
}

func (r *Router) listWorkers() {
	r.workers = r.workers[:0]
	for role := range roles {
		p := &r.pools[role]
		p.offset = len(r.workers)
		for _, s := range r.servers {
			if s.Role == role {
				r.workers = append(r.workers, s.workers...)
			}
		}
		p.workers = r.workers[p.offset:]
	}
}

// A Place is a worker, by its server's index and its rank.
type Place struct {
	Index int
	Rank  *int
}

// workerAt returns the worker at a place, or its server's first if that rank is gone.
// It returns nil for no place, and for a server that is down.
func (r *Router) workerAt(place *Place) *worker {
	if place == nil || r.servers[place.Index].down() {
		return nil
	}
	ranks := r.servers[place.Index].workers
	return ranks[max(0, slices.IndexFunc(ranks, func(w *worker) bool { return w.Rank != nil && place.Rank != nil && *w.Rank == *place.Rank }))]
}

// Workers returns every worker's figures as of now, prefill before decode.
func (r *Router) Workers() []WorkerStats {
	r.mu.Lock()
	defer r.mu.Unlock()
	stats := make([]WorkerStats, len(r.workers))
	for i, w := range r.workers {
		stats[i] = w.WorkerStats
		stats[i].WorkerState = w.state()
	}
	return stats
}

// Down reports whether a server gets no new requests.
func (r *Router) Down(index int) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.servers[index].down()
}

// Outage returns why no request can be served, if so. The error wraps ErrNoWorker.
func (r *Router) Outage() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.outage()
}

// front returns the pool that reads prompts.
func (r *Router) front() *pool {
	if len(r.pools[Prefill].workers) > 0 {
		return &r.pools[Prefill]
	}
	return &r.pools[Colocated]
}

func (r *Router) outage() error {
	if r.front() == &r.pools[Colocated] {
		return r.pools[Colocated].outage()
	}
	return cmp.Or(r.pools[Prefill].outage(), r.pools[Decode].outage())
}

func (p *pool) outage() error {
	if slices.ContainsFunc(p.workers, func(w *worker) bool { return !w.Down }) {
		return nil
	}
	for _, w := range p.workers {
		if w.server.Fault != nil {
			return fmt.Errorf("%w; worker %d (%s): %w", ErrNoWorker, w.Index, w.URL, w.server.Fault)
		}
	}
	return ErrNoWorker
}
