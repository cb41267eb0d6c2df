package summary

import (
	"math"
	"slices"
	"sort"
	"strconv"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/metrics"
)

// A Stage describes the requests that left during one --stage.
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

// A stageTally sorts the steady window's requests into its stages.
type stageTally struct {
	run     *folder.Run
	planned []folder.Stage
	// bounds holds the Unix time at which each stage starts, and then the end of the last.
	bounds    []float64
	tally     metrics.Tally
	requests  [][]TimedRequest
	cutInTime []int
}

func newStageTally(run *folder.Run) *stageTally {
	t := &stageTally{run: run, planned: run.Settings.Stages, tally: metrics.Tally{SLO: run.Targets.SLO}, bounds: []float64{stats.Or(run.WarmupEndUnix, math.Inf(1))}}
	for i, stage := range t.planned {
		t.bounds = append(t.bounds, t.bounds[i]+stage.DurationS)
	}
	t.requests, t.cutInTime = make([][]TimedRequest, len(t.planned)), make([]int, len(t.planned))
	return t
}

func (t *stageTally) add(r *metrics.Record) {
	if len(t.planned) == 0 || r.Window != metrics.Steady {
		return
	}
	at := stats.Or(r.DispatchUnix, r.DueUnix)
	i := sort.Search(len(t.planned)-1, func(i int) bool { return at < t.bounds[i+1] })
	staged := *r
	staged.Window = metrics.Window(strconv.Itoa(i))
	t.tally.Add(&staged)
	if CutInTime(t.run.Targets.SLO, r) {
		t.cutInTime[i]++
	}
	switch {
	case cutBySignal(t.run, r):
	case r.Status == metrics.StatusError || (r.Status == metrics.StatusCancelled && r.TTFTS == nil):
		t.requests[i] = append(t.requests[i], TimedRequest{at - t.bounds[i], math.Inf(1)})
	case r.TTFTS != nil:
		t.requests[i] = append(t.requests[i], TimedRequest{at - t.bounds[i], *r.TTFTS})
	}
}

// stages describes each stage of a run that ended at some time.
func (t *stageTally) stages(endUnix float64) (stages []Stage) {
	for i, planned := range t.planned {
		length := folder.Duration(min(planned.DurationS, max(0, endUnix-t.bounds[i])))
		stage := Stage{Rate: planned.Rate, Summary: t.tally.Summary(metrics.Window(strconv.Itoa(i)), length)}
		stage.attainmentUncut = leaveOutCut(t.run, &stage.Summary, t.cutInTime[i])
		stage.AfterSurge = i > 0 && planned.Rate <= t.planned[0].Rate && t.planned[i-1].Rate > t.planned[0].Rate
		if stage.AfterSurge && stages[0].SuccessCount >= FewestCalm && stages[0].TTFT.P90 != nil {
			stage.RecoveryS = Recovery(t.requests[i], *stages[0].TTFT.P90)
		}
		stages = append(stages, stage)
	}
	return stages
}

// WorstStage returns the index of the worst stage. It reports false unless several had requests.
func (s *Figures) WorstStage(targets folder.Targets) (worst int, ok bool) {
	var most []float64
	used := 0
	for i, stage := range s.Stages {
		if stage.RequestCount == 0 {
			continue
		}
		used++
		if bad := badness(targets, stage.SLOAttainment, stage.TTFT); slices.Compare(bad, most) > 0 {
			worst, most = i, bad
		}
	}
	return worst, used > 1
}
