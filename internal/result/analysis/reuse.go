package analysis

import (
	"slices"

	"github.com/turnload/turnload/internal/stats"
)

// Tokens puts every prompt token of some requests into exactly one class.
type Tokens struct {
	CachedOwn    int64 `json:"cached_own"`
	CachedShared int64 `json:"cached_shared"`
	// Lost tokens were expected in the cache and prefilled again.
	LostMoved        int64 `json:"lost_moved"`
	LostEvicted      int64 `json:"lost_evicted"`
	LostRounding     int64 `json:"lost_rounding"`
	LostNoCheckpoint int64 `json:"lost_no_checkpoint,omitempty"`
	LostWithWorker   int64 `json:"lost_with_worker,omitempty"`
	LostUnattributed int64 `json:"lost_unattributed"`
	New              int64 `json:"new"`
}

// Lost sums the lost tokens, but for rounding, missing checkpoints and workers that went down, which neither routing nor a larger cache avoids.
func (t *Tokens) Lost() int64 { return t.LostMoved + t.LostEvicted + t.LostUnattributed }

// Total sums the classes.
func (t *Tokens) Total() int64 {
	return t.CachedOwn + t.CachedShared + t.Lost() + t.LostRounding + t.LostNoCheckpoint + t.LostWithWorker + t.New
}

// Reuse says where the prompt tokens of the steady successes came from.
type Reuse struct {
	Tokens
	// LostReplies is the part of LostMoved that no routing avoids: in a disaggregated
	// cluster a reply is made on a decode worker, and prefilled by the next turn.
	LostReplies int64 `json:"lost_moved_replies"`
	// OwnInRetries is the part of CachedOwn that may be what a failed attempt had just prefilled.
	OwnInRetries int64 `json:"-"`
	// ByIdleTime leaves out each session's first request, which follows no other.
	ByIdleTime IdleBands `json:"by_idle_time"`
}

// An IdleBand is the requests that came from FromS up to ToS after their
// session's previous one finished.
type IdleBand struct {
	FromS          float64  `json:"from_s"`
	ToS            *float64 `json:"to_s"`
	Requests       int      `json:"requests"`
	ExpectedTokens int64    `json:"expected_tokens"`
	LostTokens     int64    `json:"lost_tokens"`
	LostRatio      *float64 `json:"lost_ratio"`
}

// IdleBands cover all idle times, the shortest first.
type IdleBands []IdleBand

func newIdleBands() (bands IdleBands) {
	from := 0.0
	for _, to := range []float64{1, 3, 10, 30, 100, 300} {
		bands, from = append(bands, IdleBand{FromS: from, ToS: &to}), to
	}
	return append(bands, IdleBand{FromS: from})
}

func (bands IdleBands) add(idle float64, expected int32, lost int64) {
	band := &bands[slices.IndexFunc(bands, func(b IdleBand) bool { return b.ToS == nil || idle < *b.ToS })]
	band.Requests++
	band.ExpectedTokens += int64(expected)
	band.LostTokens += lost
	band.LostRatio = stats.Ratio(band.LostTokens, band.ExpectedTokens)
}
