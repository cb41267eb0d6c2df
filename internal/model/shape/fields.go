package shape

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
)

// fields is a JSON object of a config. It remembers which fields were asked for, so that the rest
// can be reported. A bad field reads as absent, and its error waits in the findings.
type fields struct {
	path   string
	values map[string]json.RawMessage
	asked  map[string]bool
	*findings
}

// findings are shared by all the objects of a config.
type findings struct {
	err   error
	notes []string
}

// refuse keeps the first reason, since later ones tend to follow from it.
func (f *findings) refuse(format string, args ...any) {
	if f.err == nil {
		f.err = fmt.Errorf(format, args...)
	}
}

func (f *findings) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(f.notes, note) {
		f.notes = append(f.notes, note)
	}
}

// find returns the first of a field's spellings that has a value, or "".
func (f fields) find(names ...string) (found string) {
	for _, name := range names {
		f.asked[name] = true
		if raw, ok := f.values[name]; ok && found == "" && string(raw) != "null" {
			found = name
		}
	}
	return found
}

func (f fields) has(names ...string) bool { return f.find(names...) != "" }

// show gives a field and the start of its value, fit for a terminal.
func (f fields) show(name string) string {
	return printable(f.path+name, 80) + " = " + printable(strings.Join(strings.Fields(string(f.values[name])), " "), 60)
}

// printable cuts a text, and leaves only visible ASCII in it.
func printable(text string, limit int) string {
	if len(text) > limit {
		text = text[:limit] + "..."
	}
	return strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' {
			return '?'
		}
		return r
	}, text)
}

// unsupported refuses a field for what its value says.
func (f fields) unsupported(name, why string) { f.refuse("%s: %s", f.show(name), why) }

// get decodes the first spelling that has a value. What is expected describes T in an error.
func get[T any](f fields, expected string, names ...string) (value T) {
	if name := f.find(names...); name != "" && json.Unmarshal(f.values[name], &value) != nil {
		f.unsupported(name, "expected "+expected)
		return *new(T)
	}
	return value
}

func (f fields) text(names ...string) string { return get[string](f, "a text", names...) }

func (f fields) texts(names ...string) []string { return get[[]string](f, "a list of texts", names...) }

func (f fields) numbers(names ...string) []int {
	return get[[]int](f, "a list of whole numbers", names...)
}

// flag also takes 0 and 1, as Python does.
func (f fields) flag(names ...string) bool {
	if name := f.find(names...); f.isNumber(name) {
		return f.upTo(1, name) == 1
	}
	return get[bool](f, "true or false", names...)
}

// isOff tells a flag that is false from one that is absent.
func (f fields) isOff(names ...string) bool { return f.has(names...) && !f.flag(names...) }

func (f fields) startsWith(name, characters string) bool {
	return len(f.values[name]) > 0 && strings.IndexByte(characters, f.values[name][0]) >= 0
}

func (f fields) isNumber(name string) bool { return f.startsWith(name, "-0123456789") }

// upTo returns a whole number from 0 to limit, and 0 if it is absent.
func (f fields) upTo(limit int, names ...string) int {
	n := get[float64](f, "a number", names...)
	if n < 0 || n > float64(limit) || n != math.Trunc(n) {
		f.unsupported(f.find(names...), fmt.Sprintf("expected a whole number from 0 to %d", limit))
		return 0
	}
	return int(n)
}

func (f fields) size(names ...string) int { return f.upTo(maxSize, names...) }

// needUpTo refuses a config without the field. It never returns 0, so that reading can go on.
func (f fields) needUpTo(limit int, names ...string) int {
	n := f.upTo(limit, names...)
	if name := f.find(names...); name == "" {
		f.refuse("%s%s is missing", f.path, names[0])
	} else if n == 0 {
		f.unsupported(name, "expected a positive number")
	}
	return max(n, 1)
}

func (f fields) need(names ...string) int { return f.needUpTo(maxSize, names...) }

// object returns an empty one if the field is absent.
func (f fields) object(names ...string) fields {
	values := get[map[string]json.RawMessage](f, "an object", names...)
	return fields{f.path + printable(f.find(names...), 40) + ".", values, map[string]bool{}, f.findings}
}

// times multiplies at most three sizes, which maxSize keeps from overflowing.
func times(sizes ...int) int64 {
	product := int64(1)
	for _, size := range sizes {
		product *= int64(size)
	}
	return product
}
