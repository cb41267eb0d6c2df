// Package summary summarizes the windows of a run folder, warns
// of figures that may mislead, and checks the user's targets.
package summary

import (
	"errors"
	"time"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/metrics"
)

// ByWindow holds one value for each window.
type ByWindow[T any] struct {
	Warmup T `json:"warmup"`
	Steady T `json:"steady"`
	Drain  T `json:"drain"`
}

// Summary is window_summary.json.
type Summary struct {
	// The bounds are the planned ones. A window's WallClockS says how much of it ran.
	RunStartUnix  float64 `json:"run_start_unix"`
	WarmupEndUnix float64 `json:"warmup_end_unix"`
	SteadyEndUnix float64 `json:"steady_end_unix"`
	DrainEndUnix  float64 `json:"drain_end_unix"`
	RunEndUnix    float64 `json:"run_end_unix"`

	ArrivalRate     *float64 `json:"arrival_rate"`
	SessionPoolSize int      `json:"session_pool_size"`
	SessionsArrived int      `json:"sessions_arrived"`
	RNGSeed         int64    `json:"rng_seed"`

	Attempted ByWindow[int] `json:"attempted"`
	Completed ByWindow[int] `json:"completed"`
	Errored   ByWindow[int] `json:"errored"`
	Cancelled ByWindow[int] `json:"cancelled"`
	Skipped   ByWindow[int] `json:"skipped"`

	PrimingErrors int `json:"priming_errors"`

	// Interrupted reports that the run did not reach its end, and Stop why.
	Interrupted bool        `json:"interrupted"`
	Stop        folder.Stop `json:"stop,omitempty"`
	Simulated   bool        `json:"simulated"`
	// TimeScale is the factor on a simulator's times, unless it is 1.
	TimeScale           *float64 `json:"time_scale"`
	OfferedLoadFraction *float64 `json:"offered_load_fraction"`
	// Pace is, for an srr run that reached its end, the steady window's turns
	// over those that the trace's own timing puts there.
	Pace *float64 `json:"pace"`
	// MeanLiveSessions is over the steady window.
	MeanLiveSessions *float64 `json:"mean_live_sessions"`
	PerGPU           *PerGPU  `json:"per_gpu"`

	Warnings []folder.Warning `json:"warnings"`
	// Missed says, in sentences, which of the user's targets were not met.
	Missed  []string                  `json:"targets_missed"`
	Verdict Verdict                   `json:"verdict"`
	Windows ByWindow[metrics.Summary] `json:"windows"`
	// Stages divide the steady window of a run that had --stage.
	Stages []Stage `json:"stages,omitempty"`
	// WorstHour is nil unless the steady window lasted two hours or more.
	WorstHour *Hour `json:"worst_hour"`

	// FirstError is the message of the first request that failed.
	FirstError string `json:"-"`
	// LateS is the p99 of how late the client and the simulator ran, if that got a warning.
	LateS  float64 `json:"-"`
	Doubts Doubts  `json:"-"`

	// evidence is kept from Summarize until Amend.
	evidence *evidence
}

// Successes counts the successes of all windows.
func (s *Summary) Successes() int { return s.Completed.Warmup + s.Completed.Steady + s.Completed.Drain }

// Summarize reads a run folder once and sums it up. It writes nothing. A non-nil
// visit sees every readable record, so that other folds need no second pass.
func Summarize(run *folder.Run, visit func(*metrics.Record)) (*Summary, error) {
	e := evidence{run: run, tally: metrics.Tally{SLO: run.Targets.SLO}}
	var err error
	e.samples, e.unreadableSamples, err = run.Samples()
	if err != nil {
		return nil, err
	}
	stages, hours := newStageTally(run), hourTally{run, map[int]*hourCounts{}}
	for record, err := range run.Records(folder.RecordsFile) {
		if _, badLine := errors.AsType[*files.LineError](err); badLine {
			e.addUnreadable(err)
			continue
		} else if err != nil {
			return nil, err
		}
		e.add(&record)
		stages.add(&record)
		hours.add(&record)
		if visit != nil {
			visit(&record)
		}
	}
	s := e.summary()
	s.Stages, s.WorstHour = stages.stages(s.RunEndUnix), hours.worst(s.Windows.Steady.WallClockS)
	e.tally = metrics.Tally{} // it holds numbers of every record
	if e.usageEvidence(s).newPromptsCached() {
		for _, window := range []*metrics.Summary{&s.Windows.Warmup, &s.Windows.Steady, &s.Windows.Drain} {
			window.PrefixCacheHitRatio = nil
		}
		for i := range s.Stages {
			s.Stages[i].PrefixCacheHitRatio = nil
		}
	}
	s.PerGPU = perGPU(run, s)
	s.conclude()
	return s, nil
}

