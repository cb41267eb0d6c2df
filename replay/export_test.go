package replay

import (
	"context"
	"iter"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/metrics"
)

// RunWith is Run with send in place of the network, so that it can run in virtual time.
func (p Player) RunWith(ctx context.Context, send func(context.Context, *client.Request) *client.Result, arrivals iter.Seq[Arrival], emit func(metrics.Record) error) error {
	queue := newQueue(arrivals)
	defer queue.stop()
	endpoints := p.Target.Endpoints
	if endpoints == nil {
		endpoints = []string{"http://server"}
	}
	return newRun(p, endpoints, send, emit).play(ctx, queue)
}
