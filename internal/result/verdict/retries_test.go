package verdict

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/result/warning"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/metrics"
)

// failFirst gives every turn a failed attempt where it began, and moves its success so many seconds on.
func (d *draft) failFirst(backoffS float64) *draft {
	for i, turn := range slices.Clone(d.records) {
		turn.Status, turn.Error, turn.TTFTS, turn.Attempt, turn.Retried = metrics.StatusError, new("busy"), nil, 1, true
		d.records = append(d.records, turn)
		retry := &d.records[i]
		retry.DueUnix, retry.DispatchUnix = turn.DueUnix+backoffS, new(*turn.DispatchUnix+backoffS)
		retry.Attempt, retry.SinceFirstAttemptS = 2, backoffS
	}
	return d
}

func TestARetriedTurnCountsOnceWhereItBegan(t *testing.T) {
	// The stages last an hour, so the last retries of the first leave in the second.
	d := staged(3600, ttfts(90, 0.5, 10), ttfts(100, 0.5, 0)).failFirst(100)
	d.Targets.SLO.TTFTS, d.Ending.PlannedTurns = 101, 200
	s := d.summarize(t)
	stage, hour := s.Stages[0], s.Hours[0]
	const want = "200 100 100 0.9 100.5"
	if got := fmt.Sprint(stage.RequestCount, stage.ErrorCount, stage.RetryCount, *stage.SLOAttainment, *stage.TTFT.P50); got != want {
		t.Errorf("the first stage has %s, want %s", got, want)
	}
	if got := fmt.Sprint(hour.RequestCount, hour.ErrorCount, hour.RetryCount, *hour.SLOAttainment, *hour.TTFT.P50); got != want {
		t.Errorf("the first hour has %s, want %s", got, want)
	}
	if *s.Pace != 1 || *s.Parts()[0].AttainmentUncut != 0.95 {
		t.Errorf("the pace is %v and the attainment %v, want 1 and 0.95", *s.Pace, *s.Parts()[0].AttainmentUncut)
	}
}

func TestVerdictsOnRetriedTurns(t *testing.T) {
	for name, c := range map[string]struct {
		turns   int
		require string
		state   State
		says    string
	}{
		"a pass tells of its failures":  {100, "ttft_stats_s.p90<1", Passed, "100 of 200 steady requests succeeded, and with retries 100 of 100 turns."},
		"the back-off is in the TTFT":   {100, "ttft_stats_s.p90<0.6", Missed, "it is 0.7"},
		"errors count attempts":         {100, "error_count==0", Missed, "it is 100"},
		"retries can be limited":        {100, "retry_count<5", Missed, "it is 100"},
		"attempts are no larger sample": {15, "ttft_stats_s.p90<1", Inconclusive, "had 15 turns"},
	} {
		d := healthy()
		d.records, d.Targets = d.records[:c.turns], setup.Targets{Require: []string{c.require}}
		if err := CheckTargets(d.Targets); err != nil {
			t.Error(err)
		}
		if got := d.failFirst(0.5).summarize(t).Verdict; got.State != c.state || !strings.Contains(got.Text, c.says) {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestAMissedSLOIsAShareOfTurns(t *testing.T) {
	d := healthy()
	d.Targets = setup.Targets{SLO: metrics.SLO{TTFTS: 1}, Attainment: 0.9}
	d.failFirst(0.5)
	for i := range 20 {
		d.records[i].SinceFirstAttemptS = 0.9
	}
	if got := d.summarize(t).Verdict; got.State != Missed || !strings.Contains(got.Text, "80.0% of turns met the SLO") {
		t.Errorf("got %+v", got)
	}
}

func TestFailuresThatRetriesMadeUpForDoNotExcuseALateClient(t *testing.T) {
	d := healthy().failFirst(0.5)
	d.records = append(d.records, d.records[100:]...) // two failures for each success
	d.samples[5].LateBeatsS = slices.Repeat([]float64{0.5}, 50)
	if s := d.summarize(t); !s.Warned(warning.ClientLimited) || !s.Warned(warning.RequestsFailed) {
		t.Errorf("got %v", s.Warnings)
	}
}

func TestHitsOnAFailedAttemptsPrefillAreNotBlamedOnAWarmCache(t *testing.T) {
	for retried, want := range map[int]string{100: "Retries hit what", 90: "Retries hit what", 10: "--salt"} {
		d := healthy()
		d.all(func(r *metrics.Record) { r.CachedTokens = new(900) })
		untouched := slices.Clone(d.records[retried:])
		d.records = d.records[:retried]
		d.all(func(r *metrics.Record) { r.CachedTokens = new(999) })
		d.failFirst(0.5)
		d.records = append(d.records, untouched...)
		if s := d.summarize(t); !strings.Contains(fmt.Sprint(s.Warnings), want) || s.Windows.Steady.PrefixCacheHitRatio == nil {
			t.Errorf("%d retried: %v, and the hit ratio %v", retried, s.Warnings, s.Windows.Steady.PrefixCacheHitRatio)
		}
	}
}
