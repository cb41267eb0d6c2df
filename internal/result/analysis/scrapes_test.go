package analysis_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/verdict"
	"github.com/turnload/turnload/internal/result/warning"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/testing/testrun"
	"github.com/turnload/turnload/metrics"
)

func writeScrapes(t *testing.T, run *folder.Run, rows ...schema.ScrapeRow) {
	testrun.Write(t, run.Path(folder.ScrapesFile), slices.Values(rows))
}

// everySecond returns the scrapes of a URL through a run of so many seconds.
func everySecond(url string, seconds int, edit func(second float64, row *schema.ScrapeRow)) []schema.ScrapeRow {
	var rows []schema.ScrapeRow
	for second := range seconds + 1 {
		row := schema.ScrapeRow{Unix: testrun.Start + float64(second), URL: url + "/metrics"}
		edit(float64(second), &row)
		rows = append(rows, row)
	}
	return rows
}

func wantFinding(t *testing.T, a *verdict.Analysis, text string) {
	t.Helper()
	if !strings.Contains(strings.Join(a.Findings, " "), text) {
		t.Errorf("no %q in %q", text, a.Findings)
	}
}

// steadily returns four first turns a second for 20 s.
func steadily(worker string, ttft float64) []turn {
	var turns []turn
	for i := range 80 {
		turns = append(turns, turn{Session: i, Worker: worker, At: float64(i) / 4, TTFT: ttft})
	}
	return turns
}

func TestRanksBehindOneURL(t *testing.T) {
	turns := []turn{{Session: 1, Worker: "http://w"}, {Worker: "http://w", TTFT: 0.1}, {Turn: 1, At: 1, TTFT: 0.1, Worker: "http://w", Input: 1500, Expected: 1011}}
	ranked := func(records []metrics.Record) *folder.Run {
		run := testrun.New(t, 10, records)
		writeScrapes(t, run, everySecond("http://w", 10, func(_ float64, row *schema.ScrapeRow) {
			row.Ranks = []schema.Rank{{Rank: 0}, {Rank: 1}}
		})...)
		return run
	}
	wantRanks := func(t *testing.T, run *folder.Run) {
		a := analyze(t, run, analysis.Inputs{})
		if a.Reuse.LostMoved != 1011 || len(a.Workers) != 2 || a.Workers[1].Name != "http://w rank 1" || *a.Workers[1].Rank != 1 {
			t.Errorf("%+v on %+v", a.Reuse.Tokens, a.Workers)
		}
		wantFinding(t, a, "routing among the server's data-parallel ranks")
	}
	ranks := []int{1, 0, 1}

	t.Run("unknown", func(t *testing.T) {
		a := analyze(t, ranked(testrun.Records(turns...)), analysis.Inputs{})
		if a.Reuse.LostUnattributed != 1011 {
			t.Errorf("got %+v", a.Reuse.Tokens)
		}
		wantFinding(t, a, "routing among the ranks cannot be told from eviction")
	})
	t.Run("by the answers", func(t *testing.T) {
		records := testrun.Records(turns...)
		for i := range records {
			records[i].RoutedRank = &ranks[i]
		}
		wantRanks(t, ranked(records))
	})
	t.Run("by the breakdown", func(t *testing.T) {
		run := ranked(testrun.Records(turns...))
		var rows []schema.BreakdownRow
		for i, turn := range turns {
			rows = append(rows, schema.BreakdownRow{RequestID: turn.ID(), ChosenURL: "http://w", ChosenRank: &ranks[i]})
		}
		testrun.Write(t, run.Path(folder.BreakdownFile), slices.Values(rows))
		wantRanks(t, run)
	})
	t.Run("by step logs, one of them rotated", func(t *testing.T) {
		run := ranked(testrun.Records(turns...))
		for i, name := range []string{"engine_0_rank1.old.jsonl", "engine_0_rank0.jsonl", "engine_0_rank1.jsonl"} {
			step := schema.Step{Unix: testrun.Start + turns[i].At, Requests: []schema.Scheduled{{ID: turns[i].ID(), Phase: schema.PhasePrefill}}}
			testrun.Write(t, run.Path(name), slices.Values([]schema.Step{step}))
		}
		wantRanks(t, run)
	})
}

