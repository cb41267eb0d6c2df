package rows

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/turnload/turnload/internal/workload"
)

// MaxNesting is how deep subagents may launch subagents.
const MaxNesting = 100

// A group is the rows of one session.
type group struct {
	session  *workload.Session
	rows     []*Row
	parent   *group
	attached bool
}

// findParents resolves parent_chat_id. A chat_id need only be unique within its session_id.
func (b *Builder) findParents() error {
	if !slices.ContainsFunc(b.Rows, func(r *Row) bool { return r.ChatID != "" }) {
		return nil
	}
	type key struct{ session, chat string }
	first, others := make(map[string]*Row, len(b.Rows)), map[key]*Row{}
	find := func(session, chat string) *Row { return cmp.Or(others[key{session, chat}], first[chat]) }
	err := b.Check(func(r *Row) error {
		switch twin := find(r.Session, r.ChatID); {
		case r.ChatID == "": // its row number will stand in
		case twin == nil:
			first[r.ChatID] = r
		case twin.Session != r.Session && twin.Session != "" && r.Session != "":
			others[key{r.Session, r.ChatID}] = r
		default:
			return fmt.Errorf("chat_id: duplicate %.40q, first used at %v", r.ChatID, twin.At)
		}
		return nil
	})
	orphans := 0
	for _, r := range b.Rows {
		if r.ParentChat != "" {
			r.Parent = find(r.Session, r.ParentChat)
			if r.Parent == nil {
				orphans++
			}
		}
	}
	b.NoteCount(orphans, "orphan rows, whose parent is missing and which start a session unless they name one")
	return err
}

// assemble forms sessions of the rows and builds the trace.
func (b *Builder) assemble() error {
	groups, named, err := b.groupRows()
	if err != nil {
		return err
	}
	b.earliest = slices.MinFunc(b.Rows, byStart).Start
	if b.earliest > 20*365*24*time.Hour { // no trace counts so far from its own start
		b.Trace.Origin = time.Unix(0, int64(b.earliest)).UTC()
	}
	orphans := 0
	for _, g := range groups {
		slices.SortStableFunc(g.rows, byStart)
		if g.session.ID == "" {
			g.session.ID = unusedName(g.rows[0].chatID(), named)
		}
		if agent := g.agent(); agent != nil {
			g.parent = named[agent.Parent]
			if g.parent == nil {
				orphans++
				continue
			}
			g.session.Async, g.session.Finish = agent.Async, max(0, agent.Finish-b.earliest)
		}
	}
	b.NoteCount(orphans, "subagents whose parent is missing, which play as sessions of their own")
	for _, g := range append(groups, b.handleOverlaps(groups, named)...) {
		b.fill(g)
		if err := b.attach(g); err != nil {
			return err
		}
	}
	b.Trace.Sessionless = !slices.ContainsFunc(b.Rows, (*Row).hasSession)
	if !b.hashed() {
		b.Trace.BlockSize = 0
	}
	b.Trace.Build()
	b.numberPeople()
	return nil
}

func (r *Row) hasSession() bool {
	return r.InSession || r.Session != "" || r.ParentChat != "" || r.Subagent != nil
}

// hashed reports whether any prompt has hash ids.
func (b *Builder) hashed() bool {
	return slices.ContainsFunc(b.Rows, func(r *Row) bool { return r.Prefix != nil })
}

// groupRows puts each row in the session that it names, or else in its
// parent's, and always after its parent.
func (b *Builder) groupRows() (groups []*group, named map[string]*group, err error) {
	named = map[string]*group{}
	var chain []*Row
	early := 0
	for _, last := range b.Rows {
		chain = chain[:0]
		for r := last; r != nil && r.group == nil; r = r.Parent {
			if r.visiting {
				return nil, nil, fmt.Errorf("%v: parent_chat_id: a cycle of parents leads back to chat_id %.40q", r.At, r.ChatID)
			}
			r.visiting, chain = true, append(chain, r)
		}
		for _, r := range slices.Backward(chain) {
			r.group = named[r.Session]
			if r.Session == "" && r.Parent != nil {
				r.group = r.Parent.group
			}
			if r.group == nil {
				r.group = &group{session: &workload.Session{ID: r.Session}}
				groups = append(groups, r.group)
				if r.Session != "" {
					named[r.Session] = r.group
				}
			}
			r.group.rows = append(r.group.rows, r)
			if r.Parent != nil && r.Parent.group == r.group && r.Start < r.Parent.Start {
				r.Start = r.Parent.Start
				early++
			}
		}
	}
	b.NoteCount(early, "rows timed before their parent, and moved to its time")
	return groups, named, nil
}

