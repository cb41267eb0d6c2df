package report

import (
	"fmt"
	"html"
	"math"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/testing/testrun"
	"github.com/turnload/turnload/metrics"
)

// runInEachState returns a run for each thing that its page must say, and what it must not.
func runInEachState(t *testing.T) map[string]stateCase {
	slo := testrun.SLO(metrics.SLO{TTFTS: 1})
	stop := func(reason folder.Stop, after float64) func(*folder.Manifest) {
		return func(m *folder.Manifest) {
			m.Ending = &folder.Ending{Unix: testrun.Start + after, Interrupted: true, Stop: reason, Cause: "why"}
		}
	}
	records := func(edit func(i int, r *metrics.Record)) (records []metrics.Record) {
		for i := range 120 {
			records = append(records, testrun.Turn{Session: i, At: float64(i) / 30, TTFT: 0.1}.Record())
			edit(i, &records[i])
		}
		return records
	}
	failures := records(func(_ int, r *metrics.Record) { testrun.Fail(r, "no such model") })
	priming := testrun.New(t, 300, nil, slo, stop(folder.StopGaveUp, 0))
	testrun.Write(t, priming.Path(folder.PrimingFile), slices.Values(failures))
	return map[string]stateCase{
		"passed":       {testrun.New(t, 5, records(func(int, *metrics.Record) {}), slo), "All targets met", "Targets missed", good},
		"inconclusive": {testrun.New(t, 5, records(func(int, *metrics.Record) {})[:10], slo), "Inconclusive: the steady window had 10", "All targets met|Targets missed", doubtful},
		"missed":       {testrun.New(t, 5, records(func(_ int, r *metrics.Record) { r.TTFTS = new(2.0) }), slo), "Targets missed", "All targets met", bad},
		"interrupted": {testrun.New(t, 300, records(func(i int, r *metrics.Record) {
			if i > 115 {
				r.Status = metrics.StatusCancelled
			}
		}), slo, stop(folder.StopInterrupted, 4)), "interrupted 4.00 s into a steady window of 5m0s", "All targets met|Run longer|% failed", ""},
		"interrupted in the warmup": {testrun.New(t, 300, records(func(_ int, r *metrics.Record) { r.Window = metrics.Warmup }), slo, stop(folder.StopInterrupted, 5),
			func(m *folder.Manifest) { m.WarmupEndUnix = new(testrun.Start + 60.0) }), "before its steady window", "succeeded|cached tokens|Run longer", ""},
		"nothing succeeded": {testrun.New(t, 300, failures, slo, stop(folder.StopGaveUp, 4)), "No request succeeded, and 120 failed", "interrupted|Run longer", bad},
		"priming failed":    {priming, "priming failed for 120 sessions", "No request failed|was attempted|interrupted", bad},
		"gave up": {testrun.New(t, 300, slices.Concat(failures[:100], records(func(int, *metrics.Record) {})[100:]), slo, stop(folder.StopGaveUp, 4)),
			"gave up 4.00 s into", "interrupted|All targets met|Run longer", bad},
		"no verdict": {testrun.New(t, 300, records(func(int, *metrics.Record) {}), slo, stop(folder.StopFailed, 4)), "stopped early 4.00 s into", "interrupted|All targets met", ""},
	}
}

type stateCase struct {
	run *folder.Run
	// never lists texts with a bar between them.
	says, never, tone string
}

func TestThePageAndTheTerminalSayTheSameOfEachState(t *testing.T) {
	for name, c := range runInEachState(t) {
		result := write(t, c.run)
		page := pageText(t, c.run.Path(folder.ReportFile))
		var terminal strings.Builder
		if err := Print(&terminal, result.Result); err != nil {
			t.Fatal(err)
		}
		printed := strings.Join(strings.Fields(strings.Replace(terminal.String(), "MISSED", "Targets missed", 1)), " ")
		for where, text := range map[string]string{"page": page, "terminal": printed} {
			if !strings.Contains(text, c.says) {
				t.Errorf("%s: the %s does not say %q", name, where, c.says)
			}
			for never := range strings.SplitSeq(c.never, "|") {
				if strings.Contains(text, never) {
					t.Errorf("%s: the %s says %q", name, where, never)
				}
			}
		}
	}
}

func TestALongRunKeepsTheSessionsOfItsSlowestRequests(t *testing.T) {
	turns := make([]testrun.Turn, 4000)
	for i := range turns {
		turns[i] = testrun.Turn{Session: i, At: float64(i) / 10, TTFT: 0.1}
	}
	turns[1235].TTFT = 9
	picked, trees := write(t, testrun.New(t, 400, testrun.Records(turns...))).pickTurns()
	var ids []string
	for _, request := range picked {
		ids = append(ids, request.ID)
	}
	if !slices.Contains(ids, turns[1235].ID()) || trees > 1600 {
		t.Errorf("%d trees, without the slowest or too many", trees)
	}
}

