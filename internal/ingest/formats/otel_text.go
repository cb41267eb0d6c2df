package formats

import (
	"bytes"
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"
	"github.com/valyala/fastjson"

	"github.com/turnload/turnload/internal/wire"
)

// prompt returns the prompt in a span's attributes, or nil. Newer conventions put
// lists of messages in JSON, and older ones number their attributes. Of those, a
// span that has dropped some holds only a part.
func (a *spanAttributes) prompt(dropped bool) *wire.Conversation {
	prompt := new(wire.Conversation)
	a.addTools(prompt)
	instructions := cmp.Or(a.json("gen_ai.system_instructions"), a.lookup("gen_ai.system_instructions"))
	addSpanMessage(prompt, wire.RoleSystem, instructions, nil)
	for _, message := range a.json("gen_ai.input.messages").GetArray() {
		addListedMessage(prompt, message)
	}
	if len(prompt.Messages) == 0 && !dropped {
		a.addNumberedMessages(prompt, "gen_ai.prompt.", "llm.input_messages.")
	}
	// LiteLLM writes each call and result of a Responses request as an empty user message.
	if slices.ContainsFunc(prompt.Messages, func(m wire.Message) bool { return m.Role == wire.RoleUser && !m.HasText() }) {
		return nil
	}
	if len(prompt.Messages) > 0 {
		return unlessWithheld(prompt)
	}
	// Langfuse takes any value as the input of any span.
	switch input := a.json("langfuse.observation.input"); {
	case a.operation() != "generation":
		return nil
	case input.GetArray() != nil:
		return loggedPrompt(input, nil)
	default:
		return bodyPrompt(input)
	}
}

func (a *spanAttributes) reply() wire.Message {
	replies := new(wire.Conversation)
	for _, message := range a.json("gen_ai.output.messages").GetArray() {
		addListedMessage(replies, message)
	}
	a.addNumberedMessages(replies, "gen_ai.completion.", "llm.output_messages.")
	if len(replies.Messages) > 0 {
		return replies.Messages[0]
	}
	if reply := loggedReply(a.json("langfuse.observation.output")); hasContent(reply) {
		return reply
	}
	return wire.Message{Text: a.str(a.firstKey("gen_ai.output.text", "langfuse.observation.output"))}
}

func (a *spanAttributes) addTools(prompt *wire.Conversation) {
	definitions := a.json("gen_ai.tool.definitions").GetArray()
	for tool := range a.items("llm.tools.", "tool.json_schema") {
		definitions = append(definitions, unwrap(new(fastjson.Parser), a.numbered[tool+"tool.json_schema"]))
	}
	for _, tool := range definitions {
		if !wire.IsDeferred(tool) {
			prompt.Tools = append(prompt.Tools, wire.Tool{Schema: textOf(tool)})
		}
	}
	if len(definitions) > 0 {
		return
	}
	for tool := range a.items("llm.request.functions.", "name") {
		prompt.Tools = append(prompt.Tools, wire.Tool{
			Name: string(a.numberedText(tool + "name")), Description: a.numberedText(tool + "description"), Schema: a.numberedText(tool+"parameters", tool+"input_schema"),
		})
	}
}

// addListedMessage adds a message that has typed parts, or else OpenAI's content, and perhaps its tool_calls.
func addListedMessage(c *wire.Conversation, message *fastjson.Value) {
	var calls []wire.ToolCall
	for _, call := range message.GetArray("tool_calls") {
		calls = append(calls, spanCall(call, call.Get("function")))
	}
	addSpanMessage(c, wire.RoleNamed(message.GetStringBytes("role")), cmp.Or(message.Get("parts"), message.Get("content")), calls)
}

func spanCall(call, function *fastjson.Value) wire.ToolCall {
	return wire.ToolCall{
		ID: string(call.GetStringBytes("id")), Name: string(function.GetStringBytes("name")),
		Arguments: textOf(cmp.Or(function.Get("arguments"), function.Get("input"))),
	}
}

// addSpanMessage adds a message whose content is text or a list of parts.
func addSpanMessage(c *wire.Conversation, role wire.Role, content *fastjson.Value, calls []wire.ToolCall) {
	m := wire.Message{Role: role, Calls: calls}
	addPart(c, &m, content)
	c.Add(m)
}

