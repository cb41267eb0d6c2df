package formats

import (
	"slices"
	"time"

	"github.com/turnload/turnload/internal/ingest/traffic"
)

// The formats that more than their own reader must know by name.
const (
	formatNative   = "native"
	formatMooncake = "mooncake"
	formatMapped   = "mapped"
	formatAzure    = "azure"
)

// A format is one way to write requests down, as JSON objects or CSV rows.
type format struct {
	name string
	// fits recognizes the format from a trace's first record. The first format that fits is taken.
	fits    func(*record) bool
	timeKey string
	unit    time.Duration
	decoder decoder
	// isLog marks a format whose decoder feeds a traffic.Log. Such formats may be mixed in a folder.
	isLog bool
}

// A decoder feeds the row builder with the records of one trace.
type decoder interface {
	// decode adds a record's rows, and leaves any fault in the record.
	decode(*input, *record)
	// finish does what has to wait for the last record.
	finish(*input) error
}

// A decodeFunc is a decoder that has nothing to do after the last record.
type decodeFunc func(*input, *record)

func (f decodeFunc) decode(in *input, rec *record) { f(in, rec) }
func (decodeFunc) finish(*input) error             { return nil }

// newFormats returns the formats in the order in which they are tried, with decoders for one trace.
func newFormats() []*format {
	const s, ms, trace, log = time.Second, time.Millisecond, false, true
	return []*format{
		{formatNative, anyKey("chat_id", "parent_chat_id", "time_to_parent_chat"), "timestamp", s, new(native), trace},
		{"ragpulse", isRAGPulse, "timestamp", s, ragPulse{lengthKeys{input: "input_length", output: "output_length", session: "session_id"}}, trace},
		{formatMooncake, isMooncake, "timestamp", ms, newMooncake(), trace},
		{"weka", isWeka, "t", s, decodeFunc((&weka{names: map[string]int{}}).decode), trace},
		{"dynamo", isDynamo, "request_received_ms", ms, decodeFunc(decodeDynamo), trace},
		{"tracelab", anyKey("input_tokens_total"), "timing_events", s, decodeFunc(decodeTraceLab), trace},
		lengthKeys{input: "ContextTokens", output: "GeneratedTokens"}.format(formatAzure, "TIMESTAMP"),
		lengthKeys{
			input: "Request tokens", output: "Response tokens", service: "Elapsed time", session: "Session ID", label: "Log Type", model: "Model",
		}.format("burstgpt", "Timestamp"),
		{"vllm-bench", isBenchResult, "start_times", s, new(benchResults), trace},
		{"vidur", anyKey("num_prefill_tokens"), "arrived_at", s,
			lengthKeys{input: "num_prefill_tokens", output: "num_decode_tokens", session: "session_id", mayBeUntimed: true}, trace},

		{"recording", hasExactly("recording", "t_unix"), "t_unix", s, newRecordingDecoder(), log},
		{"pi", isPi, "timestamp", ms, newPi(), log},
		{"opencode", isOpenCode, "time", ms, newOpenCode(), log},
		{"claude-code", isClaudeCode, "timestamp", s, newClaudeCode(), log},
		{"codex", hasExactly("type", "payload", "timestamp"), "timestamp", s, new(codex), log},
		{"litellm", isLiteLLM, "startTime", s, new(liteLLM), log},
		{"otel", isOTel, "startTimeUnixNano", time.Nanosecond, &otel{spans: map[traffic.Name]*span{}}, log},
		{"aiperf-messages", isAIPerfMessages, "timestamp", ms, &aiperfMessages{lastStarts: map[traffic.Name]time.Duration{}}, log},
	}
}

// formatOf tells a record's format from its keys, or returns nil.
func (in *input) formatOf(rec *record) *format {
	for _, f := range in.formats {
		if f.fits(rec) {
			return f
		}
	}
	return nil
}

func anyKey(keys ...string) func(*record) bool {
	return func(rec *record) bool { return rec.firstKey(keys...) != "" }
}

// hasExactly returns a test for a record that has all of some keys, spelled just so.
func hasExactly(keys ...string) func(*record) bool {
	return func(rec *record) bool {
		return rec.object != nil && !slices.ContainsFunc(keys, func(key string) bool { return rec.object.Get(key) == nil })
	}
}
