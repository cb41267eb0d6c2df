package traffic

import (
	"slices"

	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/workload"
)

// A systemPrompt tells apart the first turns that are taken to open alike.
type systemPrompt struct {
	model    Name
	subagent bool
}

func (c *Call) systemPrompt() systemPrompt { return systemPrompt{c.Model, c.session.parent != nil} }

// prefixesFromUsage gives hash ids to calls, in time order, of which only the
// lengths are known. A turn extends an earlier one of its context, and a
// context's first turn shares with other sessions what it read from the cache.
func (l *Log) prefixesFromUsage(calls []*Call) {
	b, size := l.builder, l.builder.Trace.BlockSize
	if !slices.ContainsFunc(calls, func(c *Call) bool { return c.Previous != nil || c.Cached != wire.Unreported }) {
		if len(calls) < len(l.calls) { // else the trace has no hit ratio
			b.NoteCount(len(calls), "requests without text, session or cached count, which share nothing, so that the ideal hit ratio is too low")
		}
		return
	}
	usualRead := medianFirstReads(calls)
	shared := map[systemPrompt]*workload.Node{}
	for _, c := range calls {
		var kept *workload.Node
		if base, blocks := c.keptFromContext(size); base != nil {
			kept = b.Tree.Truncate(base.Prefix, blocks)
			if base.session == c.session {
				c.Parent = base.Row
			}
		} else {
			key, read := c.systemPrompt(), max(0, c.Cached)
			if !c.LooseSession { // a larger read is a resumed session's own history
				read = min(read, usualRead[key])
			}
			shared[key] = b.Extend(shared[key], read/size, 0)
			kept = b.Tree.Truncate(shared[key], read/size)
		}
		c.Prefix = b.Extend(kept, c.Input/size, 0)
	}
	b.NoteCount(len(calls), "requests without text, whose prefixes are estimated: a turn extends an earlier one, and a first turn shares what it read from the cache")
}

// keptFromContext returns the earlier call of its context that a prompt is taken
// to build on, and how many of its blocks the prompt keeps.
func (c *Call) keptFromContext(blockSize int) (base *Call, kept int) {
	const lookBack = 8
	later := c
	for steps := 0; steps < lookBack && later.Previous != nil && !later.NewContext; steps++ {
		earlier := later.Previous
		blocks := earlier.Prefix.Len()
		if earlier.Input > c.Input { // only the cache can say how much is left of it
			blocks = min(blocks, max(0, c.Cached)/blockSize)
		}
		// The latest is the base, unless it was a short side call or a turn that has been undone.
		if earlier.Model == c.Model && blocks > 2*kept {
			base, kept = earlier, blocks
		}
		later = earlier
	}
	return base, kept
}

// medianFirstReads returns what a context's first turn usually reads from the cache, if it reads any.
func medianFirstReads(calls []*Call) map[systemPrompt]int {
	reads := map[systemPrompt][]int{}
	for _, c := range calls {
		if c.Cached > 0 && !c.LooseSession && (c.Previous == nil || c.NewContext) {
			reads[c.systemPrompt()] = append(reads[c.systemPrompt()], c.Cached)
		}
	}
	medians := map[systemPrompt]int{}
	for key, sizes := range reads {
		slices.Sort(sizes)
		medians[key] = sizes[(len(sizes)-1)/2]
	}
	return medians
}
