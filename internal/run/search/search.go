// Package search finds the highest session rate that a server holds, by a
// series of warm-started runs.
package search

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/load/workload"
	"github.com/turnload/turnload/internal/result/capacity"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/report"
	"github.com/turnload/turnload/internal/result/summary"
	"github.com/turnload/turnload/internal/run"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/srr"
)

// The files of a search's folder, beside those of its trials.
const (
	resultFile = "search.json"
	PageFile   = "search.html"
)

type search struct {
	base   run.Spec
	gate   run.IdleGate
	stderr io.Writer
	result capacity.Search
}

// Search runs trials of base at the rates that options lead to, each in a folder
// within base.Out. If it fails after a trial, it returns the bracket so far too.
func Search(ctx context.Context, base run.Spec, options srr.SearchOptions, stderr io.Writer) (*capacity.Search, error) {
	s := &search{base: base, stderr: stderr}
	s.result = capacity.Search{Workload: workload.Reveal(base.Trace).Name, Targets: base.Targets}
	if err := s.claim(); err != nil {
		return nil, err
	}
	bracket, err := srr.Search(ctx, options, s.try)
	if len(s.result.Trials) == 0 {
		_ = os.Remove(s.result.Folder) // only if it is empty
		return nil, err
	}

	r := &s.result
	r.Complete = err == nil
	if bracket.Fail > 0 {
		r.FailRate = &bracket.Fail
	}
	for _, trial := range r.Trials {
		if trial.Rate == bracket.Pass && trial.Verdict == capacity.Pass {
			r.PassRate, r.Load = &bracket.Pass, trial.Load
		}
	}
	return r, errors.Join(err,
		folder.WriteJSON(filepath.Join(r.Folder, resultFile), r),
		files.Create(context.WithoutCancel(ctx), filepath.Join(r.Folder, PageFile), func(w io.Writer) error { return report.SearchPage(w, r) }))
}

func (s *search) claim() (err error) {
	s.result.Folder = s.base.Out
	if s.base.Out == "" {
		s.result.Folder, err = folder.Fresh("search")
		return err
	}
	if _, err := os.Lstat(filepath.Join(s.base.Out, trialFolder(1))); err == nil {
		return fmt.Errorf("%s %w", s.base.Out, folder.ErrTaken)
	}
	return os.MkdirAll(s.base.Out, 0o777)
}

func trialFolder(number int) string { return fmt.Sprintf("trial-%02d", number) }

// try gives a rate a second trial if the first says nothing of the server: one
// hiccup of this machine should not end the search below the truth.
func (s *search) try(ctx context.Context, rate float64) (passed bool, err error) {
	for range 2 {
		trial, err := s.runTrial(ctx, rate)
		if err != nil {
			return false, err
		}
		if trial.Verdict != capacity.None {
			return trial.Verdict == capacity.Pass, nil
		}
	}
	return false, srr.ErrNoVerdict
}

func (s *search) runTrial(ctx context.Context, rate float64) (capacity.Trial, error) {
	number := len(s.result.Trials) + 1
	trial := capacity.Trial{Rate: rate, Folder: trialFolder(number)}
	spec := s.base
	spec.Rate, spec.WarmStart, spec.Out = rate, true, filepath.Join(s.result.Folder, trial.Folder)
	spec.CommandLine = append(slices.Clone(spec.CommandLine), "--warm-start", "--rate="+strconv.FormatFloat(rate, 'g', -1, 64))
	if spec.Player.Salt != "" {
		spec.Player.Salt += "-" + strconv.Itoa(number) // or one trial would warm the next
	}
	spec.Watch = newLossWatch(&spec).check

	fmt.Fprintf(s.stderr, "=== Trial %d: %.4g sessions/s\n", number, rate)
	if err := s.gate.Wait(ctx, spec.Server, s.stderr); err != nil {
		return trial, err
	}
	spec.Warnings = s.gate.Warnings
	result, err := run.Execute(ctx, spec, s.stderr)
	if result == nil {
		return trial, err
	}
	figures := result.Summary
	steady := &figures.Windows.Steady
	trial.Summary = figures
	trial.Load = capacity.Load{
		CarriedRate: carriedRate(steady, turnsPerSession(&spec)), LiveSessions: figures.MeanLiveSessions, Pace: figures.Pace,
		RequestsPerS: steady.RequestsPerS, InputTokensPerS: steady.InputTokensPerS, OutputTokensPerS: steady.OutputTokensPerS,
		GoodputTokensPerS: steady.GoodputTokensPerS, SLOAttainment: steady.SLOAttainment,
	}
	trial.Verdict, trial.Reason = verdictOf(figures, spec.Targets.Attainment, err)
	if figures.Warned(summary.OffPace) {
		trial.Reason += "; off_pace: it carried " + units.Percent(*figures.Pace) + " of the planned requests"
	}
	fmt.Fprintf(s.stderr, "Trial %d, %.4g sessions/s: %s (%s)\n\n", number, rate, trial.Verdict, trial.Reason)

	r := &s.result
	r.Simulated = r.Simulated || figures.Simulated
	r.Trials = append(r.Trials, trial)
	if errors.Is(err, errLost) {
		err = nil
	}
	return trial, err
}
