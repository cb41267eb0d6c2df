package worker

import (
	"time"

	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/units"
)

// SnapshotInterval is the time between two KV snapshots.
const SnapshotInterval = 250 * time.Millisecond

// stepRow returns the row of a step that has just been scheduled.
func (w *Worker) stepRow(step *engine.Step) schema.Step {
	status := w.engine.Status()
	row := schema.Step{
		Unix: units.Unix(w.Origin.Add(step.Start)), Monotonic: float64(step.Start.Microseconds()) / 1e6, StepID: w.logged, Worker: w.ID,
		RunningTotal: len(status.Running), Waiting: w.Waiting(step.Start), Preempted: len(step.Preempted),
		PreemptedIDs: []string{}, Requests: make([]schema.Scheduled, len(step.Work)),
	}
	w.logged++
	for _, r := range step.Preempted {
		row.PreemptedIDs = append(row.PreemptedIDs, r.ID)
	}
	for i, work := range step.Work {
		phase, tokens := schema.PhaseDecode, &row.DecodeTokens
		if work.Prefill {
			phase, tokens = schema.PhasePrefill, &row.PrefillTokens
		}
		*tokens += work.Tokens
		row.TotalTokens += work.Tokens
		switch {
		case work.New:
			row.New++
		case work.Resumed:
			row.Resumed++
		default:
			row.RunningScheduled++
		}
		row.Requests[i] = schema.Scheduled{ID: work.Request.ID, Tokens: work.Tokens, Phase: phase, New: work.New, Resumed: work.Resumed}
	}
	return row
}

// LogSnapshot gives OnSnapshot the state of the KV pool.
func (w *Worker) LogSnapshot(now time.Duration) {
	status := w.engine.Status()
	row := schema.Snapshot{
		Unix: units.Unix(w.Origin.Add(now)), Worker: w.ID,
		TotalBlocks: status.Blocks, FreeBlocks: status.FreeBlocks, CachedBlocks: status.CachedBlocks,
		Running: make([]schema.Holding, len(status.Running)),
	}
	for i, r := range status.Running {
		row.Running[i] = schema.Holding{ID: r.ID, Blocks: r.Blocks}
	}
	w.OnSnapshot(row)
}
