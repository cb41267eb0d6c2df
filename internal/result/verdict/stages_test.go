package verdict

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/metrics"
)

func TestStagesHaveTheirOwnFiguresAndATimeToRecover(t *testing.T) {
	// Requests leave at 20 a second. The surge is from 2 s to 5 s, and every twentieth request is a stray.
	for slowUntil, want := range map[float64]float64{5: 0, 7: 2, 9.8: -1} {
		d := healthy()
		d.Stages = []setup.Stage{{Rate: 1, DurationS: 2}, {Rate: 9, DurationS: 3}, {Rate: 1, DurationS: 5}}
		d.records = nil
		for i := range 200 {
			at, ttft := float64(i)/20, 0.2
			if slow := at >= 2 && at < slowUntil; slow != (i%20 == 9 && at >= 2) {
				ttft = 3
			}
			d.records = append(d.records, metrics.Record{Window: metrics.Steady, Status: metrics.StatusOK, DispatchUnix: new(start + 2 + at), TTFTS: &ttft})
		}
		stages := d.summarize(t).Stages
		var got []string
		for _, s := range stages {
			got = append(got, fmt.Sprint(s.Rate, s.RequestCount, *s.RequestsPerS, s.AfterSurge))
		}
		if fmt.Sprint(got) != "[1 40 20 false 9 60 20 false 1 100 20 true]" || *stages[1].TTFT.P50 != 3 {
			t.Errorf("the stages are %v", got)
		}
		if got := stats.Or(stages[2].RecoveryS, -1); got != want {
			t.Errorf("slow until %v s: recovery takes %v s, want %v", slowUntil, got, want)
		}
	}
}

// staged returns a run of one stage for each list of TTFTs, whose requests are evenly spread.
func staged(stageS float64, ttfts ...[]float64) *draft {
	d := healthy()
	d.Targets = setup.Targets{SLO: metrics.SLO{TTFTS: 1}, Attainment: 0.9}
	d.records, d.SteadyS = nil, stageS*float64(len(ttfts))
	d.Start(time.Unix(start, 0))
	d.Ending.Unix = *d.DrainEndUnix
	for i, stage := range ttfts {
		d.Stages = append(d.Stages, setup.Stage{Rate: float64(i + 1), DurationS: stageS})
		for j, ttft := range stage {
			at := start + 2 + stageS*(float64(i)+float64(j)/float64(len(stage)))
			d.records = append(d.records, metrics.Record{Window: metrics.Steady, Status: metrics.StatusOK, DueUnix: at, DispatchUnix: &at, TTFTS: &ttft, LatencyS: &ttft})
		}
	}
	return d
}

// ttfts returns so many of one TTFT, and then so many that miss the SLO.
func ttfts(count int, seconds float64, misses int) []float64 {
	return append(slices.Repeat([]float64{seconds}, count), slices.Repeat([]float64{9}, misses)...)
}

func TestTargetsHoldForEachStage(t *testing.T) {
	for name, c := range map[string]struct {
		last    []float64
		require string
		state   State
		says    string
	}{
		"a calm peak":                 {ttfts(100, 0.5, 0), "ttft_stats_s.p90<1", Passed, ""},
		"a failed peak":               {ttfts(76, 0.5, 24), "", Missed, "76.0% of requests met the SLO in stage 2 (2 sessions/s)"},
		"a peak beyond a condition":   {ttfts(100, 0.5, 0), "ttft_stats_s.p90<0.3", Missed, "it is 0.5 in stage 2"},
		"a count is of the whole run": {ttfts(100, 0.5, 0), "success_count>1000", Passed, ""},
		"a peak too short to tell":    {ttfts(21, 0.5, 0), "", Inconclusive, "stage 2 (2 sessions/s) had 21 requests"},
		"an empty peak":               {nil, "", Inconclusive, "stage 2 (2 sessions/s) had 0 requests"},
	} {
		d := staged(5, ttfts(1000, 0.1, 0), c.last)
		d.Targets.Require = strings.Fields(c.require)
		if v := d.summarize(t).Verdict; v.State != c.state || !strings.Contains(v.Text, c.says) {
			t.Errorf("%s: %+v", name, v)
		}
	}
	d := staged(5, ttfts(1000, 0.1, 0), ttfts(3, 0.1, 0))
	d.Settings.Stages[1].Rate = 0
	if v := d.summarize(t).Verdict; v.State != Passed {
		t.Errorf("a stage without arrivals: %+v", v)
	}
}

func TestAStrayMissDoesNotMakeTheWorstStage(t *testing.T) {
	for want, last := range map[int][]float64{1: ttfts(99, 0.1, 1), 2: ttfts(85, 0.1, 15)} {
		d := staged(5, ttfts(100, 0.1, 0), ttfts(100, 0.5, 0), last)
		if got, ok := d.summarize(t).WorstStage(d.Targets); got != want || !ok {
			t.Errorf("the worst stage has index %d, want %d", got, want)
		}
	}
}

func TestALongRunNamesItsWorstHour(t *testing.T) {
	d := staged(3600, ttfts(500, 0.1, 0), ttfts(0, 0, 3), ttfts(76, 0.1, 24), ttfts(500, 0.9, 0))
	d.Stages = nil
	s := d.summarize(t)
	if hour := s.WorstHour; hour.FromS != 7200 || hour.RequestCount != 100 || *hour.SLOAttainment != 0.76 || *hour.TTFT.P90 != 9 {
		t.Errorf("the worst hour is %+v", hour)
	}
	if s.Verdict.State != Passed || !strings.Contains(s.Verdict.Text, "but in hour 3 only 76.0%") {
		t.Errorf("got %+v", s.Verdict)
	}
	if hour := staged(3600, ttfts(100, 0.1, 0)).summarize(t).WorstHour; hour != nil {
		t.Errorf("a run of one hour has a worst one: %+v", hour)
	}
}
