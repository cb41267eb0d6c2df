package client

import (
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/turnload/turnload/metrics"
)

// maxRetryAfter is the longest wait that OpenAI's Python SDK accepts. Asked for a longer one, it gives up.
const maxRetryAfter = 2 * time.Minute

// A RetryHint is what an answer's headers say about sending the request again.
type RetryHint struct {
	// Asked and Forbidden are the two values of X-Should-Retry.
	Asked, Forbidden bool
	// After is the wait that the server names, or 0.
	After time.Duration
}

func readRetryHint(header func(name string) []byte, now time.Time) RetryHint {
	should := string(header("X-Should-Retry"))
	hint := RetryHint{Asked: should == "true", Forbidden: should == "false"}
	after := string(header("Retry-After"))
	if after == "" && len(header("Retry-After-Ms")) == 0 {
		return hint
	}
	seconds := 0.0
	if millis, ok := finiteNumber(string(header("Retry-After-Ms"))); ok && millis >= 0 {
		seconds = millis / 1000
	} else if number, ok := finiteNumber(after); ok {
		seconds = number
	} else if date, err := http.ParseTime(after); err == nil {
		seconds = date.Sub(now).Seconds()
	}
	const day = 24 * 60 * 60 // any longer wait means the same, and might overflow
	hint.After = time.Duration(min(max(0, seconds), day) * float64(time.Second))
	return hint
}

func finiteNumber(text string) (float64, bool) {
	number, err := strconv.ParseFloat(text, 64)
	return number, err == nil && !math.IsNaN(number) && !math.IsInf(number, 0)
}

// Retryable reports a failure after which an agent sends its request again.
// The SDKs do so before a stream begins, and the agents themselves once it has.
func (r *Result) Retryable() bool {
	if r.Status != metrics.StatusError || r.Retry.Forbidden || r.Retry.After > maxRetryAfter {
		return false
	}
	switch r.Kind {
	case metrics.KindConnect, metrics.KindTimeout, metrics.KindTruncated, metrics.KindStreamError:
		return true
	case metrics.KindHTTP:
		status := r.HTTPStatus
		return r.Retry.Asked || status == http.StatusRequestTimeout || status == http.StatusConflict ||
			status == http.StatusTooManyRequests || status >= http.StatusInternalServerError
	}
	return false
}