func TestASplitClusterIsKnownByItsScrapes(t *testing.T) {
	// The decode worker reports the prefill's hit, which lacks the previous reply.
	run := testrun.New(t, 10, testrun.Records(turn{Output: 200}, turn{Turn: 1, At: 5, Input: 1500, Expected: 1200, Cached: 992}))
	var rows []schema.ScrapeRow
	for _, role := range []string{schema.Prefill, schema.Decode} {
		rows = append(rows, everySecond(role, 10, func(second float64, row *schema.ScrapeRow) {
			row.Role, row.Hits, row.Queries = role, new(99.2*second), new(250*second)
		})...)
	}
	writeScrapes(t, run, rows...)
	a := analyze(t, run, analysis.Inputs{})
	if !a.Disaggregated || *a.CacheSource != analysis.FromUsage || a.Reuse.Lost() != 208 || a.Reuse.LostReplies != 208 {
		t.Errorf("split %t, by %s: %+v", a.Disaggregated, *a.CacheSource, a.Reuse)
	}
	wantFinding(t, a, "each reply is made on a decode worker")
}

func TestCountersStandInForUsage(t *testing.T) {
	records := testrun.Records(steadily("", 0.1)...)
	for i := range records {
		records[i].CachedTokens = nil
	}
	run := testrun.New(t, 20, records, func(m *folder.Manifest) {
		m.Targets.Require = []string{"prefix_cache_hit_ratio>0.7", "hits_by_tier.host<0.5"}
	})
	writeScrapes(t, run, everySecond("w", 20, func(second float64, row *schema.ScrapeRow) {
		row.Queries, row.Hits, row.HostHits = new(4000*second), new(3120*second), new(2400*second)
		row.Simulated, row.TimeScale = true, 0.5
	})...)
	a, s := explain(t, run)
	wantNear(t, "hit ratio", a.HitRatio, 0.78)
	wantNear(t, "hits on the GPU", &a.HitsByTier.GPU, 0.18)
	if !strings.Contains(s.Warnings[0].Message, "78.0%") || len(s.Missed) != 1 || !strings.HasSuffix(s.Missed[0], "it is 0.6") {
		t.Errorf("warnings %v; missed %q", s.Warnings, s.Missed)
	}
	if labels := s.Labels(); !slices.Equal(labels, []string{"simulated", "times scaled by 0.5"}) {
		t.Errorf("labelled %q", labels)
	}
}

func TestOnlyFiguresOfTheAnalysisCanBeRequired(t *testing.T) {
	for condition, valid := range map[string]bool{
		"hotspot_index<2": true, "reuse.lost_moved==0": true, "first_token.queue_s<1": true, "slow_requests.causes.unknown<5": true,
		"logs.steps.dropped_rows==0": true, "per_gpu.output_tokens_per_s>100": true,
		"hotspot<2": false, "reuse<1": false, "findings<1": false,
	} {
		if err := verdict.CheckTargets(setup.Targets{Require: []string{condition}}); (err == nil) != valid {
			t.Errorf("%s: %v", condition, err)
		}
	}
	run := testrun.New(t, 20, testrun.Records(steadily("", 0.1)...), func(m *folder.Manifest) {
		m.Targets.Require = []string{"hotspot_index<2", "first_token.queue_s<1"}
	})
	if _, s := explain(t, run); len(s.Missed) != 2 {
		t.Errorf("null figures met their targets: %q", s.Missed)
	}
}

func TestARelayedPageGivesNoFigure(t *testing.T) {
	run := testrun.New(t, 20, testrun.Records(steadily("", 0.1)...))
	writeScrapes(t, run, everySecond("router", 20, func(second float64, row *schema.ScrapeRow) {
		row.Queries = new(second * float64(1000+500*(int(second)%2)))
		row.TTFT = &schema.Timing{Sum: second, Count: 4 * second}
	})...)
	if a, s := explain(t, run); !s.Warned(warning.ScrapeRelayed) || a.FirstToken != nil || a.Workers != nil {
		t.Errorf("warnings %v, with %+v", s.Warnings, a.FirstToken)
	}
}

