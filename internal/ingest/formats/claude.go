package formats

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/turnload/turnload/internal/ingest/rows"
	"github.com/turnload/turnload/internal/ingest/traffic"
	"github.com/turnload/turnload/internal/workload"
)

// A claudeCode decodes the transcripts in ~/.claude/projects. It gathers a
// file's rows, joins them into replies, and once all files are read makes
// requests of the replies that are no copies.
type claudeCode struct {
	// rows are those of the file that is being read.
	rows        []claudeRow
	transcripts []*claudeTranscript
	// launches holds what the parents say of their subagents.
	launches map[traffic.Name]claudeLaunch
	// failed holds the uuids of the rows that report an API error.
	failed map[traffic.Name]bool
}

// A claudeRow holds the fields of a row that matter here.
type claudeRow struct {
	at               rows.Position
	time             time.Duration
	uuid, parentUUID traffic.Name
	agent            claudeAgent
	// isInput marks a user's message or a tool's result, and isBoundary a compaction.
	isInput, isBoundary bool
	author              claudeAuthor
	// forked marks a row that says that it was copied from another session.
	forked bool
	// block is nil unless the row holds a part of a reply.
	block *claudeBlock
}

// A claudeAgent is the writer of a row.
type claudeAgent struct {
	session traffic.Name
	// parent and agentID are 0 for a main agent. A fork keeps an agentID, but not a session.
	parent, agentID traffic.Name
	source          claudeSource
	// summarizes marks the writer of a compaction's summary, and aside one that makes a side call.
	summarizes, aside bool
}

// A claudeSource is where in a transcript rows are found. A higher one may repeat the requests of a lower.
type claudeSource int

const (
	inMainChain claudeSource = iota
	inSidechain
	// inProgress is what a parent logs of its subagent: the tool calls in progress rows, and the last reply in the result.
	inProgress
)

type claudeLaunch struct {
	subagent claudeAgent
	async    bool
}

// A claudeBlock is an assistant row's message, or several of them joined.
type claudeBlock struct {
	messageID, requestID traffic.Name
	// longID marks a messageID that is long enough to be random.
	longID bool
	// finished marks a final count, and endsTurn a reply that has called no tool.
	finished, endsTurn bool
	// isResult marks the usage of a subagent's last request, as its result repeats it.
	isResult    bool
	outputBytes int
	// iterations is empty if the usage is missing or 0.
	iterations []claudeIteration
}

// A claudeIteration is one prompt and its reply. A server that consults an
// advisor or compacts the context runs several for one message.
type claudeIteration struct {
	model                 traffic.Name
	input, cached, output int
	advisor, compaction   bool
}

func isClaudeCode(rec *record) bool {
	return hasExactly("type")(rec) && slices.ContainsFunc([]string{"parentUuid", "leafUuid", "sessionId", "snapshot"},
		func(key string) bool { return hasExactly(key)(rec) })
}

func newClaudeCode() decoder {
	return &claudeCode{launches: map[traffic.Name]claudeLaunch{}, failed: map[traffic.Name]bool{}}
}

func (d *claudeCode) decode(in *input, rec *record) {
	if len(d.rows) > 0 && d.rows[0].at.File != rec.at.File {
		d.endFile()
	}
	sessionID, agentID := rec.str("sessionId"), rec.str("agentId")
	agent := claudeAgent{session: traffic.NameOf(sessionID)}
	if rec.lookup("isSidechain").GetBool() {
		agent.source = inSidechain
		// The request for a summary has a file of its own, but is a turn of its session.
		if agent.summarizes = bytes.HasPrefix(agentID, []byte("acompact-")); !agent.summarizes {
			agent = agent.subagent(sessionID, agentID, inSidechain)
		}
	}
	before := len(d.rows)
	if d.row(in, rec, sessionID, agent); rec.err != nil {
		d.rows = d.rows[:before]
	}
}

func (a claudeAgent) subagent(sessionID, agentID []byte, source claudeSource) claudeAgent {
	return claudeAgent{
		session: traffic.NameOf(slices.Concat(sessionID, []byte("/"), agentID)), parent: a.session, agentID: traffic.NameOf(agentID), source: source,
		aside: bytes.HasPrefix(agentID, []byte("aprompt_suggestion-")) || bytes.HasPrefix(agentID, []byte("aside_question-")),
	}
}

// row reads a row of a file, or the subagent's row that a progress row wraps.
func (d *claudeCode) row(in *input, rec *record, sessionID []byte, agent claudeAgent) {
	kind := string(rec.str("type"))
	// Each version adds types of rows. Whatever they are called, those with usage are requests.
	switch {
	case rec.object == nil:
		return
	case rec.object.Get("message").Exists("usage"):
		kind = "assistant"
	case rec.object.Get("data").Exists("agentId"):
		kind = "progress"
	}
	if !rec.has("timestamp") {
		if kind == "assistant" {
			in.counts["skipped assistant rows that have no timestamp"]++
		}
		return
	}
	row := claudeRow{
		at: rec.at, time: rec.instant("timestamp", time.Second), agent: agent,
		uuid: traffic.NameOf(rec.str("uuid")), parentUUID: traffic.NameOf(rec.str("parentUuid")),
		isInput: kind == "user", forked: rec.object.Get("forkedFrom").GetObject() != nil,
	}
	if agent.source == inMainChain {
		row.author = claudeAuthorOf(rec, kind)
	}
	switch kind {
	case "system":
		subtype := string(rec.str("subtype"))
		row.isBoundary = subtype == "compact_boundary"
		if subtype == "api_error" {
			d.noteFailure(in, rec, row)
		}
	case "user":
		d.subagentResult(in, rec, sessionID, row)
	case "progress":
		rec.within("data", func() {
			if agentID := rec.str("agentId"); agentID != nil {
				rec.within("message", func() { d.row(in, rec, sessionID, agent.subagent(sessionID, agentID, inProgress)) })
			}
		})
	case "assistant":
		if rec.object.Get("isApiErrorMessage").GetBool() {
			d.noteFailure(in, rec, row)
			break
		}
		requestID := traffic.NameOf(rec.str("requestId"))
		rec.within("message", func() { row.block = readClaudeBlock(in, rec, requestID) })
	}
	d.rows = append(d.rows, row)
}

