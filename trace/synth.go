package trace

import (
	"time"

	"github.com/turnload/turnload/internal/ingest/synth"
)

// SynthOptions describe a synthetic workload. A field left at 0 takes the
// workload profile's value, and the zero SynthOptions is the built-in workload.
type SynthOptions struct {
	// Profile is "agent", the default, which is small and quick, or
	// "claude-code", which is shaped like recorded Claude Code sessions.
	Profile string
	// Seed fixes every draw.
	Seed uint64
	// Sessions is the number of top-level sessions.
	Sessions int
	// Rate is how many sessions start in a second, as Poisson arrivals.
	Rate float64
	// SystemPrompt is the length of the prefix that all sessions share.
	SystemPrompt int
	// FirstMessage is the median length of what a first prompt adds to that.
	FirstMessage int
	// Turns is about the mean number of turns in a session, before MaxTurns cuts it.
	Turns    float64
	MaxTurns int
	// NewTokens is the mean length that a turn adds besides the last reply.
	NewTokens int
	// Output is the mean length of a reply, and Think the mean time between
	// turns. The longest of each keeps its proportion to the mean.
	Output int
	Think  time.Duration
	// MaxContext bounds a prompt with its reply. A session that reaches it compacts its history.
	MaxContext int
}

// Synthesize makes a workload. The same options always make the same one.
func Synthesize(options SynthOptions) (*Trace, error) {
	return public(synth.Agents(synth.Options(options)))
}
