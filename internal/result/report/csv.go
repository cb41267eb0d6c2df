package report

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"reflect"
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
	var row []string
	var fields []int
	for field := range reflect.TypeFor[metrics.Record]().Fields() {
		if key, _, _ := strings.Cut(field.Tag.Get("json"), ","); field.Type.Kind() != reflect.Slice {
			row, fields = append(row, key), append(fields, field.Index[0])
		}
	}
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
			row[column] = csvField(reflect.ValueOf(&record).Elem().Field(field))
		}
		if err := out.Write(append(row, causes[record.RequestID].String())); err != nil {
			return err
		}
	}
	out.Flush()
	return out.Error()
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
