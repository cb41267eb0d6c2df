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
	k := &linker{map[recording.Hash]*Call{}, map[recording.Hash]bool{}, map[linkKey][]*Call{}, map[linkKey][]*Call{}}
	for _, c := range calls {
		if c.hashes == nil {
			continue
		}
		for _, id := range c.hashes.replyCalls {
			if _, used := k.byToolCall[id]; used {
				k.byToolCall[id] = nil
			} else {
				k.byToolCall[id] = c
			}
		}
		for _, id := range c.hashes.prompt.lastReply().calls {
			k.repeated[id] = true
		}
	}
	return k
}

// link sets the Previous of a call, or else returns the call that launched it
// as a subagent, if any did. Calls must come in time order.
func (k *linker) link(c *Call) (caller *Call) {
	h, reply := c.hashes, c.hashes.prompt.lastReply()
	c.Previous = cmp.Or(h.follows, k.madeToolCall(c, reply.calls))
	if c.Previous == nil {
		c.Previous = k.hadSameMessages(c, reply)
	}
	h.continues = c.Previous != nil
	if c.Previous == nil {
		caller = k.wroteTask(c)
	}
	if c.Previous == nil && caller == nil {
		c.Previous = k.madeOlderToolCall(c, reply)
	}
	if c.Previous != nil {
		c.Previous.hashes.answered = true
	}

	key := linkKey{c.strictSession(), h.prompt.messages}
	k.byMessages[key] = append(k.byMessages[key], c)
	for _, line := range h.replyLines {
		key.hash = uint64(line)
		k.byLine[key] = append(k.byLine[key], c)
	}
	return caller
}

// madeToolCall returns the earlier request whose reply alone made one of some tool calls.
func (k *linker) madeToolCall(c *Call, ids []recording.Hash) *Call {
	for _, id := range ids {
		if made := k.byToolCall[id]; made != nil && made.Number < c.Number && made.strictSession() == c.strictSession() {
			return made
		}
	}
	return nil
}

// madeOlderToolCall looks further back, for a history that has been rewritten or compacted.
func (k *linker) madeOlderToolCall(c *Call, reply echo) *Call {
	for steps := 0; reply.asked != nil && steps < maxCandidates; steps++ {
		reply = reply.asked.lastReply()
		if made := k.madeToolCall(c, reply.calls); made != nil {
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
func (k *linker) hadSameMessages(c *Call, reply echo) (best *Call) {
	if reply.asked == nil {
		return nil
	}
	fit := func(other *Call) (score int) {
		if other.end() <= c.Start {
			score += 2
		}
		if other.OutputBytes == reply.bytes {
			score++
		}
		return score
	}
	all := k.byMessages[linkKey{c.strictSession(), reply.asked.messages}]
	for _, other := range all[max(0, len(all)-maxCandidates):] {
		ids := other.hashes.replyCalls
		anothers := len(ids) > 0 && k.repeated[ids[0]] && !slices.Contains(reply.calls, ids[0])
		taken := other.hashes.answered && len(all) > 1 // the only one may have been answered twice
		if anothers || taken || other.end() > c.Start+endSlack {
			continue
		}
		if best == nil || cmp.Or(fit(other)-fit(best), cmp.Compare(other.end(), best.end())) > 0 {
			best = other
		}
	}
	return best
}

// wroteTask returns the request that has just made a tool call with a line of
// c's user message. Each such call launches one subagent, the earliest first.
func (k *linker) wroteTask(c *Call) *Call {
	for _, line := range c.hashes.userLines {
		key := linkKey{c.strictSession(), uint64(line)}
		callers := k.byLine[key]
		for len(callers) > 0 && callers[0].end() < c.Start-maxLaunchDelay {
			callers = callers[1:]
		}
		i := slices.IndexFunc(callers[:min(len(callers), maxCandidates)], func(caller *Call) bool {
			// Under one id and system prompt, this is a summary that quotes the call.
			compacted := key.session != 0 && caller.hashes.prompt.preamble == c.hashes.prompt.preamble
			return !compacted && caller.end() <= c.Start+endSlack
		})
		if i >= 0 {
			caller := callers[i]
			k.byLine[key] = slices.Delete(callers, i, i+1)
			return caller
		}
		if k.byLine[key] != nil {
			k.byLine[key] = callers
		}
	}
	return nil
}
