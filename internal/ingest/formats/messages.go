package formats

import (
	"time"

	"github.com/valyala/fastjson"

	"github.com/turnload/turnload/internal/ingest/traffic"
	"github.com/turnload/turnload/internal/wire"
)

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
