package report

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/result/capacity"
	"github.com/turnload/turnload/internal/result/compare"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/testing/browser"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/testing/testrun"
	"github.com/turnload/turnload/metrics"
)

func runPage(t *testing.T, run *folder.Run) string {
	write(t, run)
	return run.Path(folder.ReportFile)
}

func comparisonPage(t *testing.T, cells ...compare.Cell) string {
	path := filepath.Join(t.TempDir(), "page.html")
	if err := WriteComparison(path, compare.Cells(cells)); err != nil {
		t.Fatal(err)
	}
	return path
}

func searchPage(t *testing.T, fast, slow *folder.Run) string {
	first := fast.Manifest
	first.Trace.Name = hostile
	search := &capacity.Search{
		Vary: setup.VaryRate, First: &first, Targets: fast.Targets, Complete: true, Folder: filepath.Dir(slow.Dir),
		PassValue: new(2.0), FailValue: new(4.0), Estimate: new(2.5), Low: new(2.1), High: new(3.0),
		Trials: []capacity.Trial{
			{Value: 4, Verdict: capacity.Fail, Reason: hostile, Folder: filepath.Base(slow.Dir), Summary: write(t, slow).Summary},
			{Value: 2, Verdict: capacity.Pass, Folder: "trial #2", Summary: write(t, fast).Summary},
			{Value: 5, Verdict: capacity.Fail, Folder: "javascript:alert(1)", Summary: write(t, slow).Summary},
			{Value: 3, Verdict: capacity.None, Summary: write(t, slow).Summary},
		},
	}
	var page strings.Builder
	if err := (searchView{search}).page().write(&page); err != nil {
		t.Fatal(err)
	}
	for _, link := range []string{`href="./javascript:alert`, `href="trial%20%232/report.html"`} {
		if !strings.Contains(page.String(), link) {
			t.Errorf("no link %s", link)
		}
	}
	return testenv.WriteFile(t, filepath.Join(t.TempDir(), "page.html"), page.String())
}

// manyCells differ in their policy, and all miss their SLO.
func manyCells(t *testing.T) (cells []compare.Cell) {
	for i := range 12 {
		name := fmt.Sprint("a-long-policy-name-", i)
		policy := func(m *folder.Manifest) {
			m.Cluster = &cluster.Config{Workers: 2, Routing: route.Config{Policy: route.PolicyName(name)}}
		}
		cell := compare.Cell{Name: name}
		for repeat := range 3 {
			records := testrun.Records(testrun.Turn{At: 1, TTFT: 0.1}, testrun.Turn{Session: 1, At: 2, TTFT: 20 - float64(i) + float64(repeat)/100})
			cell.Dirs = append(cell.Dirs, testrun.New(t, 30, records, testrun.SLO(metrics.SLO{TTFTS: 1}), policy).Dir)
		}
		cells = append(cells, cell)
	}
	return cells
}

// loneStepIsSeen counts the pixels of the load's one reading, whose step is a hundredth of the chart.
const loneStepIsSeen = `const { canvas } = charts[1].plot.ctx;
	const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d"); // reading one twice draws a warning
	copy.drawImage(canvas, 0, 0);
	const { data } = copy.getImageData(0, 0, canvas.width, canvas.height);
	check("a mark for a lone step", data.filter((blue, i) => i % 4 === 2 && data[i + 1] > 200 && blue - data[i - 2] > 80).length >= 10);`

// searchReadout reads the dot of the trial that failed at the highest rate.
const searchReadout = `charts[0].press("ArrowDown"); charts[0].press("End");
	check("a readout: " + charts[0].readout.textContent, /^failed\n.*: 5\nrequests \(%\): 15\.?\d*$/.test(charts[0].readout.textContent));`

