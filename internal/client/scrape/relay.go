package scrape

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/turnload/turnload/internal/schema"
)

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
			var detector schema.RelayDetector
			for range scrapes {
				row := Once(ctx, target)
				if row.Error != "" {
					break
				}
				detector.Add(&row)
			}
			// Within so short a time, one change is no restart.
			if detector.Changes > 0 {
				errs[i] = fmt.Errorf("--scrape %s %s", target, schema.RelayAdvice)
			}
		})
	}
	wg.Wait()
	return errors.Join(errs...)
}
