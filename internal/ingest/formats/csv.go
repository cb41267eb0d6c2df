package formats

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/valyala/fastjson"

	"github.com/turnload/turnload/internal/ingest/rows"
)

// A header is the line of a CSV file that names its columns.
type header struct {
	columns   []string
	separator rune
	// line is its number, and end the offset of the line after it.
	line, end int
	// bareCR marks lines that end in a carriage return alone, as in Excel's "CSV (Macintosh)".
	bareCR bool
}

// findHeader looks for the first line that names the columns of a known format.
// Without one, it returns the line that is most like a header, if any is.
func (in *input) findHeader(head []byte) (likeliest header, ok bool) {
	h := header{bareCR: !bytes.Contains(head, []byte("\n"))}
	if h.bareCR {
		head = bytes.ReplaceAll(head, []byte("\r"), []byte("\n"))
	}
	for line := range bytes.Lines(head) {
		h.line++
		h.end += len(line)
		for _, h.separator = range ",;\t|" {
			h.columns, _ = h.reader(bytes.NewReader(line)).Read()
			if len(h.columns) < 2 || line[0] == '{' {
				continue
			}
			if in.formatOf(h.record()) != nil {
				return h, true
			}
			const titleLines = 10
			if h.line <= titleLines && h.names() > max(1, likeliest.names()) {
				likeliest = h
			}
		}
	}
	return likeliest, false
}

// record returns a record that has the header's keys.
func (h header) record() *record { return &record{object: h.object(new(fastjson.Arena), h.columns)} }

// names counts the columns that start with a letter.
func (h header) names() (count int) {
	for _, column := range h.columns {
		if first, _ := utf8.DecodeRuneInString(column); unicode.IsLetter(first) {
			count++
		}
	}
	return count
}

func (h header) reader(text io.Reader) *csv.Reader {
	reader := csv.NewReader(text)
	reader.Comma, reader.FieldsPerRecord, reader.ReuseRecord = h.separator, -1, true
	reader.TrimLeadingSpace = h.separator != '\t'
	return reader
}

// object makes a JSON object of a row's cells, so that one reader serves both.
func (h header) object(arena *fastjson.Arena, cells []string) *fastjson.Object {
	object := arena.NewObject()
	for i, cell := range cells[:min(len(cells), len(h.columns))] {
		object.Set(h.columns[i], arena.NewString(cellValue(cell)))
	}
	return object.GetObject()
}

// cellValue is empty for what databases, pandas and access logs write in place
// of a value. As a session's id, it would join all the rows that have none.
func cellValue(cell string) string {
	switch cell = strings.TrimSpace(cell); cell {
	case "-", `\N`, "NULL", "null", "None", "NaN", "nan", "NA", "N/A", "n/a", "#N/A", "<NA>":
		return ""
	}
	return cell
}

// isRepeatedIn reports a line that is the header again, as in files that were joined.
func (h header) isRepeatedIn(cells []string) bool {
	return len(cells) == len(h.columns) && strings.TrimPrefix(cells[0], "\ufeff") == h.columns[0] && slices.Equal(cells[1:], h.columns[1:])
}

func scanCSV(name *string, text *bufio.Reader, h header, limit int, emit func(*record) bool) error {
	if _, err := text.Discard(h.end); err != nil {
		return err
	}
	var arena fastjson.Arena
	var rec record
	source := &csvSource{text: text, header: h}
	reader := h.reader(source)
	for line := h.line; ; {
		source.bytesLeft, source.separators = limit+1, 0
		cells, err := reader.Read()
		syntax, malformed := errors.AsType[*csv.ParseError](err)
		switch {
		case source.bytesLeft == 0:
			return rowTooLong(line+1, limit)
		case source.separators > maxValues:
			return fmt.Errorf("the row on line %d %w", line+1, errTooManyValues)
		case errors.Is(err, io.EOF):
			return nil
		case malformed:
			line = h.line + syntax.StartLine
			rec = record{at: rows.Position{File: name, Line: line}, err: fmt.Errorf("invalid CSV: %w", syntax.Err)}
		case err != nil:
			return err
		case blank(cells) || h.isRepeatedIn(cells):
			continue
		default:
			arena.Reset()
			line, _ = reader.FieldPos(0)
			line += h.line
			rec = record{at: rows.Position{File: name, Line: line}, object: h.object(&arena, cells), decimalComma: h.separator == ';', scratch: rec.scratch}
			if len(cells) > len(h.columns) && !blank(cells[len(h.columns):]) {
				rec.err = fmt.Errorf("%d cells under a header of %d", len(cells), len(h.columns))
			}
		}
		if !emit(&rec) {
			return nil
		}
	}
}

// A csvSource ends a row that is over a limit, before its cells fill the memory.
type csvSource struct {
	text io.Reader
	header
	bytesLeft, separators int
}

func (s *csvSource) Read(p []byte) (int, error) {
	if s.bytesLeft == 0 || s.separators > maxValues {
		return 0, io.EOF
	}
	n, err := s.text.Read(p[:min(len(p), s.bytesLeft)])
	if s.bareCR {
		copy(p, bytes.ReplaceAll(p[:n], []byte("\r"), []byte("\n")))
	}
	s.bytesLeft -= n
	s.separators += bytes.Count(p[:n], []byte{byte(s.separator)})
	return n, err
}

func blank(cells []string) bool {
	return !slices.ContainsFunc(cells, func(cell string) bool { return strings.TrimSpace(cell) != "" })
}
