package trace

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"strconv"
	"time"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/load/workload"
	"github.com/turnload/turnload/internal/units"
)

// A row is one request as any format describes it, before sessions are formed.
type row struct {
	at place
	// number counts the requests read, from 1.
	number                int
	chatID, label         string
	session               string // "" if only parent links tell
	parentChat            string
	agent                 *subagent // nil for a top-level session
	turn                  int       // or workload.None
	input, output         int
	prefix                *workload.Node
	blocks                int // how many hash ids the row lists
	start, service, think time.Duration
	// standalone marks a row from a trace that has no sessions.
	standalone bool
	// increment marks a row whose input is only what the turn adds.
	increment bool

	parent *row
	group  *group
	// index is the row's position in its session.
	index    int
	visiting bool
}

// A subagent holds what a row says of its session, if another launched it.
type subagent struct {
	parentSession string
	async         bool
	// finish is when it ended, or no later than its start if that is not known.
	finish time.Duration
}

// A place is a line of a file.
type place struct {
	file *string
	line int
}

func (p place) String() string { return *p.file + ":" + strconv.Itoa(p.line) }

// A loader gathers the rows of one trace and makes a workload of them.
type loader struct {
	Options
	trace  *workload.Trace
	format *format
	tree   workload.Tree
	rows   []*row
	digest hash.Hash
	maxRow int
	// earliest and latest bound the times accepted so far.
	earliest, latest time.Duration

	skipped      int
	firstSkipped error
	otherEvents  int
	lastID       uint64
	ids          []uint64

	scopes   map[string]workload.Scope // by name
	lastTurn map[string]lastTurn       // of AIPerf sessions
	names    map[string]int            // how often a Weka session id has come

	// keep, if set, is given the text of each native or Mooncake row that is read as JSON.
	keep func(text []byte)
}

func newLoader(options Options) *loader {
	idFormat := workload.IDFormat{Names: map[uint64]string{}, Scopes: map[workload.Scope]string{}}
	return &loader{
		Options:  options,
		trace:    &workload.Trace{BlockSize: options.BlockSize, IDFormat: idFormat},
		digest:   sha256.New(),
		maxRow:   maxRow,
		earliest: maxClock,
		latest:   -maxClock,
		scopes:   map[string]workload.Scope{"": workload.Global},
		lastTurn: map[string]lastTurn{},
		names:    map[string]int{},
	}
}

func (l *loader) readFile(ctx context.Context, path string) error {
	file, err := files.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if path == "-" {
		path = "stdin"
	}
	return l.read(ctx, path, file)
}

func (l *loader) read(ctx context.Context, name string, text io.Reader) error {
	for rec, err := range records(&name, bufio.NewReaderSize(io.TeeReader(text, l.digest), headSize), l.maxRow) {
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if err := cmp.Or(context.Cause(ctx), l.decode(rec)); err != nil {
			return err
		}
	}
	return nil
}

// decode adds the rows of one record: all of them, or none if it is bad.
func (l *loader) decode(rec *record) error {
	if rec.err == nil && l.format == nil {
		if l.format = formatOf(rec); l.format == nil {
			rec.err = unknownKeys(rec)
		}
	}
	first := len(l.rows)
	if rec.err == nil {
		l.format.decode(l, rec)
		l.checkTimes(rec, l.rows[first:])
	}
	if rec.err != nil {
		l.rows = l.rows[:first]
		return l.reject(rec.at, rec.err)
	}
	if l.keep != nil && rec.text != nil && (l.format.name == formatNative || l.format.name == formatMooncake) {
		l.keep(rec.text)
	}
	return nil
}

// add appends a row that records nothing yet, for the caller to fill.
func (l *loader) add(at place) *row {
	r := &row{at: at, number: len(l.rows) + 1, turn: workload.None, service: workload.Unknown, think: workload.Unknown}
	l.rows = append(l.rows, r)
	return r
}

// unit returns the unit of the trace's times.
func (l *loader) unit() time.Duration { return cmp.Or(l.TimeUnit, l.format.unit) }

func (l *loader) checkTimes(rec *record, rows []*row) {
	earliest, latest := l.earliest, l.latest
	for _, r := range rows {
		earliest, latest = min(earliest, r.start), max(latest, r.start)
		if r.agent != nil {
			latest = max(latest, r.agent.finish)
		}
	}
	if latest > earliest+workload.MaxTime {
		rec.fail(l.format.timeKey, "more than 20 years from another row's; check --time-unit")
	}
	if rec.err == nil {
		l.earliest, l.latest = earliest, latest
	}
}

// reject returns the error for a bad row, or counts the row if those are skipped.
func (l *loader) reject(at place, cause error) error {
	err := fmt.Errorf("%v: %w", at, cause)
	if !l.SkipBadRows {
		return err
	}
	l.skipped++
	l.firstSkipped = cmp.Or(l.firstSkipped, err)
	return nil
}

// rejectRows rejects each row in which check finds a fault.
func (l *loader) rejectRows(check func(*row) error) error {
	kept := l.rows[:0]
	for _, r := range l.rows {
		if cause := check(r); cause == nil {
			kept = append(kept, r)
		} else if err := l.reject(r.at, cause); err != nil {
			return err
		}
	}
	l.rows = kept
	return nil
}

// note tells the user how often something happened, if it did.
func (l *loader) note(count int, what string) {
	if count > 0 {
		l.trace.Notes = append(l.trace.Notes, what+": "+units.Count(count))
	}
}

// finish turns the rows that were read into the trace.
func (l *loader) finish() error {
	steps := []func() error{l.settleBlockSize, l.addHistory, l.findParents, l.link, l.requireRows, l.assemble}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	l.trace.Format = l.format.name
	if l.format.name == formatMooncake && len(l.lastTurn) > 0 {
		l.trace.Format = formatAIPerf
	}
	// These options make another workload of the same content.
	if l.Link || l.unit() != l.format.unit {
		fmt.Fprint(l.digest, l.Link, l.unit())
	}
	l.trace.Digest = hex.EncodeToString(l.digest.Sum(nil))

	empty := 0
	for _, r := range l.rows {
		if r.input == 0 || r.output == 0 {
			empty++
		}
	}
	l.note(empty, "requests with an empty prompt or reply, which plays as one token")
	l.note(l.otherEvents, "events passed over, not being requests")
	if l.skipped > 0 {
		l.note(l.skipped, "bad rows skipped")
		l.trace.Notes[len(l.trace.Notes)-1] += fmt.Sprintf(" (the first: %v)", l.firstSkipped)
	}
	return nil
}

func (l *loader) requireRows() error {
	switch {
	case len(l.rows) > 0:
		return nil
	case l.skipped > 0:
		return fmt.Errorf("no row could be read; the first: %w", l.firstSkipped)
	}
	return errors.New(l.trace.Name + ": the trace holds no requests")
}
