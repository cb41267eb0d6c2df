// Package record writes the traffic that passes a proxy.Tap to a recording.
//
// It stands in production traffic, so a request never waits for it or fails
// because of it: what cannot be recorded is dropped, and counted in the file.
package record

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/turnload/turnload/internal/drive/proxy"
	"github.com/turnload/turnload/internal/ingest/recording"
	"github.com/turnload/turnload/internal/wire"
)

const (
	// Requests that wait to be hashed may take as much memory as the open ones did at their peak, plus spareBytes, so
	// that all open requests can end together. Past that, they lose their bodies and may take another spareBytes.
	spareBytes = 128 << 20
	// maxRowBytes bounds the rows that wait for a slow disk. A row is some 5% of its request.
	maxRowBytes = 128 << 20
	// closeTime is how long Close waits for a disk that takes nothing.
	closeTime = 10 * time.Second
)

// A Recorder turns requests into rows on one goroutine, and writes those on another.
type Recorder struct {
	*tally
	decoder wire.Decoder

	ended     *backlog[*exchange]
	rows      *backlog[*recording.Row]
	reopen    chan struct{}
	hashed    chan struct{} // closed once all of ended is hashed
	done      chan error
	closeTime time.Duration

	openMu                   sync.Mutex
	openBytes, peakOpenBytes int64
}

// Open starts adding rows to the recording at path, which need not exist.
// Notify is told of trouble, at most once a minute for each kind.
func Open(path string, key recording.Key, notify func(message string)) (*Recorder, error) {
	encoder := recording.NewEncoder(key)
	file, err := openFile(path, encoder.KeyID())
	if err != nil {
		return nil, err
	}
	r := newRecorder(notify)
	go r.hashRequests(recording.NewEncoder(key))
	go r.writeRows(&output{path: path, file: file, encoder: encoder, tally: r.tally})
	return r, nil
}

func newRecorder(notify func(string)) *Recorder {
	return &Recorder{
		tally: newTally(notify), ended: newBacklog[*exchange](), rows: newBacklog[*recording.Row](),
		reopen: make(chan struct{}, 1), hashed: make(chan struct{}), done: make(chan error, 1), closeTime: closeTime,
	}
}

// Observe is for the field of that name in proxy.Tap.
func (r *Recorder) Observe(request proxy.Observed) proxy.Watcher {
	if request.API == nil {
		r.drop(recording.DropUnreadable, "a request to generate is in none of the four APIs that can be recorded")
		return nil
	}
	e := &exchange{recorder: r, request: request, answer: newAnswerReader(request.API, &r.decoder), start: time.Now()}
	r.countOpen(e.bodySize())
	return e
}

// countOpen adds to the size of the open requests' bodies, and returns the most that it has been.
func (r *Recorder) countOpen(bytes int64) int64 {
	r.openMu.Lock()
	defer r.openMu.Unlock()
	r.openBytes += bytes
	r.peakOpenBytes = max(r.peakOpenBytes, r.openBytes)
	return r.peakOpenBytes
}

// Reopen moves on to the file that is at the recording's path now. Without it, that takes up to a second.
func (r *Recorder) Reopen() {
	select {
	case r.reopen <- struct{}{}:
	default:
	}
}

// Close writes the rows that wait. No request may end after it. It reports an
// error if any row was lost to the disk or for lack of CPU.
func (r *Recorder) Close() error {
	close(r.ended.items)
	<-r.hashed
	close(r.rows.items)
	for waiting, stuck := len(r.rows.items), false; !stuck; {
		select {
		case err := <-r.done:
			return errors.Join(err, r.incomplete(0))
		case <-time.After(r.closeTime):
			stuck = len(r.rows.items) == waiting
			waiting = len(r.rows.items)
		}
	}
	return r.incomplete(len(r.rows.items) + 1)
}

func (r *Recorder) incomplete(waiting int) (err error) {
	dropped := r.Counts().Dropped
	if lost := waiting + dropped[recording.DropBacklog] + dropped[recording.DropWrite]; lost > 0 {
		err = fmt.Errorf("the recording is incomplete: the disk was too slow or too full for %d of its rows", lost)
	}
	if lost := dropped[recording.DropCPU]; lost > 0 {
		err = errors.Join(err, fmt.Errorf("the recording is incomplete: the recorder had too little CPU for %d of its rows", lost))
	}
	return err
}

// enqueue takes an exchange that has ended.
func (r *Recorder) enqueue(e *exchange) {
	limit := r.countOpen(-e.bodySize()) + spareBytes
	e.shrinkBody()
	if r.ended.offer(e, e.size(), limit) {
		return
	}
	e.releaseBody(errBehind)
	if !r.ended.offer(e, e.size(), limit+spareBytes) {
		r.drop(recording.DropCPU, errBehind.Error())
	}
}

func (r *Recorder) hashRequests(encoder *recording.Encoder) {
	defer close(r.hashed)
	for taken := range r.ended.items {
		r.hash(taken.item, encoder)
		r.ended.done(taken)
	}
}

func (r *Recorder) hash(e *exchange, encoder *recording.Encoder) {
	row, promptErr := e.row(encoder)
	e.releaseBody(nil)
	switch {
	case row == nil && errors.Is(promptErr, errBehind):
		r.drop(recording.DropCPU, promptErr.Error())
		return
	case row == nil:
		r.drop(recording.DropUnreadable, promptErr.Error())
		return
	case promptErr != nil:
		r.notice(promptErr.Error(), promptErr.Error()+"; it is recorded by its usage only")
	}
	if !r.rows.offer(row, rowSize(row), maxRowBytes) {
		r.drop(recording.DropBacklog, "the disk takes rows more slowly than requests end")
	}
}

func (r *Recorder) writeRows(out *output) {
	write := func(row recording.Row) error {
		row.KeyID, row.ID = out.file.keyID, recording.Hash(rand.Uint64()|1)
		return out.write(row)
	}
	ticks := time.Tick(time.Second)
	for open := true; open; {
		var taken sized[*recording.Row]
		select {
		case taken, open = <-r.rows.items:
		case <-ticks:
		case <-r.reopen:
		}
		if taken.item == nil {
			_ = out.follow() // the next row reports it
		} else if err := write(*taken.item); err != nil {
			r.drop(recording.DropWrite, err.Error())
		} else {
			r.recorded(taken.item)
		}
		r.rows.done(taken)
		r.writeDropCounts(write)
	}
	r.done <- out.file.Close()
}
