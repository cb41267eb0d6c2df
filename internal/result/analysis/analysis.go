// Package analysis explains a run: which worker was hot, where cache reuse was
// lost, and why the slow requests were slow.
//
// It says only what the data shows. A figure whose evidence is missing is nil,
// a token or a request that cannot be accounted for is called so, and a row that
// cannot be read or joined is counted.
package analysis

import (
	"cmp"
	"math"
	"slices"

	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/metrics"
)

// DefaultEngineBlock is vLLM's block size in tokens.
const DefaultEngineBlock = 16

// Inputs name the evidence from outside a run folder. With the zero value, the
// analysis takes what the folder holds.
type Inputs struct {
	// Breakdown is a proxy's log: JSON Lines or one array.
	Breakdown string
	// EngineLogs is a folder of step logs and KV snapshots.
	EngineLogs string
	// EngineBlock is the multiple of tokens to which the engine rounds a hit down.
	EngineBlock int
}

// Analysis is analysis.json. Its figures cover the steady window, but for
// Sequentiality and Logs, which cover the whole run.
type Analysis struct {
	Simulated bool `json:"simulated"`
	// Findings are what matters most, in sentences.
	Findings      []string      `json:"findings"`
	Sequentiality Sequentiality `json:"sequentiality"`

	CacheSource *CacheSource `json:"cache_source"`
	HitRatio    *float64     `json:"prefix_cache_hit_ratio"`
	Reuse       *Reuse       `json:"reuse"`

	// In a split cluster, Workers are the prefill workers.
	Workers       []Worker `json:"workers"`
	DecodeWorkers []Worker `json:"decode_workers,omitempty"`
	HotspotIndex  *float64 `json:"hotspot_index"`

	InterferenceIndex *float64      `json:"interference_index"`
	Interference      *Interference `json:"interference"`
	SlowRequests      SlowRequests  `json:"slow_requests"`

	EngineBlock int  `json:"engine_block"`
	Logs        Logs `json:"logs"`
}

// A CacheSource names where the hits come from.
type CacheSource string

// The sources, the best first.
const (
	FromBreakdown CacheSource = "breakdown" // the prefill leg of a split cluster
	FromUsage     CacheSource = "usage"
	FromMetrics   CacheSource = "metrics" // counters, which say nothing of single requests
)

// Sequentiality proves from the timestamps alone that sessions were closed-loop.
type Sequentiality struct {
	Sessions int `json:"sessions"`
	// Violations are turns dispatched before an earlier turn of their session finished.
	Violations int `json:"violations"`
}

// An analyzer holds what the steps of one analysis hand to each other.
type analyzer struct {
	*Run
	Analysis
	byID map[string]*Request
	// split marks a prefill/decode cluster, and prefillHits one whose prefill legs reported hits.
	split, prefillHits bool
	// engineWorker maps the number of an engine's log to its worker.
	engineWorker map[int32]int32
	pools        map[int32]*Gauges // by engine
	scraped      []*scraped
}

// Analyze joins the run with its logs and explains it. Call it once. It fails
// only for a file that in names; damage within a log is counted in Logs.
func (run *Run) Analyze(in Inputs) (*Analysis, error) {
	a := &analyzer{Run: run, engineWorker: make(map[int32]int32), pools: make(map[int32]*Gauges)}
	a.Analysis = Analysis{Simulated: run.Simulated, EngineBlock: cmp.Or(in.EngineBlock, DefaultEngineBlock)}
	a.Logs.Priming = run.readPriming()
	if err := a.joinBreakdown(in.Breakdown); err != nil {
		return nil, err
	}
	if err := a.joinEngineLogs(in.EngineLogs); err != nil {
		return nil, err
	}
	a.readScrapes()
	a.byID, run.aliases, run.sessionOf = nil, nil, nil

	a.Sequentiality = run.sequentiality()
	a.chooseCacheSource()
	a.describeWorkers()
	a.splitReuse()
	a.measureInterference()
	a.explainSlow()
	a.Findings = a.findings()
	return new(a.Analysis), nil
}

func (run *Run) sequentiality() Sequentiality {
	s := Sequentiality{Sessions: len(run.Sessions)}
	busyUntil := slices.Repeat([]float64{math.Inf(-1)}, len(run.Sessions))
	for _, r := range run.Requests {
		if r.Dispatch < busyUntil[r.Session] {
			s.Violations++
		}
		busyUntil[r.Session] = max(busyUntil[r.Session], r.Finish)
	}
	return s
}

// chooseCacheSource also sets each request's Cached by that source.
func (a *analyzer) chooseCacheSource() {
	usage := a.Summary.Windows.Steady.PrefixCacheHitRatio
	switch {
	case a.prefillHits:
		a.CacheSource = new(FromBreakdown)
		var cached, input int64
		for _, r := range a.Requests {
			r.Cached = r.prefillCached
			if r.Steady && r.OK && r.inBreakdown {
				cached, input = cached+int64(r.Cached), input+int64(r.Input)
			}
		}
		a.HitRatio = stats.Ratio(cached, input)
	case !a.split && usage != nil:
		a.CacheSource, a.HitRatio = new(FromUsage), usage
	default:
		for _, r := range a.Requests {
			r.Cached = 0
		}
		a.HitRatio = a.scrapedHitRatio()
		if a.HitRatio != nil {
			a.CacheSource = new(FromMetrics)
		}
	}
}

// HitKnown reports whether the cache source tells a request's Cached.
func (a *Analysis) HitKnown(r *Request) bool {
	source := stats.Or(a.CacheSource, "")
	return r.OK && (source == FromUsage || source == FromBreakdown && r.inBreakdown)
}

// Describe returns the distribution of a figure over the steady successes among requests.
func Describe(requests []*Request, figure func(*Request) float64) metrics.Stats {
	return metrics.Describe(Values(requests, figure))
}

// Values returns a figure of the steady successes among requests, where it is known.
func Values(requests []*Request, figure func(*Request) float64) []float64 {
	values := make([]float64, 0, len(requests))
	for _, r := range requests {
		if value := figure(r); r.Steady && r.OK && !math.IsNaN(value) {
			values = append(values, value)
		}
	}
	return values
}

// TTFT is a figure for Values.
func TTFT(r *Request) float64 { return r.TTFT }

// TPOT is a figure for Values.
func TPOT(r *Request) float64 { return r.TPOT }

// Latency is a figure for Values.
func Latency(r *Request) float64 { return r.Latency }
