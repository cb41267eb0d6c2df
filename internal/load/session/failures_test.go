package session_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/load/backend"
	"github.com/turnload/turnload/internal/load/session"
	"github.com/turnload/turnload/metrics"
	"github.com/turnload/turnload/replay"
	"github.com/turnload/turnload/srr"
	"github.com/turnload/turnload/trace"
)

// failsWhen is a server on which the requests of some numbers, from 1, fail at once.
func failsWhen(bad func(n int64) bool, otherwise server) server {
	var count atomic.Int64
	return func(ctx context.Context, req *backend.Request) *client.Result {
		if bad(count.Add(1)) {
			return fails(ctx, req)
		}
		return otherwise(ctx, req)
	}
}

func failsAfter(delay time.Duration) server {
	return func(ctx context.Context, req *backend.Request) *client.Result {
		r := &client.Result{Status: metrics.StatusCancelled, Dispatch: time.Now()}
		req.OnDispatch(r.Dispatch)
		if sleep(ctx, delay) {
			r.Status, r.Message = metrics.StatusError, "too slow"
		}
		r.Finish = time.Now()
		return r
	}
}

func (o outcome) count(status metrics.Status) (n int) {
	for _, r := range o.records {
		if r.Status == status {
			n++
		}
	}
	return n
}

func TestQuickFailuresDoNotEndARunWithHealthyRequestsInFlight(t *testing.T) {
	p := session.Player{Windows: metrics.Windows{Steady: 2 * time.Second, Drain: 2 * time.Second}}
	mostFail := failsWhen(func(n int64) bool { return n%5 != 0 }, takes(1500*ms))
	o := play(t, p, mostFail, srr.Arrivals(load(t, trace.Transform{}, mooncake(0)), 200, 1))
	expect(t, "error, successes and cancelled", fmt.Sprint(o.err, o.count(metrics.StatusOK), o.count(metrics.StatusCancelled)), fmt.Sprint(nil, len(o.records)/5, 0))
}

func TestARunGivesUpThoughSomeRequestIsAlwaysInFlight(t *testing.T) {
	p := session.Player{Windows: metrics.Windows{Steady: time.Hour}}
	o := play(t, p, failsAfter(time.Second), srr.Arrivals(load(t, trace.Transform{}, mooncake(0)), 100, 1))
	if !errors.Is(o.err, session.ErrGaveUp) || o.length > 3*time.Second {
		t.Errorf("after %v: %v", o.length, o.err)
	}
}

func TestAServerThatNeverWorksIsGivenUpWithoutPauses(t *testing.T) {
	p := session.Player{Concurrency: 1, Windows: metrics.Windows{Steady: time.Hour}}
	o := play(t, p, server(fails), replay.Cycled(load(t, trace.Transform{}, mooncake(0))))
	if !errors.Is(o.err, session.ErrGaveUp) || o.length > 0 {
		t.Errorf("after %v: %v", o.length, o.err)
	}
}

func TestAServerThatDiesIsNotHammered(t *testing.T) {
	// Ten tokens nominally take 300 ms, whether the next request is of this session or of the slot's next.
	for _, rows := range [][]string{{turn(1, -1, 0)}, {turn(1, -1, 0), turn(2, 1, 0, think(0))}} {
		p := session.Player{Concurrency: 1, Windows: metrics.Windows{Steady: time.Second}}
		dies := failsWhen(func(n int64) bool { return n > 1 }, takes(50*ms))
		o := play(t, p, dies, replay.Cycled(load(t, trace.Transform{}, rows...)))
		expect(t, "due", o.each(func(r metrics.Record) string { return fmt.Sprintf("%.2f", r.DueUnix-o.start) }), "0.00 0.05 0.35 0.65 0.95")
	}
}

func TestAServerThatShedsLoadKeepsItsAdmittedRequests(t *testing.T) {
	var admitted atomic.Int64
	var admitsThree server = func(ctx context.Context, req *backend.Request) *client.Result {
		defer admitted.Add(-1)
		if admitted.Add(1) > 3 {
			return fails(ctx, req)
		}
		return takes(3*time.Second)(ctx, req)
	}
	p := session.Player{Concurrency: 8, Windows: metrics.Windows{Steady: 10 * time.Second, Drain: 5 * time.Second}}
	o := play(t, p, admitsThree, replay.Cycled(load(t, trace.Transform{}, turn(1, -1, 0))))
	if ok, refused := o.count(metrics.StatusOK), o.count(metrics.StatusError); o.err != nil || ok < 9 || refused < 100 || refused > 300 {
		t.Errorf("%d succeeded, %d were refused; %v", ok, refused, o.err)
	}
}

func TestTheErrorRateStopsARunOnlyAboveItsLimit(t *testing.T) {
	arrivals := srr.Arrivals(load(t, trace.Transform{}, mooncake(0)), 100, 1)
	for name, c := range map[string]struct {
		limit float64
		send  server
		want  string
	}{
		"at the limit, and failures far quicker than successes": {0.25, failsWhen(func(n int64) bool { return n%4 == 0 }, takes(5*time.Second)), ""},
		"one early failure":     {0.01, failsWhen(func(n int64) bool { return n == 1 }, takes(ms)), ""},
		"none allowed":          {0, failsWhen(func(n int64) bool { return n == 300 }, takes(ms)), "1 of the last 300"},
		"after a long good run": {0.1, failsWhen(func(n int64) bool { return n > 595 }, takes(ms)), "11 of the last 100"},
		"slow failures":         {0.1, failsAfter(5 * time.Second), "3 of the last 3"},
	} {
		p := session.Player{MaxErrorRate: &c.limit, Windows: metrics.Windows{Steady: 10 * time.Second}}
		err := play(t, p, c.send, arrivals).err
		if errors.Is(err, session.ErrErrorRate) != (c.want != "") || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}
