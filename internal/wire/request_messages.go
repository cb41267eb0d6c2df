package wire

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/valyala/fastjson"
)

// A Reader reads a member of a body, or one message, into a Conversation.
type Reader func(*Conversation, *fastjson.Value) error

// ParseConversation is ParseRequest for an API that takes messages. It has a
// Reader for each member that belongs to the Conversation.
func ParseConversation(body []byte, promptField string, readers map[string]Reader) (*Request, error) {
	c := new(Conversation)
	defer c.placeDeferredTools()
	return ParseRequest(body, promptField, func(r *Request, field Field) error {
		r.Conversation = c
		read := readers[field.Name]
		if read == nil {
			return r.ReadOption(field)
		}
		value, err := field.parse()
		if err != nil {
			return err
		}
		return read(c, value)
	})
}

// EachMessage returns the Reader of a list of messages.
func EachMessage(read Reader) Reader {
	return func(c *Conversation, list *fastjson.Value) error {
		if len(list.GetArray()) == 0 {
			return errors.New("must be a list of at least one message")
		}
		c.Messages = nil
		for i, value := range list.GetArray() {
			if err := read(c, value); err != nil {
				return fmt.Errorf("has an error in message %d: %w", i, err)
			}
		}
		return nil
	}
}

// ReadSystem is the Reader of a system prompt. An earlier one becomes the first message.
func ReadSystem(c *Conversation, content *fastjson.Value) error {
	if text := c.systemText(content); len(text) > 0 {
		if len(c.System) > 0 {
			c.Messages = slices.Insert(c.Messages, 0, Message{Role: RoleSystem, Text: c.System})
		}
		c.System = text
	}
	return nil
}

// ReadMessage reads the role and the text of a message.
func (c *Conversation) ReadMessage(value *fastjson.Value) (Message, error) {
	role := RoleNamed(value.GetStringBytes("role"))
	if role == "" {
		return Message{}, errors.New(`it needs a "role"`)
	}
	text, ok := ContentText(value.Get("content"))
	if !ok {
		return Message{}, errors.New(`its "content" must be a string or a list of parts`)
	}
	c.noteToolChanges(value)
	switch role {
	case RoleSystem:
		return Message{Role: role, Text: c.systemText(value.Get("content"))}, nil
	case RoleTool:
		return Message{Role: role, Text: text, LoadsTools: ToolReferences(value.Get("content"))}, nil
	}
	return Message{Role: role, Text: text}, nil
}

// ReadTool reads a tool whose schema has the given key. One that the server
// provides has only a type, which serves as its name.
func ReadTool(value *fastjson.Value, schemaKey string) Tool {
	name := value.GetStringBytes("name")
	if name == nil {
		name = value.GetStringBytes("type")
	}
	return Tool{string(name), value.GetStringBytes("description"), JSONText(value.Get(schemaKey)), IsDeferred(value)}
}

// ContentText returns the text of a content that is a string or a list of
// parts, and reports whether it is one of those or absent.
func ContentText(content *fastjson.Value) (text []byte, ok bool) {
	if content == nil || content.Type() == fastjson.TypeNull {
		return nil, true
	}
	if content.Type() == fastjson.TypeString {
		return slices.Clip(content.GetStringBytes()), true
	}
	for _, part := range content.GetArray() {
		text = appendPartText(text, part)
	}
	return text, content.Type() == fastjson.TypeArray
}

// appendPartText appends the text of one part of a content. An image, a sound or a file becomes a
// short hash, which tells prompts apart without counting its bytes as text.
func appendPartText(text []byte, part *fastjson.Value) []byte {
	if part.Type() == fastjson.TypeString {
		return append(text, part.GetStringBytes()...)
	}
	if partText := part.GetStringBytes("text"); len(text) == 0 && len(partText) > 0 {
		return slices.Clip(partText) // most contents have one part, which needs no copy
	} else if len(partText) > 0 {
		return append(text, partText...)
	}
	for _, key := range []string{"source", "image_url", "video_url", "audio_url", "input_audio", "file", "file_data", "file_id"} {
		if media := part.Get(key); media != nil {
			return fmt.Appendf(text, "<%016x>", xxhash.Sum64(media.MarshalTo(nil)))
		}
	}
	return text
}

// JSONText returns a value as JSON without white space, or nil if it is absent.
func JSONText(value *fastjson.Value) []byte {
	if value == nil || value.Type() == fastjson.TypeNull {
		return nil
	}
	return value.MarshalTo(nil)
}
