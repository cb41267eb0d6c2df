package analysis

import (
	"cmp"
	"math"
	"slices"

	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/metrics"
)

// A Cause says why a request was slow. The zero value marks one that was not.
type Cause uint8

// The causes.
const (
	Error Cause = iota + 1
	Cancelled
	ClientLag
	OutsideEngine
	LostCache
	LargeInput
	Queue
	FullPool
	PrefillInterference
	LargeContext
	Unknown
)

// Causes returns every cause.
func Causes() []Cause {
	return []Cause{Error, Cancelled, ClientLag, OutsideEngine, LostCache, LargeInput, Queue, FullPool, PrefillInterference, LargeContext, Unknown}
}

// String returns the cause as analysis.json spells it.
func (c Cause) String() string {
	return [...]string{
		"", "error", "cancelled", "client_lag", "outside_engine", "lost_cache", "large_new_input", "hot_worker_queue",
		"preemption_or_full_pool", "prefill_interference", "large_decode_context", "unknown",
	}[c]
}

// Phrase returns what requests with this cause did, to follow "they".
func (c Cause) Phrase() string {
	return [...]string{
		"", "failed", "were cut by the end of the run", "were held up by the client",
		"lost the time before they reached an engine", "prefilled tokens that the cache had lost",
		"had a large new input", "queued on their worker", "were preempted or found the KV pool full",
		"were stalled by other requests' prefills", "decoded in batches with a large total context", "have no cause that the data shows",
	}[c]
}

// MarshalText implements encoding.TextMarshaler.
func (c Cause) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// The ways in which requests are picked as slow.
const (
	BasisSLO     = "slo"
	BasisSlowest = "slowest_5_percent"
)

// maxListed keeps analysis.json small when most of a long run missed its SLO.
const maxListed = 1000

// SlowRequests puts each slow request of the steady window under one cause.
type SlowRequests struct {
	Basis  string        `json:"basis"`
	Count  int           `json:"count"`
	Causes map[Cause]int `json:"causes"`
	// Requests lists the slowest of them first, up to maxListed.
	Requests []SlowRequest `json:"requests"`
}

// A SlowRequest is one request and why it was slow.
type SlowRequest struct {
	RequestID string  `json:"request_id"`
	Cause     Cause   `json:"cause"`
	Worker    *string `json:"worker"`
	SessionID string  `json:"session_id"`
	// AtS is its dispatch, from the start of the run. DelayS is what ranks it.
	AtS         float64  `json:"at_s"`
	DelayS      float64  `json:"delay_s"`
	TTFTS       *float64 `json:"ttft_s"`
	TPOTS       *float64 `json:"tpot_s"`
	InputTokens int32    `json:"input_tokens"`
	// CachedTokens is nil if the cache source does not tell.
	CachedTokens *int32       `json:"cached_tokens"`
	WorkerState  *WorkerState `json:"worker_state"`
	// Incident numbers, from 1, the groups of listed requests that were slow on
	// one worker at one time. It is nil for one that was alone.
	Incident *int `json:"incident"`

	// DecodeWorker is set if that worker of a split cluster is where it was slow.
	// WorkerState and Incident are then about it.
	DecodeWorker *string `json:"decode_worker,omitempty"`

	Request *Request `json:"-"`
	// Where indexes Run.WorkerNames with the worker on which it was slow.
	Where int32 `json:"-"`
}

// Ranked returns the causes that occurred, the most frequent first.
func (s *SlowRequests) Ranked() []Cause {
	ranked := slices.DeleteFunc(Causes(), func(c Cause) bool { return s.Causes[c] == 0 })
	slices.SortStableFunc(ranked, func(x, y Cause) int { return s.Causes[y] - s.Causes[x] })
	return ranked
}

// noCauses has a count of 0 for every cause.
func noCauses() map[Cause]int {
	counts := make(map[Cause]int)
	for _, cause := range Causes() {
		counts[cause] = 0
	}
	return counts
}

