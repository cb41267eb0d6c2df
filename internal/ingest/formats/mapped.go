package formats

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/valyala/fastjson"
)

// A column is where a mapped file keeps one of the native keys.
type column struct {
	key, path string
	// named is false for a native key that the map leaves under its own name.
	named, seen bool
}

// A mapped decodes any file as native rows, by Options.Map.
type mapped struct {
	columns []column
	arena   fastjson.Arena
	started bool
}

// parseMap reads KEY=COLUMN pairs between commas.
func parseMap(text string) (*mapped, error) {
	d := new(mapped)
	for pair := range strings.SplitSeq(text, ",") {
		key, path, ok := strings.Cut(pair, "=")
		key, path = strings.TrimSpace(key), strings.TrimSpace(path)
		switch {
		case !ok:
			return nil, fmt.Errorf("want KEY=COLUMN, not %.40q", pair)
		case !slices.Contains(nativeKeys(), key):
			return nil, fmt.Errorf("%.40q is no native key; before the = goes one of %s", key, strings.Join(nativeKeys(), ", "))
		case d.column(key) != nil:
			return nil, fmt.Errorf("%s comes twice", key)
		}
		d.columns = append(d.columns, column{key: key, path: path, named: true})
	}
	for _, key := range nativeKeys() {
		taken := slices.ContainsFunc(d.columns, func(c column) bool { return c.key == key || sameKey([]byte(c.path), key) })
		if !taken {
			d.columns = append(d.columns, column{key: key, path: key})
		}
	}
	return d, nil
}

func (d *mapped) column(key string) *column {
	for i := range d.columns {
		if d.columns[i].key == key {
			return &d.columns[i]
		}
	}
	return nil
}

// fits reports whether a record has one of the lengths.
func (d *mapped) fits(rec *record) bool {
	return slices.ContainsFunc(d.columns, func(c column) bool {
		value, _ := follow(rec.object, c.path)
		return value != nil && (c.key == "input_length" || c.key == "output_length")
	})
}

// follow returns the value at a dotted path. Where the path leads into a list
// without naming an index, it returns that list and the rest of the path.
func follow(object *fastjson.Object, path string) (value *fastjson.Value, rest string) {
	holder := record{object: object}
	if value := holder.lookup(path); value != nil {
		return value, ""
	}
	for i := range len(path) { // a key may have dots of its own
		if path[i] != '.' {
			continue
		}
		value, rest = holder.lookup(path[:i]), path[i+1:]
		if value == nil {
			continue
		}
		if value.Type() == fastjson.TypeArray {
			index, after, _ := strings.Cut(rest, ".")
			if !isInteger(index) {
				return value, rest
			}
			value, rest = value.Get(index), after
		}
		if rest == "" {
			return value, ""
		}
		return follow(value.GetObject(), rest)
	}
	return nil, ""
}

// decode adds a row for the record, or for each item of the list that holds its input_length.
func (d *mapped) decode(in *input, rec *record) {
	in.collectKeys(rec)
	if c := d.column("input_length"); c != nil {
		if list, rest := follow(rec.object, c.path); rest != "" {
			for _, item := range list.GetArray() {
				d.decodeRow(in, rec, list, item)
			}
			return
		}
	}
	d.decodeRow(in, rec, nil, nil)
}

// decodeRow adds one row. The paths that lead into list are followed through item.
func (d *mapped) decodeRow(in *input, rec *record, list, item *fastjson.Value) {
	d.arena.Reset()
	object := d.arena.NewObject()
	for i := range d.columns {
		c := &d.columns[i]
		value, rest := follow(rec.object, c.path)
		switch {
		case rest != "" && value == list:
			value, _ = follow(item.GetObject(), rest)
		case value == nil && isInteger(c.path): // a constant
			value = d.arena.NewNumberString(c.path)
		}
		if value != nil {
			c.seen = true
			object.Set(c.key, value)
		}
	}
	rec.enter(object, func() { d.decodeNative(in, rec) })
}

// decodeNative adds the row of a record that has been given native keys.
func (d *mapped) decodeNative(in *input, rec *record) {
	timestamp := d.column("timestamp")
	if !d.started {
		d.started, in.Trace.Untimed = true, timestamp == nil || timestamp.path == "" || !timestamp.named && !timestamp.seen
		in.unit = d.unit(in, "timestamp")
	}
	var start time.Duration
	if !in.Trace.Untimed {
		start = in.timestamp(rec, "timestamp")
	}
	decodeNativeKeys(in, rec, start, d.unit(in, "time_to_parent_chat"), d.unit(in, "service_time"))
	in.countFromMonday(rec)
}

// unit returns the unit of a key's times: that which its column's name ends in, or else the trace's.
func (d *mapped) unit(in *input, key string) time.Duration {
	c := d.column(key)
	if c == nil || !c.named || key == "timestamp" && in.options.TimeUnit != 0 {
		return in.unit
	}
	name := strings.TrimRight(c.path, ")]")
	switch name[strings.LastIndexAny(name, "_ .([")+1:] {
	case "s", "sec", "secs", "seconds":
		return time.Second
	case "ms", "millis":
		return time.Millisecond
	case "us":
		return time.Microsecond
	case "ns":
		return time.Nanosecond
	}
	return in.unit
}

func (d *mapped) finish(in *input) error {
	var read []string
	for _, c := range d.columns {
		if c.named && !c.seen && c.path != "" && len(in.Rows) > 0 {
			return fmt.Errorf("%s: no row has %.80q, which %s names for %s; the keys are %.400q", in.Trace.Name, c.path, in.Names.Map, c.key, strings.Join(in.keys, ", "))
		}
		if c.seen && (c.key == "service_time" || c.key == "time_to_parent_chat") {
			in.Notef("%s taken as %s", c.key, unitName(d.unit(in, c.key)))
		}
		outermost, _, _ := strings.Cut(c.path, ".")
		read = append(read, c.path, outermost)
	}
	in.placeInWeek()
	in.noteUnreadKeys(read)
	return nil
}
