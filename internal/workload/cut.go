package workload

import (
	"cmp"
	"slices"
	"time"
)

// Between returns the trace with the turns recorded from one time up to another,
// and with the first of these times as its origin. It may have no session.
//
// A session tree that was under way keeps its earlier turns, marked Past, so that
// its context can be primed. Such trees start at 0, and come first.
func (t *Trace) Between(from, to time.Duration) *Trace {
	return t.keep(from, func(s *Session) bool {
		for turn := range s.AllTurns() {
			if from <= turn.Start && turn.Start < to {
				return true
			}
		}
		return false
	}, to)
}

// StartingBetween returns the trace with the whole sessions that start from one
// time up to another. Cutting them would misstate what a session costs.
func (t *Trace) StartingBetween(from, to time.Duration) *Trace {
	return t.keep(from, func(s *Session) bool { return from <= s.Start && s.Start < to }, MaxTime+1)
}

func (t *Trace) keep(origin time.Duration, wanted func(*Session) bool, end time.Duration) *Trace {
	kept := *t
	kept.Sessions = slices.DeleteFunc(slices.Clone(t.Sessions), func(s *Session) bool { return !wanted(s) })
	if len(kept.Sessions) < len(t.Sessions) {
		kept.ProviderHitRatio = nil // it is known only of the whole
	}
	// Only what is kept gets copied, which for an hour of a month is little.
	edited := kept.Edit(func(edited *Trace) {
		for _, session := range edited.Sessions {
			session.cutAt(end)
			session.rebase(origin)
		}
	})
	edited.cloneNodes()
	edited.moveOrigin(origin)
	return edited
}

// cutAt drops the turns and subagents that start at or after a time.
func (s *Session) cutAt(end time.Duration) {
	s.keepTurns(max(1, s.firstTurnFrom(end)))
	s.Children = slices.DeleteFunc(s.Children, func(child *Session) bool { return child.Start >= end })
	for i := range s.Turns {
		s.Turns[i].dropAwaits(func(child int) bool { return child >= len(s.Children) })
	}
	for _, child := range s.Children {
		child.cutAt(end)
	}
}

// rebase moves the session's times to a new origin. What lies before that takes
// no time, and what follows it keeps its recorded distance from the origin.
func (s *Session) rebase(origin time.Duration) {
	underWay, past := s.Start < origin, s.firstTurnFrom(origin)
	s.Start, s.Finish = max(0, s.Start-origin), max(0, s.Finish-origin)
	for _, child := range s.Children {
		child.rebase(origin)
		if underWay && child.After < past {
			child.Delay = child.Start
		}
	}
	for i := range s.Turns {
		turn := &s.Turns[i]
		turn.Start = max(0, turn.Start-origin)
		switch {
		case i < past:
			turn.Past, turn.Wait, turn.Service, turn.Awaits = true, 0, 0, nil
		case i == past && underWay:
			turn.Wait = min(turn.Wait, turn.Start)
			if s.dropPastAwaits(turn, 0) || len(turn.Awaits) == 0 {
				turn.Wait = turn.Start
			}
		case i > past:
			if previous := &s.Turns[i-1]; s.dropPastAwaits(turn, previous.recordedEnd()) {
				turn.Wait, turn.FromDispatch = max(0, turn.Start-previous.recordedEnd()), previous.Service == Unknown
			}
		}
	}
}

// dropPastAwaits stops a turn from awaiting subagents whose turns are all Past. It reports
// whether one of them finished after ready. The turn then needs a plain wait in its place.
func (s *Session) dropPastAwaits(turn *Turn, ready time.Duration) (heldUp bool) {
	if len(turn.Awaits) == 0 {
		return false
	}
	latest := slices.MaxFunc(turn.Awaits, func(a, b int) int { return cmp.Compare(s.Children[a].Finish, s.Children[b].Finish) })
	turn.dropAwaits(func(child int) bool { return s.Children[child].isPast() })
	return s.Children[latest].isPast() && s.Children[latest].Finish >= ready
}

// dropAwaits copies the list, which edited traces share.
func (turn *Turn) dropAwaits(drop func(child int) bool) {
	turn.Awaits = slices.DeleteFunc(slices.Clone(turn.Awaits), drop)
}

func (s *Session) isPast() bool { return s.Turns[len(s.Turns)-1].Past }

// HasPast reports whether the session or a subagent has a turn that is Past.
func (s *Session) HasPast() bool {
	for member := range s.WithSubagents() {
		if member.Turns[0].Past {
			return true
		}
	}
	return false
}
