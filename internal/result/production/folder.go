package production

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/warning"
	"github.com/turnload/turnload/internal/units"
)

// Save writes the traffic as a run folder: the set-up's --out, or else a new one.
func (t *Traffic) Save(ctx context.Context, version string) (*folder.Run, error) {
	dir, err := t.chooseFolder()
	if err != nil {
		return nil, err
	}
	records, err := folder.Claim(dir)
	if err != nil {
		return nil, err
	}
	defer records.Close()
	run, buffered := &folder.Run{Dir: dir, Manifest: t.manifest(version)}, bufio.NewWriter(records)
	err = errors.Join(writeLines(ctx, buffered, t.Records()), buffered.Flush())
	if err == nil {
		err = files.Create(ctx, run.Path(folder.SamplesFile), func(w io.Writer) error { return writeLines(ctx, w, t.samples()) })
	}
	if err == nil {
		err = run.Save()
	}
	if err != nil { // so that the same --out can be tried again
		_, _ = os.Remove(run.Path(folder.RecordsFile)), os.Remove(run.Path(folder.SamplesFile))
		return nil, err
	}
	return run, nil
}

func writeLines[T any](ctx context.Context, w io.Writer, rows iter.Seq[T]) error {
	for row := range rows {
		if err := errors.Join(context.Cause(ctx), files.WriteJSONLine(w, row)); err != nil {
			return err
		}
	}
	return nil
}

func (t *Traffic) manifest(version string) folder.Manifest {
	m := folder.Manifest{FormatVersion: folder.FormatVersion, Version: version, CommandLine: t.setup.TrafficCommandLine(), Setup: t.setup.Public()}
	for _, note := range t.Notes() {
		// A note's example has a path under the logs, whose folders are named for people and projects.
		note, _, _ = strings.Cut(note, " (the first: ")
		m.Notes = append(m.Notes, note)
	}
	arrivals := make(map[int]bool)
	for _, r := range t.requests {
		arrivals[r.arrival] = true
	}
	trace := &m.Trace
	trace.Name, trace.Digest, trace.Format, trace.BlockSize = t.Trace.Name, t.Trace.Digest, t.Trace.Format, t.Trace.BlockSize
	trace.Sessions, trace.Requests, trace.SpanS = len(arrivals), len(t.requests), seconds(t.end-t.start)
	m.FromS, m.ToS = t.from.Seconds(), t.to.Seconds()

	start, end := seconds(t.start), seconds(t.end)
	m.Bounds, m.Ending = folder.Bounds{RunStartUnix: &start, WarmupEndUnix: &start, SteadyEndUnix: &end, DrainEndUnix: &end}, &folder.Ending{Unix: end}
	if t.Unrecorded > 0 {
		m.Warnings = append(m.Warnings, folder.Warning{Code: warning.RecordsUnreadable, Message: fmt.Sprintf(
			"The recorder dropped %s, which are in no figure. What they put in the cache is not known either.", units.Counted(t.Unrecorded, "request"))})
	}
	return m
}

// chooseFolder keeps the results away from an agent's logs, which the agent reads and prunes.
func (t *Traffic) chooseFolder() (string, error) {
	out := t.setup.Out
	switch {
	case out != "" && t.isAmongLogs(out):
		return "", fmt.Errorf("--out %s %w", out, ErrAmongLogs)
	case out != "":
		return out, nil
	case t.isAmongLogs("runs"):
		return os.MkdirTemp("", "turnload-report-")
	}
	return folder.Fresh("report")
}

// ErrAmongLogs is in the error for an --out within the folder that was read.
var ErrAmongLogs = errors.New("lies among the logs; name a folder elsewhere")

// isAmongLogs reports whether a folder would lie in that of the logs, or in the home of the agent that wrote them.
func (t *Traffic) isAmongLogs(dir string) bool {
	if t.Trace.Format == "recording" {
		return false
	}
	logs, out := steps(t.setup.Trace.Path), steps(dir)
	if home := slices.IndexFunc(logs, func(name string) bool { return name == ".claude" || name == ".codex" || name == ".pi" }); home >= 0 {
		logs = logs[:home+1]
	} else if home := slices.Index(logs, "opencode"); home > 0 && logs[home-1] == "share" {
		logs = logs[:home+1]
	}
	return len(out) >= len(logs) && slices.Equal(out[:len(logs)], logs)
}

// steps returns the names along a path, which need not exist, from the root and without symbolic links.
func steps(path string) []string {
	path, _ = filepath.Abs(path) // without a working directory, nothing can be written under it
	resolved, err := filepath.EvalSymlinks(path)
	if above := filepath.Dir(path); err != nil && above != path {
		return append(steps(above), filepath.Base(path))
	}
	return strings.FieldsFunc(resolved, func(r rune) bool { return r == filepath.Separator })
}
