package sim

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/serve"
)

// A group runs in real time the ranks that step together. They keep to their own
// deadlines: a step starts when the one before should have ended, so a late wake-up
// delays some tokens but never lowers the throughput.
type group struct {
	ranks   []*rank
	changed chan struct{} // the group may be due earlier

	mu    sync.Mutex // also guards the ranks' workers
	steps *worker.Group
}

// A rank is one worker of a group.
type rank struct {
	*group
	worker    *worker.Worker
	engineID  string // how the other leg of a disaggregated request names it
	labels    serve.Labels
	latencies [worker.LatencyCount]prometheus.Histogram
	lateness  prometheus.Histogram
}

// newGroup numbers the group's ranks from first on.
func newGroup(steps *worker.Group, first int, model string) *group {
	g := &group{steps: steps, changed: make(chan struct{}, 1)}
	for i, w := range steps.Ranks {
		labels := serve.ValidLabels(serve.Labels{"engine": strconv.Itoa(first + i), "model_name": model})
		r := &rank{group: g, worker: w, labels: labels, latencies: newLatencies(labels), lateness: newLateness()}
		w.OnLatency = func(kind worker.Latency, seconds float64) { r.latencies[kind].Observe(seconds) }
		g.ranks = append(g.ranks, r)
	}
	return g
}

// use calls f with the worker to itself, and the time on that worker's clock.
func (r *rank) use(f func(w *worker.Worker, now time.Duration)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	due := r.steps.Due()
	f(r.worker, time.Since(r.worker.Origin))
	if r.steps.Due() < due {
		notify(r.changed)
	}
}

// notify wakes the receiver of a channel that has room for one, and never waits.
func notify(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// advance takes the next step if it is due, and returns how long to wait then.
func (g *group) advance() time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	origin := g.ranks[0].worker.Origin
	if late := time.Since(origin) - g.steps.Due(); late >= 0 {
		if g.steps.Complete() {
			for _, r := range g.ranks {
				r.lateness.Observe(late.Seconds())
			}
		}
		g.steps.Schedule()
	}
	return g.steps.Due() - time.Since(origin)
}

// run steps the group until ctx ends.
func (g *group) run(ctx context.Context) {
	timer := time.NewTimer(engine.Never)
	defer timer.Stop()
	for ctx.Err() == nil {
		if wait := g.advance(); wait > 0 {
			timer.Reset(wait)
			select {
			case <-timer.C:
			case <-g.changed:
			case <-ctx.Done():
			}
		}
	}
}

// pickRank returns the rank that a call names, or else the one that vLLM's own
// balancer would choose. As there, a header that is no number is ignored.
func (a *api) pickRank(call *serve.Call) (*rank, error) {
	i, err := strconv.Atoi(call.Header(wire.HeaderRank))
	switch {
	case err != nil:
		return a.leastLoaded(), nil //nolint:nilerr // as vLLM does
	case i < 0 || i >= len(a.ranks):
		return nil, fmt.Errorf("data_parallel_rank %d is out of range [0, %d)", i, len(a.ranks))
	}
	return a.ranks[i], nil
}

// leastLoaded knows nothing of the caches. Ranks that are equally loaded take turns.
func (a *api) leastLoaded() *rank {
	first := int(a.turn.Add(1)-1) % len(a.ranks)
	return slices.MinFunc(slices.Concat(a.ranks[first:], a.ranks[:first]), func(x, y *rank) int { return cmp.Compare(x.load(), y.load()) })
}

// load counts a rank's requests. One that waits counts up to four times as
// the pool goes from half full to full.
func (r *rank) load() float64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	status := r.worker.Counters()
	return float64(len(status.Running)) + float64(status.Waiting)*(1+6*max(0, status.Usage()-0.5))
}
