package workload

import (
	"cmp"
	"slices"
)

// The sizes of a compaction, in tokens. docs/load.md names the sessions that they come from.
const (
	// usualCarried is what a new context holds besides its system prompt: the summary, and the files that it reads again.
	usualCarried = 18_000
	// The summary and the message that asks for it are these parts of that.
	summaryDivisor, askDivisor = 5, 8
	// usualSystem stands in for a system prompt that a trace neither states nor shows.
	usualSystem = 14_336
)

// compactedIDs is where the hash ids of new blocks start: above those of readers, and within the 53 bits that JSON readers keep.
const compactedIDs = 3 << 51

// A Compaction says what Compacted did.
type Compaction struct {
	// Sessions counts subagents too. Summaries are the requests that were added.
	Sessions, Summaries int
	// Shortened are the turns whose own new input did not fit, and lost its end.
	Shortened int
	// RecordedInput is the trace's input before, as played.
	RecordedInput int64
}

// Compacted returns the trace with every session kept within a context limit, as its agent would do it: it asks
// for a summary, and goes on from its system prompt and that. Later turns keep their growth, replies and waits.
// A turn that even so cannot fit stays as it is. If nothing changes, it returns the trace itself.
func (t *Trace) Compacted(limit int) *Trace {
	converses := slices.ContainsFunc(t.Sessions, func(s *Session) bool { return len(s.Turns) > 1 || len(s.Children) > 0 })
	if !converses || t.Compaction != nil || t.Overlong(limit) == 0 {
		return t
	}
	c := compactor{limit: limit, nodes: t.HighestNodeNumber(), Compaction: Compaction{RecordedInput: t.Totals().Input}}
	edited := t.Edit(func(edited *Trace) {
		edited.Compaction = &c.Compaction
		edited.cloneNodes() // some are about to be split
		for s := range edited.AllSessions() {
			if slices.ContainsFunc(s.Turns, func(turn Turn) bool { return !t.Fits(&turn, limit) }) {
				c.compact(s)
			}
		}
		edited.cloneNodes()
	})
	if c.Sessions == 0 {
		return t
	}
	return edited
}

// A compactor works in recorded tokens, before any Shrink.
type compactor struct {
	Compaction
	limit, nodes int
	ids          uint64

	// For the session at hand: its recorded turns, the new ones, and what became of each of the former.
	session *Session
	turns   []Turn
	placed  []placed
}

type placed struct {
	index int
	// head is where the system prompt and the summary end, or 0 if the prompt is the recorded one.
	head int
}

// sizes are those of one turn's compaction.
type sizes struct{ limit, system, carried, summary, ask, output int }

func (c *compactor) compact(s *Session) {
	c.session, c.turns, c.placed = s, nil, c.placed[:0]
	// peaks holds the most that each turn's context will come to, before the trace itself starts a new one.
	peaks := make([]int, len(s.Turns))
	for i := len(s.Turns) - 1; i >= 0; i-- {
		turn := &s.Turns[i]
		peaks[i] = turn.Input + s.Trace.Output(turn)*s.Trace.Shrink
		if i+1 < len(s.Turns) && !s.Turns[i+1].startsAnew(turn) {
			peaks[i] = max(peaks[i], peaks[i+1])
		}
	}
	for i := range s.Turns {
		turn, head := c.place(i, peaks[i])
		c.placed, c.turns = append(c.placed, placed{len(c.turns), head}), append(c.turns, turn)
	}
	if !slices.ContainsFunc(c.placed, func(p placed) bool { return p.head > 0 }) {
		return
	}
	c.Sessions++
	for _, child := range s.Children {
		if child.After != None {
			child.After = c.placed[child.After].index
		}
	}
	s.Turns = c.turns
	s.findContinuations(s.Trace.BlockSize)
}

// startsAnew reports a recorded compaction, or a new conversation.
func (turn *Turn) startsAnew(before *Turn) bool { return 2*turn.Input < before.Input }

// place returns the new form of a recorded turn, after adding any request for a summary that it needs.
func (c *compactor) place(index, peak int) (turn Turn, head int) {
	t, turn := c.session.Trace, c.session.Turns[index]
	if turn.Parent != None {
		turn.Parent = c.placed[turn.Parent].index
	}
	size, possible := c.sizesFor(&turn)
	base := c.baseOf(index)
	if base == None || turn.startsAnew(&c.session.Turns[base]) {
		if t.Fits(&turn, c.limit) || !possible {
			return turn, 0
		}
		return c.restart(turn, size, 0)
	}

	recorded, played, head := &c.session.Turns[base], &c.turns[c.placed[base].index], c.placed[base].head
	input := max(head+1, played.Input+turn.Input-recorded.Input)
	if head == 0 || input >= turn.Input {
		input, head = turn.Input, 0
	}
	// An agent compacts while the request for the summary still fits.
	full := input+size.output+size.ask+size.summary > size.limit && peak-(turn.Input-input) > size.limit
	if possible && full && played.Input > size.system+size.carried {
		c.summarize(&turn, c.placed[base].index, size)
		return c.restart(turn, size, max(0, turn.Input-recorded.Input-recorded.Output))
	}
	if possible && input+size.output > size.limit {
		input, head = c.shorten(input, size), max(head, min(size.system, played.Input), 1)
	}
	if head > 0 {
		turn.Prefix, turn.Input = c.extend(c.kept(&turn, recorded, played, head, size), &turn, input), input
	}
	return turn, head
}

