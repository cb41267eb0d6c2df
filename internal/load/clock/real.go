package clock

import (
	"context"
	"time"
)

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
