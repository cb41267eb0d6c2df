package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/sse"
	"github.com/turnload/turnload/internal/wire/transport"
	"github.com/turnload/turnload/metrics"
)

const blankError = "an error event without a message"

func (s *stream) fail(kind metrics.ErrorKind, format string, args ...any) {
	s.result.Status, s.result.Kind = metrics.StatusError, kind
	s.result.Message = cmp.Or(s.client.secrets.cleanMessage(fmt.Sprintf(format, args...)), blankError)
}

// failWithAdvice records a server's error message, with advice on what it refuses, or else with the fallback.
func (s *stream) failWithAdvice(kind metrics.ErrorKind, prefix, message, fallback string) {
	s.fail(kind, "%s%s", prefix, message)
	s.result.refusedMaxTokens = wire.RefusesMaxTokens(message)
	s.advise(cmp.Or(s.client.server.RefusalAdvice(message), fallback))
}

// advise sets our advice, if there is any, apart from the server's words.
func (s *stream) advise(advice string) {
	if advice != "" {
		s.result.Message += " [turnload: " + advice + "]"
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
	case errors.Is(err, transport.ErrNotHTTP) || errors.Is(err, transport.ErrHeaderTooLong):
		s.fail(metrics.KindProtocol, "%v%s", err, connectAdvice(err))
	case errors.Is(err, io.ErrUnexpectedEOF):
		s.fail(metrics.KindTruncated, "the connection closed within the answer's header")
	default:
		s.fail(metrics.KindConnect, "%v%s", err, connectAdvice(err))
	}
}

// connectAdvice returns advice to append to an error that a flag can fix and waiting cannot, or else "".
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
	s.result.Finish = resp.ReadAt()
	body, err := io.ReadAll(io.LimitReader(resp, maxErrorBody))
	if err == nil { // the status is the error; the body only explains it
		s.result.Finish = resp.ReadAt()
	}
	message, advice := wire.ErrorMessage(body), s.client.keyAdvice(s.request.Endpoint, resp.Status())
	if encoding := encodingOf(resp); encoding != "" {
		message = "a message compressed with " + encoding
	}
	switch resp.Status() {
	case http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther, http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		// The query of a sign-in page may hold a token.
		target, _, _ := strings.Cut(string(resp.Header.Peek("Location")), "?")
		message = strings.TrimSpace("a redirect to " + cmp.Or(target, "nowhere") + " " + message)
		advice = "A redirect would be timed as the server, so it is not followed: give the final address as --endpoint."
	case http.StatusNotFound:
		path := s.client.pools[s.request.Endpoint].Endpoint().PathOf(s.client.api.Route())
		advice = "The request went to " + path + ". Check --model and --api, or give the whole route as --endpoint."
	case http.StatusRequestEntityTooLarge:
		advice = "Raise the limit on a request's size in the gateway (nginx: client_max_body_size)."
	}
	s.failWithAdvice(metrics.KindHTTP, fmt.Sprintf("HTTP %d: ", resp.Status()), message, advice)
}

// encodingOf returns how an answer is compressed, or "".
func encodingOf(resp *transport.Response) string {
	return strings.TrimPrefix(strings.ToLower(string(resp.Header.ContentEncoding())), "identity")
}

// conclude decides how a stream ended, given the error that cut its reading short.
func (s *stream) conclude(ctx context.Context, resp *transport.Response, readErr error) {
	r, asked := &s.result, s.request.MaxTokens
	r.Finish = resp.ReadAt()
	finishReason := r.FinishReason
	r.FinishReason = s.client.secrets.Clean(finishReason)

	switch {
	case s.serverError != "":
		s.failWithAdvice(metrics.KindStreamError, "", s.serverError, "")
	case errors.Is(readErr, sse.ErrTooLong), errors.Is(readErr, wire.ErrNotJSON), errors.Is(readErr, transport.ErrNotHTTP):
		s.fail(metrics.KindProtocol, "%v", readErr)
	case readErr != nil && s.failByContext(ctx):
	case slices.Contains([]string{"abort", "error", "cancelled", "timeout"}, finishReason):
		s.fail(metrics.KindStreamError, "the server ended the request with the finish reason %q", finishReason)
	case !s.sawEvent && readErr == nil:
		s.fail(metrics.KindProtocol, "HTTP %d, but no stream of events: %s", r.HTTPStatus, s.describePreamble(resp))
	case finishReason == "" && (readErr != nil || !s.done || r.Events == 0 || !s.seemsWhole()):
		s.fail(metrics.KindTruncated, "the stream ended without a finish reason, after %s of %d tokens%s", s.describeCount(), asked, describeCause(readErr))
	case r.Events == 0 && r.Usage.Completion <= 0:
		s.fail(metrics.KindProtocol, "the stream finished (%s) without a token", finishReason)
	case s.lengthDiffers(finishReason):
		s.fail(metrics.KindLengthMismatch, "asked for %d tokens and got %s, with the finish reason %q", asked, s.describeCount(), finishReason)
		s.advise(s.lengthAdvice(finishReason))
	default:
		r.Status = metrics.StatusOK
		r.stoppedEarly = finishReason != wire.FinishLength && r.Events < asked
	}
}

// seemsWhole reports whether a stream that closed properly, but without a finish reason, holds a
// complete reply. vLLM sometimes omits the reason after a tool call.
func (s *stream) seemsWhole() bool {
	return s.provenComplete() || (s.called && !s.client.ForcesLength() && s.result.Usage.Completion > 0)
}

func (s *stream) lengthAdvice(finishReason string) string {
	slack, off := s.client.writer.LengthSlack(), s.result.Tokens()-s.request.MaxTokens
	switch {
	case slack > 0 && max(off, -off) == slack:
		return "Versions of SGLang differ by this much on Responses. Give all workers one version, or use --api chat."
	case max(s.result.Tokens(), s.result.Events) > s.request.MaxTokens:
		return `If the server reads only max_completion_tokens, use --extra-body '{"max_tokens":null}'.`
	case finishReason == wire.FinishLength:
		return "The server has a lower limit: give --max-context, or --max-output."
	}
	return "The server, or a gateway, ignores ignore_eos. With --server openai, short replies are no errors."
}

func (s *stream) provenComplete() bool {
	return max(s.result.Tokens(), s.result.Events) >= s.request.MaxTokens
}

func (s *stream) lengthDiffers(finishReason string) bool {
	asked, exact := s.request.MaxTokens, s.client.ForcesLength()
	switch {
	case s.result.Usage.Completion != wire.Unreported:
		// If workers of different versions share a router, one that needs slack stops short when none is added.
		exact = exact || (finishReason == wire.FinishLength && s.client.writer.LengthSlack() > 0)
		return s.result.Usage.Completion > asked || (exact && s.result.Usage.Completion < asked)
	case exact && s.result.IDCount == 0 && !s.reasoned && !s.called && s.result.Events > asked:
		return true // only a parser of reasoning or tool calls makes two events of one token
	case !exact || s.provenComplete():
		return s.result.IDCount > asked
	case s.result.IDCount > 0:
		return true
	}
	// An event may hold many tokens, so with no count the finish reason has to
	// be believed, unless there is not even a byte for each token.
	return finishReason != wire.FinishLength || s.received.bytes < asked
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
