package report

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/compare"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/verdict"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/testing/testrun"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/metrics"
)

const hostile = "</script><img src=x id=planted onerror=alert(1)>\"'\x1b[2J\u202e\u009b\r"

// hostileRun has data for every part of the page, and hostile text wherever a
// server or a trace has a say.
func hostileRun(t testing.TB, slowdown float64) *folder.Run {
	var turns []testrun.Turn
	var samples []metrics.Sample
	var scrapes []schema.ScrapeRow
	var snapshots []schema.Snapshot
	for i := range 120 {
		at, history := float64(i)/2, 500*(i/10)
		turns = append(turns, testrun.Turn{
			Session: i % 10, Turn: i / 10, Worker: fmt.Sprint(hostile, i%3), At: at, TTFT: slowdown * (0.1 + float64(i%7)/20),
			TPOT: 0.01 + float64(i%5)/1000, Input: history + 500, Expected: history, Cached: history / 2,
		})
		samples = append(samples, metrics.Sample{Unix: testrun.Start + at, Window: metrics.Steady, LiveSessions: 10, InFlight: i % 3})
		scrapes = append(scrapes, schema.ScrapeRow{Unix: testrun.Start + at, URL: hostile, Figures: schema.Figures{Waiting: new(0.0)}})
		// Nothing ever runs on this engine.
		snapshots = append(snapshots, schema.Snapshot{Unix: testrun.Start + at, TotalBlocks: 100, FreeBlocks: 100, CachedBlocks: i / 2})
	}
	records := testrun.Records(turns...)
	for i := range records {
		records[i].SessionID += hostile
		records[i].RequestID += hostile
	}
	testrun.Fail(&records[5], hostile)
	records[5].ErrorKind = new(metrics.ErrorKind(hostile))
	scrapes[3].Error = hostile
	run := testrun.New(t, 60, records, testrun.SLO(metrics.SLO{TTFTS: 0.3}), func(m *folder.Manifest) {
		m.Trace.Name, m.Model, m.CommandLine = hostile, hostile, []string{"turnload", hostile}
	})
	testrun.Write(t, run.Path(folder.SamplesFile), slices.Values(samples))
	testrun.Write(t, run.Path(folder.ScrapesFile), slices.Values(scrapes))
	testrun.Write(t, run.Path("kv_0.jsonl"), slices.Values(snapshots))
	return run
}

func write(t testing.TB, run *folder.Run) runView {
	t.Helper()
	result, err := verdict.Read(run, analysis.Inputs{})
	if err != nil {
		t.Fatal(err)
	}
	if err := WritePage(run.Path(folder.ReportFile), result); err != nil {
		t.Fatal(err)
	}
	return runView{result}
}

func TestHostileTextStaysText(t *testing.T) {
	run := hostileRun(t, 1)
	result := write(t, run)
	var out bytes.Buffer
	PrintWarnings(&out, result.Summary.Warnings)
	if err := Print(&out, result.Result); err != nil {
		t.Fatal(err)
	}
	if i := strings.IndexFunc(out.String(), func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }); i >= 0 || !strings.Contains(out.String(), "onerror") {
		t.Errorf("a control character at %d, or no text at all:\n%q", i, &out)
	}
	page, err := os.ReadFile(run.Path(folder.ReportFile))
	if err != nil || bytes.Contains(page, []byte("<img")) || !bytes.Contains(page, []byte("&lt;img")) || bytes.Contains(page, []byte("ZgotmplZ")) {
		t.Errorf("the page has markup from the run, lacks its text, or has a value that the template refused (%v)", err)
	}
}

func TestNoCellIsAFormula(t *testing.T) {
	texts := map[string]string{
		"=1+1": "'=1+1", "+1": "'+1", "-1+1": "'-1+1", "@SUM(A1)": "'@SUM(A1)", "\t=1": "' =1", "\r=1": "' =1", "\x00=1": "'=1", "＝1": "'＝1",
		"a;=1": "a;'=1", `a;"=1"`: `a;'"=1"`, "a\n=1": "a =1", "-17": "-17", `say "a, b"`: `say "a, b"`, "": "",
	}
	var records []metrics.Record
	var want []string
	for text, cell := range texts {
		record := testrun.Turn{Session: len(records), TTFT: 0.25}.Record()
		testrun.Fail(&record, text)
		records, want = append(records, record), append(want, cell)
	}
	var out bytes.Buffer
	if err := WriteCSV(&out, write(t, testrun.New(t, 10, records, testrun.SLO(metrics.SLO{TTFTS: 1}))).Result); err != nil {
		t.Fatal(err)
	}
	rows, err := csv.NewReader(&out).ReadAll()
	if err != nil || len(rows) != 1+len(records) {
		t.Fatalf("%d rows, %v", len(rows), err)
	}
	for i, row := range rows[1:] {
		for key, want := range map[string]string{"error": want[i], "ttft_s": "", "t_dispatch_unix": "1700000000", "http_status": "500", "slow_cause": "error"} {
			if got := row[slices.Index(rows[0], key)]; got != want {
				t.Errorf("%s is %q, want %q", key, got, want)
			}
		}
	}
}

