package formats

import (
	"bytes"

	"github.com/turnload/turnload/internal/wire"
)

// dropOverlongPrompts overwrites with spaces each prompt of a row that has more values than a
// request may. The parser would need gigabytes for it, and the row still counts by its usage.
func dropOverlongPrompts(row []byte) {
	for i := 0; i < len(row); i++ {
		if row[i] != '"' {
			continue
		}
		end := wire.ClosingQuote(row, i)
		key, rest := string(row[i+1:min(end, i+16)]), bytes.TrimLeft(row[min(end+1, len(row)):], " \t\r\n:")
		i = end
		holdsPrompt := key == "messages" || key == "input" || key == "contents" || key == "tools" || key == "attributes"
		if !holdsPrompt || len(rest) == 0 || rest[0] != '[' && rest[0] != '{' {
			continue
		}
		size := eachMember(rest, func([]byte) {})
		if size < 0 {
			return // it is cut off, which the parser reports
		}
		switch list := rest[:size]; {
		case !wire.TooManyValues(list):
		case key == "attributes":
			dropPromptAttributes(list)
		default:
			fillWithSpaces(list[1 : size-1])
		}
		i = len(row) - len(rest) + size - 1
	}
}

// dropPromptAttributes keeps those of a span's attributes that are neither numbered nor overlong.
func dropPromptAttributes(list []byte) {
	kept := []byte{list[0]}
	eachMember(list, func(member []byte) {
		// The name comes first in an object, and in OTLP after "key".
		name := bytes.TrimLeft(member, "{ \t\r\n")
		name = bytes.TrimLeft(bytes.TrimPrefix(name, []byte(`"key"`)), "\": \t\r\n")
		if !isNumbered(name) && !wire.TooManyValues(member) {
			kept = append(append(kept, member...), ',')
		}
	})
	kept = bytes.TrimSuffix(kept, []byte(","))
	fillWithSpaces(list[copy(list, kept) : len(list)-1])
}

func fillWithSpaces(text []byte) {
	for i := range text {
		text[i] = ' '
	}
}

// eachMember visits what the list or object at the start of text holds, and returns its size, or -1 if it does not end.
func eachMember(text []byte, visit func([]byte)) int {
	for i, start, depth := 0, 1, 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			i = wire.ClosingQuote(text, i)
		case '[', '{':
			depth++
		case ',':
			if depth == 1 {
				visit(text[start:i])
				start = i + 1
			}
		case ']', '}':
			if depth--; depth == 0 {
				visit(text[start:i])
				return i + 1
			}
		}
	}
	return -1
}
