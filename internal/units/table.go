package units

import (
	"strings"
	"unicode/utf8"
)

// A Column says how a column of a Table is laid out.
type Column struct {
	// Gap is the spaces before it. Width is its least width.
	Gap, Width int
	// Text is aligned left, and figures right.
	Text bool
}

// A Table lines up rows for a terminal.
type Table struct {
	// The last of the Columns stands for all further ones.
	Columns []Column
	Rows    [][]string
}

// Add adds a row.
func (t *Table) Add(cells ...string) { t.Rows = append(t.Rows, cells) }

// String returns a line for each row, without spaces at its end.
func (t *Table) String() string {
	var columns []Column
	for _, row := range t.Rows {
		for i, cell := range row {
			if i == len(columns) {
				columns = append(columns, t.Columns[min(i, len(t.Columns)-1)])
			}
			columns[i].Width = max(columns[i].Width, utf8.RuneCountInString(cell))
		}
	}
	var text strings.Builder
	for _, row := range t.Rows {
		line := ""
		for i, cell := range row {
			padding := strings.Repeat(" ", columns[i].Width-utf8.RuneCountInString(cell))
			line += strings.Repeat(" ", columns[i].Gap)
			if columns[i].Text {
				line += cell + padding
			} else {
				line += padding + cell
			}
		}
		text.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	return text.String()
}
