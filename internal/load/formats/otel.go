package formats

import (
	"cmp"
	"strings"

	"github.com/valyala/fastjson"

	"github.com/turnload/turnload/internal/load/traffic"
	"github.com/turnload/turnload/internal/wire"
)

// An otel decodes OpenTelemetry spans with the GenAI attributes. Libraries that
// wrap each other all report a call's usage, so only the innermost span counts.
type otel struct {
	// spans spans all files, since a parent is exported after its children.
	spans map[traffic.Name]*span
	// calls holds the spans that describe a request.
	calls  []*span
	failed int

	arena fastjson.Arena
}

type span struct {
	parent, conversation traffic.Name
	call                 *traffic.Call
}

func isOTel(rec *record) bool {
	spans := record{object: rec.lookup("spans").GetObject("0")}
	return rec.lookup("resourceSpans") != nil || rec.lookup("batches").GetArray() != nil || spans.lookup("span_id") != nil ||
		rec.lookup("span_id") != nil && rec.lookup("attributes") != nil
}

func newOTel() decoder { return &otel{spans: map[traffic.Name]*span{}} }

// decode goes down the lists that exporters wrap spans in.
func (d *otel) decode(in *input, rec *record) {
	key := rec.firstKey("resourceSpans", "batches", "scopeSpans", "instrumentationLibrarySpans", "spans")
	switch {
	case rec.lookup(key).GetArray() != nil && key != "":
		rec.each(key, func() { d.decode(in, rec) })
	case rec.has("span_id"):
		d.span(in, rec)
	}
}

func (d *otel) span(in *input, rec *record) {
	traceID := rec.id("trace_id")
	id := traffic.NameOf([]byte(traceID + rec.id("span_id")))
	if d.spans[id] != nil { // exported twice
		return
	}
	d.arena.Reset()
	attributes := d.attributes(rec.lookup("attributes"))
	a := record{object: attributes.GetObject(), text: rec.text}
	s := &span{
		parent:       traffic.NameOf([]byte(traceID + rec.id("parent_span_id"))),
		conversation: traffic.NameOf([]byte(cmp.Or(a.id("gen_ai.conversation.id"), a.id("session.id")))),
	}
	d.spans[id] = s

	operation := cmp.Or(a.id("gen_ai.operation.name"), a.id("llm.request.type"), a.id("openinference.span.kind"))
	input := a.reported("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
	prompt, reply := spanText(attributes)
	code := cmp.Or(rec.lookup("status").Get("code"), d.arena.NewNull()).String()
	switch {
	case strings.HasPrefix(strings.ToLower(operation), "embedding"), input == wire.Unreported && (prompt == nil || strings.HasSuffix(operation, "_agent")):
		rec.err = a.err
		return
	case code == "2" || strings.Contains(code, "ERROR"):
		d.failed++
		return
	}
	c := in.logs.Add(rec.at)
	c.Start = rec.instant(cmp.Or(rec.firstKey("start_time"), "startTimeUnixNano"), in.unit)
	if key := rec.firstKey("endTimeUnixNano", "end_time"); key != "" {
		c.Service = between(c.Start, rec.instant(key, in.unit))
	}
	c.Input, c.Output = input, a.reported("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion")
	c.Cached = a.reported("gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens",
		"gen_ai.usage.cached_tokens", "gen_ai.usage.input_tokens.cached", "llm.token_count.prompt_details.cache_read")
	c.Model = in.model([]byte(cmp.Or(a.id("gen_ai.request.model"), a.id("llm.model_name"))))
	c.Session, c.LooseSession = traffic.NameOf([]byte(traceID)), true
	rec.err = cmp.Or(rec.err, a.err)
	if prompt != nil {
		in.logs.SetText(c, prompt, reply)
	}
	s.call, d.calls = c, append(d.calls, s)
}

// attributes returns a span's attributes as one object. OTLP has a list of keys and typed values.
func (d *otel) attributes(list *fastjson.Value) *fastjson.Value {
	if list == nil || list.Type() != fastjson.TypeArray {
		return list
	}
	object := d.arena.NewObject()
	for _, pair := range list.GetArray()[:min(len(list.GetArray()), maxAttributes)] {
		object.Set(string(pair.GetStringBytes("key")), d.plain(pair.Get("value")))
	}
	return object
}

// maxAttributes bounds the work on a span, which grows with their square.
const maxAttributes = 10_000

func (d *otel) plain(typed *fastjson.Value) (plain *fastjson.Value) {
	switch {
	case typed.Exists("kvlistValue"):
		return d.attributes(typed.Get("kvlistValue", "values"))
	case typed.Exists("arrayValue"):
		plain = d.arena.NewArray()
		for i, item := range typed.GetArray("arrayValue", "values") {
			plain.SetArrayItem(i, d.plain(item))
		}
	default:
		plain = cmp.Or(typed.Get("stringValue"), typed.Get("intValue"), typed.Get("doubleValue"), typed.Get("boolValue"))
	}
	return plain
}

// finish drops the spans around each call, and takes its conversation from them.
func (d *otel) finish(in *input) error {
	const maxDepth = 1000 // ids may lead in a circle
	for _, inner := range d.calls {
		conversation := inner.conversation
		for outer, depth := d.spans[inner.parent], 0; outer != nil && outer != inner && depth < maxDepth; outer, depth = d.spans[outer.parent], depth+1 {
			conversation = cmp.Or(conversation, outer.conversation)
			switch {
			case outer.call == nil:
			case inner.call.Input == wire.Unreported && outer.call.Input != wire.Unreported:
				inner.call.Dropped = true
			default:
				outer.call.Dropped = true
			}
		}
		if conversation != 0 {
			inner.call.Session, inner.call.LooseSession = conversation, false
		}
	}
	nested := 0
	for _, s := range d.calls {
		if s.call.Dropped {
			nested++
		}
	}
	in.NoteCount(nested, "spans passed over that repeat the usage of another around or within them")
	in.NoteCount(d.failed, "spans passed over that failed")
	return nil
}
