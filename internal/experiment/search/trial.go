package search

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/turnload/turnload/internal/experiment/run"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/verdict"
	"github.com/turnload/turnload/internal/setup"
)

// An attempt is a trial on its way to a verdict.
type attempt struct {
	trialRecord
	spec run.Spec
	// took is the run's estimated time, and afterwards its real one.
	took time.Duration
	// manifest is nil, and judged empty, unless the run got as far as its results.
	manifest *folder.Manifest
	judged   judged
	// err ends the search.
	err error
}

// spec returns the run at a value.
func (s *search) spec(value float64) run.Spec {
	spec := s.base
	spec.Command = setup.SRR
	spec.Give("seed") // each trial has its own
	switch s.Vary {
	case setup.VaryRate:
		spec.Rate = value
		spec.Give("rate")
	case setup.VaryConcurrency:
		spec.Command, spec.Concurrency = setup.Replay, int(value)
		spec.Give("concurrency", "duration") // a replay has no default duration
		// By default a replay makes a trace of ten requests a slot, and its command line must repeat the search's trace.
		if spec.IsGiven("input-len") {
			spec.Trace.Transform.Sessions = spec.Trace.Sessions
			spec.Give("sessions")
		}
	case setup.VaryWorkers:
		spec.SetWorkers(int(value))
	}
	if s.Survive > 0 {
		spec.LoseWorkers(s.Survive)
	}
	return spec
}

func (s *search) prepare(number int, value float64) *attempt {
	a := &attempt{trialRecord: trialRecord{Number: number, Value: value}, spec: s.spec(value)}
	spec := &a.spec
	spec.Out = filepath.Join(s.result.Folder, a.folder())
	if spec.Check(0) != nil {
		return a // its run says why
	}
	a.Draw = s.longRun.ChooseSeed(spec, number)
	if spec.Salt != "" {
		spec.Salt += "-" + strconv.Itoa(number) // or one trial would warm the cache for the next
	}
	spec.Watch = newLossWatch(spec, cmp.Or(spec.Rate, value/s.longRun.Life())).check
	a.took = spec.Estimate()
	return a
}

// runTrials makes a trial at each value, side by side, as far as the budget goes.
func (s *search) runTrials(ctx context.Context, values ...float64) (err error) {
	var attempts []*attempt
	planned := s.record.Spent
	for _, value := range values {
		a := s.prepare(len(s.record.Trials)+1, value)
		planned += a.took
		if s.Budget > 0 && planned > s.Budget && a.Number == 1 && s.side == "" {
			return fmt.Errorf("%w: one trial takes %v, which is more than --budget", run.ErrRefused, a.took.Round(time.Second))
		} else if s.Budget > 0 && planned > s.Budget || s.side != "" && a.Number > s.mostTrials {
			err = errSpent
			break
		}
		attempts, s.record.Trials = append(attempts, a), append(s.record.Trials, a.trialRecord)
	}
	if err := s.saveRecord(); err != nil {
		return err
	}

	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, a := range attempts {
		group.Go(func() error {
			s.play(ctx, a)
			s.recordMu.Lock()
			defer s.recordMu.Unlock()
			s.record.Trials[a.Number-1], s.record.Spent = a.trialRecord, s.record.Spent+a.took
			return s.saveRecord()
		})
	}
	err = cmp.Or(group.Wait(), err)

	for _, a := range attempts {
		if a.manifest != nil {
			fmt.Fprintf(s.stderr, "Trial %d, %s: %s (%s)\n", a.Number, s.Vary.Describe(a.Value), a.judged.Verdict, a.judged.Reason)
			s.result.Add(a.judged.Trial, a.manifest)
		} else {
			s.record.Trials = slices.DeleteFunc(s.record.Trials, func(t trialRecord) bool { return t.Number == a.Number })
		}
		err = cmp.Or(a.err, err)
	}
	return err
}

func (s *search) play(ctx context.Context, a *attempt) {
	began, progress := time.Now(), s.stderr
	if a.spec.Virtual && (a.Number > 1 || s.side != "") {
		progress = io.Discard // the first shows the preview for all
	}
	if a.Number > 1 {
		fmt.Fprintln(progress)
	}
	fmt.Fprintf(progress, "=== Trial %d: %s\n", a.Number, s.Vary.Describe(a.Value))
	if !a.spec.Virtual {
		defer func() { a.took = time.Since(began) }()
		if a.err = s.gate.Wait(ctx, &a.spec, progress); a.err != nil {
			return
		}
	}
	result, err := run.Execute(ctx, a.spec, progress)
	if result == nil {
		a.err = err
		return
	}
	a.took += folder.Duration(result.Summary.RunEndUnix-result.Summary.RunStartUnix) - a.spec.Length()
	if limit := result.Run.MaxContext; a.Number == 1 && limit > 0 {
		if len(s.base.ModelMap) == 0 { // else each trial learns the limit of each model
			s.base.FitContext(limit)
		}
		s.longRun = s.base.LongRun(limit) // only the server could tell
		s.record.Variability = s.longRun.Variability()
	}
	if a.Number == 1 {
		s.record.Worker = s.base.BasisOf(&result.Run.Manifest)
	}
	a.Ending, a.Requests = endingOf(err), result.Summary.Attempted.Steady
	a.manifest, a.judged = &result.Run.Manifest, a.judge(s.Vary, result)
	if a.Ending == broken {
		a.err = err
	}
	// Other loads would fare the same, unless one has already shown otherwise. But near the edge, a few requests that the drain cuts may decide.
	doubt := a.judged.doubt
	cut := doubt == verdict.ShortDrain && s.axis().Load(a.Value) < s.nearEdge
	if doubt == verdict.ShortLengths || (cut || doubt == verdict.FarBeyondFit) && !s.result.AnyPassed() {
		a.err = doubtError(a.judged.Reason)
	}
}