func TestAnEndpointThatShowsOneOfItsWorkersGivesNoFigure(t *testing.T) {
	for perSecond, relayed := range map[float64]bool{2: true, 4: false, 9: false} {
		run := testrun.New(t, 20, testrun.Records(steadily("", 0.1)...))
		writeScrapes(t, run, everySecond("http://router", 20, func(second float64, row *schema.ScrapeRow) {
			row.TTFT = &schema.Timing{Sum: second, Count: perSecond * second}
		})...)
		if _, s := explain(t, run); s.Warned(warning.ScrapeRelayed) != relayed {
			t.Errorf("with %g of 4 first tokens a second: %v", perSecond, s.Warnings)
		}
	}
}

func TestTheSlowestBehindAGatewayAreBlamedByTheEnginesOwnTime(t *testing.T) {
	// Every tenth request takes 3 s. The others take 0.25 s, of which the engine sees 0.05.
	for inside, want := range map[float64]analysis.Cause{0.05: analysis.OutsideEngine, 0.325: analysis.Queue} {
		turns := steadily("http://w/v1", 0.25)
		for i := 0; i < len(turns); i += 10 {
			turns[i].TTFT = 3
		}
		run := testrun.New(t, 20, testrun.Records(turns...), testrun.SLO(metrics.SLO{TTFTS: 1}))
		writeScrapes(t, run, everySecond("http://w", 20, func(second float64, row *schema.ScrapeRow) {
			row.TTFT, row.Waiting = &schema.Timing{Sum: inside * 4 * second, Count: 4 * second}, new(1.0)
		})...)
		if causes := analyze(t, run, analysis.Inputs{}).SlowRequests.Causes; causes[want] < 7 {
			t.Errorf("with a mean of %g s in the engine: %v", inside, causes)
		}
	}
}

func TestScrapesFarApartShowNoTimeOutsideTheEngine(t *testing.T) {
	turns := steadily("http://w/v1", 0.05)
	turns[2].TTFT = 10
	run := testrun.New(t, 30, testrun.Records(turns...), testrun.SLO(metrics.SLO{TTFTS: 1}))
	rows := everySecond("http://w", 30, func(second float64, row *schema.ScrapeRow) {
		row.TTFT = new(schema.Timing)
		for _, turn := range turns {
			if turn.At+turn.TTFT <= second {
				row.TTFT.Sum, row.TTFT.Count = row.TTFT.Sum+turn.TTFT, row.TTFT.Count+1
			}
		}
	})
	writeScrapes(t, run, rows[0], rows[10], rows[30])
	if slow := analyze(t, run, analysis.Inputs{}).SlowRequests; slow.Count != 1 || slow.Causes[analysis.OutsideEngine] != 0 {
		t.Errorf("%d are slow: %v", slow.Count, slow.Causes)
	}
}

func TestHistogramsShowTimeOutsideTheEngine(t *testing.T) {
	scrapes := func(perSecond float64) []schema.ScrapeRow {
		return everySecond("w", 23, func(second float64, row *schema.ScrapeRow) {
			count := perSecond * min(max(second-2, 0), 20)
			row.Waiting = new(0.0)
			row.TTFT, row.Queue, row.Prefill = &schema.Timing{Sum: 0.19 * count, Count: count}, &schema.Timing{Sum: 0.01 * count, Count: count}, &schema.Timing{Sum: 0.15 * count, Count: count}
		})
	}
	run := testrun.New(t, 23, testrun.Records(steadily("w", 2.1)...), testrun.SLO(metrics.SLO{TTFTS: 1}))
	writeScrapes(t, run, scrapes(4)...)
	a := analyze(t, run, analysis.Inputs{})
	wantNear(t, "before the engine", &a.FirstToken.BeforeEngineS, 1.91)
	wantNear(t, "queue", a.FirstToken.QueueS, 0.01)
	wantNear(t, "prefill", a.FirstToken.PrefillS, 0.15)
	wantNear(t, "the rest", a.FirstToken.OtherS, 0.03)
	if a.SlowRequests.Causes[analysis.OutsideEngine] != 80 {
		t.Errorf("causes: %v", a.SlowRequests.Causes)
	}
	wantFinding(t, a, "look at the gateway")

	writeScrapes(t, run, scrapes(9)...)
	if a := analyze(t, run, analysis.Inputs{}); a.FirstToken != nil || !strings.Contains(a.FirstTokenUnknown, "other clients") {
		t.Errorf("with another client's requests: %+v, %q", a.FirstToken, a.FirstTokenUnknown)
	}
}

