// Package metrics holds what a run records, and pure folds over it.
//
// A real run writes one flat Record for each request and computes nothing else while
// it measures. Every figure is a function of those records, so it can be rebuilt
// after a crash or across machines. What is unknown is nil, never 0.
package metrics

import (
	"encoding/json"
	"strconv"

	"github.com/turnload/turnload/internal/stats"
)

// A Status says how a request ended.
type Status string

// The statuses.
const (
	StatusOK        Status = "ok"
	StatusError     Status = "error"
	StatusCancelled Status = "cancelled" // cut by the end of the run
	StatusSkipped   Status = "skipped"   // over the context limit, so never sent
)

// An ErrorKind says what went wrong with a request.
type ErrorKind string

// The kinds of error.
const (
	KindConnect        ErrorKind = "connect"         // no connection, or it closed before any answer
	KindHTTP           ErrorKind = "http"            // a status other than 2xx
	KindStreamError    ErrorKind = "stream_error"    // an error event within the stream
	KindTruncated      ErrorKind = "truncated"       // the stream ended early without a finish reason
	KindProtocol       ErrorKind = "protocol"        // the answer was no stream of tokens
	KindTimeout        ErrorKind = "timeout"         // the request outlasted its time limit
	KindLengthMismatch ErrorKind = "length_mismatch" // the reply finished at another length than asked
	KindContextLimit   ErrorKind = "context_limit"   // the turn was skipped
	KindClientLimit    ErrorKind = "client_limit"    // the client ran out of descriptors or ports
	KindAbandoned      ErrorKind = "abandoned"       // the client of real traffic left, so the status is cancelled
)

// A UsageFault says how a server's counts contradicted each other.
type UsageFault string

// The faults of usage.
const (
	UsageExcludesCached    UsageFault = "prompt_excludes_cached" // so the record has their sum as the prompt
	UsageCachedAbovePrompt UsageFault = "cached_above_prompt"    // so the record has no cached count
)

