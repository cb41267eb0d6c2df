package analysis

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/stats"
)

// An emptying is the moment from which what a worker had cached was out of reach.
type emptying struct {
	worker int32
	at     float64
	event  *Event
	// retention is how long its cache had been keeping an idle context.
	retention  float64
	lostTokens int64
}

// emptiedCaches follows, through a replay of the caches, the workers that left.
type emptiedCaches struct {
	// all are in the order of time, and those before next have happened.
	all  []*emptying
	next int
	// By worker: those that have happened, and the request at each position of its uses.
	past  [][]*emptying
	users [][]*Request
}

func (a *analyzer) newEmptiedCaches(requests []*Request, uses []cacheUse) *emptiedCaches {
	c := &emptiedCaches{past: make([][]*emptying, len(a.WorkerIDs)), users: make([][]*Request, len(a.WorkerIDs))}
	for _, e := range a.Events {
		for _, absence := range e.Absences {
			for worker, id := range a.WorkerIDs {
				if e.Action != cluster.Add && (absence.Server == "" || absence.Server == address(id.Server)) {
					c.all = append(c.all, &emptying{worker: int32(worker), at: absence.FromS, event: e})
				}
			}
		}
	}
	slices.SortStableFunc(c.all, func(x, y *emptying) int { return cmp.Compare(x.at, y.at) })
	for i := 0; c.all != nil && i < len(uses); i++ {
		if u := uses[i]; u.worker != None {
			missing := int(u.position) - len(c.users[u.worker])
			c.users[u.worker] = append(c.users[u.worker], make([]*Request, max(0, missing))...)
			c.users[u.worker][u.position-1] = requests[i]
		}
	}
	return c
}

// advance empties the caches of the workers that have left by a time.
func (c *emptiedCaches) advance(now float64, order *lruOrder, capacity float64) {
	for ; c.next < len(c.all) && c.all[c.next].at <= now; c.next++ {
		e := c.all[c.next]
		users := c.users[e.worker]
		evicted := sort.Search(len(users), func(i int) bool { return order.newer(cacheUse{e.worker, int32(i + 1)}) < capacity })
		e.retention = math.Inf(1)
		if evicted > 0 {
			e.retention = e.at - users[evicted-1].Finish
		}
		c.past[e.worker] = append(c.past[e.worker], e)
	}
}

// since returns the first emptying of a worker's cache after a use of it, or nil.
func (c *emptiedCaches) since(u cacheUse) *emptying {
	if c.next == 0 || u.worker == None {
		return nil
	}
	for _, e := range c.past[u.worker] {
		if c.user(u).Dispatch < e.at {
			return e
		}
	}
	return nil
}

func (c *emptiedCaches) user(u cacheUse) *Request { return c.users[u.worker][u.position-1] }

func (c *emptiedCaches) chargeEvents() {
	for _, e := range c.all {
		e.event.LostCacheTokens = new(stats.Or(e.event.LostCacheTokens, 0) + e.lostTokens)
	}
}

// lostWithWorker returns how much of a prompt would have been found but for a worker that left, and
// when that was. It looks where the session was last, and where the request went. What
// has been idle for longer than that worker kept a context would have been evicted anyway.
func (c *cacheReplay) lostWithWorker(r *Request, h *history) (length int32, by *emptying) {
	if c.emptied.next == 0 {
		return 0, nil
	}
	consider := func(tokens int32, u cacheUse) {
		if e := c.emptied.since(u); e != nil && tokens > length && r.Dispatch-c.emptied.user(u).Finish < e.retention {
			length, by = tokens, e
		}
	}
	for _, context := range h.copies {
		if context.worker == h.worker || context.worker == r.Worker {
			consider(context.length, context.cacheUse)
		}
	}
	if r.Worker != None {
		tokens, last := c.prefixes.longest(c.shared, r.sharedNode, c.pass(r), r.Worker)
		consider(min(tokens, r.shared), last)
	}
	return length, by
}
