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

	rows      latest[*schema.BreakdownRow]
	snapshots latest[*snapshot]
}

func newBreakdown(log io.Writer, notify func(string)) *breakdown {
	b := &breakdown{
		decisions: prometheus.NewCounterVec(prometheus.CounterOpts{Name: metricPrefix + "decisions_total", Help: "Routing decisions."}, []string{"decision"}),
		outcomes:  prometheus.NewCounterVec(prometheus.CounterOpts{Name: metricPrefix + "requests_total", Help: "Routed requests that have ended."}, []string{"outcome"}),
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
	b.decisions.WithLabelValues(string(row.Decision)).Inc()
	b.snapshots.add(&snapshot{row.RequestID, row.SessionID, row.DecidedAt, row.ChosenIndex, row.ChosenRank, row.Candidates})
}

func (b *breakdown) ended(row schema.BreakdownRow) {
	b.outcomes.WithLabelValues(string(row.Outcome)).Inc()
	if b.log != nil {
		b.log.Add(&row)
	}
	b.rows.add(&row)
}

// latest holds the last keptRows items. It is safe for concurrent use.
type latest[T any] struct {
	mu    sync.Mutex
	items []T
}

func (l *latest[T]) add(item T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.items = append(l.items[max(0, len(l.items)+1-keptRows):], item)
}

func (l *latest[T]) serve(call *serve.Call) {
	l.mu.Lock()
	items := append([]T{}, l.items...) // a list in JSON, even if it is empty
	l.mu.Unlock()
	serve.SendJSON(call, items)
}
