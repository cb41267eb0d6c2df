package shape

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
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
	if note := fmt.Sprintf(format, args...); len(f.notes) < maxNotes && !slices.Contains(f.notes, note) {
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

// passOver marks fields that others make needless.
func (f fields) passOver(names ...string) { f.find(names...) }

func (f fields) has(names ...string) bool { return f.find(names...) != "" }

// show gives a field and the start of its value, fit for a terminal.
func (f fields) show(name string) string {
	words := strings.Fields(string(f.values[name][:min(len(f.values[name]), 1000)]))
	return printable(f.path+name, 80) + " = " + printable(strings.Join(words, " "), 60)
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

// scalar is get for what may be read once for every layer, and so must be short.
func scalar[T any](f fields, expected string, names ...string) T {
	if name := f.find(names...); len(f.values[name]) > 1000 {
		f.unsupported(name, "expected "+expected+", and a short one")
		return *new(T)
	}
	return get[T](f, expected, names...)
}

func (f fields) text(names ...string) string { return scalar[string](f, "a text", names...) }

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

func (f fields) isText(name string) bool { return f.startsWith(name, `"`) }

func (f fields) isList(name string) bool { return f.startsWith(name, "[") }

func (f fields) isObject(name string) bool { return f.startsWith(name, "{") }

// isSet reports whether a field of any type has a value that Python takes for true.
func (f fields) isSet(name string) bool {
	raw := f.values[name]
	return len(raw) > 100 || !slices.Contains([]string{"", "null", "false", "0", "0.0", `""`, "[]", "{}"}, strings.Join(strings.Fields(string(raw)), ""))
}

func (f fields) names() []string { return slices.Sorted(maps.Keys(f.values)) }

// upTo returns a whole number from 0 to limit, and 0 if it is absent.
func (f fields) upTo(limit int, names ...string) int {
	n := scalar[float64](f, "a number", names...)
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
	delete(values, "") // which stands for a field that is absent
	return fields{f.path + printable(f.find(names...), 40) + ".", values, map[string]bool{}, f.findings}
}

// decode reads a whole file as Python does, which also writes and takes Infinity and NaN.
func decode(file string, data []byte, found *findings) fields {
	f := fields{asked: map[string]bool{}, findings: found}
	if len(data) > MaxConfigBytes {
		f.refuse("%s has more than %d MiB", file, MaxConfigBytes>>20)
		return f
	}
	if bytes.Contains(data, []byte("Infinity")) || bytes.Contains(data, []byte("NaN")) {
		data = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?Infinity|NaN`).ReplaceAllFunc(data, func(token []byte) []byte {
			if token[0] == '"' {
				return token
			}
			return []byte("1e999")
		})
	}
	err := json.Unmarshal(data, &f.values)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		f.refuse("%s is not JSON: line %d: %s", file, 1+bytes.Count(data[:syntax.Offset], []byte("\n")), printable(err.Error(), 100))
	} else if f.values == nil {
		f.refuse("%s is not a JSON object", file)
	}
	delete(f.values, "")
	return f
}

// times multiplies at most three sizes, which maxSize keeps from overflowing.
func times(sizes ...int) int64 {
	product := int64(1)
	for _, size := range sizes {
		product *= int64(size)
	}
	return product
}
