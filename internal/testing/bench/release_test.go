package bench

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/testing/testenv"
)

const release = "735a2bc"

// buildRelease builds the release from this checkout's history.
func buildRelease(b *testing.B) string {
	dir := b.TempDir()
	cmd := exec.Command("sh", "-c", `git -C "$0" archive "$1" | tar -x && go build ./cmd/turnload`, testenv.Root(), release)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "CGO_ENABLED=0")
	testenv.Measure(b, cmd)
	return filepath.Join(dir, "turnload")
}

// BenchmarkAgainstRelease has both play and load the 24 recorded Claude Code sessions, in turn.
func BenchmarkAgainstRelease(b *testing.B) {
	weka, turnload, released, dir := testenv.Shared(b, "traces/weka"), testenv.Build(b, "cmd/turnload"), buildRelease(b), b.TempDir()
	run := func(b *testing.B, program, args string) testenv.Cost {
		defer os.RemoveAll(filepath.Join(dir, "runs"))
		cmd := exec.Command(program, strings.Fields(args)...)
		cmd.Dir = dir
		return testenv.Measure(b, cmd)
	}
	// The release writes what both can read.
	run(b, released, "trace convert "+weka+" -o weka.jsonl")
	run(b, released, "trace convert "+weka+" --copies 28 -o many.jsonl")
	run(b, released, "trace convert many.jsonl -o many.jsonl.zst")

	const load = " --virtual --workers 64 --policy unified --trace weka.jsonl --skip-overlong --slo-ttft 5s --slo-tpot 50ms "
	for _, c := range []struct{ name, args string }{
		{"run-8h", "srr" + load + "--warm-start --rate 0.08 --duration 8h"},
		// This one is too long to fold, and reads its rows back.
		{"run-16h", "srr" + load + "--warm-start --rate 0.08 --duration 16h"},
		// Both make 24 trials, nearly all of them at the same loads.
		{"search", "search" + load + "--duration 10m --tolerance 1%"},
		{"load", "trace stats many.jsonl"},
		{"load-zstd", "trace stats many.jsonl.zst"},
	} {
		b.Run(c.name, func(b *testing.B) {
			pairs := testenv.Pairs{}
			for b.Loop() {
				theirs, ours := run(b, released, c.args), run(b, turnload, c.args)
				pairs.Add("CPU-s", ours.CPU.Seconds(), theirs.CPU.Seconds())
				pairs.Add("s", ours.Wall.Seconds(), theirs.Wall.Seconds())
				pairs.Add("MiB", ours.PeakMiB, theirs.PeakMiB)
			}
			pairs.Report(b)
		})
	}
}
