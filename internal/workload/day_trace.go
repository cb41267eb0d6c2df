package workload

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/turnload/turnload/internal/units"
)

// maxDayRequests bounds a Day that is played. With its prefixes a request takes a kilobyte or two.
const maxDayRequests = 5_000_000

// daySpread is the time over which the copies of one workday are spread. It
// is long against a task, so that they do not keep step, and short against an hour.
const daySpread = 10 * time.Minute

// Trace returns the day as a trace that begins with its first request. Its people share only the system prompt.
// The seed shifts the copies of a workday against each other, and changes neither the requests nor the span.
func (d *Day) Trace(seed int64) (*Trace, error) {
	if d.Requests > maxDayRequests {
		return nil, fmt.Errorf("a day of %s has %s, and a replay holds %s; 'turnload srr --users' plays its busiest hour, and has no such limit",
			People(d.Users), units.Counted(d.Requests, "request"), units.Count(maxDayRequests))
	}
	source := d.team.trace
	day := *source
	day.Sessions, day.Origin, day.People, day.ProviderHitRatio, day.Edited = nil, time.Time{}, d.Users, nil, true
	if day.From = d.team.from; d.team.to != MaxTime {
		day.To = d.team.to
	}
	shifts, systemPrompt, person := rand.New(rand.NewPCG(uint64(seed), 4)), map[*Node]*Node{}, 0
	for i, w := range d.team.workdays {
		if d.copies[i] == 0 {
			continue
		}
		recorded := w.sessions()
		for n := range d.copies[i] {
			person++
			within := 0.5
			if n > 0 && n < d.copies[i]-1 {
				within = shifts.Float64()
			}
			shift := Scale(daySpread, (float64(n)+within)/float64(d.copies[i])).Round(time.Millisecond) - daySpread/2
			prefixes := personalPrefixes{systemPrompt, map[*Node]*Node{}, idMask(source.Digest, person)}
			for _, tree := range cloneSessions(recorded, &day) {
				tree.Person = int32(person)
				tree.shift(shift)
				prefixes.give(tree, person)
				day.Sessions = append(day.Sessions, tree)
			}
		}
	}
	day.InWeek = new(DayLength + d.team.dawn - daySpread) // a weekday in any time zone
	day.moveOrigin(day.rebuild())
	return &day, nil
}

// sessions returns the workday's session trees, with their times from daySpread before dawn. One that went on
// from another day starts anew, with its context so far as its first prompt.
func (w *workday) sessions() (trees []*Session) {
	for _, s := range w.stints {
		for _, tree := range s.tree.during(s.from, s.to) {
			// A subagent that has lost its parent is not what its person waits for.
			tree.Turns[0].StartsTask, tree.TasksUnknown = s.tree.Turns[0].StartsTask, s.tree.TasksUnknown || tree.Number != s.tree.Number
			tree.shift(daySpread - s.dawn)
			trees = append(trees, tree)
		}
	}
	return trees
}

// during returns a copy of the session, as a reader would give it, with the turns recorded from one
// time up to another. If it has none of its own there, it returns its subagents that do.
func (s *Session) during(from, to time.Duration) []*Session {
	var children []*Session
	for _, child := range s.Children {
		children = append(children, child.during(from, to)...)
	}
	first, end := s.firstTurnFrom(from), s.firstTurnFrom(to)
	if first == end {
		return children
	}
	part := *s
	part.keepTurns(end)
	part.Turns, part.Children = slices.Clone(part.Turns[first:]), children
	if s.Finish >= to {
		part.Finish = part.Turns[0].Start
	}
	for i := range part.Turns {
		part.Turns[i].Parent = max(None, part.Turns[i].Parent-first)
	}
	part.Turns[0].Think = Unknown
	return []*Session{&part}
}

// personalPrefixes makes the nodes of one person of a day. They are not numbered or counted yet.
type personalPrefixes struct {
	systemPrompt, own map[*Node]*Node
	mask              uint64
}

func (p *personalPrefixes) give(tree *Session, person int) {
	for s := range tree.WithSubagents() {
		s.Copy = person
		for i := range s.Turns {
			s.Turns[i].Prefix = p.clone(s.Turns[i].Prefix)
		}
	}
}

func (p *personalPrefixes) clone(node *Node) *Node {
	if node == nil {
		return nil
	}
	clones, mask := p.own, p.mask
	if node.SystemPrompt {
		clones, mask = p.systemPrompt, 0
	}
	if clones[node] == nil {
		clones[node] = &Node{Parent: p.clone(node.Parent), IDs: maskIDs(node.IDs, mask), Blocks: node.Blocks, Scope: node.Scope}
	}
	return clones[node]
}
