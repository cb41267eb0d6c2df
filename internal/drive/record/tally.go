package record

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/turnload/turnload/internal/ingest/recording"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/units"
)

// Counts are what became of the requests that a Recorder has observed.
type Counts struct {
	Recorded int
	// WithoutUsage counts the recorded successes for which the server gave no prompt count.
	WithoutUsage int
	// WithoutPrompt counts the recorded requests of which only the usage is known.
	WithoutPrompt int
	// Dropped is by cause, a Drop constant of package recording.
	Dropped map[string]int
}

// A tally keeps the Counts, and tells of trouble. It is safe for concurrent use.
type tally struct {
	notify func(message string)

	mu        sync.Mutex
	counts    Counts
	unwritten map[string]recording.Row // counts of dropped rows, by cause, that the file lacks
	notices   map[string]*rate.Sometimes
}

func newTally(notify func(string)) *tally {
	return &tally{
		notify: notify, counts: Counts{Dropped: make(map[string]int)},
		unwritten: make(map[string]recording.Row), notices: make(map[string]*rate.Sometimes),
	}
}

// Counts returns the counts so far.
func (t *tally) Counts() Counts {
	t.mu.Lock()
	defer t.mu.Unlock()
	counts := t.counts
	counts.Dropped = maps.Clone(counts.Dropped)
	return counts
}

func (t *tally) recorded(row *recording.Row) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts.Recorded++
	if row.InputTokens == nil && row.Outcome == string(schema.Finished) {
		t.counts.WithoutUsage++
	}
	if row.InputTokens != nil && len(row.Parts) == 0 && row.PreviousResponse == 0 && row.Conversation == 0 {
		t.counts.WithoutPrompt++
	}
}

func (t *tally) drop(cause, reason string) {
	t.mu.Lock()
	t.counts.Dropped[cause]++
	row, pending := t.unwritten[cause]
	if !pending {
		row = recording.Row{Version: recording.Version, Start: units.Unix(time.Now()), DropCause: cause}
	}
	row.DroppedRows++
	t.unwritten[cause] = row
	count := t.counts.Dropped[cause]
	t.mu.Unlock()
	t.notice(cause, fmt.Sprintf("%s; requests are served, but not recorded (%d so far)", reason, count))
}

// notice passes on at most one message a minute for each topic.
func (t *tally) notice(topic, message string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.notices[topic] == nil {
		t.notices[topic] = &rate.Sometimes{Interval: time.Minute}
	}
	t.notices[topic].Do(func() { go t.notify(message) }) // standard error may be on the same disk
}

// writeDropCounts keeps what it cannot write for the next time.
func (t *tally) writeDropCounts(write func(recording.Row) error) {
	t.mu.Lock()
	rows := slices.Collect(maps.Values(t.unwritten))
	t.mu.Unlock()
	for _, row := range rows {
		if write(row) != nil {
			return
		}
		t.mu.Lock()
		rest := t.unwritten[row.DropCause]
		rest.DroppedRows -= row.DroppedRows
		t.unwritten[row.DropCause] = rest
		if rest.DroppedRows == 0 {
			delete(t.unwritten, row.DropCause)
		}
		t.mu.Unlock()
	}
}
