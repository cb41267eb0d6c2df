package formats

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/valyala/fastjson"

	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/apis"
)

// loggedPrompt reads a request of any API from its messages and the rest of its
// body, which may be nil. It returns nil unless they hold the whole prompt.
func loggedPrompt(messages, body *fastjson.Value) *wire.Conversation {
	if messages == nil || len(body.GetStringBytes("previous_response_id")) > 0 {
		return nil
	}
	api := apiOf(messages, body)
	fields := map[string]*fastjson.Value{messagesKey(api): messages, "tools": body.Get("tools"), "instructions": body.Get("instructions")}
	// LiteLLM repeats a system prompt that is a string as the first message.
	if system := body.GetStringBytes("system"); system == nil || !slices.Equal(system, messages.GetStringBytes("0", "content")) {
		fields["system"] = body.Get("system")
	}
	prompt := conversation(api, fields)
	// Of a request that it translates, LiteLLM logs the client's messages and the server's tools.
	if prompt != nil && api == "messages" && body.Exists("tools", "0", "function") {
		tools := conversation("responses", map[string]*fastjson.Value{"input": new(fastjson.Arena).NewString(""), "tools": body.Get("tools")})
		prompt.Tools = cmp.Or(tools, prompt).Tools
	}
	return unlessWithheld(prompt)
}

// bodyPrompt is loggedPrompt for a whole body.
func bodyPrompt(body *fastjson.Value) *wire.Conversation {
	return loggedPrompt(cmp.Or(body.Get("messages"), body.Get("input")), body)
}

func messagesKey(api string) string {
	if api == "responses" {
		return "input"
	}
	return "messages"
}

// apiOf tells the API from a request's shape, or returns "" for one that turnload
// does not speak. Messages of plain text read alike in all.
func apiOf(messages, body *fastjson.Value) string {
	if messages.Type() == fastjson.TypeString || body.Exists("input") || body.Exists("instructions") {
		return "responses"
	}
	api := "chat"
	if body.Exists("system") || body.Exists("tools", "0", "input_schema") {
		api = "messages"
	}
	for _, message := range messages.GetArray() {
		switch {
		case message.Exists("tool_calls", "0"), message.Exists("tool_call_id"):
			return "chat"
		case message.Exists("type") && !message.Exists("role"):
			return "responses"
		case message.Exists("parts"):
			return ""
		}
		for _, part := range message.GetArray("content") {
			switch string(part.GetStringBytes("type")) {
			case "tool_use", "tool_result", "thinking":
				api = "messages"
			case "":
				if part.Type() == fastjson.TypeObject { // as in Bedrock's Converse
					return ""
				}
			}
		}
	}
	return api
}

// unlessWithheld returns nil for a prompt whose text a logger has removed or
// replaced. All such prompts are alike, and would seem to share everything.
func unlessWithheld(prompt *wire.Conversation) *wire.Conversation {
	if prompt == nil || !slices.ContainsFunc(prompt.Messages, func(m wire.Message) bool { return m.HasText() }) {
		return nil
	}
	text := prompt.Messages[len(prompt.Messages)-1].Text
	switch strings.ToLower(string(text[:min(len(text), 64)])) {
	case "redacted-by-litellm", "default-message-value", "websocket connection", "no-message-pass-through-endpoint",
		"__redacted__", "[redacted]", "<redacted>":
		return nil
	}
	return prompt
}

// loggedReply reads the answer of any API, as the message by which a later request would repeat it.
func loggedReply(response *fastjson.Value) wire.Message {
	list := cmp.Or(response.Get("output"), response)
	if list.GetArray() == nil {
		message := cmp.Or(response.Get("choices", "0", "message"), response)
		if !message.Exists("role") {
			return wire.Message{}
		}
		list = new(fastjson.Arena).NewArray()
		list.SetArrayItem(0, message)
	}
	api := apiOf(list, nil)
	if reply := conversation(api, map[string]*fastjson.Value{messagesKey(api): list}); reply != nil {
		return reply.Messages[len(reply.Messages)-1]
	}
	return wire.Message{}
}

// hasContent reports whether a reply has anything from which to estimate its length.
func hasContent(reply wire.Message) bool {
	return len(reply.Text)+len(reply.Reasoning)+len(reply.Calls) > 0
}

// unwrap returns the JSON that a string holds, and any other value as it is. It is nil for other text.
func unwrap(parser *fastjson.Parser, value *fastjson.Value) *fastjson.Value {
	if value == nil || value.Type() != fastjson.TypeString {
		return value
	}
	text := value.GetStringBytes()
	if wire.TooManyValues(text) {
		return nil
	}
	inner, _ := parser.ParseBytes(text)
	return inner
}

// conversation parses the request of an API, given its fields. It returns nil if they make none.
func conversation(api string, fields map[string]*fastjson.Value) *wire.Conversation {
	body := []byte("{")
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if value := fields[name]; value != nil && value.Type() != fastjson.TypeNull {
			body = append(value.MarshalTo(append(body, `"`+name+`":`...)), ',')
		}
	}
	parser, err := apis.Named(api)
	if err != nil {
		return nil
	}
	request, err := parser.ParseRequest(append(bytes.TrimSuffix(body, []byte(",")), '}'))
	if err != nil || request.Conversation == nil || len(request.Conversation.Messages) == 0 {
		return nil
	}
	return request.Conversation
}
