package formats

import (
	"cmp"
	"iter"
	"slices"
	"strconv"

	"github.com/valyala/fastjson"

	"github.com/turnload/turnload/internal/wire"
)

// spanText returns the prompt in a span's attributes, or nil, and the reply.
// Newer conventions put lists of messages in JSON, and older ones number their attributes.
func spanText(attributes *fastjson.Value) (*wire.Conversation, wire.Message) {
	list := func(key string) []*fastjson.Value {
		return unwrap(new(fastjson.Parser), attributes.Get(key)).GetArray()
	}
	prompt, replies := new(wire.Conversation), new(wire.Conversation)

	for _, tool := range list("gen_ai.tool.definitions") {
		prompt.Tools = append(prompt.Tools, wire.Tool{Schema: tool.MarshalTo(nil)})
	}
	for prefix := range numbered(attributes, "llm.request.functions.", "name") {
		prompt.Tools = append(prompt.Tools, wire.Tool{
			Name:        string(attributes.GetStringBytes(prefix + "name")),
			Description: attributes.GetStringBytes(prefix + "description"), Schema: attributes.GetStringBytes(prefix + "parameters"),
		})
	}
	for _, part := range list("gen_ai.system_instructions") {
		prompt.System = append(prompt.System, textOf(cmp.Or(part.Get("content"), part))...)
	}

	for _, side := range []struct {
		to                *wire.Conversation
		listKey, numbered string
	}{{prompt, "gen_ai.input.messages", "gen_ai.prompt."}, {replies, "gen_ai.output.messages", "gen_ai.completion."}} {
		for _, message := range list(side.listKey) {
			addSpanMessage(side.to, message)
		}
		if len(side.to.Messages) == 0 {
			addNumberedMessages(side.to, attributes, side.numbered)
		}
	}
	if len(prompt.Messages) == 0 {
		return nil, wire.Message{}
	}
	if len(replies.Messages) == 0 {
		return prompt, wire.Message{Text: attributes.GetStringBytes("gen_ai.output.text")}
	}
	return prompt, replies.Messages[0]
}

// textOf returns a string's text, and any other value's JSON.
func textOf(value *fastjson.Value) []byte {
	if value == nil || value.Type() == fastjson.TypeString || value.Type() == fastjson.TypeNull {
		return value.GetStringBytes()
	}
	return value.MarshalTo(nil)
}

// addSpanMessage adds a message that has typed parts, or else OpenAI's content and tool_calls.
func addSpanMessage(c *wire.Conversation, message *fastjson.Value) {
	m := wire.Message{Role: wire.RoleNamed(message.GetStringBytes("role")), Text: slices.Clip(textOf(message.Get("content")))}
	addCall := func(id []byte, call *fastjson.Value) {
		m.Calls = append(m.Calls, wire.ToolCall{ID: string(id), Name: string(call.GetStringBytes("name")), Arguments: textOf(call.Get("arguments"))})
	}
	for _, call := range message.GetArray("tool_calls") {
		addCall(call.GetStringBytes("id"), call.Get("function"))
	}
	for _, part := range message.GetArray("parts") {
		switch string(part.GetStringBytes("type")) {
		case "tool_call":
			addCall(part.GetStringBytes("id"), part)
		case "tool_call_response":
			m.Role, m.Text = wire.RoleTool, append(m.Text, textOf(cmp.Or(part.Get("response"), part.Get("result")))...)
		case "reasoning":
			m.Reasoning = append(m.Reasoning, textOf(part.Get("content"))...)
		default:
			m.Text = append(m.Text, textOf(cmp.Or(part.Get("content"), part))...)
		}
	}
	c.Add(m)
}

func addNumberedMessages(c *wire.Conversation, attributes *fastjson.Value, list string) {
	for prefix := range numbered(attributes, list, "role") {
		m := wire.Message{Role: wire.RoleNamed(attributes.GetStringBytes(prefix + "role")), Text: textOf(attributes.Get(prefix + "content"))}
		for call := range numbered(attributes, prefix+"tool_calls.", "name") {
			m.Calls = append(m.Calls, wire.ToolCall{
				ID: string(attributes.GetStringBytes(call + "id")), Name: string(attributes.GetStringBytes(call + "name")),
				Arguments: textOf(attributes.Get(call + "arguments")),
			})
		}
		c.Add(m)
	}
}

// numbered yields list+"0.", list+"1." and so on, as long as that has the field.
func numbered(attributes *fastjson.Value, list, field string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := 0; ; i++ {
			prefix := list + strconv.Itoa(i) + "."
			if !attributes.Exists(prefix+field) || !yield(prefix) {
				return
			}
		}
	}
}
