package analysis_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/warning"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/testing/testrun"
	"github.com/turnload/turnload/metrics"
)

// fourWorkers returns a minute of four turns a second, one for each worker.
func fourWorkers() []turn {
	var turns []turn
	for i := range 240 {
		turns = append(turns, turn{Session: i, Worker: fmt.Sprint("http://w", i%4), At: float64(i) / 4, TTFT: 0.1})
	}
	return turns
}

func TestAFailingWorkerIsTheFirstFinding(t *testing.T) {
	records := testrun.Records(fourWorkers()...)
	for i := 2; i < len(records); i += 8 {
		testrun.Fail(&records[i], "boom")
	}
	a := analyze(t, testrun.New(t, 60, records), analysis.Inputs{})
	if !strings.HasPrefix(a.Findings[0], "Worker w2 failed 30 of its 60") || strings.Contains(strings.Join(a.Findings, ""), "stands out") || len(a.Outages) > 0 {
		t.Errorf("findings %q; outages %+v", a.Findings, a.Outages)
	}
}

func TestAnOutageIsFoundByAnySign(t *testing.T) {
	down := func(at float64) bool { return at >= 20 && at <= 37 }
	for name, show := range map[string]func(*folder.Run, []turn, []metrics.Record){
		"failed requests": func(_ *folder.Run, turns []turn, records []metrics.Record) {
			for i := 0; i < len(turns); i += 4 {
				if down(turns[i].At) {
					records[i].RoutedInstance = new("http://w0")
					testrun.Fail(&records[i], "refused")
				}
			}
		},
		"refused scrapes": func(run *folder.Run, _ []turn, _ []metrics.Record) {
			writeScrapes(t, run, everySecond("http://w0", 60, func(second float64, row *schema.ScrapeRow) {
				if down(second) {
					row.Error, row.Down = "refused", true
				}
			})...)
		},
		"the proxy passing it over": func(run *folder.Run, turns []turn, _ []metrics.Record) {
			var rows []schema.BreakdownRow
			for _, turn := range turns {
				w0 := schema.Candidate{WorkerState: schema.WorkerState{URL: "http://w0", Down: down(turn.At)}}
				rows = append(rows, schema.BreakdownRow{RequestID: turn.ID(), ChosenURL: turn.Worker, Candidates: []schema.Candidate{w0}})
			}
			testrun.Write(t, run.Path(folder.BreakdownFile), slices.Values(rows))
		},
	} {
		turns := fourWorkers()
		for i := range turns {
			if down(turns[i].At) && i%4 == 0 {
				turns[i].Worker = "http://w1"
			}
			// The caches are cold for 5 s more.
			if turns[i].At >= 20 && turns[i].At < 42 {
				turns[i].TTFT = 0.3
			}
		}
		records := testrun.Records(turns...)
		run := testrun.New(t, 60, nil, testrun.SLO(metrics.SLO{TTFTS: 1}))
		show(run, turns, records)
		testrun.Write(t, run.Path(folder.RecordsFile), slices.Values(records))
		a, s := explain(t, run)
		if len(a.Outages) != 1 {
			t.Fatalf("%s: %+v", name, a.Outages)
		}
		o := a.Outages[0]
		if *o.Worker != "w0" || math.Abs(o.LengthS-17) > 0.01 || !o.Ended || math.Abs(*o.RecoveryS-5) > 0.5 {
			t.Errorf("%s: %+v, recovered after %g s", name, o, *o.RecoveryS)
		}
		if !strings.HasPrefix(a.Findings[0], "Worker w0 was down for 17.0 s") || s.Warnings[0].Code != warning.WorkerDown || !strings.Contains(s.Verdict.Text, "but a worker was down") {
			t.Errorf("%s: findings %q; verdict %q", name, a.Findings, s.Verdict.Text)
		}
	}
}

