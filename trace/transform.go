package trace

import (
	"time"

	"github.com/turnload/turnload/internal/workload"
)

// A Transform changes how a trace plays. The zero value changes nothing.
type Transform struct {
	// Sessions keeps only so many top-level sessions, the first to start.
	Sessions int `json:"sessions"`
	// MaxTurns keeps only so many turns of each, and the subagents that those launch.
	MaxTurns int `json:"max_turns"`
	// Speed divides every recorded time.
	Speed float64 `json:"speed"`
	// ThinkScale multiplies every wait between turns, after Speed.
	// At 0, turns go back to back.
	ThinkScale *float64 `json:"think_scale"`
	// MaxThink caps every wait between turns, after scaling.
	MaxThink time.Duration `json:"max_think_ns"`
	// Shrink divides every length and keeps the prefix structure.
	Shrink int `json:"shrink"`
	// MaxOutput caps every reply, after Shrink.
	MaxOutput int `json:"max_output"`
	// SharedPrefix makes so many leading tokens, counted before Shrink, common
	// to all prompts. It gives a system prompt back to a trace whose hash ids
	// are local to a session.
	SharedPrefix int `json:"shared_prefix"`
}

// Apply returns the transformed copy of a trace.
func (x Transform) Apply(t *Trace) (*Trace, error) {
	if len(t.model().Sessions) == 0 {
		return nil, errEmpty
	}
	return public(workload.Transform(x).Apply(t.model()))
}

// Compacted returns the trace with its sessions kept within a context limit, as their agents would do it: each
// asks for a summary, and goes on from its system prompt and that. Apply any Transform first. A turn that
// even so cannot fit stays as it is, and so do the rows of a trace without sessions.
func (t *Trace) Compacted(maxContext int) *Trace {
	return workload.Hide[Trace](t.model().Compacted(max(0, maxContext)))
}
