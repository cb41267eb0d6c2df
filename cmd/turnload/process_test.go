package main

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/verdict"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/testing/testrun"
	"github.com/turnload/turnload/metrics"
)

// A process is a load command with a run folder of its own.
type process struct {
	*exec.Cmd
	t      *testing.T
	dir    string
	stderr bytes.Buffer
}

// command prepares a process. The shell runs prelude first, to set limits.
func command(t *testing.T, prelude, args string) *process {
	return commandIn(t, filepath.Join(t.TempDir(), "run"), prelude, args)
}

func commandIn(t *testing.T, dir, prelude, args string) *process {
	p := &process{t: t, dir: dir}
	p.Cmd = exec.Command("sh", append([]string{"-c", prelude + "\n" + `exec turnload "$@"`, "sh"}, append(strings.Fields(args), "--out", dir)...)...)
	p.Stderr = &p.stderr
	return p
}

func (p *process) start() *process {
	testenv.Start(p.t, p.Cmd)
	return p
}

// waitFor waits until the run has written so many records that hold some text.
func (p *process) waitFor(count int, text string) {
	p.t.Helper()
	testenv.Eventually(p.t, "records with "+text, func() bool { return p.written(text) >= count })
}

func (p *process) written(text string) int {
	data, _ := os.ReadFile(filepath.Join(p.dir, folder.RecordsFile)) // it may not be there yet
	return bytes.Count(data, []byte(text))
}

// exits waits for the process, and checks its status and what it said.
func (p *process) exits(status int, says ...string) {
	p.t.Helper()
	if _, exited := errors.AsType[*exec.ExitError](p.Wait()); p.ProcessState.ExitCode() != status || exited == (status == 0) {
		p.t.Fatalf("%v, want status %d\n%s", p.ProcessState, status, &p.stderr)
	}
	for _, text := range says {
		if !strings.Contains(p.stderr.String(), text) {
			p.t.Errorf("it did not say %q:\n%s", text, &p.stderr)
		}
	}
}

func (p *process) summary() verdict.Summary { return testrun.Summary(p.t, p.dir) }

// records returns the run's records by request id, and checks that all are whole and none is doubled.
func (p *process) records() map[string]metrics.Record {
	p.t.Helper()
	records := make(map[string]metrics.Record)
	for r, err := range (&folder.Run{Dir: p.dir}).Records(folder.RecordsFile) {
		if _, doubled := records[r.RequestID]; err != nil || doubled {
			p.t.Fatalf("the record of %q: %v", r.RequestID, err)
		}
		records[r.RequestID] = r
	}
	return records
}

// hasRecordOf checks that every request which a server saw has a record.
func (p *process) hasRecordOf(server *testenv.Perfect) {
	p.t.Helper()
	records := p.records()
	for _, request := range server.Requests() {
		if id := request.Header.Get("X-Request-Id"); records[id].RequestID == "" {
			p.t.Errorf("%s has no record", id)
		}
	}
}