func TestShellLine(t *testing.T) {
	got := units.ShellLine([]string{"turnload", "--rate=2", "a b", "p90<2", "it's", ""})
	if want := `turnload --rate=2 'a b' 'p90<2' 'it'\''s' ''`; got != want {
		t.Errorf("got %s", got)
	}
}

func TestPrintCells(t *testing.T) {
	run := func(ttft float64, edits ...func(*folder.Manifest)) string {
		return testrun.New(t, 10, testrun.Records(testrun.Turn{At: 1, TTFT: ttft}), edits...).Dir
	}
	var out bytes.Buffer
	err := PrintCells(&out, compare.Cells([]compare.Cell{
		{Name: "base", Dirs: []string{run(0.99), run(1), run(1.01)}},
		{Name: "fast", Dirs: []string{run(0.49), run(0.5), run(0.51)}},
		{Name: "capped", Dirs: []string{run(2, func(m *folder.Manifest) { m.Trace.Transform.MaxTurns, m.Simulated = 8, true })}},
		{Name: "broken", Error: "no proxy"},
	}))
	if err != nil {
		t.Fatal(err)
	}
	got := strings.Join(strings.Fields(out.String()), " ")
	for _, want := range []string{
		"[simulated]", "Runs 3 3 1 0", "TTFT p90 1.00 s ±10.0 ms 500 ms ±10.0 ms (+) 2.00 s -",
		"Against base, fast is better on TTFT p50/p90/p99, latency p50/p90/p99.", "capped gets no verdict: different workloads: --max-turns", "broken failed: no proxy",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in:\n%s", want, &out)
		}
	}
}

func TestCellsShowRequestsThatAreInNoLatency(t *testing.T) {
	records := testrun.Records(testrun.Turn{At: 1, TTFT: 1}, testrun.Turn{Session: 1, At: 2}, testrun.Turn{Session: 2, At: 3})
	records[1].Status, records[2].Status = metrics.StatusCancelled, metrics.StatusSkipped
	var out bytes.Buffer
	err := PrintCells(&out, compare.Cells([]compare.Cell{{Name: "cut", Dirs: []string{testrun.New(t, 10, records).Dir}}}))
	if got := strings.Join(strings.Fields(out.String()), " "); err != nil || !strings.Contains(got, "Errors 0 Cancelled 1 Skipped 1") {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestSettingsShowWhereTheyDiffer(t *testing.T) {
	const serve = "vllm serve a-model-with-a-long-name --port 8000 --enable-prompt-tokens-details --max-num-seqs "
	got := abbreviate([]string{serve + "128", "", serve + "256"})
	if want := []string{"... --max-num-seqs 128", "not given", "... --max-num-seqs 256"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}

	run := func(policy string, given ...string) []string {
		return []string{testrun.New(t, 10, testrun.Records(testrun.Turn{At: 1, TTFT: 1}), func(m *folder.Manifest) {
			m.CommandLine, m.Settings.Cluster = given, &cluster.Config{Workers: 2, Routing: route.Config{Policy: route.PolicyName(policy)}}
		}).Dir}
	}
	says(t, describeSettings(testenv.Must(compare.Two(run("unified"), run("sticky", "--policy=sticky")))), "--policy is unified in A, sticky in B")
	says(t, describeSettings(testenv.Must(compare.Two(run("unified"), run("unified", "--policy=unified")))), "none")
}

func TestASweepsHeadlineAgreesWithItsFindings(t *testing.T) {
	// Each run has so many requests, of which the first few are slow.
	cell := func(name string, requests int, slow ...int) compare.Cell {
		c := compare.Cell{Name: name}
		for seed, count := range slow {
			var turns []testrun.Turn
			for i := range requests {
				turns = append(turns, testrun.Turn{Session: i, At: 100 * float64(i) / float64(requests), TTFT: 1 + 2*float64(min(1, max(0, count-i)))})
			}
			c.Dirs = append(c.Dirs, testrun.New(t, 100, testrun.Records(turns...), testrun.SLO(metrics.SLO{TTFTS: 2}), func(m *folder.Manifest) { m.Seed = int64(seed) }).Dir)
		}
		return c
	}
	show := func(cells ...compare.Cell) string {
		var out strings.Builder
		if err := PrintCells(&out, compare.Cells(cells)); err != nil {
			t.Fatal(err)
		}
		return strings.Join(strings.Fields(out.String()), " ")
	}
	says(t, show(cell("a", 100, 11, 0, 0), cell("b", 100, 3, 3, 3)), "96.3% [89.0%, 100.0%]",
		"The best by SLO attainment is b, but the noise does not tell it from a. Targets were missed by a. * No figure of b differs from a")
	says(t, show(cell("few", 10, 0), cell("ample", 100, 5)), "inconclusive in 1 of 1",
		"the best by SLO attainment is ample", "Targets are not shown to hold for few.", "The figures of few are in doubt")
	says(t, show(cell("a", 10, 0), cell("b", 10, 0)), "Targets are not shown to hold for a, b. The nearest by")
}
