package formats

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/valyala/fastjson"
)

// The formats that more than their own reader must know by name.
const (
	formatNative   = "native"
	formatMooncake = "mooncake"
	formatAIPerf   = "aiperf"
)

// A format is one way to write requests down, as JSON objects or CSV rows.
type format struct {
	name string
	// marks are keys that no later format has. Any one of them tells the format.
	marks   []string
	timeKey string
	unit    time.Duration
	// newDecoder returns the decoder for one trace.
	newDecoder func() decoder
}

// A decoder feeds the row builder with the records of one trace.
type decoder interface {
	// decode adds a record's rows, and leaves any fault in the record.
	decode(*input, *record)
	// finish does what has to wait for the last record.
	finish(*input) error
}

// A decodeFunc is a decoder that keeps nothing between records.
type decodeFunc func(*input, *record)

func (f decodeFunc) decode(in *input, rec *record) { f(in, rec) }
func (decodeFunc) finish(*input) error             { return nil }

func stateless(f decodeFunc) func() decoder { return func() decoder { return f } }

// formatOf tells a record's format from its keys, or returns nil.
func formatOf(rec *record) *format {
	for _, f := range []format{
		{formatNative, []string{"chat_id", "parent_chat_id", "time_to_parent_chat"}, "timestamp", time.Second, stateless(decodeNative)},
		{formatMooncake, []string{"input_length", "output_length"}, "timestamp", time.Millisecond, newMooncake},
		{"weka", []string{"requests"}, "t", time.Second, newWeka},
		{"dynamo", []string{"event", "event_type"}, "request_received_ms", time.Millisecond, newDynamo},
		{"tracelab", []string{"input_tokens_total"}, "timing_events", time.Second, stateless(decodeTraceLab)},
		{"azure", []string{"ContextTokens", "GeneratedTokens"}, "TIMESTAMP", time.Second, stateless(decodeAzure)},
		{"burstgpt", []string{"Request tokens", "Response tokens"}, "Timestamp", time.Second, stateless(decodeBurstGPT)},
	} {
		if slices.ContainsFunc(f.marks, func(key string) bool { return rec.lookup(key) != nil }) {
			return &f
		}
	}
	return nil
}

const knownFormats = "turnload reads native, Bailian, Mooncake, AIPerf, Weka, Dynamo, TraceLab, Azure and BurstGPT traces"

func unknownKeys(rec *record) error {
	var keys []string
	rec.object.Visit(func(key []byte, _ *fastjson.Value) { keys = append(keys, string(key)) })
	return fmt.Errorf("unknown format, with the keys %.120q; %s", strings.Join(keys, ", "), knownFormats)
}

// unknownContent names what a file that starts with head is instead of a trace.
func unknownContent(head []byte) error {
	for _, kind := range []struct{ magic, problem string }{
		{"version https://git-lfs", "a Git LFS pointer, not the trace itself; fetch that with 'git lfs pull'"},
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
	return fmt.Errorf("unknown format, starting with %.60q; %s", line, knownFormats)
}
