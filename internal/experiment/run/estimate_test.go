package run

import (
	"testing"
	"time"
)

func TestTheEstimateCountsPriming(t *testing.T) {
	// About 9,900 sessions are between their turns, and each is primed with 100 tokens.
	spec := specOf(twoTurns(t), "rate=100 warm-start=true endpoint=a endpoint=b duration=100s")
	if got := spec.Estimate(); (got - 149500*time.Millisecond).Abs() > 2*time.Second {
		t.Errorf("got %v, want 100 s and 990,000 tokens at 20,000 a second", got)
	}
}

func TestAReplayEndsWithItsTraceOrItsWindows(t *testing.T) {
	for steady, want := range map[time.Duration]time.Duration{0: 100 * time.Second, time.Hour: 100 * time.Second, time.Minute: time.Minute} {
		spec := specOf(twoTurns(t), "duration="+steady.String())
		if got := spec.Estimate(); got != want {
			t.Errorf("with a duration of %v: got %v, want %v", steady, got, want)
		}
	}
}

func TestTheTimeLeftFollowsTheSchedule(t *testing.T) {
	sparse := schedule{time.Second, 2 * time.Second, 3 * time.Second, 50 * time.Hour}
	dense := schedule{time.Second, 2 * time.Second, 3 * time.Second, 4 * time.Second}
	for name, c := range map[string]struct{ got, want time.Duration }{
		"in a long gap":          {sparse.left(3, time.Hour), 49 * time.Hour},
		"ahead of the schedule":  {sparse.left(3, time.Second), 50*time.Hour - time.Second},
		"ten times too slow":     {dense.left(1, 20*time.Second), 20 * time.Second},
		"before anything is due": {dense.left(0, 0), 4 * time.Second},
	} {
		if c.got != c.want {
			t.Errorf("%s: got %v, want %v", name, c.got, c.want)
		}
	}
}
