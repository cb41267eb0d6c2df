package size

import (
	"context"
	"fmt"
	"math"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/turnload/turnload/internal/experiment/run"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/summary"
	"github.com/turnload/turnload/internal/units"
)

const (
	// A trial's steady window is long enough for trialRequests, and for a session's mean life up to an hour.
	trialRequests, longestTrial = 20_000, 8 * time.Hour
	// The closest set-ups get rounds for about closeRequests, within fewestCloseRounds and mostRounds.
	closeRequests                 = 320_000
	fewestCloseRounds, mostRounds = 8, 64
	// budgetRounds are as many as a trial's default length leaves room for in a budget.
	budgetRounds = 16
	// A trial that met its targets while its sessions grew is checked by one whose warmup and window are settlingWindows times its own window.
	settlingWindows = 4
	// trialsMemory is about the most that trials take together.
	trialsMemory = 3 << 29
)

// planRounds gives all set-ups the same windows and, round by round, the same seeds.
func (s *sizer) planRounds() error {
	spec := s.candidates[0].spec
	totals := spec.Workload.Totals()
	requestsPerS := spec.Rate * float64(totals.Requests) / float64(totals.Sessions)
	steady := spec.Windows().Steady
	if !spec.IsGiven("duration") {
		life := folder.Duration(min(totals.Life/float64(totals.Sessions), time.Hour.Seconds()))
		steady = max(life, folder.Duration(min(trialRequests/requestsPerS, longestTrial.Seconds())))
		for _, e := range spec.Planned {
			steady = max(steady, e.At()+2*spec.EventPlan().Startup+time.Minute) // time to see it recover
		}
		if s.search.Budget > 0 && len(spec.Planned) == 0 {
			steady = min(steady, s.search.Budget/budgetRounds*2/3)
		}
		steady = max(steady.Round(time.Minute), time.Minute)
	}
	windows := map[string]time.Duration{"duration": steady, "warmup": (steady / 4).Round(time.Second), "drain": max(steady/8, time.Minute).Round(time.Second)}
	for _, c := range s.candidates {
		for key, length := range windows {
			if !c.spec.IsGiven(key) {
				_ = c.spec.Set(key, length.String()) // it is a duration
			}
		}
	}
	spec = s.candidates[0].spec
	for _, e := range spec.Planned {
		if e.AtS >= spec.SteadyS {
			return fmt.Errorf("%w: --event %v comes after a trial's steady window; raise --duration", run.ErrRefused, e)
		}
	}
	requests := requestsPerS * spec.SteadyS
	if fewest := summary.FewestRequests(spec.Targets.Attainment); requests < float64(fewest) {
		return fmt.Errorf("%w: a trial would have about %s requests, and it takes %s to show the target; raise --duration or the load",
			run.ErrRefused, units.Number(requests), units.Count(fewest))
	}
	s.mostRounds = int(min(max(closeRequests/requests, fewestCloseRounds), mostRounds))
	if s.search.Budget > 0 {
		if s.mostRounds = min(s.mostRounds, int(s.search.Budget/spec.Length())); s.mostRounds == 0 {
			return fmt.Errorf("%w: one trial takes %v, which is more than --budget", run.ErrRefused, spec.Length())
		}
	}
	if err := spec.Check(spec.MaxContext); err != nil {
		return err
	}
	longRun := spec.LongRun(spec.MaxContext)
	for round := range s.mostRounds {
		// Steps of the golden ratio spread any number of rounds evenly from light to heavy. The first is the median.
		_, share := math.Modf(0.5 + float64(round)*(math.Phi-1))
		s.seeds = append(s.seeds, sync.OnceValue(func() int64 { return longRun.SeedAt(&spec, round, share) }))
	}
	return nil
}

// measure returns the first so many rounds of a count, and plays those that it lacks.
func (s *sizer) measure(ctx context.Context, c *candidate, workers, rounds int) ([]trial, error) {
	if _, known := c.splits[workers]; c.Disaggregated && !known {
		if err := s.split(ctx, c, workers); err != nil {
			return nil, err
		}
	}
	cluster := c.pools(workers)
	have := len(c.tried[workers])
	if have >= rounds {
		return c.tried[workers][:rounds], nil
	}
	trials := append(slices.Clone(c.tried[workers]), make([]trial, rounds-have)...)
	group, ctx := errgroup.WithContext(ctx)
	for round := have; round < rounds; round++ {
		group.Go(func() (err error) {
			trials[round], err = s.playRound(ctx, c, cluster, round)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	c.tried[workers] = trials
	return trials, nil
}

func (s *sizer) playRound(ctx context.Context, c *candidate, cluster pools, round int) (trial, error) {
	spec := c.with(cluster)
	if spec.Seed = s.seeds[round](); c.lost > 0 {
		spec.LoseWorkers(c.lost)
	}
	played, err := s.play(ctx, c.Name, spec)
	if err != nil || played.Failure != keptGrowing || attainment([]trial{played}) < spec.Targets.Attainment {
		return played, err
	}
	// On workers slower than the recorded ones, sessions grow to a higher level and stay there. An overload goes on.
	left := c.with(pools{cluster.all - c.spares(), cluster.prefill - c.lost})
	left.Seed, left.WarmupS, left.SteadyS = spec.Seed, settlingWindows*spec.SteadyS, settlingWindows*spec.SteadyS
	settled, err := s.play(ctx, c.Name, left)
	if settled.Failure == "" && attainment([]trial{settled}) >= spec.Targets.Attainment {
		played.Failure = ""
	}
	return played, err
}

func (s *sizer) play(ctx context.Context, name string, spec run.Spec) (trial, error) {
	key, err := keyOf(&spec)
	if err != nil {
		return trial{}, err
	}
	if known, ok := s.log.find(key); ok {
		return known, nil
	}
	if err := s.slots.take(ctx); err != nil {
		return trial{}, err
	}
	defer s.slots.giveBack()
	spec.Out = filepath.Join(s.out, ".trial") // which is never made
	result, err := spec.Judge(ctx)
	if err != nil {
		return trial{}, fmt.Errorf("%s: %w", name, err)
	}
	played := trialOf(result)
	err = s.log.add(loggedTrial{Key: key, Name: name, Workers: spec.Cluster.WorkerCount(), Seed: spec.Seed, trial: played})
	s.showProgress()
	return played, err
}

// slots bound the trials that run side by side. The first goes alone, and shows how much memory one takes.
type slots struct {
	free  chan struct{}
	widen sync.Once
}

func newSlots() *slots {
	s := &slots{free: make(chan struct{}, runtime.NumCPU())}
	s.free <- struct{}{}
	return s
}

func (s *slots) take(ctx context.Context) error {
	select {
	case <-s.free:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (s *slots) giveBack() {
	s.widen.Do(func() {
		for range min(run.RunsAtOnce(trialsMemory), cap(s.free)) - 1 {
			s.free <- struct{}{}
		}
	})
	s.free <- struct{}{}
}
