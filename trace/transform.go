package trace

import (
	"errors"
	"math"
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
	thinkScale := 1.0
	if x.ThinkScale != nil {
		thinkScale = *x.ThinkScale
	}
	if lowest := min(x.Speed, thinkScale); !(lowest >= 0) || math.IsInf(max(x.Speed, thinkScale), 1) {
		return nil, errors.New("a Transform's Speed and ThinkScale must be finite and not negative")
	}
	if min(x.Sessions, x.MaxTurns, x.Shrink, x.MaxOutput, x.SharedPrefix) < 0 || x.MaxThink < 0 {
		return nil, errors.New("a Transform's Sessions, MaxTurns, MaxThink, Shrink, MaxOutput and SharedPrefix must not be negative")
	}
	wait := func(recorded time.Duration) time.Duration {
		scaled := workload.Scale(recorded, thinkScale)
		if x.MaxThink > 0 {
			return min(scaled, x.MaxThink)
		}
		return scaled
	}
	return workload.Hide[Trace](workload.Reveal(t).Edit(func(w *workload.Trace) {
		if x.Sessions > 0 && x.Sessions < len(w.Sessions) {
			w.Sessions = w.Sessions[:x.Sessions]
		}
		if x.MaxTurns > 0 {
			capSessions(w, x.MaxTurns)
		}
		if x.Shrink > 0 {
			w.Shrink = min(w.Shrink*min(x.Shrink, workload.MaxTokens), workload.MaxTokens)
		}
		if x.MaxOutput > 0 {
			w.MaxOutput = x.MaxOutput
		}
		w.SharedPrefix = max(w.SharedPrefix, x.SharedPrefix)
		for _, session := range w.Sessions {
			if x.Speed > 0 && x.Speed != 1 {
				session.ScaleTimes(1 / x.Speed)
			}
			if thinkScale != 1 || x.MaxThink > 0 {
				session.MapWaits(wait)
			}
		}
	})), nil
}
