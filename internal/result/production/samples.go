package production

import (
	"iter"
	"slices"
	"time"

	"github.com/turnload/turnload/metrics"
)

// mostSamples bounds the samples of weeks of traffic, which a run would take every second.
const mostSamples = 20_000

// A census counts the spans of time that have begun and ended, as a clock moves on.
type census struct {
	starts, ends []time.Duration
	begun, ended int
}

func (c *census) add(start, end time.Duration) {
	c.starts, c.ends = append(c.starts, start), append(c.ends, end)
}

// openAt needs the spans in order, and a time no earlier than the last.
func (c *census) openAt(now time.Duration) int {
	for c.begun < len(c.starts) && c.starts[c.begun] <= now {
		c.begun++
	}
	for c.ended < len(c.ends) && c.ends[c.ended] <= now {
		c.ended++
	}
	return c.begun - c.ended
}

// samples yields the load at even steps. A session is live from its first request to the end of its last.
func (t *Traffic) samples() iter.Seq[metrics.Sample] {
	var requests, sessions census
	indexOf := make(map[int]int)
	for _, r := range t.requests {
		requests.add(r.start, r.end)
		if i, ok := indexOf[r.arrival]; ok {
			sessions.ends[i] = max(sessions.ends[i], r.end)
		} else {
			indexOf[r.arrival] = len(sessions.ends)
			sessions.add(r.start, r.end)
		}
	}
	liveS := 0.0
	for i, start := range sessions.starts {
		liveS += (min(sessions.ends[i], t.end) - start).Seconds()
	}
	slices.Sort(requests.ends)
	slices.Sort(sessions.ends)
	step := ((t.end - t.start) / mostSamples).Truncate(time.Second) + time.Second
	return func(yield func(metrics.Sample) bool) {
		for now := t.start + step; ; now += step {
			now = min(now, t.end)
			sample := metrics.Sample{Unix: seconds(now), Window: metrics.Steady, LiveSessions: sessions.openAt(now), InFlight: requests.openAt(now)}
			sample.SessionsArrived = sessions.begun
			if now == t.end {
				sample.SteadySessionS = liveS
			}
			if !yield(sample) || now == t.end {
				return
			}
		}
	}
}
