package sim

import (
	"fmt"
	"math"
	"strconv"

	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/serve"
)

// pickRank returns the rank that a call names, or else the one that vLLM's own
// balancer would choose. As there, a header that is no number is ignored.
func (a *api) pickRank(call *serve.Call) (*simEngine, error) {
	rank, err := strconv.Atoi(call.Header(wire.HeaderRank))
	switch {
	case err != nil:
		return a.leastLoaded(), nil //nolint:nilerr // as vLLM does
	case rank < 0 || rank >= len(a.ranks):
		return nil, fmt.Errorf("data_parallel_rank %d is out of range [0, %d)", rank, len(a.ranks))
	}
	return a.ranks[rank], nil
}

// leastLoaded knows nothing of the caches. Ranks that are equally loaded take turns.
func (a *api) leastLoaded() *simEngine {
	first := int(a.turn.Add(1) - 1)
	var best *simEngine
	least := math.Inf(1)
	for i := range a.ranks {
		w := a.ranks[(first+i)%len(a.ranks)]
		if load := w.load(); load < least {
			best, least = w, load
		}
	}
	return best
}

// load counts a worker's requests. One that waits counts up to four times as
// the pool goes from half full to full.
func (w *simEngine) load() float64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	status := w.engine.Status()
	return float64(len(status.Running)) + float64(status.Waiting)*(1+6*max(0, status.Usage()-0.5))
}