func pageText(t *testing.T, path string) string {
	page := regexp.MustCompile(`(?s)<(script|style).*?</(script|style)>|<.*?>`).ReplaceAllString(string(testenv.Must(os.ReadFile(path))), " ")
	return strings.Join(strings.Fields(html.UnescapeString(page)), " ")
}

func says(t *testing.T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}

func TestThePageHasStagesTokenGapsAndFiguresPerGPU(t *testing.T) {
	var records []metrics.Record
	for i := range 300 {
		// The second of three stages is slow, and so are 4 s of the third.
		turn := testrun.Turn{Session: i, At: float64(i) / 10, TTFT: 0.1}
		if i >= 100 && i <= 240 {
			turn.TTFT = 2
		}
		record := turn.Record()
		record.FirstAnswerS, record.ITLMicros = new(turn.TTFT+0.05), [][2]int64{{10_000, 10}}
		records = append(records, record)
	}
	run := testrun.New(t, 30, records, testrun.SLO(metrics.SLO{TTFTS: 1}), func(m *folder.Manifest) {
		m.GPUs, m.Stages = 4, []setup.Stage{{Rate: 1, DurationS: 10}, {Rate: 5, DurationS: 10}, {Rate: 1, DurationS: 10}}
	})
	says(t, pageText(t, runPage(t, run)),
		"The worst stage, number 2 at 5 sessions/s, had a TTFT p90 of 2.00 s, and 0.0% of its requests met the SLO. TTFTs were back to normal 4.10 s after",
		"3: 1 sessions/s 10.0 s 100 0 100 ms 2.00 s 10.0 ms 59.0% 4.10 s",
		"Output tokens/s 110 27.5 per GPU", "2.50 2,500 27.5 14.6", "First answer 1.04 s 150 ms", "ITL 10.0 ms")
}

func TestAPassWithABadHourIsNotGreen(t *testing.T) {
	var turns []testrun.Turn
	for i := range 900 {
		turns = append(turns, testrun.Turn{Session: i, At: 12 * float64(i), TTFT: 0.1})
		if i/60 == 7 {
			turns[i].TTFT = 2
		}
	}
	p := write(t, testrun.New(t, 3*3600, testrun.Records(turns...), testrun.SLO(metrics.SLO{TTFTS: 1}))).page()
	says(t, p.Verdict, "All targets met, but in hour 2")
	if bands := chartOf(t, p, "TTFT by time of dispatch").Bands; p.Tone != doubtful || !slices.Contains(bands, band{Name: "worst hour", From: 3600, To: 7200}) {
		t.Errorf("the tone %q and the bands %v", p.Tone, bands)
	}
}

func TestASlowReplyLeadsToItsDecodeWorker(t *testing.T) {
	records := testrun.Records(
		testrun.Turn{Session: 0, Worker: "p0", At: 1, TTFT: 0.1, TPOT: 0.5},
		testrun.Turn{Session: 1, Worker: "p1", At: 2, TTFT: 0.1, TPOT: 0.4},
		testrun.Turn{Session: 2, Worker: "p0", At: 8, TTFT: 3})
	for i := range records {
		records[i].DecodeInstance = new("d0")
	}
	says(t, pageText(t, runPage(t, testrun.New(t, 20, records, testrun.SLO(metrics.SLO{TTFTS: 1, TPOTS: 0.1})))),
		"s0 1 decode d0 1 ", "s1 1 decode d0 1 ", "s2 1 prefill p0 - ", "decode d0 had 1 other request in flight.")
}

