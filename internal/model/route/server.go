package route

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/turnload/turnload/internal/schema"
)

// ErrNoWorker reports that every worker of one kind is down.
var ErrNoWorker = errors.New("no worker can be reached")

// A server is what listens at one URL.
type server struct {
	workers []*worker // one for each rank
	fault   error     // why it is down
	cache   CacheSize // of each rank
}

func (r *Router) newWorker(index int, url string) *worker {
	return &worker{WorkerStats: WorkerStats{WorkerState: schema.WorkerState{Index: index, URL: url}}, shadow: newShadow(1)}
}

// SetCacheSize gives the size of the cache that each rank of a server has.
func (r *Router) SetCacheSize(index int, size CacheSize) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.servers[index].cache = size
	r.sizeShadows()
}

func (r *Router) sizeShadows() {
	for _, w := range r.workers {
		w.ShadowBlocks = r.config.shadowBlocks(r.servers[w.Index].cache, r.getsText)
		w.shadow.blocks.Resize(w.ShadowBlocks)
		w.CachedBlocks = w.shadow.len()
	}
}

func (r *Router) listWorkers() {
	r.workers = nil
	front := 0
	for i, s := range r.servers {
		for _, w := range s.workers {
			w.position = len(r.workers)
			r.workers = append(r.workers, w)
		}
		if i < r.frontServers {
			front = len(r.workers)
		}
	}
	r.front, r.decode = r.workers[:front], r.workers[front:]
	r.sizeShadows()
}

// SetRanks gives the numbers of a server's data-parallel ranks, in rising order.
// A server with fewer than two is one worker without a rank, as at the start.
func (r *Router) SetRanks(index int, ranks []int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := &r.servers[index]
	count := max(len(ranks), 1)
	for len(s.workers) < count {
		s.workers = append(s.workers, r.newWorker(index, s.workers[0].URL))
	}
	for _, gone := range s.workers[count:] {
		gone.position, gone.shadow = NoWorker, shadow{}
	}
	s.workers = slices.Clip(s.workers[:count])
	for i, w := range s.workers {
		w.Down, w.Rank = s.fault != nil, nil
		if count > 1 {
			w.Rank = new(ranks[i])
		}
	}
	r.listWorkers()
}

// SetFault takes a server out of the rotation or, given nil, back in. It
// reports whether that is a change.
func (r *Router) SetFault(index int, fault error) (changed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.setFault(index, fault)
}

// PassOver is SetFault for a server that still answers, though badly. It leaves
// the last one of its kind in the rotation, whose own errors say more than none.
func (r *Router) PassOver(index int, fault error) (changed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	peers := r.front
	if index >= r.frontServers {
		peers = r.decode
	}
	hasPeer := slices.ContainsFunc(peers, func(w *worker) bool { return w.Index != index && !w.Down })
	return hasPeer && r.setFault(index, fault)
}

func (r *Router) setFault(index int, fault error) (changed bool) {
	s := &r.servers[index]
	changed = (s.fault != nil) != (fault != nil)
	s.fault = fault
	for _, w := range s.workers {
		w.Down = fault != nil
		if w.Down {
			// It will come back with an empty cache.
			w.shadow, w.CachedBlocks = newShadow(w.ShadowBlocks), 0
		}
	}
	return changed
}

// Down reports whether a server is passed over.
func (r *Router) Down(index int) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.servers[index].fault != nil
}

// Outage returns why no request can be served, if so. The error wraps ErrNoWorker.
func (r *Router) Outage() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.outage()
}

func (r *Router) outage() error { return cmp.Or(r.allDown(r.front), r.allDown(r.decode)) }

// allDown returns an error if there are workers and none is up.
func (r *Router) allDown(workers []*worker) error {
	if len(workers) == 0 || slices.ContainsFunc(workers, func(w *worker) bool { return !w.Down }) {
		return nil
	}
	first := workers[0]
	return fmt.Errorf("%w; worker %d (%s): %w", ErrNoWorker, first.Index, first.URL, r.servers[first.Index].fault)
}
