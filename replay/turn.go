package replay

import (
	"context"
	"fmt"
	"io"
	"net/url"
	"strconv"
	"time"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/load/prompt"
	"github.com/turnload/turnload/internal/load/workload"
	"github.com/turnload/turnload/internal/wire/openai"
	"github.com/turnload/turnload/internal/wire/transport"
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
	if limit := r.Target.MaxContext; limit > 0 && s.Trace.Input(turn)+a.maxTokens > limit {
		dispatched(due)
		a.post(r.emit)
		return due, true
	}
	if !a.send(ctx, dispatched) {
		return 0, false
	}
	s.prompts.Finish(index, a.prompt, a.reply())
	finish = r.clock.at(a.result.Finish)
	a.post(r.emit)
	return finish, true
}

// send makes the request, unless ctx ends first.
func (a *attempt) send(ctx context.Context, dispatched func(time.Duration)) bool {
	s, r := a.session, a.session.run
	if r.limiter != nil && !r.clock.sleepUntil(ctx, r.clock.now()+r.limiter.Reserve().Delay()) {
		return false
	}
	a.prompt = s.prompts.Prompt(a.index)
	served := func() {
		a.prompt.MarkServed()
		r.gotToken.Store(true)
	}
	a.result = r.send(ctx, &client.Request{
		Endpoint:     s.endpoint(),
		Headers:      a.headers(),
		Prompt:       func(w io.Writer) error { return r.renderer.Render(w, a.prompt) },
		PromptTokens: a.prompt.Len(),
		MaxTokens:    a.maxTokens,
		KeepReply:    !r.NoFeedReplies && s.Turns[a.index].LastContinuation != workload.None,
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

func (s *session) endpoint() int { return s.arrival.N % len(s.run.endpoints) }

// requestID has four fields whatever the trace's own id holds.
func (a *attempt) requestID() string {
	const maxChatID = 128 // servers limit the size of headers
	turn := &a.session.Turns[a.index]
	chatID := url.QueryEscape(turn.ChatID[:min(len(turn.ChatID), maxChatID)])
	return a.session.id + ":" + strconv.Itoa(turn.ID) + ":" + chatID + ":" + strconv.Itoa(a.index)
}

func (a *attempt) headers() []transport.Header {
	s, target := a.session, &a.session.run.Target
	headers := []transport.Header{
		{Name: openai.HeaderSessionID, Value: s.id},
		{Name: openai.HeaderSessionTurn, Value: strconv.Itoa(s.Turns[a.index].ID)},
		{Name: openai.HeaderRequestID, Value: a.requestID()},
	}
	if target.SessionHeader != "" {
		headers = append(headers, transport.Header{Name: target.SessionHeader, Value: s.id})
	}
	if s.echo != "" {
		headers = append(headers, transport.Header{Name: target.EchoHeader, Value: s.echo})
	}
	return headers
}

// reply takes from the result what later prompts hold of it; nil if the turn failed.
func (a *attempt) reply() *prompt.Reply {
	result := a.result
	ids, text := result.IDs, result.Text
	result.IDs, result.Text = nil, nil
	switch {
	case result.Status != metrics.StatusOK:
		return nil
	case a.session.run.chat():
		return &prompt.Reply{Text: string(text), Tokens: a.tokens(), Altered: result.Aside, PromptTokens: result.Usage.Prompt}
	case len(ids) != a.tokens():
		// With an id lost, the rest would sit where the server never had them.
		return new(prompt.Reply)
	}
	return &prompt.Reply{IDs: ids}
}

// tokens returns the length of a successful reply: by the server's count, else by the plan.
func (a *attempt) tokens() int {
	if counted := a.result.Tokens(); counted != openai.Unreported {
		return counted
	}
	return a.maxTokens
}

// post has the attempt's record built and handed over, off the session's goroutine.
func (a *attempt) post(to func(metrics.Record) error) {
	a.session.run.outbox.post(func() error { return to(a.record()) })
}
