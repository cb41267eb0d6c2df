package wire

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"iter"
	"slices"
	"strconv"
	"sync"
	"unicode/utf8"
)

const (
	jsonBufferSize = 8 << 10
	idsAtOnce      = 512
	// idBytes is the most that one id takes.
	idBytes = len(",4294967295")
)

// A JSONWriter writes the JSON of a prompt, for which encoding/json is too slow
// and needs too much memory. Its BodyWriter reports any error.
type JSONWriter struct{ buffer *bufio.Writer }

// Raw writes texts as they are.
func (w JSONWriter) Raw(texts ...string) {
	for _, text := range texts {
		_, _ = w.buffer.WriteString(text)
	}
}

// Bytes writes text as it is.
func (w JSONWriter) Bytes(text []byte) { _, _ = w.buffer.Write(text) }

// Comma writes the comma that precedes the element at an index of a list.
func (w JSONWriter) Comma(index int) {
	if index > 0 {
		w.Raw(",")
	}
}

// String writes a JSON string.
func (w JSONWriter) String(text string) { w.Bytes(AppendString(w.buffer.AvailableBuffer(), text)) }

// Text writes a JSON string.
func (w JSONWriter) Text(text []byte) {
	if needsEscapes(text) {
		w.String(string(text))
		return
	}
	w.Raw(`"`)
	w.Bytes(text)
	w.Raw(`"`)
}

// Content writes a message's text as a JSON string.
func (w JSONWriter) Content(m *Message) {
	if m.Filler == nil {
		w.Text(m.Text)
		return
	}
	w.Raw(`"`)
	for piece := range m.Filler {
		w.Bytes(piece)
	}
	w.Raw(`"`)
}

// Tools writes the member "tools" and a comma, if there are any. The APIs differ
// in what opens and closes a definition, and in the key of its schema.
func (w JSONWriter) Tools(tools []Tool, opening, schemaKey, closing string) {
	if len(tools) == 0 {
		return
	}
	w.Raw(`"tools":[`)
	for i, tool := range tools {
		w.Comma(i)
		w.Raw(opening, `"name":`)
		w.String(tool.Name)
		w.Raw(`,"description":`)
		w.Text(tool.Description)
		w.Raw(`,"`, schemaKey, `":`)
		w.Bytes(tool.Schema)
		w.Raw(closing)
	}
	w.Raw("],")
}

// IDs writes a list of at least one token id.
func (w JSONWriter) IDs(pieces iter.Seq[[]uint32]) {
	digits, opened := idDigits(), false
	for piece := range pieces {
		for ids := range slices.Chunk(piece, idsAtOnce) {
			if w.buffer.Available() < idBytes*len(ids) && w.buffer.Flush() != nil {
				return
			}
			text := digits.format(w.buffer.AvailableBuffer()[:idBytes*len(ids)], ids)
			if !opened {
				text[0], opened = '[', true
			}
			w.Bytes(text)
		}
	}
	w.Raw("]")
}

// digitTables format the ids from 100 to 999,999 several times faster than strconv.
type digitTables struct {
	// An entry of hundreds holds a comma and the digits, with their count in the top byte.
	hundreds [10_000]uint64
	units    [100]uint16
}

var idDigits = sync.OnceValue(func() *digitTables {
	t := new(digitTables)
	for i := range t.hundreds {
		var text [8]byte
		text[7] = byte(len(strconv.AppendInt(append(text[:0], ','), int64(i), 10)))
		t.hundreds[i] = binary.LittleEndian.Uint64(text[:])
	}
	for i := range t.units {
		t.units[i] = binary.LittleEndian.Uint16([]byte{byte('0' + i/10), byte('0' + i%10)})
	}
	return t
})

// format writes each id after a comma, and returns the part of the buffer that it used.
func (t *digitTables) format(buffer []byte, ids []uint32) []byte {
	n := 0
	for _, id := range ids {
		if id < 100 || id/100 >= uint32(len(t.hundreds)) {
			n = len(strconv.AppendUint(append(buffer[:n], ','), uint64(id), 10))
			continue
		}
		hundreds := t.hundreds[id/100]
		binary.LittleEndian.PutUint64(buffer[n:], hundreds)
		n += int(hundreds>>56) + 2
		binary.LittleEndian.PutUint16(buffer[n-2:], t.units[id%100])
	}
	return buffer[:n]
}

// AppendString appends a JSON string. Plain ASCII costs no allocation.
func AppendString[T string | []byte](dst []byte, text T) []byte {
	if needsEscapes(text) {
		quoted, _ := json.Marshal(string(text)) // a string always marshals
		return append(dst, quoted...)
	}
	return append(append(append(dst, '"'), text...), '"')
}

func needsEscapes[T string | []byte](text T) bool {
	for i := range len(text) {
		if c := text[i]; c < ' ' || c == '"' || c == '\\' || c >= utf8.RuneSelf {
			return true
		}
	}
	return false
}
