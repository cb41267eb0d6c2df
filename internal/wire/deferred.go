package wire

import (
	"cmp"
	"slices"

	"github.com/valyala/fastjson"
)

// IsDeferred reports whether a tool's definition has defer_loading. A chat template
// that knows the field leaves such a tool out, until a tool result refers to it.
func IsDeferred(tool *fastjson.Value) bool {
	return tool.GetBool("defer_loading") || tool.GetBool("function", "defer_loading")
}

// ToolReferences returns the names of the tools that a tool result's content refers to.
func ToolReferences(content *fastjson.Value) (names []string) {
	for _, part := range content.GetArray() {
		if string(part.GetStringBytes("type")) == "tool_reference" {
			names = append(names, string(part.GetStringBytes("tool_name"))+string(part.GetStringBytes("name")))
		}
	}
	return names
}

// placeDeferredTools moves the deferred tools out of Tools, each into the first
// message that refers to it. Loading one then leaves the prefix as it was.
func (c *Conversation) placeDeferredTools() {
	deferred := map[string]Tool{}
	c.Tools = slices.DeleteFunc(changeTools(c.Tools, c.toolChanges), func(tool Tool) bool {
		if tool.Deferred {
			deferred[tool.Name] = tool
		}
		return tool.Deferred
	})
	c.toolChanges = nil
	for i := range c.Messages {
		m := &c.Messages[i]
		m.Text = slices.Clip(m.Text)
		for _, name := range m.LoadsTools {
			tool := deferred[name]
			delete(deferred, name)
			for _, text := range [][]byte{[]byte(name), tool.Description, tool.Schema} {
				m.Text = append(append(m.Text, ' '), text...)
			}
		}
		m.LoadsTools = nil
	}
}

func (c *Conversation) noteToolChanges(message *fastjson.Value) {
	for _, block := range message.GetArray("content") {
		if kind := string(block.GetStringBytes("type")); kind == "tool_addition" || kind == "tool_removal" {
			c.toolChanges = append(c.toolChanges, block)
		}
	}
}

// changeTools returns the tools at the conversation's end, which is the one list that vLLM gives the template.
func changeTools(tools []Tool, changes []*fastjson.Value) []Tool {
	if len(changes) == 0 {
		return tools
	}
	indexOf, removed := map[string]int{}, map[string]bool{}
	for i, tool := range tools {
		indexOf[tool.Name] = i
	}
	for _, change := range changes {
		definition := change.Get("tool", "definition") // without one, the tool is a reference
		tool := ReadTool(cmp.Or(definition, change.Get("tool")), "input_schema")
		removed[tool.Name] = string(change.GetStringBytes("type")) == "tool_removal"
		switch i, known := indexOf[tool.Name]; {
		case known && definition != nil:
			tools[i] = tool
		case known:
			tools[i].Deferred = false
		case definition != nil:
			indexOf[tool.Name], tools = len(tools), append(tools, tool)
		}
	}
	return slices.DeleteFunc(tools, func(tool Tool) bool { return removed[tool.Name] })
}
