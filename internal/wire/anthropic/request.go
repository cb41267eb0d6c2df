package anthropic

import (
	"github.com/valyala/fastjson"

	"github.com/turnload/turnload/internal/wire"
)

func (Messages) ParseRequest(body []byte) (*wire.Request, error) {
	return wire.ParseConversation(body, "messages", map[string]wire.Reader{
		"messages": wire.EachMessage(readMessage), "system": wire.ReadSystem, "tools": readTools,
	})
}

func readTools(c *wire.Conversation, tools *fastjson.Value) error {
	c.Tools = nil
	for _, tool := range tools.GetArray() {
		c.Tools = append(c.Tools, wire.ReadTool(tool, "input_schema"))
	}
	return nil
}

// readMessage makes each tool result a message, before the text that comes with them.
func readMessage(c *wire.Conversation, value *fastjson.Value) error {
	m, err := c.ReadMessage(value)
	if err != nil {
		return err
	}
	results := 0
	for _, block := range value.GetArray("content") {
		switch string(block.GetStringBytes("type")) {
		case "thinking":
			m.Reasoning = append(m.Reasoning, block.GetStringBytes("thinking")...)
		case "tool_use":
			m.Calls = append(m.Calls, wire.ToolCall{
				ID: string(block.GetStringBytes("id")), Name: string(block.GetStringBytes("name")), Arguments: wire.JSONText(block.Get("input")),
			})
		case "tool_result":
			text, _ := wire.ContentText(block.Get("content")) // any other content is no text
			c.Add(wire.Message{
				Role: wire.RoleTool, Text: text, CallID: string(block.GetStringBytes("tool_use_id")), LoadsTools: wire.ToolReferences(block.Get("content")),
			})
			results++
		}
	}
	if m.HasText() || results == 0 {
		c.Add(m)
	}
	return nil
}
