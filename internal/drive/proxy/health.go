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
func (p *Proxy) ready(ctx context.Context) error {
	if p.router.Outage() == nil {
		return nil
	}
	var checks sync.WaitGroup
	for _, w := range p.workers() {
		if p.awaitsRecovery(w) {
			checks.Go(func() { p.checkRecovery(ctx, w, true) })
		}
	}
	checks.Wait()
	return p.router.Outage()
}

// awaitsRecovery reports whether a worker is down, and only a check can tell that it is back.
func (p *Proxy) awaitsRecovery(w *worker) bool {
	return w.announced.Load() == nil && p.router.Down(w.index)
}

// noteAnswer learns of a worker's health from how it answered a request to generate.
func (p *Proxy) noteAnswer(w *worker, status int) {
	w.answers.Add(1)
	switch {
	case status == http.StatusBadRequest:
		w.ranksInDoubt.Store(true) // a rank that is gone gets this status
	case status < http.StatusInternalServerError:
	case status == http.StatusServiceUnavailable || status > http.StatusGatewayTimeout:
		w.checkSoon() // a worker that sheds load is not broken
	default:
		p.noteFailure(w)
	}
}

func (p *Proxy) noteFailure(w *worker) {
	if failures := w.failures.Add(1); failures >= maxFailures {
		w.restUntil.Store(new(time.Now().Add(restTime)))
		p.failUnlessLast(w, fmt.Errorf("it failed %d requests in a row", failures))
	}
	w.checkSoon()
}

// checkSoon has the worker's health checked, without waiting for the result.
func (w *worker) checkSoon() {
	select {
	case w.checkWanted <- struct{}{}:
	default:
	}
}

// setFault marks a worker as down or, given nil, as up again.
func (p *Proxy) setFault(w *worker, fault error) {
	toggled := p.router.Update(w.index, func(s *route.Server) {
		if w.announced.Load() == nil {
			s.Fault = fault
		}
	})
	switch {
	case toggled && fault != nil:
		p.notify(fmt.Sprintf("%s is marked down: %v", w, fault))
	case toggled:
		p.notify(fmt.Sprintf("%s answers again", w))
	}
}

// failUnlessLast marks a worker that still answers as down, unless no other could take its requests.
func (p *Proxy) failUnlessLast(w *worker, fault error) {
	if w.announced.Load() == nil && p.router.FailUnlessLast(w.index, fault) {
		p.notify(fmt.Sprintf("%s is marked down: %v", w, fault))
	}
}

// startChecks asks the workers for their ranks, and then goes on checking in the
// background until stop is called.
func (p *Proxy) startChecks(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var asked, watchers sync.WaitGroup
	watch := func(w *worker) {
		if interval := p.router.PollInterval(w.role); interval > 0 {
			watchers.Go(func() { p.pollMetrics(ctx, w, interval) })
		}
		p.watchWorker(ctx, w)
	}
	for _, w := range p.workers() {
		asked.Add(1)
		watchers.Go(func() {
			if w.bootstrap != nil {
				p.checkRecovery(ctx, w, true) // it cannot be used before its engines are known
			} else {
				_ = p.readRanks(ctx, w) // it is asked again until it answers
			}
			asked.Done()
			watch(w)
		})
	}
	watchers.Go(func() {
		for ctx.Err() == nil {
			select {
			case w := <-p.newcomers:
				watchers.Go(func() { watch(w) })
			case <-ctx.Done():
			}
		}
	})
	asked.Wait()
	return func() {
		cancel()
		watchers.Wait()
	}
}

func (p *Proxy) watchWorker(ctx context.Context, w *worker) {
	ticks, wanted := time.Tick(checkInterval), w.checkWanted
	for {
		select {
		case <-ctx.Done():
			return
		case <-wanted:
			p.checkAfterFailure(ctx, w)
			wanted = nil // one check a tick, however many requests fail
		case <-ticks:
			wanted = w.checkWanted
			p.checkPeriodically(ctx, w)
		}
	}
}

func (p *Proxy) checkPeriodically(ctx context.Context, w *worker) {
	switch {
	case w.refusal() != nil:
	case p.awaitsRecovery(w):
		w.key.Store(nil)
		p.checkRecovery(ctx, w, false)
	case w.ranksDue():
		// A slow answer is no reason to take a busy worker for down.
		if err := p.readRanks(ctx, w); w.bootstrap != nil && unreachable(ctx, err) {
			p.setFault(w, err)
		}
	}
}

// checkAfterFailure checks a worker that is up, after a request to it went wrong.
func (p *Proxy) checkAfterFailure(ctx context.Context, w *worker) {
	if p.router.Down(w.index) {
		return
	}
	answers := w.answers.Load()
	err := w.health(ctx, p.config.hangTime)
	switch {
	case err == nil || ctx.Err() != nil || transport.IsClientLimit(err):
	case unreachable(ctx, err):
		p.setFault(w, err)
	case !errors.Is(err, context.DeadlineExceeded):
		p.failUnlessLast(w, err)
	case w.answers.Load() == answers:
		p.failUnlessLast(w, fmt.Errorf("it has answered nothing for %s", p.config.hangTime))
	}
}

// checkRecovery finds out whether a worker that is down, or new, can serve. During an outage it gets no rest.
func (p *Proxy) checkRecovery(ctx context.Context, w *worker, outage bool) {
	err := w.health(ctx, checkTimeout)
	if transport.IsClientLimit(err) {
		p.listener.CloseIdle()
		return
	}
	if err != nil {
		// Its /health shows the fault, and so will show when that is over.
		w.restUntil.Store(nil)
		w.failures.Store(0)
	}
	if until := w.restUntil.Load(); until != nil && time.Now().Before(*until) && !outage {
		return
	}
	if err == nil {
		// It may have been started again with other ranks.
		if ranksErr := p.readRanks(ctx, w); w.bootstrap != nil {
			err = ranksErr
		}
	}
	if ctx.Err() == nil {
		p.setFault(w, err)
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
