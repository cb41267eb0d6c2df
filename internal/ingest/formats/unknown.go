package formats

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/valyala/fastjson"
)

// unknownKeys is the error for a record that fits no format.
func (in *input) unknownKeys(rec *record) error {
	return errors.New("unknown format, " + in.suggestMap(rec))
}

// suggestMap lists a record's keys, and the mapping that they suggest.
func (in *input) suggestMap(rec *record) string {
	paths := appendPaths(nil, "", rec.object)
	var pairs []string
	for _, guess := range []struct{ key, pattern, otherwise string }{
		{"timestamp", `time_?stamp|arriv|creat|start|date|(^|[._])(ts|t|time)$`, ""},
		{"input_length", `(input|prompt|prefill|context).*(len|tok)|tokens.*(in|prompt)|(^|\.)(in|isl|input)$`, "COLUMN"},
		{"output_length", `(output|completion|decode|generat|response).*(len|tok)|tokens.*(out|compl)|(^|\.)(out|osl|output)$`, "COLUMN"},
		{"session_id", `(session|conversation|thread)[^.]*(\.id)?$|(^|\.)chat(_?id)?$`, ""},
	} {
		column := guess.otherwise
		if i := slices.IndexFunc(paths, regexp.MustCompile(`(?i)`+guess.pattern).MatchString); i >= 0 && plainKey.MatchString(paths[i]) {
			column = paths[i]
		}
		if column != "" {
			pairs = append(pairs, guess.key+"="+column)
		}
	}
	mapping := strings.Join(pairs, ",")
	if strings.ContainsAny(mapping, " ()") {
		mapping = "'" + mapping + "'"
	}
	if in.unit == time.Millisecond && in.options.TimeUnit == 0 { // the record nearly fits a format in milliseconds
		mapping += " and " + in.Names.TimeUnit + " ms"
	}
	return fmt.Sprintf("with the keys %.400q; to read it, start from %s %s", strings.Join(paths, ", "), in.Names.Map, mapping)
}

// plainKey matches the keys that are safe to paste into a shell, in single quotes at most.
var plainKey = regexp.MustCompile(`^[\w .()/-]{1,80}$`)

// maxKeysListed bounds the keys that a message or a note names.
const maxKeysListed = 64

// appendPaths appends the dotted path of each value in an object. A list of
// objects is described by its first.
func appendPaths(paths []string, prefix string, object *fastjson.Object) []string {
	object.Visit(func(key []byte, value *fastjson.Value) {
		inner := cmp.Or(value.GetObject(), value.GetObject("0"))
		switch {
		case len(paths) >= maxKeysListed:
		case inner != nil:
			paths = appendPaths(paths, prefix+string(key)+".", inner)
		default:
			paths = append(paths, prefix+string(key))
		}
	})
	return paths
}

// unknownContent names what a file that starts with head is instead of a trace.
func unknownContent(head []byte) error {
	for _, kind := range []struct{ magic, problem string }{
		{"version https://git-lfs", "a Git LFS pointer, not the trace itself; fetch that with 'git lfs pull'"},
		{sqliteHeader, "an SQLite database; if it is OpenCode's, name its own file or its folder"},
		{"PAR1", "a Parquet file; export it as JSON Lines or CSV"},
		{"PK\x03\x04", "a zip archive or a workbook; unpack it, or save it as CSV"},
		{"\xfd7zXZ", "an xz archive; unpack it, or use gzip or zstd"},
		{"BZh", "a bzip2 archive; unpack it, or use gzip or zstd"},
		{"<", "a web page or XML, not a trace; download the raw file"},
	} {
		if bytes.HasPrefix(head, []byte(kind.magic)) {
			return errors.New("this is " + kind.problem)
		}
	}
	line, _, _ := bytes.Cut(head, []byte("\n"))
	return fmt.Errorf("unknown format, starting with %.60q; want JSON Lines, or CSV with a header", line)
}
