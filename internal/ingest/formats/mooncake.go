package formats

import (
	"cmp"
	"fmt"
	"time"

	"github.com/valyala/fastjson"

	"github.com/turnload/turnload/internal/ingest/rows"
	"github.com/turnload/turnload/internal/ingest/traffic"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/workload"
)

// A mooncake decodes Mooncake's rows, and the dialects that add sessions:
// AIPerf's, and Dynamo's agentic rows.
type mooncake struct {
	// The first row says which of its names each of these keys goes by.
	timeKey, inputKey, outputKey string

	lastTurns map[string]lastTurn
	// increments holds the rows whose input is only what the turn adds.
	increments   map[*rows.Row]bool
	dependencies dependencies
}

// isMooncake also takes the other names that Dynamo's mocker reads. Many a log
// has an input_tokens, so that alone is not enough.
func isMooncake(rec *record) bool {
	return rec.firstKey("input_length", "output_length") != "" && !isAIPerfMessages(rec) ||
		rec.lookup("input_tokens") != nil && rec.firstKey("hash_ids", "created_time") != ""
}

func newMooncake() decoder {
	return &mooncake{
		lastTurns: map[string]lastTurn{}, increments: map[*rows.Row]bool{},
		dependencies: dependencies{map[string]*rows.Row{}, map[*rows.Row]wait{}},
	}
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
	if len(in.Rows) == 0 {
		d.timeKey = cmp.Or(rec.firstKey("timestamp", "created_time"), "timestamp")
		d.inputKey = cmp.Or(rec.firstKey("input_length", "input_tokens"), "input_length")
		d.outputKey = cmp.Or(rec.firstKey("output_length", "output_tokens"), "output_length")
		in.Trace.Untimed = !rec.has(d.timeKey) && !rec.has("session_id")
	}
	in.collectKeys(rec)
	r := in.Add(rec.at)
	r.Input, r.Output, r.Session = rec.count(d.inputKey), rec.count(d.outputKey), rec.id("session_id")
	timed := rec.has(d.timeKey)
	if timed {
		r.Start = in.timestamp(rec, d.timeKey)
	}
	if timed && in.Trace.Untimed {
		rec.fail(d.timeKey, "given here, but not in the first row")
	}
	r.Service = rec.duration("service_time", in.unit)
	in.stateBlockSize(rec, "block_size")
	waits := d.dependencies.decode(in, rec, r, timed)
	if r.Session != "" && !waits {
		d.turn(in, rec, r, timed)
		return
	}
	if !timed && !waits && !in.Trace.Untimed {
		rec.required(d.timeKey)
	}
	in.setPrefix(r, rec, "hash_ids", workload.Global)
}

// delay returns the wait before a row, or workload.Unknown.
func delay(in *input, rec *record) time.Duration {
	if rec.has("delay_ms") {
		return rec.duration("delay_ms", time.Millisecond)
	}
	return rec.duration("delay", cmp.Or(time.Duration(in.options.TimeUnit), time.Millisecond))
}

// turn reads the rest of a row of an AIPerf session.
func (d *mooncake) turn(in *input, rec *record, r *rows.Row, timed bool) {
	last, later := d.lastTurns[r.Session]
	r.Think = delay(in, rec)
	if !timed {
		// No reply time is recorded, so starts are laid out as if replies were instant.
		r.Think = max(0, r.Think)
		r.Start = last.start + r.Think
	}
	if !timed && !later {
		in.counts["sessions without a timestamp, which start at once"]++
	}
	ids := in.hashIDs(rec, "hash_ids")
	if rec.err != nil {
		return
	}
	repeats := last.hashed && len(ids) > 0 && ids[0] == last.firstID
	r.Blocks = len(ids)
	// Only Dynamo reads delay_ms, and its rows are whole prompts.
	if later && r.Think != workload.Unknown && !repeats && !rec.has("delay_ms") {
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

func (d *mooncake) finish(in *input) error {
	in.noteUnreadKeys([]string{
		d.timeKey, d.inputKey, d.outputKey, "hash_ids", "block_size", "session_id", "service_time",
		"delay", "delay_ms", "request_id", "wait_for", "branches", "tool_wait_ms",
	})
	if err := d.addHistory(in); err != nil {
		return err
	}
	return d.dependencies.resolve(in)
}

// addHistory makes whole prompts of increments. An increment follows a reply,
// so its own ids are not aligned with the prompt's blocks, and can match no
// other session's. The prompt keeps the last one's whole blocks and gets new ids after them.
func (d *mooncake) addHistory(in *input) error {
	if len(d.lastTurns) == 0 {
		return nil
	}
	in.Trace.Format = "aiperf"
	size := in.Trace.BlockSize
	previous := map[string]*rows.Row{}
	return in.Check(func(r *rows.Row) error {
		if last := previous[r.Session]; d.increments[r] && last != nil {
			r.Input += last.Input + last.Output
			if r.Input > workload.MaxTokens {
				return fmt.Errorf("input_length: with its history the prompt has %d tokens, above the limit of 16,777,216", r.Input)
			}
			if last.Prefix != nil {
				r.Prefix = in.Extend(in.Tree.Truncate(last.Prefix, last.Input/size), (r.Input+size-1)/size, historyIDs)
			}
			in.counts["rows read as increments, with earlier messages and replies put before them"]++
		}
		previous[r.Session] = r
		return nil
	})
}

// An aiperfMessages decodes the Mooncake rows in which AIPerf takes a whole
// chat request, as messages and tools, in place of input_length and hash_ids.
type aiperfMessages struct {
	lastStarts map[traffic.Name]time.Duration
	timed      bool
}

func isAIPerfMessages(rec *record) bool {
	return rec.lookup("messages").GetArray() != nil && rec.lookup("output_length") != nil && rec.lookup("input_length") == nil
}

func (d *aiperfMessages) decode(in *input, rec *record) {
	c := in.logs.Add(rec.at)
	c.Output, c.Session, c.Think = rec.count("output_length"), traffic.NameOf(rec.scalar("session_id")), delay(in, rec)
	if rec.has("timestamp") {
		c.Start, d.timed = in.timestamp(rec, "timestamp"), true
	} else {
		c.Think = max(0, c.Think)
		c.Start = d.lastStarts[c.Session] + c.Think
	}
	prompt := conversation("chat", map[string]*fastjson.Value{"messages": rec.lookup("messages"), "tools": rec.lookup("tools")})
	if prompt == nil {
		rec.fail("messages", "want the messages of a chat request")
	}
	if rec.err == nil {
		d.lastStarts[c.Session] = min(c.Start, maxClock)
		in.logs.SetText(c, prompt, wire.Message{})
	}
}

func (d *aiperfMessages) finish(in *input) error {
	_, sessionless := d.lastStarts[0]
	in.Trace.Untimed = !d.timed && sessionless
	return nil
}
