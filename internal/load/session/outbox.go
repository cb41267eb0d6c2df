package session

import (
	"context"
	"sync"

	"github.com/turnload/turnload/internal/load/clock"
)

// maxWaitingCalls is how far the callbacks may fall behind before sessions wait for them.
const maxWaitingCalls = 1 << 13

// An outbox makes the user's callbacks in order and in a task of its own, so
// that a slow disk holds up no session until thousands of records are waiting.
type outbox struct {
	posted clock.Signal
	// onError is told of the first error. The later calls are still made: the
	// records of requests that were cut matter most then.
	onError func(error)

	mu      sync.Mutex
	waiting []func() error

	calling sync.Mutex
	err     error // the first
}

// serve makes the calls as they are posted, until ctx ends.
func (o *outbox) serve(ctx context.Context) {
	for o.posted.Wait(ctx) {
		o.flush()
	}
}

func (o *outbox) post(call func() error) {
	o.mu.Lock()
	o.waiting = append(o.waiting, call)
	full := len(o.waiting) >= maxWaitingCalls
	o.mu.Unlock()
	if full {
		o.flush()
	}
	o.posted.Notify()
}

// flush returns when the calls posted so far have been made.
func (o *outbox) flush() {
	o.calling.Lock()
	defer o.calling.Unlock()
	o.mu.Lock()
	calls := o.waiting
	o.waiting = nil
	o.mu.Unlock()
	for _, call := range calls {
		if err := call(); err != nil && o.err == nil {
			o.err = err
			o.onError(err)
		}
	}
}
