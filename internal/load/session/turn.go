package session

import (
	"context"
	"time"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/load/backend"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/workload"
	"github.com/turnload/turnload/internal/workload/prompt"
	"github.com/turnload/turnload/metrics"
)

// An attempt is one request of a turn, on its way to a record.
type attempt struct {
	session   *session
	index     int
	due       time.Duration
	maxTokens int
	priming   bool
	// retries counts the turn's earlier attempts, and retried reports that a later one follows.
	retries int
	retried bool
	// turnStart is when the turn's first attempt left.
	turnStart time.Duration
	// inTask is where it ended on its task's clock.
	inTask time.Duration
	// These stay zero for a turn that is skipped.
	prompt         *prompt.Prompt
	expectedCached int
	result         *client.Result
	// number is the request's in the run's tokenWatch, and mark in its errorRateWatch.
	number int
	mark   failureMark
}

// playTurn plays the turn at an index and returns when it finished. It calls
// dispatched as its first attempt leaves. If ctx ends first, there is no request and no record.
func (s *session) playTurn(ctx context.Context, index int, due time.Duration, dispatched func(time.Duration)) (finish time.Duration, ok bool) {
	r, turn := s.run, &s.Turns[index]
	a := &attempt{session: s, index: index, due: due, maxTokens: s.Trace.Output(turn)}
	if !s.Trace.Fits(turn, r.server.MaxContext) {
		dispatched(due)
		a.finish(0)
		return due, true
	}
	if !a.sendFirst(ctx, dispatched) {
		return 0, false
	}
	// A failure's record waits out the back-off, since only then is it known whether the turn ends with it.
	for next := a.awaitRetry(ctx); next != nil; next = a.awaitRetry(ctx) {
		a.retried = true
		a.finish(r.clock.at(a.result.Finish) - a.turnStart)
		a = next
		a.send(ctx, func(time.Duration) {})
	}
	s.prompts.Finish(index, a.prompt, a.reply())
	finish = r.clock.at(a.result.Finish)
	a.finish(finish - a.turnStart)
	return finish, true
}

// finish ends an attempt of the load whose turn has taken so long.
func (a *attempt) finish(took time.Duration) {
	s := a.session
	s.task.Finish(s.Session, a.index, took)
	a.inTask = s.task.Done
	a.post(s.run.OnRecord)
}

// awaitRateLimit reports whether a request may leave before ctx ends.
func (r *run) awaitRateLimit(ctx context.Context) bool {
	if r.limiter == nil {
		return true
	}
	now := r.clock.Now()
	return r.clock.SleepUntil(ctx, now.Add(r.limiter.ReserveN(now, 1).DelayFrom(now)))
}

// sendFirst makes a turn's first request, unless ctx ends first.
func (a *attempt) sendFirst(ctx context.Context, dispatched func(time.Duration)) bool {
	s, r := a.session, a.session.run
	if !r.awaitRateLimit(ctx) {
		return false
	}
	a.prompt = s.prompts.Prompt(a.index)
	a.send(ctx, dispatched)
	a.turnStart = r.clock.at(a.result.Dispatch)
	return true
}

func (a *attempt) send(ctx context.Context, dispatched func(time.Duration)) {
	s, r := a.session, a.session.run
	served := func() {
		a.prompt.MarkServed()
		r.tokenWatch.gotToken.Store(true)
	}
	turn := &s.Turns[a.index]
	a.watchDispatch() // its locks must not count in the TTFT
	a.result = r.backend.Do(ctx, &backend.Request{Prompt: a.prompt, Request: client.Request{
		Endpoint: s.endpoint(), SessionID: s.id, RequestID: a.requestID(), Turn: turn.ID, Echo: s.echo, Model: s.Trace.ServedBy(turn).Name,
		MaxTokens: a.maxTokens, KeepReply: !r.NoFeedReplies && turn.LastContinuation != workload.None,
		OnDispatch: func(at time.Time) {
			a.expectedCached = a.prompt.ExpectedCached()
			dispatched(r.clock.at(at))
		},
		OnFirstToken: served,
	}})
	if a.result.Echo != "" {
		s.echo = a.result.Echo
	}
	if a.result.Status == metrics.StatusOK {
		served() // even if no token had any text
	}
	a.watchResult()
}

func (a *attempt) watchDispatch() {
	r := a.session.run
	a.number = r.tokenWatch.dispatch()
	if r.errorRate != nil && !a.priming {
		a.mark = r.errorRate.dispatch()
	}
}

// watchResult pauses the session after a failed turn, or stops the run.
func (a *attempt) watchResult() {
	r := a.session.run
	lastAttempt := !a.wantsRetry()
	givingUp, err := r.tokenWatch.finish(a.number, a.result, lastAttempt)
	if a.result.Status != metrics.StatusError {
		return
	}
	if err == nil && r.errorRate != nil && !a.priming {
		err = r.errorRate.fail(a.mark, a.result.Message)
	}
	if err != nil {
		r.stop(err)
	}
	// On the way to giving up, pauses would only delay the message.
	if lastAttempt && !givingUp {
		a.session.pausedUntil = r.clock.at(a.result.Dispatch) + failurePause(a.maxTokens)
	}
}

func (s *session) endpoint() int { return s.arrival.N % len(s.run.server.Endpoints) }

func (a *attempt) requestID() string {
	turn := &a.session.Turns[a.index]
	return wire.RequestID{Session: a.session.id, Turn: turn.ID, ChatID: turn.ChatID, Index: a.index, Retries: a.retries}.String()
}

// reply takes from the result what later prompts hold of it; nil if the turn failed.
func (a *attempt) reply() *prompt.Reply {
	result := a.result
	ids, message := result.IDs, result.Reply
	result.IDs, result.Reply = nil, wire.Message{}
	switch {
	case result.Status != metrics.StatusOK:
		return nil
	case a.session.run.server.Chat != nil:
		return &prompt.Reply{Message: message, Tokens: a.tokens(), ReasoningTokens: result.Usage.Reasoning, PromptTokens: result.Usage.Prompt}
	case len(ids) != a.tokens():
		// With an id lost, the rest would sit where the server never had them.
		return new(prompt.Reply)
	}
	return &prompt.Reply{IDs: ids}
}

// tokens returns the length of a successful reply: by the server's count, else the length asked for.
func (a *attempt) tokens() int {
	if counted := a.result.Tokens(); counted != wire.Unreported {
		return counted
	}
	return a.maxTokens
}

// post has the attempt's record built and handed over, off the session's task.
func (a *attempt) post(to func(metrics.Record) error) {
	a.session.run.outbox.post(func() error { return to(a.record()) })
}
