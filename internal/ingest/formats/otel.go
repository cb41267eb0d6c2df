package formats

import (
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"slices"
	"strings"
	"time"

	"github.com/valyala/fastjson"

	"github.com/turnload/turnload/internal/ingest/traffic"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/workload"
)

// An otel decodes OpenTelemetry spans. A client's libraries, a gateway and the
// server may each describe one request, so the spans are merged when all have been read.
type otel struct {
	// spans holds those of all files, since a parent is exported after its children.
	spans map[traffic.Name]*span
	// calls holds the spans that describe a request, and undescribed those that name a model but have neither counts nor text.
	calls, undescribed []*span

	// scope names the library whose spans are being read.
	scope string
	// person is whom the resource that wrote them names, or 0.
	person int32
	arena  fastjson.Arena
}

type span struct {
	id, parent, trace traffic.Name
	// A subagent's conversation has a parentConversation.
	conversation, parentConversation, model traffic.Name
	person                                  int32
	// aroundCall is set by finish.
	aroundCall bool

	// The rest is set if the span describes a request.
	call *traffic.Call
	// loggers holds who wrote the span, and those that were merged into it.
	loggers    []traffic.Name
	responseID traffic.Name
	// sums marks the span of an agent or a chain, whose usage is that of all its requests.
	sums bool
	// byEngine marks a span of vLLM or SGLang, and prefill one that was asked for a single token.
	byEngine, prefill bool
}

func isOTel(rec *record) bool {
	spans := record{object: rec.lookup("spans").GetObject("0")}
	return rec.lookup("resourceSpans") != nil || rec.lookup("batches").GetArray() != nil || spans.lookup("span_id") != nil ||
		rec.lookup("span_id") != nil && rec.lookup("attributes") != nil
}

// decode goes down the lists that exporters wrap spans in.
func (d *otel) decode(in *input, rec *record) {
	key := rec.firstKey("resourceSpans", "batches", "scopeSpans", "instrumentationLibrarySpans", "spans")
	switch {
	case rec.lookup(key).GetArray() != nil:
		scope := cmp.Or(rec.lookup("scope"), rec.lookup("instrumentationLibrary"))
		d.scope = string(scope.GetStringBytes("name"))
		outer := d.person
		rec.within("resource", func() { d.person = cmp.Or(in.Person(readAttributes(&d.arena, rec).user()), outer) })
		rec.each(key, func() { d.decode(in, rec) })
		d.scope, d.person = "", outer
	case rec.has("span_id"):
		d.span(in, rec)
	}
}

// spanID returns a trace's or a span's id in hex, as OTLP has it. Tempo writes base64.
func spanID(rec *record, key string) string {
	id := rec.id(key)
	if raw, err := base64.StdEncoding.DecodeString(id); err == nil && strings.HasSuffix(id, "=") {
		return hex.EncodeToString(raw)
	}
	return id
}

func nameOf(words ...string) traffic.Name { return traffic.NameOf([]byte(strings.Join(words, "\x00"))) }

func (d *otel) span(in *input, rec *record) {
	d.arena.Reset()
	a, traceID := readAttributes(&d.arena, rec), spanID(rec, "trace_id")
	defer func() { rec.err = cmp.Or(rec.err, a.err) }()
	fromClaudeCode := strings.HasPrefix(string(rec.str("name")), "claude_code.")
	s := &span{
		id: nameOf(traceID, spanID(rec, "span_id")), parent: nameOf(traceID, spanID(rec, "parent_span_id")), trace: nameOf(traceID),
		conversation: nameOf(a.conversation()), model: in.model([]byte(a.model())), person: cmp.Or(in.Person(a.user()), d.person),
	}
	if fromClaudeCode && s.conversation != 0 && a.has("agent_id") {
		s.conversation, s.parentConversation = nameOf(a.conversation(), a.id("agent_id")), s.conversation
		if a.has("parent_agent_id") {
			s.parentConversation = nameOf(a.conversation(), a.id("parent_agent_id"))
		}
	}
	repeated := d.spans[s.id] != nil
	if !repeated {
		d.spans[s.id] = s
	}

	operation, usage := a.operation(), a.usage(fromClaudeCode)
	usage.reconcile()
	s.sums = operation.has("agent", "chain", "workflow", "tool", "span")
	var prompt *wire.Conversation
	if !s.sums {
		prompt = a.prompt(rec.reported("droppedAttributesCount") > 0)
	}
	described := usage.input != wire.Unreported || prompt != nil
	code := cmp.Or(rec.lookup("status").Get("code"), d.arena.NewNull()).String()
	failed := code == "2" || strings.Contains(code, "ERROR") || a.id("langfuse.observation.level") == "ERROR"
	switch {
	case !described && (s.model == 0 || s.sums || repeated):
	case operation.generatesNoText():
		in.counts["skipped spans that generated no text, such as embeddings"]++
	case operation.repeatsUsage():
		in.counts["skipped spans that are about a batch or a stored response, whose usage is that of other requests"]++
	case failed && (usage.input <= 0 || usage.output <= 0): // a stream that broke off has loaded the server all the same
		in.failed("skipped spans that failed", func() {
			start, end := spanTimes(in, rec)
			in.keepFailure(rec, start, end, a.model(), s.trace)
		})
	case !described:
		d.undescribed = append(d.undescribed, s)
	default:
		d.addCall(in, rec, s, a, usage)
		if prompt != nil {
			in.logs.SetText(s.call, prompt, a.reply())
		}
	}
}

// spanTimes returns workload.Unknown for a missing end.
func spanTimes(in *input, rec *record) (start, end time.Duration) {
	start = rec.instant(cmp.Or(rec.firstKey("start_time"), "startTimeUnixNano"), in.unit)
	if key := rec.firstKey("endTimeUnixNano", "end_time"); key != "" {
		return start, rec.instant(key, in.unit)
	}
	return start, workload.Unknown
}

func (d *otel) addCall(in *input, rec *record, s *span, a *spanAttributes, usage loggedUsage) {
	c := in.logs.Add(rec.at)
	start, end := spanTimes(in, rec)
	c.Start, c.Service = start, between(start, end)
	c.Model, c.Person = s.model, s.person
	c.Session, c.LooseSession = s.trace, true

	engineKey := a.firstKey("gen_ai.latency.e2e", "gen_ai.latency.time_to_first_token")
	logger := d.scope + " " + engineKey
	in.logs.cacheCounts.set(c, usage, nameOf(logger, a.model()))
	s.call, s.loggers, s.responseID = c, []traffic.Name{nameOf(logger)}, nameOf(a.first("gen_ai.response.id", "gen_ai.request.id"))
	s.byEngine = engineKey != ""
	s.prefill = s.byEngine && a.id("gen_ai.request.max_tokens") == "1"
	d.calls = append(d.calls, s)
}

func (d *otel) finish(in *input) error {
	d.calls = slices.DeleteFunc(d.calls, func(s *span) bool { return !in.logs.Holds(s.call) })
	in.counts[countedRepeats] += d.mergeRepeats()
	d.inherit()
	merged, sums := d.mergeNested()
	in.NoteCount(merged+d.mergePrefills()+d.mergeSiblings(), "spans merged with another of the same request, beside, around or within them")
	in.NoteCount(sums, "skipped spans that sum the requests within them")
	in.NoteCount(d.lostRequests(), "skipped spans that name a model, but have no token counts, nor the whole text to estimate them from")
	agents := slices.DeleteFunc(d.calls, func(s *span) bool { return !s.sums || s.call.Dropped })
	in.NoteCount(len(agents), "agents' spans that play as one request each, as the log has only the sum of their usage")
	return nil
}
