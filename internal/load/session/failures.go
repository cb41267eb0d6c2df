package session

import (
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/workload"
	"github.com/turnload/turnload/metrics"
)

// The errors with which a run stops itself.
var (
	ErrGaveUp    = errors.New("gave up")
	ErrErrorRate = errors.New("too many requests failed")
)

// giveUpAfter is how many turns may fail before any has got a token.
const giveUpAfter = 20

// failurePause returns how long after a failed request left its session may
// send again: about what the reply would have taken. Otherwise a server that
// refuses at once would get more load than one that answers.
func failurePause(maxTokens int) time.Duration {
	return min(workload.NominalService(maxTokens), time.Second)
}

// A tokenWatch gives up on a server that has never sent a token. Failures come
// sooner than tokens do, so it first waits for the requests that were in flight
// beside them.
type tokenWatch struct {
	gotToken atomic.Bool

	mu                       sync.Mutex
	sent, inFlight, failures int
	// lastAwaited is the number of the last request that had been sent when the failures
	// reached giveUpAfter. awaited counts the requests up to it that are still in flight.
	lastAwaited, awaited int
}

// dispatch returns the number of a request that leaves.
func (w *tokenWatch) dispatch() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sent++
	w.inFlight++
	return w.sent
}

// finish takes the result of a request. It reports whether the run has neither
// had a token nor a request in flight that may get one, and the error to give up with.
func (w *tokenWatch) finish(number int, result *client.Result, lastAttempt bool) (givingUp bool, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.inFlight--
	if result.Status != metrics.StatusError || w.gotToken.Load() {
		return false, nil
	}
	if lastAttempt {
		w.failures++
	}
	if lastAttempt && w.failures == giveUpAfter {
		w.lastAwaited, w.awaited = w.sent, w.inFlight
	} else if number <= w.lastAwaited {
		w.awaited--
	}
	if w.failures >= giveUpAfter && w.awaited == 0 {
		err = fmt.Errorf("%w: %d requests failed and none got a token; the last: %s", ErrGaveUp, w.failures, result.Message)
	}
	return w.inFlight == 0, err
}

func (w *tokenWatch) requestsInFlight() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.inFlight
}

// An errorRateWatch computes the error rate over the requests that were sent just before
// each failure. Counted in the order of finishing, quick failures would crowd out slow successes.
type errorRateWatch struct {
	limit float64
	// span is how many requests are recent: enough for ten failures at the limit.
	span int

	mu sync.Mutex
	// Failures are kept in batches of span, which live as long as their requests.
	next failureMark
}

// A failureMark is where a request's failure is noted.
type failureMark struct {
	batch, previous []bool
	index           int
}

func newErrorRateWatch(limit float64) *errorRateWatch {
	span := int(min(max(100, math.Round(10/limit)), 10_000))
	return &errorRateWatch{limit: limit, span: span, next: failureMark{batch: make([]bool, span)}}
}

func (w *errorRateWatch) dispatch() failureMark {
	w.mu.Lock()
	defer w.mu.Unlock()
	taken := w.next
	w.next.index++
	if w.next.index == w.span {
		w.next = failureMark{batch: make([]bool, w.span), previous: taken.batch}
	}
	return taken
}

// fail notes a failure, and returns an error if it is one too many.
func (w *errorRateWatch) fail(mark failureMark, message string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	mark.batch[mark.index] = true
	recent, failures := 0, 0
	for _, part := range [][]bool{mark.batch[:mark.index+1], mark.previous[min(mark.index+1, len(mark.previous)):]} {
		recent += len(part)
		for _, failed := range part {
			if failed {
				failures++
			}
		}
	}
	// The first few requests are too small a sample.
	if float64(failures)/float64(max(recent, w.span/5)) <= w.limit {
		return nil
	}
	return fmt.Errorf("%w: %d of the last %d, and the limit is %.6g%%; the last: %s", ErrErrorRate, failures, recent, 100*w.limit, message)
}
