package transport

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// From minInFlight requests in flight on, a pool keeps one spare connection for every requestsPerSpare of them. A
	// light load gets none, since some small servers spend one of their few threads on each open connection.
	minInFlight, requestsPerSpare, maxSpares = 16, 8, 64
	// A spare that takes longer to connect is not worth waiting for.
	spareTimeout = time.Second
)

// addSpares dials up to two connections if there are too few spares: one replaces the
// connection that a request has just taken, and one adds to them.
func (p *Pool) addSpares() {
	inFlight := int(p.inFlight.Load())
	if inFlight < minInFlight {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for range min(2, min(inFlight/requestsPerSpare, maxSpares)-len(p.idle)-p.dialing) {
		p.dialing++
		go func() {
			p.addIdle(context.Background())
			p.mu.Lock()
			defer p.mu.Unlock()
			p.dialing--
		}()
	}
}

// addIdle reports whether it could connect. If not, a request will try for itself, and say why.
func (p *Pool) addIdle(ctx context.Context) bool {
	c, err := dial(ctx, p.address, p.tls, spareTimeout)
	if err == nil {
		p.putIdle(c)
	}
	return err == nil
}

// Connect opens connections for so many requests that are about to leave at
// once. It stops at a failure, and after a second.
func (p *Pool) Connect(ctx context.Context, count int) {
	if count < minInFlight {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, spareTimeout)
	defer cancel()
	var left atomic.Int64
	left.Store(int64(count))
	var dialers sync.WaitGroup
	for range minInFlight {
		dialers.Go(func() {
			for left.Add(-1) >= 0 && p.addIdle(ctx) {
			}
		})
	}
	dialers.Wait()
}
