package verdict

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/summary"
	"github.com/turnload/turnload/internal/result/warning"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/metrics"
)

const start = 1_700_000_000

// A draft is a run to be written: at first a healthy one of 2 + 10 + 2 s.
type draft struct {
	folder.Manifest
	records []metrics.Record
	samples []metrics.Sample
}

func healthy() *draft {
	d := &draft{Manifest: folder.Manifest{
		FormatVersion: 1, OfferedLoadFraction: new(0.9),
		Setup:  setup.Setup{Command: setup.SRR, WarmupS: 2, SteadyS: 10, DrainS: 2, Settings: setup.Settings{Server: setup.Server{Dialect: "sglang"}}},
		Ending: &folder.Ending{Unix: start + 14},
	}}
	d.Start(time.Unix(start, 0))
	for i := range 100 {
		at := start + 2 + float64(i)/20
		d.records = append(d.records, metrics.Record{
			Window: metrics.Steady, Status: metrics.StatusOK, DueUnix: at, DispatchUnix: new(at + 0.001), FinishUnix: new(at + 0.3), TTFTS: new(0.2),
			InputLength: 1000, RequestedOutputTokens: 5, CachedTokens: new(496), ExpectedCachedTokens: new(500),
		})
	}
	for second := range 15 {
		window := metrics.Windows{Warmup: 2, Steady: 10}.At(time.Duration(second))
		d.samples = append(d.samples, metrics.Sample{Unix: start + float64(second), Window: window, LiveSessions: 50, Beats: 100, SessionsArrived: second})
	}
	return d
}

func (d *draft) all(change func(*metrics.Record)) {
	for i := range d.records {
		change(&d.records[i])
	}
}

func (d *draft) add(status metrics.Status, kind metrics.ErrorKind) {
	d.records = append(d.records, metrics.Record{Window: metrics.Steady, Status: status, ErrorKind: &kind, Error: new("boom")})
}

func writeLines[T any](t *testing.T, path string, rows []T) {
	var text []byte
	for _, row := range rows {
		line, _ := json.Marshal(row)
		text = append(append(text, line...), '\n')
	}
	if err := os.WriteFile(path, text, 0o666); err != nil {
		t.Fatal(err)
	}
}

func (d *draft) summarize(t *testing.T) *Summary {
	return conclude(d.facts(t), &analysis.Analysis{})
}

