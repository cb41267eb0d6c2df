package verdict

import (
	"slices"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/warning"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/metrics"
)

func TestAPassNeedsEvidence(t *testing.T) {
	keep := func(count int) func(*draft) { return func(d *draft) { d.records = d.records[:count] } }
	require := func(condition string, failures int) func(*draft) {
		return func(d *draft) {
			d.Targets = setup.Targets{Require: []string{condition}}
			for range failures {
				d.add(metrics.StatusError, metrics.KindTimeout)
			}
		}
	}
	warned := func(code string) func(*draft) { return func(d *draft) { d.Warnings = []folder.Warning{{Code: code}} } }
	skip := func(asked bool) func(*draft) {
		return func(d *draft) {
			d.SkipOverlong = asked
			for range 25 {
				d.add(metrics.StatusSkipped, "")
			}
		}
	}
	drawn := func(rate float64) func(*draft) {
		return func(d *draft) {
			d.Ending.PlannedTurns, d.Rate, d.Trace = 100, rate, setup.Trace{Sessions: 1, Requests: 10}
		}
	}
	startedLate := func(seconds float64) func(*draft) {
		return func(d *draft) {
			warned(warning.StartedLate)(d)
			d.records[0].DueUnix -= seconds
		}
	}
	merged := func(simulator []string) func(*draft) {
		return func(d *draft) {
			d.Merged, d.Simulator = []setup.Shard{{Count: 2}, {Index: 1, Count: 2}}, simulator
		}
	}
	for name, c := range map[string]struct {
		change func(*draft)
		// doubt is "" for a run that passes.
		doubt string
	}{
		"22 requests":              {keep(22), ""},
		"21 requests":              {keep(21), "had 21 requests, and it takes 22"},
		"a target of 99%":          {func(d *draft) { d.Targets.Attainment = 0.99 }, "it takes 230"},
		"a target of all requests": {func(d *draft) { d.Targets.Attainment = 1 }, ""},
		"a p95":                    {require("ttft_stats_s.p95<1", 0), ""},
		"a p99":                    {require("ttft_stats_s.p99<1", 0), "it takes 230 to show ttft_stats_s.p99"},
		"a p99 by its whole path":  {require("windows.steady.ttft_stats_s.p99<1", 0), "it takes 230"},
		"a p90 with few failures":  {require("ttft_stats_s.p90<1", 11), ""},
		"a p90 with many":          {require("ttft_stats_s.p90<1", 12), "leaves out the 12 of 112"},
		"a maximum with one":       {require("ttft_stats_s.max<1", 1), "leaves out the 1 of 101"},
		"a count of few requests":  {func(d *draft) { require("error_count==0", 0)(d); keep(3)(d) }, ""},
		"a cold start":             {func(d *draft) { d.OfferedLoadFraction = new(0.09) }, "carried 9% of its load; use --warm-start"},
		"a slow pace":              {func(d *draft) { d.Ending.PlannedTurns = 200 }, "carried 50% of its load"},
		"a fast pace":              {func(d *draft) { d.Ending.PlannedTurns = 50 }, ""},
		"a growing backlog":        {func(d *draft) { d.samples[12].LiveSessions = 99 }, "kept growing"},
		"a usual draw":             {drawn(1.5), ""},
		"a quiet draw":             {drawn(4), "25% of the requests that the rate brings"},
		"skipped turns":            {skip(false), "only 80% of the turns"},
		"skipped as asked":         {skip(true), ""},
		"empty slots":              {warned(warning.ConcurrencyNotReached), "--duration"},
		"missing shards":           {warned(warning.ShardsIncomplete), "merged by force"},
		"shards of one server":     {merged(nil), ""},
		"a simulator each":         {merged([]string{}), "a simulator of its own"},
		"a start just late":        {startedLate(0.5), ""},
		"a start far too late":     {startedLate(2), "2.00 s after --start-at"},
		"short replies":            {func(d *draft) { d.all(func(r *metrics.Record) { r.ActualOutputTokens = new(2) }) }, "generated 40%"},
		"cut prompts":              {func(d *draft) { d.all(func(r *metrics.Record) { r.EffectiveInputLength = new(500) }) }, "counted 50%"},
	} {
		d := healthy()
		d.Targets = setup.Targets{SLO: metrics.SLO{TTFTS: 1}, Attainment: 0.9}
		c.change(d)
		s := d.summarize(t)
		want := Inconclusive
		if c.doubt == "" {
			want = Passed
		}
		if shortfall := s.Shortfall(d.Targets); s.Verdict.State != want || !strings.Contains(shortfall, c.doubt) || (shortfall == "") != (want == Passed) {
			t.Errorf("%s: %+v; the shortfall is %q", name, s.Verdict, shortfall)
		}
	}
}

