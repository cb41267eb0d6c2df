package formats

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/valyala/fastjson"

	"github.com/turnload/turnload/internal/ingest/rows"
	"github.com/turnload/turnload/internal/wire"
)

const (
	// headSize is how much of a file is searched for a CSV header or a JSON row.
	headSize = 64 << 10
	maxRow   = 512 << 20
	// maxValues bounds a row's values, each of which costs the parser some 400
	// bytes. A long JSON list of numbers counts as one.
	maxValues = 2_000_000
	// A row up to longRow bytes has too few values to need counting.
	longRow = 256 << 10
)

var errTooManyValues = errors.New("holds more than the limit of 2,000,000 values")

func rowTooLong(line, limit int) error {
	return fmt.Errorf("the row on line %d is longer than the limit of %s", line, humanize.IBytes(uint64(limit)))
}

// scan passes the JSON objects or CSV rows of a file to emit, until that returns false. A
// record is valid until the next, and carries its own fault. An error, such as a row
// that is too long, ends the file.
func (in *input) scan(name *string, file io.Reader, emit func(*record) bool) error {
	text := bufio.NewReaderSize(file, headSize)
	head, err := text.Peek(headSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	start := bytes.TrimSpace(head)
	if len(start) == 0 || start[0] == '{' || start[0] == '[' {
		return scanJSON(name, text, in.maxRow, emit)
	}
	switch header, known := in.findHeader(head); {
	case known:
		return scanCSV(name, text, header, in.maxRow, emit)
	case bytes.Contains(start, []byte("\n{\"")): // rows after a bad first line
		return scanJSON(name, text, in.maxRow, emit)
	case header.columns != nil && utf8.Valid(head[:header.end]) && start[0] != '<':
		return in.unknownKeys(header.record())
	}
	return unknownContent(start)
}

func scanJSON(name *string, text io.Reader, limit int, emit func(*record) bool) error {
	var (
		parser fastjson.Parser
		rec    record
		quoted []byte
	)
	frames := framer{line: 1}
	scanner := bufio.NewScanner(text)
	scanner.Buffer(make([]byte, headSize), limit+1)
	scanner.Split(frames.split)
	// A read error cuts the last row short, and is the better explanation.
	for scanner.Scan() && scanner.Err() == nil {
		rec = record{at: rows.Position{File: name, Line: frames.rowLine}, text: scanner.Bytes(), scratch: rec.scratch}
		quoted = append(quoted[:0], rec.text...)
		rec.object, rec.err = parseRow(&parser, quoted, rec.text, frames.depth > 0)
		if !emit(&rec) {
			return nil
		}
	}
	switch {
	case errors.Is(scanner.Err(), bufio.ErrTooLong):
		return rowTooLong(frames.rowLine, limit)
	case scanner.Err() == nil && frames.inArray:
		emit(&record{at: rows.Position{File: name, Line: frames.line}, err: errors.New("the JSON array is cut off")})
	}
	return scanner.Err()
}

// parseRow parses a row's text. It may change scratch, which is a copy of it.
func parseRow(parser *fastjson.Parser, scratch, text []byte, unclosed bool) (*fastjson.Object, error) {
	quoteIDLists(scratch)
	if len(scratch) > longRow && quoteNumberLists(scratch) > wire.MaxValues {
		if dropOverlongPrompts(scratch); quoteNumberLists(scratch) > maxValues {
			return nil, fmt.Errorf("the row %w", errTooManyValues)
		}
	}
	value, err := parser.ParseBytes(scratch)
	if err != nil && bytes.Contains(scratch, []byte(": Infinity")) { // Python's spelling; the parser knows Inf
		value, err = parser.ParseBytes(bytes.ReplaceAll(scratch, []byte(": Infinity"), []byte(": Inf")))
	}
	switch {
	case err != nil:
		return nil, syntaxError(text, unclosed)
	case value.Type() != fastjson.TypeObject:
		return nil, fmt.Errorf("a row must be a JSON object, not %.40q", text)
	}
	return value.GetObject(), nil
}

func syntaxError(text []byte, unclosed bool) error {
	switch {
	case text[0] != '{':
		return fmt.Errorf("invalid JSON: want an object, not %.40q", text)
	case unclosed:
		return errors.New("invalid JSON: the row is cut off, or lacks a closing quote or bracket")
	}
	// The fast parser's error repeats itself for each level of nesting.
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(struct{}))); ok {
		return fmt.Errorf("invalid JSON at byte %d of the row: %w", syntax.Offset, syntax)
	}
	return errors.New("the row's lists or objects are nested too deeply")
}

// A framer splits text into JSON objects, whether they come one a line, spread
// over lines or in an array. It keeps its position between calls, so a long row is scanned once.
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
		data = data[advance:]
		if len(data) == 0 {
			return advance, nil, nil
		}
		f.rowLine, f.depth, f.inString = f.line, 0, false
	}
	var ended bool
	f.scanned, ended = f.scanRow(data, f.scanned)
	if !ended && !atEOF {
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

// scanRow advances from i over the row that starts data, and reports whether it
// ended. A broken row ends with its line, so that the next one can still be read.
func (f *framer) scanRow(data []byte, i int) (next int, ended bool) {
	if i > 0 && !f.inString { // the last call may have stopped in a list
		i += plainRun(data[i:])
	}
	for ; i < len(data); i++ {
		switch c := data[i]; {
		case c == '\n':
			if f.inString || f.depth == 0 {
				return i, true
			}
			f.line++
		case c == '"':
			f.inString = !f.inString
		case f.inString:
			if c == '\\' {
				i++
			}
		case c == '[':
			i += plainRun(data[i+1:])
		case c == '{':
			// Only an object that is spread over lines starts a line inside a row.
			if i > 0 && data[i-1] == '\n' && data[1] != '\n' && data[1] != '\r' {
				return i, true
			}
			f.depth++
		case c == '}' && f.depth > 0:
			f.depth--
			if f.depth == 0 {
				return i + 1, true
			}
		}
	}
	return i, false
}

// plainRun returns how many leading bytes mean nothing to a framer. Lists of
// ids are most of a trace, and a few vector searches beat a loop over them.
func plainRun(data []byte) int {
	const stride = 512 // bounds the search for a byte that never comes
	for run := 0; run < len(data); run += stride {
		plain := data[run:min(len(data), run+stride)]
		for _, c := range []byte("\"\n{}") {
			if at := bytes.IndexByte(plain, c); at >= 0 {
				plain = plain[:at]
			}
		}
		if len(plain) < stride {
			return run + len(plain)
		}
	}
	return len(data)
}

// quoteIDLists rewrites each list of numeric hash ids as a JSON string, in
// place. The parser then skips it instead of making a value of every id,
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

// quoteNumberLists does the same for every long list of numbers, whatever its key,
// and returns about how many values are left.
func quoteNumberLists(text []byte) (values int) {
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			i = wire.ClosingQuote(text, i)
		case ',', '{':
			values++
		case '[':
			values++
			rest := bytes.TrimLeft(text[i+1:], "0123456789+-.eE, \t\r\n")
			end := len(text) - len(rest)
			if len(rest) > 0 && rest[0] == ']' && end-i > 1000 && bytes.ContainsAny(text[i:end], "0123456789") {
				text[i], text[end] = '"', '"'
				i = end
			}
		}
	}
	return values
}
