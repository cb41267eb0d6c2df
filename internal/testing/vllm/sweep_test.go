package vllm

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/testing/realtest"
	"github.com/turnload/turnload/internal/testing/testenv"
)

// Sessions overlap, and grow to 65 blocks each. All of them together fit the large pool.
const poolPlan = `
repeats: 1
defaults:
  trace: %s
  rate: 8
  warmup: 0s
  duration: 4s
  drain: 10m
  serve: %s
  worker: http://127.0.0.1:8000
cells:
  - {name: small, env: {BLOCKS: 80}}
  - {name: large, env: {BLOCKS: 8000}}
`

func TestRealSweepComparesTwoPools(t *testing.T) {
	vllm := Command(t, Options{Flags: []string{"--max-model-len", "1200"}, Env: []string{"EXTRA_PACKAGES=" + installedPlugin(t)}})
	serve := "exec '" + strings.Join(vllm.Args, "' '") + `' --num-gpu-blocks-override "$BLOCKS"`
	plan := testenv.Lines(t, fmt.Sprintf(poolPlan, realtest.Sessions(t, 8, 4), testenv.Must(json.Marshal(serve))))
	out := filepath.Join(t.TempDir(), "sweep")
	output := realtest.Exits(t, 0, realtest.Shell("turnload sweep "+plan+" --out "+out, vllm.Env...))
	if testenv.Answers("http://127.0.0.1:8000/health") {
		t.Error("the sweep left its server running")
	}

	for cell, blocks := range map[string]int{"small": 80, "large": 8000} {
		dirs := testenv.Must(filepath.Glob(filepath.Join(out, cell, "*")))
		if len(dirs) != 1 {
			t.Fatalf("the runs of %s are %q:\n%s", cell, dirs, output)
		}
		run := realtest.ReadRun(t, dirs[0], output)
		if run.Summary.Completed.Steady == 0 || run.Summary.Errored.Steady > 0 {
			t.Errorf("%s: %+v", cell, run.Summary.Windows.Steady.Errors)
		}
		snapshots := readRows[schema.Snapshot](t, filepath.Join(run.Dir, "kv_0.jsonl"))
		if len(snapshots) == 0 || snapshots[0].TotalBlocks != blocks-1 {
			t.Errorf("%s has the snapshots %+v", cell, snapshots)
		}
		if cell == "large" {
			// The last steps too, although the sweep has ended the server.
			checkHistories(t, readRows[step](t, filepath.Join(run.Dir, "engine_0.jsonl")), run.Records...)
		}
		found := analyze(t, run, "")
		if evicts := found.Reuse.LostEvicted > 0; evicts != (cell == "small") || found.Logs.Steps.Uncovered > 0 {
			t.Errorf("%s: %+v, step log %+v", cell, found.Reuse.Tokens, *found.Logs.Steps)
		}
		if log := testenv.Must(os.ReadFile(filepath.Join(run.Dir, "server_0.log"))); !strings.Contains(string(log), "startup complete") {
			t.Errorf("%s kept this output: %s", cell, log)
		}
	}
}