func TestAnEmptyWindowPassesNoTarget(t *testing.T) {
	d := healthy()
	d.Targets.Require = []string{"error_count==0"}
	d.all(func(r *metrics.Record) { r.Window = metrics.Warmup })
	if got := d.summarize(t).Shortfall(d.Targets); got != "no request was sent in the steady window" {
		t.Errorf("the shortfall is %q", got)
	}
}

func TestAStoppedClientGivesNoVerdict(t *testing.T) {
	for _, targets := range []setup.Targets{{SLO: metrics.SLO{TTFTS: 60}, Attainment: 0.9}, {Require: []string{"requests_per_s>15"}}} {
		d := healthy()
		d.Command, d.Targets = setup.Replay, targets
		d.all(func(r *metrics.Record) { r.KernelTimed = true })
		d.samples[8].Beats = 400
		for beat := range 400 { // 4 s
			d.samples[8].LateBeatsS = append(d.samples[8].LateBeatsS, float64(beat+1)/100)
		}
		s := d.summarize(t)
		if s.Verdict.State != Inconclusive || !strings.Contains(s.Verdict.Text, "the rates are wrong") || !strings.Contains(s.Warnings[0].Message, "tokens/s and goodput are wrong") {
			t.Errorf("%+v, with %v", s.Verdict, s.Warnings)
		}
	}
}

func TestALongTTFTDoesNotHideADistortedITL(t *testing.T) {
	for condition, want := range map[string]State{"itl_stats_s.p50<0.01": Inconclusive, "itl_stats_s.p50<0.5": Passed} {
		d := healthy()
		d.Targets.Require = []string{condition}
		d.samples[5].LateBeatsS = slices.Repeat([]float64{0.08}, 50)
		// Tokens that are 20 ms apart are read four at a time.
		d.all(func(r *metrics.Record) {
			r.TTFTS, r.TPOTS, r.KernelTimed, r.MergedReads, r.ITLMicros = new(5.0), new(0.02), true, 1, [][2]int64{{0, 3}, {80_000, 1}}
		})
		if s := d.summarize(t); s.Verdict.State != want || !s.Warned(warning.ClientLimited) || !strings.Contains(s.Warnings[0].Message, "distorts their ITL") {
			t.Errorf("%s: %+v, with %v", condition, s.Verdict, s.Warnings)
		}
	}
}

func TestAShortDrainIsNoMissOfTheServer(t *testing.T) {
	for _, c := range []struct {
		ttft    float64
		require []string
		want    State
	}{{0.2, nil, Inconclusive}, {1.5, nil, Missed}, {0.2, []string{"cancelled_count==0"}, Missed}} {
		d := healthy()
		d.Targets = setup.Targets{SLO: metrics.SLO{TTFTS: 1}, Attainment: 0.9, Require: c.require}
		for i := range 20 {
			r := &d.records[i]
			r.Status, r.TTFTS, r.LatencyS = metrics.StatusCancelled, &c.ttft, new(2.0)
		}
		if got := d.summarize(t).Verdict; got.State != c.want || strings.Contains(got.Text, "longer --drain") != (c.want == Inconclusive) {
			t.Errorf("%+v: %+v", c, got)
		}
	}
}

func TestAShortDrainExcusesOnlyTheStageThatItCut(t *testing.T) {
	for slowInFirstStage, want := range map[int]State{5: Inconclusive, 6: Missed} {
		d := healthy()
		d.Targets = setup.Targets{SLO: metrics.SLO{TTFTS: 1}, Attainment: 0.9}
		// Each stage has 50 requests, and the drain cuts the last 8.
		d.Stages = []setup.Stage{{Rate: 1, DurationS: 2.5}, {Rate: 1, DurationS: 7.5}}
		for i := range slowInFirstStage {
			d.records[i].TTFTS = new(2.0)
		}
		for i := 92; i < 100; i++ {
			d.records[i].Status, d.records[i].LatencyS = metrics.StatusCancelled, new(0.5)
		}
		if s := d.summarize(t); s.Verdict.State != want || s.Doubts.Has(ShortDrain) != (want == Inconclusive) {
			t.Errorf("%d slow requests: %+v, with the doubts %v", slowInFirstStage, s.Verdict, s.Doubts)
		}
	}
}
