package compare

import (
	"fmt"
	"math"

	"github.com/turnload/turnload/internal/result/summary"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/metrics"
)

// A Figure is one number of a run's steady window.
type Figure struct {
	// Key is its name in the summary or in the analysis.
	Key, Label string
	Format     func(float64) string
	// Brief marks the figures of a table with many cells.
	Brief bool
	// HideZero leaves it out of that table where it is 0 in every run.
	HideZero bool
	// IsShare marks a figure from 0 to 1.
	IsShare bool
	// PerGPU marks a figure that is shown without a verdict: at one load, fewer GPUs always do more each.
	PerGPU bool

	of func(*Run) *float64
	// better is 1 if more is better, −1 if less is, and 0 if it gets no verdict.
	better float64
	// resample prepares the figure for the bootstrap.
	resample func(*blockedRun) estimator
	// Times and rates follow the server's speed, which drifts from run to run.
	isTime, isRate, needsSLO bool
	// isRare marks a figure that a handful of requests decide. The gate does not ask for a bound on it.
	isRare bool
	// ofTasks marks a figure that the runs of a release without tasks lack.
	ofTasks bool
}

// scale returns what an interval is worked out on. Times vary by factors, so
// for them it is the logarithm.
func (f *Figure) scale(value float64) float64 {
	if f.isTime {
		return math.Log(max(value, 1e-6))
	}
	return value
}

func (f *Figure) scaled(runs []*Run) (scaled []float64) {
	for _, value := range f.values(runs) {
		scaled = append(scaled, f.scale(value))
	}
	return scaled
}

func (f *Figure) values(runs []*Run) (values []float64) {
	for _, run := range runs {
		if value := f.of(run); value != nil {
			values = append(values, *value)
		}
	}
	return values
}

func (r *Run) steady() *metrics.Summary { return &r.Summary.Windows.Steady }

// Figures returns every figure, in the order in which to show them.
func Figures() []Figure {
	count := func(x float64) string { // or a mean of counts
		if x == float64(int64(x)) {
			return units.Count(int64(x))
		}
		return units.Number(x)
	}
	figures := []Figure{
		{Key: "success_count", Label: "Successes", Format: count, Brief: true,
			of: func(r *Run) *float64 { return new(float64(r.steady().SuccessCount)) }},
		{Key: "error_count", Label: "Errors", Format: count, Brief: true, better: -1, isRare: true,
			of:       func(r *Run) *float64 { return new(float64(r.steady().ErrorCount)) },
			resample: total(func(r *request) float64 { return float64(r.failedAttempts) })},
		{Key: "cancelled_count", Label: "Cancelled", Format: count, Brief: true, HideZero: true,
			of: func(r *Run) *float64 { return new(float64(r.steady().CancelledCount)) }},
		{Key: "skipped_count", Label: "Skipped", Format: count, Brief: true, HideZero: true,
			of: func(r *Run) *float64 { return new(float64(r.steady().SkippedCount)) }},
	}
	figures = append(figures, percentiles("ttft", "TTFT", func(r *request) float32 { return r.ttft }, func(r *Run) *metrics.Stats { return &r.steady().TTFT })...)
	figures = append(figures, percentiles("tpot", "TPOT", func(r *request) float32 { return r.tpot }, func(r *Run) *metrics.Stats { return &r.steady().TPOT })...)
	figures = append(figures, percentiles("latency", "Latency", func(r *request) float32 { return r.latency }, func(r *Run) *metrics.Stats { return &r.steady().Latency })...)
	figures = append(figures, taskFigures()...)
	return append(figures,
		Figure{Key: "requests_per_s", Label: "Requests/s", Format: units.Number, better: 1, isRate: true,
			of:       func(r *Run) *float64 { return r.steady().RequestsPerS },
			resample: perSecond(func(r *request) float64 { return one(r.ok) })},
		Figure{Key: "output_tokens_per_s", Label: "Output tokens/s", Format: units.Number, better: 1, isRate: true,
			of:       func(r *Run) *float64 { return r.steady().OutputTokensPerS },
			resample: perSecond(func(r *request) float64 { return one(r.ok) * float64(r.output) })},
		perGPU("gpus", "GPUs", count, func(each *summary.PerGPU) *float64 { return new(float64(each.GPUs)) }),
		perGPU("mean_live_sessions", "Live sessions per GPU", units.Number, func(each *summary.PerGPU) *float64 { return each.LiveSessions }),
		perGPU("output_tokens_per_s", "Output tokens/s per GPU", units.Number, func(each *summary.PerGPU) *float64 { return each.OutputTokensPerS }),
		Figure{Key: "prefix_cache_hit_ratio", Label: "Hit ratio", Format: units.Percent, IsShare: true, Brief: true, better: 1,
			of:       func(r *Run) *float64 { return r.Analysis.HitRatio },
			resample: ratio(func(r *request) float64 { return float64(r.cached) }, func(r *request) float64 { return float64(r.input) })},
		Figure{Key: "expected_cache_hit_ratio", Label: "Expected hits", Format: units.Percent, IsShare: true, Brief: true,
			of: func(r *Run) *float64 { return r.steady().ExpectedCacheHitRatio }},
		Figure{Key: "hotspot_index", Label: "Hotspot index", Format: units.Number, Brief: true,
			of: func(r *Run) *float64 { return r.Analysis.HotspotIndex }},
		Figure{Key: "interference_index", Label: "Interference index", Format: units.Number, Brief: true,
			of: func(r *Run) *float64 { return r.Analysis.InterferenceIndex }},
		Figure{Key: "slo_attainment", Label: "SLO attainment", Format: units.Percent, IsShare: true, Brief: true, better: 1, needsSLO: true,
			of:       func(r *Run) *float64 { return r.steady().SLOAttainment },
			resample: ratio(func(r *request) float64 { return one(r.metSLO) }, func(*request) float64 { return 1 })},
		Figure{Key: "goodput_tokens_per_s", Label: "Goodput tokens/s", Format: units.Number, better: 1, isRate: true, needsSLO: true,
			of:       func(r *Run) *float64 { return r.steady().GoodputTokensPerS },
			resample: perSecond(func(r *request) float64 { return one(r.metSLO) * float64(r.output) })},
	)
}

func perGPU(key, label string, format func(float64) string, of func(*summary.PerGPU) *float64) Figure {
	return Figure{Key: "per_gpu." + key, Label: label, Format: format, Brief: true, PerGPU: true, of: func(r *Run) *float64 {
		if r.Summary.PerGPU == nil {
			return nil
		}
		return of(r.Summary.PerGPU)
	}}
}

func percentiles(key, label string, value func(*request) float32, stats func(*Run) *metrics.Stats) []Figure {
	figure := func(p int, brief bool, of func(*Run) *float64) Figure {
		return Figure{
			Key: fmt.Sprintf("%s_stats_s.p%d", key, p), Label: fmt.Sprintf("%s p%d", label, p), Format: units.Seconds, Brief: brief,
			of: of, better: -1, isTime: true, isRare: p == 99, resample: percentile(value, float64(p)/100),
		}
	}
	return []Figure{
		figure(50, key == "ttft", func(r *Run) *float64 { return stats(r).P50 }),
		figure(90, key != "latency", func(r *Run) *float64 { return stats(r).P90 }),
		figure(99, false, func(r *Run) *float64 { return stats(r).P99 }),
	}
}

func one(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
