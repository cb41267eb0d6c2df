package openai

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/turnload/turnload/internal/wire"
)

func (Responses) NewReplyWriter(o wire.ReplyOptions) wire.ReplyWriter {
	w := &responsesWriter{id: cmp.Or(o.Request.ID, "resp_"+o.ID)}
	w.head = fmt.Sprintf(`{"id":%s,"object":"response","created_at":%d,"model":%s,"parallel_tool_calls":true,"tool_choice":"auto","tools":[],`,
		wire.AppendString(nil, w.id), o.Created, wire.AppendString(nil, o.Model))
	return w
}

// A responsesWriter writes a reply's reasoning, text and call as an item each.
type responsesWriter struct {
	id     string
	head   string // a response's opening members
	events int
	// items are kept, since the closing events repeat them.
	items []*outputItem
}

// An outputItem is reasoning, a message or a function call.
type outputItem struct {
	kind wire.PartKind
	id   string // JSON
	// indexes are the members by which an event names the item's text.
	indexes    string
	deltaEvent string
	call       *wire.ToolCall
	text       []byte
}

func (w *responsesWriter) EngineID() string { return w.id }

func (w *responsesWriter) AppendEvents(dst []byte, out *wire.Output) []byte {
	if w.events == 0 {
		response := w.head + `"status":"in_progress","output":[],"usage":null}`
		dst = w.appendEvent(dst, "response.created", `"response":%s`, response)
		dst = w.appendEvent(dst, "response.in_progress", `"response":%s`, response)
	}
	if len(w.items) == 0 || w.items[len(w.items)-1].kind != out.Kind() {
		dst = w.openItem(w.closeItem(dst), out)
	}
	item := w.items[len(w.items)-1]
	item.text = append(item.text, out.Piece()...)
	dst = append(w.openEvent(dst, item.deltaEvent), item.indexes...)
	dst = append(wire.AppendString(append(dst, `,"delta":`...), out.Piece()), "}\n\n"...)
	if out.FinishReason == "" {
		return dst
	}
	return w.appendEvent(w.closeItem(dst), "response."+responseStatus(out), `"response":%s}`, w.openResponse(out))
}

func (w *responsesWriter) AppendError(dst []byte, _ int, message string) []byte {
	return w.appendEvent(dst, "response.failed", `"response":%s"status":"failed","output":[],"error":{"code":"server_error","message":%s}}`,
		w.head, wire.AppendString(nil, message))
}

func (w *responsesWriter) Whole(out *wire.Output) []byte {
	for _, part := range out.Parts() {
		w.addItem(part).text = part.Piece()
	}
	return append(out.AppendTransfer(w.openResponse(out)), '}')
}

func (w *responsesWriter) addItem(out *wire.Output) *outputItem {
	item := &outputItem{kind: out.Kind()}
	prefix, members := "msg_", `,"content_index":0,"logprobs":[]`
	item.deltaEvent = "response.output_text.delta"
	switch item.kind {
	case wire.PartReasoning:
		prefix, members = "rs_", `,"content_index":0`
		item.deltaEvent = "response.reasoning_text.delta"
	case wire.PartCall:
		prefix, members = "fc_", ""
		item.deltaEvent = "response.function_call_arguments.delta"
		item.call = &wire.ToolCall{ID: out.Call.ID, Name: out.Call.Name}
	}
	item.id = string(wire.AppendString(nil, prefix+w.id))
	item.indexes = fmt.Sprintf(`"item_id":%s,"output_index":%d%s`, item.id, len(w.items), members)
	w.items = append(w.items, item)
	return item
}

func (w *responsesWriter) openItem(dst []byte, out *wire.Output) []byte {
	item := w.addItem(out)
	dst = w.appendEvent(dst, "response.output_item.added", `"output_index":%d,"item":%s`, len(w.items)-1, item.json("in_progress", ""))
	if item.kind == wire.PartText {
		dst = w.appendEvent(dst, "response.content_part.added", `%s,"part":%s`, item.indexes, item.part())
	}
	return dst
}

// closeItem closes the last item, if there is one.
func (w *responsesWriter) closeItem(dst []byte) []byte {
	if len(w.items) == 0 {
		return dst
	}
	item, key := w.items[len(w.items)-1], "text"
	if item.kind == wire.PartCall {
		key = "arguments"
	}
	done := strings.TrimSuffix(item.deltaEvent, "delta") + "done"
	dst = w.appendEvent(dst, done, `%s,%q:%s`, item.indexes, key, wire.AppendString(nil, item.text))
	if item.kind == wire.PartText {
		dst = w.appendEvent(dst, "response.content_part.done", `%s,"part":%s`, item.indexes, item.part())
	}
	return w.appendEvent(dst, "response.output_item.done", `"output_index":%d,"item":%s`, len(w.items)-1, item.json("completed", item.part()))
}

func (item *outputItem) part() string {
	if item.kind == wire.PartReasoning {
		return fmt.Sprintf(`{"type":"reasoning_text","text":%s}`, wire.AppendString(nil, item.text))
	}
	return fmt.Sprintf(`{"type":"output_text","annotations":[],"text":%s}`, wire.AppendString(nil, item.text))
}

func (item *outputItem) json(status, part string) string {
	opening := fmt.Sprintf(`{"id":%s,"status":%q,`, item.id, status)
	switch item.kind {
	case wire.PartReasoning:
		return opening + `"type":"reasoning","summary":[],"content":[` + part + "]}"
	case wire.PartCall:
		return opening + fmt.Sprintf(`"type":"function_call","call_id":%s,"name":%s,"arguments":%s}`,
			wire.AppendString(nil, item.call.ID), wire.AppendString(nil, item.call.Name), wire.AppendString(nil, item.text))
	}
	return opening + `"type":"message","role":"assistant","content":[` + part + "]}"
}

// openResponse returns a finished response without its closing brace.
func (w *responsesWriter) openResponse(out *wire.Output) []byte {
	details, u := "null", out.Usage
	if out.FinishReason == wire.FinishLength {
		details = `{"reason":"max_output_tokens"}`
	}
	var items []string
	for _, item := range w.items {
		items = append(items, item.json("completed", item.part()))
	}
	return fmt.Appendf(nil, `%s"status":%q,"incomplete_details":%s,"output":[%s],"usage":{"input_tokens":%d,"input_tokens_details":{"cached_tokens":%d},`+
		`"output_tokens":%d,"output_tokens_details":{"reasoning_tokens":%d},"total_tokens":%d}`,
		w.head, responseStatus(out), details, strings.Join(items, ","), u.Prompt, u.Cached, u.Completion, u.Reasoning, u.Prompt+u.Completion)
}

func responseStatus(out *wire.Output) string {
	if out.FinishReason == wire.FinishLength {
		return "incomplete"
	}
	return "completed"
}

func (w *responsesWriter) openEvent(dst []byte, name string) []byte {
	dst = append(wire.OpenTypedEvent(dst, name), `,"sequence_number":`...)
	dst = strconv.AppendInt(dst, int64(w.events), 10)
	w.events++
	return append(dst, ',')
}

func (w *responsesWriter) appendEvent(dst []byte, name, format string, args ...any) []byte {
	return append(fmt.Appendf(w.openEvent(dst, name), format, args...), "}\n\n"...)
}