// fill gives a group's session its turns.
func (b *Builder) fill(g *group) {
	turns := make([]workload.Turn, len(g.rows))
	for i, r := range g.rows {
		r.index = i
		turn := &turns[i]
		*turn = workload.Turn{
			ID: r.Turn, ChatID: r.chatID(), Type: r.Type,
			Input: r.Input, Output: r.Output, Prefix: r.Prefix, Parent: i - 1,
			Start: r.Start - b.earliest, Service: r.Service, Think: r.Think,
			Model: r.ModelNumber, Class: r.Class, StartsTask: r.StartsTask,
		}
		s := g.session
		s.SystemTokens, s.TasksUnknown = cmp.Or(s.SystemTokens, int(r.SystemTokens)), s.TasksUnknown || r.TasksUnknown
		if g.parent == nil {
			s.Person = cmp.Or(s.Person, r.Person)
		}
		if r.Turn == workload.None {
			turn.ID = i + 1
		}
		if r.Parent != nil && r.Parent.group == g {
			turn.Parent = r.Parent.index
		}
	}
	turns[0].Think = workload.Unknown
	g.session.Turns = turns
}

// chatID returns the row's id, for which its number stands in.
func (r *Row) chatID() string {
	if r.ChatID == "" {
		return strconv.Itoa(r.Number)
	}
	return r.ChatID
}

func unusedName(name string, named map[string]*group) string {
	for named[name] != nil {
		name += "#"
	}
	return name
}

func byStart(a, b *Row) int { return cmp.Compare(a.Start, b.Start) }

// agent returns the Subagent of the first row that has one, or nil.
func (g *group) agent() *Subagent {
	for _, r := range g.rows {
		if r.Subagent != nil {
			return r.Subagent
		}
	}
	return nil
}

// attach hands a session to its parent, and so on up to the trace. Sessions
// that start together thus keep the order of the first rows of their session trees.
func (b *Builder) attach(first *group) error {
	depth := 0
	for g := first; g != nil; g = g.parent {
		depth++
		if g.parent == first || depth > MaxNesting {
			return fmt.Errorf("%v: parent_session_id: a cycle of parents, or subagents nested deeper than the limit of %d, above session %.40q",
				first.rows[0].At, MaxNesting, first.session.ID)
		}
		if g.attached {
			continue
		}
		g.attached = true
		if g.parent == nil {
			b.Trace.Sessions = append(b.Trace.Sessions, g.session)
		} else {
			g.parent.session.Children = append(g.parent.session.Children, g.session)
		}
	}
	return nil
}

// handleOverlaps finds the requests that started while an earlier one of their
// session ran. With SplitOverlaps it moves each into a group that it returns.
func (b *Builder) handleOverlaps(groups []*group, named map[string]*group) (parallel []*group) {
	overlaps := 0
	for _, g := range groups {
		kept, afterSplit, startsTask := g.rows[:1], false, false
		for _, r := range g.rows[1:] {
			overlapping := r.overlaps(kept[len(kept)-1])
			if overlapping {
				overlaps++
			}
			if overlapping && b.SplitOverlaps {
				id := unusedName(g.session.ID+"/parallel-"+strconv.Itoa(overlaps), named)
				r.group = &group{session: &workload.Session{ID: id, Async: true}, rows: []*Row{r}, parent: g}
				parallel, afterSplit, r.Class = append(parallel, r.group), true, workload.SideCall
				startsTask = startsTask || r.StartsTask
				continue
			}
			if afterSplit { // its think time counts from a request that has left
				r.Think, afterSplit = workload.Unknown, false
				r.StartsTask, startsTask = r.StartsTask || startsTask, false
			}
			kept = append(kept, r)
		}
		g.rows = kept
	}
	if b.SplitOverlaps {
		b.NoteCount(overlaps, "requests that overlap an earlier one of their session, and play beside it as subagents")
	} else {
		b.NoteCount(overlaps, "requests that overlap an earlier one of their session, but play after it")
	}
	return parallel
}

// overlaps reports whether r started before last ended, by more than clocks may be off.
func (r *Row) overlaps(last *Row) bool {
	slack := 100 * time.Millisecond
	if r.Start%time.Second == 0 && last.Start%time.Second == 0 {
		slack = workload.ClockSlack
	}
	return last.Service != workload.Unknown && r.Start < last.End()-slack
}
