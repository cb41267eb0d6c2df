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

// logFormats are those whose decoders feed a traffic.Log. They may be mixed in a folder.
func logFormats() []format {
	return []format{
		{"recording", hasExactly("recording", "t_unix"), "t_unix", time.Second, newRecorded},
		{"claude-code", isClaudeCode, "timestamp", time.Second, newClaudeCode},
		{"codex", hasExactly("type", "payload", "timestamp"), "timestamp", time.Second, newCodex},
		{"litellm", isLiteLLM, "startTime", time.Second, newLiteLLM},
		{"otel", isOTel, "startTimeUnixNano", time.Nanosecond, newOTel},
		{"aiperf-messages", isAIPerfMessages, "timestamp", time.Millisecond, newAIPerfMessages},
	}
}

func logFormatOf(rec *record) *format { return firstFitting(logFormats(), rec) }

func (f *format) isLog() bool {
	return slices.ContainsFunc(logFormats(), func(log format) bool { return log.name == f.name })
}

// hasExactly returns a test for a record that has all of some keys, spelled just so.
func hasExactly(keys ...string) func(*record) bool {
	return func(rec *record) bool {
		return rec.object != nil && !slices.ContainsFunc(keys, func(key string) bool { return rec.object.Get(key) == nil })
	}
}

// logs is what the files of a log have in common.
type logs struct {
	*traffic.Log
	// decoders holds one for each format in names.
	names    []string
	decoders []decoder
	// torn counts the rows that are no JSON, as while they are being written.
	torn      int
	firstTorn string
}

func (l *logs) passOver(where string) { l.torn, l.firstTorn = l.torn+1, cmp.Or(l.firstTorn, where) }

// logDecoder returns the one decoder of a log format.
func (in *input) logDecoder(f *format) decoder {
	if in.logs == nil {
		in.logs = &logs{Log: traffic.NewLog(in.Builder)}
	}
	l := in.logs
	if !slices.Contains(l.names, f.name) {
		l.names, l.decoders = append(l.names, f.name), append(l.decoders, f.newDecoder())
	}
	return l.decoders[slices.Index(l.names, f.name)]
}

func (in *input) finishLogs() error {
	for _, d := range in.logs.decoders {
		if err := d.finish(in); err != nil {
			return err
		}
	}
	in.Trace.Format = strings.Join(slices.Sorted(slices.Values(in.logs.names)), "+")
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
	in.logs = nil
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
