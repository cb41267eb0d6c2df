package proxy

import (
	"fmt"
	"io"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/wire/serve"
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

	decisions, outcomes *prometheus.CounterVec

	mu        sync.Mutex
	rows      []*schema.BreakdownRow
	snapshots []*snapshot
}

func newBreakdown(log io.Writer, notify func(string)) *breakdown {
	b := &breakdown{
		decisions: prometheus.NewCounterVec(prometheus.CounterOpts{Name: metricPrefix + "decisions_total", Help: "Routing decisions."}, []string{"decision"}),
		outcomes:  prometheus.NewCounterVec(prometheus.CounterOpts{Name: metricPrefix + "requests_total", Help: "Routed requests that have ended."}, []string{"outcome"}),
		rows:      []*schema.BreakdownRow{}, // so that they are lists in JSON
		snapshots: []*snapshot{},
	}
	// A series that starts at 0 lets rate() see its first rise.
	for _, outcome := range []schema.Outcome{schema.Finished, schema.Failed, schema.Cut, schema.Abandoned} {
		b.outcomes.WithLabelValues(string(outcome))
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
	b.snapshots = keepLatest(b.snapshots, &snapshot{row.RequestID, row.SessionID, row.DecidedAt, row.ChosenIndex, row.ChosenRank, row.Candidates})
	b.decisions.WithLabelValues(string(row.Decision)).Inc()
}

func (b *breakdown) ended(row schema.BreakdownRow) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.rows = keepLatest(b.rows, &row)
	b.outcomes.WithLabelValues(string(row.Outcome)).Inc()
	if b.log != nil {
		b.log.Add(&row)
	}
}

func (b *breakdown) serveRows(call *serve.Call) {
	b.mu.Lock()
	rows := b.rows
	b.mu.Unlock()
	serve.SendJSON(call, rows)
}

func (b *breakdown) serveSnapshots(call *serve.Call) {
	b.mu.Lock()
	snapshots := b.snapshots
	b.mu.Unlock()
	serve.SendJSON(call, snapshots)
}

// keepLatest appends an item and drops the oldest past keptRows. It overwrites none, so readers need no copy.
func keepLatest[T any](items []T, item T) []T {
	return append(items[max(0, len(items)+1-keptRows):], item)
}