func TestTheDeathOfTheWholeServerIsOneOutage(t *testing.T) {
	records := testrun.Records(fourWorkers()...)
	for i := 160; i < len(records); i++ {
		testrun.Fail(&records[i], "refused")
	}
	a := analyze(t, testrun.New(t, 60, records), analysis.Inputs{})
	if len(a.Outages) != 1 || a.Outages[0].Worker != nil || a.Outages[0].FailedRequests != 80 || !strings.Contains(a.Findings[0], "did not come back") {
		t.Errorf("outages %+v; findings %q", a.Outages, a.Findings)
	}
}

func TestAServerThatShedsLoadIsNotDown(t *testing.T) {
	turns := steadily("w", 0.1)
	turns[0].Output = 3000
	records := testrun.Records(turns...)
	for i := 1; i < len(records); i++ {
		testrun.Fail(&records[i], "the queue is full")
	}
	if a := analyze(t, testrun.New(t, 40, records), analysis.Inputs{}); len(a.Outages) > 0 {
		t.Errorf("got %+v", a.Outages)
	}
}

func TestACancelledRequestIsNoError(t *testing.T) {
	records := testrun.Records(steadily("w", 0.1)...)
	records[79].Status = metrics.StatusCancelled
	if causes := analyze(t, testrun.New(t, 20, records, testrun.SLO(metrics.SLO{TTFTS: 1})), analysis.Inputs{}).SlowRequests.Causes; causes[analysis.Cancelled] != 1 {
		t.Errorf("causes: %v", causes)
	}
}

// Each of four sessions has a worker and a turn a second. The proxy passes w0 over from 20 s to 37 s, and its session prefills again on w1.
func TestAnOutageAtTheProxyIsWeighedAsAnEvent(t *testing.T) {
	var turns []turn
	var rows []schema.BreakdownRow
	for i := range 400 {
		next := turn{Session: i % 4, Turn: i / 4, Worker: fmt.Sprint("http://w", i%4), At: float64(i) / 4, TTFT: 0.1, Input: 4000, Expected: 3200, Cached: 3200}
		if next.Session == 0 && next.At >= 20 {
			next.Worker = "http://w1"
		}
		if next.Turn == 0 {
			next.Expected, next.Cached = 0, 0
		} else if i == 80 {
			next.Cached = 0
		}
		if next.At >= 20 && next.At < 30 {
			next.TTFT = 0.6
		}
		w0 := schema.Candidate{WorkerState: schema.WorkerState{URL: "http://w0", Down: next.At >= 20 && next.At <= 37}}
		turns, rows = append(turns, next), append(rows, schema.BreakdownRow{RequestID: next.ID(), ChosenURL: next.Worker, Candidates: []schema.Candidate{w0}})
	}
	records := testrun.Records(turns...)
	testrun.Fail(&records[76], "reset") // it ends at 19.2 s, before the proxy's log has a sign
	run := testrun.New(t, 100, records)
	testrun.Write(t, run.Path(folder.BreakdownFile), slices.Values(rows))

	a := analyze(t, run, analysis.Inputs{})
	e := a.Events[0]
	wantNear(t, "the start", &e.AtS, 19.2)
	wantNear(t, "the recovery", e.RecoveryS, 10.8)
	if e.Action != analysis.ActionOutage || e.FailedRequests != 1 || *e.LostCacheTokens != 3200 || a.Reuse.LostWithWorker != 3200 || a.Reuse.Lost() != 0 ||
		math.Abs(e.ExtraPrefill.Value-3200) > 1 || math.Abs(e.TaskTime.Value-40*0.5) > 0.1 {
		t.Errorf("got %+v, with the prefill %+v, the time %+v and the reuse %+v", e, e.ExtraPrefill, e.TaskTime, a.Reuse.Tokens)
	}
}

func TestAReplyThatOutlastsTheTimeoutIsNoSignOfAnOutage(t *testing.T) {
	records := testrun.Records(fourWorkers()...)
	for i := 80; i < 120; i += 4 {
		records[i].Status, records[i].ErrorKind = metrics.StatusError, new(metrics.KindTimeout)
	}
	if a := analyze(t, testrun.New(t, 60, records), analysis.Inputs{}); a.WorkersChanged() {
		t.Errorf("got %+v", a.Outages)
	}
}
