package wire

import (
	"bytes"
	"errors"
)

// A few bytes of JSON make a value or a part that costs hundreds in memory, so
// the size of a body does not bound what reading it takes. An agent's context of
// a million tokens stays well below these limits.
const (
	// MaxValues bounds the JSON values of a request, its prompt's token ids aside.
	MaxValues = 250_000
	// MaxParts bounds the tools, messages and tool calls of a request.
	MaxParts = 50_000
	// maxFields bounds the members of a body.
	maxFields = 1000
)

// ErrTooManyParts reports a request over MaxValues or MaxParts.
var ErrTooManyParts = errors.New("the request has more than the limit of 50,000 tools, messages and calls, or of 250,000 JSON values")

// TooManyValues reports whether some JSON is over MaxValues. It allocates nothing.
func TooManyValues(text []byte) bool {
	if len(text) <= MaxValues {
		return false
	}
	// Counting the marks within strings too is far quicker, and clears nearly every request.
	if bytes.Count(text, []byte(","))+bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) <= MaxValues {
		return false
	}
	values := 0
	for i := 0; i < len(text) && values <= MaxValues; i++ {
		switch text[i] {
		case '"':
			i = ClosingQuote(text, i)
		case ',', '[', '{':
			values++
		}
	}
	return values > MaxValues
}

// tooManyParts reports whether a conversation, which may be nil, is over MaxParts.
func tooManyParts(c *Conversation) bool {
	if c == nil {
		return false
	}
	parts := len(c.Tools) + len(c.Messages)
	for i := range c.Messages {
		parts += len(c.Messages[i].Calls)
	}
	return parts > MaxParts
}