// sizesFor reports false if the turn's system prompt or reply leaves no room for a conversation.
func (c *compactor) sizesFor(turn *Turn) (size sizes, possible bool) {
	t := c.session.Trace
	size.limit, size.output = t.LimitOf(turn, c.limit)*t.Shrink, t.Output(turn)*t.Shrink
	size.system = min(turn.Input, c.systemOf(turn, size.limit/4))
	room := size.limit - size.system
	size.carried = min(usualCarried, room/4)
	size.summary, size.ask = max(t.Shrink, size.carried/summaryDivisor), size.carried/askDivisor
	return size, size.limit > 0 && 4*room >= size.limit && size.carried > 0 && size.system+size.carried+size.output <= size.limit
}

// systemOf returns the length of a turn's system prompt. Where that is a guess, it is at most so long.
func (c *compactor) systemOf(turn *Turn, mostGuessed int) int {
	s, t := c.session, c.session.Trace
	common, shared := 0, 0
	for node := turn.Prefix; node != nil && common == 0 && s.SystemTokens == 0; node = node.Parent {
		if node.SystemPrompt {
			common = node.Blocks * t.BlockSize
		}
		if node.Shared { // as with a fork, which shares its history too
			shared = max(shared, node.Blocks*t.BlockSize)
		}
	}
	return cmp.Or(max(s.SystemTokens, common, t.SharedPrefix), min(cmp.Or(shared, s.Turns[0].Input), usualSystem, mostGuessed))
}

// baseOf returns the recorded turn on which another builds. That is its parent, unless that was a digression.
func (c *compactor) baseOf(index int) int {
	const lookBack = 32
	turns := c.session.Turns
	base, turn := turns[index].Parent, &turns[index]
	if base == None || turn.Continues || turn.Prefix == nil {
		return base
	}
	most := CommonBlocks(turn.Prefix, turns[base].Prefix)
	for i := index - 1; i >= max(0, index-lookBack); i-- {
		if common := CommonBlocks(turn.Prefix, turns[i].Prefix); common > 2*most {
			base, most = i, common
		}
	}
	return base
}

// summarize adds the request for a summary of the new turn at index base. It takes next's place, and next follows at once.
func (c *compactor) summarize(next *Turn, base int, size sizes) {
	request, context := *next, &c.turns[base]
	request.ChatID, request.Summarizes, request.Parent = next.ChatID+"-summary", true, base
	request.Input, request.Output = min(context.Input+context.Output+size.ask, size.limit-size.summary), size.summary
	request.Prefix = c.extend(c.leading(context.Prefix, context.Input), next, request.Input)
	if !request.Past {
		request.Service = Unknown
	}
	next.Parent, next.StartsTask = len(c.turns), false
	next.Wait, next.FromDispatch, next.Awaits, next.Remainder = 0, false, nil, 0
	c.turns = append(c.turns, request)
	c.Summaries++
}

// restart gives a turn a new context, which ends with so many tokens of its own.
func (c *compactor) restart(turn Turn, size sizes, added int) (_ Turn, head int) {
	head = size.system + size.carried
	input := head + added
	if input+size.output > size.limit {
		input = c.shorten(input, size)
	}
	turn.Prefix, turn.Input = c.extend(c.leading(turn.Prefix, size.system), &turn, input), input
	return turn, head
}

// shorten cuts a prompt as an agent cuts a tool's result, leaving room for the next summary if it can.
func (c *compactor) shorten(input int, size sizes) int {
	c.Shortened++
	return min(input, max(size.system+size.carried, size.limit-size.output-size.ask-size.summary))
}

// kept returns what a turn keeps of played, the new form of the recorded turn that it builds on. Where the
// agent rewrote its history, as many tokens change as did in the trace, but none of the summary.
func (c *compactor) kept(turn, recorded, played *Turn, head int, size sizes) *Node {
	if turn.Prefix == nil {
		return nil
	}
	blockSize := c.session.Trace.BlockSize
	switch common := CommonBlocks(turn.Prefix, recorded.Prefix); {
	case common >= min(recorded.Prefix.Len(), recorded.Input/blockSize):
		return c.leading(played.Prefix, played.Input)
	case common < size.system/blockSize:
		return c.leading(turn.Prefix, size.system)
	default:
		return c.leading(played.Prefix, max(head, played.Input-(recorded.Input-common*blockSize)))
	}
}

// leading returns the whole blocks in so many leading tokens of a prefix.
func (c *compactor) leading(prefix *Node, tokens int) *Node {
	if prefix == nil {
		return nil
	}
	blocks := tokens / c.session.Trace.BlockSize
	prefix = prefix.covering(blocks)
	if prefix.Len() <= blocks {
		return prefix
	}
	upper := prefix.split(blocks - prefix.Parent.Len())
	c.nodes++
	upper.Number, upper.Shared, upper.SystemPrompt = c.nodes, prefix.Shared, prefix.SystemPrompt
	return upper
}

// extend returns the prefix of a prompt of so many tokens: what it keeps, and then new blocks. It is nil if the recorded turn has none.
func (c *compactor) extend(kept *Node, recorded *Turn, tokens int) *Node {
	if recorded.Prefix == nil {
		return nil
	}
	kept = c.leading(kept, tokens)
	blocks := tokens / c.session.Trace.BlockSize
	if blocks == kept.Len() {
		return kept
	}
	c.nodes++
	node := &Node{Parent: kept, IDs: make([]uint64, blocks-kept.Len()), Blocks: blocks, Scope: cmp.Or(kept, recorded.Prefix).Scope, Number: c.nodes}
	for i := range node.IDs {
		c.ids++
		node.IDs[i] = compactedIDs + c.ids
	}
	return node
}