func (e *evidence) summary() *Summary {
	run := e.run
	s := &Summary{
		SessionPoolSize:     run.Trace.Sessions,
		SessionsArrived:     e.sessionsArrived(),
		RNGSeed:             run.Seed,
		Interrupted:         run.Ending == nil || run.Ending.Interrupted,
		Simulated:           run.Simulated,
		OfferedLoadFraction: run.OfferedLoadFraction,
		FirstError:          e.firstError,
		PrimingErrors:       e.primingErrors(),
		TimeScale:           timeScale(run.TimeScale()),
		evidence:            e,
	}
	if run.Ending != nil {
		s.Stop = run.Ending.Stop
	}
	if run.Command == folder.CommandSRR {
		s.ArrivalRate = new(run.Settings.Rate)
	}
	s.RunEndUnix = e.end()
	s.RunStartUnix = stats.Or(run.RunStartUnix, s.RunEndUnix)
	s.WarmupEndUnix = stats.Or(run.WarmupEndUnix, s.RunEndUnix)
	s.SteadyEndUnix = stats.Or(run.SteadyEndUnix, max(s.WarmupEndUnix, s.RunEndUnix))
	s.DrainEndUnix = stats.Or(run.DrainEndUnix, s.SteadyEndUnix)

	// Rates divide by the part of a window that ran.
	length := func(from, to float64) time.Duration { return folder.Duration(max(0, min(to, s.RunEndUnix)-from)) }
	s.Windows = ByWindow[metrics.Summary]{
		e.tally.Summary(metrics.Warmup, length(s.RunStartUnix, s.WarmupEndUnix)),
		e.tally.Summary(metrics.Steady, length(s.WarmupEndUnix, s.SteadyEndUnix)),
		e.tally.Summary(metrics.Drain, length(s.SteadyEndUnix, s.DrainEndUnix)),
	}
	leaveOut(&s.Windows.Steady, e.cutBySignal)
	if run.Command == folder.CommandReplay {
		steady := &s.Windows.Steady
		steady.TraceSpanS = new(run.Trace.SpanS)
		// Only a replay played to its end can be held against the trace's span.
		if run.Trace.SpanS > 0 && !s.Interrupted && (run.SteadyS == 0 || s.RunEndUnix < s.SteadyEndUnix) {
			steady.Amplification = new(folder.Duration(s.RunEndUnix-s.RunStartUnix).Seconds() / run.Trace.SpanS)
		}
	}

	count := func(of func(metrics.Summary) int) ByWindow[int] {
		return ByWindow[int]{of(s.Windows.Warmup), of(s.Windows.Steady), of(s.Windows.Drain)}
	}
	s.Attempted = count(func(w metrics.Summary) int { return w.RequestCount })
	s.Completed = count(func(w metrics.Summary) int { return w.SuccessCount })
	s.Errored = count(func(w metrics.Summary) int { return w.ErrorCount })
	s.Cancelled = count(func(w metrics.Summary) int { return w.CancelledCount })
	s.Skipped = count(func(w metrics.Summary) int { return w.SkippedCount })

	if !s.Interrupted {
		s.Pace = stats.Ratio(s.Attempted.Steady+s.Skipped.Steady, run.Ending.PlannedTurns)
	}

	s.MeanLiveSessions = e.meanLiveSessions(s)
	return s
}
