package verdict_test

import (
	"testing"

	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/verdict"
	"github.com/turnload/turnload/internal/result/warning"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/testing/testrun"
	"github.com/turnload/turnload/metrics"
)

func TestLatenessCountsOnlyNearATarget(t *testing.T) {
	var turns []testrun.Turn
	for i := range 200 {
		turns = append(turns, testrun.Turn{Session: i, At: float64(i) / 2, TTFT: 0.3})
	}
	records := testrun.Records(turns...)
	for i := range records {
		records[i].FirstAnswerS, records[i].ITLMicros = records[i].TTFTS, [][2]int64{{0, 9}, {100_000, 1}}
	}
	// Every request has a TTFT of 300 ms and ten gaps of 10 ms on average, and 42 ms of that may be lateness.
	for name, c := range map[string]struct {
		targets setup.Targets
		want    bool
	}{
		"far within the SLO":        {setup.Targets{SLO: metrics.SLO{TTFTS: 5, TPOTS: 0.05}}, false},
		"just within its TTFT":      {setup.Targets{SLO: metrics.SLO{TTFTS: 0.31}}, false},
		"just within its TPOT":      {setup.Targets{SLO: metrics.SLO{TPOTS: 0.012}}, true},
		"just beyond it":            {setup.Targets{SLO: metrics.SLO{TTFTS: 0.28}}, true},
		"far beyond it":             {setup.Targets{SLO: metrics.SLO{TTFTS: 0.2}}, false},
		"just beyond a condition":   {setup.Targets{Require: []string{"ttft_stats_s.p90<0.28"}}, true},
		"and beyond one on a count": {setup.Targets{Require: []string{"ttft_stats_s.p90<0.28", "success_count>999"}}, false},
		"just beyond one on ITL":    {setup.Targets{Require: []string{"itl_stats_s.p99<0.09"}}, true},
		"far beyond that":           {setup.Targets{Require: []string{"itl_stats_s.p99<0.05"}}, false},
		"just beyond the answer's":  {setup.Targets{Require: []string{"first_answer_stats_s.p90<0.28"}}, true},
		"the user distrusts it":     {setup.Targets{SLO: metrics.SLO{TTFTS: 5}, FailOn: []string{warning.SimLimited}}, true},
	} {
		run := testrun.New(t, 100, records, func(m *folder.Manifest) {
			m.Targets, m.Ending.SimLatenessP99S = c.targets, new(0.042)
			m.Targets.Attainment = 0.9
		})
		result, err := verdict.Read(run, analysis.Inputs{})
		if err != nil {
			t.Fatal(err)
		}
		s := result.Summary
		if !s.Warned(warning.SimLimited) {
			t.Fatalf("%s: the warnings are %v", name, s.Warnings)
		}
		if s.Doubts.Has(verdict.Lateness) != c.want || (s.Verdict.State == verdict.Inconclusive) != c.want {
			t.Errorf("%s: %v, %+v", name, s.Doubts, s.Verdict)
		}
	}
}
