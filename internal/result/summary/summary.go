// Package summary reads a run's records and samples once, and works out the
// figures of its windows and the counts that warnings and the verdict rest on.
package summary

import (
	"cmp"
	"errors"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/metrics"
)

// ByWindow holds one value for each window.
type ByWindow[T any] struct {
	Warmup T `json:"warmup"`
	Steady T `json:"steady"`
	Drain  T `json:"drain"`
}

// Figures are the measured part of window_summary.json.
type Figures struct {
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

	OfferedLoadFraction *float64 `json:"offered_load_fraction"`
	// Pace is, for an srr run that reached its end, the steady window's turns
	// over those that the trace's own timing puts there.
	Pace *float64 `json:"pace"`
	// MeanLiveSessions is over the steady window.
	MeanLiveSessions *float64 `json:"mean_live_sessions"`
	PerGPU           *PerGPU  `json:"per_gpu"`

	Windows ByWindow[metrics.Summary] `json:"windows"`
	// Stages divide the steady window of a run that had --stage.
	Stages []Stage `json:"stages,omitempty"`
	// Hours and WorstHour are nil unless the steady window lasted two hours or more, or is a day of --users.
	Hours     []Hour `json:"hours"`
	WorstHour *Hour  `json:"worst_hour"`

	// FirstError is the message of the first request that failed.
	FirstError string `json:"-"`

	attainmentUncut *float64 // of the steady window
}

// Successes counts the successes of all windows.
func (s *Figures) Successes() int { return s.Completed.Warmup + s.Completed.Steady + s.Completed.Drain }

// Facts are a run's figures, and what else its records and samples show.
type Facts struct {
	Run *folder.Run
	Figures
	// Samples are in the order of their times.
	Samples []metrics.Sample

	// SteadyTasks started in the steady window.
	SteadyTasks []metrics.Task

	Answers Answers
	Cache   CacheCounts
	// SchedulingDelayP99 is how late the client ran, and SimLatenessP99 the built-in simulator, in seconds.
	SchedulingDelayP99, SimLatenessP99 float64
	// Basis is that of the run's manifest, under the prompts of the steady window.
	Basis *worker.Basis
	// LongPrompts are beyond those on which it was measured.
	LongPrompts worker.Excess
	// ClientLimitErrors are requests that failed for want of file descriptors or ports.
	ClientLimitErrors int
	RepliesMissing    int

	UnreadableRecords, UnreadableSamples int
	FirstUnreadable                      error
}

// Read sums up a run folder. A non-nil visit gets each readable record before
// it is counted, so that other folds need no second pass.
func Read(run *folder.Run, visit func(*metrics.Record)) (*Facts, error) {
	f := NewFold(run)
	var err error
	f.Samples, f.UnreadableSamples, err = run.Samples()
	if err != nil {
		return nil, err
	}
	for record, err := range run.Records(folder.RecordsFile) {
		if _, badLine := errors.AsType[*files.LineError](err); badLine {
			f.UnreadableRecords++
			f.FirstUnreadable = cmp.Or(f.FirstUnreadable, err)
			continue
		} else if err != nil {
			return nil, err
		}
		if visit != nil {
			visit(&record)
		}
		f.Add(&record)
	}
	// The analysis counts the lines that cannot be read.
	for record := range run.Records(folder.PrimingFile) {
		f.AddPriming(&record)
	}
	return f.Finish(), nil
}

// Throughput is the load that the steady window carried.
type Throughput struct {
	LiveSessions      *float64 `json:"mean_live_sessions"`
	RequestsPerS      *float64 `json:"requests_per_s"`
	InputTokensPerS   *float64 `json:"input_tokens_per_s"`
	OutputTokensPerS  *float64 `json:"output_tokens_per_s"`
	GoodputTokensPerS *float64 `json:"goodput_tokens_per_s"`
}

// Throughput divides the steady window's load among so many GPUs. With 1 it is that of the whole cluster.
func (s *Figures) Throughput(gpus int) Throughput {
	each := func(all *float64) *float64 {
		if all == nil {
			return nil
		}
		return new(*all / float64(gpus))
	}
	w := &s.Windows.Steady
	return Throughput{each(s.MeanLiveSessions), each(w.RequestsPerS), each(w.InputTokensPerS), each(w.OutputTokensPerS), each(w.GoodputTokensPerS)}
}

// PerGPU is the throughput of one of the cluster's GPUs.
type PerGPU struct {
	GPUs int `json:"gpus"`
	Throughput
}
