package session

import (
	"errors"
	"iter"
	"time"

	"github.com/turnload/turnload/internal/workload"
)

// An Arrival is a replay.Arrival whose session can be read.
type Arrival struct {
	N       int
	At      time.Duration
	Session *workload.Session
	// UnderWay marks a warm-start session: it joins the run at the turn that it
	// has reached, and is primed first. Such arrivals come before all others,
	// and must be no more than a Concurrency.
	UnderWay bool
	// Copy, from 1, tells apart sessions under way that play the same Session
	// outside the passes through the trace. It must not rise from one to the next.
	Copy int
}

// position returns the arrival's place in the passes through the trace, before which copies lie.
func (a Arrival) position() int {
	if a.Copy == 0 {
		return a.N
	}
	return -a.Copy * len(a.Session.Trace.Sessions)
}

// A queue shows the next arrival before it is taken.
type queue struct {
	head Arrival
	ok   bool
	// err says why the queue ended early, if it did.
	err error

	next  func() (Arrival, bool)
	stop  func()
	trace *workload.Trace
}

func newQueue(arrivals iter.Seq[Arrival]) *queue {
	q := &queue{head: Arrival{N: -1}}
	q.next, q.stop = iter.Pull(arrivals)
	q.pop()
	return q
}

// pop returns the head and moves on. Two arrivals with one number would share
// ids and tokens, and so fake cache hits; the queue ends at the second.
func (q *queue) pop() Arrival {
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