// The page stops growing at its bounds, so a run that exceeds all of them stands for any larger one.
func TestLongThePageStaysUnderFiveMegabytes(t *testing.T) {
	testenv.Long(t)
	const requests, workers, readings, length = 30_000, maxLines + 1, 5000, 36_000.0
	random := rand.New(rand.NewPCG(1, 1))
	worker := func(i int) string {
		return fmt.Sprintf("http://vllm-%d.vllm.inference.svc.cluster.local:8000", i%workers)
	}
	turns := make([]testrun.Turn, requests)
	for i := range turns {
		input := 100_000 + random.IntN(100_000)
		turns[i] = testrun.Turn{
			Session: i/2000*100 + i%100, Turn: i % 2000 / 100, Worker: worker(i), At: length * (float64(i) + random.Float64()) / requests,
			TTFT: 10 * random.ExpFloat64(), TPOT: 0.1 + random.Float64()/10, Input: input, Output: 1500, Expected: input - 500, Cached: random.IntN(input - 500),
		}
	}
	run := testrun.New(t, length, testrun.Records(turns...), testrun.SLO(metrics.SLO{TTFTS: 5}))
	var samples []metrics.Sample
	var scrapes []schema.ScrapeRow
	snapshots := make([][]schema.Snapshot, workers)
	for i := range readings * workers {
		at := testrun.Start + length*float64(i)/(readings*workers)
		scrapes = append(scrapes, schema.ScrapeRow{Unix: at, URL: worker(i), Figures: schema.Figures{Waiting: new(float64(random.IntN(500)))}})
		snapshots[i%workers] = append(snapshots[i%workers], schema.Snapshot{Unix: at, TotalBlocks: 9973, FreeBlocks: 5000 + random.IntN(4000), CachedBlocks: random.IntN(5000)})
		if i%workers == 0 {
			samples = append(samples, metrics.Sample{Unix: at, Window: metrics.Steady, LiveSessions: random.IntN(9999), InFlight: random.IntN(9999)})
		}
	}
	testrun.Write(t, run.Path(folder.SamplesFile), slices.Values(samples))
	testrun.Write(t, run.Path(folder.ScrapesFile), slices.Values(scrapes))
	for i, rows := range snapshots {
		testrun.Write(t, run.Path(fmt.Sprintf("kv_%d.jsonl", i)), slices.Values(rows))
	}
	path := runPage(t, run)
	says(t, pageText(t, path), "These are 100 of", "The page holds", "The busiest 16 of 17 workers")
	size := testenv.Must(os.Stat(path)).Size()
	if t.Logf("%d bytes", size); size > 5e6 {
		t.Errorf("the page has %d bytes", size)
	}
}

func TestAFullPoolSaysWhatThePromptNeeded(t *testing.T) {
	run := testrun.New(t, 20, testrun.Records(
		testrun.Turn{Session: 0, Worker: "w", At: 0, TTFT: 0.1},
		testrun.Turn{Session: 1, Worker: "w", At: 5, TTFT: 4, Input: 816}), testrun.SLO(metrics.SLO{TTFTS: 1}))
	var snapshots []schema.Snapshot
	for at := range 20 {
		snapshots = append(snapshots, schema.Snapshot{Unix: testrun.Start + float64(at), TotalBlocks: 100, FreeBlocks: 44})
	}
	step := schema.Step{Unix: testrun.Start + 5, Waiting: 1}
	admission := schema.Step{Unix: testrun.Start + 8.9, New: 1, Requests: []schema.Scheduled{{ID: testrun.Turn{Session: 1}.ID(), Phase: schema.PhasePrefill, New: true}}}
	testrun.Write(t, run.Path("kv_0.jsonl"), slices.Values(snapshots))
	testrun.Write(t, run.Path("engine_0.jsonl"), slices.Values([]schema.Step{step, admission}))
	says(t, pageText(t, runPage(t, run)), "While it waited, running requests held 56.0% of the pool of w, and its prompt needed 51.0%. Its session")
}

func TestTheLanesHaveNoColourForADecodeWorker(t *testing.T) {
	records := testrun.Records(testrun.Turn{At: 1, TTFT: 0.1, Worker: "p"}, testrun.Turn{Turn: 1, At: 2, TTFT: 0.1, Worker: "q"})
	records[0].DecodeInstance, records[1].DecodeInstance = new("d"), new("d")
	view := chartOf(t, write(t, testrun.New(t, 10, records)).page(), "Sessions and their subagents").Sessions
	const worker = 3
	if len(view.Workers) != 3 || view.Workers[int(view.Lanes[0].Turns[1][worker])].Name != "prefill q" {
		t.Errorf("got the workers %v and the turns %v", view.Workers, view.Lanes[0].Turns)
	}
}

func TestALaneHasNoReplyThatDidNotCome(t *testing.T) {
	records := testrun.Records(testrun.Turn{At: 1, TTFT: 0.1}, testrun.Turn{Turn: 1, At: 2})
	testrun.Fail(&records[1], "boom")
	records[1].ActualOutputTokens = nil
	turns := chartOf(t, write(t, testrun.New(t, 10, records)).page(), "Sessions and their subagents").Sessions.Lanes[0].Turns
	if output := len(turns[0]) - 1; turns[0][output] != 11 || !math.IsNaN(turns[1][output]) {
		t.Errorf("got %v", turns)
	}
}
