package files

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/klauspost/compress/zstd"
)

// WriteJSONLine writes a row as one line of JSON. That is a single write, so a
// process that is killed loses no row that it has handed over.
func WriteJSONLine[T any](w io.Writer, row T) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(row)
}

// flushSize is the most that a Log gathers before it writes.
const flushSize = 1 << 20

// LogOptions say how a Log writes.
type LogOptions struct {
	// Backlog is how many rows may wait for a slow disk. Further ones are dropped.
	Backlog int
	// Interval is how long rows are gathered. With 0 they are written as soon as no other waits.
	Interval time.Duration
	// Compressor, if set, makes each write a whole zstd frame, so that the file
	// of a killed process has no open end.
	Compressor *zstd.Encoder
	// OnFailure, if set, hears of the first write that fails. Later rows are discarded.
	OnFailure func(error)
}

// A Log writes JSON Lines on a goroutine of its own, so that no request waits for a disk.
type Log[T any] struct {
	rows    chan T
	dropped atomic.Int64
	done    chan error
}

// NewLog starts writing to w, which it does not close.
func NewLog[T any](w io.Writer, options LogOptions) *Log[T] {
	l := &Log[T]{rows: make(chan T, options.Backlog), done: make(chan error, 1)}
	go func() {
		err := l.write(w, options)
		if err != nil && options.OnFailure != nil {
			options.OnFailure(err)
		}
		l.done <- err
	}()
	return l
}

// Add never blocks. The row must not change afterwards.
func (l *Log[T]) Add(row T) {
	select {
	case l.rows <- row:
	default:
		l.dropped.Add(1)
	}
}

// Close waits for the rows that were added, and reports if any was lost. No Add may follow.
func (l *Log[T]) Close() error {
	close(l.rows)
	err := <-l.done
	if dropped := l.dropped.Load(); err == nil && dropped > 0 {
		return fmt.Errorf("%d rows came faster than they could be written", dropped)
	}
	return err
}

func (l *Log[T]) write(w io.Writer, options LogOptions) error {
	var lines bytes.Buffer
	var frame []byte
	tick := time.Tick(options.Interval) // never fires without an interval
	for open := true; open; {
		var row T
		select {
		case row, open = <-l.rows:
			if !open {
				break
			}
			if err := WriteJSONLine(&lines, row); err != nil {
				return err
			}
			if lines.Len() < flushSize && (tick != nil || len(l.rows) > 0) {
				continue
			}
		case <-tick:
		}
		data := lines.Bytes()
		if options.Compressor != nil && (len(data) > 0 || !open) { // a file without any frame is not zstd
			frame = options.Compressor.EncodeAll(data, frame[:0])
			data = frame
		}
		if len(data) > 0 {
			if _, err := w.Write(data); err != nil {
				return err
			}
		}
		lines.Reset()
	}
	return nil
}
