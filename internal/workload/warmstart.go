package workload

import (
	"sort"
	"time"
)

// FirstTurnDue returns the index of the first turn that is due at or after the
// run's start at 0, if the top-level session arrived at the given time. A
// warm-start session skips the turns before it.
func (s *Session) FirstTurnDue(arrival time.Duration) int {
	return sort.Search(len(s.Turns), func(i int) bool { return !s.Turns[i].Past && arrival+s.Turns[i].Due >= 0 })
}

// TurnsDue counts the turns of a top-level session and its subagents that the
// timeline puts between from and to, if it arrives at the given time.
func (s *Session) TurnsDue(arrival, from, to time.Duration) (count int) {
	if arrival+s.End < from {
		return 0
	}
	for member := range s.WithSubagents() {
		count += member.FirstTurnDue(arrival-to) - member.FirstTurnDue(arrival-from)
	}
	return count
}

// NextDue returns when the session's first turn from time 0 on is due, if it has one.
func (s *Session) NextDue(arrival time.Duration) (due time.Duration, ok bool) {
	next := s.FirstTurnDue(arrival)
	if next == len(s.Turns) {
		return 0, false
	}
	return arrival + s.Turns[next].Due, true
}

// PrimingTurn returns the index of the turn that must be sent before the run for the
// server to hold the session's context. It is None if the session has no past, or
// has outgrown the context limit (0 for none).
func (s *Session) PrimingTurn(arrival time.Duration, limit int) int {
	next := s.FirstTurnDue(arrival)
	if next == 0 {
		return None
	}
	priming := next - 1
	if next < len(s.Turns) && s.Turns[next].Parent != None {
		priming = s.Turns[next].Parent
	}
	if limit > 0 && s.Trace.Input(&s.Turns[priming])+1 > limit {
		return None
	}
	return priming
}
