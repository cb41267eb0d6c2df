package traffic

import (
	"slices"

	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/workload"
	"github.com/turnload/turnload/metrics"
)

// findChanges finds the prompts that do not start with what their session sent last, and says what changed.
func (l *Log) findChanges(r *renderer) {
	earlier := map[*session][]*Call{}
	for _, c := range l.calls {
		a, turns := l.builder.AnswerTo(c.Row), earlier[c.session]
		earlier[c.session] = append(turns, c)
		base := c.follows(turns)
		switch {
		case base == nil:
			continue
		case c.hashes == nil || base.hashes == nil:
			a.Change, a.Resent = c.changeByUsage(base), c.Input
		case base.Model != c.Model || workload.CommonBlocks(base.Prefix, c.Prefix) < base.Prefix.Len():
			a.Change, a.Resent = r.change(base, c), r.resent(base, c)
		}
		if a.Resent = min(a.Resent, base.Input, c.Input); a.Change == "" {
			a.Resent = 0
		}
		// Agents ask for a summary without tools, under another system prompt, or with the history pasted in.
		if c.Summarizes && a.Change != "" {
			a.Change = metrics.ChangeCompaction
		}
	}
}

// follows returns the call whose prompt c would extend if its client only appended, or nil.
// turns are the earlier ones of its session.
func (c *Call) follows(turns []*Call) *Call {
	if c.Previous != nil || c.hashes == nil {
		return c.Previous
	}
	const lookBack = 8
	for _, other := range slices.Backward(turns[max(0, len(turns)-lookBack):]) {
		if other.hashes == nil || other.End() > c.Start+endSlack {
			continue
		}
		// With other tools and other messages, it is another agent under the same id.
		if before, now := other.hashes.prompt, c.hashes.prompt; c.Summarizes || before.agent() == now.agent() || before.opening == now.opening {
			return other
		}
	}
	return nil
}

// changeByUsage returns the change that lengths and a log's marks show, or "".
func (c *Call) changeByUsage(base *Call) metrics.PrefixChange {
	switch {
	case c.NewContext:
		return metrics.ChangeCompaction
	case c.Model != base.Model && c.Input > base.Input/2: // a far shorter one is a side call
		return metrics.ChangeModel
	case c.Model == base.Model && c.Input < base.Input && c.Cached > 0: // without any hit, the cache may have expired
		return metrics.ChangeShortened
	}
	return ""
}

// change names the first part in which a prompt leaves the one before, or returns "" if it only grew.
func (t template) change(base, c *Call) metrics.PrefixChange {
	before, now := t.inOrder(base.hashes.prompt), t.inOrder(c.hashes.prompt)
	same := 0
	for same < min(len(before), len(now)) && before[same].lastChunk() == now[same].lastChunk() {
		same++
	}
	switch {
	case base.Model != c.Model:
		return metrics.ChangeModel
	case same == len(before) || same == len(now) || same == len(before)-1 && now[same].grewFrom(before[same]):
		return ""
	// Nothing else that changed with it would have saved the history.
	case c.NewContext || replies(now) < replies(before) || replies(before) == 0 && c.Input < base.Input/2 && !before[same].inPreamble():
		return metrics.ChangeCompaction
	}
	for _, kind := range t.preambleKinds() {
		switch {
		case before[same].kind != kind && now[same].kind != kind:
		case kind == wire.PartTool:
			return metrics.ChangeTools
		default:
			return metrics.ChangeSystem
		}
	}
	if before[same].kind == wire.PartReasoning && now[same].kind != wire.PartReasoning {
		return metrics.ChangeReasoning
	}
	return metrics.ChangeHistory
}

// preambleKinds returns tools and system prompt in the template's order.
func (t template) preambleKinds() [2]wire.PartKind {
	if t.SystemFirst {
		return [2]wire.PartKind{wire.PartSystem, wire.PartTool}
	}
	return [2]wire.PartKind{wire.PartTool, wire.PartSystem}
}

// inOrder returns the parts of a prompt as the template renders them.
func (t template) inOrder(last *part) (parts []*part) {
	beforeUser := false
	for p := last; p != nil; p = p.parent {
		beforeUser = beforeUser || p.kind == wire.PartUser
		if p.kind != wire.PartReasoning || !beforeUser || t.KeepsReasoning {
			parts = append(parts, p)
		}
	}
	slices.Reverse(parts)
	kinds := t.preambleKinds()
	place := func(p *part) int {
		if p.inPreamble() || p.kind == wire.PartSystem && t.mergesSystem {
			return slices.Index(kinds[:], p.kind)
		}
		return len(kinds)
	}
	slices.SortStableFunc(parts, func(a, b *part) int { return place(a) - place(b) })
	return parts
}

// grewFrom reports whether p starts with all whole chunks of an earlier part, as the prompt of a completion does.
func (p *part) grewFrom(earlier *part) bool {
	whole := len(earlier.chunks) - 1
	return p.kind == earlier.kind && len(p.chunks) > whole && slices.Equal(p.chunks[:whole], earlier.chunks[:whole])
}

// replies counts the assistant's messages.
func replies(parts []*part) (count int) {
	for i, p := range parts {
		if p.byAssistant() && (i == 0 || !parts[i-1].byAssistant()) {
			count++
		}
	}
	return count
}

// resent returns where the messages of an earlier prompt end in that of c. What follows is new in any case.
func (r *renderer) resent(base, c *Call) int {
	prompt := c.hashes.prompt
	end := prompt
	for end != nil && (end.messages != base.hashes.prompt.messages || end.kind == wire.PartReasoning) {
		end = end.parent
	}
	if end == nil { // they were edited, and the last reply is taken for the answer to them
		end = prompt.lastReply().before
	}
	if end == nil || end.inPreamble() {
		return c.Input
	}
	beforeUser := false
	for p := prompt; p != end; p = p.parent {
		beforeUser = beforeUser || p.kind == wire.PartUser
	}
	return r.render(r.startOf(c), end, beforeUser).end
}