func (a *analyzer) explainSlow() {
	slow, basis := a.pickSlow()
	a.SlowRequests = SlowRequests{Basis: basis, Count: len(slow), Causes: noCauses(), Requests: []SlowRequest{}}
	diagnosis := a.newDiagnosis()
	for i, r := range slow {
		r.Cause = diagnosis.cause(r)
		a.SlowRequests.Causes[r.Cause]++
		if i < maxListed {
			listed := a.listing(r)
			if r.decodeWorker != None && r.OK && !diagnosis.startedLate(r) {
				listed.Where, listed.DecodeWorker = r.decodeWorker, new(a.WorkerNames[r.decodeWorker])
				listed.WorkerState = diagnosis.decoderState(r)
			} else {
				listed.WorkerState = diagnosis.workerState(r)
			}
			a.SlowRequests.Requests = append(a.SlowRequests.Requests, listed)
		}
	}
	numberIncidents(a.SlowRequests.Requests)
}

func numberIncidents(listed []SlowRequest) {
	count := 0
	for i := range listed {
		first := listed[i].Request
		if listed[i].Incident != nil || listed[i].Where == None {
			continue
		}
		for j := i + 1; j < len(listed); j++ {
			r := listed[j].Request
			if listed[j].Incident != nil || listed[j].Where != listed[i].Where || r.Dispatch > first.Finish || r.Finish < first.Dispatch {
				continue
			}
			if listed[i].Incident == nil {
				count++
				listed[i].Incident = new(count)
			}
			listed[j].Incident = listed[i].Incident
		}
	}
}

// pickSlow returns the slow requests, the slowest first.
func (a *analyzer) pickSlow() (slow []*Request, basis string) {
	steady := &a.Summary.Windows.Steady
	hasSLO := steady.SLOAttainment != nil
	for _, r := range a.Requests {
		if r.Steady && (hasSLO && !r.MetSLO || !hasSLO && r.OK) {
			slow = append(slow, r)
		}
	}
	for _, r := range slow {
		r.delay = float32(a.delay(r))
	}
	slices.SortStableFunc(slow, func(x, y *Request) int { return cmp.Compare(y.delay, x.delay) })
	if hasSLO {
		return slow, BasisSLO
	}
	return slow[:(len(slow)+19)/20], BasisSlowest
}

// delay ranks slow requests. Without an SLO it is the time from due to done,
// less the reply at the median TPOT, so that a long reply alone is not slow.
// With one, it is the time lost in the phase that the cause is about.
func (a *analyzer) delay(r *Request) float64 {
	start := a.dispatchLag(r) + orZero(r.TTFT)
	reply := decodeExcess(r, stats.Or(a.Summary.Windows.Steady.TPOT.P50, 0))
	switch lateStart, slowTokens := a.brokenLimits(r); {
	case lateStart == slowTokens:
		return start + reply
	case lateStart:
		return start
	}
	return decodeExcess(r, a.Targets.SLO.TPOTS)
}

// brokenLimits reports whether a request broke the SLO's limit on TTFT, and that on TPOT.
func (run *Run) brokenLimits(r *Request) (lateStart, slowTokens bool) {
	slo := run.Targets.SLO
	record := metrics.Record{Status: metrics.StatusOK, InputLength: int(r.Input), TTFTS: &r.TTFT}
	lateStart = !math.IsNaN(r.TTFT) && !metrics.SLO{TTFTS: slo.TTFTS, PrefillRate: slo.PrefillRate}.Met(&record)
	return lateStart, slo.TPOTS > 0 && r.TPOT > slo.TPOTS
}

// decodeExcess returns how much longer a reply took than it would at a TPOT.
func decodeExcess(r *Request, tpot float64) float64 {
	return orZero((r.TPOT - tpot) * float64(r.Output-1))
}

func (a *analyzer) listing(r *Request) SlowRequest {
	listed := SlowRequest{Request: r, Where: r.Worker, RequestID: r.ID, Cause: r.Cause, TTFTS: known(r.TTFT), TPOTS: known(r.TPOT), InputTokens: r.Input}
	listed.SessionID, listed.AtS, listed.DelayS = a.Sessions[r.Session].ID, r.Dispatch, a.delay(r)
	if r.Worker != None {
		listed.Worker = new(a.WorkerNames[r.Worker])
	}
	if a.HitKnown(r) {
		listed.CachedTokens = new(r.Cached)
	}
	return listed
}

func known(value float64) *float64 {
	if math.IsNaN(value) {
		return nil
	}
	return &value
}

func orZero(value float64) float64 { return stats.Or(known(value), 0) }
