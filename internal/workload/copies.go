package workload

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/turnload/turnload/internal/units"
)

// maxCopiedTurns bounds what Copies makes. A turn takes some hundred bytes.
const maxCopiedTurns = 10_000_000

// Copies returns a trace of so many copies of this one, each a little later than
// the last. They share only the system prompt. Session trees with a Past come first.
// For a count of 1 or less it returns the trace itself.
func (t *Trace) Copies(count int) (*Trace, error) {
	if count <= 1 {
		return t, nil
	}
	totals := t.Totals()
	if totals.Requests > maxCopiedTurns/count {
		return nil, fmt.Errorf("--copies %d of %s would be over %s; take a part, with --from and --to",
			count, units.Counted(totals.Requests, "request"), units.Count(maxCopiedTurns))
	}
	// Long enough that a request's copies do not come as a burst, and short against the trace, so that its peaks stay peaks.
	spread := min(totals.Span/20, time.Minute)
	step := spread / time.Duration(count)
	c := copier{nodes: t.HighestNodeNumber(), digest: t.Digest}
	for session := range t.AllSessions() {
		c.sessions = max(c.sessions, session.Number+1)
	}
	return t.Edit(func(edited *Trace) {
		edited.ProviderHitRatio = nil // the provider saw one copy
		edited.Notes = append(slices.Clone(t.Notes),
			fmt.Sprintf("%d copies, spread over %v, which share only the system prompt", count, spread.Round(time.Millisecond)))
		for session := range edited.AllSessions() {
			session.Copy = 1
		}
		for c.number = 1; c.number < count; c.number++ {
			c.clones = make(map[*Node]*Node)
			for _, tree := range cloneSessions(t.Sessions, edited) {
				c.separate(tree, time.Duration(c.number)*step)
				edited.Sessions = append(edited.Sessions, tree)
			}
		}
		slices.SortStableFunc(edited.Sessions, func(a, b *Session) int {
			switch {
			case a.HasPast() == b.HasPast():
				return byStart(a, b)
			case a.HasPast():
				return -1
			}
			return 1
		})
	}), nil
}

// A copier makes one copy after another.
type copier struct {
	// The numbers of sessions and nodes fix their tokens, so each copy's are higher than the last one's by these counts.
	sessions, nodes int
	number          int
	clones          map[*Node]*Node
	// digest keeps the ids of copies apart from those of a file that holds copies itself.
	digest string
}

// separate gives a cloned session tree the numbers, times and prefixes of the current copy.
func (c *copier) separate(tree *Session, shift time.Duration) {
	tree.shift(shift)
	for s := range tree.WithSubagents() {
		s.Copy = c.number + 1
		s.Number += c.number * c.sessions
		for i := range s.Turns {
			s.Turns[i].Prefix = c.clone(s.Turns[i].Prefix)
		}
	}
}

// shift moves the recorded times of the session and its subagents.
func (s *Session) shift(by time.Duration) {
	for member := range s.WithSubagents() {
		member.Start += by
		member.Finish += by
		for i := range member.Turns {
			member.Turns[i].Start += by
		}
	}
}

// clone returns this copy's node for a prefix. It has hash ids of its own, since
// the records show them, and a report tells from them which prompts share what.
func (c *copier) clone(node *Node) *Node {
	if node == nil || node.SystemPrompt {
		return node
	}
	if c.clones[node] == nil {
		own := *node
		own.Parent, own.Number, own.IDs = c.clone(node.Parent), node.Number+c.number*c.nodes, maskIDs(node.IDs, idMask(c.digest, c.number))
		c.clones[node] = &own
	}
	return c.clones[node]
}

// idMask returns what sets apart the hash ids of one copy of a trace.
func idMask(digest string, number int) uint64 {
	return xxhash.Sum64String(digest+strconv.Itoa(number)) >> 11 // JSON readers keep 53 bits
}

func maskIDs(ids []uint64, mask uint64) []uint64 {
	masked := slices.Clone(ids)
	for i := range masked {
		masked[i] ^= mask
	}
	return masked
}
