package formats

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/valyala/fastjson"

	"github.com/turnload/turnload/internal/ingest/traffic"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/apis"
	"github.com/turnload/turnload/internal/workload"
)

// logs is what the files of a log have in common.
type logs struct {
	*traffic.Log
	// formats are those that the files were in, in the order of their first use.
	formats     []*format
	cacheCounts cacheCounts
	// torn counts the rows that are not JSON, such as one that is still being written.
	torn      int
	firstTorn string
}

func (l *logs) passOver(where string) { l.torn, l.firstTorn = l.torn+1, cmp.Or(l.firstTorn, where) }

// startLog notes that a file is a log, in the current format.
func (in *input) startLog() {
	if in.logs == nil {
		in.logs = &logs{Log: traffic.NewLog(in.Builder), cacheCounts: cacheCounts{}}
	}
	if !slices.Contains(in.logs.formats, in.format) {
		in.logs.formats = append(in.logs.formats, in.format)
	}
	for _, where := range in.leadingTorn { // as when a log is rotated in mid-row
		in.logs.passOver(where)
	}
}

func (in *input) finishLogs() error {
	corrected := in.logs.cacheCounts.settle()
	var names []string
	for _, f := range in.logs.formats {
		if err := f.decoder.finish(in); err != nil {
			return err
		}
		names = append(names, f.name)
	}
	corrected = slices.DeleteFunc(corrected, func(c *traffic.Call) bool { return !in.logs.Holds(c) }) // the decoders have dropped some
	in.counts["prompts to whose length the cached tokens were added, as the log's counts leave them out"] = len(corrected)
	slices.Sort(names)
	in.Trace.Format = strings.Join(names, "+")
	in.noteCounts()
	if in.logs.torn > 0 {
		in.Notef("rows passed over that are damaged or still being written: %s (the first: %s)", units.Count(in.logs.torn), in.logs.firstTorn)
	}
	settings := traffic.Settings{SystemFirst: in.options.SystemFirst}
	if in.options.OldReasoning != "" {
		settings.KeepsReasoning = new(in.options.OldReasoning == "keep")
	}
	if in.options.InlineSystem != "" {
		settings.MergesSystem = new(in.options.InlineSystem == "merge")
		fmt.Fprint(in.digest, "inline system ", in.options.InlineSystem)
	}
	in.logs.Finish(settings)
	in.logs, in.formats = nil, nil // Build needs the memory
	if o := in.options; o.SystemFirst || o.OldReasoning != "" {
		fmt.Fprint(in.digest, o.SystemFirst, o.OldReasoning)
	}
	return nil
}

// model returns the name of the model that a request went to.
func (in *input) model(name []byte) traffic.Name {
	in.models.add(name)
	return traffic.NameOf(name)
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

// str returns a field's string, valid until the next record. It is nil for any other value.
func (rec *record) str(key string) []byte { return rec.lookup(key).GetStringBytes() }

// between returns how long a request took, or workload.Unknown if its times make no sense.
func between(start, end time.Duration) time.Duration {
	if end < start || end > start+24*time.Hour {
		return workload.Unknown
	}
	return end - start
}

// unwrap returns the JSON that a string holds, and any other value as it is. It is nil for other text.
func unwrap(parser *fastjson.Parser, value *fastjson.Value) *fastjson.Value {
	if value == nil || value.Type() != fastjson.TypeString {
		return value
	}
	text := value.GetStringBytes()
	if wire.TooManyValues(text) {
		return nil
	}
	inner, _ := parser.ParseBytes(text)
	return inner
}

// conversation parses the request of an API, given its fields. It returns nil if they make none.
func conversation(api string, fields map[string]*fastjson.Value) *wire.Conversation {
	body := []byte("{")
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if value := fields[name]; value != nil && value.Type() != fastjson.TypeNull {
			body = append(value.MarshalTo(append(body, `"`+name+`":`...)), ',')
		}
	}
	parser, err := apis.Named(api)
	if err != nil {
		return nil
	}
	request, err := parser.ParseRequest(append(bytes.TrimSuffix(body, []byte(",")), '}'))
	if err != nil || request.Conversation == nil || len(request.Conversation.Messages) == 0 {
		return nil
	}
	return request.Conversation
}
