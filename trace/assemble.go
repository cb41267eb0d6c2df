package trace

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/turnload/turnload/internal/load/workload"
)

// maxNesting is how deep subagents may launch subagents.
const maxNesting = 100

// A group is the rows of one session.
type group struct {
	session *workload.Session
	rows    []*row
	parent  *group
	placed  bool
}

// findParents resolves parent_chat_id. A chat_id need only be unique within its session_id.
func (l *loader) findParents() error {
	if !slices.ContainsFunc(l.rows, func(r *row) bool { return r.chatID != "" }) {
		return nil
	}
	type key struct{ session, chat string }
	first, others := make(map[string]*row, len(l.rows)), map[key]*row{}
	find := func(session, chat string) *row { return cmp.Or(others[key{session, chat}], first[chat]) }
	err := l.rejectRows(func(r *row) error {
		switch twin := find(r.session, r.chatID); {
		case r.chatID == "": // its row number will stand in
		case twin == nil:
			first[r.chatID] = r
		case twin.session != r.session && twin.session != "" && r.session != "":
			others[key{r.session, r.chatID}] = r
		default:
			return fmt.Errorf("chat_id: duplicate %.40q, first used at %v", r.chatID, twin.at)
		}
		return nil
	})
	orphans := 0
	for _, r := range l.rows {
		if r.parentChat != "" {
			if r.parent = find(r.session, r.parentChat); r.parent == nil {
				orphans++
			}
		}
	}
	l.note(orphans, "orphan rows, whose parent is missing and which start a session unless they name one")
	return err
}

// assemble forms sessions of the rows and builds the trace.
func (l *loader) assemble() error {
	groups, named, err := l.groupRows()
	if err != nil {
		return err
	}
	orphans := 0
	for _, g := range groups {
		l.fill(g, named)
		if agent := g.agent(); agent != nil {
			if g.parent = named[agent.parentSession]; g.parent == nil {
				orphans++
				continue
			}
			g.session.Async, g.session.Finish = agent.async, max(0, agent.finish-l.earliest)
		}
	}
	l.note(orphans, "subagents whose parent is missing, which play as sessions of their own")
	for _, g := range groups {
		if err := l.place(g); err != nil {
			return err
		}
	}
	l.trace.Sessionless = !slices.ContainsFunc(l.rows, func(r *row) bool { return !r.standalone })
	if !l.hashed() {
		l.trace.BlockSize = 0
	}
	l.trace.Build()
	return nil
}

// hashed reports whether any prompt has hash ids.
func (l *loader) hashed() bool {
	return slices.ContainsFunc(l.rows, func(r *row) bool { return r.prefix != nil })
}

// groupRows puts each row in the session that it names, or else in its
// parent's, and always after its parent.
func (l *loader) groupRows() (groups []*group, named map[string]*group, err error) {
	named = map[string]*group{}
	var chain []*row
	early := 0
	for _, last := range l.rows {
		chain = chain[:0]
		for r := last; r != nil && r.group == nil; r = r.parent {
			if r.visiting {
				return nil, nil, fmt.Errorf("%v: parent_chat_id: a cycle of parents leads back to chat_id %.40q", r.at, r.chatID)
			}
			r.visiting, chain = true, append(chain, r)
		}
		for _, r := range slices.Backward(chain) {
			if r.group = named[r.session]; r.session == "" && r.parent != nil {
				r.group = r.parent.group
			}
			if r.group == nil {
				r.group = &group{session: &workload.Session{ID: r.session}}
				if groups = append(groups, r.group); r.session != "" {
					named[r.session] = r.group
				}
			}
			r.group.rows = append(r.group.rows, r)
			if r.parent != nil && r.parent.group == r.group && r.start < r.parent.start {
				r.start = r.parent.start
				early++
			}
		}
	}
	l.note(early, "rows timed before their parent, and moved to its time")
	return groups, named, nil
}

// fill gives a group's session its turns, and a name if it has none.
func (l *loader) fill(g *group, named map[string]*group) {
	slices.SortStableFunc(g.rows, byStart)
	turns := make([]workload.Turn, len(g.rows))
	for i, r := range g.rows {
		r.index = i
		turn := &turns[i]
		*turn = workload.Turn{
			ID: r.turn, ChatID: r.chatID, Type: r.label,
			Input: r.input, Output: r.output, Prefix: r.prefix, Parent: i - 1,
			Start: r.start - l.earliest, Service: r.service, Think: r.think,
		}
		if r.turn == workload.None {
			turn.ID = i + 1
		}
		if r.chatID == "" {
			turn.ChatID = strconv.Itoa(r.number)
		}
		if r.parent != nil && r.parent.group == g {
			turn.Parent = r.parent.index
		}
	}
	turns[0].Think = workload.Unknown
	if g.session.Turns = turns; g.session.ID == "" {
		for g.session.ID = turns[0].ChatID; named[g.session.ID] != nil; {
			g.session.ID += "#"
		}
	}
}

func byStart(a, b *row) int { return cmp.Compare(a.start, b.start) }

// agent returns what the first row that knows of a parent session says, or nil.
func (g *group) agent() *subagent {
	for _, r := range g.rows {
		if r.agent != nil {
			return r.agent
		}
	}
	return nil
}

// place hands a session to its parent, and so on up to the trace. Sessions
// that start together thus keep the order of their families' first rows.
func (l *loader) place(first *group) error {
	depth := 0
	for g := first; g != nil; g = g.parent {
		if depth++; g.parent == first || depth > maxNesting {
			return fmt.Errorf("%v: parent_session_id: a cycle of parents, or subagents nested deeper than the limit of %d, above session %.40q",
				first.rows[0].at, maxNesting, first.session.ID)
		}
		if g.placed {
			continue
		}
		if g.placed = true; g.parent == nil {
			l.trace.Sessions = append(l.trace.Sessions, g.session)
		} else {
			g.parent.session.Children = append(g.parent.session.Children, g.session)
		}
	}
	return nil
}
