// Package rows builds a workload from a list of requests. Every trace format, and the
// synthesizer, feeds a Builder, which checks the rows against each other and
// forms the sessions.
package rows

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/internal/workload"
)

// A Row is one request as any format describes it, before sessions are formed.
type Row struct {
	At Position
	// Number counts the requests read, from 1.
	Number       int
	ChatID, Type string
	// Session is "" if only ParentChat tells.
	Session, ParentChat string
	// Parent is the earlier row that this one answers. Build sets it from ParentChat, if that is given.
	Parent *Row
	// Subagent is nil in a top-level session.
	Subagent *Subagent
	// Turn is the trace's turn number, or workload.None.
	Turn          int
	Input, Output int
	Prefix        *workload.Node
	// Blocks is how many hash ids the row lists.
	Blocks int
	// Service and Think may be workload.Unknown.
	Start, Service, Think time.Duration
	// InSession marks a row that is a session's turn even if it names neither a session nor a parent.
	InSession bool
	// These are the workload.Turn's. ModelNumber comes from Builder.Model.
	StartsTask  bool
	Class       workload.Class
	ModelNumber workload.Model
	// These are the workload.Session's, and any of its rows may tell them. Person comes from Builder.Person.
	Person, SystemTokens int32
	TasksUnknown         bool

	visiting bool
	group    *group
	index    int // among its session's turns
}

// End returns when the request ended, or its start if that is not known.
func (r *Row) End() time.Duration { return r.Start + max(0, r.Service) }

// Built returns the session that Build put the row in, and the index of its turn there.
func (r *Row) Built() (*workload.Session, int) { return r.group.session, r.index }

// A Subagent holds what a row says of its session, if another launched it.
type Subagent struct {
	// Parent is the Session of the rows that launched it.
	Parent string
	Async  bool
	// Finish is when it ended, or no later than its start if that is not known.
	Finish time.Duration
}

// A Position is a line of a file.
type Position struct {
	File *string
	Line int
}

func (p Position) String() string { return *p.File + ":" + strconv.Itoa(p.Line) }

// OptionNames are what errors and notes call the options of reading a trace:
// flags for a command's user, and fields for a Go caller.
type OptionNames struct {
	BlockSize, TimeUnit, Link, Map, SystemFirst, OldReasoning, InlineSystem string
}

// A Builder gathers the rows of one trace.
type Builder struct {
	// Trace is what Build completes. Until then a format may set its BlockSize and IDFormat.
	Trace *workload.Trace
	Tree  workload.Tree
	Rows  []*Row
	Names OptionNames
	// SkipBadRows makes Reject count a row instead of failing.
	SkipBadRows bool
	// Link makes Build recover conversations from shared prefixes.
	Link bool
	// SplitOverlaps makes a request that starts while its session's last one
	// runs a subagent that nobody waits for, so that both are in flight.
	SplitOverlaps bool
	// Observations is nil unless the caller wants them.
	Observations *Observations

	// committed rows lie between earliest and latest.
	committed        int
	earliest, latest time.Duration

	skipped      int
	firstSkipped error

	scopes map[string]workload.Scope
	models map[string]workload.Model
	people map[string]int32
	newIDs uint64
	ids    []uint64
}

// NewBuilder returns a Builder for a trace that errors call name.
func NewBuilder(name string) *Builder {
	idFormat := workload.IDFormat{Names: map[uint64]string{}, Scopes: map[workload.Scope]string{}}
	return &Builder{
		Trace:    &workload.Trace{Name: name, IDFormat: idFormat},
		earliest: math.MaxInt64,
		latest:   math.MinInt64,
		scopes:   map[string]workload.Scope{"": workload.Global},
		models:   map[string]workload.Model{"": 0},
		people:   map[string]int32{"": 0},
	}
}

// Add appends a row that records nothing yet, for the caller to fill.
func (b *Builder) Add(at Position) *Row {
	r := &Row{At: at, Number: len(b.Rows) + 1, Turn: workload.None, Service: workload.Unknown, Think: workload.Unknown}
	b.Rows = append(b.Rows, r)
	return r
}

