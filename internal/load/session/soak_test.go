package session_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/turnload/turnload/internal/load/session"
	"github.com/turnload/turnload/internal/testing/testenv"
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

func (s *soak) check(t testing.TB, slack footprint) {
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
		p := session.Player{Windows: metrics.Windows{Steady: 6 * time.Hour}, NoHashIDs: true}
		if err := run(t.Context(), p, takes(500*ms), srr.Arrivals(workload, 9, 1), s.count); err != nil {
			t.Fatal(err)
		}
	})
	// A leak of two bytes a request would show.
	s.check(t, footprint{heapKiB: 1500, goroutines: 60})
}

// soakOnTheWire sends small turns back to back. The server refuses some, cuts
// some and closes the connection after some, since leaks hide on such paths.
func soakOnTheWire(t testing.TB, requests int) {
	var served atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		switch served.Add(1) % 100 {
		case 30:
			w.WriteHeader(http.StatusServiceUnavailable)
		case 60:
			w.(http.Flusher).Flush()
			panic(http.ErrAbortHandler)
		case 90:
			w.Header().Set("Connection", "close")
		}
		_, _ = io.WriteString(w, `data: {"choices":[{"token_ids":[7],"finish_reason":"length"}]}`+"\n\ndata: [DONE]\n\n")
	}))
	defer server.Close()
	workload, err := trace.Synthesize(trace.SynthOptions{Sessions: 100})
	if err == nil {
		workload, err = trace.Transform{Shrink: 64, MaxOutput: 1, ThinkScale: new(0.0)}.Apply(workload)
	}
	if err != nil {
		t.Fatal(err)
	}
	s, enough := &soak{requests: requests}, errors.New("enough")
	p := replay.Player{Target: replay.Target{Endpoints: []string{server.URL}}, Concurrency: 8, NoHashIDs: true, Windows: metrics.Windows{Steady: 9 * time.Minute}}
	err = p.Run(context.Background(), replay.Cycled(workload), func(r metrics.Record) error {
		if _ = s.count(r); s.seen >= requests {
			return enough
		}
		return nil
	})
	if !errors.Is(err, enough) {
		t.Fatal(err)
	}
	// Records queue up while a footprint is taken, so the heap is looser than in virtual time.
	s.check(t, footprint{heapKiB: 8000, goroutines: 60, descriptors: 60})
}

func TestLongRunsLeakNoConnection(t *testing.T) {
	testenv.Long(t)
	soakOnTheWire(t, 30_000)
}

func BenchmarkSoak(b *testing.B) {
	for b.Loop() {
		soakOnTheWire(b, 1_000_000)
	}
}
