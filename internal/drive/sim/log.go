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

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/schema"
)

const (
	flushInterval = 500 * time.Millisecond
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
	rows      Rows
	steps     logFile[schema.Step]
	snapshots logFile[schema.Snapshot]
}

func openWorkerLog(dir string, rows Rows, encoder *zstd.Encoder, warn func(error)) (*workerLog, error) {
	steps, err := openLog[schema.Step](dir, rows.StepFile(), encoder, warn)
	if err != nil {
		return nil, err
	}
	snapshots, err := openLog[schema.Snapshot](dir, rows.SnapshotFile(), nil, warn)
	if err != nil {
		steps.close()
		return nil, err
	}
	return &workerLog{rows: rows, steps: steps, snapshots: snapshots}, nil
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

// takeSnapshots logs the pool, busy or idle, until ctx ends.
func (w *simEngine) takeSnapshots(ctx context.Context) {
	ticker := time.NewTicker(SnapshotInterval)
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

func (w *simEngine) snapshot() schema.Snapshot {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.log.rows.Snapshot(w.now(), w.engine.Status())
}
