// Package analysis explains a run: which worker was hot, where cache reuse was
// lost, and why the slow requests were slow.
//
// It says only what the data shows. A figure whose evidence is missing is nil,
// a token or a request without a known cause is reported as that, and a row that
// cannot be read or joined is counted.
package analysis

import (
	"math"
	"slices"

	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/metrics"
)

// Inputs name the evidence from outside a run folder. With the zero value, the
// analysis takes what the folder holds.
type Inputs struct {
	// Breakdown is a proxy's log: JSON Lines or one array.
	Breakdown string
	// EngineLogs is a folder of step logs and KV snapshots.
	EngineLogs string
	// EngineBlock is the multiple of tokens to which the engine rounds a hit
	// down. With 0 it is found from the scrapes and the hits.
	EngineBlock int
}

// Analysis holds the figures of analysis.json. They cover the steady window, but for
// Sequentiality, Outages, Events and Logs, which cover the whole run.
type Analysis struct {
	Simulated     bool          `json:"simulated"`
	Basis         *worker.Basis `json:"worker,omitempty"`
	Sequentiality Sequentiality `json:"sequentiality"`

	CacheSource *CacheSource `json:"cache_source"`
	HitRatio    *float64     `json:"prefix_cache_hit_ratio"`
	HitsByTier  *Tiers       `json:"hits_by_tier"`
	Reuse       *Reuse       `json:"reuse"`
	// Attribution takes the place of Reuse for real traffic.
	Attribution *Attribution `json:"attribution,omitempty"`

	// In a Disaggregated cluster, Workers are the prefill workers.
	Disaggregated   bool      `json:"split"`
	Workers         []Worker  `json:"workers"`
	DecodeWorkers   []Worker  `json:"decode_workers,omitempty"`
	HotspotIndex    *float64  `json:"hotspot_index"`
	HotspotInterval *Interval `json:"hotspot_interval"`
	Outages         []Outage  `json:"outages"`
	// Events are in the order of time.
	Events []*Event `json:"events,omitempty"`

	// Where FirstToken is nil, FirstTokenUnknown says why.
	FirstToken        *FirstToken `json:"first_token"`
	FirstTokenUnknown string      `json:"first_token_unknown,omitempty"`

	InterferenceIndex *float64      `json:"interference_index"`
	Interference      *Interference `json:"interference"`
	SlowRequests      SlowRequests  `json:"slow_requests"`

	// EngineBlock is the multiple of tokens on which hits end. DropsLastBlock
	// reports an engine that computes the last block of each hit again.
	EngineBlock       int         `json:"engine_block"`
	EngineBlockSource BlockSource `json:"engine_block_source"`
	DropsLastBlock    bool        `json:"drops_last_block"`

	Logs Logs `json:"logs"`

	// NoCacheShown reports that the server may have no prefix cache at all.
	NoCacheShown bool    `json:"-"`
	Scraped      Scraped `json:"-"`
	// LoggedPolicy is the one that the breakdown names, if any.
	LoggedPolicy string `json:"-"`
}

// A CacheSource names where the hits come from.
type CacheSource string

// The sources, the best first.
const (
	FromBreakdown CacheSource = "breakdown" // the prefill leg of a disaggregated cluster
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
	// prefillHits reports that the prefill legs of a disaggregated cluster told their hits.
	prefillHits bool
	// serverAt names the server behind each index of the breakdown.
	serverAt  map[int32]string
	engines   []*engineLog
	scrapedAt map[string]*scrapedServer // by URL
	// servers are the scraped servers, and routers the scraped pages that speak for several.
	servers, routers []*scrapedServer
	// The servers either prefill, or only decode.
	prefillers, decoders []*scrapedServer
	// downAtProxy holds, for each worker, when the proxy had it down.
	downAtProxy map[string][]float64
	// changesOfWorkers are those that the planned events made.
	changesOfWorkers []schema.EventRow
	// outside estimates, over time, what a first token lost outside the engines.
	outside *outsideTimes
}

func newAnalyzer(run *Run) *analyzer {
	return &analyzer{Run: run, serverAt: make(map[int32]string), downAtProxy: make(map[string][]float64), scrapedAt: make(map[string]*scrapedServer)}
}

// Analyze joins the run with its logs and explains it. Call it once.
// It fails only for a file that in names; damage within a log is counted in Logs.
func (run *Run) Analyze(in Inputs) (*Analysis, error) {
	a := newAnalyzer(run)
	a.Logs.Priming = run.readPriming()
	if err := a.joinBreakdown(in.Breakdown); err != nil {
		return nil, err
	}
	if err := a.readEventRows(); err != nil {
		return nil, err
	}
	a.readScrapes()
	return a.explain(in)
}

