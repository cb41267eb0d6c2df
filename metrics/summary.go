package metrics

import (
	"iter"
	"maps"
	"math"
	"time"

	"github.com/turnload/turnload/internal/stats"
)

// A Summary describes one window. Latencies, token totals, hit ratios and rates
// cover its successes.
type Summary struct {
	// RequestCount is the successes, errors and cancelled requests together.
	// Skipped turns were not attempted.
	RequestCount   int               `json:"request_count"`
	SuccessCount   int               `json:"success_count"`
	ErrorCount     int               `json:"error_count"`
	CancelledCount int               `json:"cancelled_count"`
	SkippedCount   int               `json:"skipped_count"`
	Errors         map[ErrorKind]int `json:"errors"`
	// HTTPErrors counts the errors of KindHTTP by their status.
	HTTPErrors map[int]int `json:"http_errors"`

	TTFT    Stats `json:"ttft_stats_s"`
	TPOT    Stats `json:"tpot_stats_s"`
	Latency Stats `json:"latency_stats_s"`
	// ITL covers every gap between two token events, as vLLM's benchmark does,
	// but for those of buffered replies. Its percentiles are within 1/16 of the truth.
	ITL Stats `json:"itl_stats_s"`
	// FirstAnswer is the time to the first token that is not reasoning.
	FirstAnswer Stats `json:"first_answer_stats_s"`
	// DispatchLag covers all requests sent.
	DispatchLag Stats `json:"dispatch_lag_stats_s"`

	TotalInputTokens  int64 `json:"total_input_tokens"`
	TotalOutputTokens int64 `json:"total_output_tokens"`
	// The cached total and its ratio are nil if no request of the run
	// reported cached tokens. A request whose count is not known, by
	// Record.CachedKnown, is among UnknownCachedCount and in neither figure. The
	// ratio is also nil if a record has more cached tokens than its prompt.
	TotalCachedTokens     *int64   `json:"total_cached_tokens"`
	PrefixCacheHitRatio   *float64 `json:"prefix_cache_hit_ratio"`
	ExpectedCacheHitRatio *float64 `json:"expected_cache_hit_ratio"`
	UnknownCachedCount    int      `json:"unknown_cached_count"`
	// InputLengthError is the mean relative distance of the server's count of
	// a prompt from its length in the trace.
	InputLengthError *float64 `json:"input_length_error"`
	// PlannedOutputShare is the tokens of the replies over the tokens asked for.
	PlannedOutputShare *float64 `json:"planned_output_share"`

	RequestsPerS     *float64 `json:"requests_per_s"`
	InputTokensPerS  *float64 `json:"input_tokens_per_s"`
	OutputTokensPerS *float64 `json:"output_tokens_per_s"`
	WallClockS       float64  `json:"wall_clock_s"`
	// For a replay: the span of the recorded starts, and the wall clock over it.
	TraceSpanS    *float64 `json:"trace_span_s"`
	Amplification *float64 `json:"amplification"`

	// With an SLO: the share of attempted requests that met it, and the
	// output tokens a second of those.
	SLOAttainment     *float64 `json:"slo_attainment"`
	GoodputTokensPerS *float64 `json:"goodput_tokens_per_s"`
}

// Summarize describes one window of a run's records. Rates divide by length.
func Summarize(records iter.Seq[Record], window Window, length time.Duration, slo SLO) Summary {
	tally := Tally{SLO: slo}
	for record := range records {
		tally.Add(&record)
	}
	return tally.Summary(window, length)
}

// A Tally summarizes a run one record at a time, keeping five numbers of each.
// The zero value is ready.
type Tally struct {
	SLO SLO

	windows                     map[Window]*windowTally
	cacheReported, zeroReported bool
}

type windowTally struct {
	counts                       Summary
	ttft, tpot, latency, lag     []float64
	cached, expected, goodTokens int64
	firstAnswer                  []float64
	gaps                         gapTally
	requested                    int64
	good, lengthsReported        int
	lengthError                  float64
	// The successes whose cached tokens are unknown, if the server has sent a 0 and if not.
	unknownWithZero, unknownWithoutZero prompts
	cachedAbovePrompt                   bool
}

type prompts struct {
	count  int
	tokens int64
}

func (p *prompts) add(r *Record) {
	p.count++
	p.tokens += int64(r.InputTokens())
}

func (t *Tally) window(name Window) *windowTally {
	if t.windows == nil {
		t.windows = make(map[Window]*windowTally)
	}
	if t.windows[name] == nil {
		t.windows[name] = &windowTally{counts: Summary{Errors: make(map[ErrorKind]int), HTTPErrors: make(map[int]int)}}
	}
	return t.windows[name]
}

