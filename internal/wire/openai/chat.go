package openai

import (
	"cmp"

	"github.com/valyala/fastjson"

	"github.com/turnload/turnload/internal/wire"
)

// Chat is the API of chat completions.
type Chat struct{ choices }

func (Chat) Name() string        { return "chat" }
func (Chat) Route() string       { return RouteChat }
func (Chat) TakesMessages() bool { return true }

func (Chat) BodyLayout(server wire.Server, _ bool) wire.BodyLayout { return choicesLayout(server) }

func (Chat) WritePrompt(w wire.JSONWriter, p wire.Prompt) {
	c := p.Conversation
	w.Tools(c.Tools, `{"type":"function","function":{`, "parameters", "}}")
	w.Raw(`"messages":[`)
	if len(c.System) > 0 {
		writeChatMessage(w, &wire.Message{Role: wire.RoleSystem, Text: c.System})
		w.Raw(",")
	}
	for i := range c.Messages {
		w.Comma(i)
		writeChatMessage(w, &c.Messages[i])
	}
	w.Raw("]")
}

func writeChatMessage(w wire.JSONWriter, m *wire.Message) {
	w.Raw(`{"role":"`, string(m.Role), `","content":`)
	w.Content(m)
	if len(m.Reasoning) > 0 {
		w.Raw(`,"reasoning_content":`)
		w.Text(m.Reasoning)
	}
	if len(m.Calls) > 0 {
		w.Raw(`,"tool_calls":[`)
		for i, call := range m.Calls {
			w.Comma(i)
			w.Raw(`{"id":`)
			w.String(call.ID)
			w.Raw(`,"type":"function","function":{`)
			writeCall(w, call)
			w.Raw("}}")
		}
		w.Raw("]")
	}
	if m.Role == wire.RoleTool {
		w.Raw(`,"tool_call_id":`)
		w.String(m.CallID)
	}
	w.Raw("}")
}

func writeCall(w wire.JSONWriter, call wire.ToolCall) {
	w.Raw(`"name":`)
	w.String(call.Name)
	w.Raw(`,"arguments":`)
	w.Text(call.Arguments)
}

func (Chat) ParseRequest(body []byte) (*wire.Request, error) {
	return wire.ParseConversation(body, "messages", map[string]wire.Reader{"messages": wire.EachMessage(readChatMessage), "tools": readChatTools})
}

func readChatTools(c *wire.Conversation, tools *fastjson.Value) error {
	c.Tools = appendTools(nil, tools)
	return nil
}

func readChatMessage(c *wire.Conversation, value *fastjson.Value) error {
	m, err := c.ReadMessage(value)
	if err != nil {
		return err
	}
	m.Reasoning = reasoningOf(value)
	m.CallID = string(value.GetStringBytes("tool_call_id"))
	for _, call := range value.GetArray("tool_calls") {
		m.Calls = append(m.Calls, readCall(call.GetStringBytes("id"), call.Get("function")))
	}
	c.Add(m)
	return nil
}

func readCall(id []byte, function *fastjson.Value) wire.ToolCall {
	arguments := function.GetStringBytes("arguments")
	if arguments == nil { // logs hold them as an object
		arguments = wire.JSONText(function.Get("arguments"))
	}
	return wire.ToolCall{ID: string(id), Name: string(function.GetStringBytes("name")), Arguments: arguments}
}

// appendTools reads chat's form of a list of tools, and that of Responses, whose lists nest.
func appendTools(tools []wire.Tool, list *fastjson.Value) []wire.Tool {
	for _, tool := range list.GetArray() {
		function := cmp.Or(tool.Get("function"), tool)
		read := wire.ReadTool(function, "parameters")
		read.Deferred = wire.IsDeferred(tool)
		tools = appendTools(append(tools, read), function.Get("tools"))
	}
	return tools
}

func (Chat) NewReplyWriter(o wire.ReplyOptions) wire.ReplyWriter {
	object, messageKey := "chat.completion", `"message":{"role":"assistant",`
	if o.Request.Stream {
		object, messageKey = "chat.completion.chunk", `"delta":{`
	}
	w := newChoicesWriter(o, "chatcmpl-", object)
	w.messageKey = messageKey
	w.firstChoice = `"choices":[{"index":0,"delta":{"role":"assistant","content":""},"logprobs":null,"finish_reason":null}]`
	return w
}
