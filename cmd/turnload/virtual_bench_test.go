package main

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/testing/testrun"
)

// turnloadIn runs a command in a folder, and returns what it and its children used.
func turnloadIn(b testing.TB, dir, args string) testenv.Cost {
	cmd := exec.Command("turnload", strings.Fields(args)...)
	cmd.Dir = dir
	return testenv.Measure(b, cmd)
}

// microsARequest returns the CPU time of a whole load command, its simulator and its report included.
func microsARequest(b *testing.B, dir, args string) (micros float64, used testenv.Cost) {
	out := filepath.Join(b.TempDir(), "run")
	used = turnloadIn(b, dir, args+" --out "+out)
	s := testrun.Summary(b, out)
	if s.Errored.Steady*100 > s.Attempted.Steady {
		b.Fatalf("%s overloads its cluster: %d of %d requests failed", args, s.Errored.Steady, s.Attempted.Steady)
	}
	return float64(used.CPU.Microseconds()) / float64(s.Successes()), used
}

// The virtual run is longer, so that it too is mostly requests and not start-up.
func BenchmarkVirtualAgainstHTTP(b *testing.B) {
	const load = "srr --workers 8 --rate 4 --warm-start --warmup 0s --drain 0s "
	for b.Loop() {
		http, _ := microsARequest(b, b.TempDir(), load+"--duration 30s")
		virtual, _ := microsARequest(b, b.TempDir(), load+"--duration 30m --virtual")
		b.ReportMetric(http, "http-µs/request")
		b.ReportMetric(virtual, "virtual-µs/request")
		b.ReportMetric(http/virtual, "times-less-CPU")
	}
}

func BenchmarkVirtualByContext(b *testing.B) {
	dir := b.TempDir()
	for b.Loop() {
		var micros []float64
		for _, tokens := range []string{"20000", "200000"} {
			turnloadIn(b, dir, "trace synth --sessions 100 --max-context 400000 --new-tokens 100 --first-message "+tokens+" -o "+tokens+".jsonl")
			cost, _ := microsARequest(b, dir, "srr --virtual --workers 8 --rate 0.01 --duration 200h --trace "+tokens+".jsonl")
			b.ReportMetric(cost, tokens+"-µs/request")
			micros = append(micros, cost)
		}
		b.ReportMetric(micros[1]/micros[0], "ratio")
	}
}

func BenchmarkVirtualDay(b *testing.B) {
	dir := b.TempDir()
	turnloadIn(b, dir, "trace synth --profile claude-code -o day.jsonl")
	for b.Loop() {
		micros, used := microsARequest(b, dir, "srr --virtual --workers 64 --rate 0.1 --duration 24h --warm-start --skip-overlong --trace day.jsonl")
		b.ReportMetric(micros, "µs/request")
		b.ReportMetric(used.CPU.Seconds(), "CPU-s")
		b.ReportMetric(used.PeakMiB, "peak-MiB")
	}
}

// BenchmarkSize sizes 24 set-ups, since it also tries both precisions of the KV cache.
func BenchmarkSize(b *testing.B) {
	for model, flags := range map[string]string{
		"Qwen3-32B":             "--tensor-parallel-size 2,4,8 --kv-offloading-size 0,512 --max-model-len 262144",
		"Qwen3-Coder-480B-A35B": "--tensor-parallel-size 4,8,16 --kv-offloading-size 0,1024 --quantization fp8",
	} {
		b.Run(model, func(b *testing.B) {
			args := "size --rate 0.05 --slo-ttft 5s --slo-tpot 50ms --gpu-type H200,B200 --price H200=3.2,B200=5.5 " + flags +
				" --model-config " + testenv.Shared(b, "gpu/models/"+model+".json") + " --trace " + claudeCodeTrace(b)
			for b.Loop() {
				used := turnloadIn(b, b.TempDir(), args)
				b.ReportMetric(used.CPU.Seconds(), "CPU-s")
				b.ReportMetric(used.PeakMiB, "MiB")
			}
		})
	}
}
