package search

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/turnload/turnload/internal/experiment/run"
	"github.com/turnload/turnload/internal/load/session"
	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/capacity"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/summary"
	"github.com/turnload/turnload/internal/units"
)

func trialFolder(number int) string { return fmt.Sprintf("trial-%02d", number) }

// An attempt is a trial on its way to a verdict.
type attempt struct {
	capacity.Trial
	number int
	spec   run.Spec
	// took is the run's estimated time, and afterwards its real one.
	took time.Duration
	err  error
}

// spec returns the run at a value, with a command line that repeats it.
func (s *search) spec(value float64) run.Spec {
	spec := s.base
	spec.CommandLine = append(slices.Clone(spec.CommandLine), "--warm-start")
	switch s.Vary {
	case capacity.Rate:
		spec.Rate = value
		spec.CommandLine = run.WithFlag(spec.CommandLine, "rate", strconv.FormatFloat(value, 'g', -1, 64))
	case capacity.Concurrency:
		spec.Player.Concurrency, spec.Player.Dispatch = int(value), session.DispatchThink
		spec.CommandLine = run.WithFlag(spec.CommandLine, "concurrency", strconv.Itoa(int(value)))
		spec.CommandLine = run.WithFlag(spec.CommandLine, "duration", spec.Player.Windows.Steady.String())
		spec.CommandLine = run.WithFlag(spec.CommandLine, "warmup", spec.Player.Windows.Warmup.String())
		spec.CommandLine = run.WithFlag(spec.CommandLine, "drain", spec.Player.Windows.Drain.String())
		spec.CommandLine[1] = folder.CommandReplay
		for i, word := range spec.CommandLine {
			spec.CommandLine[i] = strings.TrimPrefix(word, "--trace=")
		}
	case capacity.Workers:
		cluster := *spec.Server.Cluster
		cluster.Workers, spec.Server.Cluster = int(value), &cluster
		if cluster.Real == nil {
			spec.CommandLine = run.WithFlag(spec.CommandLine, "workers", strconv.Itoa(cluster.Workers))
			spec.Server.SimulatorFlags = run.WithFlag(spec.Server.SimulatorFlags, "workers", strconv.Itoa(cluster.Workers))
			break
		}
		cluster.Real = new(*cluster.Real)
		cluster.Real.URLs = cluster.Real.URLs[:cluster.Workers]
		workers := 0
		spec.CommandLine = slices.DeleteFunc(spec.CommandLine, func(word string) bool {
			if !strings.HasPrefix(word, "--worker=") {
				return false
			}
			workers++
			return workers > cluster.Workers
		})
	}
	return spec
}

func (s *search) prepare(number int, value float64) *attempt {
	a := &attempt{number: number, spec: s.spec(value)}
	spec := &a.spec
	if spec.Check(0) != nil {
		return a // its run says why
	}
	weight := s.longRun.ChooseSeed(spec, number)
	a.Trial = capacity.Trial{Value: value, Rate: spec.Rate, Seed: spec.Seed, Folder: trialFolder(number), Level: math.Log(s.Vary.Load(value) * weight)}
	spec.CommandLine = run.WithFlag(spec.CommandLine, "seed", fmt.Sprint(spec.Seed))
	if spec.Player.Salt != "" {
		spec.Player.Salt += "-" + strconv.Itoa(number) // or one trial would warm the next
		spec.CommandLine = run.WithFlag(spec.CommandLine, "salt", spec.Player.Salt)
	}
	spec.Watch = newLossWatch(spec, cmp.Or(spec.Rate, value/s.longRun.Life())).check
	a.took = spec.Estimate()
	return a
}

