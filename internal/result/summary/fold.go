package summary

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/metrics"
)

// A Fold gathers Facts. It holds numbers of every record, so it is dropped once they are complete.
type Fold struct {
	*Facts
	windows metrics.Tally
	stages  []*stageTally
	hours   map[int]*hourTally
	cache   cacheTally
	prompts []int // of the steady window, if the run has a Basis

	lastUnix  float64 // of any record or sample
	cutInTime int     // in the steady window
	// showsReuse reports that some prompt's text is known, or that a session has several turns.
	showsReuse bool
}

// NewFold returns the Fold of a run that has started. Until Finish, its Facts have only
// the bounds of the windows, and a steady window without a planned end has no end.
func NewFold(run *folder.Run) *Fold {
	return &Fold{windows: run.Targets.Tally(), stages: newStageTallies(run), hours: map[int]*hourTally{}, Facts: &Facts{
		Run: run, Basis: run.Basis(),
		Figures: Figures{RunStartUnix: stats.Or(run.RunStartUnix, 0), WarmupEndUnix: stats.Or(run.WarmupEndUnix, 0), SteadyEndUnix: stats.Or(run.SteadyEndUnix, math.Inf(1))},
	}}
}

// Finish completes the Facts, once the run has ended.
func (t *Fold) Finish() *Facts {
	slices.SortStableFunc(t.Samples, func(a, b metrics.Sample) int { return cmp.Compare(a.Unix, b.Unix) })
	t.describeRun()
	t.describeWindows()
	t.describeCache()
	t.describeBasis()
	return t.Facts
}

// AddPriming counts a record of priming.
func (t *Fold) AddPriming(r *metrics.Record) {
	countIf(&t.PrimingErrors, r.Status == metrics.StatusError)
}

// Add counts a record. If a signal ends the run, the manifest must say so by now, since that changes what a cancelled request means.
func (t *Fold) Add(r *metrics.Record) {
	t.lastUnix = max(t.lastUnix, stats.Or(r.FinishUnix, r.DueUnix))
	// A warm-start session does not begin at request 0.
	if id, ok := wire.ParseRequestID(r.RequestID); ok && id.Index == 0 && id.Retries == 0 && r.ParentSessionID == nil && !t.Run.IsRealTraffic() {
		t.SessionsArrived++
	}
	countIf(&t.cutInTime, r.Window == metrics.Steady && CutInTime(t.Run.Targets.SLO, r))
	t.showsReuse = t.showsReuse || r.Status == metrics.StatusOK && (!r.UsageOnly || r.TurnID > 1)
	countIf(&t.RepliesMissing, r.ReplyMissing)
	switch r.Status {
	case metrics.StatusOK:
		t.Answers.add(r)
		t.cache.add(r)
	case metrics.StatusError:
		countIf(&t.ClientLimitErrors, stats.Or(r.ErrorKind, "") == metrics.KindClientLimit)
		t.FirstError = cmp.Or(t.FirstError, stats.Or(r.Error, ""))
	}
	t.addPrompt(r)
	t.windows.Add(r)
	t.addToStage(r)
	t.addToHour(r)
}

func (t *Fold) describeRun() {
	run := t.Run
	t.SessionPoolSize, t.RNGSeed, t.OfferedLoadFraction = run.Trace.Sessions, run.Seed, run.OfferedLoadFraction
	for _, sample := range t.Samples {
		// A kill leaves the samples' count up to a second behind that of the records.
		t.SessionsArrived = max(t.SessionsArrived, sample.SessionsArrived)
		t.lastUnix = max(t.lastUnix, sample.Unix)
	}
	t.SchedulingDelayP99 = schedulingDelayP99(t.Samples)
	t.Interrupted = run.Ending == nil || run.Ending.Interrupted
	// A run that was killed ends with its last sign of life.
	t.RunEndUnix = max(t.lastUnix, stats.Or(run.RunStartUnix, 0))
	if run.Ending != nil {
		t.RunEndUnix, t.Stop, t.SimLatenessP99 = run.Ending.Unix, run.Ending.Stop, stats.Or(run.Ending.SimLatenessP99S, 0)
	}
	if run.Command == setup.SRR {
		t.ArrivalRate = new(run.Rate)
	}
	t.RunStartUnix = stats.Or(run.RunStartUnix, t.RunEndUnix)
	t.WarmupEndUnix = stats.Or(run.WarmupEndUnix, t.RunEndUnix)
	t.SteadyEndUnix = stats.Or(run.SteadyEndUnix, max(t.WarmupEndUnix, t.RunEndUnix))
	t.DrainEndUnix = stats.Or(run.DrainEndUnix, t.SteadyEndUnix)
}

