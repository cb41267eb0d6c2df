package analysis

import (
	"cmp"
	"math"
	"slices"

	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/metrics"
)

// Attribution puts every prompt token of real traffic's successes into exactly one class.
// The classes, from Cached to Unreported, add up to InputTokens. One that no request can tell is nil.
type Attribution struct {
	InputTokens int64  `json:"input_tokens"`
	Cached      *int64 `json:"cached"`
	New         int64  `json:"new"`
	// LostByClient had been sent in the session before, and came after something that the client changed.
	LostByClient int64 `json:"lost_by_client"`
	// LostByServer would have been in a cache that never evicts.
	LostByServer *int64 `json:"lost_by_server"`
	// LostUnattributed were missed in prompts whose text is unknown, so that either side may be at fault.
	LostUnattributed int64 `json:"lost_unattributed"`
	LostRounding     int64 `json:"lost_rounding"`
	// Unreported were cached or lost by the server, which did not say.
	Unreported int64 `json:"unreported"`

	// Client divides LostByClient.
	Client map[metrics.PrefixChange]ClientLoss `json:"client"`
	// ByIdleTime has what the server lost, and what is unattributed.
	ByIdleTime IdleBands `json:"by_idle_time"`
	// UsageOnlyRequests have no text in the log.
	UsageOnlyRequests int `json:"usage_only_requests"`
}

// A ClientLoss is what one kind of change cost.
type ClientLoss struct {
	Requests int   `json:"requests"`
	Tokens   int64 `json:"tokens"`
	// WorstRequest is the id of the one that lost the most.
	WorstRequest string `json:"worst_request,omitempty"`

	worst int64
}

type prefixChange struct {
	kind   metrics.PrefixChange
	resent int32
}

func newAttribution() *Attribution {
	t := &Attribution{Client: make(map[metrics.PrefixChange]ClientLoss), ByIdleTime: newIdleBands()}
	for _, kind := range []metrics.PrefixChange{
		metrics.ChangeTools, metrics.ChangeSystem, metrics.ChangeReasoning, metrics.ChangeCompaction, metrics.ChangeHistory, metrics.ChangeModel, metrics.ChangeShortened,
	} {
		t.Client[kind] = ClientLoss{}
	}
	return t
}

// Prefilled returns the tokens that are known not to have come from the cache.
func (t *Attribution) Prefilled() int64 { return t.InputTokens - stats.Or(t.Cached, 0) - t.Unreported }

// RankedChanges returns the kinds of change that cost anything, the dearest first.
func (t *Attribution) RankedChanges() (kinds []metrics.PrefixChange) {
	for kind, loss := range t.Client {
		if loss.Tokens > 0 {
			kinds = append(kinds, kind)
		}
	}
	slices.SortFunc(kinds, func(a, b metrics.PrefixChange) int {
		return cmp.Or(cmp.Compare(t.Client[b].Tokens, t.Client[a].Tokens), cmp.Compare(a, b))
	})
	return kinds
}

func (a *analyzer) attributeTraffic() {
	if a.Facts.Windows.Steady.ExpectedCacheHitRatio == nil {
		return
	}
	a.Attribution = newAttribution()
	finished := slices.Repeat([]float64{math.NaN()}, len(a.Sessions))
	for _, r := range a.Requests {
		if r.Steady && r.OK {
			a.attribute(r, r.Dispatch-finished[r.Session])
		}
		if r.OK {
			finished[r.Session] = r.Finish
		}
	}
	a.NoCacheShown = (&cacheReplay{analyzer: a}).showsNoCache()
}

// attribute goes along a prompt: its hit, the rest of the ideal hit, the rest of what was sent before, and what is new.
// idle is NaN for a session's first request.
func (a *analyzer) attribute(r *Request, idle float64) {
	t, change := a.Attribution, a.changes[r]
	t.InputTokens += int64(r.Input)
	if r.usageOnly {
		t.UsageOnlyRequests++
	}
	reached := r.Expected
	if a.HitKnown(r) {
		reached = max(r.Expected, r.Cached)
		a.attributeHit(r, idle)
	} else {
		t.Unreported += int64(r.Expected)
	}
	if lost := int64(change.resent - reached); lost > int64(a.Trace.BlockSize) {
		loss := t.Client[change.kind]
		loss.Requests, loss.Tokens = loss.Requests+1, loss.Tokens+lost
		if lost > loss.worst {
			loss.WorstRequest, loss.worst = r.ID, lost
		}
		t.Client[change.kind], t.LostByClient, reached = loss, t.LostByClient+lost, change.resent
	}
	t.New += int64(r.Input - reached)
}

func (a *analyzer) attributeHit(r *Request, idle float64) {
	t, lost := a.Attribution, int64(max(0, r.Expected-r.Cached))
	t.Cached = new(stats.Or(t.Cached, 0) + int64(r.Cached))
	// The ideal hit is itself good only to a block of the trace.
	if a.isRounding(r.Cached+tokens(a.Trace.BlockSize), r.Expected) {
		t.LostRounding, lost = t.LostRounding+lost, 0
	}
	if r.usageOnly {
		t.LostUnattributed += lost
	} else {
		t.LostByServer = new(stats.Or(t.LostByServer, 0) + lost)
	}
	if !math.IsNaN(idle) {
		t.ByIdleTime.add(idle, r.Expected, lost)
	}
}
