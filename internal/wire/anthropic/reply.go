package anthropic

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/turnload/turnload/internal/wire"
)

func (Messages) ErrorBody(status int, message string) []byte {
	return fmt.Appendf(nil, `{"type":"error","error":{"type":%q,"message":%s}}`, errorType(status), wire.AppendString(nil, message))
}

// errorType returns the name by which Anthropic's clients decide whether to retry.
func errorType(status int) string {
	switch {
	case status == http.StatusNotFound:
		return "not_found_error"
	case status == http.StatusRequestEntityTooLarge:
		return "request_too_large"
	case status == http.StatusTooManyRequests:
		return "rate_limit_error"
	case status == http.StatusServiceUnavailable:
		return "overloaded_error"
	case status >= http.StatusInternalServerError:
		return "api_error"
	}
	return "invalid_request_error"
}

func (Messages) NewReplyWriter(o wire.ReplyOptions) wire.ReplyWriter {
	w := &replyWriter{id: "chatcmpl-" + o.ID}
	w.head = fmt.Sprintf(`{"id":%s,"type":"message","role":"assistant","model":%s,"stop_sequence":null,`,
		wire.AppendString(nil, w.id), wire.AppendString(nil, o.Model))
	return w
}

// A replyWriter writes a reply's reasoning, text and call as a block each.
type replyWriter struct {
	id   string
	head string // a message's opening members
	// blocks counts the blocks so far, and kind is that of the last.
	blocks int
	kind   wire.PartKind
}

func (w *replyWriter) EngineID() string { return w.id }

func (w *replyWriter) AppendEvents(dst []byte, out *wire.Output) []byte {
	if w.blocks == 0 {
		dst = appendEvent(dst, "message_start", `,"message":%s"content":[],"stop_reason":null,"usage":{"input_tokens":%d,"output_tokens":0}}`,
			w.head, out.Usage.Prompt)
	}
	if w.kind != out.Kind() {
		dst = appendEvent(w.closeBlock(dst), "content_block_start", `,"index":%d,"content_block":%s`, w.blocks, block(out, nil))
		w.blocks++
		w.kind = out.Kind()
	}
	dst = append(wire.OpenTypedEvent(dst, "content_block_delta"), `,"index":`...)
	dst = strconv.AppendInt(dst, int64(w.blocks-1), 10)
	switch w.kind {
	case wire.PartReasoning:
		dst = append(dst, `,"delta":{"type":"thinking_delta","thinking":`...)
	case wire.PartCall:
		dst = append(dst, `,"delta":{"type":"input_json_delta","partial_json":`...)
	default:
		dst = append(dst, `,"delta":{"type":"text_delta","text":`...)
	}
	dst = append(wire.AppendString(dst, out.Piece()), "}}\n\n"...)
	if out.FinishReason == "" {
		return dst
	}
	dst = w.closeBlock(dst)
	dst = appendEvent(dst, "message_delta", `,"delta":{"stop_reason":%q,"stop_sequence":null},"usage":%s`, stopReason(out), usageJSON(out.Usage))
	return appendEvent(dst, "message_stop", "")
}

func (w *replyWriter) AppendError(dst []byte, status int, message string) []byte {
	return fmt.Appendf(dst, "event: error\ndata: %s\n\n", Messages{}.ErrorBody(status, message))
}

func (w *replyWriter) Whole(out *wire.Output) []byte {
	var blocks []string
	for _, part := range out.Parts() {
		blocks = append(blocks, block(part, part.Piece()))
	}
	body := fmt.Appendf(nil, `%s"content":[%s],"stop_reason":%q,"usage":%s`, w.head, strings.Join(blocks, ","), stopReason(out), usageJSON(out.Usage))
	return append(out.AppendTransfer(body), '}')
}

// block returns a block of an Output's kind with the given content.
func block(out *wire.Output, content []byte) string {
	switch out.Kind() {
	case wire.PartReasoning:
		return fmt.Sprintf(`{"type":"thinking","signature":"none","thinking":%s}`, wire.AppendString(nil, content))
	case wire.PartCall:
		if !json.Valid(content) { // it is still to come, or was cut
			content = []byte("{}")
		}
		return fmt.Sprintf(`{"type":"tool_use","id":%s,"name":%s,"input":%s}`, wire.AppendString(nil, out.Call.ID), wire.AppendString(nil, out.Call.Name), content)
	}
	return fmt.Sprintf(`{"type":"text","text":%s}`, wire.AppendString(nil, content))
}

// closeBlock closes the last block, if there is one.
func (w *replyWriter) closeBlock(dst []byte) []byte {
	if w.blocks == 0 {
		return dst
	}
	return appendEvent(dst, "content_block_stop", `,"index":%d`, w.blocks-1)
}

func appendEvent(dst []byte, name, format string, args ...any) []byte {
	return append(fmt.Appendf(wire.OpenTypedEvent(dst, name), format, args...), "}\n\n"...)
}

func stopReason(out *wire.Output) string {
	switch out.FinishReason {
	case wire.FinishLength:
		return "max_tokens"
	case wire.FinishToolCalls:
		return "tool_use"
	}
	return "end_turn"
}

func usageJSON(u wire.Usage) string {
	return fmt.Sprintf(`{"input_tokens":%d,"output_tokens":%d,"cache_creation_input_tokens":0,"cache_read_input_tokens":%d}`,
		u.Prompt-u.Cached, u.Completion, u.Cached)
}
