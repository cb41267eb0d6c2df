package sim

import (
	"time"

	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/units"
)

// SnapshotInterval is the time between two KV snapshots.
const SnapshotInterval = 250 * time.Millisecond

// Rows makes the rows of one engine's step log and KV snapshots.
type Rows struct {
	Worker schema.WorkerID
	// Origin is when the engine's clock stood at 0.
	Origin time.Time

	steps int64
}

// StepFile returns the name of the step log.
func (l *Rows) StepFile() string { return "engine_" + string(l.Worker) + ".jsonl.zst" }

// SnapshotFile returns the name of the snapshots' file.
func (l *Rows) SnapshotFile() string { return "kv_" + string(l.Worker) + ".jsonl" }

// Step returns the row of a step that has just been scheduled.
func (l *Rows) Step(step *engine.Step, status engine.Status) schema.Step {
	row := schema.Step{
		Unix: units.Unix(l.Origin.Add(step.Start)), Monotonic: float64(step.Start.Microseconds()) / 1e6, StepID: l.steps, Worker: l.Worker,
		RunningTotal: len(status.Running), Waiting: status.Waiting, Preempted: len(step.Preempted),
		PreemptedIDs: []string{}, Requests: make([]schema.Scheduled, len(step.Work)),
	}
	l.steps++
	for _, r := range step.Preempted {
		row.PreemptedIDs = append(row.PreemptedIDs, r.ID)
	}
	for i, w := range step.Work {
		phase, tokens := schema.PhaseDecode, &row.DecodeTokens
		if w.Prefill {
			phase, tokens = schema.PhasePrefill, &row.PrefillTokens
		}
		*tokens += w.Tokens
		row.TotalTokens += w.Tokens
		switch {
		case w.New:
			row.New++
		case w.Resumed:
			row.Resumed++
		default:
			row.RunningScheduled++
		}
		row.Requests[i] = schema.Scheduled{ID: w.Request.ID, Tokens: w.Tokens, Phase: phase, New: w.New, Resumed: w.Resumed}
	}
	return row
}

// Snapshot returns the row of the KV pool at a time on the engine's clock.
func (l *Rows) Snapshot(now time.Duration, status engine.Status) schema.Snapshot {
	row := schema.Snapshot{
		Unix: units.Unix(l.Origin.Add(now)), Worker: l.Worker,
		TotalBlocks: status.Blocks, FreeBlocks: status.FreeBlocks, CachedBlocks: status.CachedBlocks,
		Running: make([]schema.Holding, len(status.Running)),
	}
	for i, r := range status.Running {
		row.Running[i] = schema.Holding{ID: r.ID, Blocks: r.Blocks()}
	}
	return row
}
