package formats

import (
	"maps"
	"slices"
	"strings"

	"github.com/valyala/fastjson"
)

// What more than one format counts.
const (
	countedRepeats = "requests that the log holds more than once, and that count once"
	countedCopies  = "requests that the log holds more than once, as after a fork, and that count once"
	countedFailed  = "skipped requests that failed"
	countedNoUsage = "skipped replies whose usage is missing or 0"
)

// noteCounts makes notes of in.counts, which holds how often each thing happened. They
// are sorted, so that they do not depend on the order of the rows.
func (in *input) noteCounts() {
	for _, what := range slices.Sorted(maps.Keys(in.counts)) {
		in.NoteCount(in.counts[what], what)
	}
}

// A nameSet holds the first few distinct names that a trace uses, in order.
type nameSet []string

func (set *nameSet) add(name []byte) {
	// This runs for every key of every row, and the comparison copies nothing.
	known := slices.ContainsFunc(*set, func(other string) bool { return other == string(name) })
	if !known && len(name) > 0 && len(*set) < maxKeysListed {
		*set = append(*set, string(name))
	}
}

// collectKeys remembers a record's keys, for noteUnreadKeys.
func (in *input) collectKeys(rec *record) {
	rec.object.Visit(func(key []byte, _ *fastjson.Value) { in.keys.add(key) })
}

// noteUnreadKeys lists the keys that were seen and are not among those read.
// Some, such as a model or a priority, would have changed the request.
func (in *input) noteUnreadKeys(read []string) {
	unread := slices.DeleteFunc(in.keys, func(seen string) bool {
		return slices.ContainsFunc(read, func(key string) bool { return sameKey([]byte(seen), key) })
	})
	if len(unread) > 0 {
		in.Notef("keys that are not played: %.300q", strings.Join(unread, ", "))
	}
}
