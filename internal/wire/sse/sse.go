// Package sse frames server-sent events as the WHATWG standard defines them.
//
// Only the data and the kind of an event matter to an LLM stream, so comments
// and the id and retry fields are skipped.
package sse

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
)

// ContentType is the media type of an event stream.
const ContentType = "text/event-stream"

// keptCapacity is the largest buffer that a Splitter keeps between events.
const keptCapacity = 2 << 10

// Limit returns the size past which an event is refused, for a request body of
// the given size. Servers may repeat the whole prompt in one event.
func Limit(requestBytes int) int { return 1<<20 + 2*requestBytes }

// ErrTooLong reports an event that outgrew its Splitter's limit.
var ErrTooLong = errors.New("an event is longer than the limit")

// A Kind classifies an event by its name.
type Kind uint8

// The kinds of event.
const (
	// Message has no name, or the name "message".
	Message Kind = iota
	// Failure has the name "error" or, outside the standard, its data in a
	// field of that name, as older llama.cpp sends it.
	Failure
	// Other has any other name, such as "ping".
	Other
)

func kindNamed(name []byte) Kind {
	switch string(bytes.TrimSpace(name)) {
	case "", "message":
		return Message
	case "error":
		return Failure
	}
	return Other
}

// A Splitter cuts a stream into events as its pieces arrive. An event that lies
// within one piece is not copied.
type Splitter struct {
	// Limit bounds the bytes of one event, or of one line outside any event.
	Limit int
	// Shorten, if set, may cut unwanted bytes from an unfinished line in
	// place, so that a huge event needs no huge buffer.
	Shorten func(line []byte) []byte

	line    []byte // an unfinished line
	data    []byte // the event so far; may point into the caller's piece
	saved   []byte // backs data once it must outlive a piece
	hasData bool
	size    int
	afterCR bool // a LF that comes next belongs to the last line break
	started bool // the first line, which may carry a BOM, is past

	kind, endedKind Kind
}

// Kind returns the kind of the event that Next or Flush has just returned.
func (s *Splitter) Kind() Kind { return s.endedKind }

// Next consumes piece up to the end of the next event and returns that event's
// data and the rest of the piece. If no event ends in piece, data and rest are
// empty. The data is valid until the next call, and the caller may overwrite it.
func (s *Splitter) Next(piece []byte) (data, rest []byte, err error) {
	for len(piece) > 0 {
		if s.afterCR {
			s.afterCR = false
			piece = bytes.TrimPrefix(piece, []byte("\n"))
			continue
		}
		end := lineEnd(piece)
		if s.size += min(end+1, len(piece)); s.size > s.Limit {
			return nil, nil, fmt.Errorf("%w of %d bytes (1 MiB plus twice the request)", ErrTooLong, s.Limit)
		}
		if end == len(piece) {
			s.save()
			s.extendLine(piece)
			return nil, nil, nil
		}
		line := piece[:end]
		s.afterCR, piece = piece[end] == '\r', piece[end+1:]
		if data := s.endLine(line); len(data) > 0 {
			return data, piece, nil
		}
	}
	s.save()
	return nil, nil, nil
}

// extendLine adds to the unfinished line a little at a time, so that one that can be shortened stays small.
func (s *Splitter) extendLine(piece []byte) {
	for part := range slices.Chunk(piece, keptCapacity) {
		s.line = append(s.line, part...)
		if s.Shorten != nil && len(s.line) > keptCapacity && len(s.line) < 16*keptCapacity {
			s.line = s.Shorten(s.line)
		}
	}
}

// Flush returns the data of an event that the stream's end left unfinished.
// The standard drops it, but servers do omit the last blank line.
func (s *Splitter) Flush() []byte {
	if data := s.endLine(nil); len(data) > 0 {
		return data
	}
	return s.endLine(nil)
}

// endLine takes the last part of a line and returns the event that it ends, if any.
func (s *Splitter) endLine(line []byte) []byte {
	joined := len(s.line) > 0
	if joined {
		line = append(s.line, line...)
		s.line = reuse(line)
	}
	if !s.started {
		s.started = true
		line = bytes.TrimPrefix(line, []byte("\ufeff"))
	}
	if len(line) == 0 {
		data := s.data
		s.data, s.saved, s.hasData, s.size = nil, reuse(s.saved), false, 0
		s.endedKind, s.kind = s.kind, Message
		return data
	}
	field, value, _ := bytes.Cut(line, []byte(":"))
	switch string(field) {
	case "data":
		s.addData(value, joined)
	case "error":
		s.kind = Failure
		s.addData(value, joined)
	case "event":
		s.kind = kindNamed(value)
	}
	if !s.hasData {
		s.size = 0
	}
	return nil
}

// addData adds a line to the event. A line joined from several pieces is copied,
// since its buffer is about to be reused.
func (s *Splitter) addData(value []byte, joined bool) {
	value = bytes.TrimPrefix(value, []byte(" "))
	if s.hasData {
		s.save()
		s.saved = append(append(s.saved, '\n'), value...)
		s.data = s.saved
		return
	}
	s.data, s.hasData = value, true
	if joined {
		s.save()
	}
}

// save moves the event so far into the Splitter's own memory.
func (s *Splitter) save() {
	if len(s.saved) == 0 && len(s.data) > 0 {
		s.saved = append(s.saved, s.data...)
		s.data = s.saved
	}
}

// lineEnd returns the index of the first CR or LF, or len(p).
func lineEnd(p []byte) int {
	if i := bytes.IndexByte(p, '\n'); i >= 0 {
		p = p[:i]
	}
	if i := bytes.IndexByte(p, '\r'); i >= 0 {
		return i
	}
	return len(p)
}

// reuse empties a buffer, and lets go of one that a rare large event has grown.
func reuse(buffer []byte) []byte {
	if cap(buffer) > keptCapacity {
		return nil
	}
	return buffer[:0]
}
