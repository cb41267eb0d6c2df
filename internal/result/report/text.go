package report

import (
	"io"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/turnload/turnload/internal/units"
)

const (
	lineWidth = 100
	// maxQuoted bounds a text from a server or a trace wherever it is shown.
	maxQuoted = 600
)

// plain makes text fit to be shown.
func plain(text string) string { return clip(printable(text), maxQuoted) }

// printable leaves no control character, and nothing that reorders or hides what follows.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case !unicode.IsGraphic(r):
			return -1
		}
		return r
	}, text)
}

// commandLines makes commands fit to be shown. It keeps each line whole, so that it can be copied.
func commandLines(commands []string, indent string) string {
	var lines []string
	for line := range strings.Lines(strings.Join(commands, "\n")) {
		lines = append(lines, indent+strings.TrimRight(printable(line), " "))
	}
	return strings.Join(lines, "\n")
}

func capitalized(text string) string { return strings.ToUpper(text[:1]) + text[1:] }

func clip(text string, length int) string {
	if utf8.RuneCountInString(text) <= length {
		return text
	}
	return string([]rune(text)[:length-3]) + "..."
}

// A screen gathers terminal output, so that it takes one write with one error.
type screen struct{ text strings.Builder }

func (s *screen) flush(w io.Writer) error {
	_, err := io.WriteString(w, s.text.String())
	return err
}

func (s *screen) blank() { s.text.WriteByte('\n') }

// paragraph wraps text, with prefix before its first line and as many spaces before the others.
func (s *screen) paragraph(prefix, text string) {
	s.text.WriteString(prefix)
	column := len(prefix)
	for i, word := range strings.Fields(plain(text)) {
		length := utf8.RuneCountInString(word)
		if i > 0 && column+1+length > lineWidth {
			s.text.WriteString("\n" + strings.Repeat(" ", len(prefix)))
			column = len(prefix)
		} else if i > 0 {
			s.text.WriteByte(' ')
			column++
		}
		s.text.WriteString(word)
		column += length
	}
	s.blank()
}

// A table is shown the same in a terminal and on a page. Its first column and
// those that Words names are text; the others are figures, aligned right.
type table struct {
	Head  []string
	Rows  [][]cell
	Words map[int]bool
	// Wraps lets the first column take several lines on a page, for names that a narrow screen must not cut.
	Wraps bool
}

// On a page, a cell may have a tone and a link.
type cell struct{ Text, Tone, Link string }

func (t *table) add(texts ...string) {
	row := make([]cell, len(texts))
	for i, text := range texts {
		row[i].Text = plain(text)
	}
	t.Rows = append(t.Rows, row)
}

// mark gives a cell of the last row a tone and a link, either of which may be "".
func (t *table) mark(column int, tone, link string) {
	marked := &t.Rows[len(t.Rows)-1][column]
	marked.Tone, marked.Link = tone, link
}

func (t *table) dropColumn(column int) {
	t.Head = slices.Delete(t.Head, column, column+1)
	for i, row := range t.Rows {
		t.Rows[i] = slices.Delete(row, column, column+1)
	}
}

// IsText reports whether a column holds words.
func (t *table) IsText(column int) bool { return column == 0 || t.Words[column] }

// table writes a table, and a blank line after it.
func (s *screen) table(t *table) {
	lined := units.Table{Rows: [][]string{t.Head}}
	for _, row := range t.Rows {
		texts := make([]string, len(row))
		for i := range row {
			texts[i] = row[i].Text
		}
		lined.Add(texts...)
	}
	for i := range t.Head {
		column := units.Column{Gap: 3}
		if t.IsText(i) {
			column = units.Column{Gap: 2, Text: true}
		}
		lined.Columns = append(lined.Columns, column)
	}
	s.text.WriteString(lined.String() + "\n")
}

// joinKnown joins the parts that are not empty.
func joinKnown(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}

// when returns text if a condition holds.
func when(holds bool, text string) string {
	if !holds {
		return ""
	}
	return text
}

func seconds(x *float64) string { return units.Maybe(units.Seconds, x) }
func percent(x *float64) string { return units.Maybe(units.Percent, x) }
func number(x *float64) string  { return units.Maybe(units.Number, x) }

// bracketed spells labels as in "[simulated] [interrupted]".
func bracketed(labels []string) string {
	return when(len(labels) > 0, "["+strings.Join(labels, "] [")+"]")
}
