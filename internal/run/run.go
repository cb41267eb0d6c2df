// Package run makes one run from end to end: it finds the server, prints the
// plan, owns the run folder, shows progress, and has the folder reported on.
package run

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/analysis"
	"github.com/turnload/turnload/internal/folder"
	"github.com/turnload/turnload/internal/report"
)

// A Result is a run that got as far as its load.
type Result struct {
	*folder.Run
	*report.Result
}

// Unsuccessful returns an error if no request of the run succeeded.
func (r *Result) Unsuccessful() error {
	switch s := r.Summary; {
	case s.Successes() > 0:
		return nil
	case s.FirstError != "":
		return fmt.Errorf("no request succeeded; the first error: %s", s.FirstError)
	case r.Shard != nil && s.SessionsArrived == 0:
		return nil // with few arrivals, a shard may rightly get none
	}
	return errors.New("no request succeeded; none was sent, or none finished in time")
}

// Execute makes a run, and writes its plan and progress to stderr. A run that
// stopped early returns both what it measured and the cause.
func Execute(ctx context.Context, spec Spec, stderr io.Writer) (*Result, error) {
	spec.Player.Salt = cmp.Or(spec.Player.Salt, strings.ToLower(rand.Text()[:12]))
	place, err := claim(&spec)
	if err != nil {
		return nil, err
	}
	connection, err := spec.Server.Connect(ctx, place.dir, stderr)
	if err != nil {
		place.abandon()
		return nil, err
	}
	run := &folder.Run{Dir: place.dir, Manifest: spec.manifest(connection)}
	l, err := prepareLoad(&spec, connection, run, place.records, stderr)
	if err != nil {
		_, _ = connection.Close() // the refusal is the news
		place.abandon()
		return nil, err
	}

	loadErr := l.play(ctx)
	lateness, childErr := connection.Close()
	run.Ending.SimLatenessP99S = lateness
	saveErr := run.Save()
	explained, reportErr := report.Write(run, analysis.Inputs{})
	err = errors.Join(loadErr, childErr, cmp.Or(saveErr, reportErr))
	if explained == nil {
		return nil, err
	}
	return &Result{run, explained}, err
}

// A place is a folder claimed for a run that may yet be refused.
type place struct {
	dir     string
	records *os.File
	isNew   bool
	// childLogs are the patterns of the files that a child process will write.
	childLogs []string
}

func claim(spec *Spec) (*place, error) {
	p := &place{dir: spec.Out}
	if spec.Server.BuiltIn() {
		p.childLogs = []string{"engine_*.jsonl*", "kv_*.jsonl*"}
	}
	if len(spec.Server.Endpoints) == 0 {
		p.childLogs = append(p.childLogs, folder.BreakdownFile+"*")
	}
	_, err := os.Stat(p.dir)
	p.isNew, err = err != nil, nil
	if p.dir == "" {
		label := spec.command()
		if spec.Shard != nil {
			label += fmt.Sprintf("-shard%d", spec.Shard.Index)
		}
		p.dir, err = folder.Fresh(label)
	} else if len(p.find(p.childLogs)) > 0 {
		err = fmt.Errorf("%s %w", p.dir, folder.ErrTaken)
	}
	if err == nil {
		p.records, err = folder.Claim(p.dir)
	}
	return p, err
}

// abandon removes what a run that sent nothing has left, so that the folder can be used again.
func (p *place) abandon() {
	p.records.Close()
	own := []string{folder.RecordsFile, folder.SamplesFile, folder.PrimingFile, folder.ScrapesFile, folder.ManifestFile}
	for _, name := range p.find(append(own, p.childLogs...)) {
		_ = os.Remove(filepath.Join(p.dir, name)) // what stays is in no one's way but the next run's, which says so
	}
	if p.isNew {
		_ = os.Remove(p.dir)
	}
}

// find returns the names in the folder that match any of some patterns.
func (p *place) find(patterns []string) (names []string) {
	entries, _ := os.ReadDir(p.dir) // a folder that cannot be read fails the claim
	for _, entry := range entries {
		if slices.ContainsFunc(patterns, func(pattern string) bool {
			matched, _ := filepath.Match(pattern, entry.Name())
			return matched
		}) {
			names = append(names, entry.Name())
		}
	}
	return names
}
