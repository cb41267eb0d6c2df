// Package logs writes the log files of a simulated cluster, in real or in virtual time.
package logs

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/schema"
)

const (
	flushInterval = 500 * time.Millisecond
	// backlog is about half a minute of steps at the default speed.
	backlog = 4096
)

// A Folder creates logs, and keeps the first error. The caller must Close it.
type Folder struct {
	Dir string
	// Warn is set for logs in real time, which must not hold up a step. Rows are then
	// written in the background, and Warn hears if some are lost. Virtual time can wait for a disk.
	Warn func(error)

	shared  *zstd.Encoder // of the logs in real time
	closers []func() error
	err     error
}

// Err returns the first error so far.
func (f *Folder) Err() error { return f.err }

// Close finishes every log, and returns the first error.
func (f *Folder) Close() error {
	for _, closer := range slices.Backward(f.closers) {
		f.err = cmp.Or(f.err, closer())
	}
	return f.err
}

// Attach has a worker log its steps and KV snapshots.
func (f *Folder) Attach(w *worker.Worker) {
	w.OnStep = Open[schema.Step](f, "engine_"+string(w.ID)+".jsonl.zst")
	w.OnSnapshot = Open[schema.Snapshot](f, "kv_"+string(w.ID)+".jsonl")
}

// Create creates a file, which must not exist. After an error, what is written to it is discarded.
func (f *Folder) Create(name string) io.Writer {
	f.err = cmp.Or(f.err, os.MkdirAll(f.Dir, 0o777))
	if f.err != nil {
		return io.Discard
	}
	file, err := os.OpenFile(filepath.Join(f.Dir, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrExist) {
		err = fmt.Errorf("%w; choose a folder that holds no logs yet", err)
	}
	if f.err = err; err != nil {
		return io.Discard
	}
	f.closers = append(f.closers, file.Close)
	return file
}

// Open creates a log of JSON Lines, which is compressed if its name ends in .zst. It returns the function that adds a row.
func Open[T any](f *Folder, name string) func(T) {
	file, compressed := f.Create(name), strings.HasSuffix(name, ".zst")
	if f.Warn != nil {
		return openInBackground[T](f, file, name, compressed)
	}
	if compressed {
		encoder := newEncoder(file, zstd.WithWindowSize(1<<18), zstd.WithZeroFrames(true))
		file, f.closers = encoder, append(f.closers, encoder.Close)
	} else {
		buffer := bufio.NewWriterSize(file, 1<<16)
		file, f.closers = buffer, append(f.closers, buffer.Flush)
	}
	return func(row T) {
		if f.err == nil {
			f.err = files.WriteJSONLine(file, row)
		}
	}
}

func openInBackground[T any](f *Folder, file io.Writer, name string, compressed bool) func(T) {
	var once sync.Once
	options := files.LogOptions{Backlog: backlog, Interval: flushInterval, OnFailure: func(err error) {
		once.Do(func() { f.Warn(fmt.Errorf("%s is incomplete: %w", filepath.Join(f.Dir, name), err)) })
	}}
	if compressed {
		if f.shared == nil {
			f.shared = newEncoder(nil, zstd.WithWindowSize(1<<20))
		}
		options.Compressor = f.shared
	}
	log := files.NewLog[T](file, options)
	f.closers = append(f.closers, func() error {
		if err := log.Close(); err != nil {
			options.OnFailure(err)
		}
		return nil
	})
	return log.Add
}

func newEncoder(w io.Writer, options ...zstd.EOption) *zstd.Encoder {
	encoder, _ := zstd.NewWriter(w, append(options, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))...) // the options are valid
	return encoder
}
