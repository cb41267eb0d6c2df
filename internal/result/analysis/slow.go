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
	EarlierAttempts
)

// Causes returns every cause.
func Causes() []Cause {
	return []Cause{Error, Cancelled, ClientLag, OutsideEngine, LostCache, LargeInput, Queue, FullPool, PrefillInterference, LargeContext, Unknown, EarlierAttempts}
}

// String returns the cause as analysis.json spells it.
func (c Cause) String() string {
	return [...]string{
		"", "error", "cancelled", "client_lag", "outside_engine", "lost_cache", "large_new_input", "hot_worker_queue",
		"preemption_or_full_pool", "prefill_interference", "large_decode_context", "unknown", "earlier_attempts",
	}[c]
}

// Phrase returns what requests with this cause did, to follow "they".
func (c Cause) Phrase() string {
	return [...]string{
		"", "failed", "were cut by the end of the run", "were held up by the client",
		"were delayed before they reached an engine", "prefilled tokens that the cache had lost",
		"had a large new input", "queued on their worker", "were preempted or found the KV pool full",
		"were stalled by other requests' prefills", "decoded in batches with a large total context", "have no cause that the data shows",
		"lost their time to attempts that failed",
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
	// CutInTime counts the requests that an interruption cut before they broke a limit. They are not slow.
	CutInTime int `json:"cut_in_time"`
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
	// With the cause FullPool, it was either Preempted or waited at a PoolShortage.
	Preempted    bool          `json:"preempted,omitempty"`
	PoolShortage *PoolShortage `json:"pool_shortage,omitempty"`
	// Incident numbers, from 1, the groups of listed requests that were slow on
	// one worker at one time. It is nil for one that was alone.
	Incident *int `json:"incident"`

	// DecodeWorker is set if that worker of a disaggregated cluster is where it was slow.
	// WorkerState and Incident are then about it.
	DecodeWorker *string `json:"decode_worker,omitempty"`

	Request *Request `json:"-"`
	// Where indexes Run.WorkerIDs with the worker on which it was slow.
	Where int32 `json:"-"`
}

// Ranked returns the causes that occurred, the most frequent first.
func (s *SlowRequests) Ranked() []Cause {
	ranked := slices.DeleteFunc(Causes(), func(c Cause) bool { return s.Causes[c] == 0 })
	slices.SortStableFunc(ranked, func(x, y Cause) int { return s.Causes[y] - s.Causes[x] })
	return ranked
}

// noCauses has a count of 0 for every cause that a run can have, with retries or without.
func noCauses(retries bool) map[Cause]int {
	counts := make(map[Cause]int)
	for _, cause := range Causes() {
		counts[cause] = 0
	}
	if !retries {
		delete(counts, EarlierAttempts)
	}
	return counts
}

func (a *analyzer) explainSlow() {
	a.SlowRequests = SlowRequests{Causes: noCauses(a.Retries > 0), Requests: []SlowRequest{}}
	slow := a.pickSlow()
	a.SlowRequests.Count = len(slow)
	diagnosis := a.newDiagnosis()
	for i, r := range slow {
		r.Cause = diagnosis.cause(r)
		a.SlowRequests.Causes[r.Cause]++
		if i < maxListed {
			a.SlowRequests.Requests = append(a.SlowRequests.Requests, diagnosis.listing(r))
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

// pickSlow returns the slow requests, the slowest first, and notes how it chose them.
func (a *analyzer) pickSlow() (slow []*Request) {
	hasSLO := a.Facts.Windows.Steady.SLOAttainment != nil
	for _, r := range a.Requests {
		switch {
		case !r.Steady || r.Retried:
		// One that the drain's end cut had all the drain to finish in, and is a miss.
		case hasSLO && r.cutInTime && (a.Facts.Interrupted || a.IsRealTraffic()):
			a.SlowRequests.CutInTime++
		case hasSLO && !r.MetSLO || !hasSLO && r.OK:
			r.delay = float32(a.delay(r))
			slow = append(slow, r)
		}
	}
	slices.SortStableFunc(slow, func(x, y *Request) int { return cmp.Compare(y.delay, x.delay) })
	if hasSLO {
		a.SlowRequests.Basis = BasisSLO
		return slow
	}
	a.SlowRequests.Basis = BasisSlowest
	return slow[:(len(slow)+19)/20]
}

// delay ranks slow requests. Without an SLO it is the time from due to the first token,
// plus the reply beyond the median TPOT, so that a long reply alone is not slow.
// With one, it is the time lost in the phase that the cause is about.
func (a *analyzer) delay(r *Request) float64 {
	// One without a first token waited for as long as it lasted.
	start := r.sinceFirstAttempt + max(0, a.dispatchLag(r)) + stats.Or(stats.Known(r.TTFT), r.Finish-r.Dispatch)
	usualTPOT := stats.Or(a.Facts.Windows.Steady.TPOT.P50, 0)
	if !r.OK {
		// Its TPOT leaves out a stall after its last token.
		return start + max(0, orZero(r.Finish-r.FirstToken())-usualTPOT*float64(max(0, r.Output-1)))
	}
	switch lateStart, slowTokens := a.brokenLimits(r); {
	case lateStart == slowTokens:
		return start + max(0, decodeExcess(r, usualTPOT))
	case lateStart:
		return start
	}
	return max(0, decodeExcess(r, a.Targets.SLO.TPOTS))
}

// brokenLimits reports whether a request broke the SLO's limit on TTFT, and that on TPOT.
func (run *Run) brokenLimits(r *Request) (lateStart, slowTokens bool) {
	slo := run.Targets.SLO
	record := metrics.Record{Status: metrics.StatusOK, InputLength: int(r.Input), TTFTS: new(TTFT(r))}
	lateStart = !math.IsNaN(r.TTFT) && !metrics.SLO{TTFTS: slo.TTFTS, PrefillRate: slo.PrefillRate}.Met(&record)
	return lateStart, slo.TPOTS > 0 && r.TPOT > slo.TPOTS
}

// decodeExcess returns how much longer a reply took than it would at a TPOT.
func decodeExcess(r *Request, tpot float64) float64 {
	return orZero((r.TPOT - tpot) * float64(r.Output-1))
}

func (d *diagnosis) listing(r *Request) SlowRequest {
	listed := SlowRequest{
		Request: r, RequestID: r.ID, SessionID: d.Sessions[r.Session].ID, Cause: r.Cause, Preempted: r.Cause == FullPool && r.engine.preempted,
		AtS: r.Dispatch, DelayS: d.delay(r), TTFTS: stats.Known(TTFT(r)), TPOTS: stats.Known(r.TPOT), InputTokens: r.Input,
		Where: r.Worker, WorkerState: d.workerState(r),
	}
	if r.Worker != None {
		listed.Worker = new(d.WorkerIDs[r.Worker].String())
	}
	if d.HitKnown(r) {
		listed.CachedTokens = new(r.Cached)
	}
	if r.decodeWorker != None && r.OK && !d.startedLate(r) {
		listed.Where, listed.DecodeWorker, listed.WorkerState = r.decodeWorker, new(d.WorkerIDs[r.decodeWorker].String()), d.decoderState(r)
	}
	if r.Cause == FullPool && !listed.Preempted {
		_, listed.PoolShortage = d.wait(r)
	}
	return listed
}

func orZero(value float64) float64 { return stats.Or(stats.Known(value), 0) }
