package summary

import (
	"math"
	"slices"
	"sort"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/metrics"
)

// A Stage describes the turns that began during one --stage.
type Stage struct {
	Rate float64 `json:"rate"`
	metrics.Summary
	// AfterSurge reports that the rate has just fallen to that of the first stage, or below.
	AfterSurge bool `json:"after_surge"`
	// RecoveryS is then the time until TTFT is as in the first stage, and nil
	// if the stage does not show that.
	RecoveryS *float64 `json:"recovery_s"`

	attainmentUncut *float64
}

// A stageTally gathers the steady requests that left during one stage.
type stageTally struct {
	rate, fromUnix, lengthS float64
	tally                   metrics.Tally
	requests                []TimedRequest
	cutInTime               int
}

func newStageTallies(run *folder.Run) (tallies []*stageTally) {
	from := stats.Or(run.WarmupEndUnix, math.Inf(1))
	for _, stage := range run.Stages {
		tallies = append(tallies, &stageTally{rate: stage.Rate, fromUnix: from, lengthS: stage.DurationS, tally: metrics.Tally{SLO: run.Targets.SLO}})
		from += stage.DurationS
	}
	return tallies
}

func (t *Fold) addToStage(r *metrics.Record) {
	if len(t.stages) == 0 || r.Window != metrics.Steady {
		return
	}
	at := r.TurnStartUnix()
	stage := t.stageAt(at)
	stage.tally.Add(r)
	countIf(&stage.cutInTime, CutInTime(t.Run.Targets.SLO, r))
	switch {
	case r.Retried || cutBySignal(t.Run, r):
	case r.Status == metrics.StatusError || (r.Status == metrics.StatusCancelled && r.TTFTS == nil):
		stage.requests = append(stage.requests, TimedRequest{at - stage.fromUnix, math.Inf(1)})
	case r.TTFTS != nil:
		stage.requests = append(stage.requests, TimedRequest{at - stage.fromUnix, *r.TurnTTFTS()})
	}
}

func (t *Fold) stageAt(unix float64) *stageTally {
	return t.stages[sort.Search(len(t.stages)-1, func(i int) bool { return unix < t.stages[i+1].fromUnix })]
}

func (t *Fold) describeStages() (stages []Stage) {
	for i, s := range t.stages {
		length := folder.Duration(min(s.lengthS, max(0, t.RunEndUnix-s.fromUnix)))
		stage := Stage{Rate: s.rate, Summary: s.tally.Summary(metrics.Steady, length)}
		// A task goes on beyond the stage in which it starts.
		stage.Tasks = t.windows.SummarizeTasks(slices.DeleteFunc(slices.Clone(t.SteadyTasks), func(task metrics.Task) bool { return t.stageAt(task.StartUnix) != s }))
		t.explainSlowdown(stage.Tasks)
		stage.attainmentUncut = leaveOutCut(t.Run, &stage.Summary, s.cutInTime)
		stage.AfterSurge = i > 0 && s.rate <= t.stages[0].rate && t.stages[i-1].rate > t.stages[0].rate
		if stage.AfterSurge && stages[0].SuccessCount >= FewestCalm && stages[0].TTFT.P90 != nil {
			stage.RecoveryS = Recovery(s.requests, *stages[0].TTFT.P90)
		}
		stages = append(stages, stage)
	}
	return stages
}

// WorstStage returns the index of the worst stage. It reports false unless several had requests.
func (s *Figures) WorstStage(targets setup.Targets) (worst int, ok bool) {
	var most []float64
	used := 0
	for i, stage := range s.Stages {
		if stage.RequestCount == 0 {
			continue
		}
		used++
		if bad := severity(targets, LowerAttainment(&stage.Summary), stage.TTFT); slices.Compare(bad, most) > 0 {
			worst, most = i, bad
		}
	}
	return worst, used > 1
}
