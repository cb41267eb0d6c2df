package workload

import (
	"slices"
	"time"
)

// MaxTime bounds every time in a trace, far enough from overflow to add a few.
const MaxTime = 20 * 365 * 24 * time.Hour

// Edit returns a copy of the trace that change has altered, with its timeline
// drawn again. The copy has its own sessions and turns, and shares the tree
// unless it has lost turns, and with them some of its sharing.
func (t *Trace) Edit(change func(*Trace)) *Trace {
	edited := *t
	edited.Edited = true
	edited.Sessions = cloneSessions(t.Sessions, &edited)
	change(&edited)
	if edited.Totals().Requests < t.Totals().Requests {
		edited.cloneNodes()
		edited.markSharing()
	}
	for _, session := range edited.Sessions {
		session.schedule(0)
	}
	return &edited
}

// cloneNodes gives the turns nodes of their own, numbered as before but not marked.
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
	if d == Unknown || d == 0 { // 0 times an infinite factor is no number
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

// MapWaits replaces every wait within the session and its subagents by
// f(wait), and moves the recorded starts to match.
func (s *Session) MapWaits(f func(time.Duration) time.Duration) { s.mapWaits(f, s.Start) }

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
		launch := start
		if child.After != None {
			launch = s.Turns[child.After].Start
		}
		child.Delay = f(child.Delay)
		child.mapWaits(f, launch+child.Delay)
	}
}