// Commit keeps the rows added since the last Commit or Rollback. It does
// nothing and returns false if they would stretch the trace beyond workload.MaxTime.
func (b *Builder) Commit() bool {
	earliest, latest := b.earliest, b.latest
	for _, r := range b.Rows[b.committed:] {
		earliest, latest = min(earliest, r.Start), max(latest, r.Start)
		if r.Subagent != nil {
			latest = max(latest, r.Subagent.Finish)
		}
	}
	if len(b.Rows) > 0 && latest > earliest+workload.MaxTime {
		return false
	}
	b.committed, b.earliest, b.latest = len(b.Rows), earliest, latest
	return true
}

// Span returns the first and the last time of the committed rows.
func (b *Builder) Span() (earliest, latest time.Duration) { return b.earliest, b.latest }

// Rollback drops the rows added since the last Commit.
func (b *Builder) Rollback() { b.Rows = b.Rows[:b.committed] }

// Reject returns the error for a bad row, or counts the row if those are skipped.
func (b *Builder) Reject(at Position, cause error) error {
	err := fmt.Errorf("%v: %w", at, cause)
	if !b.SkipBadRows {
		return err
	}
	b.skipped++
	b.firstSkipped = cmp.Or(b.firstSkipped, err)
	return nil
}

// Check rejects and drops each row in which check finds a fault.
func (b *Builder) Check(check func(*Row) error) error {
	kept := b.Rows[:0]
	for _, r := range b.Rows {
		if cause := check(r); cause == nil {
			kept = append(kept, r)
		} else if err := b.Reject(r.At, cause); err != nil {
			return err
		}
	}
	b.Rows = kept
	return nil
}

// Notef tells the user something about how the trace was read.
func (b *Builder) Notef(format string, args ...any) {
	b.Trace.Notes = append(b.Trace.Notes, fmt.Sprintf(format, args...))
}

// NoteCount tells the user how often something happened, if it did.
func (b *Builder) NoteCount(count int, what string) {
	if count > 0 {
		b.Notef("%s: %s", what, units.Count(count))
	}
}

// Scope returns the space of hash ids with a name. Saving keeps the name, so
// that files converted one by one can be read together without sharing ids.
func (b *Builder) Scope(name string) workload.Scope {
	scope, ok := b.scopes[name]
	if !ok {
		scope = workload.Scope(len(b.scopes))
		b.scopes[name], b.Trace.IDFormat.Scopes[scope] = scope, name
	}
	return scope
}

// NewID returns a hash id above base that it has not returned before.
func (b *Builder) NewID(base uint64) uint64 {
	b.newIDs++
	return base + b.newIDs
}

// NewIDs returns how many ids NewID has made.
func (b *Builder) NewIDs() uint64 { return b.newIDs }

// Extend returns a prefix of so many blocks: prefix, and then ids from NewID.
func (b *Builder) Extend(prefix *workload.Node, blocks int, base uint64) *workload.Node {
	b.ids = b.ids[:0]
	for range blocks - prefix.Len() {
		b.ids = append(b.ids, b.NewID(base))
	}
	return b.Tree.Insert(workload.Global, prefix, b.ids)
}

// Build turns the rows into the Trace.
func (b *Builder) Build() error {
	for _, step := range []func() error{b.findParents, b.link, b.requireRows, b.assemble} {
		if err := step(); err != nil {
			return err
		}
	}
	empty := 0
	for _, r := range b.Rows {
		if r.Input == 0 || r.Output == 0 {
			empty++
		}
	}
	b.NoteCount(empty, "requests with an empty prompt or reply, which plays as one token")
	if b.skipped > 0 {
		b.Notef("bad rows skipped: %s (the first: %v)", units.Count(b.skipped), b.firstSkipped)
	}
	return nil
}

func (b *Builder) requireRows() error {
	switch {
	case len(b.Rows) > 0:
		return nil
	case b.skipped > 0:
		return fmt.Errorf("no row could be read; the first: %w", b.firstSkipped)
	}
	// The notes say which rows were skipped.
	return errors.New(strings.Join(append([]string{b.Trace.Name + ": the trace holds no requests"}, b.Trace.Notes...), "; "))
}
