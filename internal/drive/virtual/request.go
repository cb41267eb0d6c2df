package virtual

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/load/backend"
	"github.com/turnload/turnload/internal/load/clock"
	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/workload/prompt"
	"github.com/turnload/turnload/metrics"
)

// A call is one request on its way. It does the work of both client and proxy.
type call struct {
	*Cluster
	request    *backend.Request
	prompt     engine.Content
	routed     []uint64 // where the router finds the prompt's blocks, until the next request overwrites them
	assignment *route.Assignment
	result     client.Result

	wake      clock.Signal
	timedOut  bool
	err       error // why the router or a worker gave the request up
	prefill   *leg  // in a disaggregated cluster
	lastToken time.Duration
}

// A leg is a request's time on one worker. A disaggregated request has two.
type leg struct {
	worker.Job
	rank *rank
}

// Do implements backend.Backend.
func (c *Cluster) Do(ctx context.Context, req *backend.Request) *client.Result {
	now := c.clock.Now()
	req.OnDispatch(now)
	call := &call{Cluster: c, request: req, wake: c.clock.NewSignal(), result: client.Result{Dispatch: now, Usage: wire.NoUsage()}}
	call.prompt = make(engine.Content, 0, req.Prompt.SpanCount()+1) // the reply adds one
	for name, end := range req.Prompt.Spans() {
		call.prompt = call.prompt.Append(name, end)
	}
	c.reportMetrics()
	c.blocks = call.prompt.BlockHashes(c.router.BlockSize(), c.blocks)
	call.routed = c.blocks
	call.assignment, call.err = c.router.Decide(route.Request{
		ID: req.RequestID, Session: req.SessionID, HashKey: c.hashKey(req.SessionID), Held: call.held, Unexplained: !c.options.FullLogs,
		Prompt: route.Prompt{Length: call.prompt.Len(), Blocks: c.blocks, ThroughReply: req.Prompt.ThroughReply},
	}, now)
	if call.err != nil { // every worker is down
		call.result.Finish = now
		call.failAtProxy()
		return &call.result
	}
	if c.options.Timeout > 0 {
		timer := c.clock.NewTimer(func() {
			call.timedOut = true
			call.wake.Notify()
		})
		timer.Set(now.Add(c.options.Timeout))
		defer timer.Stop()
	}
	call.end(call.serve(ctx))
	return &call.result
}

// hashKey leaves out the part of a session's id that is new each run, so that the seed alone fixes its worker.
func (c *Cluster) hashKey(session string) string {
	if !c.router.ReadsHashKey() {
		return ""
	}
	return route.SessionKey(strings.TrimPrefix(session, c.sessionTag))
}

// held stands for the workers' KV events, which reach the router without delay.
func (c *call) held(place route.Place) route.Held {
	return route.Held(c.rankAt(place.Index, place.Rank).Held(c.prompt, c.now()))
}

// serve runs a request's legs until one does not finish, and returns the last, or nil if the decode leg cannot start.
func (c *call) serve(ctx context.Context) *leg {
	row := &c.assignment.Row
	first := c.rankAt(row.ChosenIndex, row.ChosenRank)
	if row.Disaggregation == nil {
		return c.run(ctx, first, engine.Colocated)
	}
	decoder := c.servers[row.DecodeIndex]
	kills := decoder.kills
	c.prefill = c.run(ctx, first, engine.Export)
	if !c.prefill.Finished() {
		return c.prefill
	}
	defer c.remove(c.prefill)
	c.router.PrefillDone(c.assignment, c.clock.Now())
	row.PrefillCachedTokens = new(c.prefill.Cached)
	if decoder.kills > kills {
		if c.err = c.replaceDecoder(decoder); c.err != nil {
			return nil
		}
	}
	return c.run(ctx, c.rankAt(row.DecodeIndex, row.DecodeRank), engine.Import)
}

// replaceDecoder does as the proxy does when the decode worker was killed during the prefill.
func (c *call) replaceDecoder(killed *server) error {
	switch {
	case c.config.Routing.Connector == route.Mooncake:
		return worker.ErrDown // it has had the request from the start
	case killed.Fault == nil:
		return nil // it is back
	}
	c.reportMetrics()
	c.prompt.BlockHashes(c.router.BlockSize(), c.routed)
	return c.router.ReplaceDecode(c.assignment, c.clock.Now())
}

func (c *Cluster) rankAt(index int, number *int) *rank {
	return c.servers[index].ranks[stats.Or(number, 0)]
}

