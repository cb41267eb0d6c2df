package session

import (
	"context"
	"fmt"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/turnload/turnload/internal/workload"
)

// The back-off of OpenAI's and Anthropic's SDKs. It doubles with each attempt, and jitter takes up to a share off it.
const (
	firstBackoff   = 500 * time.Millisecond
	longestBackoff = 8 * time.Second
	jitterShare    = 0.25
)

// maxRetries bounds Player.Retries.
const maxRetries = 100

// wantsRetry reports whether the attempt failed and its turn has another.
func (a *attempt) wantsRetry() bool {
	return !a.priming && a.retries < a.session.run.Retries && a.result.Retryable()
}

// awaitRetry returns the turn's next attempt when that may leave. It returns nil if there
// is none, or if ctx ends first: the turn then ends with this failure.
func (a *attempt) awaitRetry(ctx context.Context) *attempt {
	s, r := a.session, a.session.run
	if !a.wantsRetry() {
		return nil
	}
	due := r.clock.at(a.result.Finish) + a.backoff().Round(time.Microsecond)
	if due >= r.drainEnd {
		due = workload.Never // it must not race with the end of the run
	}
	if !r.clock.sleepUntil(ctx, due) || !r.awaitRateLimit(ctx) {
		return nil
	}
	return &attempt{session: s, index: a.index, due: due, maxTokens: a.maxTokens, prompt: a.prompt, retries: a.retries + 1, turnStart: a.turnStart}
}

// backoff returns how long after the attempt's failure the next is due.
func (a *attempt) backoff() time.Duration {
	if after := a.result.Retry.After; after > 0 {
		return after
	}
	wait := firstBackoff
	for range a.retries {
		wait = min(2*wait, longestBackoff)
	}
	return wait - time.Duration(jitterShare*a.jitter()*float64(wait))
}

// jitter is from 0 to 1. It depends on no other request, so shards draw what one process would.
func (a *attempt) jitter() float64 {
	s := a.session
	key := fmt.Sprintln("jitter", s.run.Seed, s.arrival.N, s.Number, a.index, a.retries)
	return float64(xxhash.Sum64String(key)>>11) / (1 << 53)
}
