package scrape

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/stats"
)

// RelayAdvice explains what a RelayDetector has found.
const RelayAdvice = "answers with the pages of several workers in turn, as a router or a load balancer does; scrape each worker at its own address"

// A RelayDetector follows the rows of one target, to tell whether several
// processes take turns in answering there. The zero value is ready.
type RelayDetector struct {
	started, queries float64
	// changes counts the rows that cannot be of the same process as the one before.
	changes   int
	sawReturn bool
}

// Add takes the next row.
func (d *RelayDetector) Add(row *schema.ScrapeRow) {
	if row.Error != "" {
		// A worker that restarts is away in between, and begins anew.
		d.started, d.queries = 0, 0
		return
	}
	queries := stats.Or(row.Queries, 0)
	if queries < d.queries || d.started != 0 && row.StartedUnix != d.started {
		d.changes++
	}
	// No restart goes back in time. A second allows for a clock that is set.
	d.sawReturn = d.sawReturn || row.StartedUnix != 0 && row.StartedUnix < d.started-1
	d.started, d.queries = row.StartedUnix, queries
}

// Relayed reports whether the rows changed more than a restart between two scrapes explains.
func (d *RelayDetector) Relayed() bool { return d.sawReturn || d.changes > 2 }

// Check refuses the targets that a few scrapes in a row show to be relays. A
// target that fails or is slow passes: its rows will say so.
func Check(ctx context.Context, targets []Target) error {
	const scrapes = 8
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	errs := make([]error, len(targets))
	var wg sync.WaitGroup
	for i, target := range targets {
		wg.Go(func() {
			var detector RelayDetector
			for range scrapes {
				row := Once(ctx, target)
				if row.Error != "" {
					break
				}
				detector.Add(&row)
			}
			// Within so short a time, one change is no restart.
			if detector.changes > 0 {
				errs[i] = fmt.Errorf("--scrape %s %s", target, RelayAdvice)
			}
		})
	}
	wg.Wait()
	return errors.Join(errs...)
}
