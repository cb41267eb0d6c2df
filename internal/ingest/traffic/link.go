package traffic

import (
	"cmp"
	"slices"
	"time"

	"github.com/turnload/turnload/internal/ingest/recording"
)

const (
	// maxCandidates bounds the search among requests that look alike.
	maxCandidates = 256
	// maxLaunchDelay is how long after a tool call its subagent may start.
	maxLaunchDelay = time.Minute
	// endSlack allows for a client that goes on before the answer's last byte.
	endSlack = 250 * time.Millisecond
)

// A linker finds the request that each one continues, or that launched it.
// Requests under different session ids are never linked.
type linker struct {
	// byToolCall holds the reply that made each tool call, or nil if several used its id.
	byToolCall map[recording.Hash]*Call
	// repeated holds the ids of the tool calls that some prompt repeats.
	repeated map[recording.Hash]bool
	// byMessages holds the requests so far, and byLine those whose tool calls have a line.
	byMessages map[linkKey][]*Call
	byLine     map[linkKey][]*Call
}

type linkKey struct {
	session Name
	hash    uint64
}

func newLinker(calls []*Call) *linker {
	links := &linker{map[recording.Hash]*Call{}, map[recording.Hash]bool{}, map[linkKey][]*Call{}, map[linkKey][]*Call{}}
	for _, c := range calls {
		if c.hashes == nil {
			continue
		}
		for _, id := range c.hashes.replyCalls {
			if _, used := links.byToolCall[id]; used {
				links.byToolCall[id] = nil
			} else {
				links.byToolCall[id] = c
			}
		}
		for _, id := range c.hashes.prompt.lastReply().calls {
			links.repeated[id] = true
		}
	}
	return links
}

// link sets the Previous of a call, or else returns the call that launched it
// as a subagent, if any did. Calls must come in time order.
func (links *linker) link(c *Call) (caller *Call) {
	h, reply := c.hashes, c.hashes.prompt.lastReply()
	c.Previous = cmp.Or(h.follows, links.madeToolCall(c, reply.calls))
	if c.Previous == nil {
		c.Previous = links.hadSameMessages(c, reply)
	}
	h.continues = c.Previous != nil
	if c.Previous == nil {
		caller = links.wroteTask(c)
	}
	if c.Previous == nil && caller == nil {
		c.Previous = links.madeOlderToolCall(c, reply)
	}
	if c.Previous != nil {
		before := c.Previous.hashes
		before.answered, before.continued = true, before.continued || h.continues
	}

	key := linkKey{c.strictSession(), h.prompt.messages}
	links.byMessages[key] = append(links.byMessages[key], c)
	for _, line := range h.replyLines {
		key.hash = uint64(line)
		links.byLine[key] = append(links.byLine[key], c)
	}
	return caller
}

// madeToolCall returns the earlier request whose reply alone made one of some tool calls.
func (links *linker) madeToolCall(c *Call, ids []recording.Hash) *Call {
	for _, id := range ids {
		if made := links.byToolCall[id]; made != nil && made.Number < c.Number && made.strictSession() == c.strictSession() {
			return made
		}
	}
	return nil
}

// madeOlderToolCall looks further back, for a history that has been rewritten or compacted.
func (links *linker) madeOlderToolCall(c *Call, reply repeatedReply) *Call {
	for steps := 0; reply.before != nil && steps < maxCandidates; steps++ {
		reply = reply.before.lastReply()
		if made := links.madeToolCall(c, reply.calls); made != nil {
			if last := made.session.calls[len(made.session.calls)-1]; last.hashes != nil {
				return last
			}
			return made
		}
	}
	return nil
}

// hadSameMessages returns an earlier request whose messages are those before
// the reply. Users who ask the same question have many. Then it prefers one
// that has ended, whose reply had the right size, and that ended last.
func (links *linker) hadSameMessages(c *Call, reply repeatedReply) (best *Call) {
	if reply.before == nil {
		return nil
	}
	fit := func(other *Call) (score int) {
		if other.End() <= c.Start {
			score += 2
		}
		if other.OutputBytes == reply.bytes {
			score++
		}
		return score
	}
	all := links.byMessages[linkKey{c.strictSession(), reply.before.messages}]
	for _, other := range all[max(0, len(all)-maxCandidates):] {
		ids := other.hashes.replyCalls
		repeatedElsewhere := len(ids) > 0 && links.repeated[ids[0]] && !slices.Contains(reply.calls, ids[0])
		taken := other.hashes.answered && len(all) > 1 // the only one may have been answered twice
		if repeatedElsewhere || taken || other.End() > c.Start+endSlack {
			continue
		}
		if best == nil || cmp.Or(fit(other)-fit(best), cmp.Compare(other.End(), best.End())) > 0 {
			best = other
		}
	}
	return best
}

// wroteTask returns the request that has just made a tool call with a line of
// c's user message. Each such call launches one subagent, the earliest first.
func (links *linker) wroteTask(c *Call) *Call {
	for _, line := range c.hashes.userLines {
		key := linkKey{c.strictSession(), uint64(line)}
		callers := links.byLine[key]
		for len(callers) > 0 && callers[0].End() < c.Start-maxLaunchDelay {
			callers = callers[1:]
		}
		i := slices.IndexFunc(callers[:min(len(callers), maxCandidates)], func(caller *Call) bool {
			// With the same session id and system prompt, c is no subagent but a compaction summary that quotes the call.
			compacted := key.session != 0 && caller.hashes.prompt.preamble == c.hashes.prompt.preamble
			return !compacted && caller.End() <= c.Start+endSlack
		})
		if i >= 0 {
			caller := callers[i]
			links.byLine[key] = slices.Delete(callers, i, i+1)
			return caller
		}
		if links.byLine[key] != nil {
			links.byLine[key] = callers
		}
	}
	return nil
}