// Add counts a record.
func (t *Tally) Add(r *Record) {
	w := t.window(r.Window)
	if r.Status == StatusSkipped {
		w.counts.SkippedCount++
		return
	}
	w.counts.RequestCount++
	if r.DispatchUnix != nil {
		// Unix seconds in a float64 are good to a quarter of a microsecond.
		w.lag = append(w.lag, math.Round((*r.DispatchUnix-r.DueUnix)*1e6)/1e6)
	}
	switch r.Status {
	case StatusOK:
		t.cacheReported = t.cacheReported || r.CachedTokens != nil
		t.zeroReported = t.zeroReported || stats.Or(r.CachedTokens, -1) == 0
		w.addSuccess(r, t.SLO)
	case StatusCancelled:
		w.counts.CancelledCount++
	default:
		w.counts.ErrorCount++
		w.counts.Errors[stats.Or(r.ErrorKind, "unknown")]++
		if stats.Or(r.ErrorKind, "") == KindHTTP && r.HTTPStatus != nil {
			w.counts.HTTPErrors[*r.HTTPStatus]++
		}
	}
}

func (w *windowTally) addSuccess(r *Record, slo SLO) {
	w.counts.SuccessCount++
	w.ttft = appendKnown(w.ttft, r.TTFTS)
	w.tpot = appendKnown(w.tpot, r.TPOTS)
	w.firstAnswer = appendKnown(w.firstAnswer, r.FirstAnswerS)
	w.gaps.add(r)
	w.latency = appendKnown(w.latency, r.LatencyS)
	w.counts.TotalInputTokens += int64(r.InputTokens())
	w.counts.TotalOutputTokens += int64(r.OutputTokens())
	if !r.CachedKnown(false) {
		w.unknownWithoutZero.add(r)
	}
	if r.CachedTokens == nil {
		w.unknownWithZero.add(r)
	} else {
		w.cached += int64(*r.CachedTokens)
		w.cachedAbovePrompt = w.cachedAbovePrompt || *r.CachedTokens > stats.Or(r.EffectiveInputLength, math.MaxInt)
	}
	w.requested += int64(r.RequestedOutputTokens)
	w.expected += int64(stats.Or(r.ExpectedCachedTokens, 0))
	if r.EffectiveInputLength != nil && r.InputLength > 0 {
		w.lengthsReported++
		w.lengthError += math.Abs(float64(*r.EffectiveInputLength-r.InputLength)) / float64(r.InputLength)
	}
	if slo.Met(r) {
		w.good++
		w.goodTokens += int64(r.OutputTokens())
	}
}

// Summary describes one window of the records so far. Rates divide by length.
func (t *Tally) Summary(window Window, length time.Duration) Summary {
	w := t.window(window)
	s := w.counts
	s.Errors, s.HTTPErrors = maps.Clone(s.Errors), maps.Clone(s.HTTPErrors)
	s.TTFT, s.TPOT, s.Latency, s.DispatchLag = Describe(w.ttft), Describe(w.tpot), Describe(w.latency), Describe(w.lag)
	s.ITL, s.FirstAnswer = w.gaps.describe(), Describe(w.firstAnswer)

	input := float64(s.TotalInputTokens)
	unknown := w.unknownWithoutZero
	if t.zeroReported {
		unknown = w.unknownWithZero
	}
	s.UnknownCachedCount = unknown.count
	if t.cacheReported {
		s.TotalCachedTokens = new(w.cached)
	}
	if t.cacheReported && !w.cachedAbovePrompt {
		s.PrefixCacheHitRatio = stats.Ratio(w.cached, input-float64(unknown.tokens))
	}
	s.ExpectedCacheHitRatio = stats.Ratio(w.expected, input)
	s.PlannedOutputShare = stats.Ratio(s.TotalOutputTokens, float64(w.requested))
	s.InputLengthError = stats.Ratio(w.lengthError, float64(w.lengthsReported))

	s.WallClockS = length.Seconds()
	s.RequestsPerS = stats.Ratio(s.SuccessCount, s.WallClockS)
	s.InputTokensPerS = stats.Ratio(s.TotalInputTokens, s.WallClockS)
	s.OutputTokensPerS = stats.Ratio(s.TotalOutputTokens, s.WallClockS)
	if t.SLO != (SLO{}) {
		s.SLOAttainment = stats.Ratio(w.good, float64(s.RequestCount))
		s.GoodputTokensPerS = stats.Ratio(w.goodTokens, s.WallClockS)
	}
	return s
}

func appendKnown(values []float64, value *float64) []float64 {
	if value == nil {
		return values
	}
	return append(values, *value)
}
