package workload

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"time"
)

// MaxTime bounds every time in a trace, far enough from overflow to add a few.
const MaxTime = 20 * 365 * 24 * time.Hour

// A Transform changes how a trace plays. The zero value changes nothing.
// trace.Transform explains the fields.
type Transform struct {
	Sessions     int           `json:"sessions" flag:"sessions" part:"load" only:"replay" range:"1..2147483647" arg:"N" help:"play only the first N sessions; with --input-len, send N requests (default: 10 a slot)"`
	MaxTurns     int           `json:"max_turns" flag:"max-turns" match:"workload" range:"1..2147483647" arg:"N" help:"play only the first N turns of each session"`
	Speed        float64       `json:"speed" flag:"speed" part:"load" only:"replay" match:"workload" range:"1e-6..1e12" help:"divide all recorded times by this"`
	ThinkScale   *float64      `json:"think_scale" flag:"think-scale" match:"workload" range:"0..1e6" help:"multiply every wait between turns; 0 sends turns back to back"`
	MaxThink     time.Duration `json:"max_think_ns" flag:"max-think" match:"workload" range:"0s..8760h" help:"cap every wait between turns (default: no cap)"`
	Shrink       int           `json:"shrink" flag:"shrink" match:"workload" range:"1..16777216" arg:"N" help:"divide all lengths by N, keeping the prefix structure"`
	MaxOutput    int           `json:"max_output" flag:"max-output" match:"workload" range:"1..16777216" arg:"N" help:"cap replies at N tokens; 1 measures prefill alone"`
	SharedPrefix int           `json:"shared_prefix" flag:"shared-prefix" match:"workload" range:"0..16777216" arg:"N" help:"make the first N tokens common to all prompts"`
}

// Apply returns the transformed copy of a trace.
func (x Transform) Apply(t *Trace) (*Trace, error) {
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
		scaled := Scale(recorded, thinkScale)
		if x.MaxThink > 0 {
			return min(scaled, x.MaxThink)
		}
		return scaled
	}
	return t.Edit(func(edited *Trace) {
		if x.Sessions > 0 && x.Sessions < len(edited.Sessions) {
			edited.Sessions = edited.Sessions[:x.Sessions]
		}
		if x.MaxTurns > 0 {
			edited.CapTurns(x.MaxTurns)
		}
		if x.Shrink > 0 {
			edited.Shrink = min(edited.Shrink*min(x.Shrink, MaxTokens), MaxTokens)
		}
		if x.MaxOutput > 0 {
			edited.MaxOutput = x.MaxOutput
		}
		edited.SharedPrefix = max(edited.SharedPrefix, x.SharedPrefix)
		changesSpeed := x.Speed > 0 && x.Speed != 1
		if changesSpeed {
			edited.Speed = x.Speed * cmp.Or(edited.Speed, 1)
		}
		for _, session := range edited.Sessions {
			if changesSpeed {
				session.ScaleTimes(1 / x.Speed)
			}
			if thinkScale != 1 || x.MaxThink > 0 {
				session.mapWaits(wait, session.Start)
			}
		}
	}), nil
}

// CapTurns cuts each top-level session, in place, to its first turns and the subagents that those launch.
func (t *Trace) CapTurns(maxTurns int) {
	for _, session := range t.Sessions {
		session.keepTurns(maxTurns)
		session.Children = slices.DeleteFunc(session.Children, func(child *Session) bool { return child.After >= maxTurns })
	}
}

// Edit returns a copy of the trace that change has altered, with its timeline
// computed again. The copy has its own sessions and turns. If it has lost turns, its
// prompts share less than before, so it then gets a prefix tree of its own too.
func (t *Trace) Edit(change func(*Trace)) *Trace {
	edited := *t
	edited.Edited = true
	edited.Sessions = cloneSessions(t.Sessions, &edited)
	change(&edited)
	if edited.Totals().Requests < t.Totals().Requests {
		edited.cloneNodes()
	}
	for _, session := range edited.Sessions {
		session.schedule(0)
		session.findTasks()
	}
	return &edited
}

// cloneNodes gives the turns nodes of their own, numbered as before, and counts anew who shares them.
func (t *Trace) cloneNodes() {
	clones := map[*Node]*Node{}
	for session := range t.AllSessions() {
		for i := range session.Turns {
			link := &session.Turns[i].Prefix
			for *link != nil && clones[*link] == nil {
				node := *link
				clone := &Node{Parent: node.Parent, IDs: node.IDs, Blocks: node.Blocks, Scope: node.Scope, Number: node.Number}
				clones[node], *link = clone, clone
				link = &clone.Parent
			}
			*link = clones[*link]
		}
	}
	t.markSharing()
}

func cloneSessions(sessions []*Session, owner *Trace) []*Session {
	clones := slices.Clone(sessions)
	for i, session := range sessions {
		clone := *session
		clone.Trace = owner
		clone.Turns = slices.Clone(session.Turns)
		clone.Children = cloneSessions(session.Children, owner)
		clones[i] = &clone
	}
	return clones
}

// Scale multiplies a time, stopping at MaxTime. Unknown stays unknown.
func Scale(d time.Duration, factor float64) time.Duration {
	if d == Unknown || d == 0 { // 0 times an infinite factor is NaN
		return d
	}
	return time.Duration(min(float64(d)*factor, float64(MaxTime)))
}

// ScaleTimes multiplies every recorded time of the session and its subagents.
func (s *Session) ScaleTimes(factor float64) {
	for member := range s.WithSubagents() {
		for _, d := range []*time.Duration{&member.Start, &member.Finish, &member.Delay} {
			*d = Scale(*d, factor)
		}
	}
	for turn := range s.AllTurns() {
		for _, d := range []*time.Duration{&turn.Start, &turn.Service, &turn.Think, &turn.Wait, &turn.Remainder} {
			*d = Scale(*d, factor)
		}
	}
}

// mapWaits replaces every wait within the session and its subagents by f(wait),
// and moves the recorded times to match, with the session's own start at start.
func (s *Session) mapWaits(f func(time.Duration) time.Duration, start time.Duration) {
	recorded, moved := s.Start, start
	for i := range s.Turns {
		turn := &s.Turns[i]
		gap := turn.Start - recorded
		idle := min(gap, turn.Wait)
		if len(turn.Awaits) > 0 {
			idle = gap
		}
		recorded, moved = turn.Start, min(moved+gap-idle+f(idle), MaxTime)
		turn.Start, turn.Wait, turn.Remainder = moved, f(turn.Wait), f(turn.Remainder)
	}
	s.Finish += moved - recorded
	s.Start = start
	for _, child := range s.Children {
		child.Delay = f(child.Delay)
		child.mapWaits(f, s.recordedLaunch(child)+child.Delay)
	}
}