// explain follows the records, the breakdown and the scrapes.
func (a *analyzer) explain(in Inputs) (*Analysis, error) {
	run := a.Run
	a.Simulated, a.Basis = run.Simulated, run.Facts.Basis
	a.describeScrapes()
	if err := a.joinEngineLogs(in.EngineLogs); err != nil {
		return nil, err
	}
	a.byID, run.aliases, run.sessionOf = nil, nil, nil
	a.nameWorkers()

	a.Sequentiality = run.sequentiality()
	a.chooseCacheSource()
	a.findEngineBlock(in.EngineBlock)
	a.describeWorkers()
	a.findEvents()
	if run.IsRealTraffic() {
		a.attributeTraffic()
	} else {
		a.attributeReuse()
	}
	a.weighEvents()
	a.breakDownFirstToken()
	a.measureInterference()
	a.explainSlow()
	return new(a.Analysis), nil
}

// simulatedEngine returns nil unless the run was on the built-in simulator.
func (run *Run) simulatedEngine() *engine.Config {
	if !run.BuiltIn() {
		return nil
	}
	return &run.Cluster.Simulator.Engine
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
	usage, byCounters := a.Facts.Windows.Steady.PrefixCacheHitRatio, a.scrapedHitRatio()
	a.HitsByTier = a.scrapedTiers()
	switch {
	case a.prefillHits:
		a.CacheSource = new(FromBreakdown)
		for _, r := range a.Requests {
			r.Cached, r.hitReported = r.prefillCached, r.inBreakdown
		}
		a.HitRatio = stats.Ratio(a.steadyHits(a.Requests))
	case usage != nil && (!a.Disaggregated || a.usageIsOfPrefill(*usage, byCounters)):
		a.CacheSource, a.HitRatio = new(FromUsage), usage
		// By the rule of the summary, a missing count is either 0 or unknown.
		if !slices.ContainsFunc(a.Requests, func(r *Request) bool { return r.OK && r.hitReported && r.Cached == 0 }) {
			for _, r := range a.Requests {
				r.hitReported = r.hitReportedOrZero
			}
		}
	default:
		for _, r := range a.Requests {
			r.Cached = 0
		}
		if byCounters != nil {
			a.CacheSource, a.HitRatio = new(FromMetrics), byCounters
		}
	}
}

// usageIsOfPrefill reports whether the answers of a disaggregated cluster tell the
// prefill workers' hits, as those of NIXL pairs and of routers that merge the
// two answers do. Others tell the decode worker's own, or count transfers.
func (a *analyzer) usageIsOfPrefill(usage float64, byCounters *float64) bool {
	// The counters' window does not begin and end with the same requests.
	const tolerance = 0.05
	if byCounters != nil {
		return math.Abs(usage-*byCounters) <= tolerance
	}
	return a.Logs.Breakdown == nil && !a.Facts.Cache.CannotExplain(usage)
}

// HitKnown reports whether the cache source tells a request's Cached.
func (a *Analysis) HitKnown(r *Request) bool {
	return r.OK && r.hitReported && stats.Or(a.CacheSource, FromMetrics) != FromMetrics
}

// steadyHits sums the tokens of the steady requests whose hit is known.
func (a *Analysis) steadyHits(requests []*Request) (cached, input int64) {
	for _, r := range requests {
		if r.Steady && a.HitKnown(r) {
			cached, input = cached+int64(r.Cached), input+int64(r.Input)
		}
	}
	return cached, input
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

// TTFT is a figure for Values. As in the summary, it counts from the turn's first attempt.
func TTFT(r *Request) float64 { return r.sinceFirstAttempt + r.TTFT }

// TPOT is a figure for Values.
func TPOT(r *Request) float64 { return r.TPOT }

// Latency is a figure for Values, and counts from there too.
func Latency(r *Request) float64 { return r.sinceFirstAttempt + r.Latency }

// WithEveryKey returns an Analysis whose JSON has every figure that one can have.
func WithEveryKey() *Analysis {
	return &Analysis{
		Reuse: &Reuse{Tokens: Tokens{LostNoCheckpoint: 1, LostWithWorker: 1}}, HotspotInterval: &Interval{}, HitsByTier: &Tiers{}, FirstToken: &FirstToken{}, Interference: &Interference{},
		Attribution: newAttribution(), Outages: []Outage{}, Workers: []Worker{}, SlowRequests: SlowRequests{Causes: noCauses(true), Requests: []SlowRequest{}},
		Logs: Logs{Breakdown: &Log{}, Steps: &Log{}, KVSnapshots: &Log{}, Scrapes: &Log{}, Priming: &Log{}},
	}
}
