package fit

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/turnload/turnload/internal/files"
)

const largestTable = 16 << 20

func figureColumns() []string { return []string{"isl", "osl", "concurrency", "ttft_ms", "tpot_ms"} }

// A table is a CSV file. Its columns are in lower case, and its cells are trimmed.
type table struct {
	columns   []string
	separator rune
	rows      []row
}

type row struct {
	line  int
	cells []string
}

// readTable returns the rows that meet the conditions in where.
func readTable(path string, where []string) (*table, error) {
	data, err := files.ReadHead(path, largestTable+1)
	if err != nil {
		return nil, err
	}
	if len(data) > largestTable {
		return nil, errors.New("a table may have 16 MiB")
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))

	// A title may come before the header.
	const titleLines = 20
	lines := strings.SplitN(text, "\n", titleLines+1)
	missing := figureColumns()
	for i, line := range lines[:min(len(lines), titleLines)] {
		for _, separator := range ",;\t|" {
			t := &table{separator: separator}
			cells, _ := t.reader(strings.ToLower(line)).Read() // a line that is no CSV is no header
			t.columns = trimmed(cells)
			lacks := slices.DeleteFunc(figureColumns(), func(name string) bool { return slices.Contains(t.columns, name) })
			if len(lacks) == 0 {
				return t, cmp.Or(t.readRows(strings.Join(lines[i+1:], "\n"), i+1), t.filter(where))
			}
			if len(lacks) < len(missing) {
				missing = lacks
			}
		}
	}
	return nil, fmt.Errorf("it lacks the columns %s; a table has %s", strings.Join(missing, ", "), strings.Join(figureColumns(), ", "))
}

func (t *table) reader(text string) *csv.Reader {
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comma, reader.FieldsPerRecord, reader.TrimLeadingSpace = t.separator, -1, t.separator != '\t'
	return reader
}

func trimmed(cells []string) []string {
	for i := range cells {
		cells[i] = strings.TrimSpace(cells[i])
	}
	return cells
}

func (t *table) readRows(text string, headerLine int) error {
	for _, name := range figureColumns() {
		if slices.Contains(t.columns[slices.Index(t.columns, name)+1:], name) {
			return fmt.Errorf("two columns are named %s", name)
		}
	}
	for reader := t.reader(text); ; {
		cells, err := reader.Read()
		if syntax, ok := errors.AsType[*csv.ParseError](err); ok {
			return fmt.Errorf("line %d: %w", headerLine+syntax.StartLine, syntax.Err)
		}
		if err != nil {
			return nil //nolint:nilerr // a string has no other error than its end
		}
		line, _ := reader.FieldPos(0)
		cells = trimmed(cells)
		if len(cells) > len(t.columns) && strings.Join(cells[len(t.columns):], "") != "" {
			return fmt.Errorf("line %d has %d cells under a header of %d", headerLine+line, len(cells), len(t.columns))
		}
		if strings.Join(cells, "") != "" {
			t.rows = append(t.rows, row{headerLine + line, cells})
		}
	}
}

func (t *table) cell(r row, column string) string {
	if i := slices.Index(t.columns, column); i >= 0 && i < len(r.cells) {
		return r.cells[i]
	}
	return ""
}

var ambiguousComma = regexp.MustCompile(`^[1-9]\d{0,2},\d{3}$`)

// number reads a cell. Between semicolons, a comma is a decimal mark.
func (t *table) number(r row, column string) (float64, error) {
	cell := t.cell(r, column)
	if t.separator != ';' && ambiguousComma.MatchString(cell) {
		return 0, fmt.Errorf("%s is %q, whose comma may mark thousands or decimals; write it without", column, cell)
	}
	value, err := strconv.ParseFloat(strings.Replace(cell, ",", ".", 1), 64)
	if err != nil {
		return 0, fmt.Errorf("%s must be a number, not %.40q", column, cell)
	}
	return value, nil
}

// filter keeps the rows that meet conditions given as KEY=VALUE. Those on one column are alternatives.
func (t *table) filter(conditions []string) error {
	wanted := make(map[string][]string)
	for _, condition := range conditions {
		key, value, ok := strings.Cut(condition, "=")
		key = strings.ToLower(strings.TrimSpace(key))
		if !ok || !slices.Contains(t.columns, key) {
			return fmt.Errorf("--where %q is not KEY=VALUE for one of its columns: %.300s", condition, strings.Join(t.columns, ", "))
		}
		wanted[key] = append(wanted[key], strings.TrimSpace(value))
	}
	for _, column := range slices.Sorted(maps.Keys(wanted)) {
		had := t.values(column)
		t.rows = slices.DeleteFunc(t.rows, func(r row) bool {
			return !slices.ContainsFunc(wanted[column], func(value string) bool { return t.matches(r, column, value) })
		})
		if len(t.rows) == 0 {
			return fmt.Errorf("--where leaves no row with %s=%s; there are %s", column, wanted[column][0], listed(had))
		}
	}
	return nil
}

func (t *table) matches(r row, column, value string) bool {
	have, haveErr := t.number(r, column)
	want, wantErr := strconv.ParseFloat(value, 64)
	return strings.EqualFold(t.cell(r, column), value) || haveErr == nil && wantErr == nil && have == want
}

// values returns the different cells of a column, sorted.
func (t *table) values(column string) []string {
	var values []string
	for _, r := range t.rows {
		values = append(values, t.cell(r, column))
	}
	slices.Sort(values)
	return slices.Compact(values)
}

func listed(values []string) string {
	const most = 6
	text := fmt.Sprintf("%.40q", values[:min(most, len(values))])
	if len(values) > most {
		text += fmt.Sprintf(" and %d more", len(values)-most)
	}
	return text
}

// setUpColumns names the other columns that divide the rows into groups, with their values. A
// column that differs in most rows is another measured figure.
func (t *table) setUpColumns() string {
	const mostColumns = 100
	var names []string
	for _, column := range t.columns[:min(len(t.columns), mostColumns)] {
		if values := t.values(column); len(values) > 1 && len(values) <= len(t.rows)/2 && !slices.Contains(figureColumns(), column) {
			names = append(names, column+" "+listed(values))
		}
	}
	return strings.Join(names, ", ")
}
