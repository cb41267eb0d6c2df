package proxy

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/serve"
	"github.com/turnload/turnload/internal/wire/transport"
)

// A Tap is the proxy before a single server, with an observer in place of a
// policy. It has no routes of its own, parses nothing and adds no header.
type Tap struct {
	Upstream transport.Endpoint
	Serving
	// Notify is as in Config.
	Notify func(message string)
	// Observe is called for each request to generate, before it is sent on. It must not block.
	Observe func(Observed) Watcher
}

// Observed is a request as the client sent it.
type Observed struct {
	// API is nil for a request in an unknown one. Nothing else is then set, and it needs no Watcher.
	API     wire.API
	Session Session
	// Model is set if the path names one.
	Model string
	// Body may be kept but not changed. Encoding is its Content-Encoding.
	Body     []byte
	Encoding string

	recycle func()
}

// Release may be called after the Watcher's End, once Body is needed no more. A later
// request then finds a buffer of the right size, and is not delayed by growing one.
func (o Observed) Release() {
	if o.recycle != nil {
		o.recycle()
	}
}

// A Watcher follows one answer on the request's goroutine, and must not block.
type Watcher interface {
	// Header is not called if the client leaves before there is one.
	Header(status int, encoding string)
	// Piece gets bytes that the client has been sent, and may overwrite them.
	Piece([]byte)
	// End is called once, and last.
	End(schema.Outcome)
}

// CheckListener refuses a listener to which a request for the upstream would plainly come back.
func (t *Tap) CheckListener(listener *serve.Listener) error {
	own, port := strings.TrimPrefix(listener.URL(), "http://"), ":"+strconv.Itoa(listener.Port())
	if t.Upstream.Host == own || (t.Upstream.Host == "localhost"+port && own == "127.0.0.1"+port) {
		return errors.New("--upstream is the recorder's own address; give the server's")
	}
	return nil
}

// Serve passes requests on until ctx ends and the open ones have finished or been cut.
func (t *Tap) Serve(ctx context.Context, listener *serve.Listener) error {
	pool, sender := transport.NewPool(t.Upstream, t.TLS), newSender(listener, t.Notify)
	defer pool.Close()
	handle := func(call *serve.Call) { t.handle(call, pool, sender) }
	return t.server(handle, sender.reportShortage).Serve(ctx, listener)
}

func (t *Tap) handle(call *serve.Call, pool *transport.Pool, sender *sender) {
	// A proxy behind the Tap would take every caller for a local one, and show its state.
	if t.refuseState(call, 0) || refuseUnforwardable(call) {
		return
	}
	request := t.upstreamRequest(call)
	var watcher Watcher
	switch api, generates := generationAt(call.Path()); {
	case !generates || !call.Request.Header.IsPost():
	case api == nil:
		t.Observe(Observed{})
	default:
		body, recycle := call.KeepBody()
		watcher = t.Observe(Observed{api, sessionOf(call.Header), modelAt(call.Path()), body, call.Header("Content-Encoding"), recycle})
	}
	answer, err := sender.do(call.Context(), pool, request)
	switch {
	case err != nil:
		status := fail(call, fmt.Errorf("%s: %w", t.Upstream, err))
		if watcher != nil && call.Context().Err() != nil {
			watcher.End(schema.Abandoned)
		} else if watcher != nil {
			watcher.Header(status, "")
			watcher.End(schema.Failed)
		}
	case watcher != nil:
		watchAnswer(call, answer, watcher)
	default:
		passAnswer(call, answer)
	}
}

func watchAnswer(call *serve.Call, answer *transport.Response, watcher Watcher) {
	watcher.Header(answer.Status(), string(answer.Header.ContentEncoding()))
	// A watcher keeps little of a stream, which some routers label as JSON, and all
	// of a compressed answer or an object. It gets no more of those once memory is short.
	kept, begun, room := len(answer.Header.ContentEncoding()) > 0, false, true
	call.Stream(copyHeader(call, answer), func(client io.Writer) error {
		outcome, err := copyBody(call, answer, func(piece []byte) error {
			_, err := client.Write(piece)
			if text := bytes.TrimSpace(piece); !begun && len(text) > 0 {
				kept, begun = kept || text[0] == '{', true
			}
			if room = room && (!kept || call.Reserve(len(piece))); room {
				watcher.Piece(piece)
			}
			return err
		})
		watcher.End(outcome)
		return err
	})
}
