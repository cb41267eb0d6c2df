package client

import (
	"cmp"
	"time"

	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/metrics"
)

// A Result says how a request went. A time that was not reached is zero.
type Result struct {
	Status metrics.Status
	// Kind and Message describe a StatusError.
	Kind    metrics.ErrorKind
	Message string

	// FirstAnswer is the time of the first token that is not reasoning, if reasoning came before it.
	Dispatch, FirstToken, FirstAnswer, LastToken, Finish time.Time
	// Events counts the events that carried tokens. Gaps are the times between
	// them, and MaxGap is the longest.
	Events int
	Gaps   Gaps
	MaxGap time.Duration
	// EarlyTokens arrived together with the first token, or were generated before it and never sent. HiddenTokens are
	// those never sent. OnlyReasoning reports that the reply had reasoning and no answer.
	EarlyTokens, HiddenTokens int
	OnlyReasoning             bool

	// Connected is when a new connection was ready, and Sent when the kernel had taken the request.
	Connected, Sent time.Time
	// KernelTimed reports that tokens have the kernel's receive timestamps. MergedReads counts the reads that
	// held a token event and something later, so that the token got the later time.
	KernelTimed bool
	MergedReads int

	// HTTPStatus is 0 if no answer came.
	HTTPStatus   int
	Reconnects   int
	FinishReason string
	Usage        wire.Usage
	UsageFault   metrics.UsageFault
	// IDCount is how many generated ids the stream carried.
	IDCount int
	// IDs or Reply hold what was generated, if it was to be kept.
	IDs   []uint32
	Reply wire.Message

	// These come from the response's headers. Echo is not cleaned of secrets, so it must go only back to the server.
	RequestID, Worker, Decision, Echo string
	Retry                             RetryHint
	// In a disaggregated cluster, Worker is the prefill worker. A rank is nil unless the answer names it.
	DecodeWorker     string
	Rank, DecodeRank *int
	// ResponseID is the id in the events, or "" if that only repeats the request's id.
	ResponseID string

	stoppedEarly, refusedMaxTokens bool
}

// Tokens returns the length of the reply by the server's usage, or else by the
// ids that it sent; or wire.Unreported. An uncounted reply that stopped early
// is as long as its events, which is nearer the truth than the length asked for.
func (r *Result) Tokens() int {
	switch {
	case r.Usage.Completion != wire.Unreported:
		return r.Usage.Completion
	case r.IDCount > 0:
		return r.IDCount
	case r.stoppedEarly:
		return r.Events
	}
	return wire.Unreported
}

// TimedTokens returns how many tokens were generated between FirstToken and
// LastToken. A success that nobody counted is taken to be as long as asked.
func (r *Result) TimedTokens(asked int) int {
	tokens := r.Tokens()
	if tokens == wire.Unreported && r.Status == metrics.StatusOK {
		tokens = asked
	}
	return max(0, tokens-1-r.EarlyTokens)
}

// FillRecord copies the result into a record, except for the times of dispatch and of the tokens.
func (r *Result) FillRecord(record *metrics.Record) {
	record.Status = r.Status
	record.ErrorKind, record.Error = nonZero(r.Kind), nonZero(r.Message)
	record.HTTPStatus, record.FinishReason = nonZero(r.HTTPStatus), nonZero(r.FinishReason)
	record.Reconnects = r.Reconnects
	record.ProxyRequestID, record.ResponseID = cmp.Or(r.RequestID, record.RequestID), r.ResponseID
	record.RoutedInstance, record.RoutedRank, record.PolicyDecision = nonZero(r.Worker), r.Rank, nonZero(r.Decision)
	record.DecodeInstance, record.DecodeRank = nonZero(r.DecodeWorker), r.DecodeRank
	record.EffectiveInputLength = reported(r.Usage.Prompt)
	record.ActualOutputTokens = reported(r.Tokens())
	record.CachedTokens, record.UsageFault = reported(r.Usage.Cached), r.UsageFault
	record.EarlyTokens, record.HiddenTokens = r.EarlyTokens, r.HiddenTokens
	record.ITLMicros = r.Gaps.means()
	record.KernelTimed, record.MergedReads = r.KernelTimed, r.MergedReads
	if !r.Sent.IsZero() {
		connected := cmp.Or(r.Connected, r.Dispatch)
		seconds := func(d time.Duration) *float64 { return new(float64(d.Microseconds()) / 1e6) }
		record.ConnectS, record.UploadS = seconds(connected.Sub(r.Dispatch)), seconds(r.Sent.Sub(connected))
	}
}

func nonZero[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

func reported(count int) *int {
	if count == wire.Unreported {
		return nil
	}
	return &count
}
