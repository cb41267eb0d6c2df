package prompt

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"github.com/turnload/turnload/internal/wire"
)

// MaxTools is the most tools that a request may define.
const MaxTools = 1000

const (
	// descriptionWords makes a definition some 120 tokens, like one of a coding agent's smaller tools.
	descriptionWords = 60
	toolSchema       = `{"type":"object","properties":{"path":{"type":"string","description":"the file to work on"}},"required":["path"]}`
	callArguments    = `{"path":"main.go"}`
)

// Tools returns the definitions of so many made-up tools. Those of two salts differ from their start.
func Tools(salt string, count int) []wire.Tool {
	tools := make([]wire.Tool, count)
	for i := range tools {
		key := derive(saltKey(salt), kindTool, i)
		description := filler{{key, descriptionWords}}.message("")
		name := bytes.ReplaceAll(description.Content()[:2*wordBytes], []byte(" "), []byte("_"))
		tools[i] = wire.Tool{Name: string(name) + strconv.Itoa(i), Description: description.Content(), Schema: []byte(toolSchema)}
	}
	return tools
}

// Continue appends a reply and the input that follows it, as an agent would. If
// the conversation has tools, the input is the result of the reply's first call,
// and a reply without a call gets one.
func Continue(c *wire.Conversation, reply, input wire.Message) {
	reply = withValidCalls(reply)
	// Mistral's templates take only ids of nine letters or digits.
	callID := func(i int) string { return fmt.Sprintf("c%06d%02d", len(c.Messages), i%100) }
	if len(reply.Calls) == 0 && len(c.Tools) > 0 {
		tool := c.Tools[len(c.Messages)/2%len(c.Tools)]
		reply.Calls = []wire.ToolCall{{Name: tool.Name, Arguments: []byte(callArguments)}}
	}
	for i := range reply.Calls {
		reply.Calls[i].ID = cmp.Or(reply.Calls[i].ID, callID(i))
	}
	if !reply.HasText() && len(reply.Reasoning)+len(reply.Calls) == 0 {
		reply.Text = []byte("ok") // templates refuse an empty message
	}
	reply.Role, input.Role = wire.RoleAssistant, wire.RoleUser
	c.Add(reply)
	if len(reply.Calls) == 0 {
		c.Add(input)
	}
	for _, call := range reply.Calls {
		input.Role, input.CallID = wire.RoleTool, call.ID
		c.Add(input)
		input = wire.Message{Text: []byte("ok")} // every call needs a result
	}
}

// withValidCalls returns a reply with a list of calls of its own. One that was cut
// off or is malformed becomes text, since a server would refuse to take it back.
func withValidCalls(reply wire.Message) wire.Message {
	calls := reply.Calls
	reply.Calls = nil
	for _, call := range calls {
		call.Arguments = bytes.TrimSpace(call.Arguments)
		if len(call.Arguments) == 0 {
			call.Arguments = []byte("{}")
		}
		if call.Name != "" && call.Arguments[0] == '{' && json.Valid(call.Arguments) {
			reply.Calls = append(reply.Calls, call)
		} else {
			reply.Text = slices.Concat(reply.Text, []byte(call.Name), call.Arguments)
		}
	}
	return reply
}
