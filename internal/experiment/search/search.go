// Package search finds how much load a server holds, or how many workers a load
// needs, by a series of warm-started runs.
package search

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/turnload/turnload/internal/experiment/bracket"
	"github.com/turnload/turnload/internal/experiment/run"
	"github.com/turnload/turnload/internal/result/capacity"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/setup"
)

// sketchStep leads from a sketch's load to the next, so that both are near enough to the edge to tell of it.
const sketchStep = 1.5

// These end a search without failing it.
var (
	errSpent     = errors.New("the budget has no room for another trial")
	errTooLittle = errors.New("the load is too low to measure, as any lower one would be")
	// errIdleWorkers restarts the bracket with fewer workers.
	errIdleWorkers = errors.New("more workers cannot help")
)

// A doubtError ends a search whose trials can get no verdict.
type doubtError string

func (e doubtError) Error() string { return string(e) }

type search struct {
	setup.SearchOptions
	base    run.Spec
	longRun *run.LongRun
	gate    run.IdleGate
	stderr  io.Writer
	result  capacity.Search
	// side names a search that gives one end of another's range. That one also bounds its trials.
	side       string
	mostTrials int
	// nearEdge is the load from which a sketch expects close trials. It is infinite without one, or if no lighter load may be tried.
	nearEdge float64

	recordMu sync.Mutex // held by trials that end side by side
	record   record
}

// Search runs trials of base, each in a folder within base.Out. If it fails after
// a trial, it returns the result so far too.
func Search(ctx context.Context, base run.Spec, stderr io.Writer) (*capacity.Search, error) {
	base.FitContext(base.MaxContext)
	s := &search{SearchOptions: base.Search, base: base, longRun: base.LongRun(0), stderr: stderr}
	return s.run(ctx)
}

func (s *search) run(ctx context.Context) (*capacity.Search, error) {
	s.result.Vary = s.Vary
	s.record = record{
		FormatVersion: folder.FormatVersion, Vary: s.Vary, Variability: s.longRun.Variability(),
		Stopped: "The search did not end: it was killed, or is still running.",
	}
	if err := s.claim(); err != nil {
		return nil, err
	}
	err := s.bracket(ctx)
	if err == nil && s.base.Refines() {
		if s.margin() != nil && s.Budget > 0 {
			s.Budget = max(time.Duration(mainShare*float64(s.Budget)), 1)
		}
		err = s.refine(ctx)
	}
	if len(s.result.Trials) == 0 {
		_ = os.Remove(filepath.Join(s.result.Folder, recordFile))
		_ = os.Remove(s.result.Folder) // only if it is empty
		return nil, err
	}
	if errors.Is(err, errSpent) || errors.Is(err, errTooLittle) {
		err = nil
	}
	var slower, faster *capacity.Search
	s.record.conclude(&s.result)
	if lightest, _ := s.result.Ends(); err == nil && lightest != nil && s.margin() != nil {
		slower, faster, err = s.searchSides(ctx, s.margin())
	}

	switch {
	case err == nil:
		s.record.Stopped = ""
	case ctx.Err() != nil:
		s.record.Stopped = "The search was interrupted."
	default:
		s.record.Stopped = fmt.Sprintf("The search stopped early: %v.", err)
	}
	s.record.conclude(&s.result)
	if s.record.Margin != nil {
		s.result.Widen(s.record.Margin, slower, faster)
	}
	return &s.result, errors.Join(err, s.saveRecord(), save(&s.result))
}

func (s *search) axis() setup.Axis {
	return setup.Axis{Vary: s.Vary, Lost: s.Survive + s.base.LostAtStart()}
}

func (s *search) saveRecord() error {
	return folder.WriteJSON(filepath.Join(s.result.Folder, recordFile), s.record)
}

func (s *search) claim() (err error) {
	s.result.Folder = s.base.Out
	if s.base.Out == "" {
		s.result.Folder, err = folder.Fresh("search")
		return err
	}
	if err := folder.CheckFree(filepath.Join(s.base.Out, trialRecord{Number: 1}.folder())); err != nil {
		return fmt.Errorf("%s %w", s.base.Out, folder.ErrTaken)
	}
	return os.MkdirAll(s.base.Out, 0o777)
}

// bracket doubles or halves the load until one trial has passed and one has
// failed. Unless refine follows, it then bisects.
func (s *search) bracket(ctx context.Context) error {
	start, sketched := s.start()
	options := bracket.Options{Start: s.axis().Load(start), Tolerance: float64(s.Tolerance)}
	options.Min, options.Max = s.loadBounds()
	s.nearEdge = math.Inf(1)
	if first := min(options.Start, options.Max); sketched && first > options.Min {
		options.FirstStep, s.nearEdge = sketchStep, first/2
	}
	if s.base.Refines() {
		options.Tolerance = 1.01
	}
	for {
		if _, _, err := bracket.Find(ctx, options, s.try); !errors.Is(err, errIdleWorkers) {
			return err
		}
		options.Min = s.axis().Load(float64(s.result.Trials[len(s.result.Trials)-1].WorkersUsed))
		options.Start = options.Min
	}
}

// loadBounds returns the lightest and the heaviest load that may be tried.
func (s *search) loadBounds() (lightest, heaviest float64) {
	a, b := s.axis().Load(s.Min), s.axis().Load(s.Max)
	return min(a, b), max(a, b)
}

// try reports whether the search should go on to more load.
func (s *search) try(ctx context.Context, load float64) (bool, error) {
	value := s.axis().Nearest(load)
	// A value gets a second trial if the first says nothing of the server: one
	// hiccup of this machine should not end the search below the truth.
	for {
		trials := slices.DeleteFunc(slices.Clone(s.result.Trials), func(t capacity.Trial) bool { return t.Value != value })
		switch n := len(trials); {
		case n > 0 && (trials[n-1].Verdict != capacity.None || trials[n-1].TooFew):
			return trials[n-1].Verdict != capacity.Fail, nil
		case n == 2 && trials[0].Empty && trials[1].Empty:
			return false, errTooLittle
		case n == 2:
			return false, bracket.ErrNoVerdict
		}
		if err := s.runTrials(ctx, value); err != nil {
			return false, err
		}
		last := &s.result.Trials[len(s.result.Trials)-1]
		if last.Verdict == capacity.Fail && last.LeftIdle() && !s.result.AnyPassed() {
			return false, errIdleWorkers
		}
	}
}
