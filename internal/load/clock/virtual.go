package clock

import (
	"container/heap"
	"context"
	"errors"
	"iter"
	"math"
	"slices"
	"time"
)

// Virtual is a Clock that never sleeps: when every task waits, it jumps to the
// next time that one waits for. Its tasks are coroutines, of which one runs at a
// time and in a fixed order, so the same program always gives the same result.
//
// Only its own tasks and timers may call it, though any goroutine may cancel a
// context. It looks at each context that is waited on before it jumps, so tasks
// should share a few.
type Virtual struct {
	origin time.Time
	now    time.Duration

	running *task
	ready   []*task
	tasks   int // those that have not returned
	timers  timers
	serial  uint64 // of the last timer that was set
	watches []*watch
}

// NewVirtual returns a clock that stands at start.
func NewVirtual(start time.Time) *Virtual { return &Virtual{origin: start} }

// A task is a coroutine.
type task struct {
	resume  func() (struct{}, bool)
	suspend func(struct{}) bool
	alarm   Timer
	// While the task waits, it is at this index of a watch's tasks.
	watch *watch
	index int
}

// A watch holds the tasks that wait on one context.
type watch struct {
	ctx   context.Context
	done  <-chan struct{}
	tasks []*task
}

// ErrDeadlock is what Run returns if tasks are left that nothing can wake.
var ErrDeadlock = errors.New("every task of the virtual clock waits, and none for a time")

// Run runs main as a task, and returns when every task has. Timers that are
// still set then do not fire.
func (v *Virtual) Run(main func()) error {
	v.Go(main)
	for v.runReady(); v.tasks > 0; v.runReady() {
		v.wakeCancelled()
		if len(v.ready) > 0 {
			continue
		}
		if len(v.timers) == 0 {
			return ErrDeadlock
		}
		next := heap.Pop(&v.timers).(*Timer)
		v.now = next.at
		next.fire()
	}
	return nil
}

// runReady runs tasks, in the order in which they became ready, until all wait.
func (v *Virtual) runReady() {
	for i := 0; i < len(v.ready); i++ {
		v.running, v.ready[i] = v.ready[i], nil
		if _, waits := v.running.resume(); !waits {
			v.tasks--
		}
	}
	v.running, v.ready = nil, v.ready[:0]
}

func (v *Virtual) wakeCancelled() {
	for _, w := range v.watches {
		for len(w.tasks) > 0 && w.ctx.Err() != nil {
			v.wake(w.tasks[0])
		}
	}
	v.watches = slices.DeleteFunc(v.watches, func(w *watch) bool { return len(w.tasks) == 0 })
}

// wait suspends the running task until wake is called for it, or ctx ends.
func (v *Virtual) wait(ctx context.Context) {
	done := ctx.Done()
	i := slices.IndexFunc(v.watches, func(w *watch) bool { return w.done == done })
	if i < 0 {
		i = len(v.watches)
		v.watches = append(v.watches, &watch{ctx: ctx, done: done})
	}
	t, w := v.running, v.watches[i]
	t.watch, t.index = w, len(w.tasks)
	w.tasks = append(w.tasks, t)
	t.suspend(struct{}{})
}

// wake makes a task ready, if it is waiting.
func (v *Virtual) wake(t *task) {
	w := t.watch
	if w == nil {
		return
	}
	last := len(w.tasks) - 1
	w.tasks[t.index] = w.tasks[last]
	w.tasks[t.index].index = t.index
	w.tasks[last], w.tasks, t.watch = nil, w.tasks[:last], nil
	t.alarm.Stop()
	v.ready = append(v.ready, t)
}

func (v *Virtual) Now() time.Time { return v.origin.Add(v.now) }

func (v *Virtual) Go(f func()) {
	t := new(task)
	t.alarm = Timer{clock: v, index: unset, fire: func() { v.wake(t) }}
	t.resume, _ = iter.Pull(func(suspend func(struct{}) bool) {
		t.suspend = suspend
		f()
	})
	v.tasks++
	v.ready = append(v.ready, t)
}

func (v *Virtual) SleepUntil(ctx context.Context, t time.Time) bool {
	if t.Sub(v.origin) > v.now && ctx.Err() == nil {
		v.running.alarm.Set(t)
		v.wait(ctx)
	}
	return ctx.Err() == nil
}

func (v *Virtual) NewSignal() Signal { return &virtualSignal{clock: v} }

type virtualSignal struct {
	clock    *Virtual
	notified bool
	waiter   *task
}

func (s *virtualSignal) Notify() {
	s.notified = true
	if s.waiter != nil {
		s.clock.wake(s.waiter)
	}
}

func (s *virtualSignal) Wait(ctx context.Context) bool {
	if !s.notified && ctx.Err() == nil {
		s.waiter = s.clock.running
		s.clock.wait(ctx)
	}
	notified := s.notified
	s.notified, s.waiter = false, nil
	return notified
}

// A Timer calls a function at a virtual time. It costs less than a task.
type Timer struct {
	clock  *Virtual
	fire   func()
	at     time.Duration
	serial uint64
	index  int // in the clock's timers, or unset
}

const unset = -1

// NewTimer returns a Timer that is not set. Fire may notify signals, start tasks
// and set timers, but must not wait.
func (v *Virtual) NewTimer(fire func()) *Timer { return &Timer{clock: v, fire: fire, index: unset} }

// Set makes the timer fire once, at a time or at once if that has passed, in place of
// any earlier setting. Timers of one time fire in the order in which they were set.
func (t *Timer) Set(at time.Time) {
	t.Stop()
	v := t.clock
	v.serial++
	t.at, t.serial = max(v.now, at.Sub(v.origin)), v.serial
	if t.at < math.MaxInt64 { // else it is too far off to tell, and never comes
		heap.Push(&v.timers, t)
	}
}

// Stop keeps the timer from firing.
func (t *Timer) Stop() {
	if t.index != unset {
		heap.Remove(&t.clock.timers, t.index)
	}
}

// timers is a heap, soonest first.
type timers []*Timer

func (h timers) Len() int { return len(h) }

func (h timers) Less(i, j int) bool {
	return h[i].at < h[j].at || (h[i].at == h[j].at && h[i].serial < h[j].serial)
}

func (h timers) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *timers) Push(x any) {
	t := x.(*Timer)
	t.index = len(*h)
	*h = append(*h, t)
}

func (h *timers) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last], *h, t.index = nil, (*h)[:last], unset
	return t
}
