package proxy

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/sse"
	"github.com/turnload/turnload/internal/wire/transport"
)

// relay passes an answer on as it arrives, and ends the request with it.
func (r *request) relay(answer *transport.Response, streamAsked bool, requestBytes int) {
	contentType := copyHeader(r.call, answer, wire.HeaderRequestID, wire.HeaderRoutedInstance, wire.HeaderRoutedRank, wire.HeaderPolicyDecision)
	r.assignment.Row.Status = new(answer.Status())
	streamed := streamAsked && answer.Status() < http.StatusMultipleChoices
	var finder *tokenFinder
	if streamed {
		finder = &tokenFinder{
			api: r.api, decoder: &r.decoder, compressed: len(answer.Header.ContentEncoding()) > 0,
			splitter: sse.Splitter{Limit: sse.Limit(requestBytes), Shorten: wire.DropPromptIDs},
		}
		// Some routers label their streams as JSON.
		if answer.Header.ContentLength() < 0 && !strings.HasPrefix(contentType, sse.ContentType) {
			contentType = sse.ContentType
		}
	}
	if answer.Status() >= http.StatusMultipleChoices {
		r.watcher = nil
	} else if r.watcher != nil {
		r.watcher.stored.holder = r.assignment.Last()
	}
	r.call.Stream(contentType, func(client io.Writer) error {
		// The router learns of a token or an end before the client does. Else the
		// client's next turn would find its last one still counted as load.
		outcome, err := copyBody(r.call, answer, func(piece []byte) error {
			if finder != nil && finder.find(piece) {
				finder = nil
				r.router.FirstToken(r.assignment, time.Now())
			}
			if r.watcher != nil {
				r.watcher.read(piece)
			}
			if streamed && closesStream(piece) {
				r.endRelayed(schema.Finished, finder == nil)
			}
			_, err := client.Write(piece)
			return err
		})
		r.endRelayed(outcome, finder == nil)
		return err
	})
}

// endRelayed ends a request whose answer has begun, and learns of the worker's health from how it went.
func (r *request) endRelayed(outcome schema.Outcome, gotOutput bool) {
	switch {
	case r.ended:
	case outcome == schema.Cut:
		r.noteFailure(r.last())
	case !gotOutput:
		r.last().checkSoon() // an engine that has died may still answer 200, and then an error event
	case outcome == schema.Finished:
		r.last().failures.Store(0)
	}
	r.end(outcome)
}

// closesStream reports whether a piece of a stream holds the closing event of any
// API. No text of a reply can look like one, since JSON has no raw line break.
func closesStream(piece []byte) bool {
	for line := range bytes.Lines(piece) {
		content := bytes.TrimRight(line, "\r\n")
		if len(content) == len(line) {
			break
		}
		if bytes.HasSuffix(content, []byte("[DONE]")) {
			return true
		}
		if name, named := bytes.CutPrefix(content, []byte("event:")); named {
			switch string(bytes.TrimSpace(name)) {
			case "message_stop", "response.completed", "response.incomplete", "response.failed":
				return true
			}
		}
	}
	return false
}

// A tokenFinder looks for a stream's first token, after which nothing is parsed.
type tokenFinder struct {
	// compressed makes the first bytes count as the token.
	compressed bool

	api      wire.API
	decoder  *wire.Decoder
	splitter sse.Splitter
	scratch  []byte // decoding overwrites what it is given
	event    wire.Event
}

// find reports whether the next piece completes an event with a token. What it
// cannot read holds none; the client finds any fault in it.
func (f *tokenFinder) find(piece []byte) bool {
	if f.compressed {
		return len(piece) > 0
	}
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
