package sim

import (
	"context"
	"errors"
	"sync"
	"time"
)

const (
	// leaseTime is how long a prefill worker keeps blocks that nobody claims.
	leaseTime = 30 * time.Second
	// prefillWait is how long a mooncake decode waits for its prefill.
	prefillWait = 8 * time.Minute
)

var errNoBlocks = errors.New("the prefill worker holds no blocks for these kv_transfer_params: they have expired, were claimed before, or the prefill never ended")

// A handoff names one prompt's KV on its way to a decode worker. Mooncake
// gives it a transferID before either leg starts; nixl, a requestID afterwards.
type handoff struct{ engineID, transferID, requestID string }

// An exchange is where the two legs of a request meet, in either order.
type exchange struct {
	engines map[string]bool // the ids of all workers
	closed  chan struct{}

	mu       sync.Mutex
	meetings map[handoff]*meeting
}

type meeting struct {
	present int
	// free passes from prefill to decode the function that frees the blocks, and reports whether they were still there.
	free chan func() bool
}

func newExchange() *exchange {
	return &exchange{engines: make(map[string]bool), closed: make(chan struct{}), meetings: make(map[handoff]*meeting)}
}

// offer holds a finished prefill's blocks for a decode worker, and frees them if none comes.
func (x *exchange) offer(h handoff, free func() bool) {
	m, _ := x.join(h)
	go func() {
		defer x.leave(h)
		select {
		case m.free <- free:
		case <-time.After(leaseTime):
			free()
		case <-x.closed:
		}
	}()
}

// claim waits for a prefill's blocks. The caller frees them once it has their content.
func (x *exchange) claim(ctx context.Context, h handoff) (free func() bool, err error) {
	m, first := x.join(h)
	defer x.leave(h)
	if first && h.transferID == "" { // a nixl prefill has ended before its decode is sent
		return nil, errNoBlocks
	}
	select {
	case free = <-m.free:
		return free, nil
	case <-time.After(prefillWait):
		return nil, errNoBlocks
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (x *exchange) join(h handoff) (m *meeting, first bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	m = x.meetings[h]
	if m == nil {
		m = &meeting{free: make(chan func() bool)}
		x.meetings[h] = m
	}
	m.present++
	return m, m.present == 1
}

func (x *exchange) leave(h handoff) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.meetings[h].present--
	if x.meetings[h].present == 0 {
		delete(x.meetings, h)
	}
}
