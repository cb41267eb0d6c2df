package proxy

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/serve"
	"github.com/turnload/turnload/internal/wire/transport"
)

const (
	// connectTimeout outlasts three lost SYNs, which a full listen queue can cause.
	connectTimeout = 10 * time.Second
	// Every stream keeps a small buffer, and takes a large one only while that is too small.
	smallBuffer = 1 << 10
	largeBuffer = 32 << 10
)

// refuseUnforwardable answers a request that cannot be passed on, and reports whether it did.
func refuseUnforwardable(call *serve.Call) bool {
	path := strings.ToLower(string(call.Request.URI().PathOriginal()))
	if strings.ContainsAny(path, `%\;`) {
		path = strings.NewReplacer("%2e", ".", "%2f", "/", "%5c", "/", `\`, "/", ";", "/").Replace(path)
	}
	switch {
	case strings.EqualFold(call.Header("Upgrade"), "websocket"):
		// On this status Codex falls back to plain requests at once.
		call.Fail(http.StatusUpgradeRequired, "websockets are not passed on; send a plain request")
	case slices.Contains(strings.Split(path, "/"), ".."):
		// It would leave the path of the server's URL.
		call.Fail(http.StatusBadRequest, "a path with .. is not passed on")
	default:
		return false
	}
	return true
}

// perConnection reports whether a header concerns only one connection, whose Connection header is given.
func perConnection(name, connection []byte) bool {
	switch string(name) {
	case "Connection", "Keep-Alive", "Proxy-Connection", "Proxy-Authorization", "Proxy-Authenticate",
		"Te", "Trailer", "Transfer-Encoding", "Upgrade", "Expect", "Host", "Content-Length":
		return true
	}
	for option := range bytes.SplitSeq(connection, []byte(",")) {
		if bytes.EqualFold(bytes.TrimSpace(option), name) {
			return true
		}
	}
	return false
}

// upstreamRequest returns the client's request as a server is to get it. Its body is valid until the handler returns.
func (s *Serving) upstreamRequest(call *serve.Call) transport.Request {
	header, uri := &call.Request.Header, call.Request.URI()
	request := transport.Request{
		Method: string(header.Method()), Route: string(uri.PathOriginal()), Query: string(uri.QueryString()),
		Verbatim: true, ConnectTimeout: connectTimeout,
	}
	connection := bytes.Join(header.PeekAll("Connection"), []byte(","))
	for name, value := range header.AllInOrder() { // as they came, where All would rewrite cookies
		if !perConnection(name, connection) {
			request.Headers = append(request.Headers, wire.Header{Name: string(name), Value: string(value)})
		}
	}
	if body := call.Request.Body(); len(body) > 0 || header.IsPost() || header.IsPut() {
		request.Body = transport.Bytes(body)
	}
	s.lendCredentials(call, &request)
	return request
}

// withHeader returns a request in which a header has one value, or given "" none.
func withHeader(request transport.Request, name, value string) transport.Request {
	request.Headers = slices.DeleteFunc(slices.Clone(request.Headers), func(h wire.Header) bool { return strings.EqualFold(h.Name, name) })
	if value != "" {
		request.Headers = append(request.Headers, wire.Header{Name: name, Value: value})
	}
	return request
}

// copyHeader gives the client an answer's status and header, but for the given
// fields and those of one connection, and returns its content type.
func copyHeader(call *serve.Call, answer *transport.Response, except ...string) (contentType string) {
	call.Response.SetStatusCode(answer.Status())
	connection := bytes.Join(answer.Header.PeekAll("Connection"), []byte(","))
	for name, value := range answer.Header.All() {
		if !perConnection(name, connection) && !slices.Contains(except, string(name)) {
			call.Response.Header.AddBytesKV(name, value)
		}
	}
	return string(answer.Header.ContentType())
}

// copyBody gives each piece of an answer to write as it arrives. It returns how
// that ended, and the error by which to cut the client's connection, if any.
func copyBody(call *serve.Call, answer *transport.Response, write func(piece []byte) error) (schema.Outcome, error) {
	defer answer.Close()
	small := make([]byte, smallBuffer)
	for buffer := small; ; {
		n, readErr := answer.Read(buffer)
		switch writeErr := write(buffer[:n]); {
		case writeErr != nil:
			return schema.Abandoned, writeErr
		case errors.Is(readErr, io.EOF) && answer.Status() >= http.StatusMultipleChoices:
			return schema.Failed, nil
		case errors.Is(readErr, io.EOF):
			return schema.Finished, nil
		case readErr != nil && call.Context().Err() != nil:
			return schema.Abandoned, readErr
		case readErr != nil:
			return schema.Cut, readErr
		}
		if n < smallBuffer {
			buffer = small
		} else if len(buffer) == smallBuffer {
			buffer = make([]byte, largeBuffer)
		}
	}
}

// passAnswer relays an answer that is of no interest to the proxy.
func passAnswer(call *serve.Call, answer *transport.Response) {
	call.Stream(copyHeader(call, answer), func(client io.Writer) error {
		defer answer.Close()
		_, err := io.Copy(client, answer)
		return err
	})
}

// A sender sends requests on, and deals with a shortage of this process's descriptors or ports.
type sender struct {
	listener *serve.Listener
	notify   func(message string)
	notices  rate.Sometimes
}

func newSender(listener *serve.Listener, notify func(string)) *sender {
	return &sender{listener: listener, notify: notify, notices: rate.Sometimes{Interval: time.Minute}}
}

func (s *sender) reportShortage(err error) {
	s.notices.Do(func() {
		s.notify(fmt.Sprintf("out of file descriptors or ports, so requests wait or get a 503 (%v); each request takes two descriptors: raise ulimit -n", err))
	})
}

func (s *sender) do(ctx context.Context, pool *transport.Pool, request transport.Request) (*transport.Response, error) {
	answer, _, err := pool.Do(ctx, &request)
	if _, dialing := errors.AsType[*transport.DialError](err); dialing && transport.IsClientLimit(err) {
		s.reportShortage(err)
		s.listener.CloseIdle()
		answer, _, err = pool.Do(ctx, &request)
	}
	return answer, err
}

// fail answers a request to which no server gave an answer, in the form of its API, and returns the status.
func fail(call *serve.Call, err error) int {
	if errors.Is(err, serve.ErrBodyMemoryFull) {
		call.FailBodyMemoryFull()
		return http.StatusServiceUnavailable
	}
	status, message := http.StatusBadGateway, err.Error()
	if transport.IsClientLimit(err) {
		status, message = http.StatusServiceUnavailable, "turnload's proxy is out of file descriptors or ports: "+message
		call.Response.SetConnectionClose()
	}
	failWith(call, status, message)
	return status
}

func failWith(call *serve.Call, status int, message string) {
	if api := apiAt(call.Path()); api != nil {
		call.Send(status, "application/json", api.ErrorBody(status, message))
	} else {
		call.Fail(status, message)
	}
}

// unreachable reports whether err means that the server, through no fault of
// the proxy or its client, took no connection.
func unreachable(ctx context.Context, err error) bool {
	_, dialing := errors.AsType[*transport.DialError](err)
	return dialing && ctx.Err() == nil && !transport.IsClientLimit(err)
}