// runTrials makes a trial at each value, side by side, as far as the budget goes.
func (s *search) runTrials(ctx context.Context, values ...float64) error {
	var attempts []*attempt
	var errs []error
	planned := s.spent
	for _, value := range values {
		a := s.prepare(len(s.result.Trials)+len(attempts)+1, value)
		a.spec.Out = filepath.Join(s.result.Folder, trialFolder(a.number))
		planned += a.took
		if s.Budget > 0 && planned > s.Budget && a.number == 1 {
			return fmt.Errorf("%w: one trial takes %v, which is more than --budget", run.ErrRefused, a.took.Round(time.Second))
		} else if s.Budget > 0 && planned > s.Budget {
			errs = append(errs, errSpent)
			break
		}
		attempts = append(attempts, a)
	}

	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, a := range attempts {
		// Of virtual trials, the first shows the plan for all.
		progress := io.Discard
		if !a.spec.Virtual || a.number == 1 {
			progress = s.stderr
		}
		group.Go(func() error {
			s.play(ctx, a, progress)
			return nil
		})
	}
	_ = group.Wait() // each attempt keeps its own error

	for _, a := range attempts {
		s.spent += a.took
		if a.Summary != nil {
			fmt.Fprintf(s.stderr, "Trial %d, %s: %s (%s)\n", a.number, s.Vary.Describe(a.Value), a.Verdict, a.Reason)
			s.result.Simulated = s.result.Simulated || a.Summary.Simulated
			s.result.Trials = append(s.result.Trials, a.Trial)
		}
		if !isLoss(a.err) {
			errs = slices.Insert(errs, 0, a.err)
		}
	}
	return cmp.Or(errs...)
}

func (s *search) play(ctx context.Context, a *attempt, progress io.Writer) {
	began := time.Now()
	if a.number > 1 {
		fmt.Fprintln(progress)
	}
	fmt.Fprintf(progress, "=== Trial %d: %s\n", a.number, s.Vary.Describe(a.Value))
	if !a.spec.Virtual {
		defer func() { a.took = time.Since(began) }()
		a.err = s.gate.Wait(ctx, a.spec.Server, progress)
		a.spec.Warnings = s.gate.Warnings
	}
	if a.err != nil {
		return
	}
	result, err := run.Execute(ctx, a.spec, progress)
	if result == nil {
		a.err = err
		return
	}
	figures, w := result.Summary, a.spec.Player.Windows
	steady := &figures.Windows.Steady
	a.took += folder.Duration(figures.RunEndUnix-figures.RunStartUnix) - w.Warmup - w.Steady - w.Drain
	a.Summary, a.Findings, a.EndedEarly = figures, result.Analysis.Findings, isLoss(err)
	if limit := result.Settings.MaxContext; a.number == 1 && limit > 0 {
		s.longRun = s.base.LongRun(limit) // only the server could tell
	}
	a.Load = capacity.Load{
		CarriedRate: carriedRate(steady, turnsPerSession(&a.spec)), LiveSessions: figures.MeanLiveSessions, Pace: figures.Pace,
		RequestsPerS: steady.RequestsPerS, InputTokensPerS: steady.InputTokensPerS, OutputTokensPerS: steady.OutputTokensPerS,
		GoodputTokensPerS: steady.GoodputTokensPerS, SLOAttainment: steady.SLOAttainment,
	}
	a.err = err
	var doubt summary.Reason
	a.Verdict, a.Reason, doubt = verdictOf(figures, a.spec.Targets.Attainment, err)
	a.TooFew = doubt == summary.SmallSample
	// Other loads would fare the same, unless one has already shown otherwise.
	if doubt == summary.ShortLengths || doubt == summary.ShortDrain && !s.result.AnyPassed() {
		a.err = errors.New(a.Reason)
	}
	if s.Vary == capacity.Workers && len(result.Analysis.Outages) == 0 {
		a.WorkersUsed = workersUsed(result.Analysis)
	}
	if a.LeftIdle() {
		a.Level += math.Log(a.Value / float64(a.WorkersUsed))
		a.Reason += fmt.Sprintf("; %d of its workers got no request", int(a.Value)-a.WorkersUsed)
	}
	if figures.Warned(summary.OffPace) {
		a.Reason += "; off_pace: it carried " + units.Percent(*figures.Pace) + " of the planned requests"
	}
}

// workersUsed counts a worker once, however many of its ranks got a request.
func workersUsed(explained *analysis.Analysis) int {
	used := make(map[string]bool)
	for _, worker := range explained.Workers {
		used[worker.ID.Server] = true
	}
	return len(used)
}
