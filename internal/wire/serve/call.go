package serve

import (
	"context"
	"encoding/json"
	"fmt"
	"io"

	"github.com/valyala/fasthttp"

	"github.com/turnload/turnload/internal/wire/openai"
)

// A Call is one request and its response.
type Call struct {
	Request  *fasthttp.Request
	Response *fasthttp.Response

	server  *Server
	conn    *conn
	ctx     context.Context
	end     func()
	produce func(io.Writer) error // nil unless the answer is a stream

	reserved  int // bytes of the server's BodyMemory
	body      []byte
	keepsBody bool
}

// Context ends when the client leaves, even before the first byte of the
// answer, when the server cuts the call, and when the response is complete.
func (c *Call) Context() context.Context { return c.ctx }

// Path returns the path that was asked for.
func (c *Call) Path() string { return string(c.Request.URI().Path()) }

// Header returns a field of the request's header, or "".
func (c *Call) Header(name string) string { return string(c.Request.Header.Peek(name)) }

// Allow reports whether the request has the given method, and else answers it
// with a 405. A HEAD counts as a GET.
func (c *Call) Allow(method string) bool {
	header := &c.Request.Header
	if string(header.Method()) == method || (method == fasthttp.MethodGet && header.IsHead()) {
		return true
	}
	c.Response.Header.Set(fasthttp.HeaderAllow, method)
	c.Fail(fasthttp.StatusMethodNotAllowed, fmt.Sprintf("%s takes only %s", c.Path(), method))
	return false
}

// Send answers with a whole body, which it keeps.
func (c *Call) Send(status int, contentType string, body []byte) {
	c.Response.SetStatusCode(status)
	c.Response.Header.SetContentType(contentType)
	c.Response.SetBodyRaw(body)
}

// Fail answers with an error in vLLM's form.
func (c *Call) Fail(status int, message string) {
	c.Send(status, "application/json", openai.ErrorBody(status, message))
}

// HangUp closes the connection in place of an answer.
func (c *Call) HangUp() { c.conn.socket.Close() }

// FailBodyMemoryFull answers a request for which Reserve failed, with a status on which client libraries retry.
func (c *Call) FailBodyMemoryFull() {
	c.Response.Header.Set(fasthttp.HeaderRetryAfter, "1")
	c.Fail(fasthttp.StatusServiceUnavailable, ErrBodyMemoryFull.Error())
}

// SendJSON answers with a value as JSON.
func SendJSON[T any](c *Call, value T) {
	body, err := json.Marshal(value)
	if err != nil {
		c.Fail(fasthttp.StatusInternalServerError, err.Error())
		return
	}
	c.Send(fasthttp.StatusOK, "application/json", body)
}

// Stream answers with a body that produce writes after the handler has
// returned. The header goes out first, and each write goes out at once. If
// produce returns an error the connection is cut, so that the client can tell.
//
// Produce is called exactly once, so it can free what the handler took: if the
// header cannot be sent, its writes fail. Stream must be the handler's last answer.
func (c *Call) Stream(contentType string, produce func(w io.Writer) error) {
	c.Response.Header.SetContentType(contentType)
	c.produce = produce
}
