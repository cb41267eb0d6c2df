package sim

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/turnload/turnload/internal/cluster/engine"
	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/units"
)

const (
	snapshotInterval = 250 * time.Millisecond
	flushInterval    = 500 * time.Millisecond
	// logBacklog is about half a minute of steps at the default speed.
	logBacklog = 4096
)

// A logFile is a log and the file that it writes to.
type logFile[T any] struct {
	*files.Log[T]
	close func()
}

// openLog creates a log. The encoder may be nil, for no compression.
func openLog[T any](dir, name string, encoder *zstd.Encoder, warn func(error)) (logFile[T], error) {
	file, err := createLog(dir, name)
	if err != nil {
		return logFile[T]{}, err
	}
	var once sync.Once
	failed := func(err error) { once.Do(func() { warn(fmt.Errorf("%s is incomplete: %w", file.Name(), err)) }) }
	log := files.NewLog[T](file, files.LogOptions{Backlog: logBacklog, Interval: flushInterval, Compressor: encoder, OnFailure: failed})
	return logFile[T]{log, func() {
		if err := errors.Join(log.Close(), file.Close()); err != nil {
			failed(err)
		}
	}}, nil
}

// A workerLog is one worker's step log and KV snapshots.
type workerLog struct {
	worker    folder.WorkerID
	nextStep  int64
	steps     logFile[folder.Step]
	snapshots logFile[folder.Snapshot]
}

func openWorkerLog(dir, name string, encoder *zstd.Encoder, warn func(error)) (*workerLog, error) {
	steps, err := openLog[folder.Step](dir, "engine_"+name+".jsonl.zst", encoder, warn)
	if err != nil {
		return nil, err
	}
	snapshots, err := openLog[folder.Snapshot](dir, "kv_"+name+".jsonl", nil, warn)
	if err != nil {
		steps.close()
		return nil, err
	}
	return &workerLog{worker: folder.WorkerID(name), steps: steps, snapshots: snapshots}, nil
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

// step logs a step that starts at clock after origin.
func (l *workerLog) step(origin time.Time, clock time.Duration, step *engine.Step, status engine.Status) {
	row := folder.Step{
		Unix: units.Unix(origin.Add(clock)), Monotonic: float64(clock.Microseconds()) / 1e6, StepID: l.nextStep, Worker: l.worker,
		RunningTotal: len(status.Running), Waiting: status.Waiting, Preempted: len(step.Preempted),
		PreemptedIDs: []string{}, Requests: make([]folder.Scheduled, len(step.Work)),
	}
	l.nextStep++
	for _, r := range step.Preempted {
		row.PreemptedIDs = append(row.PreemptedIDs, r.ID)
	}
	for i, w := range step.Work {
		phase, tokens := folder.PhaseDecode, &row.DecodeTokens
		if w.Prefill {
			phase, tokens = folder.PhasePrefill, &row.PrefillTokens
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
		row.Requests[i] = folder.Scheduled{ID: w.Request.ID, Tokens: w.Tokens, Phase: phase, New: w.New, Resumed: w.Resumed}
	}
	l.steps.Add(row)
}

// takeSnapshots logs the pool, busy or idle, until ctx ends.
func (w *worker) takeSnapshots(ctx context.Context) {
	ticker := time.NewTicker(snapshotInterval)
	defer ticker.Stop()
	for {
		w.log.snapshots.Add(w.snapshot())
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

func (w *worker) snapshot() folder.Snapshot {
	w.mu.Lock()
	defer w.mu.Unlock()
	status := w.engine.Status()
	row := folder.Snapshot{
		Unix: units.Unix(w.origin.Add(w.now())), Worker: w.log.worker,
		TotalBlocks: status.Blocks, FreeBlocks: status.FreeBlocks, CachedBlocks: status.CachedBlocks,
		Running: make([]folder.Holding, len(status.Running)),
	}
	for i, r := range status.Running {
		row.Running[i] = folder.Holding{ID: r.ID, Blocks: r.Blocks()}
	}
	return row
}
