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
	"os"
	"slices"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/wire"
)

// Logs accounts for every row of the evidence beside the records. A kind of log
// that the run does not have is nil.
type Logs struct {
	Breakdown   *Log `json:"breakdown"`
	Steps       *Log `json:"steps"`
	KVSnapshots *Log `json:"kv_snapshots"`
	Scrapes     *Log `json:"scrapes"`
	Priming     *Log `json:"priming"`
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
	for _, r := range requests {
		if r.Steady && r.OK && !covered(r) {
			l.Uncovered++
		}
	}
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

func validatePlacement(row *folder.Placement) error {
	if row.RequestID == "" {
		return errors.New("no request_id")
	}
	return nil
}

func (a *analyzer) joinBreakdown(given string) error {
	path := given
	for _, extension := range []string{"", ".zst", ".gz"} {
		if own := a.Path(folder.BreakdownFile + extension); path == "" && exists(own) {
			path = own
		}
	}
	if path == "" {
		return nil
	}
	log, byID := &Log{}, a.index()
	for row := range rows(path, log, validatePlacement) {
		if r := byID[row.RequestID]; r != nil {
			a.joinRow(r, row)
		} else if !wire.IsSizing(row.RequestID) {
			log.Unjoined++
		}
	}
	if given != "" && log.Rows == 0 && log.Unreadable > 0 {
		return &InputError{"--breakdown", log.FirstError}
	}
	log.countUncovered(a.Requests, func(r *Request) bool { return r.inBreakdown })
	a.Logs.Breakdown = log
	return nil
}

func (a *analyzer) joinRow(r *Request, row *folder.Placement) {
	r.inBreakdown = true
	index := whole(row.ChosenIndex)
	if row.ChosenURL == "" && index >= 0 && r.Worker == None {
		row.ChosenURL = fmt.Sprintf("worker %d", index)
	}
	if row.ChosenURL != "" {
		r.Worker = a.worker(row.ChosenURL)
	}
	a.engineWorker[index] = r.Worker
	if row.PrefillURL == "" {
		return
	}
	a.split = true
	if row.DecodeURL != "" {
		r.decodeWorker = a.worker(row.DecodeURL)
		a.engineWorker[whole(row.DecodeIndex)] = r.decodeWorker
	}
	if done, err := row.PrefillDoneAt.Float64(); err == nil {
		r.engine.prefillDone = float32(a.Since(done) - r.Dispatch)
	}
	if cached := whole(row.PrefillCachedTokens); cached != None {
		a.prefillHits, r.prefillCached = true, min(r.Input, cached)
	}
}

// whole reads a count however it is spelled, as 3, 3.0 or "3". It is None for null.
func whole(number json.Number) int32 {
	value, err := number.Float64()
	if err != nil || value < 0 {
		return None
	}
	return int32(min(value, maxTokens))
}

// An InputError reports that what a field of Inputs names cannot be used at all.
type InputError struct{ flag, reason string }

func (e *InputError) Error() string { return e.flag + ": " + e.reason }

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
