package transport

import (
	"testing"
	"time"
)

// A tickedLoop sweeps at its ticks, in virtual time.
type tickedLoop struct {
	ticker
	now     time.Time
	streams int
}

// play has every stream get a piece once a gap, for a time. It returns the last tick.
func (l *tickedLoop) play(length, gap time.Duration) (tick time.Duration) {
	for end := l.now.Add(length); l.now.Before(end); {
		slept := max(tick, shortestTick)
		l.now = l.now.Add(slept)
		l.noteGap(gap)
		tick = l.next(int(time.Duration(l.streams)*slept/gap), l.streams, l.now)
	}
	return tick
}

func TestTheTickFollowsTheShortestRecentGap(t *testing.T) {
	const ms = time.Millisecond
	l := &tickedLoop{now: time.Unix(1e9, 0), streams: 1000}
	for _, step := range []struct {
		name              string
		length, gap, want time.Duration
	}{
		{"before enough gaps have been seen", 50 * ms, 100 * ms, ms},
		{"slow streams", time.Second, 100 * ms, 5 * ms},
		{"one short gap", ms, 8 * ms, 2 * ms},
		{"soon after it", 90 * ms, 100 * ms, 2 * ms},
		{"long after it", time.Second, 16 * ms, 4 * ms},
		{"pieces that come together", ms, ms / 10, ms},
		{"too few reads to be busy", time.Second, 2 * time.Second, 0},
	} {
		if got := l.play(step.length, step.gap); got != step.want {
			t.Errorf("%s: the tick is %v, want %v", step.name, got, step.want)
		}
	}

	l.noteSuddenEnd(l.now)
	if soon, later := l.play(9*time.Second, 100*ms), l.play(2*time.Second, 100*ms); soon != ms || later != 5*ms {
		t.Errorf("after a sudden end the tick is %v, and later %v", soon, later)
	}
	l.streams = busyStreams - 1
	if got := l.play(time.Second, ms); got != 0 {
		t.Errorf("a few fast streams have a tick of %v", got)
	}
}
