package openai

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/valyala/fastjson"
)

// A Message is one message of a chat. Its content is its text, or that of its
// parts, followed by its tool calls as JSON.
type Message struct {
	Role    string
	Content []byte
}

var errPromptType = errors.New("must be a string, a list of token ids (whole numbers from 0), or a list of either")

func (r *IncomingRequest) readPrompt(value []byte) error {
	r.IDs, r.Text, r.Prompts = nil, nil, 1
	var flat bool
	if r.IDs, flat = appendIDs(nil, value); !flat {
		if err := r.readPrompts(value); err != nil {
			return err
		}
	}
	if len(r.IDs)+len(r.Text) == 0 {
		return errors.New("is empty")
	}
	return nil
}

// readPrompts reads a string, or a list of prompts.
func (r *IncomingRequest) readPrompts(value []byte) error {
	list, isList := bytes.CutPrefix(value, []byte("["))
	if !isList {
		return r.appendText(value)
	}
	for ; ; r.Prompts++ {
		end := valueEnd(list)
		prompt := bytes.Trim(list[:end], jsonSpace)
		if ids, ok := appendIDs(r.IDs, prompt); ok {
			r.IDs = ids
		} else if err := r.appendText(prompt); err != nil {
			return err
		}
		if string(list[end:]) == "]" {
			return nil
		}
		if list, isList = bytes.CutPrefix(list[end:], []byte(",")); !isList {
			return errInvalidJSON
		}
	}
}

func (r *IncomingRequest) appendText(value []byte) error {
	if !bytes.HasPrefix(value, []byte(`"`)) {
		return errPromptType
	}
	text, err := parseStrictly(value)
	r.Text = append(r.Text, text.GetStringBytes()...)
	return err
}

// appendIDs appends a JSON list of token ids. If list is anything else it returns nil and false.
func appendIDs(ids []uint32, list []byte) ([]uint32, bool) {
	last := len(list) - 1
	if last < 1 || list[0] != '[' || list[last] != ']' {
		return nil, false
	}
	if skipSpace(list, 1) == last {
		return ids, true
	}
	ids = slices.Grow(ids, bytes.Count(list, []byte(","))+1)
	for i := 1; ; i++ { // the closing bracket stops every scan
		i = skipSpace(list, i)
		start, id := i, uint64(0)
		for ; list[i]-'0' <= 9 && id <= math.MaxUint32; i++ {
			id = 10*id + uint64(list[i]-'0')
		}
		if i == start || id > math.MaxUint32 || (list[start] == '0' && i > start+1) {
			return nil, false
		}
		ids = append(ids, uint32(id))
		if i = skipSpace(list, i); i == last {
			return ids, true
		}
		if list[i] != ',' {
			return nil, false
		}
	}
}

func skipSpace(text []byte, i int) int {
	for text[i] <= ' ' && (text[i] == ' ' || text[i] == '\n' || text[i] == '\r' || text[i] == '\t') {
		i++
	}
	return i
}

// parseStrictly refuses what fastjson's parser lets pass; the parser goes first,
// because only it limits the depth. Some raw control characters in a string still
// pass, and are left to the engine: json.Valid would double the cost of a request.
func parseStrictly(text []byte) (*fastjson.Value, error) {
	value, err := fastjson.ParseBytes(text)
	if err != nil || fastjson.ValidateBytes(text) != nil {
		return nil, errInvalidJSON
	}
	return value, nil
}

func (r *IncomingRequest) readMessages(text []byte) error {
	list, err := parseStrictly(text)
	if err != nil {
		return err
	}
	if len(list.GetArray()) == 0 {
		return errors.New("must be a list of at least one message")
	}
	r.Messages, r.Prompts = nil, 1
	for i, value := range list.GetArray() {
		message, err := readMessage(value)
		if err != nil {
			return fmt.Errorf("has a fault in message %d: %w", i, err)
		}
		r.Messages = append(r.Messages, message)
	}
	return nil
}

func readMessage(value *fastjson.Value) (Message, error) {
	m := Message{Role: string(value.GetStringBytes("role"))}
	if m.Role == "" {
		return m, errors.New(`it needs a "role"`)
	}
	switch content := value.Get("content"); {
	case content == nil || content.Type() == fastjson.TypeNull:
	case content.Type() == fastjson.TypeString:
		m.Content = slices.Clip(content.GetStringBytes())
	case content.Type() == fastjson.TypeArray:
		for _, part := range content.GetArray() {
			m.Content = append(m.Content, part.GetStringBytes()...)
			m.Content = append(m.Content, part.GetStringBytes("text")...)
		}
	default:
		return m, errors.New(`its "content" must be a string or a list of parts`)
	}
	for _, call := range value.GetArray("tool_calls") {
		m.Content = call.MarshalTo(m.Content)
	}
	return m, nil
}
