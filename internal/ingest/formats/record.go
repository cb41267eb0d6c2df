package formats

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/valyala/fastjson"

	"github.com/turnload/turnload/internal/ingest/rows"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/workload"
)

// A record is one JSON object or CSV row. Its methods read fields and keep the
// first fault, so that a format's reader need not check each one.
type record struct {
	at     rows.Position
	object *fastjson.Object
	// text is the JSON as written, and nil for a CSV row.
	text []byte
	// liftedIDs is the part of it that object has as liftedMark.
	liftedIDs []byte
	// exactKeys reports that no key of object is another spelling of one that will be looked up.
	exactKeys bool
	// decimalComma marks a CSV row from a spreadsheet that writes 1.5 as 1,5.
	decimalComma bool
	err          error

	scratch []byte
}

func (rec *record) fail(key, format string, args ...any) {
	if rec.err == nil {
		rec.err = fmt.Errorf("%s: %w", key, fmt.Errorf(format, args...))
	}
}

// lookup finds a key in any letter case, and however its words are joined. The key "" is
// never found, although pandas gives its index column that name.
func (rec *record) lookup(key string) *fastjson.Value {
	if rec.object == nil || key == "" {
		return nil
	}
	found := rec.object.Get(key)
	if found == nil && !rec.exactKeys {
		rec.object.Visit(func(written []byte, value *fastjson.Value) {
			if sameKey(written, key) {
				found = value
			}
		})
	}
	return found
}

// firstKey returns the first of some keys that the record has, or "".
func (rec *record) firstKey(keys ...string) string {
	for _, key := range keys {
		if rec.lookup(key) != nil {
			return key
		}
	}
	return ""
}

func sameKey(written []byte, key string) bool {
	joins := func(c byte) bool { return c == '_' || c == ' ' || c == '-' }
	for i, j := 0, 0; ; {
		switch {
		case i < len(written) && joins(written[i]):
			i++
		case j < len(key) && joins(key[j]):
			j++
		case i == len(written) || j == len(key):
			return i == len(written) && j == len(key)
		case written[i]|0x20 != key[j]|0x20:
			return false
		default:
			i, j = i+1, j+1
		}
	}
}

// scalar returns a field's text, valid until the next call. It is empty for a
// field that is absent, null, or NaN as pandas writes a missing number.
func (rec *record) scalar(key string) []byte {
	value := rec.lookup(key)
	switch {
	case value == nil || value.Type() == fastjson.TypeNull:
		return nil
	case value.Type() == fastjson.TypeString:
		return value.GetStringBytes()
	case value.Type() == fastjson.TypeObject || value.Type() == fastjson.TypeArray:
		rec.fail(key, "want a single value, not an %v", value.Type())
		return nil
	}
	rec.scratch = value.MarshalTo(rec.scratch[:0])
	if bytes.EqualFold(rec.scratch, []byte("nan")) {
		return nil
	}
	return rec.scratch
}

func (rec *record) has(key string) bool { return len(rec.scalar(key)) > 0 }

var errMissing = errors.New("missing")

func (rec *record) required(key string) []byte {
	text := rec.scalar(key)
	switch {
	case len(text) > 0 || rec.err != nil:
	case rec.lookup(key) == nil:
		rec.err = fmt.Errorf("%s: %w", key, errMissing)
	default:
		rec.fail(key, "missing its value")
	}
	return text
}

// id returns a field that names something, or "". The numbers 7 and 7.0 are one id.
func (rec *record) id(key string) string {
	text := rec.scalar(key)
	rec.refuseRounded(key, text)
	if whole, ok := bytes.CutSuffix(text, []byte(".0")); ok && isInteger(string(whole)) {
		// In JSON a quoted id is meant as it stands.
		if rec.text == nil || rec.lookup(key).Type() == fastjson.TypeNumber {
			text = whole
		}
	}
	return strings.ToValidUTF8(string(text), "\uFFFD")
}

// roundedNumber matches a long number as a spreadsheet saves it, with six digits left.
var roundedNumber = regexp.MustCompile(`^\d[.,]\d{1,5}E\+(09|[1-9]\d)$`)

// refuseRounded fails a time or an id that has lost the digits which tell it from others.
func (rec *record) refuseRounded(key string, text []byte) {
	if rec.text == nil && roundedNumber.Match(text) {
		rec.fail(key, "%s has lost digits, as long numbers do in a spreadsheet; use the original file, or save the column as text", text)
	}
}

// isInteger reports whether text is an integer as JSON writes it.
func isInteger(text string) bool {
	digits := strings.TrimPrefix(text, "-")
	return digits != "" && strings.Trim(digits, "0123456789") == "" && (digits[0] != '0' || text == "0")
}

