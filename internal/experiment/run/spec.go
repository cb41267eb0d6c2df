package run

import (
	"errors"
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/turnload/turnload/internal/load/session"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/internal/workload"
	"github.com/turnload/turnload/metrics"
)

// ErrRefused is in the error for a run that its flags or its trace rule out.
var ErrRefused = errors.New("the run is refused")

const (
	// MaxOverlong is the share of its turns that a trace may lose to the context limit unasked.
	MaxOverlong = 0.05
	// maxPastArrivals bounds the history that a warm start has to draw.
	maxPastArrivals = 50e6
	// maxLiveSessions bounds what one process is asked to hold. Each takes some kilobytes.
	maxLiveSessions = 1e6
)

// A Spec is everything about one run.
type Spec struct {
	Version string
	// CommandLine repeats the run, and holds no secret.
	CommandLine []string
	// Out is the run's folder; if empty, a new one is made.
	Out string

	// Trace has been cut to From and To (unless 0), transformed, and made into so many Copies.
	From, To  time.Duration
	Copies    int
	Trace     *workload.Trace
	Transform workload.Transform
	// Rate is the sessions a second of an srr run, or 0 for a replay. If Stages
	// fill the steady window, it is their mean.
	Rate         float64
	Stages       []folder.Stage
	Seed         int64
	WarmStart    bool
	Shard        *folder.Shard
	SkipOverlong bool

	Server Server
	// Virtual runs a Server that is BuiltIn in virtual time. It keeps step logs only with StepLogs.
	Virtual, StepLogs bool
	// Player lacks its callbacks, and may lack a Salt.
	Player  session.Player
	Targets folder.Targets
	// Watch, if set, sees each record, and stops the run by returning an error.
	Watch func(*metrics.Record) error
	// MetricsListen, if set, is where the run serves its live figures.
	MetricsListen string
	// GPUs is how many the user says the cluster has, or 0.
	GPUs int
	// Warnings are those known before the run, as an IdleGate's.
	Warnings []folder.Warning

	saltGiven bool
}

func (s *Spec) command() string {
	if s.Rate > 0 {
		return folder.CommandSRR
	}
	return folder.CommandReplay
}

// length returns the time to the end of the drain, or 0 if the run has no set duration.
func (s *Spec) length() time.Duration {
	if w := s.Player.Windows; w.Steady > 0 {
		return w.Warmup + w.Steady + w.Drain
	}
	return 0
}

// share returns the Player with this shard's part of the limits, which are the whole run's.
func (s *Spec) share() session.Player {
	player := s.Player
	if part := s.Shard; part != nil {
		player.Concurrency = (player.Concurrency + part.Count - 1 - part.Index) / part.Count
		player.MaxRequestRate /= float64(part.Count)
	}
	return player
}

// primes reports whether some sessions are under way when the run starts.
func (s *Spec) primes() bool { return s.WarmStart || s.Trace.Sessions[0].HasPast() }

// cycles reports whether the trace is played again to keep the slots of --concurrency taken.
func (s *Spec) cycles() bool { return s.Player.Concurrency > 0 && s.length() > 0 }

// onePass reports whether the run ends with its trace, if not sooner.
func (s *Spec) onePass() bool { return s.Rate == 0 && !s.cycles() }

// Check refuses a run that cannot be what the user wants, given a context limit (0 for none).
func (s *Spec) Check(contextLimit int) error {
	windows := s.Player.Windows
	if s.Trace.Untimed && s.Rate == 0 && s.Player.Concurrency == 0 {
		return fmt.Errorf("%w: %s records no times, so all its sessions would start at once; give --concurrency, or use 'turnload srr --rate'",
			ErrRefused, s.Trace.Name)
	}
	if err := s.checkHistory(); err != nil {
		return err
	}
	if live := s.mostLive(); live > maxLiveSessions {
		return fmt.Errorf("%w: %s sessions would be live at once, and one process holds %s; lower --rate, or spread the load with --shard",
			ErrRefused, units.Number(live), units.Number(maxLiveSessions))
	}
	if start := s.Player.StartAt; !start.IsZero() && windows.Steady > 0 && time.Since(start) > windows.Warmup+windows.Steady {
		return fmt.Errorf("%w: --start-at was %v ago, so this shard is too late for the whole steady window", ErrRefused, time.Since(start).Round(time.Second))
	}
	if slots := s.Player.Concurrency; s.Shard != nil && slots > 0 && slots < s.Shard.Count {
		return fmt.Errorf("%w: --concurrency %d is that of all shards together, and leaves some of the %d without a session", ErrRefused, slots, s.Shard.Count)
	}
	return s.checkFit(contextLimit)
}

