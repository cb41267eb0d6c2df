package run

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"time"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/drive/virtual"
	"github.com/turnload/turnload/internal/load/backend"
	"github.com/turnload/turnload/internal/load/clock"
	"github.com/turnload/turnload/internal/load/session"
	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/workload"
	"github.com/turnload/turnload/internal/workload/prompt"
	"github.com/turnload/turnload/metrics"
)

const (
	// virtualEpoch is the Unix time at which every virtual clock starts, 1 January
	// 2000, so that two runs can have the same records.
	virtualEpoch = 946_684_800
	// A virtual run takes about so many samples and scrapes. One a second
	// would cost more than its requests do.
	virtualSamples, virtualScrapes = 2000, 500
)

// virtualConnection says of the simulator what it would say of itself over HTTP.
func (s *Spec) virtualConnection() *Connection {
	config := s.Client()
	config.VocabSize = cmp.Or(config.VocabSize, prompt.DefaultVocabSize)
	return &Connection{Discovery: client.Discovery{Config: config, Endpoints: []string{virtual.Endpoint}, Simulated: true}}
}

// playVirtual plays the load on a simulated cluster in this process, and in virtual time.
func (l *load) playVirtual(ctx context.Context, player session.Player) error {
	options := virtual.Options{Dir: l.run.Dir, FullLogs: l.spec.StepLogs, OnPlacement: l.onPlacement, OnEvent: l.onEvent, OnScrape: l.onScrape}
	length := l.spec.loadTime()
	player.SampleInterval, options.ScrapeInterval = virtualIntervals(length)
	l.fold, l.plannedS = analysis.NewFold(l.run, l.spec.primes()), length.Seconds()
	return l.spec.simulate(ctx, player, l.arrivals, options)
}

func virtualIntervals(length time.Duration) (samples, scrapes time.Duration) {
	interval := func(count time.Duration) time.Duration {
		return max(time.Second, (length / count).Truncate(time.Second))
	}
	// Further apart, no sample would show the sessions that are live when the warmup ends.
	return min(interval(virtualSamples), time.Minute), interval(virtualScrapes)
}

// outgrowsFold reports whether a run is on course for more requests than it should hold beside its simulator.
// Such a run reads them back once that is gone, so the sooner it stops folding, the less is wasted.
func outgrowsFold(requests int, playedS, plannedS float64) bool {
	const mostFolded = 250_000
	// A run's first tenth may be a burst, which says little of the rest.
	share := min(max(playedS/max(plannedS, 1), 0.1), 1)
	return float64(requests) > share*mostFolded
}

// Measure plays a virtual run without a folder, and returns the figures that Execute would give its steady window.
// Unlike Judge it keeps no requests and explains nothing, which suits the long runs that tests take as the truth.
func (s *Spec) Measure(ctx context.Context) (metrics.Summary, error) {
	s.FitContext(s.MaxContext)
	if err := s.Check(s.MaxContext); err != nil {
		return metrics.Summary{}, err
	}
	player, tally := s.player(), s.Targets.Tally()
	player.OnRecord = func(record metrics.Record) error {
		tally.Add(&record)
		return nil
	}
	err := s.simulate(ctx, player, s.arrivals, virtual.Options{})
	return tally.Summary(metrics.Steady, player.Windows.Steady), err
}

func (s *Spec) simulate(ctx context.Context, player session.Player, arrivals iter.Seq[workload.Arrival], options virtual.Options) error {
	config := s.Client()
	options.Timeout = config.Timeout
	v := clock.NewVirtual(time.Unix(virtualEpoch, 0))
	cluster, err := virtual.New(v, *s.seeded().Cluster, options)
	if err != nil {
		return err
	}
	player.OnStart = s.withEvents(player.OnStart, func(steady time.Time) { cluster.Schedule(s.EventPlan(), steady) })
	clockErr := v.Run(func() { err = player.Run(ctx, v, withContextLimit{cluster, config.MaxContext}, arrivals) })
	return errors.Join(err, clockErr, cluster.Close())
}

// withContextLimit is a Backend that states the run's limit in place of its own.
type withContextLimit struct {
	backend.Backend
	limit int
}

func (w withContextLimit) Open(ctx context.Context, options backend.Options) (backend.Info, error) {
	info, err := w.Backend.Open(ctx, options)
	info.MaxContext = w.limit
	return info, err
}
