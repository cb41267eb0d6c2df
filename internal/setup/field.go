package setup

import (
	"cmp"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/metrics"
)

// A Field is a row of the table of settings. It is read from the tags of a
// struct field at any depth within a Setup, so that a setting is declared once,
// beside the code that uses it. A field's type parses its text if it has a Set method,
// or may list its own choices in a method Choices.
//
//	flag      the Key. A field without one is no setting
//	help      its line in --help, where arg names its value; hidden:"run" leaves it out for a run
//	part      the group that decides which commands take it; it holds for all fields within. only narrows those
//	range     least..most, for a value that is given; choices lists the words that it may be; nonempty refuses ""
//	unit      s for seconds that are written as a duration, or GiB for bytes
//	negated   the flag is the opposite of the field
//	list      "comma" if one value may list several
//	path      it names a file, or with "or-name" may also be a name of something else
//	secret    how to hide it: key, header, url, scrape, or text that may hold any of those
//	match     see Match
//	found     a run fills it in from the server, unless it is given
//	compare   "no" if it is never what a comparison is about, or "given" if only then
//	repeat    "no" keeps it out of run.json, the command line and comparisons
type Field struct {
	Key, Help, Arg string
	Hidden         bool
	Match          Match

	part          part
	only, choices []string
	tag           reflect.StructTag
	kind          reflect.Type
	index         []int
}

// A Match says which runs must agree in a field.
type Match string

// The kinds of match.
const (
	// MatchWorkload fixes the load that a run offers, so all compared runs agree in it, as all shards do.
	MatchWorkload Match = "workload"
	// MatchSkipping is part of the workload only once it has made a run skip a turn.
	MatchSkipping Match = "skipping"
	// MatchShards is for the shards of one run. It is what a comparison is about, or one draw of the load.
	MatchShards Match = "shards"
)

// engineBlockSize is the key of vLLM's --block-size, which in a run is one of three.
const engineBlockSize = "engine-block-size"

// table is built once, and never changes.
var table = sync.OnceValue(func() (fields []*Field) {
	declared := fieldsWithin(reflect.TypeFor[Setup](), nil, "")
	for _, p := range parts() {
		for _, f := range declared {
			if f.part.name == p.name {
				f.part, fields = p, append(fields, f)
			}
		}
	}
	if len(fields) < len(declared) {
		panic("setup: a field names no known part")
	}
	return fields
})

func fieldsWithin(t reflect.Type, index []int, partName string) (fields []*Field) {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t == reflect.TypeFor[metrics.SLO]() {
		t = reflect.TypeFor[taggedSLO]()
	}
	if t.Kind() != reflect.Struct {
		return nil
	}
	for member := range t.Fields() {
		tag, index, partName := member.Tag, slices.Concat(index, member.Index), cmp.Or(member.Tag.Get("part"), partName)
		key := tag.Get("flag")
		if key == "" && member.IsExported() {
			fields = append(fields, fieldsWithin(member.Type, index, partName)...)
		}
		if key == "" {
			continue
		}
		if key == "block-size" && partName == "worker" {
			key = engineBlockSize
		}
		help, choices := tag.Get("help"), commaList(tag.Get("choices"))
		if named, ok := reflect.New(member.Type).Interface().(interface{ Choices() []string }); ok && choices == nil {
			choices = named.Choices()
			if !strings.Contains(help, ":") { // else it sums them up itself
				help += ": " + oneOf(choices)
			}
		}
		fields = append(fields, &Field{
			Key: key, Help: help, Arg: tag.Get("arg"), Hidden: tag.Get("hidden") == "run", Match: Match(tag.Get("match")),
			part: part{name: partName},
			only: strings.Fields(tag.Get("only")), choices: choices, tag: tag, kind: member.Type, index: index,
		})
	}
	return fields
}

// Fields returns the table.
func Fields() []*Field { return slices.Clone(table()) }

// fieldOf panics for an unknown key, which only a slip in the code can give it.
func fieldOf(key string) *Field {
	i := slices.IndexFunc(table(), func(f *Field) bool { return f.Key == key })
	if i < 0 {
		panic("setup: no field has the key " + key)
	}
	return table()[i]
}

// Heading returns the title under which a run's help lists the field.
func (f *Field) Heading() string { return f.part.heading }

// Locate returns a value that stands in a file within dir. A path becomes absolute, so that it holds from any folder.
func (f *Field) Locate(value, dir string) string {
	if !f.has("path") || value == "" || filepath.IsAbs(value) {
		return value
	}
	path, err := filepath.Abs(filepath.Join(dir, value))
	if err != nil || f.tag.Get("path") == "or-name" && !files.Exists(path) {
		return value
	}
	return path
}

// IsList reports whether the field takes several values.
func (f *Field) IsList() bool { return f.kind.Kind() == reflect.Slice }

// IsSwitch reports whether the flag needs no value.
func (f *Field) IsSwitch() bool { return f.kind.Kind() == reflect.Bool && f.choices == nil }

func commaList(text string) []string {
	if text == "" {
		return nil
	}
	return strings.Split(text, ",")
}

func (f *Field) has(tag string) bool { return f.tag.Get(tag) != "" }

// in returns the field within a set-up. It is not valid if the set-up lacks that part of a cluster.
func (f *Field) in(s *Setup) reflect.Value {
	value, _ := reflect.ValueOf(s).Elem().FieldByIndexErr(f.index)
	return value
}

// givenIn returns the given fields of some parts.
func (s *Setup) givenIn(parts ...string) []*Field {
	return slices.DeleteFunc(Fields(), func(f *Field) bool { return !slices.Contains(parts, f.part.name) || !s.IsGiven(f.Key) })
}

func (f *Field) setList(s *Setup, values []string) { f.in(s).Set(reflect.ValueOf(values)) }
