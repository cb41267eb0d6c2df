package sim

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/turnload/turnload/internal/cluster/engine"
	"github.com/turnload/turnload/internal/result/enginelog"
)

const snapshotInterval = 250 * time.Millisecond

// A workerLog is one worker's step log and KV snapshots.
type workerLog struct {
	worker    enginelog.WorkerID
	nextStep  int64
	steps     *logFile[enginelog.Step]
	snapshots *logFile[enginelog.Snapshot]
}

func openWorkerLog(dir string, index int, encoder *zstd.Encoder, warn func(error)) (*workerLog, error) {
	steps, err := createLog(dir, fmt.Sprintf("engine_%d.jsonl.zst", index))
	if err != nil {
		return nil, err
	}
	snapshots, err := createLog(dir, fmt.Sprintf("kv_%d.jsonl", index))
	if err != nil {
		steps.Close()
		return nil, err
	}
	return &workerLog{
		worker:    enginelog.WorkerID(strconv.Itoa(index)),
		steps:     newLogFile[enginelog.Step](steps.Name(), steps, encoder, warn),
		snapshots: newLogFile[enginelog.Snapshot](snapshots.Name(), snapshots, nil, warn),
	}, nil
}

func createLog(dir, name string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("%w; choose a folder that holds no logs yet", err)
	}
	return file, err
}

func (l *workerLog) close() {
	l.steps.close()
	l.snapshots.close()
}

func unixSeconds(t time.Time) float64 { return float64(t.UnixMicro()) / 1e6 }

// step logs a step that starts at clock after origin.
func (l *workerLog) step(origin time.Time, clock time.Duration, step *engine.Step, status engine.Status) {
	row := enginelog.Step{
		Unix: unixSeconds(origin.Add(clock)), Monotonic: float64(clock.Microseconds()) / 1e6, StepID: l.nextStep, Worker: l.worker,
		RunningTotal: len(status.Running), Waiting: status.Waiting, Preempted: len(step.Preempted),
		PreemptedIDs: []string{}, Requests: make([]enginelog.Scheduled, len(step.Work)),
	}
	l.nextStep++
	for _, r := range step.Preempted {
		row.PreemptedIDs = append(row.PreemptedIDs, r.ID)
	}
	for i, w := range step.Work {
		phase, tokens := enginelog.PhaseDecode, &row.DecodeTokens
		if w.Prefill {
			phase, tokens = enginelog.PhasePrefill, &row.PrefillTokens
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
		row.Requests[i] = enginelog.Scheduled{ID: w.Request.ID, Tokens: w.Tokens, Phase: phase, New: w.New, Resumed: w.Resumed}
	}
	l.steps.add(row)
}

// takeSnapshots logs the pool, busy or idle, until ctx ends.
func (w *worker) takeSnapshots(ctx context.Context) {
	ticker := time.NewTicker(snapshotInterval)
	defer ticker.Stop()
	for {
		w.log.snapshots.add(w.snapshot())
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

func (w *worker) snapshot() enginelog.Snapshot {
	w.mu.Lock()
	defer w.mu.Unlock()
	status := w.engine.Status()
	row := enginelog.Snapshot{
		Unix: unixSeconds(w.origin.Add(w.now())), Worker: w.log.worker,
		TotalBlocks: status.Blocks, FreeBlocks: status.FreeBlocks, CachedBlocks: status.CachedBlocks,
		Running: make([]enginelog.Holding, len(status.Running)),
	}
	for i, r := range status.Running {
		row.Running[i] = enginelog.Holding{ID: r.ID, Blocks: r.Blocks()}
	}
	return row
}
