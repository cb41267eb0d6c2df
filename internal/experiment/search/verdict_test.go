package search

import (
	"context"
	"testing"

	"github.com/turnload/turnload/internal/load/session"
	"github.com/turnload/turnload/internal/result/capacity"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/verdict"
	"github.com/turnload/turnload/internal/result/warning"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/metrics"
)

func TestVerdicts(t *testing.T) {
	for name, c := range map[string]struct {
		warning       string
		missed        []string
		empty, late   bool
		lost, retries int
		err           error
		doubts        verdict.Doubts
		tasks         *metrics.Tasks
		want          capacity.Verdict
	}{
		"all is well":                 {warning: warning.FewSamples, want: "pass"},
		"one request in ten fails":    {lost: 1, want: "pass"},
		"two in ten do":               {lost: 2, want: "fail"},
		"unless they are sent again":  {retries: 5, want: "pass"},
		"and fail again":              {retries: 5, lost: 2, want: "fail"},
		"a target is missed":          {missed: []string{"too slow"}, want: "fail"},
		"sessions pile up":            {warning: warning.NotSteady, want: "fail"},
		"it is plainly lost":          {err: errLost, want: "fail"},
		"the client is the limit":     {warning: warning.ClientLimited, late: true, want: "none"},
		"and so the trial is lost":    {warning: warning.ClientLimited, late: true, missed: []string{"too slow"}, err: errLost, want: "none"},
		"it lags, but by too little":  {warning: warning.ClientLimited, want: "pass"},
		"too many errors stop it":     {err: session.ErrErrorRate, want: "fail"},
		"the simulator is late":       {warning: warning.SimLimited, late: true, want: "none"},
		"it is interrupted":           {err: context.Canceled, want: "none"},
		"too few requests to show it": {doubts: verdict.Doubts{verdict.SmallSample: "too few"}, want: "none"},
		"but enough to miss":          {doubts: verdict.Doubts{verdict.SmallSample: "too few"}, missed: []string{"too slow"}, want: "fail"},
		"one task in five misses":     {doubts: verdict.Doubts{verdict.SmallSample: "too few"}, missed: []string{"tasks"}, tasks: &metrics.Tasks{JudgedCount: 5, Attainment: new(0.8)}, want: "none"},
		"three in five do":            {doubts: verdict.Doubts{verdict.SmallSample: "too few"}, missed: []string{"tasks"}, tasks: &metrics.Tasks{JudgedCount: 5, Attainment: new(0.4)}, want: "fail"},
		"slow tasks are cut":          {doubts: verdict.Doubts{verdict.SmallSample: "too few", verdict.CutTasks: "cut"}, want: "fail"},
		"replies are cut short":       {doubts: verdict.Doubts{verdict.ShortLengths: "short"}, want: "none"},
		"nothing was sent":            {empty: true, missed: []string{"no request"}, want: "none"},
	} {
		s := &verdict.Summary{Warnings: []folder.Warning{{Code: c.warning}}, Missed: c.missed, Doubts: c.doubts}
		if c.doubts != nil && c.missed == nil {
			s.Verdict.State = verdict.Inconclusive
		}
		s.Windows.Steady.Tasks = c.tasks
		if c.late {
			s.Doubts = verdict.Doubts{verdict.Lateness: "late"}
		}
		if !c.empty {
			s.Attempted.Steady, s.Completed.Steady = 10+c.retries, 10-c.lost
			s.Windows.Steady.RequestCount, s.Windows.Steady.RetryCount = s.Attempted.Steady, c.retries
		}
		if got, reason, _ := verdictOf(s, 0.9, endingOf(c.err)); got != c.want {
			t.Errorf("%s: %s (%s), want %s", name, got, reason, c.want)
		}
	}
}

func TestATrialIsLostOnlyWhenNoLaterSuccessCouldSaveIt(t *testing.T) {
	w := lossWatch{targets: setup.Targets{SLO: metrics.SLO{LatencyS: 1}, Attainment: 0.75}, expected: 400}
	for range 1000 {
		if w.check(&metrics.Record{Window: metrics.Warmup, Status: metrics.StatusError}) != nil {
			t.Fatal("misses in the warmup lost the trial")
		}
		if w.check(&metrics.Record{Window: metrics.Steady, Status: metrics.StatusError, Retried: true}) != nil {
			t.Fatal("turns that may yet succeed lost the trial")
		}
	}
	for misses := 1; misses <= 101; misses++ {
		if lost := w.check(&metrics.Record{Window: metrics.Steady, Status: metrics.StatusOK, LatencyS: new(2.0)}) != nil; lost != (misses == 101) {
			t.Fatalf("after %d misses of 400 requests, lost is %v", misses, lost)
		}
	}
}

func TestCarriedRateCountsEveryTurn(t *testing.T) {
	window := &metrics.Summary{RequestCount: 620, RetryCount: 30, SuccessCount: 500, SkippedCount: 10, WallClockS: 30}
	if got := carriedRate(window, 8); got == nil || *got != 2.5 {
		t.Errorf("600 turns in 30 s, at 8 a session, stand for %v sessions/s, want 2.5", got)
	}
	if got := carriedRate(&metrics.Summary{}, 8); got != nil {
		t.Errorf("a window that never began stands for %v sessions/s", *got)
	}
}
