package report

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/result/capacity"
	"github.com/turnload/turnload/internal/result/compare"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/testing/testrun"
	"github.com/turnload/turnload/metrics"
)

// inspection is added to a page. It counts the charts with coloured pixels,
// which only data have: axes, grids and bands are grey.
const inspection = `<script>setTimeout(() => {
  const drawn = [...document.querySelectorAll(".chart canvas")].filter((canvas) => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    let coloured = 0;
    for (let i = 0; i < data.length; i += 4) {
      const rgb = data.subarray(i, i + 3);
      coloured += data[i + 3] > 100 && Math.max(...rgb) - Math.min(...rgb) > 80;
    }
    return coloured > 4;
  });
  document.title = ["charts", document.querySelectorAll(".chart").length, "drawn", drawn.length,
    "planted", document.querySelectorAll("img, #planted").length].join(" ");
}, 100)</script>`

// browse opens a page in Chromium, and fails on a console message, an empty
// chart or planted markup.
func browse(t *testing.T, path string, wantCharts int) {
	t.Helper()
	count := strconv.Itoa(wantCharts)
	if got, want := titleAfter(t, path, inspection), "charts "+count+" drawn "+count+" planted 0"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// titleAfter opens a page with a script added, and returns the title that the script leaves.
func titleAfter(t *testing.T, path, script string, flags ...string) string {
	t.Helper()
	page, err := os.ReadFile(path)
	inspected := filepath.Join(t.TempDir(), "page.html")
	if err := errors.Join(err, os.WriteFile(inspected, append(page, script...), 0o666)); err != nil {
		t.Fatal(err)
	}
	args := strings.Fields(`--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update
		--disable-sync --enable-logging=stderr --window-size=1280,900 --virtual-time-budget=5000 --dump-dom`)
	args = append(args, flags...)
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	var log bytes.Buffer
	browser := exec.CommandContext(ctx, testenv.Program(t, "chromium"), append(args, "--user-data-dir="+t.TempDir(), "file://"+inspected)...)
	browser.Stderr = &log
	dom, err := browser.Output()
	if err != nil {
		t.Fatalf("%v\n%s", err, &log)
	}
	if messages := regexp.MustCompile(`.*:CONSOLE.*`).FindAllString(log.String(), -1); messages != nil {
		t.Errorf("the console says:\n%s", strings.Join(messages, "\n"))
	}
	return string(regexp.MustCompile(`<title>(.*)</title>`).FindSubmatch(dom)[1])
}

func TestRealBrowser(t *testing.T) {
	testenv.Program(t, "chromium")
	fast, slow := hostileRun(t, 1), hostileRun(t, 2)
	summary := write(t, fast).Summary
	t.Run("run", func(t *testing.T) { browse(t, fast.Path(folder.ReportFile), 12) })
	t.Run("one request", func(t *testing.T) {
		run := testrun.New(t, 10, testrun.Records(testrun.Turn{At: 1, TTFT: 0.1}))
		write(t, run)
		browse(t, run.Path(folder.ReportFile), 8)
	})
	t.Run("no request", func(t *testing.T) {
		run := testrun.New(t, 10, nil)
		write(t, run)
		browse(t, run.Path(folder.ReportFile), 0)
	})
	t.Run("comparison", func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "page.html")
		cells := []compare.Cell{{Name: hostile, Dirs: []string{fast.Dir}}, {Name: "slow", Dirs: []string{slow.Dir}}, {Name: "broken", Err: errors.New(hostile)}}
		if err := WriteComparison(path, compare.Cells(cells)); err != nil {
			t.Fatal(err)
		}
		browse(t, path, 4)
	})
	t.Run("search", func(t *testing.T) {
		var page bytes.Buffer
		path := filepath.Join(t.TempDir(), "page.html")
		err := SearchPage(&page, &capacity.Search{Workload: hostile, Targets: folder.Targets{SLO: metrics.SLO{TTFTS: 0.3}, Attainment: 0.9}, PassRate: new(2.0), FailRate: new(4.0), Trials: []capacity.Trial{
			{Rate: 4, Verdict: capacity.Fail, Reason: hostile, Folder: "javascript:alert(1)", Summary: write(t, slow).Summary},
			{Rate: 2, Verdict: capacity.Pass, Folder: "trial #2", Summary: summary},
			{Rate: 3, Verdict: "none"},
		}})
		if err := errors.Join(err, os.WriteFile(path, page.Bytes(), 0o666)); err != nil {
			t.Fatal(err)
		}
		for _, link := range []string{`href="./javascript:alert`, `href="trial%20%232/report.html"`} {
			if !strings.Contains(page.String(), link) {
				t.Errorf("no link %s", link)
			}
		}
		browse(t, path, 4)
	})
}
