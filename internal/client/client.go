// Package client sends one streamed request to an LLM server, times its
// tokens, and says exactly how it ended.
//
// Nothing that leaves this package holds a secret of its Config, even if the
// server echoes one.
package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/apis"
	"github.com/turnload/turnload/internal/wire/sse"
	"github.com/turnload/turnload/internal/wire/transport"
	"github.com/turnload/turnload/metrics"
)

// maxErrorBody bounds what is read of an answer that is no stream.
const maxErrorBody = 1 << 20

// A Request asks for one streamed reply.
type Request struct {
	// Endpoint is an index into the Config's endpoints.
	Endpoint int
	// SessionID, RequestID and Turn go out as headers, if there is a SessionID.
	SessionID, RequestID string
	Turn                 int
	// Echo is the session's last Result.Echo.
	Echo string

	Prompt wire.Prompt
	// PromptTokens is the prompt's length, or an estimate of it.
	PromptTokens int
	MaxTokens    int
	// KeepReply asks for the generated message, or the ids of a completion, in the Result.
	KeepReply bool
	// OnDispatch and OnFirstToken, if set, are called at those moments.
	OnDispatch   func(time.Time)
	OnFirstToken func()
}

// A Result says how a request went. A time that was not reached is zero.
type Result struct {
	Status metrics.Status
	// Kind and Message describe a StatusError.
	Kind    metrics.ErrorKind
	Message string

	Dispatch, FirstToken, LastToken, Finish time.Time
	// Events counts the events that carried tokens, and MaxGap is the longest
	// time between two of them.
	Events int
	MaxGap time.Duration

	// HTTPStatus is 0 if no answer came.
	HTTPStatus   int
	Reconnects   int
	FinishReason string
	Usage        wire.Usage
	// IDCount is how many generated ids the stream carried.
	IDCount int
	// IDs or Reply hold what was generated, if it was to be kept.
	IDs   []uint32
	Reply wire.Message

	// From the response's headers. Echo goes back to the server as it came, and nowhere else.
	RequestID, Worker, Decision, Echo string

	stoppedEarly bool
}

// A Client is safe for concurrent use.
type Client struct {
	config  Config
	server  wire.Server
	api     wire.API
	writer  *wire.BodyWriter
	secrets Secrets
	pools   []*transport.Pool
	headers [][]wire.Header // by endpoint
	timeout error

	bodies  bodyBuffers
	decoder wire.Decoder
}

// New returns a client that, with tokenIDs, asks for the generated token ids.
func New(config Config, tokenIDs bool) (*Client, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	if len(config.Endpoints) == 0 {
		return nil, errors.New("no endpoint")
	}
	config.Timeout = cmp.Or(config.Timeout, DefaultTimeout)
	config.WorkerHeader = cmp.Or(config.WorkerHeader, wire.HeaderRoutedInstance)
	c := &Client{config: config, secrets: config.Secrets(), timeout: fmt.Errorf("no complete answer within --timeout %v", config.Timeout)}
	// Validate has met every error that these can give.
	c.server, _ = config.server()
	c.api, _ = apis.Named(config.API)
	c.writer, _ = config.bodyWriter(tokenIDs)
	endpoints, _ := config.endpoints()
	extra, _ := config.headers()
	for _, endpoint := range endpoints {
		key := strings.TrimSpace(config.APIKey)
		if endpoint.User != nil {
			key = "" // the URL's credentials go in its place
		}
		c.headers = append(c.headers, append(c.api.AuthHeaders(key), extra...))
		c.pools = append(c.pools, transport.NewPool(endpoint, config.TLS))
	}
	return c, nil
}

// API returns the API that the client speaks.
func (c *Client) API() wire.API { return c.api }

// Endpoints returns the endpoints' URLs, without secrets.
func (c *Client) Endpoints() []string {
	urls := make([]string, len(c.pools))
	for i, pool := range c.pools {
		urls[i] = pool.Endpoint().String()
	}
	return urls
}

// Close closes the idle connections.
func (c *Client) Close() {
	for _, pool := range c.pools {
		pool.Close()
	}
}

// Do sends a request and reads its stream. The end of ctx cancels it.
func (c *Client) Do(ctx context.Context, req *Request) *Result {
	body := c.bodies.prepare(c.writer, req)
	defer body.release()
	s := &stream{client: c, request: req, result: Result{Usage: wire.NoUsage()}}
	s.splitter = sse.Splitter{Limit: sse.Limit(body.Len()), Shorten: wire.DropPromptEcho}

	s.result.Dispatch = time.Now()
	if req.OnDispatch != nil {
		req.OnDispatch(s.result.Dispatch)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, c.config.Timeout, c.timeout)
	defer cancel()
	resp, reconnects, err := c.pools[req.Endpoint].Do(ctx, &transport.Request{
		Route:   c.api.Route(),
		Headers: c.headersFor(req),
		Body:    body,
		Close:   c.server.ClosesAfterStream(),
		Sent:    body.release,
	})
	s.result.Reconnects = reconnects
	if err != nil {
		s.failBeforeAnswer(ctx, err)
		return &s.result
	}
	defer resp.Close()

	c.readHeader(resp, &s.result)
	if resp.Status()/100 != 2 {
		s.failWithStatus(resp)
	} else {
		s.conclude(ctx, resp, s.read(resp))
		s.result.Reply = s.reply.Message()
	}
	return &s.result
}

func (c *Client) headersFor(req *Request) []wire.Header {
	headers := slices.Clip(c.headers[req.Endpoint])
	if req.SessionID == "" {
		return headers
	}
	headers = append(headers,
		wire.Header{Name: wire.HeaderSessionID, Value: req.SessionID},
		wire.Header{Name: wire.HeaderSessionTurn, Value: strconv.Itoa(req.Turn)},
		wire.Header{Name: wire.HeaderRequestID, Value: req.RequestID})
	if c.config.SessionHeader != "" {
		headers = append(headers, wire.Header{Name: c.config.SessionHeader, Value: req.SessionID})
	}
	if req.Echo != "" {
		headers = append(headers, wire.Header{Name: c.config.EchoHeader, Value: req.Echo})
	}
	return headers
}

func (c *Client) readHeader(resp *transport.Response, r *Result) {
	value := func(name string) string { return c.secrets.Clean(string(resp.Header.Peek(name))) }
	r.HTTPStatus = resp.Status()
	r.RequestID = value(wire.HeaderRequestID)
	r.Worker = value(c.config.WorkerHeader)
	r.Decision = value(wire.HeaderPolicyDecision)
	if c.config.EchoHeader != "" {
		if echo := string(resp.Header.Peek(c.config.EchoHeader)); isHeaderValue(echo) {
			r.Echo = echo
		}
	}
}
