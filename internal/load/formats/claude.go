package formats

import (
	"bytes"
	"slices"
	"time"

	"github.com/turnload/turnload/internal/load/traffic"
	"github.com/turnload/turnload/internal/load/workload"
)

// A claudeCode decodes the transcripts in ~/.claude/projects. A request is the
// assistant rows, one for each block of its reply, that have one message id.
type claudeCode struct {
	// calls spans all files, since a fork copies its history into a new one.
	calls  map[traffic.Name]*traffic.Call
	copies int

	file *string
	// times holds when each row of the file was written, by its uuid.
	times  map[traffic.Name]time.Duration
	agents map[traffic.Name]*claudeAgent
}

// A claudeAgent is where one agent stands in a file.
type claudeAgent struct {
	last      *traffic.Call
	compacted bool
}

func isClaudeCode(rec *record) bool {
	return hasExactly("type")(rec) && slices.ContainsFunc([]string{"parentUuid", "leafUuid", "sessionId", "snapshot"},
		func(key string) bool { return hasExactly(key)(rec) })
}

func newClaudeCode() decoder { return &claudeCode{calls: map[traffic.Name]*traffic.Call{}} }

func (d *claudeCode) finish(in *input) error {
	in.NoteCount(d.copies, "requests that several files hold, as after a fork, and that count once")
	return nil
}

func (d *claudeCode) decode(in *input, rec *record) {
	if d.file != rec.at.File {
		d.file, d.times, d.agents = rec.at.File, map[traffic.Name]time.Duration{}, map[traffic.Name]*claudeAgent{}
	}
	uuid := traffic.NameOf(rec.str("uuid"))
	if _, repeated := d.times[uuid]; repeated || uuid == 0 || !rec.has("timestamp") {
		return
	}
	at := rec.instant("timestamp", time.Second)
	d.times[uuid] = at

	session, parent := claudeSession(rec)
	if d.agents[session] == nil {
		d.agents[session] = new(claudeAgent)
	}
	switch string(rec.str("type")) {
	case "system":
		if string(rec.str("subtype")) == "compact_boundary" {
			d.agents[session].compacted = true
		}
	case "user":
		result := rec.lookup("toolUseResult")
		if id := result.GetStringBytes("agentId"); id != nil {
			async := result.GetBool("isAsync") || string(result.GetStringBytes("status")) == "async_launched"
			in.logs.Launched(claudeSubagent(rec, id), traffic.Launch{Parent: session, Async: async})
		}
	case "assistant":
		start, known := d.times[traffic.NameOf(rec.str("parentUuid"))]
		if !known || start > at || start < at-time.Hour {
			start = at
		}
		rec.within("message", func() { d.block(in, rec, session, parent, start, at) })
	}
}

// claudeSession returns the agent that wrote a row, and its parent if it is a subagent.
func claudeSession(rec *record) (session, parent traffic.Name) {
	main, agent := traffic.NameOf(rec.str("sessionId")), rec.str("agentId")
	// The request for a summary has a file of its own, but is a turn of its session.
	if !rec.lookup("isSidechain").GetBool() || bytes.HasPrefix(agent, []byte("acompact-")) {
		return main, 0
	}
	return claudeSubagent(rec, agent), main
}

func claudeSubagent(rec *record, id []byte) traffic.Name {
	return traffic.NameOf(slices.Concat(rec.str("sessionId"), []byte("/"), id))
}

// block reads one block of a reply, which ended at end. If it is the first, its request began at start.
func (d *claudeCode) block(in *input, rec *record, session, parent traffic.Name, start, end time.Duration) {
	id := traffic.NameOf(rec.str("id"))
	if string(rec.str("model")) == "<synthetic>" || rec.lookup("usage").GetObject() == nil {
		return
	}
	var input, cached, output int
	rec.within("usage", func() {
		cached, output = rec.reported("cache_read_input_tokens"), rec.reported("output_tokens")
		input = max(0, rec.reported("input_tokens")) + max(0, rec.reported("cache_creation_input_tokens")) + max(0, cached)
	})
	if input > workload.MaxTokens {
		rec.fail("usage", "%d input tokens are above the limit of 16,777,216", input)
	}
	if rec.err != nil {
		return
	}
	agent, c := d.agents[session], d.calls[id]
	if c == nil || id == 0 {
		c = in.logs.Add(rec.at)
		c.Start, c.Input, c.Session, c.ParentSession = start, 0, session, parent
		c.Model, c.NewContext, c.PartialOutput = in.model(rec.str("model")), agent.compacted, true
		if agent.last != nil && agent.last.Session != session {
			c.Previous = agent.last
		}
		d.calls[id] = c
	}
	copied := c.At.File != rec.at.File
	if agent.last != c {
		agent.last, agent.compacted = c, false
		if copied {
			d.copies++
		}
	}
	if copied {
		return
	}
	c.Service = max(c.Service, between(c.Start, end))
	c.Input, c.Cached, c.Output = max(c.Input, input), max(c.Cached, cached), max(c.Output, output)
	c.PartialOutput = c.PartialOutput && rec.str("stop_reason") == nil
	for _, block := range rec.lookup("content").GetArray() {
		c.OutputBytes += len(block.GetStringBytes("text")) + len(block.GetStringBytes("thinking"))
		if arguments := block.Get("input"); arguments != nil {
			rec.scratch = arguments.MarshalTo(rec.scratch[:0])
			c.OutputBytes += len(rec.scratch)
		}
	}
}
