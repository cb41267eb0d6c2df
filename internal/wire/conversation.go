package wire

import (
	"iter"
	"slices"

	"github.com/valyala/fastjson"
)

// A Prompt is the input of a request that is being sent: IDs, or for an API
// that takes messages a Conversation. It may be written more than once.
type Prompt struct {
	// IDs yields the token ids piece by piece. A piece is valid until the next.
	IDs          iter.Seq[[]uint32]
	Conversation *Conversation
}

// IDPrompt returns the prompt of some token ids.
func IDPrompt(ids ...uint32) Prompt { return Prompt{IDs: slices.Values([][]uint32{ids})} }

// A Conversation is the part of a request that a chat template renders, whatever the API.
type Conversation struct {
	Tools []Tool
	// System is the system prompt. Further system messages are among the others.
	System   []byte
	Messages []Message
	// BillingLine is what WithoutBillingLine has taken out, or nil.
	BillingLine []byte

	// toolChanges are the tool_addition and tool_removal blocks of Messages, until parsing ends.
	toolChanges []*fastjson.Value
}

// Add appends a message. A leading system message becomes System, and an empty one is left out.
func (c *Conversation) Add(m Message) {
	switch {
	case m.Role == RoleSystem && !m.HasText():
	case m.Role == RoleSystem && len(m.Text) > 0 && len(c.System)+len(c.Messages) == 0:
		c.System = m.Text
	default:
		c.Messages = append(c.Messages, m)
	}
}

// A Tool is the definition of a function that the model may call.
type Tool struct {
	Name        string
	Description []byte
	// Schema is JSON, or empty.
	Schema []byte
	// Deferred is defer_loading. Parsing moves such tools out of Conversation.Tools; see placeDeferredTools.
	Deferred bool
}

// A Role says who wrote a message.
type Role string

// The roles. A request may bring others.
const (
	RoleSystem    Role = "system"
	RoleUser      Role = "user"
	RoleAssistant Role = "assistant"
	RoleTool      Role = "tool"
)

// RoleNamed returns the role that a request calls name.
func RoleNamed(name []byte) Role {
	if string(name) == "developer" {
		return RoleSystem
	}
	return Role(name)
}

// A Message is one message of a Conversation. Each tool result is one.
type Message struct {
	Role Role
	Text []byte
	// Filler, if set, yields the text in place of Text, piece by piece, so that
	// a long made-up message is never held in memory. It yields only ASCII
	// letters and spaces. A parsed request has none.
	Filler iter.Seq[[]byte]

	// The assistant reasons before its text, and calls tools after it.
	Reasoning []byte
	Calls     []ToolCall
	// CallID names the call that a tool result answers.
	CallID string
	// LoadsTools names the tools that a tool result refers to, until the parser has put them in its Text.
	LoadsTools []string
}

// Content returns the message's text, from Text or from Filler.
func (m *Message) Content() []byte {
	if m.Filler == nil {
		return m.Text
	}
	var text []byte
	for piece := range m.Filler {
		text = append(text, piece...)
	}
	return text
}

// HasText reports whether Content has any bytes.
func (m *Message) HasText() bool { return m.Filler != nil || len(m.Text) > 0 }

// A ToolCall is the assistant's call of a Tool.
type ToolCall struct {
	ID, Name string
	// Arguments is a JSON object, unless the reply was cut or malformed.
	Arguments []byte
}
