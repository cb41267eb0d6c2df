package replay

import (
	"context"
	"time"
)

// A clock counts from the start of a run, in whole microseconds. It reads the
// wall clock once, so that no step of that clock can show in a record.
type clock struct {
	origin    time.Time // has a monotonic reading
	unixMicro int64     // of the origin
}

func newClock() clock {
	now := time.Now()
	return clock{now, now.UnixMicro()}
}

// restart moves the origin to the given wall time, or to now if that is zero,
// and returns it.
func (c *clock) restart(at time.Time) time.Time {
	shift := c.now()
	if !at.IsZero() {
		shift = time.Duration(at.UnixMicro()-c.unixMicro) * time.Microsecond
	}
	c.origin, c.unixMicro = c.origin.Add(shift), c.unixMicro+shift.Microseconds()
	return time.UnixMicro(c.unixMicro)
}

func (c *clock) now() time.Duration { return c.at(time.Now()) }

func (c *clock) at(t time.Time) time.Duration { return t.Sub(c.origin).Truncate(time.Microsecond) }

func (c *clock) unix(t time.Duration) float64 { return float64(c.unixMicro+t.Microseconds()) / 1e6 }

// sleepUntil reports whether the time came before ctx ended.
func (c *clock) sleepUntil(ctx context.Context, t time.Duration) bool {
	if wait := t - time.Since(c.origin); wait > 0 {
		timer := time.NewTimer(wait)
		defer timer.Stop()
		select {
		case <-timer.C:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}
