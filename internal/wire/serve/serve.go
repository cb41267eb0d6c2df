// Package serve runs the HTTP servers of the proxy and the simulator on
// fasthttp, and supplies what that lacks for long streams: a context that ends
// when the client leaves, a stream that can be cut, and a 413 that arrives.
package serve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/valyala/fasthttp"
)

// DefaultMaxBody holds a prompt of several million token ids.
const DefaultMaxBody = 64 << 20

const (
	maxHeaderSize = 64 << 10
	// A stream keeps its write buffer, and most events are far smaller.
	writeBufferSize = 1 << 10
)

// A Server answers requests with its Handler.
type Server struct {
	// Handler runs on the connection's goroutine and may block. The request's
	// body is valid only until it returns.
	Handler func(*Call)
	// MaxBody is the size in bytes past which a body gets a 413; 0 means DefaultMaxBody.
	MaxBody int
	// Grace is how long open requests get to finish once the server is told to stop.
	Grace time.Duration
	// OnShortage, if set, is called whenever a connection has to wait for a free descriptor.
	OnShortage func(error)
}

// Serve answers on a listener until ctx ends. It then closes the listener, cuts
// the requests that outlast Grace, and returns when every call is over.
func (s Server) Serve(ctx context.Context, listener *Listener) error {
	s.MaxBody = cmp.Or(s.MaxBody, DefaultMaxBody)
	abort, cut := context.WithCancel(context.Background())
	defer cut()
	server := &fasthttp.Server{
		Handler:                      func(request *fasthttp.RequestCtx) { s.handle(abort, request) },
		ErrorHandler:                 s.refuse,
		MaxRequestBodySize:           s.MaxBody,
		ReadBufferSize:               maxHeaderSize,
		WriteBufferSize:              writeBufferSize,
		ReduceMemoryUsage:            true, // else an idle connection keeps its last body
		DisablePreParseMultipartForm: true,
		NoDefaultServerHeader:        true,
		NoDefaultContentType:         true,
		IdleTimeout:                  idleTimeout,
		ConnState:                    listener.idle.track,
		CloseOnShutdown:              true,
		Logger:                       log.New(io.Discard, "", 0), // it would report every client that leaves
	}
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	err := server.Serve(acceptor{listener, abort, s.OnShortage})
	defer time.AfterFunc(s.Grace, cut).Stop()
	_ = server.Shutdown() // its one error is that the listener is closed already
	return err
}

func (s Server) handle(abort context.Context, request *fasthttp.RequestCtx) {
	ctx, cancel := context.WithCancel(abort)
	stopWatching := request.Conn().(*conn).watch(cancel)
	call := &Call{Request: &request.Request, Response: &request.Response, ctx: ctx}
	call.end = func() {
		cancel()
		stopWatching()
	}
	s.Handler(call)
	request.Request.ResetBody()
	if !request.Response.IsBodyStream() {
		call.end()
	}
}

// refuse answers a request that could not be read.
func (s Server) refuse(request *fasthttp.RequestCtx, err error) {
	request.Conn().(*conn).unread.Store(true)
	call := Call{Response: &request.Response}
	if errors.Is(err, fasthttp.ErrBodyTooLarge) {
		call.Fail(fasthttp.StatusRequestEntityTooLarge, overLimit("body", s.MaxBody))
	} else if _, small := errors.AsType[*fasthttp.ErrSmallBuffer](err); small {
		call.Fail(fasthttp.StatusRequestHeaderFieldsTooLarge, overLimit("header", maxHeaderSize))
	} else {
		call.Fail(fasthttp.StatusBadRequest, "the request is not valid HTTP/1.1")
	}
}

func overLimit(part string, limit int) string {
	return fmt.Sprintf("the request's %s is larger than the limit of %s", part, humanize.IBytes(uint64(limit)))
}
