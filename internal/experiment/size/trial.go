package size

import (
	"math"

	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/sizing"
	"github.com/turnload/turnload/internal/result/verdict"
	"github.com/turnload/turnload/internal/result/warning"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/metrics"
)

// steepness is the usual power of the load by which the share of misses grows.
const steepness = 3

const keptGrowing = "live sessions kept growing"

// A trial is what is kept of one virtual run.
type trial struct {
	Requests tally `json:"requests"`
	Tasks    tally `json:"tasks"`
	// Pace is its requests over those that the trace's own timing would have brought.
	Pace float64 `json:"pace"`
	// Failure, if any, says why the whole window counts as missed.
	Failure      string       `json:"failure,omitempty"`
	WorkersUsed  int          `json:"workers_used"`
	Limit        sizing.Limit `json:"limit"`
	InputTokens  int64        `json:"input_tokens"`
	CachedTokens int64        `json:"cached_tokens"`
}

// A tally counts turns or tasks, and those of them that missed their target.
type tally struct {
	All    float64 `json:"all"`
	Missed float64 `json:"missed"`
}

func trialOf(r *verdict.Result) trial {
	steady, targets := &r.Summary.Windows.Steady, r.Run.Targets
	turns, tasks := float64(steady.Turns()), stats.Or(steady.Tasks, metrics.Tasks{})
	t := trial{Requests: tally{turns, turns - float64(steady.SuccessCount)}, Limit: limitOf(r.Analysis.Analysis)}
	if steady.SLOAttainment != nil {
		t.Requests.Missed = turns * (1 - *steady.SLOAttainment)
	}
	if targets.JudgesTasks() {
		// A task that the run's end cut while it was behind would have missed.
		judged, behind := float64(tasks.JudgedCount), float64(tasks.CutBehindCount)
		t.Tasks = tally{judged + behind, judged*(1-stats.Or(tasks.Attainment, 1)) + behind}
	}
	t.Pace, t.Failure = stats.Or(r.Summary.Pace, 1), failureOf(r)
	if !r.Run.Disaggregated() { // there the other pool may be the one that is short
		t.WorkersUsed = r.WorkersUsed()
	}
	if reuse := r.Analysis.Reuse; reuse != nil {
		t.InputTokens, t.CachedTokens = reuse.Total(), reuse.CachedOwn+reuse.CachedShared
	}
	return t
}

// inTheLongRun returns what a tally of the trial stands for.
func (t *trial) inTheLongRun(counted tally) tally {
	if t.Failure != "" {
		return tally{max(1, counted.All), max(1, counted.All)}
	} else if counted.Missed > 0 && t.Pace < 1 {
		// Sessions that a slow cluster holds up send less, until more of them are live.
		counted.Missed = min(counted.All, counted.Missed*math.Pow(t.Pace, -steepness))
	}
	return counted
}

func failureOf(r *verdict.Result) string {
	switch s := r.Summary; {
	case s.Stop == folder.StopGaveUp:
		return "too many requests failed"
	case len(s.Unmet) > 0:
		return s.Unmet[0]
	case s.Warned(warning.NotSteady):
		return keptGrowing
	}
	return ""
}

// limitOf goes by the causes of the slow requests. Prefills hold up others, so a cache is
// the limit if what it lost is most of their tokens, or the cause of most of the waits for them.
func limitOf(a *analysis.Analysis) sizing.Limit {
	causes := a.SlowRequests.Causes
	prefill := causes[analysis.LostCache] + causes[analysis.LargeInput] + causes[analysis.Queue] + causes[analysis.PrefillInterference]
	pool, decode := causes[analysis.FullPool], causes[analysis.LargeContext]
	switch most := max(prefill, pool, decode); {
	case most == 0:
		return sizing.UnknownLimit
	case most == pool:
		return sizing.PoolLimit
	case most == decode:
		return sizing.DecodeLimit
	case a.Reuse == nil || a.Reuse.Lost()-a.Reuse.LostReplies < a.Reuse.New && 2*causes[analysis.LostCache] < prefill:
		return sizing.PrefillLimit
	case a.Reuse.LostMoved-a.Reuse.LostReplies > a.Reuse.LostEvicted:
		return sizing.RoutingLimit
	}
	return sizing.CacheLimit
}
