package main

import (
	"fmt"
	"io"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/verdict"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/testing/browser"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/metrics"
)

// A toldRun is a virtual run, and what its report says.
type toldRun struct {
	*verdict.Result
	text string
	// turns are the last attempts.
	turns map[turnOfSession]metrics.Record
}

type turnOfSession struct {
	session string
	turn    int
}

func tell(t *testing.T, flags string) toldRun {
	t.Helper()
	var stdout, stderr strings.Builder
	dir := filepath.Join(t.TempDir(), "run")
	if status := execute(t.Context(), append(strings.Fields("srr --virtual --salt told "+flags), "--out", dir), &stdout, &stderr); status != 0 && status != 3 {
		t.Fatalf("%s exits with %d:\n%s", flags, status, &stderr)
	}
	run := toldRun{
		Result: testenv.Must(verdict.Read(testenv.Must(folder.Open(dir)), analysis.Inputs{})),
		text:   strings.Join(strings.Fields(stdout.String()), " "), turns: make(map[turnOfSession]metrics.Record),
	}
	for record, err := range run.Run.Records(folder.RecordsFile) {
		if err != nil {
			t.Fatal(err)
		}
		if !record.Retried {
			run.turns[turnOfSession{record.SessionID, record.TurnID}] = record
		}
	}
	return run
}

// A trueCost compares each turn with its twin in the same run without the event.
type trueCost struct{ lostCache, extraPrefill, taskTime float64 }

func costAgainst(calm, run toldRun, e *analysis.Event) (cost trueCost) {
	for key, r := range run.turns {
		twin := calm.turns[key]
		if r.Status != metrics.StatusOK || twin.Status != metrics.StatusOK {
			continue
		}
		missed := float64(*r.ExpectedCachedTokens - *r.CachedTokens - (*twin.ExpectedCachedTokens - *twin.CachedTokens))
		if end := run.Run.Since(*r.FinishUnix); end >= e.AtS && end < e.AtS+e.During.LengthS {
			cost.extraPrefill += missed
			if r.Task == nil || !r.Task.Background {
				cost.taskTime += *r.TurnLatencyS() - *twin.TurnLatencyS()
			}
		}
		previous, ok := run.turns[turnOfSession{key.session, key.turn - 1}]
		wasThere := ok && slices.Contains(e.Workers, analysis.ShortName(stats.Or(previous.RoutedInstance, ""))) && run.Run.Since(*previous.DispatchUnix) < e.AtS
		if (wasThere || r.IsRetry()) && run.Run.Since(*r.DispatchUnix) >= e.AtS {
			cost.lostCache += missed
		}
	}
	return cost
}

// slowUntil returns the end, from an event's start, of the last five seconds in which most turns took so many times as long as their twins.
func slowUntil(calm, run toldRun, e *analysis.Event, factor float64) (until float64) {
	slowLead := make(map[float64]int)
	for key, r := range run.turns {
		if twin := calm.turns[key]; r.Status == metrics.StatusOK && twin.Status == metrics.StatusOK {
			end := 5 * math.Ceil((run.Run.Since(r.TurnStartUnix())-e.AtS)/5)
			if slowLead[end]--; *r.TurnLatencyS() > factor**twin.TurnLatencyS() {
				slowLead[end] += 2
			}
		}
	}
	for end, lead := range slowLead {
		if lead > 0 {
			until = max(until, end)
		}
	}
	return until
}

func covers(e *analysis.Estimate, truth float64) bool {
	return e != nil && math.Abs(e.Value-truth) <= e.Margin
}

