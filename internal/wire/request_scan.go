package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
)

const jsonSpace = " \t\r\n"

// splitObject cuts a JSON object into its members, without looking into their
// values. No library does that without building or checking every element of
// a prompt, which costs more than all the rest of a routing decision.
func splitObject(body []byte) ([]Field, error) {
	rest := bytes.TrimPrefix(body, []byte("\ufeff"))
	take := func(mark byte) (found bool) {
		rest, found = bytes.CutPrefix(bytes.TrimLeft(rest, jsonSpace), []byte{mark})
		return found
	}
	value := func() []byte {
		rest = bytes.TrimLeft(rest, jsonSpace)
		text := rest[:valueEnd(rest)]
		rest = rest[len(text):]
		return bytes.TrimRight(text, jsonSpace)
	}
	expected := func(what string) error {
		if len(rest) == 0 {
			return errors.New("it ends too early")
		}
		return fmt.Errorf("expected %s at byte %d", what, len(body)-len(rest))
	}

	if !take('{') {
		return nil, expected("{")
	}
	var fields []Field
	for !take('}') {
		if len(fields) > 0 && !take(',') {
			return nil, expected(", or }")
		}
		var field Field
		if name := value(); json.Unmarshal(name, &field.Name) != nil || name[0] != '"' || !take(':') {
			return nil, expected("a quoted name and a colon")
		}
		field.Value = value()
		if len(field.Value) == 0 {
			return nil, expected("a value")
		}
		if len(fields) == maxFields {
			return nil, fmt.Errorf("it has more than the limit of %d members", maxFields)
		}
		fields = append(fields, field)
	}
	rest = bytes.TrimLeft(rest, jsonSpace)
	if len(rest) > 0 {
		return nil, expected("the end")
	}
	return fields, nil
}

// valueEnd returns the index of the separator that follows the JSON value at
// the start of text, or len(text).
func valueEnd(text []byte) int {
	depth := 0
	for i := flatListLength(text); i < len(text); i++ {
		switch text[i] {
		case '"':
			i = ClosingQuote(text, i)
		case '[', '{':
			depth++
		case ']', '}':
			depth--
			if depth < 0 {
				return i
			}
		case ',', ':':
			if depth == 0 {
				return i
			}
		}
	}
	return len(text)
}

// flatListLength returns the length of the list at the start of text if it
// holds no string or list, and else 0. That skips a prompt of token ids at the speed of IndexByte.
func flatListLength(text []byte) int {
	if !bytes.HasPrefix(text, []byte("[")) {
		return 0
	}
	end := bytes.IndexByte(text, ']')
	if end < 0 || bytes.IndexByte(text[1:end], '"') >= 0 || bytes.IndexByte(text[1:end], '[') >= 0 {
		return 0
	}
	return end + 1
}

// ClosingQuote returns the index of the quote that ends the string opened at start, or len(text).
func ClosingQuote(text []byte, start int) int {
	for i := start + 1; ; i++ {
		next := bytes.IndexByte(text[i:], '"')
		if next < 0 {
			return len(text)
		}
		i += next
		if backslashes := i - len(bytes.TrimRight(text[:i], `\`)); backslashes%2 == 0 {
			return i
		}
	}
}
