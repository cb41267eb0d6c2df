package session

import (
	"context"
	"sync"
	"time"

	"github.com/turnload/turnload/internal/load/clock"
)

// slots bound the sessions of a run with a Concurrency. One task takes them.
type slots struct {
	freed clock.Signal

	mu sync.Mutex
	// freeSince holds when each free slot became free, oldest first.
	freeSince []time.Duration
}

// take waits for a free slot, and returns when it became free.
func (s *slots) take(ctx context.Context) (since time.Duration, ok bool) {
	for {
		s.mu.Lock()
		if len(s.freeSince) > 0 {
			since, s.freeSince, ok = s.freeSince[0], s.freeSince[1:], true
		}
		s.mu.Unlock()
		if ok || !s.freed.Wait(ctx) {
			return since, ok
		}
	}
}

func (s *slots) free(now time.Duration) {
	s.mu.Lock()
	s.freeSince = append(s.freeSince, now)
	s.mu.Unlock()
	s.freed.Notify()
}