// addPart takes the parts of the conventions, and those of the APIs, which gateways
// pass on. It leaves out what the model does not see, such as a cache_control that moves each turn.
func addPart(c *wire.Conversation, m *wire.Message, part *fastjson.Value) {
	if list := cmp.Or(part.Get("parts"), part); list != nil && list.Type() == fastjson.TypeArray {
		for _, inner := range list.GetArray() {
			addPart(c, m, inner)
		}
		return
	}
	switch kind := string(part.GetStringBytes("type")); kind {
	case "tool_call", "tool_use":
		m.Calls = append(m.Calls, spanCall(part, part))
	case "tool_call_response", "tool_result":
		m.Role = wire.RoleTool
		addPart(c, m, cmp.Or(part.Get("response"), part.Get("result"), part.Get("content")))
	case "reasoning", "thinking":
		m.Reasoning = append(m.Reasoning, textOf(cmp.Or(part.Get("content"), part.Get("thinking")))...)
	case "blob", "image", "image_url", "document": // its bytes are no tokens
		m.Text = fmt.Appendf(m.Text, "<%016x>", xxhash.Sum64(textOf(cmp.Or(part.Get("content"), part.Get("source"), part.Get(kind)))))
	default:
		if kind != "" || m.Role != wire.RoleTool {
			part = cmp.Or(part.Get("content"), part.Get("text"), part)
		}
		addText(c, m, textOf(part))
	}
}

func addText(c *wire.Conversation, m *wire.Message, text []byte) {
	if m.Role == wire.RoleSystem {
		text = c.WithoutBillingLine(text)
	}
	m.Text = append(m.Text, text...)
}

// addNumberedMessages adds the messages of OpenLLMetry's list, or else those of OpenInference's.
func (a *spanAttributes) addNumberedMessages(c *wire.Conversation, openLLMetry, openInference string) {
	if a.numbered[openLLMetry+"0.role"] != nil {
		for message := range a.items(openLLMetry, "role") {
			a.addNumberedMessage(c, message)
		}
		return
	}
	for message := range a.items(openInference, "message.role") {
		a.addNumberedMessage(c, message+"message.")
	}
}

func (a *spanAttributes) addNumberedMessage(c *wire.Conversation, prefix string) {
	m := wire.Message{Role: wire.RoleNamed(a.numberedText(prefix + "role"))}
	content := a.numbered[prefix+"content"]
	if bytes.HasPrefix(content.GetStringBytes(), []byte("[{")) { // an API's list of parts, as JSON
		if parts := unwrap(new(fastjson.Parser), content); parts.Exists("0", "type") {
			content = parts
		}
	}
	addPart(c, &m, content)
	for part := range a.items(prefix+"contents.", "message_content.type") {
		switch text := a.numberedText(part + "message_content.text"); string(a.numberedText(part + "message_content.type")) {
		case "reasoning":
			m.Reasoning = append(m.Reasoning, text...)
		case "image":
			m.Text = fmt.Appendf(m.Text, "<%016x>", xxhash.Sum64(a.numberedText(part+"message_content.image.image.url")))
		default:
			addText(c, &m, text)
		}
	}
	for call := range a.items(prefix+"tool_calls.", "name", "tool_call.function.name") {
		m.Calls = append(m.Calls, wire.ToolCall{
			ID: string(a.numberedText(call+"id", call+"tool_call.id")), Name: string(a.numberedText(call+"name", call+"tool_call.function.name")),
			Arguments: a.numberedText(call+"arguments", call+"tool_call.function.arguments"),
		})
	}
	c.Add(m)
}

// numberedText returns the first of some numbered attributes that the span has.
func (a *spanAttributes) numberedText(keys ...string) []byte {
	for _, key := range keys {
		if value := a.numbered[key]; value != nil {
			return textOf(value)
		}
	}
	return nil
}

// items yields list+"0.", list+"1." and so on, as long as that has one of some fields.
func (a *spanAttributes) items(list string, fields ...string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := 0; len(a.numbered) > 0; i++ {
			prefix := list + strconv.Itoa(i) + "."
			if !slices.ContainsFunc(fields, func(field string) bool { return a.numbered[prefix+field] != nil }) || !yield(prefix) {
				return
			}
		}
	}
}