func (s *Spec) checkHistory() error {
	life := s.Trace.LongestLife()
	if s.WarmStart && s.rateChanges()[0].rate*life.Seconds() > maxPastArrivals {
		return fmt.Errorf("%w: a warm start would draw over %s past arrivals, since a session lives %v; cap its waits with --max-think",
			ErrRefused, units.Number(maxPastArrivals), life.Round(time.Second))
	}
	return nil
}

// mostLive returns the sessions that this process can expect to hold at once under Poisson arrivals.
func (s *Spec) mostLive() float64 {
	live := s.expectedLive(s.Player.Windows.Warmup + s.Player.Windows.Steady)
	for _, change := range s.rateChanges() {
		live = max(live, s.expectedLive(change.at))
	}
	if s.Shard != nil {
		live /= float64(s.Shard.Count)
	}
	return live
}

func (s *Spec) checkFit(contextLimit int) error {
	if contextLimit == 0 {
		return nil
	}
	w := s.Trace
	overlong, total := w.Overlong(contextLimit), w.Totals().Requests
	if float64(overlong) <= MaxOverlong*float64(total) || (s.SkipOverlong && overlong < total) {
		return nil
	}
	orSkip := ", and --skip-overlong leaves them out"
	if overlong == total {
		orSkip = "" // nothing would be sent
	}
	fitting := 1 + sort.Search(workload.MaxTokens, func(i int) bool {
		shrunk := *w
		shrunk.Shrink = i + 1
		return shrunk.Overlong(contextLimit) == 0
	})
	return fmt.Errorf("%w: %s of %s (%s) exceed the context limit of %s tokens; --shrink %d fits them all%s",
		ErrRefused, units.Count(overlong), units.Counted(total, "turn"), units.Percent(float64(overlong)/float64(total)), units.Count(contextLimit), fitting, orSkip)
}

func (s *Spec) manifest(c *Connection) folder.Manifest {
	w, windows, config := s.Trace, s.Player.Windows, &c.Config
	totals, secrets := w.Totals(), config.Secrets()
	m := folder.Manifest{
		FormatVersion: folder.FormatVersion, Version: s.Version, Command: s.command(), CommandLine: s.CommandLine,
		Seed: s.Seed, Salt: s.Player.Salt, Simulated: c.Simulated, Targets: s.Targets, Shard: s.Shard, Warnings: slices.Clone(s.Warnings),
		WarmupS: windows.Warmup.Seconds(), SteadyS: windows.Steady.Seconds(), DrainS: windows.Drain.Seconds(),
		Trace: folder.Trace{
			Name: w.Name, Digest: w.Digest, Format: w.Format, BlockSize: w.BlockSize,
			Sessions: totals.Sessions, Requests: totals.Requests, SpanS: totals.Span.Seconds(), Transform: s.Transform,
		},
		Settings: folder.Settings{
			FromS: s.From.Seconds(), ToS: s.To.Seconds(), Copies: s.Copies, Stages: s.Stages, Virtual: s.Virtual, GPUs: s.GPUs,
			Rate: s.Rate, WarmStart: s.WarmStart, Dispatch: string(s.Player.Dispatch), Concurrency: s.Player.Concurrency,
			Endpoints: c.Endpoints, Simulator: s.Server.SimulatorFlags, Cluster: s.Server.publicCluster(),
			API: config.API, Server: config.Server, Model: secrets.Clean(config.Model),
			MaxContext: config.MaxContext, VocabSize: config.VocabSize, Tools: config.Tools,
			HeaderNames: config.HeaderNames(), ExtraBody: secrets.Hide(config.ExtraBody),
			SessionHeader: config.SessionHeader, EchoHeader: config.EchoHeader, WorkerHeader: config.WorkerHeader,
			TimeoutS: config.Timeout.Seconds(), MaxRequestRate: s.Player.MaxRequestRate, MaxErrorRate: s.Player.MaxErrorRate,
			FeedReplies: !s.Player.NoFeedReplies, HashIDs: !s.Player.NoHashIDs, SkipOverlong: s.SkipOverlong,
		},
	}
	for _, target := range c.Scrape {
		m.Settings.Scrape = append(m.Settings.Scrape, target.String())
	}
	if s.Rate > 0 {
		m.OfferedLoadFraction = new(s.offeredLoad())
		m.ExpectedLiveAtStart, m.ExpectedLiveAtEnd = s.expectedLive(windows.Warmup), s.expectedLive(windows.Warmup+windows.Steady)
	}
	return m
}