func (d *draft) facts(t *testing.T) *summary.Facts {
	run := &folder.Run{Dir: t.TempDir(), Manifest: d.Manifest}
	writeLines(t, run.Path(folder.RecordsFile), d.records)
	writeLines(t, run.Path(folder.SamplesFile), d.samples)
	s, err := summary.Read(run, nil)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestWarnings(t *testing.T) {
	lag := func(seconds float64) func(*draft) {
		return func(d *draft) { d.all(func(r *metrics.Record) { r.DispatchUnix = new(r.DueUnix + seconds) }) }
	}
	latePulses := func(count int) func(*draft) {
		return func(d *draft) { d.samples[5].LateBeatsS = slices.Repeat([]float64{0.05}, count) }
	}
	cached := func(tokens *int) func(*draft) {
		return func(d *draft) { d.all(func(r *metrics.Record) { r.CachedTokens = tokens }) }
	}
	ramp := func(liveHalfway int) func(*draft) {
		return func(d *draft) {
			d.Stages = []setup.Stage{{Rate: 1, DurationS: 2}, {Rate: 3, DurationS: 8}}
			d.samples[8].LiveSessions, d.samples[12].LiveSessions = liveHalfway, 150
		}
	}
	for name, c := range map[string]struct {
		change     func(*draft)
		code, says string
	}{
		"healthy":                            {change: func(*draft) {}},
		"lag under a tenth of TTFT":          {change: lag(0.019)},
		"lag over it":                        {lag(0.021), warning.ClientLimited, "21.0 ms late"},
		"lag from the cap":                   {func(d *draft) { lag(1)(d); d.MaxRequestRate = 5 }, warning.ClientLimited, "--max-request-rate"},
		"one hiccup":                         {change: latePulses(9)},
		"over 1% of beats late":              {latePulses(12), warning.ClientLimited, "50.0 ms late"},
		"a stall across the end":             {func(d *draft) { d.samples[12].LateBeatsS = slices.Repeat([]float64{0.5}, 50) }, warning.ClientLimited, "500 ms late"},
		"a stall later in the drain":         {change: func(d *draft) { d.samples[13].LateBeatsS = slices.Repeat([]float64{0.5}, 50) }},
		"a late simulator":                   {func(d *draft) { d.Ending.SimLatenessP99S = new(0.03) }, warning.SimLimited, "30.0 ms"},
		"a cold start":                       {func(d *draft) { d.OfferedLoadFraction = new(0.899) }, warning.WarmupTooShort, "only 89%"},
		"growth within noise":                {change: func(d *draft) { d.samples[12].LiveSessions = 84 }},
		"growth beyond it":                   {func(d *draft) { d.samples[12].LiveSessions = 85 }, warning.NotSteady, "from 50 to 85"},
		"growth that is explained":           {change: func(d *draft) { d.samples[12].LiveSessions, d.ExpectedLiveAtEnd = 85, 1 }},
		"growth in a replay":                 {change: func(d *draft) { d.samples[12].LiveSessions, d.Command = 500, setup.Replay }},
		"a pace within noise":                {change: func(d *draft) { d.Ending.PlannedTurns = 134 }},
		"a slow pace":                        {func(d *draft) { d.Ending.PlannedTurns, d.Rate = 200, 3 }, warning.OffPace, "50% of its planned requests, as 1.5 sessions/s"},
		"a pace that outweighs a cold start": {func(d *draft) { d.Ending.PlannedTurns, d.OfferedLoadFraction = 50, new(0.6) }, warning.OffPace, "look slower"},
		"a cold start that outweighs a pace": {func(d *draft) { d.Ending.PlannedTurns, d.OfferedLoadFraction = 50, new(0.4) }, warning.WarmupTooShort, "looks faster"},
		"a fast pace":                        {func(d *draft) { d.Ending.PlannedTurns = 50 }, warning.OffPace, "look slower"},
		"a pace that growth explains":        {func(d *draft) { d.Ending.PlannedTurns, d.samples[12].LiveSessions = 200, 85 }, warning.NotSteady, "from 50 to 85"},
		"a cut request":                      {func(d *draft) { d.add(metrics.StatusCancelled, "") }, warning.SteadyRequestsCut, "--drain"},
		"one cut in hundreds":                {change: func(d *draft) { d.records = slices.Repeat(d.records, 3); d.add(metrics.StatusCancelled, "") }},
		"one that misses the target": {func(d *draft) {
			d.records, d.Targets = slices.Repeat(d.records, 3), setup.Targets{SLO: metrics.SLO{TTFTS: 1}, Attainment: 0.999}
			d.add(metrics.StatusCancelled, "")
		}, warning.SteadyRequestsCut, "1 request"},
		"growth that the seed explains":       {change: func(d *draft) { d.samples[12].LiveSessions, d.Ending.PlannedGrowth = 85, new(30) }},
		"growth through stages":               {func(d *draft) { d.samples[12].LiveSessions, d.Stages = 85, make([]setup.Stage, 2) }, warning.NotSteady, "quiet stage"},
		"no growth where the seed has a fall": {change: func(d *draft) { d.Ending.PlannedGrowth = new(-40) }},
		"a ramp that levels off":              {change: ramp(150)},
		"a ramp that does not":                {ramp(100), warning.NotSteady, "from 50 to 150"},
		"a failed request":                    {func(d *draft) { d.add(metrics.StatusError, metrics.KindHTTP) }, warning.RequestsFailed, "1 of 101 requests failed"},
		"a skipped turn":                      {func(d *draft) { d.add(metrics.StatusSkipped, "") }, warning.TurnsSkipped, "1 request"},
		"no cached count":                     {cached(nil), warning.CachedTokensMissing, "--enable-cache-report"},
		"a warm cache":                        {cached(new(600)), warning.CachedAboveExpected, "60% of prompt tokens"},
		"a decode worker":                     {cached(new(992)), warning.CachedAboveExpected, "Even new prompts"},
		"one request above expected":          {change: func(d *draft) { d.records[0].CachedTokens = new(1000) }},
		"hits from another shard": {change: func(d *draft) {
			d.all(func(r *metrics.Record) { r.ExpectedCachedTokens, r.SharedPrefixTokens = new(0), 500 })
		}},
		"a reply without ids": {func(d *draft) { d.records[0].ReplyMissing = true }, warning.RepliesNotFed, "1 request"},
		"a short reply":       {func(d *draft) { d.records[0].ActualOutputTokens = new(2) }, warning.LengthsDiffer, "shorter reply"},
		"long prompts":        {func(d *draft) { d.all(func(r *metrics.Record) { r.EffectiveInputLength = new(1060) }) }, warning.LengthsDiffer, "6.0%"},
		"a damaged sample":    {func(d *draft) { d.samples[5].Window = "Steady" }, warning.RecordsUnreadable, "samples.jsonl"},
		"99 successes":        {func(d *draft) { d.records = d.records[1:] }, warning.FewSamples, "only 99"},
	} {
		d := healthy()
		c.change(d)
		s := d.summarize(t)
		if c.code == "" && len(s.Warnings) > 0 || c.code != "" && (len(s.Warnings) != 1 || s.Warnings[0].Code != c.code || !strings.Contains(s.Warnings[0].Message, c.says)) {
			t.Errorf("%s: %v, want %q with %q", name, s.Warnings, c.code, c.says)
		}
		if unknown := s.Windows.Steady.PrefixCacheHitRatio == nil; unknown != (name == "no cached count" || name == "a decode worker") {
			t.Errorf("%s: the hit ratio is unknown: %v", name, unknown)
		}
	}
}

func TestRatesDivideByTheTimeThatRan(t *testing.T) {
	for want, change := range map[string]func(*draft){
		"10 false 14": func(*draft) {},
		"20 true 7": func(d *draft) {
			d.Ending, d.samples = &folder.Ending{Unix: start + 7, Interrupted: true}, d.samples[:8]
		},
		"12.5 true 10": func(d *draft) { // killed
			d.Ending, d.samples = nil, d.samples[:11]
		},
	} {
		d := healthy()
		change(d)
		if s := d.summarize(t); fmt.Sprint(*s.Windows.Steady.RequestsPerS, s.Interrupted, s.SessionsArrived) != want {
			t.Errorf("got %v %v %v, want %s", *s.Windows.Steady.RequestsPerS, s.Interrupted, s.SessionsArrived, want)
		}
	}
}

func TestRequirements(t *testing.T) {
	for condition, want := range map[string]string{
		"ttft_stats_s.p90<0.3": "", " success_count >= 100 ": "", "errors.http=0": "", "requests_per_s!=9": "", "error_count<=0": "",
		"http_errors.429==0": "", "mean_live_sessions<50": "it is 50",
		"ttft_stats_s.p90<0.2": "it is 0.2", "success_count>100": "it is 100", "tpot_stats_s.p50<1": "is null", "slo_attainment>0": "is null",
	} {
		d := healthy()
		d.Targets.Require = []string{condition}
		if missed := strings.Join(d.summarize(t).Missed, ""); CheckTargets(d.Targets) != nil || !strings.HasSuffix(missed, want) || (missed == "") != (want == "") {
			t.Errorf("%s: %q, want %q", condition, missed, want)
		}
	}
	for _, condition := range []string{"ttft_stats_s<1", "errors<1", "http_errors<1", "http_errors.42<1", "interrupted<1", "errors.htp<1", "p90<1", "success_count", "success_count<2s", "success_count<NaN"} {
		if CheckTargets(setup.Targets{Require: []string{condition}}) == nil {
			t.Errorf("%s was accepted", condition)
		}
	}
}

func TestAShardExplainsOnlyItsShareOfTheGrowth(t *testing.T) {
	quarter := setup.Shard{Count: 4}
	for name, c := range map[string]struct {
		shard  *setup.Shard
		merged []setup.Shard
		warns  bool
	}{
		"the whole run": {},
		"one shard":     {shard: &quarter, warns: true},
		"half merged":   {merged: []setup.Shard{quarter, quarter}, warns: true},
		"all merged":    {merged: []setup.Shard{quarter, quarter, quarter, quarter}},
	} {
		d := healthy()
		d.Shard, d.Merged = c.shard, c.merged
		d.ExpectedLiveAtStart, d.ExpectedLiveAtEnd, d.samples[12].LiveSessions = 50, 150, 150
		if got := d.summarize(t).Warned(warning.NotSteady); got != c.warns {
			t.Errorf("%s: warned %t, want %t", name, got, c.warns)
		}
	}
}

func TestPaceCountsEveryTurnThatCameDue(t *testing.T) {
	d := healthy()
	d.add(metrics.StatusError, metrics.KindHTTP)
	d.add(metrics.StatusCancelled, "")
	d.add(metrics.StatusSkipped, "")
	d.records = append(d.records, metrics.Record{Window: metrics.Warmup, Status: metrics.StatusOK})
	d.Ending.PlannedTurns = 206
	if pace := *d.summarize(t).Pace; pace != 0.5 {
		t.Errorf("the pace is %g, want 0.5", pace)
	}
	d.Ending.Interrupted = true
	if pace := d.summarize(t).Pace; pace != nil {
		t.Errorf("an interrupted run has a pace of %g", *pace)
	}
}

func TestLiveSessionsAreThoseOfTheSteadyWindow(t *testing.T) {
	d := healthy()
	d.samples[0].LiveSessions, d.samples[14].LiveSessions, d.samples[5].LiveSessions = 0, 0, 60
	if live := *d.summarize(t).MeanLiveSessions; live != 51 {
		t.Errorf("%g live sessions, want 51", live)
	}
}

func TestAmplificationNeedsAWholeReplay(t *testing.T) {
	d := healthy()
	d.Command, d.Trace.SpanS = setup.Replay, 7
	if got := d.summarize(t).Windows.Steady.Amplification; got != nil {
		t.Errorf("a replay that its duration cut has an amplification of %g", *got)
	}
	d.SteadyS = 0
	d.Start(time.Unix(start, 0))
	if got := *d.summarize(t).Windows.Steady.Amplification; got != 2 {
		t.Errorf("the amplification is %g, want 14 s over 7 s", got)
	}
}

func TestAttainmentMayEqualItsTarget(t *testing.T) {
	d := healthy()
	d.Targets = setup.Targets{SLO: metrics.SLO{TTFTS: 1}, Attainment: 0.99}
	d.records[0].TTFTS = new(2.0)
	if missed := d.summarize(t).Missed; len(missed) > 0 {
		t.Errorf("99 of 100: %v", missed)
	}
	d.records[1].TTFTS = new(2.0)
	if missed := d.summarize(t).Missed; len(missed) != 1 {
		t.Errorf("98 of 100: %v", missed)
	}
}

func TestTheClosingSampleIsNotInTheLiveSessions(t *testing.T) {
	d := healthy()
	d.samples, d.Ending.Unix = d.samples[:5], start+4
	d.samples[4].LiveSessions = 0
	if live := *d.summarize(t).MeanLiveSessions; live != 50 {
		t.Errorf("%g live sessions, want 50", live)
	}
}
