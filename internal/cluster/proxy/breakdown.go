package proxy

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"sync"

	"github.com/turnload/turnload/internal/cluster/route"
)

// keptRows bounds what /breakdown and /worker_state return, and the rows that may wait for a slow log.
const keptRows = 10_000

// A snapshot is the workers' state as one decision found it.
type snapshot struct {
	RequestID   string            `json:"request_id"`
	SessionID   *string           `json:"session_id"`
	DecidedAt   float64           `json:"t_decision_unix"`
	ChosenIndex int               `json:"chosen_idx"`
	Workers     []route.Candidate `json:"workers"`
}

// A breakdown keeps the latest decisions and rows, and logs all rows off the requests' path.
type breakdown struct {
	unlogged chan *route.Row
	logged   chan error

	mu        sync.Mutex
	rows      ring[*route.Row]
	snapshots ring[snapshot]
	decisions map[route.Decision]int
	outcomes  map[route.Outcome]int
}

func newBreakdown(log io.Writer, notify func(string)) *breakdown {
	b := &breakdown{
		unlogged:  make(chan *route.Row, keptRows),
		logged:    make(chan error, 1),
		decisions: make(map[route.Decision]int),
		outcomes:  map[route.Outcome]int{route.Finished: 0, route.Failed: 0, route.Cut: 0, route.Abandoned: 0},
	}
	go func() {
		err := writeRows(log, b.unlogged)
		if err != nil {
			err = fmt.Errorf("the breakdown log is incomplete: %w", err)
			notify(err.Error())
		}
		for range b.unlogged { // requests must not wait for a log that has failed
		}
		b.logged <- err
	}()
	return b
}

// writeRows writes until rows is closed or a write fails, and flushes whenever no row is waiting.
func writeRows(log io.Writer, rows <-chan *route.Row) error {
	if log == nil {
		return nil
	}
	buffered := bufio.NewWriterSize(log, 64<<10)
	encoder := json.NewEncoder(buffered)
	encoder.SetEscapeHTML(false)
	for row := range rows {
		err := encoder.Encode(row)
		if err == nil && len(rows) == 0 {
			err = buffered.Flush()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// close waits for the log. No request may end after it.
func (b *breakdown) close() error {
	close(b.unlogged)
	return <-b.logged
}

func (b *breakdown) decided(row *route.Row) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.snapshots.add(snapshot{row.RequestID, row.SessionID, row.DecidedAt, row.ChosenIndex, row.Candidates})
	b.decisions[row.Decision]++
}

func (b *breakdown) ended(row route.Row) {
	b.mu.Lock()
	b.rows.add(&row)
	b.outcomes[row.Outcome]++
	b.mu.Unlock()
	b.unlogged <- &row
}

func (b *breakdown) latestRows() []*route.Row {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.rows.oldestFirst()
}

func (b *breakdown) latestSnapshots() []snapshot {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.snapshots.oldestFirst()
}

func (b *breakdown) counts() (map[route.Decision]int, map[route.Outcome]int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return maps.Clone(b.decisions), maps.Clone(b.outcomes)
}

// A ring holds the last keptRows items.
type ring[T any] struct {
	items  []T
	oldest int
}

func (r *ring[T]) add(item T) {
	if len(r.items) < keptRows {
		r.items = append(r.items, item)
		return
	}
	r.items[r.oldest] = item
	r.oldest = (r.oldest + 1) % keptRows
}

// oldestFirst returns a copy that is never nil, so that it is a list in JSON.
func (r *ring[T]) oldestFirst() []T {
	return append(append(make([]T, 0, len(r.items)), r.items[r.oldest:]...), r.items[:r.oldest]...)
}
