// Package record writes the traffic that passes a proxy.Tap to a recording.
//
// It stands in production traffic, so a request never waits for it or fails
// because of it: what cannot be recorded is dropped, and counted in the file.
package record

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/turnload/turnload/internal/cluster/proxy"
	"github.com/turnload/turnload/internal/load/recording"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/internal/wire"
)

const (
	// Requests that have ended wait for a slow disk up to these limits.
	maxBacklog      = 1 << 14
	maxBacklogBytes = 256 << 20
	// closeTime is how long Close waits for a disk that takes nothing.
	closeTime = 10 * time.Second
)

// Counts are what became of the requests that a Recorder has observed.
type Counts struct {
	Recorded int
	// WithoutUsage are those of Recorded that succeeded, and whose server did not count their prompt.
	WithoutUsage int
	// Dropped is by cause, a Drop constant of package recording.
	Dropped map[string]int
}

// A Recorder turns requests into rows on a goroutine of its own.
type Recorder struct {
	file    *file
	encoder *recording.Encoder
	decoder wire.Decoder
	notify  func(message string)

	backlog      chan *exchange
	backlogBytes atomic.Int64
	done         chan struct{}
	closeTime    time.Duration

	mu        sync.Mutex
	counts    Counts
	unwritten map[string]recording.Row // counts of dropped rows, by cause, that the file lacks
	notices   map[string]*rate.Sometimes
}

// Open starts adding rows to the recording at path, which need not exist.
// Notify is told of dropped rows, at most once a minute for each cause.
func Open(path string, key recording.Key, notify func(message string)) (*Recorder, error) {
	encoder := recording.NewEncoder(key)
	file, err := openFile(path, encoder.KeyID())
	if err != nil {
		return nil, err
	}
	r := &Recorder{
		file: file, encoder: encoder, notify: notify,
		backlog: make(chan *exchange, maxBacklog), done: make(chan struct{}), closeTime: closeTime,
		counts:    Counts{Dropped: make(map[string]int)},
		unwritten: make(map[string]recording.Row),
		notices:   make(map[string]*rate.Sometimes),
	}
	go r.writeRows()
	return r, nil
}

// Observe is for the field of that name in proxy.Tap.
func (r *Recorder) Observe(request proxy.Observed) proxy.Watcher {
	return &exchange{recorder: r, request: request, answer: newAnswerReader(request.API, &r.decoder), start: time.Now()}
}

// Counts returns the counts so far.
func (r *Recorder) Counts() Counts {
	r.mu.Lock()
	defer r.mu.Unlock()
	counts := r.counts
	counts.Dropped = maps.Clone(counts.Dropped)
	return counts
}

// Close writes the rows that wait. No request may end after it. It reports an
// error if any row was lost to the disk.
func (r *Recorder) Close() error {
	close(r.backlog)
	for waiting, stuck := len(r.backlog), false; !stuck; {
		select {
		case <-r.done:
			return errors.Join(r.file.Close(), r.lostToDisk(0))
		case <-time.After(r.closeTime):
			stuck = len(r.backlog) == waiting
			waiting = len(r.backlog)
		}
	}
	return r.lostToDisk(len(r.backlog) + 1)
}

func (r *Recorder) lostToDisk(waiting int) error {
	dropped := r.Counts().Dropped
	if lost := waiting + dropped[recording.DropBacklog] + dropped[recording.DropWrite]; lost > 0 {
		return fmt.Errorf("the recording is incomplete: the disk was too slow or too full for %d of its rows", lost)
	}
	return nil
}

func (r *Recorder) enqueue(x *exchange) {
	size := x.size()
	if r.backlogBytes.Add(size) <= maxBacklogBytes {
		select {
		case r.backlog <- x:
			return
		default:
		}
	}
	r.backlogBytes.Add(-size)
	r.drop(recording.DropBacklog, "requests end faster than their rows can be written")
}

func (r *Recorder) writeRows() {
	defer close(r.done)
	retries := time.Tick(time.Second)
	for open := true; open; {
		var x *exchange
		select {
		case x, open = <-r.backlog:
		case <-retries:
		}
		if r.file.shrunk() {
			r.encoder.Forget()
		}
		if x != nil {
			size := x.size()
			r.write(x)
			x.request.Release()
			r.backlogBytes.Add(-size)
		}
		r.writeDropCounts()
	}
}

func (r *Recorder) write(x *exchange) {
	row, ok := x.row(r.encoder)
	if !ok {
		r.drop(recording.DropUnreadable, "the body of a request to "+x.request.API.Route()+" was not understood")
		return
	}
	if err := r.file.writeRow(row); err != nil {
		r.encoder.Forget()
		r.drop(recording.DropWrite, err.Error())
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.counts.Recorded++
	if row.InputTokens == nil && row.Outcome == string(folder.Finished) {
		r.counts.WithoutUsage++
	}
}

func (r *Recorder) drop(cause, reason string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.counts.Dropped[cause]++
	row, pending := r.unwritten[cause]
	if !pending {
		row = recording.Row{Version: recording.Version, Start: units.Unix(time.Now()), DropCause: cause}
	}
	row.DroppedRows++
	r.unwritten[cause] = row

	if r.notices[cause] == nil {
		r.notices[cause] = &rate.Sometimes{Interval: time.Minute}
	}
	message := fmt.Sprintf("%s; requests are served, but not recorded (%d so far)", reason, r.counts.Dropped[cause])
	r.notices[cause].Do(func() { go r.notify(message) }) // standard error may be on the same disk
}

// writeDropCounts keeps what it cannot write for the next time.
func (r *Recorder) writeDropCounts() {
	r.mu.Lock()
	rows := slices.Collect(maps.Values(r.unwritten))
	r.mu.Unlock()
	for _, row := range rows {
		row.KeyID = r.encoder.KeyID()
		if r.file.writeRow(row) != nil {
			return
		}
		r.mu.Lock()
		rest := r.unwritten[row.DropCause]
		rest.DroppedRows -= row.DroppedRows
		r.unwritten[row.DropCause] = rest
		if rest.DroppedRows == 0 {
			delete(r.unwritten, row.DropCause)
		}
		r.mu.Unlock()
	}
}
