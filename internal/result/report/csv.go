package report

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/verdict"
	"github.com/turnload/turnload/metrics"
)

// WriteCSV writes a row for each readable record: its keys but the hash ids,
// which would overflow a cell, and its cause if it was slow.
func WriteCSV(w io.Writer, r *verdict.Result) error {
	causes := make(map[string]analysis.Cause)
	for _, request := range r.Run.Requests {
		if request.Cause != 0 {
			causes[request.ID] = request.Cause
		}
	}
	// The columns follow the record's own definition, so that neither can lack a key.
	row, fields := csvColumns(reflect.TypeFor[metrics.Record](), "", nil)
	out := csv.NewWriter(w)
	if err := out.Write(append(row, "slow_cause")); err != nil {
		return err
	}
	for record, err := range r.Run.Records(folder.RecordsFile) {
		if _, badLine := errors.AsType[*files.LineError](err); badLine {
			continue // the summary warns of it
		} else if err != nil {
			return err
		}
		for column, field := range fields {
			value, _ := reflect.ValueOf(&record).Elem().FieldByIndexErr(field) // within a nil object it is not valid
			row[column] = csvField(value)
		}
		if err := out.Write(append(row, causes[record.RequestID].String())); err != nil {
			return err
		}
	}
	out.Flush()
	return out.Error()
}

// csvColumns returns the keys of a struct, as in task.number for one within it, and the indexes of their fields.
func csvColumns(t reflect.Type, prefix string, within []int) (keys []string, fields [][]int) {
	for field := range t.Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch index, kind := slices.Concat(within, field.Index), field.Type.Kind(); {
		case kind == reflect.Pointer && field.Type.Elem().Kind() == reflect.Struct:
			innerKeys, innerFields := csvColumns(field.Type.Elem(), key+".", index)
			keys, fields = append(keys, innerKeys...), append(fields, innerFields...)
		case kind != reflect.Slice:
			keys, fields = append(keys, prefix+key), append(fields, index)
		}
	}
	return keys, fields
}

func csvField(value reflect.Value) string {
	value = reflect.Indirect(value)
	switch value.Kind() {
	case reflect.Invalid:
		return ""
	case reflect.Float64:
		return strconv.FormatFloat(value.Float(), 'f', -1, 64)
	case reflect.String:
		return escapeFormulas(value.String())
	}
	return fmt.Sprint(value)
}

// escapeFormulas keeps text from being a formula. A spreadsheet may split a row at a
// semicolon too, so what follows one is treated as the start of a cell.
func escapeFormulas(text string) string {
	if _, err := strconv.ParseInt(text, 10, 64); err == nil && text[0] != '+' {
		return text
	}
	parts := strings.Split(printable(text), ";")
	for i, part := range parts {
		start := strings.TrimLeftFunc(part, func(r rune) bool { return unicode.IsSpace(r) || r == '"' })
		if strings.IndexAny(start, "=+-@＝＋－＠") == 0 {
			parts[i] = "'" + part
		}
	}
	return strings.Join(parts, ";")
}
