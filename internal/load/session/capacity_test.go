package session_test

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/load/backend"
	"github.com/turnload/turnload/internal/load/session"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/metrics"
	"github.com/turnload/turnload/srr"
	"github.com/turnload/turnload/trace"
)

// queueOfOne serves one request at a time, in exponential times, so many a second.
func queueOfOne(serviceRate float64) server {
	var mu sync.Mutex
	var freeAt time.Time
	draws := rand.New(rand.NewPCG(1, 1))
	return func(ctx context.Context, req *backend.Request) *client.Result {
		mu.Lock()
		wait := max(0, time.Until(freeAt)) + time.Duration(draws.ExpFloat64()/serviceRate*float64(time.Second))
		freeAt = time.Now().Add(wait)
		mu.Unlock()
		return takes(wait)(ctx, req)
	}
}

// In an M/M/1 queue a request stays for an exponential time of rate μ−λ, so a
// share p finishes within T up to λ = μ + ln(1−p)/T.
func TestLongSearchFindsTheCapacityThatQueueingTheoryGives(t *testing.T) {
	testenv.Long(t)
	const serviceRate, limit, target = 10.0, 0.5, 0.9
	capacity := serviceRate + math.Log(1-target)/limit
	loaded := load(t, trace.Transform{}, mooncake(0))
	p := session.Player{Windows: metrics.Windows{Warmup: time.Minute, Steady: 2 * time.Hour, Drain: time.Minute}, NoHashIDs: true}
	found, err := srr.Search(t.Context(), srr.SearchOptions{MinRate: 1, MaxRate: 100, Tolerance: 0.02}, func(_ context.Context, rate float64) (bool, error) {
		o := play(t, p, queueOfOne(serviceRate), srr.WarmArrivals(loaded, rate, 42))
		return *metrics.Summarize(slices.Values(o.records), metrics.Steady, p.Windows.Steady, metrics.SLO{LatencyS: limit}).SLOAttainment >= target, o.err
	})
	t.Logf("the bracket is %.3f to %.3f, and theory gives %.3f", found.Pass, found.Fail, capacity)
	if err != nil || found.Pass < 0.95*capacity || found.Fail > 1.05*capacity || found.Fail > 1.02*found.Pass {
		t.Errorf("the bracket misses the capacity by over 5%% (%v)", err)
	}
}
