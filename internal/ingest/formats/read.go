// Package formats reads traces in every format that turnload knows, and writes
// the native one. A file is cut into records, the first record tells the
// format, and that format's decoder feeds a rows.Builder.
package formats

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
	"time"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/ingest/rows"
	"github.com/turnload/turnload/internal/ingest/traffic"
	"github.com/turnload/turnload/internal/workload"
)

// Open loads a trace from a file, a folder, or standard input if path is "-".
func Open(ctx context.Context, path string, options Options) (*workload.Trace, error) {
	in := newInput(path, options)
	return in.load(ctx, func() error { return in.readPath(ctx, path) })
}

// Read loads a trace from r, and calls it name.
func Read(ctx context.Context, name string, r io.Reader, options Options) (*workload.Trace, error) {
	in := newInput(name, options)
	return in.load(ctx, func() error {
		text, err := files.NewReader(r)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		defer text.Close()
		return in.read(ctx, name, io.TeeReader(text, in.digest), in.decode)
	})
}

// An input is a trace that is being read.
type input struct {
	*rows.Builder
	options Options
	digest  hash.Hash
	maxRow  int
	// formats are those that the trace may be in. The first record chooses one, and the unit of times.
	formats []*format
	format  *format
	unit    time.Duration
	// started is set once a record has been accepted.
	started bool
	// mapped is set if Options.Map gives the format.
	mapped *format
	// logs is nil unless the trace is a recording or a log.
	logs *logs
	// fromMonday counts the native or mapped rows with that key.
	fromMonday int
	// What the notes are made of.
	timestamps timestampStyle
	keys       nameSet
	counts     map[string]int
	// spool, if set, keeps the text of native and Mooncake JSON rows.
	spool     *spool
	ids       []uint64
	histories histories
}

func newInput(name string, options Options) *input {
	b := rows.NewBuilder(name)
	b.Trace.BlockSize, b.SkipBadRows, b.Link = options.BlockSize, options.SkipBadRows, options.Link
	b.Names = cmp.Or(options.Names, flagNames())
	return &input{Builder: b, options: options, digest: sha256.New(), maxRow: maxRow, formats: newFormats(), counts: map[string]int{}}
}

// load calls read and builds the trace. A read from a pipe cannot be interrupted,
// so the work goes on a goroutine that stops at its next row once ctx has ended.
func (in *input) load(ctx context.Context, read func() error) (*workload.Trace, error) {
	if err := in.checkOptions(); err != nil {
		return nil, err
	}
	done := make(chan error, 1)
	go func() {
		err := read()
		if err == nil {
			err = in.finish()
		}
		done <- err
	}()
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case err := <-done:
		return in.Trace, err
	}
}

func (in *input) readPath(ctx context.Context, path string) error {
	if info, err := os.Stat(path); path != "-" && err == nil && info.IsDir() {
		return in.readFolder(ctx, path)
	}
	return in.readFile(ctx, path, in.digest, in.decode)
}

func (in *input) readFile(ctx context.Context, path string, digest hash.Hash, decode func(*record) error) error {
	file, err := openRecords(path)
	if err != nil {
		return err
	}
	defer file.Close()
	text := io.TeeReader(file, digest)
	if path == "-" {
		path = "stdin"
	} else if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Size() > aheadSize {
		// Unpacking and hashing take as long as parsing. A pipe is left out, since a read of it may never end.
		ahead := readAhead(text)
		defer ahead.stop()
		text = ahead
	}
	return in.read(ctx, path, text, decode)
}

// openRecords returns a file's text, or what stands for that in a database.
func openRecords(path string) (io.ReadCloser, error) {
	if isDatabase(path) {
		return openOpenCodeDatabase(path), nil
	}
	return files.Open(path)
}

func (in *input) read(ctx context.Context, name string, text io.Reader, decode func(*record) error) (rowErr error) {
	err := in.scan(&name, text, func(rec *record) bool {
		rowErr = cmp.Or(context.Cause(ctx), decode(rec))
		return rowErr == nil
	})
	if errors.Is(err, files.ErrCutOff) && in.format != nil && in.logs != nil {
		in.logs.skipDamaged(name)
	} else if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return rowErr
}

// decode adds the rows of one record: all of them, or none if it is bad.
func (in *input) decode(rec *record) error {
	if in.logs != nil && rec.object == nil && !errors.Is(rec.err, errTooManyValues) {
		in.logs.skipDamaged(rec.at.String())
		return nil
	}
	if rec.err == nil && in.format == nil {
		in.chooseFormat(rec)
	}
	if rec.err == nil {
		in.format.decoder.decode(in, rec)
	}
	switch {
	case rec.err == nil:
		if !in.Commit() {
			rec.fail(in.format.timeKey, "%w", in.errFarApart())
		}
	case errors.Is(rec.err, errMissing) && !in.started:
		rec.err = fmt.Errorf("%w; the first row was read as %s, %s", rec.err, in.format.name, in.suggestMap(rec))
	case errors.Is(rec.err, errOutOfRange):
		rec.err = fmt.Errorf("%w; check %s", rec.err, in.Names.TimeUnit)
	}
	if rec.err != nil {
		in.Rollback()
		return in.Reject(rec.at, rec.err)
	}
	in.started = true
	if in.spool != nil && rec.text != nil && in.readsNativeOrMooncake() {
		in.spool.add(rec.text)
	}
	return nil
}

func (in *input) errFarApart() error {
	return fmt.Errorf("more than 20 years from another row's; check %s", in.Names.TimeUnit)
}

func (in *input) chooseFormat(rec *record) {
	in.format = cmp.Or(in.mapped, in.formatOf(rec))
	if in.format == nil {
		rec.err = in.unknownKeys(rec)
		return
	}
	if in.format.isLog {
		in.startLog()
	}
	in.unit = cmp.Or(time.Duration(in.options.TimeUnit), in.format.unit)
	in.Trace.Format = in.format.name
	// These two say exactly how their sessions play, and 'trace cap' copies their rows.
	in.SplitOverlaps = !in.readsNativeOrMooncake()
}

func (in *input) readsNativeOrMooncake() bool {
	return in.format != nil && (in.format.name == formatNative || in.format.name == formatMooncake)
}

// finish turns the rows that were read into the trace.
func (in *input) finish() error {
	var err error
	switch {
	case in.logs != nil:
		err = in.finishLogs()
	case in.format != nil:
		err = in.finishFormat()
	}
	if err != nil {
		return err
	}
	if in.Trace.Untimed {
		in.Notef("the rows have no timestamps, so they play only at a rate or a concurrency that the run sets")
	}
	in.Trace.Digest = hex.EncodeToString(in.digest.Sum(nil))
	return in.Build()
}

func (in *input) finishFormat() error {
	if in.options.Settings != (traffic.Settings{}) {
		return fmt.Errorf("%s: %s, %s and %s are for recordings and logs, and this is a %s trace",
			in.Trace.Name, in.Names.SystemFirst, in.Names.OldReasoning, in.Names.InlineSystem, in.format.name)
	}
	// These options make another workload of the same content.
	if in.Link || in.unit != in.format.unit {
		fmt.Fprint(in.digest, in.Link, in.unit)
	}
	fmt.Fprint(in.digest, in.options.mapping())
	if err := in.SettleBlockSize(); err != nil {
		return err
	}
	if err := in.checkTimeUnit(); err != nil {
		return err
	}
	defer in.noteCounts()
	return in.format.decoder.finish(in)
}
