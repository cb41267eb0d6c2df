package traffic

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/turnload/turnload/internal/ingest/recording"
	"github.com/turnload/turnload/internal/ingest/rows"
	"github.com/turnload/turnload/internal/wire"
)

// A session is the calls of one agent, in time order.
type session struct {
	calls  []*Call
	parent *session
	async  bool

	id       string
	children int
}

// findSessions puts every call in a session, and writes that into its row.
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

	orphans := 0
	for _, s := range sessions {
		launch, ok := l.launches[s.calls[0].Session]
		if !ok {
			launch.Parent = s.calls[0].ParentSession
		}
		if s.parent == nil && launch.Parent != 0 {
			if !s.adopt(named[launch.Parent]) {
				orphans++
			}
			s.async = launch.Async
		}
	}
	l.builder.NoteCount(orphans, "subagents whose parent is missing, which play as sessions of their own")
	sideCalls := attachLoneSideCalls(sessions)
	for _, s := range sessions {
		sideCalls += s.splitSideCalls()
	}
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

// adopt makes s a subagent of parent, unless that is nil or a subagent of s.
func (s *session) adopt(parent *session) bool {
	for above, depth := parent, 0; above != nil; above, depth = above.parent, depth+1 {
		if above == s || depth > rows.MaxNesting {
			return false
		}
	}
	s.parent = parent
	return parent != nil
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

// alone reports whether a call neither continues another nor is continued.
func (c *Call) alone() bool { return c.hashes != nil && c.Previous == nil && !c.hashes.answered }

// splitSideCalls makes an async subagent of each call that has the session's id
// but no part in its conversation, and returns how many there are.
func (s *session) splitSideCalls() (count int) {
	if !slices.ContainsFunc(s.calls, (*Call).alone) {
		return 0
	}
	var longest, lastLinked *Call
	openings, agents := map[uint64]bool{}, map[*part]bool{}
	for _, c := range s.calls {
		if c.hashes == nil {
			continue
		}
		p := c.hashes.prompt
		if !c.alone() {
			lastLinked, openings[p.opening], agents[p.agent()] = c, true, true
		}
		if longest == nil || p.total > longest.hashes.prompt.total {
			longest = c
		}
	}
	agents[longest.hashes.prompt.agent()] = true
	s.calls = slices.DeleteFunc(s.calls, func(c *Call) bool {
		if !c.alone() || c == longest || openings[c.hashes.prompt.opening] {
			return false
		}
		// With the same tools, it is a side call only if the conversation goes on around it.
		goesOn := lastLinked != nil && lastLinked.Start > c.Start
		if agents[c.hashes.prompt.agent()] && !goesOn {
			return false
		}
		c.session = &session{calls: []*Call{c}, parent: s, async: true}
		count++
		return true
	})
	return count
}

// attachLoneSideCalls finds the side calls that have no session id: single
// requests that quote what a user has just said to an agent with another system prompt.
func attachLoneSideCalls(sessions []*session) (count int) {
	const within = 30 * time.Second
	byQuote := map[recording.Hash][]*Call{}
	for _, s := range sessions {
		for _, c := range s.calls {
			if len(s.calls) > 1 && c.hashes != nil {
				for _, quote := range c.quotes() {
					byQuote[quote] = append(byQuote[quote], c)
				}
			}
		}
	}
	for _, calls := range byQuote {
		slices.SortFunc(calls, func(a, b *Call) int { return a.Number - b.Number })
	}
	for _, s := range sessions {
		c := s.calls[0]
		if len(s.calls) > 1 || s.parent != nil || c.hashes == nil || c.strictSession() != 0 {
			continue
		}
		var nearest *Call
		for _, quote := range c.quotes() {
			calls := byQuote[quote]
			at, _ := slices.BinarySearchFunc(calls, c.Number, func(other *Call, number int) int { return other.Number - number })
			for _, other := range calls[max(0, at-maxCandidates):min(len(calls), at+maxCandidates)] {
				distance := (other.Start - c.Start).Abs()
				fits := distance < within && !other.hashes.hasSideCall && other.hashes.prompt.preamble != c.hashes.prompt.preamble
				if fits && (nearest == nil || distance < (nearest.Start-c.Start).Abs()) {
					nearest = other
				}
			}
		}
		// An agent's own request has tools, and so is longer than its side call.
		if nearest != nil && c.hashes.prompt.total < nearest.hashes.prompt.total/2 && s.adopt(nearest.session) {
			s.async, nearest.hashes.hasSideCall = true, true
			count++
		}
	}
	return count
}

// quotes returns the hashes by which the user message that ends a prompt can be found in another.
func (c *Call) quotes() []recording.Hash {
	if p := c.hashes.prompt; p.kind == wire.PartUser {
		return append(slices.Clip(c.hashes.userLines), recording.Hash(p.lastChunk()))
	}
	return nil
}
