package scrape

import (
	"context"
	"slices"
	"time"

	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/wire/transport"
)

// Poll reads a target's gauges of load at once and then at an interval, on one connection, until ctx ends.
// Its rows have only the running and waiting requests and the KV usage, which makes a page cheap to read.
func Poll(ctx context.Context, target Target, interval time.Duration, emit func(schema.ScrapeRow)) {
	pool := transport.NewPool(target.Endpoint, target.TLS)
	defer pool.Close()
	names := slices.Concat(runningNames, waitingNames, kvUsageNames)
	repeat(ctx, pool, target, interval, func(name string) bool { return slices.Contains(names, name) }, emit)
}
