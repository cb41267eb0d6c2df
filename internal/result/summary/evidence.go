package summary

import (
	"math"
	"slices"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/metrics"
)

// evidence is what one pass over a run folder gathers for the summary and its warnings.
type evidence struct {
	run     *folder.Run
	samples []metrics.Sample
	tally   metrics.Tally
	// cache covers the steady successes but for impossibleCounts, and countedCache those with a count of cached tokens.
	cache, countedCache cacheEvidence
	impossibleCounts    int
	cachedAbovePrompt   bool
	answers             answerEvidence
	explained           Explained
	// onTime holds the summary as it may have been without lateness, by the seconds that each time was shifted.
	onTime map[float64]*Summary

	lastUnix          float64
	firstTurns        int
	repliesMissing    int
	longPrompts       share // beyond those of the engine profile
	clientLimits      int
	cutBySignal       int // in the steady window
	firstError        string
	unreadable        int
	unreadableSamples int
	firstBadLine      error
}

func (e *evidence) add(r *metrics.Record) {
	e.lastUnix = max(e.lastUnix, stats.Or(r.FinishUnix, r.DueUnix))
	// A warm-start session does not begin at request 0.
	if id, ok := wire.ParseRequestID(r.RequestID); ok && id.Index == 0 && r.ParentSessionID == nil {
		e.firstTurns++
	}
	if r.Window == metrics.Steady && cutBySignal(e.run, r) {
		e.cutBySignal++
	}
	if r.ReplyMissing {
		e.repliesMissing++
	}
	switch r.Status {
	case metrics.StatusOK:
		e.answers.add(r)
		if r.Window == metrics.Steady && r.CachedKnown(false) {
			e.cache.add(r)
		} else if r.Window == metrics.Steady {
			e.impossibleCounts++
		}
		if r.Window == metrics.Steady && r.CachedTokens != nil {
			e.countedCache.add(r)
			e.cachedAbovePrompt = e.cachedAbovePrompt || *r.CachedTokens > r.InputTokens()
		}
	case metrics.StatusError:
		if stats.Or(r.ErrorKind, "") == metrics.KindClientLimit {
			e.clientLimits++
		}
		if e.firstError == "" {
			e.firstError = stats.Or(r.Error, "")
		}
	}
	e.addPrompt(r)
	e.tally.Add(r)
}

// primingErrors counts the priming requests that failed.
func (e *evidence) primingErrors() int {
	count := 0
	// The analysis accounts for the lines that cannot be read.
	for record := range e.run.Records(folder.PrimingFile) {
		if record.Status == metrics.StatusError {
			count++
		}
	}
	return count
}

func (e *evidence) addUnreadable(err error) {
	e.unreadable++
	if e.firstBadLine == nil {
		e.firstBadLine = err
	}
}

// end returns when the run ended; for a killed one, its last sign of life.
func (e *evidence) end() float64 {
	if e.run.Ending != nil {
		return e.run.Ending.Unix
	}
	end := max(e.lastUnix, stats.Or(e.run.RunStartUnix, 0))
	for _, sample := range e.samples {
		end = max(end, sample.Unix)
	}
	return end
}

// sessionsArrived takes the samples' count, which a kill leaves up to a second
// behind the records.
func (e *evidence) sessionsArrived() int {
	arrived := e.firstTurns
	for _, sample := range e.samples {
		arrived = max(arrived, sample.SessionsArrived)
	}
	return arrived
}

// SteadyBeats returns the lateness of the steady window's late pulses, and the
// number of all. A sample covers the time since the one before, so the first of
// the drain holds the window's end, and any stall that lasted beyond it.
func SteadyBeats(samples []metrics.Sample) (late []float64, pulses int) {
	for _, sample := range samples {
		if sample.Window != metrics.Warmup {
			late, pulses = append(late, sample.LateBeatsS...), pulses+sample.Beats
		}
		if sample.Window == metrics.Drain {
			break
		}
	}
	return late, pulses
}

// schedulingDelayP99 is over the pulses of the steady window. A pulse that was
// not late enough to be listed counts as on time.
func (e *evidence) schedulingDelayP99() float64 {
	late, pulses := SteadyBeats(e.samples)
	rank := 0.99*float64(pulses-1) - float64(pulses-len(late))
	if len(late) == 0 || rank < 0 {
		return 0
	}
	slices.Sort(late)
	return stats.Quantile(late, rank/math.Max(1, float64(len(late)-1)))
}

// liveNear returns the live sessions in the sample closest to a time.
func (e *evidence) liveNear(unix float64) int {
	return slices.MinFunc(e.samples, func(a, b metrics.Sample) int {
		return int(1000 * (math.Abs(a.Unix-unix) - math.Abs(b.Unix-unix)))
	}).LiveSessions
}

// meanLiveSessions returns the steady window's mean. For a folder of the first
// release, which has no sum of the sessions' lives, it is the mean of the samples.
func (e *evidence) meanLiveSessions(s *Summary) *float64 {
	if count := len(e.samples); count > 0 {
		last := e.samples[count-1] // the run may have been killed after it
		if lasted := min(last.Unix, s.SteadyEndUnix) - s.WarmupEndUnix; last.SteadySessionS > 0 && lasted > 0 {
			return new(last.SteadySessionS / lasted)
		}
	}
	var live []float64
	for _, sample := range e.samples {
		// The closing sample is of no second of the run: every session has ended.
		if sample.Window == metrics.Steady && (e.run.Ending == nil || sample.Unix < e.run.Ending.Unix) {
			live = append(live, float64(sample.LiveSessions))
		}
	}
	return metrics.Describe(live).Mean
}
