package traffic

import (
	"slices"
	"time"

	"github.com/turnload/turnload/internal/ingest/recording"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/workload"
)

// alone reports whether a call neither continues another nor is continued.
func (c *Call) alone() bool {
	return c.hashes != nil && c.Previous == nil && !c.hashes.answered && !c.Summarizes
}

// setAside makes a call of a session a subagent of it that nobody waits for.
func (c *Call) setAside() {
	c.session, c.Class = &session{calls: []*Call{c}, parent: c.session, async: true}, workload.SideCall
}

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
		if !c.alone() && !c.Summarizes {
			lastLinked, openings[p.opening], agents[p.agent()] = c, true, true
		}
		if longest == nil || p.total > longest.hashes.prompt.total {
			longest = c
		}
	}
	agents[longest.hashes.prompt.agent()] = true
	s.calls = slices.DeleteFunc(s.calls, func(c *Call) bool {
		if !c.alone() || c == longest {
			return false
		}
		// A request for a title may have the conversation's first message, but lacks its tools.
		p := c.hashes.prompt
		if isTitle := p.tools == nil && p.reply == nil && longest.hashes.prompt.tools != nil; openings[p.opening] && !isTitle {
			return false
		}
		// With the same tools, it is a side call only if the conversation goes on around it.
		goesOn := lastLinked != nil && lastLinked.Start > c.Start
		if agents[p.agent()] && !goesOn {
			return false
		}
		c.setAside()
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
			s.async, nearest.hashes.hasSideCall, c.Class = true, true, workload.SideCall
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

// isAfterthought reports whether a call adds a long message to an answer at once, and leads nowhere.
// So does an agent ask what its user may say next.
func (c *Call) isAfterthought() bool {
	if c.hashes == nil || !c.hashes.continues || c.hashes.answered || c.Summarizes || len(c.hashes.replyCalls) > 0 {
		return false
	}
	p := c.hashes.prompt
	return p.kind == wire.PartUser && p.reply != nil && p.parent == p.reply && len(p.chunks) > 1 && c.Start-c.Previous.End() < reflex
}

// findAfterthoughts returns the messages of those afterthoughts that their conversations have gone past.
// A script that gives prompts is as quick, but builds on each.
func findAfterthoughts(calls []*Call) map[uint64]bool {
	messages, byAnswer := map[uint64]bool{}, map[*Call]*part{}
	for _, c := range calls {
		if c.isAfterthought() {
			byAnswer[c.Previous] = c.hashes.prompt
		} else if p := byAnswer[c.Previous]; p != nil && c.hashes != nil && c.hashes.prompt.lastChunk() != p.lastChunk() {
			messages[p.lastChunk()] = true
		}
	}
	return messages
}

// splitAfterthoughts makes side calls of the afterthoughts with some messages, and returns how many there are.
func (s *session) splitAfterthoughts(messages map[uint64]bool) int {
	before := len(s.calls)
	s.calls = slices.DeleteFunc(s.calls, func(c *Call) bool {
		if c.isAfterthought() && messages[c.hashes.prompt.lastChunk()] {
			c.setAside()
		}
		return c.session != s
	})
	return before - len(s.calls)
}
