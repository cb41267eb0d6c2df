package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/turnload/turnload/internal/testing/testenv"
)

// exits runs a program and checks its exit status: exits STATUS PROGRAM ARGS...
func exits(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 2 {
		ts.Fatalf("usage: exits STATUS PROGRAM ARGS...")
	}
	status := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}

// follow runs a page's shell blocks, but those of the go command, beside its
// YAML files. Each OLD in the page becomes NEW: follow PAGE [OLD NEW]...
func follow(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args)%2 == 0 {
		ts.Fatalf("usage: follow PAGE [OLD NEW]...")
	}
	page := ts.ReadFile(filepath.Join(testenv.Root(), args[0]))
	for pair := range slices.Chunk(args[1:], 2) {
		if !strings.Contains(page, pair[0]) {
			ts.Fatalf("%s has no %q", args[0], pair[0])
		}
		page = strings.ReplaceAll(page, pair[0], pair[1])
	}
	commands, files := testenv.Examples(page)
	for name, text := range files {
		ts.Check(os.WriteFile(ts.MkAbs(name), []byte(text), 0o600))
	}
	commands = slices.DeleteFunc(commands, func(block string) bool { return strings.HasPrefix(block, "go ") })
	ts.Check(ts.Exec("sh", "-ec", strings.Join(commands, "\n")))
}
