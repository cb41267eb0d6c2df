package transport

import (
	"bytes"
	"strconv"
)

// maxChunkLine bounds the line that gives a chunk's size.
const maxChunkLine = 2 << 10

// A framing decodes a body from the bytes that follow a header. It is fed bytes as they arrive, and returns all of
// the body that they hold at once. fasthttp's reader withholds a chunk until the CRLF after it has come, and
// net/http's until the next chunk is whole; with some servers, either is one token later.
type framing struct {
	state framingState
	left  int    // bytes of the current chunk, or of a body of known length
	line  []byte // an unfinished line
}

type framingState uint8

const (
	untilClose framingState = iota
	inSizedBody
	atChunkSize
	inChunk
	atChunkEnd
	// In the states from here on the body has ended.
	atTrailer
	complete
	// A trailer is too rare to be worth parsing, so it counts as excess bytes.
	inExcess
)

// newFraming takes a length as fasthttp gives it: -1 for a chunked body, and -2
// for one that ends with the connection.
func newFraming(length int) framing {
	switch {
	case length == 0:
		return framing{state: complete}
	case length > 0:
		return framing{state: inSizedBody, left: length}
	case length == -1:
		return framing{state: atChunkSize}
	}
	return framing{state: untilClose}
}

func (f *framing) ended() bool { return f.state >= atTrailer }

// strip moves the body's bytes to the start of raw, and returns how many there are.
func (f *framing) strip(raw []byte) (n int, err error) {
	for rest := raw; len(rest) > 0 && err == nil; {
		switch f.state {
		case untilClose:
			return len(raw), nil
		case complete, inExcess:
			f.state = inExcess
			return n, nil
		case inSizedBody, inChunk:
			size := copy(raw[n:], rest[:min(len(rest), f.left)])
			n, f.left, rest = n+size, f.left-size, rest[size:]
			if f.left == 0 && f.state == inChunk {
				f.state = atChunkEnd
			} else if f.left == 0 {
				f.state = complete
			}
		default:
			line, after, whole := bytes.Cut(rest, []byte("\n"))
			rest = after
			if !whole || len(f.line) > 0 {
				f.line = append(f.line, line...)
				line = f.line
			}
			if len(line) > maxChunkLine {
				return n, ErrNotHTTP
			}
			if whole {
				f.line = f.line[:0]
				err = f.endLine(bytes.TrimSpace(line))
			}
		}
	}
	return n, err
}

// endLine takes the line that ends a chunk, gives the size of the next, or follows the last.
func (f *framing) endLine(line []byte) error {
	switch {
	case f.state == atTrailer && len(line) == 0:
		f.state = complete
	case f.state == atTrailer:
		f.state = inExcess
	case f.state == atChunkEnd && len(line) == 0:
		f.state = atChunkSize
	case f.state == atChunkEnd:
		return ErrNotHTTP
	default:
		digits, _, _ := bytes.Cut(line, []byte(";"))
		size, err := strconv.ParseUint(string(bytes.TrimSpace(digits)), 16, 31)
		if err != nil {
			return ErrNotHTTP
		}
		f.left, f.state = int(size), inChunk
		if size == 0 {
			f.state = atTrailer
		}
	}
	return nil
}