func TestRealBrowserShowsEveryPageInEveryMedium(t *testing.T) {
	testenv.Program(t, "chromium")
	fast, slow := hostileRun(t, 1), hostileRun(t, 2)
	brief := testrun.New(t, 0.97, testrun.Records(testrun.Turn{At: 0.1, TTFT: 0.1}))
	testrun.Write(t, brief.Path(folder.SamplesFile), slices.Values([]metrics.Sample{{Unix: testrun.Start, Window: metrics.Steady, LiveSessions: 1}}))
	pages := []struct {
		name, path, script string
		charts             int
		says               string
	}{
		{"run", runPage(t, fast), string(testenv.Must(os.ReadFile("testdata/investigate.js"))), 12, "Targets missed"},
		{"one request", runPage(t, testrun.New(t, 10, testrun.Records(testrun.Turn{At: 1, TTFT: 0.1}))), "", 8, "No targets were set"},
		{"one sample", runPage(t, brief), loneStepIsSeen, 9, "No targets were set"},
		{"search", searchPage(t, fast, slow), searchReadout, 4, "http://router"},
		{"size", sizePage(t), "", 1, "Plan on 5 workers"},
		{"two sides", comparisonPage(t, compare.Cell{Name: "A", Dirs: []string{fast.Dir}}, compare.Cell{Name: "B", Dirs: []string{slow.Dir}}), "", 4, "B is worse on TTFT"},
		{"a failed cell", comparisonPage(t,
			compare.Cell{Name: hostile, Dirs: []string{fast.Dir}}, compare.Cell{Name: "slow", Dirs: []string{slow.Dir}}, compare.Cell{Name: "broken", Error: hostile},
		), "", 4, "broken failed"},
		{"twelve cells", comparisonPage(t, manyCells(t)...), `check("no green", !document.querySelector(".good"));`, 4, "Every set-up missed its targets. The nearest"},
	}
	var visits []browser.Visit
	for _, p := range pages {
		visits = append(visits,
			browser.Visit{Name: p.name, Path: p.path, Medium: browser.Desktop, Script: p.script},
			browser.Visit{Name: p.name, Path: p.path, Medium: browser.DarkPhone, Script: p.script},
			browser.Visit{Name: p.name, Path: p.path, Medium: browser.Paper})
	}
	for i, seen := range browser.Open(t, visits...) {
		if p := pages[i/3]; seen.Charts != p.charts || visits[i].Medium != browser.DarkPhone && !strings.Contains(seen.FirstScreen, p.says) {
			t.Errorf("%s: want %d charts and %q, got %d and:\n%s", p.name, p.charts, p.says, seen.Charts, seen.FirstScreen)
		}
	}
}

func TestRealBrowserReadsWhatTheRecordsHave(t *testing.T) {
	testenv.Program(t, "chromium")
	run := newGappyRun(t, 3600)
	path := runPage(t, run.Run)
	truth := fmt.Sprintf("const truth = %s;\n", testenv.Must(json.Marshal(run.truth)))
	readouts := truth + string(testenv.Must(os.ReadFile("testdata/readouts.js")))
	browser.Open(t,
		browser.Visit{Name: "readouts", Path: path, Medium: browser.Desktop, Script: readouts},
		browser.Visit{Name: "a close zoom", Path: path, Medium: browser.DarkPhone, Script: `timeZoom.set([3590, 3596]);`},
		browser.Visit{Name: "an open request", Path: path, Medium: browser.Paper, Script: `
			document.querySelector(".ranking a").click();
			const ranking = document.querySelector("figure:has(.ranking)");
			const rows = [...ranking.querySelectorAll(".ranking tbody tr")].filter((row) => row.offsetHeight).length;
			check("an open request", ranking.querySelector("article:target")?.offsetHeight > 0);
			check("the count of the printed rows", ranking.innerText.match(/These are \d+ of/g).join() === "These are " + rows + " of");`})
}

func TestRealBrowserShowsEachStateOnTheFirstScreen(t *testing.T) {
	testenv.Program(t, "chromium")
	states := runInEachState(t)
	var visits []browser.Visit
	for name, c := range states {
		visits = append(visits, browser.Visit{Name: name, Path: runPage(t, c.run), Medium: browser.Desktop})
	}
	for i, seen := range browser.Open(t, visits...) {
		c := states[visits[i].Name]
		// The verdict, the targets, the server and the last of the links.
		for _, want := range []string{c.says, "TTFT within", "http://router", "Settings"} {
			if !strings.Contains(seen.FirstScreen, want) || seen.Tone != c.tone {
				t.Errorf("%s: want %q in the tone %q, got %q and:\n%s", visits[i].Name, want, c.tone, seen.Tone, seen.FirstScreen)
			}
		}
	}
}
