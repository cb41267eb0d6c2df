package metrics

import (
	"iter"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/turnload/turnload/internal/stats"
)

// A Summary describes one window. Latencies, token totals, hit ratios and rates
// cover its successes. Counts are of requests. Latencies and attainment are of
// turns, from their first attempt.
type Summary struct {
	// RequestCount is the successes, errors and cancelled requests together.
	// Skipped turns were not attempted.
	RequestCount   int               `json:"request_count"`
	SuccessCount   int               `json:"success_count"`
	ErrorCount     int               `json:"error_count"`
	CancelledCount int               `json:"cancelled_count"`
	SkippedCount   int               `json:"skipped_count"`
	Errors         map[ErrorKind]int `json:"errors"`
	// RetryCount are the errors that another attempt followed, and RecoveredCount the turns that then succeeded.
	RetryCount     int `json:"retry_count,omitempty"`
	RecoveredCount int `json:"recovered_count,omitempty"`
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

	// With an SLO: the share of attempted turns that met it, and the
	// output tokens a second of those.
	SLOAttainment     *float64 `json:"slo_attainment"`
	GoodputTokensPerS *float64 `json:"goodput_tokens_per_s"`

	// SkippedInputTokens and SkippedOutputTokens are the lengths of the skipped turns.
	SkippedInputTokens  int64 `json:"skipped_input_tokens"`
	SkippedOutputTokens int64 `json:"skipped_output_tokens"`
	// CompactionCount are the turns that ask for a summary, which are among all the others.
	CompactionCount int `json:"compaction_count"`

	// Tasks is nil if the trace tells none.
	Tasks *Tasks `json:"tasks"`
	// ByClass and ByModel have the classes and the recorded models that had requests.
	ByClass map[Class]Part  `json:"by_class"`
	ByModel map[string]Part `json:"by_model"`
}

// Turns returns how many turns were attempted, however often each.
func (s *Summary) Turns() int { return s.RequestCount - s.RetryCount }

// FailedTurns returns how many of them ended with an error.
func (s *Summary) FailedTurns() int { return s.ErrorCount - s.RetryCount }

// Summarize describes one window of a run's records. Rates divide by length.
func Summarize(records iter.Seq[Record], window Window, length time.Duration, slo SLO) Summary {
	tally := Tally{SLO: slo}
	for record := range records {
		tally.Add(&record)
	}
	return tally.Summary(window, length)
}

// A Tally summarizes a run one record at a time, keeping a few numbers of each.
// The zero value is ready.
type Tally struct {
	SLO SLO
	// TaskSlowdown is the most that a task may take, as a multiple of its recorded time. 0 sets no limit.
	TaskSlowdown float64

	windows                     map[Window]*windowTally
	cacheReported, zeroReported bool
	tasks                       map[taskKey]*taskTally
	lastUnix                    float64
}

type windowTally struct {
	counts                          Summary
	parts                           map[partKey]*partTally
	lag, firstAnswer                []float64
	gaps                            gapTally
	expected, goodTokens, requested int64
	lengthsReported                 int
	lengthError                     float64
	cachedAbovePrompt               bool
}

func (t *Tally) window(name Window) *windowTally {
	if t.windows == nil {
		t.windows = make(map[Window]*windowTally)
	}
	if t.windows[name] == nil {
		t.windows[name] = &windowTally{counts: Summary{Errors: make(map[ErrorKind]int), HTTPErrors: make(map[int]int)}, parts: make(map[partKey]*partTally)}
	}
	return t.windows[name]
}

