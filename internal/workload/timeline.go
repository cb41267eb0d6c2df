package workload

import (
	"sort"
	"time"
)

// NominalService returns how long a request is taken to last where the trace
// does not say: 100 ms, and 50 tokens a second.
func NominalService(output int) time.Duration {
	return 100*time.Millisecond + time.Duration(output)*20*time.Millisecond
}

// schedule puts a session that starts at the given time on the trace's own
// timeline, by the same rules that the player follows.
func (s *Session) schedule(start time.Duration) {
	dispatch, finish := start, start
	s.End = start
	launched := 0
	launch := func(after int) {
		for ; launched < len(s.Children) && s.Children[launched].After == after; launched++ {
			child := s.Children[launched]
			child.schedule(child.StartAfter(dispatch, finish))
			s.End = max(s.End, child.End)
		}
	}
	launch(None)
	for i := range s.Turns {
		turn := &s.Turns[i]
		turn.Due = turn.DueAfter(dispatch, finish)
		for _, index := range turn.Awaits {
			turn.Due = max(turn.Due, s.Children[index].lastFinish()+turn.Remainder)
		}
		turn.Due = min(turn.Due, MaxTime) // a sum of waits must not overflow
		turn.End = turn.Due + s.service(i)
		dispatch, finish = turn.Due, turn.End
		launch(i)
	}
	s.End = max(s.End, finish)
}

// DueAfter returns when a turn is due, given the previous turn's dispatch and
// finish, before any wait for subagents.
func (turn *Turn) DueAfter(dispatch, finish time.Duration) time.Duration {
	if turn.FromDispatch {
		return max(dispatch+turn.Wait, finish)
	}
	return finish + turn.Wait
}

// StartAfter returns when a subagent starts, given the dispatch and finish of the turn that launches it.
func (s *Session) StartAfter(dispatch, finish time.Duration) time.Duration {
	if s.FromFinish {
		return finish + s.Delay
	}
	return dispatch + s.Delay
}

// lastFinish returns when the session's own last turn ends on the timeline.
func (s *Session) lastFinish() time.Duration { return s.Turns[len(s.Turns)-1].End }

// service returns how long the turn at index i lasts on the timeline.
func (s *Session) service(i int) time.Duration {
	turn := &s.Turns[i]
	if turn.Service != Unknown {
		return turn.Service
	}
	return NominalService(s.Trace.Output(turn))
}

// OfferedLoad returns the share of the long-run request rate that Poisson
// arrivals from time 0 on put between from and to.
func (t *Trace) OfferedLoad(from, to time.Duration) float64 {
	return t.offered(from, to, func(*Turn) int { return 1 })
}

// OfferedInput returns the same share of the input tokens.
func (t *Trace) OfferedInput(from, to time.Duration) float64 { return t.offered(from, to, t.Input) }

func (t *Trace) offered(from, to time.Duration, size func(*Turn) int) float64 {
	sum, all := 0.0, 0.0
	for turn := range t.AllTurns() {
		// A turn adds its share of the rate from the time its first copy can be due.
		sum += float64(size(turn)) * min(1, max(0, float64(to-turn.Due)/float64(to-from)))
		all += float64(size(turn))
	}
	return sum / all
}

// LiveSessions returns how many sessions to expect alive at a time, for one
// Poisson arrival a second from time 0 on.
func (t *Trace) LiveSessions(at time.Duration) float64 {
	sum := 0.0
	for _, session := range t.Sessions {
		sum += min(at, session.End).Seconds()
	}
	return sum / float64(len(t.Sessions))
}

// LongestLife returns the life of the longest top-level session.
func (t *Trace) LongestLife() time.Duration {
	var longest time.Duration
	for _, session := range t.Sessions {
		longest = max(longest, session.End)
	}
	return longest
}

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

// NextDue returns when the session's first turn from time 0 on is due, or Never.
func (s *Session) NextDue(arrival time.Duration) time.Duration {
	if next := s.FirstTurnDue(arrival); next < len(s.Turns) {
		return arrival + s.Turns[next].Due
	}
	return Never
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
	if limit = s.Trace.LimitOf(&s.Turns[priming], limit); limit > 0 && s.Trace.Input(&s.Turns[priming])+1 > limit {
		return None
	}
	return priming
}
