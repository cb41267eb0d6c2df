package proxy

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/wire/transport"
)

const (
	checkTimeout = 3 * time.Second
	// checkInterval is how often a worker that is down is asked whether it is back.
	checkInterval = 200 * time.Millisecond
	// defaultHangTime outlasts the 20 s for which a busy SGLang holds its answer to /health.
	defaultHangTime = 30 * time.Second
	// A worker that fails maxFailures requests in a row rests for restTime, whatever its
	// /health says: failing at once makes it look idle, and so draws most of the traffic.
	maxFailures = 5
	restTime    = 10 * time.Second
	// maxCheckBody holds the metrics of a server with hundreds of ranks.
	maxCheckBody = 32 << 20
)

// ready returns why no request can be served, if so, having first asked the
// workers again: one may have come back since the last check.
func (c *cluster) ready(ctx context.Context) error {
	if c.router.Outage() == nil {
		return nil
	}
	var checks sync.WaitGroup
	for _, w := range c.workers {
		if c.router.Down(w.index) {
			checks.Go(func() { c.check(ctx, w, true) })
		}
	}
	checks.Wait()
	return c.router.Outage()
}

// noteAnswer learns of a worker's health from how it answered a request to generate.
func (c *cluster) noteAnswer(w *worker, status int) {
	w.answers.Add(1)
	switch {
	case status == http.StatusBadRequest:
		w.doubtRanks.Store(true) // a rank that is gone gets this status
	case status < http.StatusInternalServerError:
	case status == http.StatusServiceUnavailable || status > http.StatusGatewayTimeout:
		w.suspect() // a worker that sheds load is not broken
	default:
		c.noteFailure(w)
	}
}

func (c *cluster) noteFailure(w *worker) {
	if failures := w.failures.Add(1); failures >= maxFailures {
		w.restUntil.Store(new(time.Now().Add(restTime)))
		c.passOver(w, fmt.Errorf("it failed %d requests in a row", failures))
	}
	w.suspect()
}

// suspect has the worker's health checked, without waiting for the result.
func (w *worker) suspect() {
	select {
	case w.suspected <- struct{}{}:
	default:
	}
}

// setFault takes a worker out of the rotation or, given nil, back in.
func (c *cluster) setFault(w *worker, fault error) {
	if c.router.Update(w.index, func(s *route.Server) { s.Fault = fault }) {
		c.announce(w, fault)
	}
}

// passOver takes a worker that still answers out of the rotation, unless it is the last.
func (c *cluster) passOver(w *worker, fault error) {
	if c.router.FailUnlessLast(w.index, fault) {
		c.announce(w, fault)
	}
}

func (c *cluster) announce(w *worker, fault error) {
	if fault != nil {
		c.notify(fmt.Sprintf("passing over %s: %v", w, fault))
	} else {
		c.notify(fmt.Sprintf("%s answers again", w))
	}
}

// watch asks the workers for their ranks, and then goes on checking in the
// background until stop is called.
func (c *cluster) watch(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var asked, watchers sync.WaitGroup
	asked.Add(len(c.workers))
	for _, w := range c.workers {
		watchers.Go(func() {
			if w.bootstrap != nil {
				c.check(ctx, w, true) // it cannot be used before its engines are known
			} else {
				_ = c.readRanks(ctx, w) // it is asked again until it answers
			}
			asked.Done()
			c.watchWorker(ctx, w)
		})
	}
	asked.Wait()
	return func() {
		cancel()
		watchers.Wait()
	}
}

func (c *cluster) watchWorker(ctx context.Context, w *worker) {
	ticks, suspected := time.Tick(checkInterval), w.suspected
	for {
		select {
		case <-ctx.Done():
			return
		case <-suspected:
			c.examine(ctx, w)
			suspected = nil // one look a tick, however many requests fail
		case <-ticks:
			suspected = w.suspected
			c.followUp(ctx, w)
		}
	}
}

func (c *cluster) followUp(ctx context.Context, w *worker) {
	switch {
	case c.router.Down(w.index):
		w.key.Store(nil)
		c.check(ctx, w, false)
	case w.ranksDue():
		// A slow answer is no reason to pass over a busy worker.
		if err := c.readRanks(ctx, w); w.bootstrap != nil && unreachable(ctx, err) {
			c.setFault(w, err)
		}
	}
}

// examine looks at a worker in the rotation after a request to it went wrong.
func (c *cluster) examine(ctx context.Context, w *worker) {
	if c.router.Down(w.index) {
		return
	}
	answers := w.answers.Load()
	err := w.health(ctx, c.hangTime)
	switch {
	case err == nil || ctx.Err() != nil || transport.IsClientLimit(err):
	case unreachable(ctx, err):
		c.setFault(w, err)
	case !errors.Is(err, context.DeadlineExceeded):
		c.passOver(w, err)
	case w.answers.Load() == answers:
		c.passOver(w, fmt.Errorf("it has answered nothing for %s", c.hangTime))
	}
}

// check finds out whether a worker that is not known to be up is so. One that is needed gets no rest.
func (c *cluster) check(ctx context.Context, w *worker, needed bool) {
	err := w.health(ctx, checkTimeout)
	if transport.IsClientLimit(err) {
		c.listener.CloseIdle()
		return
	}
	if err != nil {
		// Its /health shows the fault, and so will show when that is over.
		w.restUntil.Store(nil)
		w.failures.Store(0)
	}
	if until := w.restUntil.Load(); until != nil && time.Now().Before(*until) && !needed {
		return
	}
	if err == nil {
		// It may have been started again with other ranks.
		if ranksErr := c.readRanks(ctx, w); w.bootstrap != nil {
			err = ranksErr
		}
	}
	if ctx.Err() == nil {
		c.setFault(w, err)
	}
}

// health asks a worker how it is. A server without /health is well, and one
// that is still loading its model is not.
func (w *worker) health(ctx context.Context, timeout time.Duration) error {
	status, _, err := fetch(ctx, w.pool, transport.Request{Route: "/health"}, timeout)
	if err == nil && status >= http.StatusInternalServerError {
		return fmt.Errorf("/health answers with status %d", status)
	}
	return err
}

func fetch(ctx context.Context, pool *transport.Pool, request transport.Request, timeout time.Duration) (status int, body []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request.Close = true // a check leaves the connections of requests as they are
	return pool.Fetch(ctx, &request, maxCheckBody)
}