func (t *Fold) describeWindows() {
	run := t.Run
	// Rates divide by the part of a window that ran.
	length := func(from, to float64) time.Duration { return folder.Duration(max(0, min(to, t.RunEndUnix)-from)) }
	t.Windows = ByWindow[metrics.Summary]{
		t.windows.Summary(metrics.Warmup, length(t.RunStartUnix, t.WarmupEndUnix)),
		t.windows.Summary(metrics.Steady, length(t.WarmupEndUnix, t.SteadyEndUnix)),
		t.windows.Summary(metrics.Drain, length(t.SteadyEndUnix, t.DrainEndUnix)),
	}
	t.attainmentUncut = leaveOutCut(run, &t.Windows.Steady, t.cutInTime)
	if run.Command == setup.Replay {
		steady := &t.Windows.Steady
		steady.TraceSpanS = new(run.Trace.SpanS)
		// Only a replay played to its end can be held against the trace's span.
		if run.Trace.SpanS > 0 && !t.Interrupted && (run.SteadyS == 0 || t.RunEndUnix < t.SteadyEndUnix) {
			steady.Amplification = new(folder.Duration(t.RunEndUnix-t.RunStartUnix).Seconds() / run.Trace.SpanS)
		}
	}

	count := func(of func(metrics.Summary) int) ByWindow[int] {
		return ByWindow[int]{of(t.Windows.Warmup), of(t.Windows.Steady), of(t.Windows.Drain)}
	}
	t.Attempted = count(func(w metrics.Summary) int { return w.RequestCount })
	t.Completed = count(func(w metrics.Summary) int { return w.SuccessCount })
	t.Errored = count(func(w metrics.Summary) int { return w.ErrorCount })
	t.Cancelled = count(func(w metrics.Summary) int { return w.CancelledCount })
	t.Skipped = count(func(w metrics.Summary) int { return w.SkippedCount })

	if !t.Interrupted {
		t.Pace = stats.Ratio(t.Windows.Steady.Turns()+t.Skipped.Steady, run.Ending.PlannedTurns)
	}

	t.describeTasks()
	t.MeanLiveSessions = t.meanLiveSessions()
	t.Stages, t.Hours = t.describeStages(), t.describeHours()
	t.WorstHour = t.worstHour()
	if run.IsRealTraffic() {
		t.describeTraffic()
	}
	// With only some of a run's shards, the same GPUs served load that is missing here.
	if gpus := run.GPUsUsed(); gpus > 0 && run.Share() >= 1 {
		t.PerGPU = &PerGPU{gpus, t.Throughput(gpus)}
	}
}

// describeTraffic takes out the figures that hold a run against its plan.
func (t *Fold) describeTraffic() {
	steady := &t.Windows.Steady
	steady.DispatchLag, steady.InputLengthError, steady.PlannedOutputShare = metrics.Stats{}, nil, nil
	if !t.showsReuse {
		steady.ExpectedCacheHitRatio = nil
	}
	explain := func(tasks *metrics.Tasks) {
		if tasks != nil {
			tasks.SlowdownUnknown = "real traffic has no other times to be compared with"
		}
	}
	explain(steady.Tasks)
	for _, hour := range t.Hours {
		explain(hour.Tasks)
	}
}

func countIf(counter *int, applies bool) {
	if applies {
		*counter++
	}
}