// numeral returns a number's text with a point as its decimal mark.
func (rec *record) numeral(text []byte) string {
	if rec.decimalComma {
		return strings.Replace(string(text), ",", ".", 1)
	}
	return string(text)
}

// count returns a whole number from 0 to the limit on tokens.
func (rec *record) count(key string) int {
	text := rec.required(key)
	numeral := rec.numeral(text)
	number, err := strconv.ParseFloat(numeral, 64)
	switch {
	case rec.text == nil && number > 0 && number < 1000 && strings.HasSuffix(numeral, ".000"):
		rec.fail(key, "%.40q may be %v or %v000; save numbers without thousands separators or decimals", text, number, number)
	case number > workload.MaxTokens:
		rec.fail(key, "%.40s is above the limit of 16,777,216", text)
	case err != nil || number != math.Trunc(number):
		rec.fail(key, "want a whole number, not %.40q", text)
	case number < 0:
		rec.fail(key, "%.40s is negative", text)
	default:
		return int(number)
	}
	return 0
}

func (rec *record) flag(key string) bool {
	text := rec.scalar(key)
	if len(text) == 0 {
		return false
	}
	// pandas writes a column of booleans with gaps as 1.0 and null.
	set, err := strconv.ParseBool(strings.TrimSuffix(string(text), ".0"))
	if err != nil {
		rec.fail(key, "want true or false, not %.40q", text)
	}
	return set
}

// instant returns a point in time, written as a number of units or as a date.
func (rec *record) instant(key string, unit time.Duration) time.Duration {
	text := rec.required(key)
	rec.refuseRounded(key, text)
	at, err := parseInstant(rec.numeral(text), unit)
	if err != nil {
		rec.fail(key, "%w", err)
	}
	return at
}

// duration returns a length of time, or workload.Unknown if there is none.
func (rec *record) duration(key string, unit time.Duration) time.Duration {
	text := rec.scalar(key)
	if len(text) == 0 {
		return workload.Unknown
	}
	d, err := parseUnits(rec.numeral(text), unit)
	switch {
	case err != nil:
		rec.fail(key, "%w", err)
	case d < 0:
		rec.fail(key, "%.40s is negative", text)
	case d > workload.MaxTime:
		rec.fail(key, "%.40s is more than 20 years", text)
	}
	return d
}

// within calls read with the record standing for the object under key, which
// has no fields if it is absent.
func (rec *record) within(key string, read func()) {
	if rec.enter(rec.lookup(key), read) {
		rec.err = fmt.Errorf("%s.%w", key, rec.err)
	}
}

// each calls read with the record standing for each object of the list under key.
func (rec *record) each(key string, read func()) {
	list := rec.lookup(key)
	if list == nil || list.Type() != fastjson.TypeArray {
		rec.fail(key, "want a list")
	}
	for i, item := range list.GetArray() {
		if rec.enter(item, read) {
			rec.err = fmt.Errorf("%s[%d].%w", key, i, rec.err)
		}
	}
}

func (rec *record) enter(value *fastjson.Value, read func()) (failed bool) {
	if rec.err != nil {
		return false
	}
	outer := rec.object
	rec.object = value.GetObject()
	read()
	rec.object = outer
	return rec.err != nil
}

// reported returns the count under the first of some keys that has one, or wire.Unreported.
func (rec *record) reported(keys ...string) int {
	for _, key := range keys {
		if rec.has(key) {
			return rec.count(key)
		}
	}
	return wire.Unreported
}

// optionalCount returns a count that a file may lack, or may use the key for something else. It is then 0.
func (rec *record) optionalCount(key string) int {
	text := rec.label(key)
	if text == "" { // as on most rows, which should not pay for an error
		return 0
	}
	if count, _ := strconv.ParseFloat(text, 64); count >= 0 && count <= workload.MaxTokens {
		return int(count)
	}
	return 0
}

// label is like id for such a key.
func (rec *record) label(key string) string {
	value := rec.lookup(key)
	if value == nil || value.Type() == fastjson.TypeObject || value.Type() == fastjson.TypeArray {
		return ""
	}
	return rec.id(key)
}

// str returns a field's string, valid until the next record. It is nil for any other value.
func (rec *record) str(key string) []byte { return rec.lookup(key).GetStringBytes() }

// textOf returns a string's text, and any other value's JSON.
func textOf(value *fastjson.Value) []byte {
	if value == nil || value.Type() == fastjson.TypeString || value.Type() == fastjson.TypeNull {
		return value.GetStringBytes()
	}
	return value.MarshalTo(nil)
}
