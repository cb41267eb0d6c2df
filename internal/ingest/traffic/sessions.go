package traffic

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/turnload/turnload/internal/ingest/rows"
	"github.com/turnload/turnload/internal/workload"
)

// A session is the calls of one agent, in time order.
type session struct {
	calls  []*Call
	parent *session
	async  bool
	// orphaned marks a subagent whose parent is missing.
	orphaned bool
	// absorbedBy is the session that this one has turned out to continue, or nil.
	absorbedBy *session

	id       string
	children int
}

// findSessions puts every call in a session, and writes that into its row, with its class and whether it starts a task.
func (l *Log) findSessions() {
	var sessions []*session
	named, links := map[Name]*session{}, newLinker(l.calls)
	linked := 0
	for _, c := range l.calls {
		var caller *Call
		if c.hashes != nil {
			caller = links.link(c)
		}
		switch {
		case c.hashes != nil && c.Previous != nil:
			c.session = c.Previous.session
		case caller != nil:
			c.session = &session{parent: caller.session}
		default:
			c.session = cmp.Or(named[c.Session], new(session))
		}
		if c.Session != 0 && named[c.Session] == nil {
			named[c.Session] = c.session
		}
		if c.strictSession() == 0 && (caller != nil || c.Previous != nil) {
			linked++
		}
		if earlier := c.session.calls; len(earlier) == 0 {
			sessions = append(sessions, c.session)
		} else if c.hashes == nil && c.Previous == nil {
			c.Previous = earlier[len(earlier)-1]
		}
		c.session.calls = append(c.session.calls, c)
	}
	l.builder.NoteCount(linked, "requests put in a session by their messages and tool calls, for lack of a session id")

	sessions = rejoinCompacted(sessions)
	orphans := 0
	for _, s := range sessions {
		launch, ok := l.launches[s.calls[0].Session]
		if !ok {
			launch.Parent = s.calls[0].ParentSession
		}
		if s.parent == nil && launch.Parent != 0 {
			if !s.adopt(named[launch.Parent].current()) {
				orphans, s.orphaned = orphans+1, true
			}
			s.async = launch.Async
		}
	}
	l.builder.NoteCount(orphans, "subagents whose parent is missing, which play as sessions of their own")
	sideCalls, afterthoughts := attachLoneSideCalls(sessions), findAfterthoughts(l.calls)
	for _, s := range sessions {
		s.findSummaries()
		sideCalls += s.splitSideCalls() + s.splitAfterthoughts(afterthoughts)
		switch {
		case s.orphaned:
			s.classify(workload.Subagent)
			s.forgetTasks()
		case s.parent == nil:
			s.findTasks()
		}
	}
	forgetLoneHelpers(sessions)
	l.builder.NoteCount(sideCalls, "side calls, such as for a title, which play as subagents that nobody waits for")
	anyNamed := slices.ContainsFunc(l.calls, func(c *Call) bool { return c.strictSession() != 0 })
	if anyNamed || len(sessions) < len(l.calls) || linked+sideCalls > 0 {
		l.nameSessions()
	} else if len(l.calls) > 1 {
		l.builder.Notef("no two requests could be put in one session, so each plays alone")
	}
}

// strictSession returns the session that the client is known to have named, or 0.
func (c *Call) strictSession() Name {
	if c.LooseSession {
		return 0
	}
	return c.Session
}

func (s *session) classify(class workload.Class) {
	for _, c := range s.calls {
		c.Class = max(c.Class, class)
	}
}

// adopt makes s a subagent of parent, unless that is nil or a subagent of s.
func (s *session) adopt(parent *session) bool {
	if parent.isWithin(s) {
		return false
	}
	s.parent = parent
	return parent != nil
}

// isWithin reports whether s, which may be nil, is outer or a subagent of it. One that is nested too deeply is taken to be.
func (s *session) isWithin(outer *session) bool {
	for above, depth := s, 0; above != nil; above, depth = above.parent.current(), depth+1 {
		if above == outer || depth > rows.MaxNesting {
			return true
		}
	}
	return false
}

// nameSessions numbers the sessions in order of start.
func (l *Log) nameSessions() {
	count := 0
	var name func(*session) string
	name = func(s *session) string {
		switch {
		case s.id != "":
		case s.parent == nil:
			count++
			s.id = "s" + strconv.Itoa(count)
		default:
			s.parent.children++
			s.id = name(s.parent) + "/agent" + strconv.Itoa(s.parent.children)
		}
		return s.id
	}
	for _, c := range l.calls {
		s := c.session
		c.Row.Session = name(s)
		if s.parent != nil {
			c.Subagent = &rows.Subagent{Parent: s.parent.id, Async: s.async, Finish: c.Start}
		}
		if c.hashes != nil && c.Previous != nil && c.Previous.session == s {
			c.Parent = c.Previous.Row
		}
	}
}
