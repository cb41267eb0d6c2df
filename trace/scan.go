package trace

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/valyala/fastjson"
)

const (
	// headSize is how much of a file is searched for a CSV header or a JSON row.
	headSize = 64 << 10
	maxRow   = 512 << 20
)

func rowTooLong(line int) error {
	return fmt.Errorf("the row on line %d is longer than the limit of 512 MiB", line)
}

// records yields the JSON objects or CSV rows of a file, each valid until the
// next. A record carries its own fault; an error ends the file.
func records(name *string, text *bufio.Reader) iter.Seq2[*record, error] {
	return func(yield func(*record, error) bool) {
		emit := func(rec *record) bool { return yield(rec, nil) }
		head, err := text.Peek(headSize)
		if err == nil || errors.Is(err, io.EOF) {
			start := bytes.TrimSpace(head)
			if len(start) == 0 || start[0] == '{' || start[0] == '[' {
				err = scanJSON(name, text, emit)
			} else if header, ok := findHeader(head); ok {
				err = scanCSV(name, text, header, emit)
			} else if bytes.Contains(start, []byte("\n{\"")) { // rows after a bad first line
				err = scanJSON(name, text, emit)
			} else {
				err = unknownContent(start)
			}
		}
		if err != nil {
			yield(nil, err)
		}
	}
}

func scanJSON(name *string, text io.Reader, emit func(*record) bool) error {
	var (
		parser fastjson.Parser
		rec    record
		quoted []byte
	)
	frames := framer{line: 1}
	scanner := bufio.NewScanner(text)
	scanner.Buffer(make([]byte, headSize), maxRow+1)
	scanner.Split(frames.split)
	// A read error tears the last row, and is the better explanation.
	for scanner.Scan() && scanner.Err() == nil {
		rec = record{at: place{name, frames.rowLine}, text: scanner.Bytes(), scratch: rec.scratch}
		quoted = append(quoted[:0], rec.text...)
		quoteIDLists(quoted)
		if value, err := parser.ParseBytes(quoted); err != nil {
			rec.err = syntaxError(rec.text, frames.depth > 0, err)
		} else if rec.object = value.GetObject(); rec.object == nil {
			rec.err = fmt.Errorf("a row must be a JSON object, not %.40q", rec.text)
		}
		if !emit(&rec) {
			return nil
		}
	}
	switch {
	case errors.Is(scanner.Err(), bufio.ErrTooLong):
		return rowTooLong(frames.rowLine)
	case scanner.Err() == nil && frames.inArray:
		emit(&record{at: place{name, frames.line}, err: errors.New("the JSON array is cut off")})
	}
	return scanner.Err()
}

func syntaxError(text []byte, unclosed bool, cause error) error {
	switch {
	case text[0] != '{':
		return fmt.Errorf("invalid JSON: want an object, not %.40q", text)
	case unclosed:
		return errors.New("invalid JSON: the row is cut off, or lacks a closing quote or bracket")
	}
	return fmt.Errorf("invalid JSON: %.200s", cause.Error())
}

// A framer splits text into JSON objects, whether they come one a line, spread
// over lines or in an array. It looks at each byte once, however the text is read.
type framer struct {
	line, rowLine int
	inArray       bool

	// The state within a row, of which scanned bytes have been seen.
	scanned, depth int
	inString       bool
}

func (f *framer) split(data []byte, atEOF bool) (advance int, row []byte, err error) {
	if f.scanned == 0 {
		advance = f.skipGap(data)
		if data = data[advance:]; len(data) == 0 {
			return advance, nil, nil
		}
		f.rowLine, f.depth, f.inString = f.line, 0, false
	}
	if !f.scanRow(data) && !atEOF {
		return advance, nil, nil
	}
	row, f.scanned = data[:min(f.scanned, len(data))], 0
	return advance + len(row), row, nil
}

// skipGap returns how many bytes come before the next row.
func (f *framer) skipGap(data []byte) int {
	for i, c := range data {
		switch {
		case c == '\n':
			f.line++
		case c == '[' && !f.inArray, c == ']' && f.inArray:
			f.inArray = !f.inArray
		case c != ' ' && c != '\t' && c != '\r' && c != ',':
			return i
		}
	}
	return len(data)
}

// scanRow advances over the row that starts data, and reports whether it ended.
// A broken row ends with its line, so that the next one can still be read.
func (f *framer) scanRow(data []byte) bool {
	i := f.scanned
	defer func() { f.scanned = i }()
	for ; i < len(data); i++ {
		switch c := data[i]; {
		case c-',' <= ':'-',': // digits and their punctuation: most of a trace
		case c == '\n':
			if f.inString || f.depth == 0 {
				return true
			}
			f.line++
		case c == '"':
			f.inString = !f.inString
		case f.inString:
			if c == '\\' {
				i++
			}
		case c == '{':
			// Only an object that is spread over lines starts a line inside a row.
			if i > 0 && data[i-1] == '\n' && data[1] != '\n' && data[1] != '\r' {
				return true
			}
			f.depth++
		case c == '}' && f.depth > 0:
			if f.depth--; f.depth == 0 {
				i++
				return true
			}
		}
	}
	return false
}

// quoteIDLists rewrites each list of numeric hash ids as a JSON string, in
// place. The parser then passes over it instead of making a value of every id,
// which would cost most of the time and ten times the row's size.
func quoteIDLists(text []byte) {
	for _, key := range []string{`"hash_ids"`, `"input_sequence_hashes"`} {
		for rest, found := text, true; found; {
			_, rest, found = bytes.Cut(rest, []byte(key))
			rest = bytes.TrimLeft(rest, ": \t\r\n")
			if len(rest) == 0 || rest[0] != '[' {
				continue
			}
			list, _, _ := bytes.Cut(rest, []byte(`"`))
			if end := bytes.IndexByte(list, ']'); end > 0 {
				rest[0], rest[end] = '"', '"'
				rest = rest[end+1:]
			}
		}
	}
}
