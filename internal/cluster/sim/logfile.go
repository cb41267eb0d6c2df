package sim

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/klauspost/compress/zstd"
)

const (
	flushInterval = 500 * time.Millisecond
	flushSize     = 1 << 20
	// logBacklog is about half a minute of steps at the default speed.
	logBacklog = 4096
)

// A logFile writes JSON Lines on a goroutine of its own. Each flush is a whole
// zstd frame, so that the file of a killed process has no open end.
type logFile[T any] struct {
	rows    chan T
	dropped atomic.Int64
	done    chan struct{}
}

// newLogFile takes over file. The encoder may be nil, for no compression. Warn
// hears of the first failure, after which rows are discarded.
func newLogFile[T any](name string, file io.WriteCloser, encoder *zstd.Encoder, warn func(error)) *logFile[T] {
	l := &logFile[T]{rows: make(chan T, logBacklog), done: make(chan struct{})}
	go func() {
		defer close(l.done)
		if err := errors.Join(l.write(file, encoder), file.Close()); err != nil {
			warn(fmt.Errorf("%s is incomplete: %w", name, err))
		} else if dropped := l.dropped.Load(); dropped > 0 {
			warn(fmt.Errorf("%s lacks %d rows, which came faster than they could be written", name, dropped))
		}
	}()
	return l
}

// add never blocks. The row must not change afterwards.
func (l *logFile[T]) add(row T) {
	if !offer(l.rows, row) {
		l.dropped.Add(1)
	}
}

func (l *logFile[T]) close() {
	close(l.rows)
	<-l.done
}

func (l *logFile[T]) write(file io.Writer, compressor *zstd.Encoder) error {
	var lines bytes.Buffer
	var frame []byte
	encoder := json.NewEncoder(&lines)
	ticker := time.NewTicker(flushInterval)
	defer ticker.Stop()
	for open := true; open; {
		select {
		case row, more := <-l.rows:
			if open = more; open {
				if err := encoder.Encode(row); err != nil {
					return err
				}
				if lines.Len() < flushSize {
					continue
				}
			}
		case <-ticker.C:
		}
		data := lines.Bytes()
		if compressor != nil && (len(data) > 0 || !open) { // a file without any frame is not zstd
			frame = compressor.EncodeAll(data, frame[:0])
			data = frame
		}
		if _, err := file.Write(data); err != nil {
			return err
		}
		lines.Reset()
	}
	return nil
}
