package analysis

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"slices"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/stats"
)

// Logs counts every row of the logs beside the records. A kind of log
// that the run does not have is nil.
type Logs struct {
	Breakdown   *Log `json:"breakdown"`
	Steps       *Log `json:"steps"`
	KVSnapshots *Log `json:"kv_snapshots"`
	Scrapes     *Log `json:"scrapes"`
	Priming     *Log `json:"priming"`
	// Events is nil also where all its rows can be read.
	Events *Log `json:"events,omitempty"`
}

// A Log counts the rows of one kind of log.
type Log struct {
	Rows int `json:"rows"`
	// Unreadable rows are not among Rows. The rest of a file that breaks off
	// counts as one, and so does a failed scrape.
	Unreadable int    `json:"unreadable"`
	FirstError string `json:"first_error,omitempty"`
	// Unjoined rows name a request that the run has no record of.
	Unjoined int `json:"unjoined"`
	// Uncovered successes of the steady window have no row in a log that should list them.
	Uncovered int `json:"uncovered_requests"`
	// OutsideRun rows are from before or after the run, and not among Rows.
	OutsideRun int `json:"outside_run"`
	// Dropped rows were lost by the log's writer during the run.
	Dropped int `json:"dropped_rows"`
}

// A span is a stretch of time, in seconds.
type span struct{ from, to float64 }

// span returns the Unix time of the run, priming included.
func (run *Run) span() span {
	s := span{run.Facts.RunStartUnix, run.Facts.RunEndUnix}
	if len(run.primed) > 0 {
		s.from += min(0, run.primed[0].Dispatch)
	}
	return s
}

func (s span) holds(unix float64) bool { return s.from <= unix && unix <= s.to }

// padded allows for the clock of another machine.
func (s span) padded() span {
	const skew = 2 // seconds
	return span{s.from - skew, s.to + skew}
}

// keeps reports whether a row that has been counted is a real one from within
// a span, and otherwise counts it as what it is.
func (l *Log) keeps(within span, unix, doneUnix float64, dropped int) bool {
	switch {
	case max(unix, doneUnix) < within.from || unix > within.to:
		l.OutsideRun++
	case dropped > 0:
		l.Dropped += int(tokens(dropped))
	default:
		return true
	}
	l.Rows--
	return false
}

// readThisRun adds to log the rows of the run, from files that may hold other runs too.
// If the rows that name its requests all lie outside its time, the writer's clock
// is wrong, and every row is read.
func (run *Run) readThisRun(log *Log, read func(within span) (namesOurRequests bool)) {
	before := *log
	if read(run.span().padded()) && log.Rows == before.Rows {
		*log = before
		read(span{math.Inf(-1), math.Inf(1)})
	}
}

// count notes the outcome of reading a row, and reports whether there is one.
func (l *Log) count(err error) bool {
	if err == nil {
		l.Rows++
		return true
	}
	l.Unreadable++
	l.FirstError = cmp.Or(l.FirstError, err.Error())
	return false
}

func (l *Log) countUncovered(requests []*Request, covered func(*Request) bool) {
	l.Uncovered = stats.Count(requests, func(r *Request) bool { return r.Steady && r.OK && !covered(r) })
}

// rows yields the readable rows of a file, which may be compressed and may be
// one array, and counts them all in log.
func rows[T any](path string, log *Log, validate func(*T) error) iter.Seq[*T] {
	return func(yield func(*T) bool) {
		file, err := files.Open(path)
		if err != nil {
			log.count(err)
			return
		}
		defer file.Close()
		text, read := bufio.NewReader(file), files.ReadJSONLines[T]
		if head, _ := text.Peek(text.Size()); bytes.HasPrefix(bytes.TrimSpace(head), []byte("[")) {
			read = elements[T]
		}
		for row, err := range read(text, validate) {
			if err != nil {
				err = fmt.Errorf("%s: %w", path, err)
			}
			if log.count(err) && !yield(&row) {
				return
			}
		}
	}
}

// elements is files.ReadJSONLines for one JSON array.
func elements[T any](r io.Reader, validate func(*T) error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		decoder := json.NewDecoder(r)
		_, broken := decoder.Token()
		for number := 1; broken == nil && decoder.More(); number++ {
			var row T
			err := decoder.Decode(&row)
			if _, oddType := errors.AsType[*json.UnmarshalTypeError](err); err == nil {
				err = validate(&row)
			} else if !oddType {
				broken = err
				break
			}
			if err != nil {
				err = fmt.Errorf("element %d: %w", number, err)
			}
			if !yield(row, err) {
				return
			}
		}
		if broken == nil {
			_, broken = decoder.Token()
		}
		if broken != nil {
			var none T
			yield(none, fmt.Errorf("the array breaks off: %w", broken))
		}
	}
}

// index maps request ids to requests, once a log needs it.
func (a *analyzer) index() map[string]*Request {
	if a.byID == nil {
		a.byID = make(map[string]*Request, len(a.Requests))
		for _, r := range slices.Concat(a.primed, a.Requests) {
			a.byID[r.ID] = r
		}
		for alias, r := range a.aliases {
			if a.byID[alias] == nil {
				a.byID[alias] = r
			}
		}
	}
	return a.byID
}
