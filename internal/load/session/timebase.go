package session

import (
	"context"
	"time"

	"github.com/turnload/turnload/internal/load/clock"
	"github.com/turnload/turnload/internal/units"
)

// A timebase counts from the start of a run, in whole microseconds. It reads the
// wall time once, so that no step of the machine's clock can show in a record.
type timebase struct {
	clock.Clock
	origin time.Time // has a monotonic reading
	wall   time.Time // the origin, without one
}

func newTimebase(c clock.Clock) timebase {
	now := c.Now()
	return timebase{c, now, time.UnixMicro(now.UnixMicro())}
}

// restart moves the origin to the given wall time, or to now if that is zero,
// and returns it.
func (b *timebase) restart(at time.Time) time.Time {
	shift := b.elapsed()
	if !at.IsZero() {
		shift = time.UnixMicro(at.UnixMicro()).Sub(b.wall)
	}
	b.origin, b.wall = b.origin.Add(shift), b.wall.Add(shift)
	return b.wall
}

func (b *timebase) elapsed() time.Duration { return b.at(b.Now()) }

func (b *timebase) at(t time.Time) time.Duration { return t.Sub(b.origin).Truncate(time.Microsecond) }

func (b *timebase) unix(t time.Duration) float64 { return units.Unix(b.wall.Add(t)) }

// sleepUntil reports whether the time came before ctx ended.
func (b *timebase) sleepUntil(ctx context.Context, t time.Duration) bool {
	return b.SleepUntil(ctx, b.origin.Add(t))
}