func TestLongAnEventCostsWhatTheRunWithoutItShows(t *testing.T) {
	testenv.Long(t)
	const load = "--rate 3 --workers 4 --warmup 1m --duration 4m --drain 1m --retries 2 "
	calm := tell(t, load)
	if calm.Analysis.Events != nil || strings.Contains(calm.text, "recover") {
		t.Errorf("a run without events tells of one: %s", calm.text)
	}
	for _, event := range []string{"1m:kill:1 --startup 40s", "1m:kill:3 --startup 40s", "1m:drain:2 --startup 40s", "1m:lose:1"} {
		t.Run(event, func(t *testing.T) {
			run := tell(t, load+"--event "+event)
			e := run.Analysis.Events[0]
			truth := costAgainst(calm, run, e)
			earliest, latest := slowUntil(calm, run, e, 2)-5, slowUntil(calm, run, e, 1.25)+5
			if got := stats.Or(e.RecoveryS, math.Inf(1)); e.Outcome != analysis.Recovered || got < earliest || got > latest {
				t.Fatalf("%s after %g s, want %g to %g s", e.Outcome, got, earliest, latest)
			}
			if e.AtS != 120 || e.FailedRequests != run.Summary.Errored.Steady || e.LostTurns != 0 {
				t.Errorf("the run has %d errors, and its event is %+v", run.Summary.Errored.Steady, e)
			}
			lost := *e.LostCacheTokens
			if math.Abs(float64(lost)/truth.lostCache-1) > 0.1 || run.Analysis.Reuse.LostWithWorker != lost || run.Analysis.Reuse.LostEvicted > 0 {
				t.Errorf("%d tokens of cache were lost, want %.0f; the reuse is %+v", lost, truth.lostCache, run.Analysis.Reuse.Tokens)
			}
			if !covers(e.ExtraPrefill, truth.extraPrefill) || !covers(e.TaskTime, truth.taskTime) {
				t.Errorf("prefill %+v and time %+v, want %+v", e.ExtraPrefill, e.TaskTime, truth)
			}
			requireSameReport(t, run.Run.Dir)
		})
	}
}

// Agents' contexts are evicted all the time, and their load wanders.
func TestLongAnEventsMarginsHoldForAgents(t *testing.T) {
	testenv.Long(t)
	trace := filepath.Join(t.TempDir(), "trace.jsonl.zst")
	if status := execute(t.Context(), strings.Fields("trace synth --profile claude-code --sessions 200 --max-context 131072 -o "+trace), io.Discard, t.Output()); status != 0 {
		t.Fatalf("trace synth exits with %d", status)
	}
	var estimates, covered int
	var lost, trulyLost float64
	for seed := range 5 {
		load := fmt.Sprintf("--trace %s --rate 0.012 --workers 8 --warmup 30m --duration 1h --retries 2 --seed %d", trace, seed)
		calm := tell(t, load)
		for _, event := range []string{"20m:kill:3", "10m:lose:1"} {
			run := tell(t, load+" --event "+event)
			e := run.Analysis.Events[0]
			truth := costAgainst(calm, run, e)
			estimates += 2
			covered += stats.Count([]bool{covers(e.ExtraPrefill, truth.extraPrefill), covers(e.TaskTime, truth.taskTime)}, func(holds bool) bool { return holds })
			lost, trulyLost = lost+float64(*e.LostCacheTokens), trulyLost+truth.lostCache
			if e.Outcome == analysis.NotRecovered || e.Outcome == analysis.RetryStorm {
				t.Errorf("seed %d, %s: a cluster with room to spare is said to be %s", seed, event, e.Outcome)
			}
		}
	}
	t.Logf("%d of %d margins hold the truth; %.0f tokens of cache are said to be lost, and %.0f were", covered, estimates, lost, trulyLost)
	if 10*covered < 8*estimates || math.Abs(lost/trulyLost-1) > 0.2 {
		t.Error("want eight in ten, and the tokens within a fifth")
	}
}

const nearItsLimit = "--workers 2 --warmup 1m --duration 4m --drain 10s --timeout 10s --seed 1 "

