// Package serve runs the HTTP servers of the proxy and the simulator on
// fasthttp, and supplies what that lacks for long streams: a context that ends
// when the client leaves, a stream that can be cut, bodies whose memory follows
// the bytes received, and a 413 that arrives.
package serve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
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
	// BodyMemory is how many bytes all bodies may take together; past it, a request
	// gets a 503. 0 means DefaultBodyMemory or, if that is more, twice MaxBody.
	BodyMemory int64
	// AllowedHosts are further names that a listener on loopback takes in Host and Origin.
	AllowedHosts []string
	// Grace is how long open requests get to finish once the server is told to stop.
	Grace time.Duration
	// OnShortage, if set, is called whenever a connection has to wait for a free descriptor.
	OnShortage func(error)

	stallTime  time.Duration // tests shorten it
	memory     *bodyMemory
	onLoopback bool
}

// Serve answers on a listener until ctx ends. It then closes the listener, cuts
// the requests that outlast Grace, and returns when every call is over.
func (s Server) Serve(ctx context.Context, listener *Listener) error {
	s.MaxBody = cmp.Or(s.MaxBody, DefaultMaxBody)
	s.memory = &bodyMemory{limit: cmp.Or(s.BodyMemory, max(DefaultBodyMemory, 2*int64(s.MaxBody)))}
	s.MaxBody = int(min(int64(s.MaxBody), s.memory.limit/2))
	s.stallTime = cmp.Or(s.stallTime, defaultStallTime)
	s.onLoopback, s.AllowedHosts = isLoopback(listener.Addr()), append([]string{listener.host}, s.AllowedHosts...)
	abort, cut := context.WithCancel(context.Background())
	defer cut()
	server := &fasthttp.Server{
		Handler:                      func(request *fasthttp.RequestCtx) { s.handle(ctx, abort, request) },
		ErrorHandler:                 func(request *fasthttp.RequestCtx, err error) { s.refuse(s.newCall(request), err) },
		HeaderReceived:               hideBody,
		ReadTimeout:                  idleTimeout, // for a header
		ReadBufferSize:               maxHeaderSize,
		WriteBufferSize:              writeBufferSize,
		ReduceMemoryUsage:            true, // else every connection keeps its buffers
		DisablePreParseMultipartForm: true,
		NoDefaultServerHeader:        true,
		NoDefaultContentType:         true,
		IdleTimeout:                  idleTimeout,
		ConnState:                    listener.track,
		Logger:                       log.New(io.Discard, "", 0), // it would report every client that leaves
	}
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	err := server.Serve(acceptor{listener, abort, s.OnShortage})
	defer time.AfterFunc(s.Grace, cut).Stop()
	listener.awaitHandover(min(s.Grace, handoverTime))
	_ = server.Shutdown() // its one error is that the listener is closed already
	return err
}

func (s *Server) newCall(request *fasthttp.RequestCtx) *Call {
	return &Call{Request: &request.Request, Response: &request.Response, server: s, conn: request.Conn().(*conn)}
}

func (s *Server) handle(serving, abort context.Context, request *fasthttp.RequestCtx) {
	call := s.newCall(request)
	if s.onLoopback && call.refuseWebPage() {
		call.closeUnread()
		return
	}
	if err := s.readBody(call); err != nil {
		call.releaseBody()
		s.refuse(call, err)
		return
	}
	call.Request.SetBodyRaw(call.body)
	_ = call.conn.SetReadDeadline(time.Time{}) // the watch finds a closed connection

	ctx, cancel := context.WithCancel(abort)
	stopWatching := call.conn.watch(cancel)
	call.ctx, call.end = ctx, func() {
		cancel()
		stopWatching()
	}
	s.Handler(call)
	call.releaseBody()
	if serving.Err() != nil {
		call.Response.SetConnectionClose()
	}
	if call.produce != nil {
		(&stream{call: call}).send(request)
		return
	}
	call.end()
	call.releaseReserved()
}

// refuse answers a request that could not be read.
func (s *Server) refuse(call *Call, err error) {
	call.closeUnread()
	_, longHeader := errors.AsType[*fasthttp.ErrSmallBuffer](err)
	switch {
	case errors.Is(err, fasthttp.ErrBodyTooLarge):
		call.Fail(fasthttp.StatusRequestEntityTooLarge, overLimit("body", s.MaxBody))
	case longHeader:
		call.Fail(fasthttp.StatusRequestHeaderFieldsTooLarge, overLimit("header", maxHeaderSize))
	case errors.Is(err, ErrBodyMemoryFull):
		call.FailBodyMemoryFull()
	case errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, fasthttp.ErrTimeout):
		call.Fail(fasthttp.StatusRequestTimeout, "the request came too slowly")
	default:
		call.Fail(fasthttp.StatusBadRequest, "the request is not valid HTTP/1.1")
	}
}

// closeUnread has the connection end after the answer, since the rest of the request is still in it.
func (c *Call) closeUnread() {
	c.conn.unread.Store(true)
	c.Response.SetConnectionClose()
}

func overLimit(part string, limit int) string {
	return fmt.Sprintf("the request's %s is larger than the limit of %s", part, humanize.IBytes(uint64(limit)))
}