// Add counts a record.
func (t *Tally) Add(r *Record) {
	t.addToTask(r)
	w := t.window(r.Window)
	if r.Status == StatusSkipped {
		w.counts.SkippedCount++
		w.counts.SkippedInputTokens += int64(r.InputLength)
		w.counts.SkippedOutputTokens += int64(r.RequestedOutputTokens)
		return
	}
	key := partOf(r)
	if w.parts[key] == nil {
		w.parts[key] = new(partTally)
	}
	part := w.parts[key]
	part.requests++
	if r.Compaction && !r.Retried {
		w.counts.CompactionCount++
	}
	if r.DispatchUnix != nil {
		w.lag = append(w.lag, toMicrosecond(*r.DispatchUnix-r.DueUnix))
	}
	switch r.Status {
	case StatusOK:
		t.cacheReported = t.cacheReported || r.CachedTokens != nil
		t.zeroReported = t.zeroReported || stats.Or(r.CachedTokens, -1) == 0
		metSLO := t.SLO.Met(r)
		part.addSuccess(r, metSLO)
		w.addSuccess(r, metSLO)
	case StatusCancelled:
		w.counts.CancelledCount++
	default:
		part.errors++
		if r.Retried {
			part.retries++
		}
		w.counts.Errors[stats.Or(r.ErrorKind, "unknown")]++
		if stats.Or(r.ErrorKind, "") == KindHTTP && r.HTTPStatus != nil {
			w.counts.HTTPErrors[*r.HTTPStatus]++
		}
	}
}

func (w *windowTally) addSuccess(r *Record, metSLO bool) {
	w.firstAnswer = appendKnown(w.firstAnswer, r.fromFirstAttempt(r.FirstAnswerS))
	if r.IsRetry() {
		w.counts.RecoveredCount++
	}
	w.gaps.add(r)
	w.cachedAbovePrompt = w.cachedAbovePrompt || stats.Or(r.CachedTokens, 0) > stats.Or(r.EffectiveInputLength, math.MaxInt)
	w.requested += int64(r.RequestedOutputTokens)
	w.expected += int64(stats.Or(r.ExpectedCachedTokens, 0))
	if r.EffectiveInputLength != nil && r.InputLength > 0 {
		w.lengthsReported++
		w.lengthError += math.Abs(float64(*r.EffectiveInputLength-r.InputLength)) / float64(r.InputLength)
	}
	if metSLO {
		w.goodTokens += int64(r.OutputTokens())
	}
}

// Summary describes one window of the records so far. Rates divide by length.
func (t *Tally) Summary(window Window, length time.Duration) Summary {
	w := t.window(window)
	s := w.counts
	s.Errors, s.HTTPErrors = maps.Clone(s.Errors), maps.Clone(s.HTTPErrors)
	all := sum(slices.Collect(maps.Values(w.parts)))
	whole := t.describePart(w, all)
	s.RequestCount, s.SuccessCount, s.ErrorCount, s.RetryCount = whole.RequestCount, whole.SuccessCount, whole.ErrorCount, whole.RetryCount
	s.TotalInputTokens, s.TotalOutputTokens = whole.TotalInputTokens, whole.TotalOutputTokens
	s.TTFT, s.TPOT, s.Latency, s.DispatchLag = whole.TTFT, whole.TPOT, whole.Latency, Describe(w.lag)
	s.ITL, s.FirstAnswer = w.gaps.describe(), Describe(w.firstAnswer)

	s.PrefixCacheHitRatio, s.UnknownCachedCount = whole.PrefixCacheHitRatio, t.unknownCached(all).count
	if t.cacheReported {
		s.TotalCachedTokens = new(all.cached)
	}
	s.ExpectedCacheHitRatio = stats.Ratio(w.expected, s.TotalInputTokens)
	s.PlannedOutputShare = stats.Ratio(s.TotalOutputTokens, float64(w.requested))
	s.InputLengthError = stats.Ratio(w.lengthError, float64(w.lengthsReported))

	s.WallClockS = length.Seconds()
	s.RequestsPerS = stats.Ratio(s.SuccessCount, s.WallClockS)
	s.InputTokensPerS = stats.Ratio(s.TotalInputTokens, s.WallClockS)
	s.OutputTokensPerS = stats.Ratio(s.TotalOutputTokens, s.WallClockS)
	if t.SLO != (SLO{}) {
		s.SLOAttainment, s.GoodputTokensPerS = whole.SLOAttainment, stats.Ratio(w.goodTokens, s.WallClockS)
	}

	s.Tasks = t.SummarizeTasks(slices.DeleteFunc(slices.Collect(t.Tasks()), func(task Task) bool { return task.Window != window }))
	s.ByClass = describeBy(t, w, func(key partKey) Class { return key.class })
	s.ByModel = describeBy(t, w, func(key partKey) string { return key.model })
	return s
}

func appendKnown(values []float64, value *float64) []float64 {
	if value == nil {
		return values
	}
	return append(values, *value)
}
