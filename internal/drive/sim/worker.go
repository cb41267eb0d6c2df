package sim

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/turnload/turnload/internal/model/engine"
)

// A worker runs one engine in real time. The engine keeps its own clock: a
// step starts when the one before should have ended, so a late wake-up delays
// some tokens but never lowers the throughput.
type simEngine struct {
	engineID string // how the other leg of a split request names it
	origin   time.Time
	log      *workerLog // nil without a log folder
	// changed carries the time at which a request came or went.
	changed chan time.Duration

	mu      sync.Mutex
	engine  *engine.Engine
	tickets map[*engine.Request]*ticket
	stats   stats
}

// A ticket is how a handler follows its request. The worker only counts
// tokens on it, so a client that reads slowly holds up nobody.
type ticket struct {
	request   *engine.Request
	generated atomic.Int64
	failed    atomic.Bool
	wake      chan struct{}
	times     tokenTimes // the worker's own
}

// ErrLoadFailed is what a request gets whose KV the store did not deliver.
var ErrLoadFailed = errors.New("the KV cache could not be loaded from the store: OBJECT_NOT_FOUND")

func newWorker(e *engine.Engine) *simEngine {
	return &simEngine{
		origin:  time.Now(),
		changed: make(chan time.Duration, 1),
		engine:  e,
		tickets: make(map[*engine.Request]*ticket),
		stats:   newStats(),
	}
}

func (w *simEngine) now() time.Duration { return time.Since(w.origin) }

// add queues a request, which the caller must remove in the end.
func (w *simEngine) add(r *engine.Request) *ticket {
	t := &ticket{request: r, wake: make(chan struct{}, 1)}
	w.mu.Lock()
	defer w.mu.Unlock()
	r.Arrival = w.now()
	w.tickets[r] = t
	w.engine.Add(r)
	offer(w.changed, r.Arrival)
	return t
}

// remove aborts a request unless it has ended, and frees what it still holds.
func (w *simEngine) remove(t *ticket) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !t.request.Finished() && !t.failed.Load() {
		w.stats.aborted++
	}
	delete(w.tickets, t.request)
	w.engine.Remove(t.request)
	offer(w.changed, w.now())
}

// offer sends a value if there is room for it, and reports whether there was.
func offer[T any](to chan<- T, value T) bool {
	select {
	case to <- value:
		return true
	default:
		return false
	}
}

// await returns the number of generated tokens once it is above seen.
func (t *ticket) await(ctx context.Context, seen int) (int, error) {
	for {
		if generated := int(t.generated.Load()); generated > seen {
			return generated, nil
		}
		if t.failed.Load() {
			return seen, ErrLoadFailed
		}
		select {
		case <-t.wake:
		case <-ctx.Done():
			return seen, ctx.Err()
		}
	}
}

// run steps the engine until ctx ends.
func (w *simEngine) run(ctx context.Context) {
	timer := time.NewTimer(engine.Never)
	defer timer.Stop()
	for clock := w.now(); ctx.Err() == nil; {
		until, busy := w.schedule(clock)
		changed := w.changed
		if busy {
			changed = nil // a step is not interrupted
		}
		if wait := until - w.now(); wait > 0 {
			timer.Reset(wait)
			select {
			case <-timer.C:
			case at := <-changed:
				until = min(until, at)
			case <-ctx.Done():
				return
			}
		}
		clock = max(clock, until)
		if busy {
			w.complete(clock)
		}
	}
}

// schedule starts a step and returns its end, or else returns when to try again.
func (w *simEngine) schedule(clock time.Duration) (until time.Duration, busy bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	step := w.engine.Schedule(clock)
	for _, r := range step.Failed {
		w.stats.failed++
		w.tickets[r].failed.Store(true)
		offer(w.tickets[r].wake, struct{}{})
	}
	if w.log != nil && len(step.Work)+len(step.Preempted) > 0 {
		w.log.steps.Add(w.log.rows.Step(step, w.engine.Status()))
	}
	if len(step.Work) == 0 {
		return w.engine.Next(clock), false
	}
	return clock + step.Duration, true
}

func (w *simEngine) complete(clock time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stats.lateness.observe((w.now() - clock).Seconds())
	for _, r := range w.engine.Complete() {
		t := w.tickets[r]
		w.stats.countToken(r, &t.times, clock)
		t.generated.Store(int64(r.Generated))
		offer(t.wake, struct{}{})
	}
}
