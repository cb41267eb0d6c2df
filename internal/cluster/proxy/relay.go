package proxy

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/serve"
	"github.com/turnload/turnload/internal/wire/sse"
	"github.com/turnload/turnload/internal/wire/transport"
)

const (
	// Every stream keeps a small buffer, and takes a large one only while that is too small.
	smallBuffer = 1 << 10
	largeBuffer = 32 << 10
)

// copyHeader gives the client an answer's status and header, but for the fields
// that concern one connection or that the proxy has set, and returns its content type.
func copyHeader(call *serve.Call, answer *transport.Response) (contentType string) {
	call.Response.SetStatusCode(answer.Status())
	for name, value := range answer.Header.All() {
		switch string(name) {
		case "Connection", "Keep-Alive", "Transfer-Encoding", "Trailer", "Upgrade", "Content-Length", "Content-Type",
			wire.HeaderRequestID, wire.HeaderRoutedInstance, wire.HeaderPolicyDecision:
		default:
			call.Response.Header.AddBytesKV(name, value)
		}
	}
	return string(answer.Header.ContentType())
}

// relay passes an answer on as it arrives, and ends the request with it.
func (r *request) relay(answer *transport.Response, streamAsked bool) {
	contentType, outcome := copyHeader(r.call, answer), folder.Finished
	r.booking.Row.Status = new(answer.Status())
	var finder *tokenFinder
	if answer.Status() >= http.StatusMultipleChoices {
		outcome = folder.Failed
	} else if streamAsked {
		finder = newTokenFinder(r.api, &r.decoder, len(r.call.Request.Body()))
		// Some routers label their streams as JSON.
		if answer.Header.ContentLength() < 0 {
			contentType = sse.ContentType
		}
	}
	r.call.Stream(contentType, func(client io.Writer) error {
		defer answer.Close()
		readErr, writeErr := r.copy(client, answer, finder)
		switch {
		case errors.Is(readErr, io.EOF) && writeErr == nil:
			r.end(outcome)
			return nil
		case writeErr != nil:
			r.end(folder.Abandoned)
			return writeErr
		case r.call.Context().Err() != nil:
			r.end(folder.Abandoned)
		default:
			r.end(folder.Cut)
		}
		return readErr
	})
}

// copy runs until a read or a write fails. The books change before the client
// sees the cause, or its next turn would find its last one still counted as load.
func (r *request) copy(client io.Writer, answer io.Reader, finder *tokenFinder) (readErr, writeErr error) {
	streamed := finder != nil
	small := make([]byte, smallBuffer)
	for buffer := small; readErr == nil && writeErr == nil; {
		var n int
		n, readErr = answer.Read(buffer)
		piece := buffer[:n]
		if finder != nil && finder.find(piece) {
			finder = nil
			r.router.Prefilled(r.booking, time.Now())
		}
		if streamed && endsInDone(piece) {
			r.end(folder.Finished)
		}
		_, writeErr = client.Write(piece)

		if n < smallBuffer {
			buffer = small
		} else if len(buffer) == smallBuffer {
			buffer = make([]byte, largeBuffer)
		}
	}
	return readErr, writeErr
}

// endsInDone reports whether a piece of a stream ends with its closing event.
func endsInDone(piece []byte) bool {
	line := bytes.TrimRight(piece, "\r\n")
	return len(line) < len(piece) && bytes.HasSuffix(line, []byte("[DONE]"))
}

// A tokenFinder looks for a stream's first token, after which nothing is parsed.
type tokenFinder struct {
	api      wire.API
	decoder  *wire.Decoder
	splitter sse.Splitter
	scratch  []byte // decoding overwrites what it is given
	event    wire.Event
}

func newTokenFinder(api wire.API, decoder *wire.Decoder, requestBytes int) *tokenFinder {
	return &tokenFinder{api: api, decoder: decoder, splitter: sse.Splitter{Limit: sse.Limit(requestBytes), Shorten: wire.DropPromptEcho}}
}

// find reports whether the next piece completes an event with a token. What it
// cannot read holds none; the client finds any fault in it.
func (f *tokenFinder) find(piece []byte) bool {
	f.scratch = append(f.scratch[:0], piece...)
	for rest := f.scratch; len(rest) > 0; {
		var data []byte
		data, rest, _ = f.splitter.Next(rest)
		if f.decoder.Decode(f.api, data, &f.event) == nil && f.event.Token {
			return true
		}
	}
	return false
}
