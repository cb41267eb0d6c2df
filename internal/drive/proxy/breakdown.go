package proxy

import (
	"fmt"
	"io"
	"maps"
	"sync"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/schema"
)

// keptRows bounds what /breakdown and /worker_state return, and the rows that may wait for a slow log.
const keptRows = 10_000

// A snapshot is the workers' state as one decision found it.
type snapshot struct {
	RequestID   string             `json:"request_id"`
	SessionID   *string            `json:"session_id"`
	DecidedAt   float64            `json:"t_decision_unix"`
	ChosenIndex int                `json:"chosen_idx"`
	ChosenRank  *int               `json:"chosen_dp_rank,omitempty"`
	Workers     []schema.Candidate `json:"workers"`
}

// A breakdown keeps the latest decisions and rows, and logs all rows off the requests' path.
type breakdown struct {
	log *files.Log[*schema.BreakdownRow] // may be nil

	mu        sync.Mutex
	rows      ring[*schema.BreakdownRow]
	snapshots ring[snapshot]
	decisions map[schema.Decision]int
	outcomes  map[schema.Outcome]int
}

func newBreakdown(log io.Writer, notify func(string)) *breakdown {
	b := &breakdown{
		decisions: make(map[schema.Decision]int),
		outcomes:  map[schema.Outcome]int{schema.Finished: 0, schema.Failed: 0, schema.Cut: 0, schema.Abandoned: 0},
	}
	if log != nil {
		onFailure := func(err error) { notify(incomplete(err).Error()) }
		b.log = files.NewLog[*schema.BreakdownRow](log, files.LogOptions{Backlog: keptRows, OnFailure: onFailure})
	}
	return b
}

func incomplete(err error) error { return fmt.Errorf("the breakdown log is incomplete: %w", err) }

// close waits for the log. No request may end after it.
func (b *breakdown) close() error {
	if b.log == nil {
		return nil
	}
	if err := b.log.Close(); err != nil {
		return incomplete(err)
	}
	return nil
}

func (b *breakdown) decided(row *schema.BreakdownRow) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.snapshots.add(snapshot{row.RequestID, row.SessionID, row.DecidedAt, row.ChosenIndex, row.ChosenRank, row.Candidates})
	b.decisions[row.Decision]++
}

func (b *breakdown) ended(row schema.BreakdownRow) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.rows.add(&row)
	b.outcomes[row.Outcome]++
	if b.log != nil {
		b.log.Add(&row)
	}
}

func (b *breakdown) latestRows() []*schema.BreakdownRow {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.rows.oldestFirst()
}

func (b *breakdown) latestSnapshots() []snapshot {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.snapshots.oldestFirst()
}

func (b *breakdown) counts() (map[schema.Decision]int, map[schema.Outcome]int) {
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
