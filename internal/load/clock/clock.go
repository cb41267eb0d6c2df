// Package clock is how the session loop tells the time, waits, and runs tasks
// side by side. Code that does these through a Clock alone, and never waits on a
// timer, a channel or a socket, can run in real and in virtual time.
package clock

import (
	"context"
	"sync/atomic"
	"time"
)

// A Clock tells the time and runs tasks.
type Clock interface {
	Now() time.Time
	// SleepUntil reports whether the time came before ctx ended.
	SleepUntil(ctx context.Context, t time.Time) bool
	// Go starts a task. Use a Group to wait for it.
	Go(task func())
	NewSignal() Signal
}

// A Signal wakes the one task that waits on it. A notice that finds no task
// waiting is kept for the next wait, and several count as one.
type Signal interface {
	Notify()
	// Wait reports whether a notice came before ctx ended.
	Wait(ctx context.Context) bool
}

// A Group starts tasks, and lets one task wait for them.
type Group struct {
	clock   Clock
	running atomic.Int64
	idle    Signal
}

// NewGroup returns an empty Group.
func NewGroup(c Clock) *Group { return &Group{clock: c, idle: c.NewSignal()} }

// Go starts a task.
func (g *Group) Go(task func()) {
	g.running.Add(1)
	g.clock.Go(func() {
		task()
		if g.running.Add(-1) == 0 {
			g.idle.Notify()
		}
	})
}

// Wait returns when every task has.
func (g *Group) Wait() {
	for g.running.Load() > 0 {
		g.idle.Wait(context.Background())
	}
}

// Real is the machine's Clock. Its tasks are goroutines.
type Real struct{}

func (Real) Now() time.Time    { return time.Now() }
func (Real) Go(task func())    { go task() }
func (Real) NewSignal() Signal { return make(realSignal, 1) }

func (Real) SleepUntil(ctx context.Context, t time.Time) bool {
	if wait := time.Until(t); wait > 0 {
		timer := time.NewTimer(wait)
		defer timer.Stop()
		select {
		case <-timer.C:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

type realSignal chan struct{}

func (s realSignal) Notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}

func (s realSignal) Wait(ctx context.Context) bool {
	select {
	case <-s:
		return true
	case <-ctx.Done():
		return false
	}
}
