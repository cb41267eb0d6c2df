package formats

import (
	"bytes"

	"github.com/turnload/turnload/internal/workload"
)

const (
	// A list of ids is worth remembering from longList bytes on.
	longList = 256
	// maxHistories bounds their bytes. Past it all are forgotten, which costs each session one whole parse.
	maxHistories = 32 << 20
)

// histories holds the last list of ids of each session, since the next one mostly repeats it. Rows without a session count as one.
type histories struct {
	last map[historyKey]*history
	size int
}

type historyKey struct {
	scope   workload.Scope
	session string
}

// A history is a list of ids as it was written, and the prefix that it spells.
type history struct {
	text   []byte
	prefix *workload.Node
}

func (h *histories) of(scope workload.Scope, session string) *history {
	if h.last == nil || h.size > maxHistories {
		*h = histories{last: make(map[historyKey]*history)}
	}
	key := historyKey{scope, session}
	if h.last[key] == nil {
		h.last[key] = new(history)
	}
	return h.last[key]
}

// replace takes a list whose first bytes repeat the last one.
func (h *histories) replace(last *history, list []byte, repeated int, prefix *workload.Node) {
	h.size -= cap(last.text)
	last.text, last.prefix = append(last.text[:repeated], list[repeated:]...), prefix
	h.size += cap(last.text)
}

// repeatedIn returns how many leading bytes of a list are the history's, up to the last comma among them.
func (h *history) repeatedIn(list []byte) int {
	same, most := 0, min(len(list), len(h.text))
	for _, stride := range []int{1024, 64, 8, 1} {
		for same+stride <= most && bytes.Equal(list[same:same+stride], h.text[same:same+stride]) {
			same += stride
		}
	}
	return bytes.LastIndexByte(list[:same], ',') + 1
}
