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

	"github.com/turnload/turnload/internal/load/session"
	"github.com/turnload/turnload/internal/result"
	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/verdict"
)

// CheckSuccess returns an error if no request of a run succeeded.
func CheckSuccess(r *verdict.Result) error {
	switch s := r.Summary; {
	case s.Successes() > 0:
		return nil
	case s.FirstError != "":
		return fmt.Errorf("no request succeeded; the first error: %s", s.FirstError)
	case r.Run.Shard != nil && s.SessionsArrived == 0:
		return nil // with few arrivals, a shard may rightly get none
	}
	return errors.New("no request succeeded; none was sent, or none finished in time")
}

// Execute makes a run, and writes its preview and progress to stderr. A run that
// stopped early returns both what it measured and the cause.
func Execute(ctx context.Context, spec Spec, stderr io.Writer) (*verdict.Result, error) {
	spec.Salt = cmp.Or(spec.Salt, strings.ToLower(rand.Text()[:12]))
	played, out, err := spec.record(ctx, stderr)
	if played == nil {
		return nil, err
	}
	explained, reportErr := played.explain()
	if reportErr == nil {
		reportErr = result.Save(played.run, explained)
	}
	out.compressLogs()
	// A run that gave up is the one most in need of another policy.
	if spec.ComparePolicies && reportErr == nil && played.run.Ending.Played() {
		reportErr = comparePolicies(ctx, &spec, explained, stderr)
	}
	return explained, errors.Join(err, reportErr)
}

// record claims a folder and plays the load into it. It returns no load if nothing was sent.
func (s *Spec) record(ctx context.Context, stderr io.Writer) (*load, *claimedFolder, error) {
	out, err := claim(s)
	if err != nil {
		return nil, nil, err
	}
	l := &load{spec: s}
	if err := l.prepare(ctx, out, stderr); err != nil {
		_, _ = l.connection.Close() // the refusal is the news
		out.abandon()
		return nil, nil, err
	}

	loadErr := l.play(ctx)
	lateness, childErr := l.connection.Close()
	if s.AfterLoad != nil {
		childErr = errors.Join(childErr, s.AfterLoad())
	}
	l.run.Ending.SimLatenessP99S = lateness
	noteError(l.run.Ending, childErr)
	return l, out, errors.Join(loadErr, childErr, l.run.Save())
}

// explain reads the folder, unless a fold has seen all that is in it.
func (l *load) explain() (*verdict.Result, error) {
	fold := l.fold
	l.fold = nil
	if fold == nil || !fold.Started() || !l.run.Ending.Played() {
		return verdict.Read(l.run, analysis.Inputs{})
	}
	run, analyzed, err := fold.Finish()
	if err != nil {
		return nil, err
	}
	return verdict.Conclude(run, analyzed)
}

// A watchError is one with which Spec.Watch stopped the run.
type watchError struct{ error }

func (e watchError) Unwrap() error { return e.error }

// noteError adds an error, unless nil, to a run's ending. The first gives the reason.
func noteError(ending *folder.Ending, err error) {
	if err == nil {
		return
	}
	_, watched := errors.AsType[watchError](err)
	switch {
	case ending.Stop != "":
		ending.Cause += "; "
	case errors.Is(err, context.Canceled): // as the cause of a signal is
		ending.Stop = folder.StopInterrupted
	case watched || errors.Is(err, session.ErrGaveUp) || errors.Is(err, session.ErrErrorRate):
		ending.Stop, ending.OverErrorRate = folder.StopGaveUp, errors.Is(err, session.ErrErrorRate)
	default:
		ending.Stop = folder.StopFailed
	}
	ending.Cause += strings.ReplaceAll(err.Error(), "\n", "; ")
}
