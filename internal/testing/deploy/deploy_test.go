// Package deploy_test tries the ways in which turnload gets onto other machines:
// go install, and the files in docs/deploy.
package deploy_test

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/warning"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/testing/testrun"
)

func shipped(name string) string { return filepath.Join(testenv.Root(), "docs", "deploy", name) }

func run(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd.Args, err, output)
	}
	return string(output)
}

func startSimulator(t *testing.T, turnload string) string {
	return testenv.Serve(t, exec.Command(turnload, "sim", "--listen=127.0.0.1:0", "--time-scale=0.05"), 1)[0]
}

// checkMerged wants in dir three shards that each played their own arrivals, and their sum.
func checkMerged(t *testing.T, dir string) {
	t.Helper()
	successes := 0
	for i, name := range []string{"shard-0", "shard-1", "shard-2"} {
		shard, before := testenv.Must(folder.Open(filepath.Join(dir, name))), successes
		for record, err := range shard.Records(folder.RecordsFile) {
			if err != nil || record.ArrivalIndex%3 != i {
				t.Fatalf("%s played arrival %d, with error %v", name, record.ArrivalIndex, err)
			}
			if record.Status == "ok" {
				successes++
			}
		}
		if successes == before {
			t.Errorf("no request of %s succeeded", name)
		}
	}
	merged := testrun.Summary(t, filepath.Join(dir, "merged"))
	if merged.Successes() != successes {
		t.Errorf("the merged run has %d successes, and its shards %d", merged.Successes(), successes)
	}
	for _, code := range []string{warning.ShardsIncomplete, warning.StoppedEarly, warning.RequestsFailed, warning.CachedAboveExpected} {
		if merged.Warned(code) {
			t.Errorf("the merged run warns of %s: %v", code, merged.Warnings)
		}
	}
}

func TestRealInstallIsStaticAndStandsAlone(t *testing.T) {
	testenv.Real(t)
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has static binaries")
	}
	bin, dir := t.TempDir(), t.TempDir()
	install := exec.Command("go", "install", "./cmd/turnload")
	install.Dir, install.Env = testenv.Root(), append(os.Environ(), "CGO_ENABLED=0", "GOBIN="+bin)
	run(t, install)

	turnload := filepath.Join(bin, "turnload")
	binary := testenv.Must(elf.Open(turnload))
	defer binary.Close()
	for _, segment := range binary.Progs {
		if segment.Type == elf.PT_INTERP || segment.Type == elf.PT_DYNAMIC {
			t.Errorf("the binary has a segment %v, so it is linked dynamically", segment.Type)
		}
	}

	srr := exec.Command(turnload, "srr", "--rate=2", "--duration=2s", "--warm-start", "--shrink=16", "--out=run")
	srr.Dir, srr.Env = dir, []string{}
	run(t, srr)
	if summary := testrun.Summary(t, filepath.Join(dir, "run")); summary.Successes() == 0 {
		t.Error("no request succeeded")
	}
}