// A Record describes one request. Times ending in Unix are seconds to the
// microsecond, all from one monotonic origin; those ending in S are seconds.
type Record struct {
	// RequestID is the X-Request-Id sent; ProxyRequestID is the one that the
	// server answered with, or else the same.
	RequestID      string `json:"request_id"`
	ProxyRequestID string `json:"proxy_request_id"`

	SessionID       string  `json:"session_id"`
	ArrivalIndex    int     `json:"arrival_index"`
	ParentSessionID *string `json:"parent_session_id"`
	TurnID          int     `json:"turn_id"`
	ChatID          ID      `json:"chat_id"`

	SourceSessionID string  `json:"source_session_id"`
	RequestType     *string `json:"request_type"`
	TraceTimestampS float64 `json:"trace_timestamp_s"`
	// Class is "" in the records of a release that had none. RecordedModel is the trace's name for the model, if it has one.
	Class         Class  `json:"class,omitempty"`
	RecordedModel string `json:"recorded_model,omitempty"`
	// Compaction marks a request for a summary, which the run made to keep the session within the context limit.
	Compaction bool `json:"compaction,omitempty"`
	// Task is nil unless the request is part of one.
	Task *TaskStep `json:"task,omitempty"`

	// Attempt counts a turn's requests from 1, in a run with retries. Retried reports that this
	// one failed and another followed, so each turn has one record without it, which tells how the turn ended.
	Attempt int  `json:"attempt,omitempty"`
	Retried bool `json:"retried,omitempty"`
	// SinceFirstAttemptS runs from the dispatch of the turn's first attempt to that of this one.
	// Window is the first attempt's too. All other times are this attempt's own.
	SinceFirstAttemptS float64 `json:"since_first_attempt_s,omitempty"`

	Window       Window     `json:"window"`
	Status       Status     `json:"status"`
	ErrorKind    *ErrorKind `json:"error_kind"`
	Error        *string    `json:"error"`
	HTTPStatus   *int       `json:"http_status"`
	FinishReason *string    `json:"finish_reason"`
	Reconnects   int        `json:"reconnects"`

	EndpointURL    string  `json:"endpoint_url"`
	RoutedInstance *string `json:"routed_instance"`
	PolicyDecision *string `json:"policy_decision"`
	// RoutedRank is the data-parallel rank at RoutedInstance, if the answer
	// names one. If it names both workers of a disaggregated cluster, RoutedInstance is
	// the prefill worker and DecodeInstance the other.
	RoutedRank     *int    `json:"routed_dp_rank,omitempty"`
	DecodeInstance *string `json:"decode_instance,omitempty"`
	DecodeRank     *int    `json:"decode_dp_rank,omitempty"`
	// ResponseID is the id in the answer's events, unless that holds RequestID.
	// Behind a router that renames requests, it is the engine's name for this one.
	ResponseID string `json:"response_id,omitempty"`

	// DueUnix is when the schedule wanted the request, and DispatchUnix when
	// it had an idle connection or began to dial. A skipped turn has only DueUnix.
	DueUnix        float64  `json:"t_due_unix"`
	DispatchUnix   *float64 `json:"t_dispatch_unix"`
	FirstTokenUnix *float64 `json:"t_first_token_unix"`
	FinishUnix     *float64 `json:"t_finish_unix"`

	// TTFTS and LatencyS count from dispatch. TPOTS is the mean time between
	// tokens, and MaxGapS the longest stall between token events.
	TTFTS    *float64 `json:"ttft_s"`
	LatencyS *float64 `json:"latency_s"`
	TPOTS    *float64 `json:"tpot_s"`
	MaxGapS  *float64 `json:"max_gap_s"`
	// ConnectS and UploadS are the parts of TTFTS that went to making a connection,
	// and to writing the request until the kernel had all of it. They are nil if no answer came.
	ConnectS *float64 `json:"connect_s,omitempty"`
	UploadS  *float64 `json:"upload_s,omitempty"`
	// KernelTimed reports that tokens have the times at which the kernel received
	// them. MergedReads held a token event and something later, whose time it then has.
	KernelTimed bool `json:"kernel_timed,omitempty"`
	MergedReads int  `json:"merged_reads,omitempty"`
	// FirstAnswerS is the time to the first token that is not reasoning, if one came.
	FirstAnswerS *float64 `json:"first_answer_s,omitempty"`
	// ITLMicros holds the gaps between token events as pairs of a mean, in
	// microseconds, and a count. The gaps of a pair are within 1/16 of each other.
	ITLMicros [][2]int64 `json:"itl_us,omitempty"`
	// EarlyTokens, besides the first, had been generated when the first arrived,
	// so TPOTS leaves them out; it is nil if that leaves none. HiddenTokens are
	// those of them that were reasoning which the server did not send.
	EarlyTokens  int `json:"early_tokens,omitempty"`
	HiddenTokens int `json:"hidden_tokens,omitempty"`

	// The lengths that the trace calls for. ReplyFed reports that the previous real
	// reply is in this prompt. ReplyMissing reports that it belonged there and had arrived,
	// but that the server gave no usable token ids for it.
	InputLength           int  `json:"input_length"`
	OutputLength          int  `json:"output_length"`
	RequestedOutputTokens int  `json:"requested_output_tokens"`
	ReplyFed              bool `json:"reply_fed"`
	ReplyMissing          bool `json:"reply_missing,omitempty"`

	// The server's usage.
	EffectiveInputLength *int       `json:"effective_input_length"`
	ActualOutputTokens   *int       `json:"actual_output_tokens"`
	CachedTokens         *int       `json:"cached_tokens"`
	UsageFault           UsageFault `json:"usage_fault,omitempty"`

	// ExpectedCachedTokens is what one cache that never evicts would have held
	// at dispatch. SharedPrefixTokens is how much of the prompt the trace
	// shares with other top-level sessions.
	ExpectedCachedTokens *int `json:"expected_cached_tokens"`
	SharedPrefixTokens   int  `json:"shared_prefix_tokens"`
	// SystemPromptTokens is the part of that which is the same in every pass through the trace.
	SystemPromptTokens int `json:"system_prompt_tokens,omitempty"`
	// ToolTokens is the part of that which defines tools.
	ToolTokens int `json:"tool_tokens,omitempty"`

	// In real traffic, ResentTokens is how much of the prompt would have been expected without the
	// client's PrefixChange. UsageOnly reports that the log has no text, so that both are guesses from lengths.
	PrefixChange PrefixChange `json:"prefix_change,omitempty"`
	ResentTokens int          `json:"resent_tokens,omitempty"`
	UsageOnly    bool         `json:"usage_only,omitempty"`

	// TraceHashIDs is a JSON array of the ids as the trace spelled them: signed,
	// unsigned or strings. It is null if there are none, and empty if left out.
	TraceHashIDs json.RawMessage `json:"trace_hash_ids,omitempty"`
}

// InputTokens returns the prompt's length by the server's usage, or else by the trace.
func (r *Record) InputTokens() int { return stats.Or(r.EffectiveInputLength, r.InputLength) }

// OutputTokens returns the reply's length by the server's usage, or else the length asked for.
func (r *Record) OutputTokens() int {
	return stats.Or(r.ActualOutputTokens, r.RequestedOutputTokens)
}

// CachedKnown reports whether a success tells its cached tokens. Many servers
// leave out a count of 0, so a missing one is 0, unless the server has sent a 0
// for another request, or sent an impossible count for this one.
func (r *Record) CachedKnown(zeroSent bool) bool {
	return r.CachedTokens != nil || !zeroSent && r.UsageFault != UsageCachedAbovePrompt
}

// Buffered reports a reply that came all at once, so that its tokens have no times.
func (r *Record) Buffered() bool { return r.TPOTS == nil && r.EarlyTokens > 0 }

// An ID is a trace's name for a request. In JSON it is a number if it reads as one.
type ID string

// MarshalJSON implements json.Marshaler.
func (id ID) MarshalJSON() ([]byte, error) {
	if n, err := strconv.ParseInt(string(id), 10, 64); err == nil && strconv.FormatInt(n, 10) == string(id) {
		return []byte(id), nil
	}
	return json.Marshal(string(id))
}

// UnmarshalJSON implements json.Unmarshaler.
func (id *ID) UnmarshalJSON(data []byte) error {
	if len(data) > 0 && (data[0] == '"' || data[0] == 'n') {
		return json.Unmarshal(data, (*string)(id))
	}
	return json.Unmarshal(data, (*json.Number)(id))
}
