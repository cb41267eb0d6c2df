package openai

import (
	"encoding/json"
	"errors"
	"strconv"
	"strings"

	"github.com/valyala/fastjson"

	"github.com/turnload/turnload/internal/wire"
)

// Responses is the API that Codex speaks. Every request that turnload sends carries its whole
// history, since servers keep none for previous_response_id by default.
type Responses struct{ common }

func (Responses) Name() string        { return "responses" }
func (Responses) Route() string       { return RouteResponses }
func (Responses) TakesMessages() bool { return true }

func (Responses) BodyLayout(server wire.Server, _ bool) wire.BodyLayout {
	layout := wire.BodyLayout{
		Fields:       map[string]json.RawMessage{"store": []byte("false")},
		LengthFields: []string{"max_output_tokens"},
		Reserved:     []string{"input", "max_output_tokens"},
	}
	switch server {
	case wire.VLLM:
		layout.Fields["ignore_eos"] = []byte("true")
		layout.IDField = "request_id"
	case wire.LlamaCPP:
		layout.Fields["ignore_eos"] = []byte("true")
	case wire.SGLang:
		layout.LengthSlack = 2
		layout.IDField = "request_id"
	}
	return layout
}

func (Responses) WritePrompt(w wire.JSONWriter, p wire.Prompt) {
	c := p.Conversation
	w.Tools(c.Tools, `{"type":"function",`, "parameters", "}")
	if len(c.System) > 0 {
		w.Raw(`"instructions":`)
		w.Text(c.System)
		w.Raw(",")
	}
	w.Raw(`"input":[`)
	for i := range c.Messages {
		w.Comma(i)
		switch m := &c.Messages[i]; m.Role {
		case wire.RoleAssistant:
			writeOutputItems(w, m, strconv.Itoa(i))
		case wire.RoleTool:
			w.Raw(`{"type":"function_call_output","call_id":`)
			w.String(m.CallID)
			w.Raw(`,"output":`)
			w.Content(m)
			w.Raw("}")
		default:
			w.Raw(`{"type":"message","role":"`, string(m.Role), `","content":[{"type":"input_text","text":`)
			w.Content(m)
			w.Raw("}]}")
		}
	}
	w.Raw("]")
}

// writeOutputItems writes an assistant's message as the items in which it came. Servers demand that they have ids.
func writeOutputItems(w wire.JSONWriter, m *wire.Message, id string) {
	if len(m.Reasoning) > 0 {
		w.Raw(`{"type":"reasoning","id":"rs_`, id, `","summary":[],"content":[{"type":"reasoning_text","text":`)
		w.Text(m.Reasoning)
		w.Raw("}]},")
	}
	withText := m.HasText() || len(m.Calls) == 0
	if withText {
		w.Raw(`{"type":"message","id":"msg_`, id, `","role":"assistant","status":"completed","content":[{"type":"output_text","annotations":[],"text":`)
		w.Content(m)
		w.Raw("}]}")
	}
	for i, call := range m.Calls {
		if withText || i > 0 {
			w.Raw(",")
		}
		w.Raw(`{"type":"function_call","call_id":`)
		w.String(call.ID)
		w.Raw(",")
		writeCall(w, call)
		w.Raw("}")
	}
}

func (Responses) ParseRequest(body []byte) (*wire.Request, error) {
	noItems := false
	request, err := wire.ParseConversation(body, "input", map[string]wire.Reader{
		"input": func(c *wire.Conversation, input *fastjson.Value) error {
			if input.Type() == fastjson.TypeString {
				c.Messages = []wire.Message{{Role: wire.RoleUser, Text: input.GetStringBytes()}}
				return nil
			}
			if noItems = input.Type() == fastjson.TypeArray && len(input.GetArray()) == 0; noItems {
				return nil
			}
			return wire.EachMessage(readItem)(c, input)
		},
		"instructions": wire.ReadSystem,
		"tools": func(c *wire.Conversation, tools *fastjson.Value) error {
			c.Tools = append(appendTools(nil, tools), c.Tools...) // before any additional_tools
			return nil
		},
	})
	if err == nil && noItems && !request.Stored.Continues() {
		return nil, errors.New(`"input" must be a list of at least one message`)
	}
	return request, err
}

// readItem skips items that hold nothing for a self-hosted model to read.
func readItem(c *wire.Conversation, item *fastjson.Value) error {
	switch kind := string(item.GetStringBytes("type")); {
	case kind == "" && item.Exists("id") && !item.Exists("role"): // a reference to a stored item
	case kind == "" || kind == "message":
		m, err := c.ReadMessage(item)
		if err != nil {
			return err
		}
		if last := lastAssistant(c); last != nil && m.Role == wire.RoleAssistant && len(last.Text)+len(last.Calls) == 0 {
			last.Text = m.Text
		} else {
			c.Add(m)
		}
	case kind == "reasoning":
		c.Add(wire.Message{Role: wire.RoleAssistant, Reasoning: reasoningItemText(item)})
	case kind == "additional_tools":
		c.Tools = appendTools(c.Tools, item.Get("tools"))
	case strings.HasSuffix(kind, "_call"):
		if lastAssistant(c) == nil {
			c.Add(wire.Message{Role: wire.RoleAssistant})
		}
		last := lastAssistant(c)
		last.Calls = append(last.Calls, wire.ToolCall{
			ID: string(item.GetStringBytes("call_id")), Name: string(item.GetStringBytes("name")), Arguments: callItemArguments(item),
		})
	case strings.HasSuffix(kind, "_output"):
		text, _ := wire.ContentText(item.Get("output")) // any other output is no text
		c.Add(wire.Message{Role: wire.RoleTool, Text: text, CallID: string(item.GetStringBytes("call_id"))})
	}
	return nil
}

// lastAssistant returns the last message if it is the assistant's, and else nil.
func lastAssistant(c *wire.Conversation) *wire.Message {
	if last := len(c.Messages) - 1; last >= 0 && c.Messages[last].Role == wire.RoleAssistant {
		return &c.Messages[last]
	}
	return nil
}

// reasoningItemText falls back on the summary, as vLLM does.
func reasoningItemText(item *fastjson.Value) []byte {
	text, _ := wire.ContentText(item.Get("content"))
	if len(text) == 0 {
		text, _ = wire.ContentText(item.Get("summary"))
	}
	return text
}

// callItemArguments reads the call of a function, of a custom tool or of a shell.
func callItemArguments(item *fastjson.Value) []byte {
	for _, key := range []string{"arguments", "input"} {
		if text := item.GetStringBytes(key); text != nil {
			return text
		}
	}
	return wire.JSONText(item.Get("action"))
}
