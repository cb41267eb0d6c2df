package proxy

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/turnload/turnload/internal/wire/transport"
)

const (
	// connectTimeout outlasts three lost SYNs, which a full listen queue can cause.
	connectTimeout = 10 * time.Second
	checkTimeout   = 3 * time.Second
	// checkInterval is how often a worker that is down is asked whether it is back.
	checkInterval = 200 * time.Millisecond
	// ranksInterval is how often Mooncake's engine ids are read again. A restart
	// changes them, and may fall between two requests.
	ranksInterval = 2 * time.Second
	maxCheckBody  = 1 << 20
)

// ready returns why no request can be served, if so, having first asked the
// workers again: one may have come back since the last check.
func (c *cluster) ready(ctx context.Context) error {
	if c.router.Outage() == nil {
		return nil
	}
	c.checkAll(ctx, c.isDown)
	return c.router.Outage()
}

func (c *cluster) isDown(w *worker) bool { return c.router.Down(w.index) }

// send is Pool.Do, and marks the worker as down if it could not be reached.
func (c *cluster) send(ctx context.Context, w *worker, request transport.Request) (*transport.Response, error) {
	request.ConnectTimeout = connectTimeout
	response, _, err := w.pool.Do(ctx, &request)
	if err == nil {
		return response, nil
	}
	if unreachable(ctx, err) {
		c.setFault(w, err)
	}
	return nil, fmt.Errorf("%s: %w", w, err)
}

// unreachable reports whether err means that the worker, through no fault of
// the proxy or its client, took no connection.
func unreachable(ctx context.Context, err error) bool {
	_, dialing := errors.AsType[*transport.DialError](err)
	return dialing && ctx.Err() == nil && !transport.IsClientLimit(err)
}

// setFault takes a worker out of the rotation or, given nil, back in.
func (c *cluster) setFault(w *worker, fault error) {
	switch changed := c.router.SetFault(w.index, fault); {
	case changed && fault != nil:
		c.notify(fmt.Sprintf("passing over %s: %v", w, fault))
	case changed:
		c.notify(fmt.Sprintf("%s answers again", w))
	}
}

// watch asks the Mooncake prefill workers for their ranks, and then goes on
// checking in the background until stop is called.
func (c *cluster) watch(ctx context.Context) (stop func()) {
	c.checkAll(ctx, func(w *worker) bool { return w.bootstrap != nil })
	ctx, cancel := context.WithCancel(ctx)
	var watchers sync.WaitGroup
	for _, w := range c.workers {
		watchers.Go(func() { c.watchWorker(ctx, w) })
	}
	return func() {
		cancel()
		watchers.Wait()
	}
}

func (c *cluster) watchWorker(ctx context.Context, w *worker) {
	checks, refreshes := time.Tick(checkInterval), time.Tick(ranksInterval)
	for {
		select {
		case <-ctx.Done():
			return
		case <-checks:
			if c.isDown(w) {
				c.check(ctx, w)
			}
		case <-refreshes:
			if w.bootstrap == nil {
				continue
			}
			// A slow answer is no reason to pass over a busy worker.
			if err := c.readRanks(ctx, w); unreachable(ctx, err) {
				c.setFault(w, err)
			}
		}
	}
}

func (c *cluster) checkAll(ctx context.Context, wanted func(*worker) bool) {
	var checks sync.WaitGroup
	for _, w := range c.workers {
		if wanted(w) {
			checks.Go(func() { c.check(ctx, w) })
		}
	}
	checks.Wait()
}

// check finds out whether a worker is up. A server without /health is, and one
// that is still loading its model is not.
func (c *cluster) check(ctx context.Context, w *worker) {
	status, _, err := fetch(ctx, w.pool, "/health")
	if err == nil && status >= http.StatusInternalServerError {
		err = fmt.Errorf("/health answers with status %d", status)
	}
	if err == nil && w.bootstrap != nil {
		err = c.readRanks(ctx, w)
	}
	if ctx.Err() == nil {
		c.setFault(w, err)
	}
}

func fetch(ctx context.Context, pool *transport.Pool, route string) (status int, body []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	return pool.Fetch(ctx, &transport.Request{Route: route}, maxCheckBody)
}