func TestLongARetryStormIsToldFromOverload(t *testing.T) {
	testenv.Long(t)
	const blip = " --event 1m:kill:1 --startup 30s"
	for _, c := range []struct {
		name, flags string
		want        []analysis.Outcome
		says        string
	}{
		{"retries keep it down", "--rate 5.5 --retries 2" + blip, []analysis.Outcome{analysis.RetryStorm}, "stayed in a retry storm"},
		{"the same without retries", "--rate 5.5" + blip, []analysis.Outcome{analysis.Recovered, analysis.Unclear}, "was back 30.0 s later"},
		{"retries with room to spare", "--rate 3 --retries 2" + blip, []analysis.Outcome{analysis.Recovered}, "each was sent again"},
		{"overload without retries", "--rate 7" + blip, []analysis.Outcome{analysis.NotRecovered}, "did not recover: at the end"},
		{"too few workers are left", "--rate 5.5 --retries 2 --event 1m:lose:1", []analysis.Outcome{analysis.NotRecovered}, "of the requests were retries"},
		{"back just before the end", "--rate 5.5 --retries 2 --event 1m:kill:1 --startup 170s", []analysis.Outcome{analysis.NotRecovered}, "did not recover"},
		{"overloaded before", "--rate 9 --retries 2" + blip, []analysis.Outcome{analysis.Unsteady}, "cannot tell what it added"},
		{"nothing before", "--rate 3 --warmup 0s --event 0s:lose:1", []analysis.Outcome{analysis.NoBaseline}, "Too few turns came before"},
		{"in the drain", "--rate 3 --event 4m2s:kill:2 --startup 1s", []analysis.Outcome{analysis.Unclear}, "Too few turns followed"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			run := tell(t, nearItsLimit+c.flags)
			got := run.Analysis.Events[0].Outcome
			if !slices.Contains(c.want, got) || !strings.Contains(run.text, c.says) || strings.Contains(run.text, "storm") != (got == analysis.RetryStorm) {
				t.Errorf("the outcome is %s, want one of %s and %q in: %s", got, c.want, c.says, run.text)
			}
			if len(run.Analysis.Events) != 1 || len(run.Analysis.Outages) > 0 {
				t.Errorf("swamped workers are taken to be down: %+v", run.Analysis.Outages)
			}
		})
	}
}

func TestALossIsOverOnceItsReplacementIsReady(t *testing.T) {
	run := tell(t, nearItsLimit+"--rate 4 --retries 2 --event 1m:lose:1 --event 70s:add:1 --startup 20s --event 3m:drain:1")
	lose, add, drain := run.Analysis.Events[0], run.Analysis.Events[1], run.Analysis.Events[2]
	if lose.Outcome != analysis.Recovered || lose.During.LengthS > 60 || add.During != nil || *add.ReadyS != 20 || drain.WithEarlier || drain.Before.Requests != lose.Before.Requests {
		t.Errorf("got %+v,\n%+v and\n%+v", lose, add, drain)
	}
}

func TestEventsThatOverlapShareTheirCost(t *testing.T) {
	run := tell(t, "--rate 3 --workers 4 --warmup 1m --duration 3m --startup 1m --event 1m:kill:1 --event 80s:kill:1")
	first, second := run.Analysis.Events[0], run.Analysis.Events[1]
	if first.During.LengthS != 20 || !second.WithEarlier || first.FailedRequests+second.FailedRequests != run.Summary.Errored.Steady ||
		!strings.Contains(run.text, "includes what an earlier event") {
		t.Errorf("got %+v and\n%+v in: %s", first, second, run.text)
	}
}

func TestRealBrowserShowsAnEvent(t *testing.T) {
	testenv.Program(t, "chromium")
	page := tell(t, nearItsLimit+"--rate 5.5 --retries 2 --slo-ttft 1s --event 1m:kill:1 --startup 30s").Run.Path(folder.ReportFile)
	visits := []browser.Visit{{Name: "storm", Path: page, Medium: browser.Desktop}, {Name: "storm", Path: page, Medium: browser.DarkPhone}, {Name: "storm", Path: page, Medium: browser.Paper}}
	for i, seen := range browser.Open(t, visits...) {
		if !strings.Contains(seen.Text, "Kill 1 at 2m0s: sim-") || visits[i].Medium != browser.DarkPhone && !strings.Contains(seen.FirstScreen, "retry storm") {
			t.Errorf("%s shows:\n%s", visits[i].Medium, seen.FirstScreen)
		}
	}
}