func TestASumThatIsRoundedDownIsNoRestart(t *testing.T) {
	run := testrun.New(t, 30, testrun.Records(steadily("w", 0.5)...))
	writeScrapes(t, run, everySecond("w", 30, func(second float64, row *schema.ScrapeRow) {
		count := 4 * min(second, 20)
		row.TTFT = &schema.Timing{Sum: 0.1 * count, Count: count}
		if second == 25 {
			row.TTFT.Sum = math.Nextafter(row.TTFT.Sum, 0)
		}
	})...)
	wantNear(t, "before the engine", &analyze(t, run, analysis.Inputs{}).FirstToken.BeforeEngineS, 0.4)
}

func TestScrapesTellAQueueFromAPoolWithoutRoom(t *testing.T) {
	for name, c := range map[string]struct {
		worker string
		row    schema.ScrapeRow
		want   analysis.Cause
	}{
		"room to spare": {"w", schema.ScrapeRow{Figures: schema.Figures{Waiting: new(5.0), KVUsage: new(0.6), PoolTokens: new(100_000.0)}}, analysis.Queue},
		"no room for the next prompt": {
			"w", schema.ScrapeRow{Figures: schema.Figures{Waiting: new(5.0), KVUsage: new(0.6), PoolTokens: new(2000.0)}}, analysis.FullPool},
		"a router's queue":    {"", schema.ScrapeRow{Router: true, Figures: schema.Figures{Waiting: new(62.0)}}, analysis.Queue},
		"only itself at that": {"", schema.ScrapeRow{Router: true, Figures: schema.Figures{Waiting: new(1.0)}}, analysis.Unknown},
	} {
		turns := steadily(c.worker, 0.05)
		for i := 20; i < len(turns); i++ {
			turns[i].TTFT = 3
		}
		run := testrun.New(t, 25, testrun.Records(turns...), testrun.SLO(metrics.SLO{TTFTS: 1}))
		writeScrapes(t, run, everySecond("w", 25, func(_ float64, row *schema.ScrapeRow) { row.Router, row.Figures = c.row.Router, c.row.Figures })...)
		if causes := analyze(t, run, analysis.Inputs{}).SlowRequests.Causes; causes[c.want] != 60 {
			t.Errorf("%s: %v", name, causes)
		}
	}
}

func TestLogsOfOtherRunsDoNotCount(t *testing.T) {
	own := turn{At: 1, TTFT: 0.1}
	records := testrun.Records(own)
	// The router gave the request a name of its own.
	records[0].ResponseID = "cmpl-___prefill_addr_p___decode_addr_d_c57e"
	step := func(at float64, id string) schema.Step {
		return schema.Step{Unix: testrun.Start + at, Requests: []schema.Scheduled{{ID: id, Phase: schema.PhasePrefill}}}
	}
	run := testrun.New(t, 10, records)
	testrun.Write(t, run.Path("engine_0.jsonl"), slices.Values([]schema.Step{
		step(-100, "earlier"), step(-100, own.ID()), {Unix: testrun.Start - 90, DoneUnix: testrun.Start - 80, DroppedRows: 1000},
		step(1.05, records[0].ResponseID+"-0-8f3a1c2d"), {Unix: testrun.Start + 2, DoneUnix: testrun.Start + 3, DroppedRows: 7},
		step(5, "another client's"), step(100, "later"),
	}))
	testrun.Write(t, run.Path(folder.BreakdownFile), slices.Values([]schema.BreakdownRow{
		{RequestID: own.ID(), ChosenURL: "now", DecidedAt: testrun.Start + 1}, {RequestID: own.ID(), ChosenURL: "later", DecidedAt: testrun.Start + 100},
	}))
	a := analyze(t, run, analysis.Inputs{})
	if got, want := fmt.Sprint(*a.Logs.Steps, *a.Logs.Breakdown), fmt.Sprint(analysis.Log{Rows: 2, Unjoined: 1, OutsideRun: 4, Dropped: 7}, analysis.Log{Rows: 1, OutsideRun: 1}); got != want || a.Workers[0].Name != "now" {
		t.Errorf("got %s, want %s; on %s", got, want, a.Workers[0].Name)
	}
}
