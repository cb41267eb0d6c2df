package replay_test

import (
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/turnload/turnload/internal/testenv"
	"github.com/turnload/turnload/metrics"
	"github.com/turnload/turnload/replay"
	"github.com/turnload/turnload/srr"
	"github.com/turnload/turnload/trace"
)

// A footprint is what the process holds at one moment.
type footprint struct{ heapKiB, goroutines, descriptors int }

// A soak takes the process's footprint after a fifth of some requests, and after all.
type soak struct {
	requests, seen int
	early, late    footprint
}

func (s *soak) count(metrics.Record) error {
	if s.seen++; s.seen == s.requests/5 {
		s.early = takeFootprint()
	} else if s.seen == s.requests {
		s.late = takeFootprint()
	}
	return nil
}

func takeFootprint() footprint {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return footprint{int(memory.HeapAlloc >> 10), runtime.NumGoroutine(), testenv.Descriptors()}
}

func (s *soak) check(t *testing.T, slack footprint) {
	t.Logf("after %d requests: %+v; after %d: %+v", s.requests/5, s.early, s.requests, s.late)
	if s.seen < s.requests || s.late.heapKiB > s.early.heapKiB+slack.heapKiB ||
		s.late.goroutines > s.early.goroutines+slack.goroutines || s.late.descriptors > s.early.descriptors+slack.descriptors {
		t.Errorf("the footprint grew over %d requests", s.seen)
	}
}

func TestLongRunsHoldAFlatFootprint(t *testing.T) {
	testenv.Long(t)
	workload, err := trace.Synthesize(trace.SynthOptions{Sessions: 100})
	if err != nil {
		t.Fatal(err)
	}
	s := &soak{requests: 1_000_000}
	synctest.Test(t, func(t *testing.T) {
		p := replay.Player{Windows: metrics.Windows{Steady: 6 * time.Hour}, NoHashIDs: true}
		if err := p.RunWith(t.Context(), takes(500*ms), srr.Arrivals(workload, 9, 1), s.count); err != nil {
			t.Fatal(err)
		}
	})
	// A leak of two bytes a request would show.
	s.check(t, footprint{heapKiB: 1500, goroutines: 60})
}