// subagentResult reads what a tool's result says of the subagent that the tool launched, if it did.
func (d *claudeCode) subagentResult(in *input, rec *record, sessionID []byte, row claudeRow) {
	result := rec.lookup("toolUseResult")
	agentID := result.GetStringBytes("agentId")
	if agentID == nil {
		return
	}
	subagent := row.agent.subagent(sessionID, agentID, inProgress)
	d.launches[subagent.session] = claudeLaunch{subagent, result.GetBool("isAsync") || string(result.GetStringBytes("status")) == "async_launched"}
	rec.within("toolUseResult", func() {
		if iterations := readClaudeUsage(in, rec, 0); len(iterations) > 0 {
			block := &claudeBlock{isResult: true, finished: true, endsTurn: true, iterations: iterations}
			d.rows = append(d.rows, claudeRow{at: row.at, time: row.time, agent: subagent, block: block})
		}
	})
}

// readClaudeBlock reads a message. It returns nil for one that Claude Code wrote itself.
func readClaudeBlock(in *input, rec *record, requestID traffic.Name) *claudeBlock {
	model, id, stopReason := rec.str("model"), rec.str("id"), string(rec.str("stop_reason"))
	if string(model) == "<synthetic>" {
		return nil
	}
	b := &claudeBlock{
		messageID: traffic.NameOf(id), requestID: requestID, longID: len(id) >= 16,
		finished: stopReason != "", endsTurn: stopReason != "" && stopReason != "tool_use",
		iterations: readClaudeUsage(in, rec, in.model(model)),
	}
	for _, content := range rec.lookup("content").GetArray() {
		b.outputBytes += len(content.GetStringBytes("text")) + len(content.GetStringBytes("thinking"))
		if arguments := content.Get("input"); arguments != nil {
			rec.scratch = arguments.MarshalTo(rec.scratch[:0])
			b.outputBytes += len(rec.scratch)
		}
		// Some gateways say end_turn whatever the reply holds.
		b.endsTurn = b.endsTurn && string(content.GetStringBytes("type")) != "tool_use"
	}
	return b
}

// readClaudeUsage returns the iterations of a usage. Where it lists them, its own counts are sums, of only some.
func readClaudeUsage(in *input, rec *record, model traffic.Name) (iterations []claudeIteration) {
	read := func() {
		kind := string(rec.str("type"))
		it := claudeIteration{
			model:  cmp.Or(in.model(rec.str("model")), model),
			cached: rec.reported("cache_read_input_tokens"), output: rec.reported("output_tokens"),
			advisor: kind == "advisor_message", compaction: kind == "compaction",
		}
		it.input = max(0, rec.reported("input_tokens")) + max(0, rec.reported("cache_creation_input_tokens")) + max(0, it.cached)
		if it.input > workload.MaxTokens {
			rec.fail("input_tokens", "with the cached ones, %d are above the limit of 16,777,216", it.input)
		}
		if it.input > 0 {
			iterations = append(iterations, it)
		}
	}
	rec.within("usage", func() {
		if rec.lookup("iterations").GetArray() != nil {
			rec.each("iterations", read)
		}
		if len(iterations) == 0 {
			read()
		}
	})
	return iterations
}

// prompt returns the length of the first prompt, which is known from a reply's start on, or 0.
func (b *claudeBlock) prompt() int {
	if len(b.iterations) == 0 {
		return 0
	}
	return b.iterations[0].input
}

func (b *claudeBlock) output() (sum int) {
	for _, it := range b.iterations {
		sum += max(0, it.output)
	}
	return sum
}

// updateUsage takes another row's counts for the same reply, unless they are from earlier in its stream.
func (b *claudeBlock) updateUsage(other *claudeBlock) {
	if other.prompt() == 0 || b.prompt() > 0 && other.output() < b.output() {
		return
	}
	if b.prompt() > 0 {
		other.setMissingModels(b.iterations[0].model)
	}
	b.iterations, b.finished = other.iterations, b.finished || other.finished
}

// setMissingModels is for a subagent's result, which names no model.
func (b *claudeBlock) setMissingModels(model traffic.Name) {
	for i := range b.iterations {
		b.iterations[i].model = cmp.Or(b.iterations[i].model, model)
	}
}

// noteFailure counts a row that reports an API error once, though forks copy it.
func (d *claudeCode) noteFailure(in *input, rec *record, row claudeRow) {
	if !d.failed[row.uuid] {
		d.failed[row.uuid] = true
		in.failed(countedFailed, func() { in.keepFailure(rec, row.time, workload.Unknown, "", row.agent.session) })
	}
}
