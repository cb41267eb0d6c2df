// Package anthropic implements wire.API for Anthropic's Messages, as vLLM and its peers serve it.
package anthropic

import (
	"encoding/json"

	"github.com/turnload/turnload/internal/wire"
)

// RouteMessages is the API's route.
const RouteMessages = "/v1/messages"

// Messages is the API that Claude Code speaks. It has no way to force a reply's length.
type Messages struct{}

func (Messages) Name() string        { return "messages" }
func (Messages) Route() string       { return RouteMessages }
func (Messages) TakesMessages() bool { return true }

// AuthHeaders sends a key twice: Anthropic reads X-Api-Key, and vLLM and SGLang read Authorization.
func (Messages) AuthHeaders(key string) []wire.Header {
	headers := []wire.Header{{Name: "Anthropic-Version", Value: "2023-06-01"}}
	if key == "" {
		return headers
	}
	return append(headers, wire.Header{Name: "X-Api-Key", Value: key}, wire.Header{Name: "Authorization", Value: "Bearer " + key})
}

func (Messages) BodyLayout(wire.Server, bool) wire.BodyLayout {
	return wire.BodyLayout{
		Fields:       map[string]json.RawMessage{},
		LengthFields: []string{"max_tokens"},
		Reserved:     []string{"messages", "max_tokens"},
	}
}

func (Messages) WritePrompt(w wire.JSONWriter, p wire.Prompt) {
	c := p.Conversation
	w.Tools(c.Tools, "{", "input_schema", "}")
	if len(c.System) > 0 {
		w.Raw(`"system":`)
		w.Text(c.System)
		w.Raw(",")
	}
	w.Raw(`"messages":[`)
	for i := 0; i < len(c.Messages); {
		w.Comma(i)
		i += writeMessage(w, c.Messages[i:])
	}
	w.Raw("]")
}

// writeMessage writes one of Anthropic's messages, and returns how many of ours that took.
func writeMessage(w wire.JSONWriter, messages []wire.Message) (taken int) {
	switch m := &messages[0]; m.Role {
	case wire.RoleTool:
		w.Raw(`{"role":"user","content":[`)
		for ; taken < len(messages) && messages[taken].Role == wire.RoleTool; taken++ {
			w.Comma(taken)
			w.Raw(`{"type":"tool_result","tool_use_id":`)
			w.String(messages[taken].CallID)
			w.Raw(`,"content":`)
			w.Content(&messages[taken])
			w.Raw("}")
		}
		w.Raw("]}")
		return taken
	case wire.RoleAssistant:
		w.Raw(`{"role":"assistant","content":[`)
		writeBlocks(w, m)
		w.Raw("]}")
	default:
		w.Raw(`{"role":"`, string(m.Role), `","content":`)
		w.Content(m)
		w.Raw("}")
	}
	return 1
}

func writeBlocks(w wire.JSONWriter, m *wire.Message) {
	blocks := 0
	open := func(text string) {
		w.Comma(blocks)
		w.Raw(text)
		blocks++
	}
	if len(m.Reasoning) > 0 {
		open(`{"type":"thinking","signature":"","thinking":`)
		w.Text(m.Reasoning)
		w.Raw("}")
	}
	if m.HasText() {
		open(`{"type":"text","text":`)
		w.Content(m)
		w.Raw("}")
	}
	for _, call := range m.Calls {
		open(`{"type":"tool_use","id":`)
		w.String(call.ID)
		w.Raw(`,"name":`)
		w.String(call.Name)
		w.Raw(`,"input":`)
		w.Bytes(call.Arguments)
		w.Raw("}")
	}
}
