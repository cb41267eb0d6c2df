package run

import (
	"context"
	"runtime"
	"time"

	"github.com/turnload/turnload/internal/drive/virtual"
	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/verdict"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/metrics"
)

// Judge plays a virtual run that has passed its Check, and explains it as Execute would, but writes nothing.
// A run that gives up has a result and no error. Out must name no folder with logs, since those would be read.
func (s Spec) Judge(ctx context.Context) (*verdict.Result, error) {
	l := &load{spec: &s, connection: s.virtualConnection()}
	if err := s.fitServer(l.connection.Discovery); err != nil {
		return nil, err
	}
	l.run = &folder.Run{Dir: s.Out, Manifest: s.manifest(l.connection)}
	fold := analysis.NewFold(l.run, s.primes())
	player := s.player()
	player.OnRecord = func(record metrics.Record) error {
		fold.AddRecord(&record)
		return nil
	}
	player.OnPrime = func(record metrics.Record) error {
		fold.AddPriming(&record)
		return nil
	}
	player.OnSample = func(sample metrics.Sample) error {
		l.lastSample = sample.Unix
		fold.AddSample(sample)
		return nil
	}
	player.OnStart = func(start time.Time) error {
		l.run.Start(start)
		fold.Start()
		return nil
	}
	options := virtual.Options{OnPlacement: fold.AddPlacement, OnEvent: fold.AddEvent, OnScrape: func(row schema.ScrapeRow) { fold.AddScrape(&row) }}
	player.SampleInterval, options.ScrapeInterval = virtualIntervals(s.loadTime())
	err := s.simulate(ctx, player, l.arrivals, options)
	l.end(err)
	if !fold.Started() || !l.run.Ending.Played() {
		return nil, err
	}
	l.fold = fold
	return l.explain()
}

// RunsAtOnce returns how many virtual runs may go side by side in so many bytes. It is called after
// the first: the largest that the heap has been is then what one takes, and more, since all share the trace.
func RunsAtOnce(memory uint64) int {
	var heap runtime.MemStats
	runtime.ReadMemStats(&heap)
	return runsAtOnce(memory, heap.HeapSys, runtime.GOMAXPROCS(0))
}

func runsAtOnce(memory, bytesEach uint64, cores int) int {
	return max(1, min(cores, int(memory/max(bytesEach, 1))))
}
