package run

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/load/session"
	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/internal/workload"
	"github.com/turnload/turnload/metrics"
)

// ErrRefused is in the error for a run that its flags or its trace rule out.
var ErrRefused = errors.New("the run is refused")

const (
	// maxPastArrivals bounds the history that a warm start has to draw.
	maxPastArrivals = 50e6
	// maxLiveSessions bounds what one process is asked to hold. Each takes some kilobytes.
	maxLiveSessions = 1e6
)

// A Spec is a run that is ready to start: a resolved set-up, and the trace that it plays. Traces.Load makes one.
type Spec struct {
	setup.Setup
	Workload *workload.Trace

	// Version is turnload's.
	Version string
	// Watch, if set, sees each record, and stops the run by returning an error.
	Watch func(*metrics.Record) error
	// AfterLoad, if set, is called between the load and the report. Its error fails the run.
	AfterLoad func() error
	// warnings are an IdleGate's.
	warnings []folder.Warning
}

// Length returns the time to the end of the drain, or 0 if the run has no set duration.
func (s *Spec) Length() time.Duration {
	if w := s.Windows(); w.Steady > 0 {
		return w.Warmup + w.Steady + w.Drain
	}
	return 0
}

// player returns the session loop's settings, with this shard's part of the limits, which are the whole run's.
func (s *Spec) player() session.Player {
	player := session.Player{
		Windows: s.Windows(), Salt: s.Salt, Dispatch: s.Dispatch, Concurrency: s.Concurrency, StartAt: s.StartAt,
		MaxRequestRate: s.MaxRequestRate, MaxErrorRate: (*float64)(s.MaxErrorRate), NoFeedReplies: !s.FeedReplies, NoHashIDs: !s.HashIDs,
		Retries: s.Retries, Seed: s.Seed, Workers: s.prefillWorkers(),
	}
	if part := s.Shard; part != nil {
		player.Concurrency = (player.Concurrency + part.Count - 1 - part.Index) / part.Count
		player.MaxRequestRate /= float64(part.Count)
	}
	return player
}

// primes reports whether some sessions are under way when the run starts.
func (s *Spec) primes() bool { return s.WarmStart || s.Workload.Sessions[0].HasPast() }

// cycles reports whether the trace is played again to keep the slots of --concurrency taken.
func (s *Spec) cycles() bool { return s.Concurrency > 0 && s.Length() > 0 }

// onePass reports whether the run ends with its trace, if not sooner.
func (s *Spec) onePass() bool { return s.Rate == 0 && !s.cycles() }

// Check refuses a run that cannot be what the user wants, given a context limit (0 for none).
func (s *Spec) Check(contextLimit int) error {
	windows, late := s.Windows(), time.Since(s.StartAt)
	switch historyErr, live := s.checkHistory(), s.mostLive(); {
	case s.Workload.Untimed && s.Rate == 0 && s.Concurrency == 0:
		return fmt.Errorf("%w: %s records no times, so all its sessions would start at once; give --concurrency, or use 'turnload srr --rate'",
			ErrRefused, s.Workload.Name)
	case historyErr != nil:
		return historyErr
	case live > maxLiveSessions:
		return fmt.Errorf("%w: %s sessions would be live at once, and one process holds %s; lower --rate, or spread the load with --shard",
			ErrRefused, units.Number(live), units.Number(maxLiveSessions))
	case !s.StartAt.IsZero() && windows.Steady > 0 && late > windows.Warmup+windows.Steady:
		return fmt.Errorf("%w: --start-at was %v ago, so this shard is too late for the whole steady window", ErrRefused, late.Round(time.Second))
	case s.Shard != nil && s.Concurrency > 0 && s.Concurrency < s.Shard.Count:
		return fmt.Errorf("%w: --concurrency %d is that of all shards together, and leaves some of the %d without a session", ErrRefused, s.Concurrency, s.Shard.Count)
	}
	_, err := s.servedModels(client.Discovery{})
	return cmp.Or(err, s.checkTasks(), s.checkFit(contextLimit))
}

func (s *Spec) checkHistory() error {
	life := s.Workload.LongestLife()
	if s.WarmStart && s.rateChanges()[0].rate*life.Seconds() > maxPastArrivals {
		return fmt.Errorf("%w: a warm start would draw over %s past arrivals, since a session lives %v; cap its waits with --max-think",
			ErrRefused, units.Number(maxPastArrivals), life.Round(time.Second))
	}
	return nil
}

// mostLive returns the sessions that this process can expect to hold at once under Poisson arrivals.
func (s *Spec) mostLive() float64 {
	live := s.expectedLive(s.Windows().Warmup + s.Windows().Steady)
	for _, change := range s.rateChanges() {
		live = max(live, s.expectedLive(change.at))
	}
	if s.Shard != nil {
		live /= float64(s.Shard.Count)
	}
	return live
}

// Basis is BasisOf for a run on the built-in simulator that is yet to be made.
func (s *Spec) Basis() *worker.Basis { return s.BasisOf(&folder.Manifest{Setup: s.Setup}) }

// BasisOf returns that of a run's simulated worker under the prompts of the whole trace, or nil.
func (s *Spec) BasisOf(run *folder.Manifest) *worker.Basis {
	basis, w := run.Basis(), s.Workload
	if basis == nil {
		return nil
	}
	return basis.Under(func(yield func(int) bool) {
		for turn := range w.AllTurns() {
			if w.Fits(turn, run.MaxContext) && !yield(w.Input(turn)) {
				return
			}
		}
	})
}

func (s *Spec) manifest(c *Connection) folder.Manifest {
	m := folder.Manifest{
		FormatVersion: folder.FormatVersion, Version: s.Version, CommandLine: s.CommandLine(), Setup: s.Public(),
		Simulated: c.Simulated, ServerBasis: c.Basis, Warnings: s.warnings,
	}
	m.UseServer(c.Discovery, c.Scrape)
	if s.Workload.Compaction != nil {
		m.Compacted = s.Workload.Compaction.Sessions
	}
	windows := s.Windows()
	if s.Rate > 0 {
		m.OfferedLoadFraction = new(s.offeredLoad())
		m.ExpectedLiveAtStart, m.ExpectedLiveAtEnd = s.expectedLive(windows.Warmup), s.expectedLive(windows.Warmup+windows.Steady)
	}
	return m
}

// seeded returns the settings, with a router that draws from the run's seed. The trials of a search share their Cluster, so it is copied.
func (s *Spec) seeded() *setup.Settings {
	settings := s.Settings
	if s.Cluster != nil {
		settings.Cluster = new(*s.Cluster)
		settings.Cluster.Routing.Seed = uint64(s.Seed)
	}
	return &settings
}
