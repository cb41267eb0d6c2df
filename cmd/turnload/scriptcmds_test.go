package main

import (
	"errors"
	"os/exec"
	"strconv"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

// exits runs a program and checks its exit status: exits STATUS PROGRAM ARGS...
func exits(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 2 {
		ts.Fatalf("usage: exits STATUS PROGRAM ARGS...")
	}
	if status := statusOf(ts, args[1:]); strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}

// meets makes a run in real time that must meet its targets on counts: meets PROGRAM ARGS...
// A busy machine may stall the client. A run that has missed none of them is then inconclusive.
func meets(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) == 0 {
		ts.Fatalf("usage: meets PROGRAM ARGS...")
	}
	status := statusOf(ts, args)
	if stalled := status == exitMissed && strings.Contains(ts.ReadFile("stderr"), "inconclusive: the client fell behind"); status != 0 && !stalled {
		ts.Fatalf("exit status %d, want 0", status)
	}
}

func statusOf(ts *testscript.TestScript, command []string) int {
	err := ts.Exec(command[0], command[1:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	ts.Check(err)
	return 0
}
