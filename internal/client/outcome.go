package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/sse"
	"github.com/turnload/turnload/internal/wire/transport"
	"github.com/turnload/turnload/metrics"
)

const blankError = "an error event without a message"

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

func (s *stream) fail(kind metrics.ErrorKind, format string, args ...any) {
	s.result.Status, s.result.Kind = metrics.StatusError, kind
	s.result.Message = cmp.Or(s.client.secrets.cleanMessage(fmt.Sprintf(format, args...)), blankError)
}

// failWithAdvice is fail for the server's own words, which may name a field that it refuses.
func (s *stream) failWithAdvice(kind metrics.ErrorKind, prefix, message string) {
	s.fail(kind, "%s%s", prefix, message)
	if advice := s.client.server.RefusalAdvice(message); advice != "" {
		s.result.Message += " " + advice
	}
}

// failByContext reports whether the request's context ended it, and records how.
func (s *stream) failByContext(ctx context.Context) bool {
	if cause := context.Cause(ctx); errors.Is(cause, s.client.timeout) {
		s.fail(metrics.KindTimeout, "%v", cause)
	} else if cause != nil {
		s.result.Status = metrics.StatusCancelled
	}
	return s.result.Status != ""
}

func (s *stream) failBeforeAnswer(ctx context.Context, err error) {
	s.result.Finish = time.Now()
	if deadline, _ := ctx.Deadline(); !s.result.Finish.Before(deadline) {
		<-ctx.Done() // a dial notices the deadline a moment before the context does
	}
	switch {
	case s.failByContext(ctx):
	case transport.IsClientLimit(err):
		s.fail(metrics.KindClientLimit, "the client, not the server, is out of file descriptors or ports: %v", err)
	case errors.Is(err, transport.ErrNotHTTP):
		s.fail(metrics.KindProtocol, "%v%s", err, connectAdvice(err))
	case errors.Is(err, io.ErrUnexpectedEOF):
		s.fail(metrics.KindTruncated, "the connection closed within the answer's header")
	default:
		s.fail(metrics.KindConnect, "%v%s", err, connectAdvice(err))
	}
}

// connectAdvice returns a clause for an error that a flag can cure and waiting cannot, or else "".
func connectAdvice(err error) string {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return "; see --ca-cert and --insecure"
	}
	if _, notTLS := errors.AsType[tls.RecordHeaderError](err); notTLS || errors.Is(err, transport.ErrNotHTTP) {
		return "; check http:// against https://"
	}
	return ""
}

func (s *stream) failWithStatus(resp *transport.Response) {
	body, _ := io.ReadAll(io.LimitReader(resp, maxErrorBody)) // the status is the error; the body only explains it
	s.result.Finish = resp.ReadAt()
	s.failWithAdvice(metrics.KindHTTP, fmt.Sprintf("HTTP %d: ", resp.Status()), wire.ErrorMessage(body))
}

// conclude decides how a stream ended, given the error that cut its reading short.
func (s *stream) conclude(ctx context.Context, resp *transport.Response, readErr error) {
	r, asked := &s.result, s.request.MaxTokens
	r.Finish = resp.ReadAt()
	finishReason := r.FinishReason
	r.FinishReason = s.client.secrets.Clean(finishReason)
	_, tooLong := errors.AsType[*sse.TooLongError](readErr)

	switch {
	case s.serverError != "":
		s.failWithAdvice(metrics.KindStreamError, "", s.serverError)
	case tooLong || errors.Is(readErr, wire.ErrNotJSON) || errors.Is(readErr, transport.ErrNotHTTP):
		s.fail(metrics.KindProtocol, "%v", readErr)
	case readErr != nil && s.failByContext(ctx):
	case slices.Contains([]string{"abort", "error", "cancelled", "timeout"}, finishReason):
		s.fail(metrics.KindStreamError, "the server ended the request with the finish reason %q", finishReason)
	case !s.sawEvent && readErr == nil:
		s.fail(metrics.KindProtocol, "HTTP %d, but no stream of events: %s", r.HTTPStatus, s.describePreamble(resp))
	case finishReason == "" && (readErr != nil || !s.done || r.Events == 0 || !s.provenComplete()):
		s.fail(metrics.KindTruncated, "the stream ended without a finish reason, after %s of %d tokens%s", s.describeCount(), asked, describeCause(readErr))
	case r.Events == 0 && r.Usage.Completion <= 0:
		s.fail(metrics.KindProtocol, "the stream finished (%s) without a token", finishReason)
	case s.lengthDiffers(finishReason):
		s.fail(metrics.KindLengthMismatch, "asked for %d tokens and got %s, with the finish reason %q", asked, s.describeCount(), finishReason)
	default:
		r.Status = metrics.StatusOK
		r.stoppedEarly = finishReason != "length" && r.Events < asked
	}
}

func (s *stream) provenComplete() bool {
	return max(s.result.Tokens(), s.result.Events) >= s.request.MaxTokens
}

func (s *stream) lengthDiffers(finishReason string) bool {
	asked, exact := s.request.MaxTokens, s.client.server.ForcesLength()
	switch {
	case s.result.Usage.Completion != wire.Unreported:
		return s.result.Usage.Completion > asked || (exact && s.result.Usage.Completion < asked)
	case exact && s.result.IDCount == 0 && !s.parsed && s.result.Events > asked:
		return true // only a parser of reasoning or tool calls makes two events of one token
	case !exact || s.provenComplete():
		return s.result.IDCount > asked
	case s.result.IDCount > 0:
		return true
	}
	// An event may hold many tokens, so with no count the finish reason has to
	// be believed, unless there is not even a byte for each token.
	return finishReason != "length" || s.textBytes < asked
}

func (s *stream) describeCount() string {
	if tokens := s.result.Tokens(); tokens != wire.Unreported {
		return fmt.Sprint(tokens)
	}
	return fmt.Sprintf("%d events", s.result.Events)
}

func (s *stream) describePreamble(resp *transport.Response) string {
	if len(s.preamble) == 0 {
		return "the body is empty"
	}
	return fmt.Sprintf("it sent %s: %s", resp.Header.ContentType(), wire.ErrorMessage(s.preamble))
}

func describeCause(err error) string {
	if err == nil {
		return ""
	}
	return ": " + err.Error()
}
