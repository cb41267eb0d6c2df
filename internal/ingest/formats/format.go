package formats

import (
	"cmp"
	"time"
)

// The formats that more than their own reader must know by name.
const (
	formatNative   = "native"
	formatMooncake = "mooncake"
	formatMapped   = "mapped"
)

// A format is one way to write requests down, as JSON objects or CSV rows.
type format struct {
	name string
	// fits tells the format from a trace's first record, if no earlier format does.
	fits    func(*record) bool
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
	return cmp.Or(firstFitting(traceFormats(), rec), logFormatOf(rec))
}

// traceFormats are those whose decoders feed the row builder themselves.
func traceFormats() []format {
	return []format{
		{formatNative, anyKey("chat_id", "parent_chat_id", "time_to_parent_chat"), "timestamp", time.Second, newNative},
		{"ragpulse", isRAGPulse, "timestamp", time.Second, newRAGPulse},
		{formatMooncake, isMooncake, "timestamp", time.Millisecond, newMooncake},
		{"weka", isWeka, "t", time.Second, newWeka},
		{"dynamo", isDynamo, "request_received_ms", time.Millisecond, newDynamo},
		{"tracelab", anyKey("input_tokens_total"), "timing_events", time.Second, stateless(decodeTraceLab)},
		{"azure", anyKey("ContextTokens", "GeneratedTokens"), "TIMESTAMP", time.Second, stateless(decodeAzure)},
		{"burstgpt", anyKey("Request tokens", "Response tokens"), "Timestamp", time.Second, stateless(decodeBurstGPT)},
		{"vllm-bench", isBenchResult, "start_times", time.Second, newBenchResults},
		{"vidur", anyKey("num_prefill_tokens"), "arrived_at", time.Second, stateless(decodeVidur)},
	}
}

func firstFitting(formats []format, rec *record) *format {
	for _, f := range formats {
		if f.fits(rec) {
			return &f
		}
	}
	return nil
}

func anyKey(keys ...string) func(*record) bool {
	return func(rec *record) bool { return rec.firstKey(keys...) != "" }
}
