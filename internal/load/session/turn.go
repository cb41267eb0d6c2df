package session

import (
	"context"
	"fmt"
	"time"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/load/backend"
	"github.com/turnload/turnload/internal/load/prompt"
	"github.com/turnload/turnload/internal/load/workload"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/metrics"
)

// giveUpAfter is how many requests may fail before any has got a token.
const giveUpAfter = 20

// An attempt is one turn on its way to a record.
type attempt struct {
	session   *session
	index     int
	due       time.Duration
	maxTokens int
	// These stay zero for a turn that is skipped.
	prompt   *prompt.Prompt
	expected int
	result   *client.Result
}

// playTurn plays the turn at an index and returns when it finished. It calls
// dispatched as the request leaves. If ctx ends first, there is no request and no record.
func (s *session) playTurn(ctx context.Context, index int, due time.Duration, dispatched func(time.Duration)) (finish time.Duration, ok bool) {
	r, turn := s.run, &s.Turns[index]
	a := &attempt{session: s, index: index, due: due, maxTokens: s.Trace.Output(turn)}
	if limit := r.server.MaxContext; limit > 0 && s.Trace.Input(turn)+a.maxTokens > limit {
		dispatched(due)
		a.post(r.OnRecord)
		return due, true
	}
	if !a.send(ctx, dispatched) {
		return 0, false
	}
	s.prompts.Finish(index, a.prompt, a.reply())
	finish = r.clock.at(a.result.Finish)
	a.post(r.OnRecord)
	return finish, true
}

// send makes the request, unless ctx ends first.
func (a *attempt) send(ctx context.Context, dispatched func(time.Duration)) bool {
	s, r := a.session, a.session.run
	if r.limiter != nil {
		now := r.clock.Now()
		allowed := now.Add(r.limiter.ReserveN(now, 1).DelayFrom(now))
		if !r.clock.SleepUntil(ctx, allowed) {
			return false
		}
	}
	a.prompt = s.prompts.Prompt(a.index)
	served := func() {
		a.prompt.MarkServed()
		r.gotToken.Store(true)
	}
	turn := &s.Turns[a.index]
	a.result = r.backend.Do(ctx, &backend.Request{
		Endpoint: s.endpoint(), SessionID: s.id, RequestID: a.requestID(), Turn: turn.ID, Echo: s.echo,
		Prompt: a.prompt, MaxTokens: a.maxTokens, KeepReply: !r.NoFeedReplies && turn.LastContinuation != workload.None,
		OnDispatch: func(at time.Time) {
			r.inFlight.Add(1)
			a.expected = a.prompt.Expected()
			dispatched(r.clock.at(at))
		},
		OnFirstToken: served,
	})
	r.inFlight.Add(-1)
	if a.result.Echo != "" {
		s.echo = a.result.Echo
	}
	switch a.result.Status {
	case metrics.StatusOK:
		served() // even if no token had any text
	case metrics.StatusError:
		if r.failures.Add(1) >= giveUpAfter && !r.gotToken.Load() {
			r.stop(fmt.Errorf("%d requests failed and none got a token; the last: %s", giveUpAfter, a.result.Message))
		}
	}
	return true
}

func (s *session) endpoint() int { return s.arrival.N % len(s.run.server.Endpoints) }

func (a *attempt) requestID() string {
	turn := &a.session.Turns[a.index]
	return wire.RequestID{Session: a.session.id, Turn: turn.ID, ChatID: turn.ChatID, Index: a.index}.String()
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
		return &prompt.Reply{Message: message, Tokens: a.tokens(), PromptTokens: result.Usage.Prompt}
	case len(ids) != a.tokens():
		// With an id lost, the rest would sit where the server never had them.
		return new(prompt.Reply)
	}
	return &prompt.Reply{IDs: ids}
}

// tokens returns the length of a successful reply: by the server's count, else by the plan.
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
