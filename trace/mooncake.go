package trace

import (
	"fmt"
	"time"

	"github.com/turnload/turnload/internal/load/workload"
)

// A lastTurn is what an AIPerf session's next row builds on.
type lastTurn struct {
	start time.Duration
	// firstID opens the session's last whole prompt, if that is hashed.
	firstID uint64
	hashed  bool
}

// decodeMooncake reads a Mooncake row, or one of AIPerf's dialect, which adds sessions.
func (l *loader) decodeMooncake(rec *record) {
	if rec.has("chat_id") {
		rec.fail("chat_id", "makes this a native row, but the first row has none and was read as Mooncake's")
	}
	r := l.add(rec.at)
	r.input, r.output = rec.count("input_length"), rec.count("output_length")
	l.stateBlockSize(rec, "block_size")
	if r.session = rec.id("session_id"); r.session != "" {
		l.decodeAIPerf(rec, r)
		return
	}
	r.standalone, r.start = true, rec.instant("timestamp", l.unit())
	l.setPrefix(r, rec, "hash_ids", workload.Global)
}

func (l *loader) decodeAIPerf(rec *record, r *row) {
	last, later := l.lastTurn[r.session]
	r.think = rec.duration("delay", l.unit())
	if rec.has("timestamp") {
		r.start = rec.instant("timestamp", l.unit())
	} else {
		// No reply time is recorded, so starts are laid out as if replies were instant.
		r.think = max(0, r.think)
		r.start = last.start + r.think
	}
	ids := l.hashIDs(rec, "hash_ids")
	if rec.err != nil {
		return
	}
	repeats := last.hashed && len(ids) > 0 && ids[0] == last.firstID
	r.blocks, r.increment = len(ids), later && r.think != workload.Unknown && !repeats
	if !r.increment {
		r.prefix = l.tree.Insert(workload.Global, nil, ids)
		if last.hashed = len(ids) > 0; last.hashed {
			last.firstID = ids[0]
		}
	}
	last.start = min(r.start, maxClock)
	l.lastTurn[r.session] = last
}

// historyIDs is where made-up hash ids start: above a counter's, and exact in a float64.
const historyIDs = 1 << 52

// addHistory makes whole prompts of increments. An increment follows a reply,
// so its own ids are out of step with the prompt's blocks, and can match no
// other session's. The prompt keeps the last one's whole blocks and gets new ids after them.
func (l *loader) addHistory() error {
	if len(l.lastTurn) == 0 {
		return nil
	}
	size, increments := l.trace.BlockSize, 0
	previous := map[string]*row{}
	err := l.rejectRows(func(r *row) error {
		if last := previous[r.session]; r.increment && last != nil {
			if r.input += last.input + last.output; r.input > workload.MaxTokens {
				return fmt.Errorf("input_length: with its history the prompt has %d tokens, above the limit of 16,777,216", r.input)
			}
			if last.prefix != nil {
				r.prefix = l.extend(l.tree.Truncate(last.prefix, last.input/size), blocking{size, true}.blocks(r.input), historyIDs)
			}
			increments++
		}
		previous[r.session] = r
		return nil
	})
	l.note(increments, "rows read as increments, with earlier messages and replies put before them")
	return err
}
