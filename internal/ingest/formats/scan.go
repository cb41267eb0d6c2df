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
		return in.scanJSON(name, text, emit)
	}
	switch header, known := in.findHeader(head); {
	case known:
		return scanCSV(name, text, header, in.maxRow, emit)
	case bytes.Contains(start, []byte("\n{\"")): // rows after a bad first line
		return in.scanJSON(name, text, emit)
	case header.columns != nil && utf8.Valid(head[:header.end]) && start[0] != '<':
		return in.unknownKeys(header.record())
	}
	return unknownContent(start)
}

func (in *input) scanJSON(name *string, text io.Reader, emit func(*record) bool) error {
	var (
		parser fastjson.Parser
		rec    record
		quoted []byte
	)
	frames := framer{line: 1}
	scanner := bufio.NewScanner(text)
	scanner.Buffer(make([]byte, aheadSize), in.maxRow+1) // only a list that comes in one read is lifted
	scanner.Split(frames.split)
	// A read error cuts the last row short, and is the better explanation.
	for scanner.Scan() && scanner.Err() == nil {
		rec = record{at: rows.Position{File: name, Line: frames.rowLine}, text: scanner.Bytes(), scratch: rec.scratch}
		if from, to := frames.listStart, frames.listEnd; in.readsNativeOrMooncake() && isIDList(rec.text, from, to) {
			// The parser need not even copy it.
			rec.liftedIDs = rec.text[from:to]
			quoted = append(append(append(quoted[:0], rec.text[:from]...), `"`+liftedMark+`"`...), rec.text[to:]...)
		} else {
			quoted = append(quoted[:0], rec.text...)
			quoteIDLists(quoted)
		}
		rec.object, rec.err = parseRow(&parser, quoted, rec.text, frames.depth > 0)
		if !emit(&rec) {
			return nil
		}
	}
	switch {
	case errors.Is(scanner.Err(), bufio.ErrTooLong):
		return rowTooLong(frames.rowLine, in.maxRow)
	case scanner.Err() == nil && frames.inArray:
		emit(&record{at: rows.Position{File: name, Line: frames.line}, err: errors.New("the JSON array is cut off")})
	}
	return scanner.Err()
}

// parseRow parses a row's text. It may change scratch, which stands for it.
func parseRow(parser *fastjson.Parser, scratch, text []byte, unclosed bool) (*fastjson.Object, error) {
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

// liftedMark is the string that takes the place of a record's liftedIDs.
const liftedMark = "\x00"

// isIDList reports whether a part of a row is the value of hash_ids, and long.
func isIDList(text []byte, from, to int) bool {
	return to-from >= longList && bytes.HasSuffix(bytes.TrimRight(text[:from], ": "), []byte(`"hash_ids"`))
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
