// Package trace reads, writes, describes and transforms the workloads that
// turnload plays.
//
// A trace holds no text. It gives each request's lengths, its time, and hash
// ids that say which prefixes prompts share; that is all a prefix cache sees.
package trace

import (
	"errors"
	"iter"
	"time"

	"github.com/turnload/turnload/internal/workload"
)

// A Trace is a loaded workload. It never changes, so runs may share one.
// The zero Trace is empty: it can be described, but not saved or played.
type Trace struct{ traceHandle } //nolint:unused // read by workload.Reveal

// A Session is one conversation of a Trace, with its subagents.
type Session struct{ sessionHandle } //nolint:unused // read by workload.Reveal

//nolint:unused // embedded above
type (
	traceHandle   = workload.Handle[workload.Trace]
	sessionHandle = workload.Handle[workload.Session]
)

// model returns what the trace holds, which for a nil or zero Trace is nothing.
func (t *Trace) model() *workload.Trace {
	if t == nil || workload.Reveal(t) == nil {
		return &workload.Trace{Shrink: 1}
	}
	return workload.Reveal(t)
}

func (s *Session) model() *workload.Session {
	if s == nil || workload.Reveal(s) == nil {
		return new(workload.Session)
	}
	return workload.Reveal(s)
}

var errEmpty = errors.New("the Trace is empty; get one from Open, Read or Synthesize")

// Sessions yields the top-level sessions in the order of their recorded starts.
func (t *Trace) Sessions() iter.Seq[*Session] { return publicSessions(t.model().Sessions) }

func publicSessions(sessions []*workload.Session) iter.Seq[*Session] {
	return func(yield func(*Session) bool) {
		for _, session := range sessions {
			if !yield(workload.Hide[Session](session)) {
				return
			}
		}
	}
}

// ID returns the trace's name for the session.
func (s *Session) ID() string { return s.model().ID }

// Start returns when the session started, counted from the trace's first request.
func (s *Session) Start() time.Duration { return s.model().Start }

// Subagents yields the sessions that this one launches, in the order of their starts.
func (s *Session) Subagents() iter.Seq[*Session] { return publicSessions(s.model().Children) }

// A Turn is one request of a session. After a Transform, it is as it will play.
type Turn struct {
	// Start counts from the trace's first request.
	Start time.Duration
	// InputTokens is the length of the whole prompt, and OutputTokens of the reply.
	InputTokens, OutputTokens int
}

// Turns returns the session's own turns in time order, without its subagents'.
func (s *Session) Turns() []Turn {
	session := s.model()
	turns := make([]Turn, len(session.Turns))
	for i := range turns {
		turn := &session.Turns[i]
		turns[i] = Turn{turn.Start, session.Trace.Input(turn), session.Trace.Output(turn)}
	}
	return turns
}
