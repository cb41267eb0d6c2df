package analysis

import (
	"slices"

	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/metrics"
)

// A Worker is one worker's share of the steady window. Tokens and latencies
// cover its successes.
type Worker struct {
	ID   WorkerID `json:"-"`
	Name string   `json:"worker"`
	// Rank is the data-parallel rank, which Name holds too.
	Rank              *int     `json:"dp_rank,omitempty"`
	RequestCount      int      `json:"request_count"`
	SuccessCount      int      `json:"success_count"`
	ErrorCount        int      `json:"error_count"`
	TotalInputTokens  int64    `json:"total_input_tokens"`
	TotalOutputTokens int64    `json:"total_output_tokens"`
	HitRatio          *float64 `json:"prefix_cache_hit_ratio"`
	ExpectedHitRatio  *float64 `json:"expected_cache_hit_ratio"`

	TTFT    metrics.Stats `json:"ttft_stats_s"`
	TPOT    metrics.Stats `json:"tpot_stats_s"`
	Latency metrics.Stats `json:"latency_stats_s"`

	// Its shares of the requests, of the prompt tokens, and of those that were not cached.
	RequestShare *float64 `json:"request_share"`
	InputShare   *float64 `json:"input_token_share"`
	PrefillShare *float64 `json:"prefill_token_share"`

	prefilled int64
}

// byWorker groups the requests, in order, under the worker that of names.
func (run *Run) byWorker(of func(*Request) int32) [][]*Request {
	groups := make([][]*Request, len(run.WorkerIDs))
	for _, r := range run.Requests {
		if worker := of(r); worker != None {
			groups[worker] = append(groups[worker], r)
		}
	}
	return groups
}

func prefillWorker(r *Request) int32 { return r.Worker }
func decodeWorker(r *Request) int32  { return r.decodeWorker }

func (a *analyzer) describeWorkers() {
	a.Workers, a.DecodeWorkers = a.listWorkers(prefillWorker), a.listWorkers(decodeWorker)
	// A request's hit is on the worker that prefilled it.
	for i := range a.DecodeWorkers {
		w := &a.DecodeWorkers[i]
		w.HitRatio, w.ExpectedHitRatio, w.PrefillShare = nil, nil, nil
	}
	a.measureHotspot()
}

// listWorkers describes, in the order of their names, the workers that of names for any request.
func (a *analyzer) listWorkers(of func(*Request) int32) (workers []Worker) {
	for i, requests := range a.byWorker(of) {
		if len(requests) > 0 {
			workers = append(workers, a.describeWorker(int32(i), requests))
		}
	}
	slices.SortFunc(workers, func(x, y Worker) int { return compareNames(x.Name, y.Name) })
	var requests int
	var input, prefilled int64
	for _, w := range workers {
		requests, input, prefilled = requests+w.RequestCount, input+w.TotalInputTokens, prefilled+w.prefilled
	}
	for i := range workers {
		w := &workers[i]
		w.RequestShare, w.InputShare, w.PrefillShare = stats.Ratio(w.RequestCount, requests), stats.Ratio(w.TotalInputTokens, input), stats.Ratio(w.prefilled, prefilled)
	}
	return workers
}

func (a *analyzer) describeWorker(worker int32, requests []*Request) Worker {
	// A worker is not charged with the attempts that failed before it got a turn.
	ownTTFT, ownLatency := func(r *Request) float64 { return r.TTFT }, func(r *Request) float64 { return r.Latency }
	w := Worker{ID: a.WorkerIDs[worker], Name: a.WorkerIDs[worker].String(), TTFT: Describe(requests, ownTTFT), TPOT: Describe(requests, TPOT), Latency: Describe(requests, ownLatency)}
	if rank := a.WorkerIDs[worker].Rank; rank != None {
		w.Rank = new(int(rank))
	}
	var expected int64
	for _, r := range requests {
		if !r.Steady {
			continue
		}
		w.RequestCount++
		if r.Failed {
			w.ErrorCount++
		}
		if r.OK {
			w.SuccessCount++
			w.TotalInputTokens += int64(r.Input)
			w.TotalOutputTokens += int64(r.Output)
			expected += int64(r.Expected)
		}
	}
	cached, cacheable := a.steadyHits(requests)
	w.prefilled = cacheable - cached
	w.HitRatio, w.ExpectedHitRatio = stats.Ratio(cached, cacheable), stats.Ratio(expected, w.TotalInputTokens)
	if s := a.scrapeOf(worker); s != nil && w.HitRatio == nil {
		w.HitRatio = stats.Ratio(s.hits.growth, s.queries.growth)
	}
	return w
}
