package scrape

import (
	"context"

	"github.com/turnload/turnload/internal/wire/transport"
)

// Requests returns how many requests a worker has running or waiting, and 0 if it does not say.
func Requests(ctx context.Context, target Target) (n float64) {
	pool := transport.NewPool(target.Endpoint, target.TLS)
	defer pool.Close()
	row := sample(ctx, pool, target, timeout)
	for _, gauge := range []*float64{row.Running, row.Waiting} {
		if gauge != nil {
			n += *gauge
		}
	}
	return n
}