// run returns when a leg has finished, failed, timed out or been cancelled.
func (c *call) run(ctx context.Context, r *rank, role engine.Role) *leg {
	maxTokens := c.request.MaxTokens
	if role == engine.Export {
		maxTokens, c.prompt = 1, slices.Clip(c.prompt) // the other leg appends to it too
	}
	l := &leg{rank: r}
	l.Request = engine.NewSpanRequest("cmpl-"+c.request.RequestID+"-0", c.prompt, prompt.ReplyName, maxTokens)
	l.Role = role
	l.OnTokens = func(times []time.Duration) {
		if role != engine.Export {
			c.receive(times)
			c.result.IDCount = l.Generated
		}
		if l.Finished() {
			c.wake.Notify()
		}
	}
	l.OnFailure = func(err error) {
		if c.err = err; role == engine.Export && l.Finished() {
			c.err = worker.ErrPrefillLost
		}
		c.wake.Notify()
	}
	r.catchUp(c.now())
	r.Add(&l.Job, c.now())
	r.group.setTimer()
	for !l.Finished() && c.err == nil && !c.timedOut && c.wake.Wait(ctx) {
	}
	if !l.Finished() {
		c.remove(l)
	}
	return l
}

// remove aborts a leg unless it has ended, and frees what it still holds. Doing so twice is harmless.
func (c *call) remove(l *leg) {
	l.rank.catchUp(c.now())
	if l.rank.Remove(&l.Job, c.now()) {
		l.rank.group.setTimer()
		c.noteDeparture()
	}
}

// receive takes the times of events with tokens, as a client does.
func (c *call) receive(times []time.Duration) {
	r, afterGaps := &c.result, times
	if r.Events == 0 {
		c.lastToken, afterGaps, r.FirstToken = times[0], times[1:], c.clock.Now()
		c.router.FirstToken(c.assignment, r.FirstToken)
		c.request.OnFirstToken()
		if c.prefill != nil {
			c.remove(c.prefill)
		}
	}
	r.MaxGap = max(r.MaxGap, r.Gaps.AddAll(c.lastToken, afterGaps))
	c.lastToken = times[len(times)-1]
	r.Events += len(times)
}

// end fills in the result, given the request's last leg, and tells the router.
func (c *call) end(last *leg) {
	r, row := &c.result, &c.assignment.Row
	r.Finish, r.LastToken = c.clock.Now(), c.origin.Add(c.lastToken)
	r.HTTPStatus, r.Worker, r.Decision = http.StatusOK, row.ChosenURL, string(row.Decision)
	r.Rank = row.ChosenRank
	outcome := schema.Abandoned
	switch {
	case last != nil && last.Finished():
		outcome = schema.Finished
		c.succeed(last.Request)
	case c.err != nil:
		outcome = c.fail(last)
	case c.timedOut:
		r.Status, r.Kind, r.Message = metrics.StatusError, metrics.KindTimeout, fmt.Sprintf("no complete answer within --timeout %v", c.options.Timeout)
	default:
		r.Status = metrics.StatusCancelled
	}
	row.Status = new(r.HTTPStatus)
	c.router.End(c.assignment, outcome, r.Finish)
	c.noteDeparture()
	if c.logBreakdown != nil {
		c.logBreakdown(row)
	}
	if c.options.OnPlacement != nil {
		c.options.OnPlacement(row)
	}
}

// fail gives the result the error that a client of the proxy would see.
func (c *call) fail(last *leg) schema.Outcome {
	r, killed := &c.result, errors.Is(c.err, worker.ErrDown)
	switch {
	case errors.Is(c.err, route.ErrNoWorker), killed && last == c.prefill:
		c.failAtProxy()
	case killed:
		r.Status, r.Kind, r.Message = metrics.StatusError, metrics.KindTruncated, "the stream ended without a finish reason: "+c.err.Error()
		return schema.Cut
	default:
		r.Status, r.Kind, r.Message = metrics.StatusError, metrics.KindStreamError, c.err.Error()
	}
	return schema.Failed
}

// failAtProxy gives the proxy's answer to a request for which no worker has begun one.
func (c *call) failAtProxy() {
	r := &c.result
	r.HTTPStatus = http.StatusBadGateway
	r.Status, r.Kind, r.Message = metrics.StatusError, metrics.KindHTTP, fmt.Sprintf("HTTP %d: %v", r.HTTPStatus, c.err)
}

func (c *call) succeed(request *engine.Request) {
	r := &c.result
	r.Status, r.FinishReason = metrics.StatusOK, wire.FinishLength
	r.Usage = wire.Usage{Prompt: request.Prompt, Completion: request.Generated, Cached: request.Cached}
	if c.prefill != nil && c.config.Routing.Connector != route.Mooncake {
		r.Usage.Cached = c.prefill.Cached
	}
	if c.request.KeepReply {
		c.replyIDs = slices.Grow(c.replyIDs, request.Generated)
		r.IDs = c.replyIDs[:request.Generated]
	}
}
