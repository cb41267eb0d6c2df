package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"
	"testing"

	"github.com/turnload/turnload/internal/testing/testenv"
)

func writeTemp(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}

// A fit that went on to the end of even its first step would outlast the test's time limit.
func TestASignalEndsALongFit(t *testing.T) {
	table := "isl,osl,concurrency,ttft_ms,tpot_ms\n1000,1000,4096,90000,60\n"
	for i := range 200 {
		table += fmt.Sprintf("%d,100000,4000,90000,60\n", 8000+i)
	}
	out := filepath.Join(t.TempDir(), "worker.yaml")
	cmd := exec.Command("turnload", "fit", writeTemp(t, "table.csv", table), "-o", out)
	stderr := testenv.Must(cmd.StderrPipe())
	testenv.Start(t, cmd)
	var word string
	if _, err := fmt.Fscan(stderr, &word); err != nil || word != "Fitting" {
		t.Fatalf("it began with %q: %v", word, err)
	}
	if err := cmd.Process.Signal(syscall.SIGINT); err != nil {
		t.Fatal(err)
	}
	_ = cmd.Wait() // its status is checked
	if _, err := os.Stat(out); cmd.ProcessState.ExitCode() != exitInterrupted || err == nil {
		t.Errorf("%v, and of the profile: %v", cmd.ProcessState, err)
	}
}

// Nothing ever writes to the pipe, so each command is stuck in work that knows no context.
func TestAStoppedCommandLeavesItsWork(t *testing.T) {
	dir := filepath.Dir(writeTemp(t, "run.json", `{"format_version": 1, "command": "srr"}`))
	pipe := filepath.Join(dir, "metrics.jsonl")
	if err := syscall.Mkfifo(pipe, 0o666); err != nil {
		t.Fatal(err)
	}
	plan := writeTemp(t, "plan.yaml", "cells: [{name: a, rate: 1, trace: "+pipe+"}]")
	defer debug.SetGCPercent(debug.SetGCPercent(100)) // the commands take this process for their own
	stopped, stop := context.WithCancel(t.Context())
	stop()
	for _, line := range []string{"report DIR", "compare DIR --vs DIR", "fit DIR -o DIR/out.yaml", "trace stats PIPE", "trace cache PIPE", "trace convert PIPE -o -", "srr --rate 1 --trace PIPE", "sweep --check PLAN"} {
		var output strings.Builder
		if status := execute(stopped, strings.Fields(strings.NewReplacer("DIR", dir, "PIPE", pipe, "PLAN", plan).Replace(line)), &output, &output); status != exitInterrupted {
			t.Errorf("%s: status %d\n%s", line, status, &output)
		}
	}
}
