package session

import (
	"context"
	"errors"
	"iter"
	"sync"
	"time"

	"github.com/turnload/turnload/internal/load/clock"
	"github.com/turnload/turnload/internal/workload"
)

// position returns the arrival's place in the passes through the trace. Each Copy gets a pass of its own, before the first.
func position(a workload.Arrival) int {
	if a.Copy == 0 {
		return a.N
	}
	return -a.Copy * len(a.Session.Trace.Sessions)
}

// A queue holds the arrivals, and shows the next as its head before it is taken.
type queue struct {
	head workload.Arrival
	ok   bool
	// err says why the queue ended early, if it did.
	err error

	next  func() (workload.Arrival, bool)
	stop  func()
	trace *workload.Trace
}

func newQueue(arrivals iter.Seq[workload.Arrival]) *queue {
	q := &queue{head: workload.Arrival{N: -1}}
	q.next, q.stop = iter.Pull(arrivals)
	q.pop()
	return q
}

// pop returns the head and moves on. Two arrivals with one number would share
// ids and tokens, and so fake cache hits; the queue ends at the second.
func (q *queue) pop() workload.Arrival {
	taken := q.head
	q.head, q.ok = q.next()
	switch {
	case !q.ok:
		return taken
	case q.head.Session == nil:
		q.err = errors.New("an arrival has no session; a Trace must come from the trace package, and not be nil or zero")
	case q.head.N <= taken.N:
		q.err = errors.New("the numbers of arrivals must rise, from 0 on")
	case q.trace != nil && q.trace != q.head.Session.Trace:
		q.err = errors.New("the arrivals of a run must come from one trace")
	default:
		q.trace = q.head.Session.Trace
	}
	q.ok = q.err == nil
	return taken
}

// anyTurnContinues reports whether some prompt of the arrivals has room for an earlier reply.
func (q *queue) anyTurnContinues() bool {
	if !q.ok {
		return false
	}
	for turn := range q.trace.AllTurns() {
		if turn.Continues {
			return true
		}
	}
	return false
}

// slots bound the sessions of a run with a Concurrency. One task takes them.
type slots struct {
	freed clock.Signal

	mu sync.Mutex
	// freeSince holds when each free slot became free, oldest first.
	freeSince []time.Duration
}

// take waits for a free slot, and returns when it became free.
func (s *slots) take(ctx context.Context) (since time.Duration, ok bool) {
	for {
		s.mu.Lock()
		if len(s.freeSince) > 0 {
			since, s.freeSince, ok = s.freeSince[0], s.freeSince[1:], true
		}
		s.mu.Unlock()
		if ok || !s.freed.Wait(ctx) {
			return since, ok
		}
	}
}

func (s *slots) free(now time.Duration) {
	s.mu.Lock()
	s.freeSince = append(s.freeSince, now)
	s.mu.Unlock()
	s.freed.Notify()
}
