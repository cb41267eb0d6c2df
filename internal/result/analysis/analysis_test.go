package analysis_test

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/verdict"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/testing/testrun"
	"github.com/turnload/turnload/metrics"
)

type turn = testrun.Turn

func read(t *testing.T, dir *folder.Run, in analysis.Inputs) *verdict.Result {
	t.Helper()
	result, err := verdict.Read(dir, in)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func analyze(t *testing.T, dir *folder.Run, in analysis.Inputs) *verdict.Analysis {
	t.Helper()
	return read(t, dir, in).Analysis
}

func explain(t *testing.T, dir *folder.Run) (*verdict.Analysis, *verdict.Summary) {
	t.Helper()
	result := read(t, dir, analysis.Inputs{})
	return result.Analysis, result.Summary
}

func analyzeTurns(t *testing.T, turns ...turn) *verdict.Analysis {
	t.Helper()
	return analyze(t, testrun.New(t, 1000, testrun.Records(turns...)), analysis.Inputs{})
}

func wantNear(t *testing.T, name string, got *float64, want float64) {
	t.Helper()
	if got == nil {
		t.Errorf("%s is null, want %g", name, want)
	} else if math.Abs(*got-want) > 1e-6 {
		t.Errorf("%s = %g, want %g", name, *got, want)
	}
}

func TestSequentiality(t *testing.T) {
	// Each turn takes 1 s. The records are out of order, as those of merged shards are.
	a := analyzeTurns(t,
		turn{Session: 0, Turn: 1, At: 1, TTFT: 0.9}, turn{Session: 0, Turn: 0, At: 0, TTFT: 0.9},
		turn{Session: 1, Turn: 0, At: 0, TTFT: 0.9}, turn{Session: 1, Turn: 1, At: 0.999, TTFT: 0.9},
		turn{Session: 2, Turn: 0, At: 0.5, TTFT: 0.9},
	)
	if want := (analysis.Sequentiality{Sessions: 3, Violations: 1}); a.Sequentiality != want {
		t.Errorf("got %+v, want %+v", a.Sequentiality, want)
	}
	if !strings.Contains(a.Findings[0], "not closed-loop") {
		t.Errorf("the first finding is %q", a.Findings[0])
	}
}

func TestWorkersAndHotspot(t *testing.T) {
	records := testrun.Records(
		turn{Session: 0, Worker: "a", TTFT: 1},
		turn{Session: 1, Worker: "b", TTFT: 2},
		turn{Session: 2, Worker: "c", TTFT: 4},
		turn{Session: 3, Worker: "d", TTFT: 0, Cached: 500, Expected: 600},
		turn{Session: 4, Worker: "d", TTFT: 10},
		turn{Session: 5, Worker: "d"},
		turn{Session: 6, Worker: "a", TTFT: 100},
	)
	testrun.Fail(&records[5], "boom")
	records[6].Window = metrics.Warmup
	a := analyze(t, testrun.New(t, 1000, records), analysis.Inputs{})
	// The p90s are 1, 2, 4 and 9, and their median is 3.
	wantNear(t, "hotspot index", a.HotspotIndex, 3)
	d := a.Workers[3]
	if d.Name != "d" || d.RequestCount != 3 || d.SuccessCount != 2 || d.ErrorCount != 1 || d.TotalInputTokens != 2000 || d.TotalOutputTokens != 22 {
		t.Errorf("worker d: %+v", d)
	}
	wantNear(t, "d's share of the requests", d.RequestShare, 0.5)
	wantNear(t, "d's share of the prefill", d.PrefillShare, 1500.0/4500)
	wantNear(t, "d's hit ratio", d.HitRatio, 0.25)
	wantNear(t, "d's expected hit ratio", d.ExpectedHitRatio, 0.3)
}

func TestEndpointIsTheWorkerOnlyAmongSeveral(t *testing.T) {
	records := testrun.Records(turn{Session: 0, TTFT: 1}, turn{Session: 1, TTFT: 3})
	if a := analyze(t, testrun.New(t, 10, records), analysis.Inputs{}); a.Workers != nil || a.HotspotIndex != nil {
		t.Errorf("one endpoint may be a router, but got workers %+v", a.Workers)
	}
	records[1].EndpointURL = "http://other"
	two := func(m *folder.Manifest) { m.Endpoints = []string{"http://router", "http://other"} }
	wantNear(t, "hotspot index", analyze(t, testrun.New(t, 10, records, two), analysis.Inputs{}).HotspotIndex, 1.5)
}

func TestSlowestShareIsNotJustLongReplies(t *testing.T) {
	var turns []turn
	for i := range 40 {
		turns = append(turns, turn{Session: i, At: float64(20 * i), TTFT: 0.1})
	}
	turns[3].Output = 1000
	turns[7].TTFT = 2
	turns[9].TPOT = 0.11
	slow := analyzeTurns(t, turns...).SlowRequests
	var ids []string
	for _, r := range slow.Requests {
		ids = append(ids, r.RequestID)
	}
	if want := []string{turns[7].ID(), turns[9].ID()}; !slices.Equal(ids, want) || slow.Causes[analysis.Unknown] != 2 {
		t.Errorf("got %v with causes %v, want %v of unknown cause", ids, slow.Causes, want)
	}
}

func TestAServerThatIsSlowForAllGetsNoCause(t *testing.T) {
	var turns []turn
	for i := range 100 {
		turns = append(turns, turn{Session: i, Worker: "a", At: float64(i) / 10, TTFT: 1, Input: 100 + 100*i})
	}
	a := analyze(t, testrun.New(t, 20, testrun.Records(turns...), testrun.SLO(metrics.SLO{TTFTS: 0.5})), analysis.Inputs{})
	if got := a.SlowRequests.Causes[analysis.Unknown]; got != 100 {
		t.Errorf("causes: %v", a.SlowRequests.Causes)
	}
}

func TestCausesFromSamplesAndScrapes(t *testing.T) {
	var turns []turn
	var samples []metrics.Sample
	var scrapes []schema.ScrapeRow
	for i := range 100 {
		turns = append(turns, turn{Session: i, At: float64(i), TTFT: 0.05})
		samples = append(samples, metrics.Sample{Unix: float64(testrun.Start + i + 1), Window: metrics.Steady, SchedulingDelayS: 0.009})
		scrapes = append(scrapes, schema.ScrapeRow{Unix: testrun.Start + float64(i) + 0.3, Figures: schema.Figures{Waiting: new(0.0), KVUsage: new(0.5)}})
	}
	want := make(map[string]analysis.Cause)
	slow := func(i int, cause analysis.Cause) { turns[i].TTFT, want[turns[i].ID()] = 0.6, cause }
	slow(10, analysis.ClientLag)
	samples[10].SchedulingDelayS = 0.5
	slow(20, analysis.Queue)
	scrapes[20].Waiting = new(3.0)
	// A stall in the same second takes nothing from a cause that explains all.
	slow(30, analysis.FullPool)
	scrapes[30].Waiting, scrapes[30].KVUsage, samples[30].SchedulingDelayS = new(3.0), new(0.97), 0.9
	slow(40, analysis.Unknown)
	samples[42].SchedulingDelayS, scrapes[42].Waiting = 0.5, new(3.0)

	run := testrun.New(t, 100, testrun.Records(turns...), testrun.SLO(metrics.SLO{TTFTS: 0.1}))
	testrun.Write(t, run.Path(folder.SamplesFile), slices.Values(samples))
	testrun.Write(t, run.Path(folder.ScrapesFile), slices.Values(scrapes))
	got := make(map[string]analysis.Cause)
	for _, r := range analyze(t, run, analysis.Inputs{}).SlowRequests.Requests {
		got[r.RequestID] = r.Cause
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestEmptyRun(t *testing.T) {
	a := analyzeTurns(t)
	if a.Reuse != nil || a.CacheSource != nil || a.SlowRequests.Count != 0 || len(a.Findings) != 1 {
		t.Errorf("got %+v", a)
	}
}

func TestALongTurnOverlapsEveryLaterOne(t *testing.T) {
	a := analyzeTurns(t, turn{Turn: 0, TTFT: 10}, turn{Turn: 1, At: 1}, turn{Turn: 2, At: 2})
	if a.Sequentiality.Violations != 2 {
		t.Errorf("got %+v", a.Sequentiality)
	}
}

func TestTheSlowestShareIsRoundedUp(t *testing.T) {
	if slow := analyzeTurns(t, turn{TTFT: 1}, turn{Session: 1, TTFT: 2}).SlowRequests; slow.Count != 1 {
		t.Errorf("%d of 2 requests are slow", slow.Count)
	}
}

func TestWaitingForTheRateCapIsNotClientLag(t *testing.T) {
	records := testrun.Records(turn{TTFT: 0.1}, turn{Session: 1, At: 5, TTFT: 0.1}, turn{Session: 2, At: 9, TTFT: 1})
	records[2].DueUnix -= 5
	capped := func(m *folder.Manifest) { m.MaxRequestRate = 1 }
	if slow := analyze(t, testrun.New(t, 20, records, capped), analysis.Inputs{}).SlowRequests; slow.Causes[analysis.Unknown] != 1 {
		t.Errorf("causes: %v", slow.Causes)
	}
}

func TestSlowRequestsSayWhatTheyMet(t *testing.T) {
	turns := []turn{
		{Session: 0, Worker: "a", At: 1, TTFT: 4, Input: 9000},
		{Session: 1, Worker: "a", At: 2, TTFT: 3.05},
		{Session: 2, Worker: "b", At: 2, TTFT: 2},
		// This one lost the most time, but in decoding, on which there is no limit.
		{Session: 3, Worker: "b", At: 20, TTFT: 1.1, TPOT: 1},
	}
	listed := analyze(t, testrun.New(t, 40, testrun.Records(turns...), testrun.SLO(metrics.SLO{TTFTS: 1})), analysis.Inputs{}).SlowRequests.Requests
	if listed[3].SessionID != "s3" || listed[3].AtS != 20 {
		t.Errorf("the last is %+v", listed[3])
	}
	if *listed[0].Incident != 1 || *listed[1].Incident != 1 || listed[2].Incident != nil {
		t.Errorf("got %+v", listed)
	}
	if state := listed[1].WorkerState; state.InFlight != 1 || state.PrefilledTokens != 9000 || state.Waiting != nil {
		t.Errorf("the second met %+v", state)
	}
}

func TestTheHotspotIntervalHoldsTheTruth(t *testing.T) {
	testenv.Long(t)
	const trials = 20
	for _, truth := range []float64{1, 3} {
		held, provenHot := 0, 0
		for seed := range uint64(trials) {
			random := rand.New(rand.NewPCG(seed, 1))
			turns := make([]turn, 400)
			for i := range turns {
				turns[i] = turn{Session: i, Worker: fmt.Sprint(i % 4), At: float64(i), TTFT: random.ExpFloat64()}
				if i%4 == 0 {
					turns[i].TTFT *= truth
				}
			}
			interval := analyzeTurns(t, turns...).HotspotInterval
			if interval.Low <= truth && truth <= interval.High {
				held++
			}
			if interval.Low > 1 {
				provenHot++
			}
		}
		if held < 0.85*trials || truth > 1 && provenHot < trials {
			t.Errorf("an index of %g was in %d of %d intervals, and %d were above 1", truth, held, trials, provenHot)
		}
	}
}

func TestABufferedStreamIsNamedBesideTheSlowRequests(t *testing.T) {
	records := testrun.Records(growing(func(expected int) int { return expected })...)
	for i := range records {
		records[i].TPOTS, records[i].EarlyTokens, records[i].ActualOutputTokens = nil, 9, new(10)
	}
	if a := analyze(t, testrun.New(t, 100, records), analysis.Inputs{}); !strings.Contains(a.Findings[0], "The stream is buffered") {
		t.Errorf("got %q", a.Findings)
	}
}
