package virtual

import (
	"bufio"
	"cmp"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"

	"github.com/turnload/turnload/internal/drive/sim"
	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/schema"
)

// logs are a cluster's files. Virtual time can wait for a disk, so no row is dropped.
type logs struct {
	breakdown io.Writer // nil for none
	closers   []func() error
	err       error // the first
}

// A workerLog is one engine's step log and KV snapshots.
type workerLog struct {
	rows             sim.Rows
	steps, snapshots io.Writer
}

func (c *Cluster) openLogs() error {
	l, dir := &c.logs, c.options.Dir
	if dir == "" {
		return nil
	}
	l.breakdown = l.create(dir, folder.BreakdownFile)
	if !c.options.FullLogs {
		return l.err
	}
	workers := slices.Concat(c.ranks...)
	for i, w := range workers {
		rows := sim.Rows{Worker: schema.WorkerID(c.config.Simulator.EngineName(i)), Origin: c.origin}
		w.log = &workerLog{rows, l.create(dir, rows.StepFile()), l.create(dir, rows.SnapshotFile())}
	}
	c.every(sim.SnapshotInterval, func() {
		for _, w := range workers {
			write(l, w.log.snapshots, w.log.rows.Snapshot(c.now(), w.engine.Status()))
		}
	})
	return l.err
}

func (l *logs) create(dir, name string) io.Writer {
	file, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		l.err = cmp.Or(l.err, err)
		return io.Discard
	}
	if !strings.HasSuffix(name, ".zst") {
		buffer := bufio.NewWriterSize(file, 1<<16)
		l.closers = append(l.closers, buffer.Flush, file.Close)
		return buffer
	}
	encoder, _ := zstd.NewWriter(file, // the options are valid
		zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<18), zstd.WithZeroFrames(true))
	l.closers = append(l.closers, encoder.Close, file.Close)
	return encoder
}

func (l *logs) close() error {
	for _, closer := range l.closers {
		l.err = cmp.Or(l.err, closer())
	}
	return l.err
}

func write[T any](l *logs, w io.Writer, row T) {
	if l.err == nil {
		l.err = files.WriteJSONLine(w, row)
	}
}

func (c *Cluster) logRouting(row *schema.BreakdownRow) {
	if !c.options.FullLogs {
		row.Candidates = []schema.Candidate{}
	}
	if c.logs.breakdown != nil {
		write(&c.logs, c.logs.breakdown, row)
	}
}

func (l *workerLog) step(w *simEngine, step *engine.Step) {
	if len(step.Work)+len(step.Preempted) > 0 {
		write(&w.cluster.logs, l.steps, l.rows.Step(step, w.engine.Status()))
	}
}
