package formats

import (
	"fmt"
	"time"

	"github.com/turnload/turnload/internal/load/rows"
	"github.com/turnload/turnload/internal/load/workload"
)

// A mooncake decodes Mooncake's rows, and AIPerf's dialect of them, which adds sessions.
type mooncake struct {
	lastTurns map[string]lastTurn
	// increments holds the rows whose input is only what the turn adds.
	increments map[*rows.Row]bool
}

func newMooncake() decoder {
	return &mooncake{lastTurns: map[string]lastTurn{}, increments: map[*rows.Row]bool{}}
}

// A lastTurn is what an AIPerf session's next row builds on.
type lastTurn struct {
	start time.Duration
	// firstID opens the session's last whole prompt, if that is hashed.
	firstID uint64
	hashed  bool
}

func (d *mooncake) decode(in *input, rec *record) {
	if rec.has("chat_id") {
		rec.fail("chat_id", "makes this a native row, but the first row has none and was read as Mooncake's")
	}
	r := in.Add(rec.at)
	r.Input, r.Output = rec.count("input_length"), rec.count("output_length")
	in.stateBlockSize(rec, "block_size")
	r.Session = rec.id("session_id")
	if r.Session != "" {
		d.turn(in, rec, r)
		return
	}
	r.Standalone, r.Start = true, rec.instant("timestamp", in.unit)
	in.setPrefix(r, rec, "hash_ids", workload.Global)
}

func (d *mooncake) turn(in *input, rec *record, r *rows.Row) {
	last, later := d.lastTurns[r.Session]
	r.Think = rec.duration("delay", in.unit)
	if rec.has("timestamp") {
		r.Start = rec.instant("timestamp", in.unit)
	} else {
		// No reply time is recorded, so starts are laid out as if replies were instant.
		r.Think = max(0, r.Think)
		r.Start = last.start + r.Think
	}
	ids := in.hashIDs(rec, "hash_ids")
	if rec.err != nil {
		return
	}
	repeats := last.hashed && len(ids) > 0 && ids[0] == last.firstID
	r.Blocks = len(ids)
	if later && r.Think != workload.Unknown && !repeats {
		d.increments[r] = true
	} else {
		r.Prefix = in.Tree.Insert(workload.Global, nil, ids)
		last.hashed = len(ids) > 0
		if last.hashed {
			last.firstID = ids[0]
		}
	}
	last.start = min(r.Start, maxClock)
	d.lastTurns[r.Session] = last
}

// historyIDs is where made-up hash ids start: above a counter's, and exact in a float64.
const historyIDs = 1 << 52

// finish makes whole prompts of increments. An increment follows a reply,
// so its own ids are out of step with the prompt's blocks, and can match no
// other session's. The prompt keeps the last one's whole blocks and gets new ids after them.
func (d *mooncake) finish(in *input) error {
	if len(d.lastTurns) == 0 {
		return nil
	}
	in.Trace.Format = formatAIPerf
	size, increments := in.Trace.BlockSize, 0
	previous := map[string]*rows.Row{}
	err := in.Check(func(r *rows.Row) error {
		if last := previous[r.Session]; d.increments[r] && last != nil {
			r.Input += last.Input + last.Output
			if r.Input > workload.MaxTokens {
				return fmt.Errorf("input_length: with its history the prompt has %d tokens, above the limit of 16,777,216", r.Input)
			}
			if last.Prefix != nil {
				r.Prefix = in.Extend(in.Tree.Truncate(last.Prefix, last.Input/size), (r.Input+size-1)/size, historyIDs)
			}
			increments++
		}
		previous[r.Session] = r
		return nil
	})
	in.NoteCount(increments, "rows read as increments, with earlier messages and replies put before them")
	return err
}
