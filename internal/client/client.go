// Package client sends one streamed request to an OpenAI-style server, times its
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
	"io"
	"slices"
	"strings"
	"time"

	"github.com/turnload/turnload/internal/wire/openai"
	"github.com/turnload/turnload/internal/wire/sse"
	"github.com/turnload/turnload/internal/wire/transport"
	"github.com/turnload/turnload/metrics"
)

// maxErrorBody bounds what is read of an answer that is no stream.
const maxErrorBody = 1 << 20

// A Request is one streamed completion.
type Request struct {
	// Endpoint is an index into the Config's endpoints.
	Endpoint int
	// Headers are sent after the Config's.
	Headers []transport.Header
	// Prompt writes the JSON value of the prompt or the messages. It may be
	// called more than once, and must write the same each time.
	Prompt func(io.Writer) error
	// PromptTokens is the prompt's length, or an estimate of it.
	PromptTokens int
	MaxTokens    int
	// KeepReply asks for the generated text (chat) or ids (completions) in the Result.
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
	Usage        openai.Usage
	// IDCount is how many generated ids the stream carried.
	IDCount int
	// IDs or Text hold the reply, if it was to be kept. Aside reports that Text
	// includes reasoning or a tool call.
	IDs   []uint32
	Text  []byte
	Aside bool

	// From the response's headers. Echo goes back to the server as it came, and nowhere else.
	RequestID, Worker, Decision, Echo string

	stoppedEarly bool
}

// A Client is safe for concurrent use.
type Client struct {
	config  Config
	server  openai.Server
	format  openai.BodyFormat
	secrets Secrets
	pools   []*transport.Pool
	headers [][]transport.Header // by endpoint
	timeout error

	bodies  bodyBuffers
	decoder openai.Decoder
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
	config.WorkerHeader = cmp.Or(config.WorkerHeader, openai.HeaderRoutedInstance)
	c := &Client{config: config, secrets: config.Secrets(), timeout: fmt.Errorf("no complete answer within --timeout %v", config.Timeout)}
	// Validate has met every error that these can give.
	c.server, _ = config.server()
	c.format, _ = config.bodyFormat(tokenIDs)
	endpoints, _ := config.endpoints()
	extra, _ := config.headers()
	for _, endpoint := range endpoints {
		var headers []transport.Header
		if key := strings.TrimSpace(config.APIKey); key != "" && endpoint.User == nil {
			headers = append(headers, transport.Header{Name: "Authorization", Value: "Bearer " + key})
		}
		c.headers = append(c.headers, append(headers, extra...))
		c.pools = append(c.pools, transport.NewPool(endpoint, config.TLS))
	}
	return c, nil
}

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
	body := c.bodies.prepare(&c.format, req)
	defer body.release()
	s := &stream{client: c, request: req, result: Result{Usage: openai.NoUsage()}}
	s.splitter = sse.Splitter{Limit: sse.Limit(body.Len()), Shorten: openai.DropPromptEcho}

	s.result.Dispatch = time.Now()
	if req.OnDispatch != nil {
		req.OnDispatch(s.result.Dispatch)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, c.config.Timeout, c.timeout)
	defer cancel()
	resp, reconnects, err := c.pools[req.Endpoint].Do(ctx, &transport.Request{
		Route:   c.format.Route,
		Headers: slices.Concat(c.headers[req.Endpoint], req.Headers),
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
		s.judge(ctx, resp, s.read(resp))
	}
	return &s.result
}

func (c *Client) readHeader(resp *transport.Response, r *Result) {
	value := func(name string) string { return c.secrets.Clean(string(resp.Header.Peek(name))) }
	r.HTTPStatus = resp.Status()
	r.RequestID = value(openai.HeaderRequestID)
	r.Worker = value(c.config.WorkerHeader)
	r.Decision = value(openai.HeaderPolicyDecision)
	if c.config.EchoHeader != "" {
		if echo := string(resp.Header.Peek(c.config.EchoHeader)); isHeaderValue(echo) {
			r.Echo = echo
		}
	}
}
