package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/turnload/turnload/internal/client/scrape"
	"github.com/turnload/turnload/internal/load/session"
	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/warning"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/internal/workload"
	"github.com/turnload/turnload/metrics"
)

// startSlack is how long after --start-at a run may start without a warning.
const startSlack = 100 * time.Millisecond

// A load connects the player to the run folder and the terminal.
type load struct {
	spec       *Spec
	connection *Connection
	run        *folder.Run
	logs       *logWriter
	progress   *progress
	live       *live // nil without --metrics-listen
	// fold is for virtual time. A real run computes nothing while it measures.
	fold *analysis.Fold
	// plannedS is how long its clock is expected to run.
	plannedS float64

	lastSample    float64
	plannedTurns  int
	plannedGrowth int
	primingFailed int
	primingError  string
}

// prepare connects, does all that may refuse a run, prints the preview, and writes run.json.
func (l *load) prepare(ctx context.Context, out *claimedFolder, stderr io.Writer) (err error) {
	spec := l.spec
	if spec.Virtual {
		l.connection = spec.virtualConnection()
	} else if l.connection, err = Connect(ctx, spec.seeded(), out.dir, stderr); err != nil {
		return err
	}
	if err := spec.fitServer(l.connection.Discovery); err != nil {
		return err
	}
	l.run = &folder.Run{Dir: out.dir, Manifest: spec.manifest(l.connection)}
	if message := spec.coarseProxyBlocks(ctx); message != "" {
		l.warn(warning.ProxyBlocksCoarse, "%s", message)
		fmt.Fprintln(stderr, message)
	}
	if err := spec.Check(l.run.MaxContext); err != nil {
		return err
	}
	p := newPreview(spec, l.connection, l.run)
	// A run has figures that hold without a verdict, such as its hit rate. A search's trial has no other use.
	if why := p.basis.WhyNoVerdict(); why != "" && spec.Search.Vary != "" {
		return fmt.Errorf("%w: %s", ErrRefused, why)
	}
	if spec.MetricsListen != "" {
		if l.live, err = listenLive(spec, l.run); err != nil {
			return err
		}
		defer func() {
			if err != nil {
				l.live.listener.Close()
			}
		}()
		fmt.Fprintln(stderr, "Live figures:", l.live.url())
	}
	p.print(stderr)
	if message := p.describeEmptySlots(); message != "" {
		l.warn(warning.ConcurrencyNotReached, "%s", message)
	}
	if err := l.run.Save(); err != nil {
		return err
	}
	files := []string{folder.SamplesFile}
	if spec.primes() {
		files = append(files, folder.PrimingFile)
	}
	if len(l.connection.Scrape) > 0 || spec.Virtual {
		files = append(files, folder.ScrapesFile)
	}
	if len(spec.Planned) > 0 {
		files = append(files, folder.EventsFile)
	}
	if l.logs, err = newLogWriter(l.run, out.records, files...); err == nil {
		l.progress = newProgress(stderr, p)
	}
	return err
}

// play sends the load, and leaves its Ending in the manifest.
func (l *load) play(ctx context.Context) error {
	if l.live != nil {
		defer l.live.serve()()
	}
	player := l.spec.player()
	player.OnRecord, player.OnPrime, player.OnStart, player.OnSample = l.onRecord, l.onPrime, l.onStart, l.onSample
	if l.spec.Shard != nil {
		_, player.OtherShards = l.spec.underWay()
	}
	send := l.playHTTP
	if l.spec.Virtual {
		send = l.playVirtual
	}
	err := send(ctx, player)
	l.progress.finish()
	if errors.Is(err, context.Canceled) {
		err = fmt.Errorf("interrupted (%w); requests in flight were cancelled, and their records kept", err)
	}
	l.end(err)
	closeErr := l.logs.close()
	noteError(l.run.Ending, closeErr)
	return errors.Join(err, closeErr)
}

// end takes the player's error, if any.
func (l *load) end(err error) {
	// The closing sample is on the records' clock, which the wall clock may have left.
	l.run.Ending = &folder.Ending{Unix: cmp.Or(l.lastSample, units.Unix(time.Now())), Interrupted: err != nil, PlannedTurns: l.plannedTurns}
	if l.spec.Rate > 0 {
		l.run.Ending.PlannedGrowth = &l.plannedGrowth
	}
	noteError(l.run.Ending, err)
}

