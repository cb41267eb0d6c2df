package workload

import (
	"cmp"
	"slices"
	"sort"
	"time"
)

// ClockSlack is how far recorded times may contradict each other: some traces
// round them to whole seconds.
const ClockSlack = 1100 * time.Millisecond

// Build derives everything that follows from what a reader filled in. Call it
// once, after the last Tree.Insert. The trace must have a session.
func (t *Trace) Build() {
	t.Shrink = 1
	t.rebuild()
}

// rebuild is Build for sessions that may have been built before. It returns by how much it has moved their times back.
func (t *Trace) rebuild() time.Duration {
	for _, session := range t.Sessions {
		session.order()
	}
	slices.SortStableFunc(t.Sessions, byStart)

	t.markFirstTasks()
	origin, number := t.Sessions[0].Start, 0
	for _, top := range t.Sessions {
		for session := range top.WithSubagents() {
			session.Trace, session.Number = t, number
			number++
			session.Start -= origin
			session.Finish -= origin
			for i := range session.Turns {
				turn := &session.Turns[i]
				turn.Start -= origin
				turn.FromDispatch, turn.Awaits, turn.Remainder, turn.Continues = false, nil, 0, false
				if session != top {
					turn.Class = max(turn.Class, Subagent)
				}
			}
		}
		for session := range top.WithSubagents() {
			session.deriveWaits()
			session.findContinuations(t.BlockSize)
		}
		top.schedule(0)
		top.findTasks()
	}
	t.markSharing()
	return origin
}

// moveOrigin keeps the date and the time of day of a trace that now starts so much later.
func (t *Trace) moveOrigin(by time.Duration) {
	if !t.Origin.IsZero() {
		t.Origin = t.Origin.Add(by)
	}
	if t.InWeek != nil {
		t.InWeek = new((*t.InWeek + by) % Week)
	}
}

func byStart(a, b *Session) int { return cmp.Compare(a.Start, b.Start) }

// order sets the recorded bounds of a session and sorts its subagents.
func (s *Session) order() {
	s.Start = s.Turns[0].Start
	if s.Finish == 0 {
		s.Finish = s.Start // times may be negative
	}
	for i := range s.Turns {
		s.Finish = max(s.Finish, s.Turns[i].recordedEnd())
	}
	for _, child := range s.Children {
		child.order()
		s.Start = min(s.Start, child.Start)
	}
	slices.SortStableFunc(s.Children, byStart)
}

func (turn *Turn) recordedEnd() time.Duration { return turn.Start + max(0, turn.Service) }

// deriveWaits turns recorded times into waits, so that no service time is
// counted twice: neither a request's nor a subagent's.
func (s *Session) deriveWaits() {
	s.Turns[0].Wait = s.Turns[0].Start - s.Start
	for i := 1; i < len(s.Turns); i++ {
		turn, previous := &s.Turns[i], &s.Turns[i-1]
		switch {
		// A branch's think time counts from its parent, not from the turn before.
		case turn.Think != Unknown && (turn.Parent == i-1 || turn.Parent == None):
			turn.Wait = turn.Think
		case previous.Service != Unknown:
			turn.Wait = max(0, turn.Start-previous.recordedEnd())
		default:
			turn.Wait, turn.FromDispatch = max(0, turn.Start-previous.Start), true
		}
	}

	for index, child := range s.Children {
		child.After = s.firstTurnFrom(child.Start+1) - 1
		// A reply that launched a subagent must come first on any server.
		child.FromFinish = child.After != None && s.Turns[child.After].Service != Unknown && child.Start >= s.Turns[child.After].recordedEnd()
		child.Delay = child.Start - s.recordedLaunch(child)
		// A turn that started while the subagent ran was not waiting for it.
		resumes := max(child.After+1, s.firstTurnFrom(child.Finish-ClockSlack))
		if !child.Async && resumes < len(s.Turns) {
			s.Turns[resumes].Awaits = append(s.Turns[resumes].Awaits, index)
		}
	}
	for i := range s.Turns {
		turn := &s.Turns[i]
		if len(turn.Awaits) == 0 {
			continue
		}
		var last time.Duration
		for _, index := range turn.Awaits {
			last = max(last, s.Children[index].Finish)
		}
		if i == 0 || last >= s.Turns[i-1].recordedEnd() {
			turn.Wait, turn.FromDispatch, turn.Remainder = 0, false, max(0, turn.Start-last)
		}
	}
}

// recordedLaunch returns the recorded time from which a subagent's Delay counts.
func (s *Session) recordedLaunch(child *Session) time.Duration {
	switch {
	case child.After == None:
		return s.Start
	case child.FromFinish:
		return s.Turns[child.After].recordedEnd()
	}
	return s.Turns[child.After].Start
}

// firstTurnFrom returns the index of the first turn that starts at or after a time.
func (s *Session) firstTurnFrom(at time.Duration) int {
	return sort.Search(len(s.Turns), func(i int) bool { return s.Turns[i].Start >= at })
}

// findContinuations finds the turns that continue another: they keep all its whole
// blocks, and have room for its prompt and reply.
func (s *Session) findContinuations(blockSize int) {
	for i := range s.Turns {
		turn := &s.Turns[i]
		turn.LastContinuation = None
		if turn.Parent == None {
			continue
		}
		parent := &s.Turns[turn.Parent]
		turn.Continues = turn.Input >= parent.Input+parent.Output
		if turn.Continues && turn.Prefix != nil && parent.Prefix != nil {
			whole := min(parent.Prefix.Blocks, parent.Input/blockSize)
			turn.Continues = CommonBlocks(turn.Prefix, parent.Prefix) >= whole
		}
		if turn.Continues {
			parent.LastContinuation = i
		}
	}
}

// markSharing numbers the nodes and counts who uses them. A session visits
// each of its nodes once, however many of its turns cover it.
func (t *Trace) markSharing() {
	number := 0
	for _, top := range t.Sessions {
		for session := range top.WithSubagents() {
			for i := range session.Turns {
				for node := session.Turns[i].Prefix; node != nil && node.lastSession != session; node = node.Parent {
					node.Shared = node.lastSession != nil
					if node.Number == 0 {
						number++
						node.Number = number
					}
					if node.lastTree != top {
						node.SessionTrees++
					}
					node.lastSession, node.lastTree = session, top
					node.SystemPrompt = node.SessionTrees >= 2 && 2*node.SessionTrees > len(t.Sessions)
				}
			}
		}
	}
}
