package realtest

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/verdict"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/testing/testrun"
	"github.com/turnload/turnload/metrics"
)

// Shell returns a command that runs a script in bash, with variables given as NAME=VALUE.
func Shell(script string, variables ...string) *exec.Cmd {
	cmd := exec.Command("bash", "-euc", script)
	cmd.Env = append(os.Environ(), variables...)
	return cmd
}

// Exits runs a command to its end, checks its status, and returns all that it printed.
func Exits(t testing.TB, status int, cmd *exec.Cmd) string {
	t.Helper()
	Isolated(t)
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil || cmd.ProcessState.ExitCode() != status {
		t.Fatalf("%v: %v, want status %d\n%s", cmd.Args, err, status, output)
	}
	return string(output)
}

// Turnload runs turnload with arguments as a shell reads them. It must succeed.
func Turnload(t testing.TB, args string) string {
	t.Helper()
	return Exits(t, 0, Shell("exec turnload "+args))
}

// A Run is a load command that has ended.
type Run struct {
	Dir string
	// Output is all that the command printed.
	Output  string
	Summary verdict.Summary
	Records []metrics.Record
}

// Load runs a load command such as "srr --rate 2 --endpoint URL", and reads its run folder.
func Load(t testing.TB, args string) Run {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "run")
	return ReadRun(t, dir, Turnload(t, args+" --out "+dir))
}

// ReadRun reads the folder of a command that printed output, which is shown if the test fails.
func ReadRun(t testing.TB, dir, output string) Run {
	t.Helper()
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("turnload said:\n%s", output)
		}
	})
	run := Run{Dir: dir, Output: output, Summary: testrun.Summary(t, dir)}
	for record, err := range (&folder.Run{Dir: dir}).Records(folder.RecordsFile) {
		if err != nil {
			t.Fatal(err)
		}
		run.Records = append(run.Records, record)
	}
	return run
}

// An Analysis is analysis.json, with the causes of slow requests by name.
type Analysis struct {
	analysis.Analysis
	Findings     []string
	SlowRequests struct {
		Count  int
		Causes map[string]int
	} `json:"slow_requests"`
}

// Analysis reads the run's analysis as it was last written.
func (r Run) Analysis() Analysis {
	return testenv.Must(folder.ReadJSON[Analysis](filepath.Join(r.Dir, folder.AnalysisFile)))
}

// Scrapes reads the rows of the run's --scrape.
func (r Run) Scrapes(t testing.TB) (rows []schema.ScrapeRow) {
	t.Helper()
	file := testenv.Must(os.Open(filepath.Join(r.Dir, folder.ScrapesFile)))
	defer file.Close()
	for row, err := range files.ReadJSONLines[schema.ScrapeRow](file, nil) {
		if err != nil || row.Error != "" {
			t.Fatalf("a scrape failed: %v %s", err, row.Error)
		}
		rows = append(rows, row)
	}
	return rows
}
