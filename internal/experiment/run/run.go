// Package run makes one run from end to end: it finds the server, prints the
// preview, owns the run folder, shows progress, and has the folder reported on.
package run

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/turnload/turnload/internal/result"
	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/verdict"
	"github.com/turnload/turnload/internal/result/warning"
)

// A Result is a run that got as far as its load.
type Result struct {
	*folder.Run
	*verdict.Result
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

// Execute makes a run, and writes its preview and progress to stderr. A run that
// stopped early returns both what it measured and the cause.
func Execute(ctx context.Context, spec Spec, stderr io.Writer) (*Result, error) {
	spec.Salt = cmp.Or(spec.Salt, strings.ToLower(rand.Text()[:12]))
	out, err := claim(&spec)
	if err != nil {
		return nil, err
	}
	connection, err := spec.connect(ctx, out.dir, stderr)
	if err != nil {
		out.abandon()
		return nil, err
	}
	run := &folder.Run{Dir: out.dir, Manifest: spec.manifest(connection)}
	if message := spec.coarseProxyBlocks(ctx); message != "" {
		run.Warnings = append(run.Warnings, folder.Warning{Code: warning.ProxyBlocksCoarse, Message: message})
		fmt.Fprintln(stderr, message)
	}
	l, err := prepareLoad(&spec, connection, run, out.records, stderr)
	if err != nil {
		_, _ = connection.Close() // the refusal is the news
		out.abandon()
		return nil, err
	}

	loadErr := l.play(ctx)
	lateness, childErr := connection.Close()
	if spec.AfterLoad != nil {
		childErr = errors.Join(childErr, spec.AfterLoad())
	}
	run.Ending.SimLatenessP99S = lateness
	noteError(run.Ending, childErr)
	saveErr := run.Save()
	explained, reportErr := result.Write(run, analysis.Inputs{})
	out.compressLogs()
	err = errors.Join(loadErr, childErr, cmp.Or(saveErr, reportErr))
	if explained == nil {
		return nil, err
	}
	return &Result{run, explained}, err
}

func (s *Spec) connect(ctx context.Context, logDir string, stderr io.Writer) (*Connection, error) {
	if s.Virtual {
		return s.virtualConnection(), nil
	}
	return Connect(ctx, &s.Settings, logDir, stderr)
}
