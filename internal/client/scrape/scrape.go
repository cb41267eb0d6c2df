// Package scrape samples the Prometheus endpoints of a cluster's workers.
//
// A scrape never fails a run: whatever goes wrong becomes a row that says so. Only
// a handful of series is parsed and kept.
package scrape

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"syscall"
	"time"

	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/internal/wire/transport"
)

const (
	interval = time.Second
	// A busy server answers late, and that is when its figures matter most.
	timeout = 5 * time.Second
	// The end of a run waits for the closing scrape.
	closingTimeout = time.Second
)

// Run scrapes each target at once, then every second, and a last time when ctx
// ends. It returns within a second of that, and never calls emit concurrently.
func Run(ctx context.Context, targets []Target, emit func(schema.ScrapeRow)) {
	var mu sync.Mutex
	var wg sync.WaitGroup
	for _, target := range targets {
		wg.Go(func() {
			follow(ctx, target, func(row schema.ScrapeRow) {
				mu.Lock()
				defer mu.Unlock()
				emit(row)
			})
		})
	}
	wg.Wait()
}

func follow(ctx context.Context, target Target, emit func(schema.ScrapeRow)) {
	pool := transport.NewPool(target.Endpoint, target.TLS)
	defer pool.Close()
	repeat(ctx, pool, target, interval, isKept, emit)
	emit(read(context.WithoutCancel(ctx), pool, target, closingTimeout, isKept))
}

// repeat scrapes until ctx ends. The ticks that a slow answer outlasts are left out.
func repeat(ctx context.Context, pool *transport.Pool, target Target, interval time.Duration, keep func(name string) bool, emit func(schema.ScrapeRow)) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		// A scrape that the end of the run cut short is no failure.
		if row := read(ctx, pool, target, timeout, keep); ctx.Err() == nil {
			emit(row)
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}

// Once scrapes a target once, on a connection of its own.
func Once(ctx context.Context, target Target) schema.ScrapeRow {
	pool := transport.NewPool(target.Endpoint, target.TLS)
	defer pool.Close()
	return read(ctx, pool, target, timeout, isKept)
}

func read(ctx context.Context, pool *transport.Pool, target Target, limit time.Duration, keep func(name string) bool) schema.ScrapeRow {
	series, err := fetch(ctx, pool, target, limit, keep)
	row := schema.ScrapeRow{Unix: units.Unix(time.Now()), URL: target.Endpoint.String(), Role: target.Role}
	if err != nil {
		row.Error, row.Down = err.Error(), isDown(err)
		return row
	}
	fill(&row, series)
	return row
}

// isDown tells a server that is gone from one that is slow or refuses the scrape.
func isDown(err error) bool {
	return errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.EHOSTUNREACH) || errors.Is(err, errServerFails)
}

// Check scrapes each target a few times, and refuses one that answers with the pages of several
// workers in turn. A target that fails or is slow passes: its rows will say so.
// It returns the Basis of each target, which is "" but for turnload's simulator.
func Check(ctx context.Context, targets []Target) (bases []string, _ error) {
	const scrapes = 8
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	bases, errs := make([]string, len(targets)), make([]error, len(targets))
	var wg sync.WaitGroup
	for i, target := range targets {
		wg.Go(func() {
			var detector schema.RelayDetector
			for range scrapes {
				row := Once(ctx, target)
				if row.Error != "" {
					break
				}
				detector.Add(&row)
				bases[i] = row.Basis
			}
			// Within so short a time, one change is no restart.
			if detector.Changes > 0 {
				errs[i] = fmt.Errorf("--scrape %s %s", target, schema.RelayAdvice)
			}
		})
	}
	wg.Wait()
	return bases, errors.Join(errs...)
}
