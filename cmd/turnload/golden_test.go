package main

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/testing/testrun"
)

var updateGolden = flag.Bool("update-golden", false, "rewrite testdata/golden")

// A virtual run with a fixed salt gives the same bytes every time. Each file of
// testdata/golden has a command line, and then what that run gave.
func TestLongGoldenVirtualRuns(t *testing.T) {
	testenv.Long(t)
	if fusesMultiplyAdd() {
		t.Skip("this build fuses multiplication and addition, which changes the last digits")
	}
	for _, path := range testenv.Must(filepath.Glob("testdata/golden/*.txt")) {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			t.Parallel()
			command, want, _ := strings.Cut(string(testenv.Must(os.ReadFile(path))), "\n")
			dir := filepath.Join(t.TempDir(), "run")
			args := append(strings.Fields(command), "--virtual", "--salt=golden", "--out="+dir)
			status := execute(t.Context(), args, io.Discard, t.Output())
			got := fmt.Sprintf("exit status %d\n%s", status, describeRun(t, dir))
			requireSameReport(t, dir)
			if *updateGolden {
				if err := os.WriteFile(path, []byte(command+"\n"+got), 0o666); err != nil {
					t.Fatal(err)
				}
			} else if got != want {
				t.Errorf("got:\n%s\nwant:\n%s\nIf the change is meant, run with -update-golden.", got, want)
			}
		})
	}
}

// requireSameReport checks that what a run made of its rows as they came is what report makes of its folder.
func requireSameReport(t *testing.T, dir string) {
	results := func() (texts []string) {
		for _, name := range []string{folder.SummaryFile, folder.AnalysisFile, folder.ReportFile} {
			path := filepath.Join(dir, name)
			texts = append(texts, string(testenv.Must(os.ReadFile(path))))
			if err := os.Remove(path); err != nil {
				t.Fatal(err)
			}
		}
		return texts
	}
	ofRun := results()
	execute(t.Context(), []string{"report", dir}, io.Discard, t.Output())
	for i, text := range results() {
		if text != ofRun[i] {
			t.Errorf("report gives\n%.2000s\nwhere the run gave\n%.2000s", text, ofRun[i])
		}
	}
}

// describeRun returns a run's main figures, for people, and a digest of each log and result.
func describeRun(t *testing.T, dir string) string {
	var text strings.Builder
	s := testrun.Summary(t, dir)
	steady := s.Windows.Steady
	fmt.Fprintf(&text, "steady requests %d, errors %d\n", s.Attempted.Steady, s.Errored.Steady)
	fmt.Fprintf(&text, "TTFT p90 %.6f s, TPOT p90 %.6f s, hit ratio %.6f\n",
		stats.Or(steady.TTFT.P90, math.NaN()), stats.Or(steady.TPOT.P90, math.NaN()), stats.Or(steady.PrefixCacheHitRatio, math.NaN()))
	for _, warning := range s.Warnings {
		fmt.Fprintln(&text, "warning", warning.Code)
	}
	for _, path := range testenv.Must(filepath.Glob(filepath.Join(dir, "*.jsonl*"))) {
		file, digest := testenv.Must(files.Open(path)), sha256.New()
		testenv.Must(io.Copy(digest, file))
		file.Close()
		fmt.Fprintf(&text, "%.8x %s\n", digest.Sum(nil), strings.TrimSuffix(filepath.Base(path), ".zst"))
	}
	for _, name := range []string{folder.SummaryFile, folder.AnalysisFile} {
		digest := sha256.New()
		writeFigures(digest, "", readJSON(t, filepath.Join(dir, name)))
		fmt.Fprintf(&text, "%.8x %s\n", digest.Sum(nil), name)
	}
	return text.String()
}

// writeFigures writes every value of a JSON document but its sentences, which may be reworded.
func writeFigures(w io.Writer, key string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			writeFigures(w, key+"."+name, value[name])
		}
	case []any:
		for i, item := range value {
			writeFigures(w, fmt.Sprint(key, ".", i), item)
		}
	default:
		if text, ok := value.(string); !ok || !strings.Contains(text, " ") {
			fmt.Fprintln(w, key, value)
		}
	}
}

//go:noinline
func multiplyAdd(x, y, z float64) float64 { return x*y + z }

func fusesMultiplyAdd() bool { return multiplyAdd(0.1, 10, -1) != 0 }
