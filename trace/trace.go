// Package trace reads, writes, describes and transforms the workloads that
// turnload plays.
//
// A trace holds no text. It gives each request's lengths, its time, and hash
// ids that say which prefixes prompts share; that is all a prefix cache sees.
package trace

import (
	"iter"

	"github.com/turnload/turnload/internal/load/workload"
)

// A Trace is a loaded workload. It never changes, so runs may share one.
type Trace struct{ traceHandle }

// A Session is one top-level conversation of a Trace, with its subagents.
type Session struct{ sessionHandle }

type (
	traceHandle   = workload.Handle[workload.Trace]
	sessionHandle = workload.Handle[workload.Session]
)

// Sessions yields the top-level sessions in the order of their recorded starts.
func (t *Trace) Sessions() iter.Seq[*Session] {
	return func(yield func(*Session) bool) {
		for _, session := range workload.Reveal(t).Sessions {
			if !yield(workload.Hide[Session](session)) {
				return
			}
		}
	}
}

// ID returns the trace's name for the session.
func (s *Session) ID() string { return workload.Reveal(s).ID }
