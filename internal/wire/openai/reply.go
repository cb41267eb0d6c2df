package openai

import (
	"fmt"
	"strconv"

	"github.com/turnload/turnload/internal/wire"
)

const doneEvent = "data: [DONE]\n\n"

// A choicesWriter writes the answers of completions and chat. Their JSON is
// put together by hand, because a token must cost next to nothing.
type choicesWriter struct {
	engineID           string
	withUsage, withIDs bool
	head               string // every object's opening members
	// messageKey opens a chat's delta or message, and is empty for a completion.
	messageKey string
	callNamed  bool
	// firstChoice, if set, is sent before the first token. The prompt's ids then go
	// beside the choices, and otherwise into the choice.
	firstChoice string
	promptIDs   []uint32
}

func newChoicesWriter(o wire.ReplyOptions, idPrefix, object string) *choicesWriter {
	w := &choicesWriter{engineID: idPrefix + o.ID, withUsage: o.Request.IncludeUsage, withIDs: o.Request.ReturnTokenIDs}
	w.head = fmt.Sprintf(`{"id":%s,"object":%q,"created":%d,"model":%s,`,
		wire.AppendString(nil, w.engineID), object, o.Created, wire.AppendString(nil, o.Model))
	if w.withIDs {
		w.promptIDs = o.PromptIDs
	}
	return w
}

func (w *choicesWriter) EngineID() string { return w.engineID }

func (w *choicesWriter) AppendEvents(dst []byte, out *wire.Output) []byte {
	if w.firstChoice != "" {
		dst = w.appendPromptIDs(w.openEvent(dst))
		dst = append(append(dst, w.firstChoice...), "}\n\n"...)
		w.firstChoice = ""
	}
	dst = append(w.appendChoice(w.openEvent(dst), out), "}\n\n"...)
	if out.FinishReason == "" {
		return dst
	}
	if w.withUsage {
		dst = append(w.openEvent(dst), `"choices":[]`...)
		dst = append(appendUsage(dst, out.Usage), "}\n\n"...)
	}
	return append(dst, doneEvent...)
}

func (w *choicesWriter) AppendError(dst []byte, status int, message string) []byte {
	return fmt.Appendf(dst, "data: %s\n\n%s", ErrorBody(status, message), doneEvent)
}

func (w *choicesWriter) Whole(out *wire.Output) []byte {
	body := []byte(w.head)
	if w.firstChoice != "" {
		body = w.appendPromptIDs(body)
	}
	body = appendUsage(w.appendChoice(body, out), out.Usage)
	return append(out.AppendTransfer(body), '}')
}

func (w *choicesWriter) openEvent(dst []byte) []byte {
	return append(append(dst, "data: "...), w.head...)
}

func (w *choicesWriter) appendChoice(dst []byte, out *wire.Output) []byte {
	dst = w.appendPromptIDs(append(dst, `"choices":[{"index":0,`...))
	if w.messageKey == "" {
		dst = append(wire.AppendString(append(dst, `"text":`...), out.Text), ',')
	} else {
		dst = w.appendMessage(dst, out)
	}
	if w.withIDs {
		dst = appendIDs(dst, `"token_ids":[`, out.IDs)
	}
	dst = append(dst, `"logprobs":null,"finish_reason":`...)
	if out.FinishReason == "" {
		return append(dst, "null}]"...)
	}
	return append(wire.AppendString(dst, out.FinishReason), "}]"...)
}

func (w *choicesWriter) appendMessage(dst []byte, out *wire.Output) []byte {
	dst = append(dst, w.messageKey...)
	if len(out.Reasoning) > 0 {
		dst = append(wire.AppendString(append(dst, `"reasoning":`...), out.Reasoning), ',')
	}
	if len(out.Text) > 0 || out.Kind() == wire.PartText {
		dst = append(wire.AppendString(append(dst, `"content":`...), out.Text), ',')
	}
	if call := out.Call; call != nil {
		if w.callNamed {
			dst = append(dst, `"tool_calls":[{"index":0,"function":{`...)
		} else {
			dst = fmt.Appendf(dst, `"tool_calls":[{"index":0,"id":%s,"type":"function","function":{"name":%s,`,
				wire.AppendString(nil, call.ID), wire.AppendString(nil, call.Name))
			w.callNamed = true
		}
		dst = append(wire.AppendString(append(dst, `"arguments":`...), call.Arguments), "}}],"...)
	}
	return append(dst[:len(dst)-1], "},"...)
}

// appendPromptIDs appends the prompt's ids, once and only if they were asked for.
func (w *choicesWriter) appendPromptIDs(dst []byte) []byte {
	if w.promptIDs != nil {
		dst = appendIDs(dst, `"prompt_token_ids":[`, w.promptIDs)
		w.promptIDs = nil
	}
	return dst
}

// appendIDs appends a member and a comma.
func appendIDs(dst []byte, opening string, ids []uint32) []byte {
	dst = append(dst, opening...)
	for i, id := range ids {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = strconv.AppendUint(dst, uint64(id), 10)
	}
	return append(dst, "],"...)
}

func appendUsage(dst []byte, u wire.Usage) []byte {
	return fmt.Appendf(dst, `,"usage":{"prompt_tokens":%d,"total_tokens":%d,"completion_tokens":%d,"prompt_tokens_details":{"cached_tokens":%d}}`,
		u.Prompt, u.Prompt+u.Completion, u.Completion, u.Cached)
}