// playHTTP plays the load in real time, and scrapes the workers meanwhile.
func (l *load) playHTTP(ctx context.Context, player session.Player) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	if child := l.connection.child; child != nil {
		context.AfterFunc(child.alive, func() { stop(fmt.Errorf("%s ended during the run", child.name)) })
	}
	scrapeCtx, stopScraping := context.WithCancel(context.WithoutCancel(ctx))
	var scraper sync.WaitGroup
	defer scraper.Wait()
	defer stopScraping()
	onStart := func(start time.Time) error {
		scraper.Go(func() { scrape.Run(scrapeCtx, l.connection.Scrape, l.onScrape) })
		return l.onStart(start)
	}
	player.OnStart = l.spec.withEvents(onStart, func(steady time.Time) {
		l.connection.child.schedule(steady)
		scraper.Go(func() { l.followChanges(scrapeCtx) })
	})
	return player.RunHTTP(ctx, l.connection.Config, l.arrivals)
}

func (l *load) onPlacement(row *schema.BreakdownRow) {
	if l.fold != nil {
		l.fold.AddPlacement(row)
	}
}

// onScrape never harms the run. If the disk is full, the next record says so.
func (l *load) onScrape(row schema.ScrapeRow) {
	_ = appendRow(l.logs, folder.ScrapesFile, &row)
	if l.fold != nil {
		l.fold.AddScrape(&row)
	}
}

// arrivals yields those of the spec, and counts what the trace's timing makes of them.
func (l *load) arrivals(yield func(workload.Arrival) bool) {
	w := l.spec.Windows()
	for arrival := range l.spec.arrivals {
		if l.spec.Rate > 0 {
			l.plannedTurns += arrival.Session.TurnsDue(arrival.At, w.Warmup, w.Warmup+w.Steady)
			l.plannedGrowth += alive(arrival, w.Warmup+w.Steady) - alive(arrival, w.Warmup)
		}
		if !yield(arrival) {
			return
		}
	}
}

// alive returns 1 if the trace's timing has an arrival alive at a time, and else 0.
func alive(a workload.Arrival, at time.Duration) int {
	if a.At < at && at < a.At+a.Session.End {
		return 1
	}
	return 0
}

func (l *load) onPrime(record metrics.Record) error {
	if record.Status == metrics.StatusError {
		l.primingFailed, l.primingError = l.primingFailed+1, *record.Error
	}
	l.progress.addPriming(&record)
	if l.fold != nil {
		l.fold.AddPriming(&record)
	}
	return appendRow(l.logs, folder.PrimingFile, &record)
}

func (l *load) onStart(start time.Time) error {
	if l.primingFailed > 0 {
		l.warn(warning.PrimingFailed, "Priming failed for %s, whose next turns will miss the cache. The last error: %s",
			units.Counted(l.primingFailed, "session"), l.primingError)
	}
	if late := time.Since(start); !l.spec.StartAt.IsZero() && late > startSlack {
		l.warn(warning.StartedLate, "The run started %s late for --start-at, and sent at once the sessions that were due by then. Leave more time for loading and priming.",
			units.Seconds(late.Seconds()))
		l.progress.Say("Started " + units.Seconds(late.Seconds()) + " late for --start-at.")
	}
	l.run.Start(start)
	l.progress.start(start)
	if l.fold != nil {
		l.fold.Start()
	}
	return l.run.Save()
}

func (l *load) warn(code, format string, args ...any) {
	l.run.Warnings = append(l.run.Warnings, folder.Warning{Code: code, Message: fmt.Sprintf(format, args...)})
}

func (l *load) onRecord(record metrics.Record) error {
	err := appendRow(l.logs, folder.RecordsFile, &record)
	l.progress.add(&record)
	if l.fold != nil {
		if l.fold.AddRecord(&record); outgrowsFold(l.fold.Requests(), l.lastSample-*l.run.RunStartUnix, l.plannedS) {
			l.fold = nil
		}
	}
	if l.live != nil {
		l.live.add(&record)
	}
	if err != nil || l.spec.Watch == nil {
		return err
	}
	if err := l.spec.Watch(&record); err != nil {
		return watchError{err}
	}
	return nil
}

func (l *load) onSample(sample metrics.Sample) error {
	l.lastSample = sample.Unix
	l.progress.show(sample)
	if l.live != nil {
		l.live.setSample(sample)
	}
	if l.fold != nil {
		l.fold.AddSample(sample)
	}
	return appendRow(l.logs, folder.SamplesFile, sample)
}
