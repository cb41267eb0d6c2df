// Package client sends one streamed request to an LLM server, times its
// tokens, and says exactly how it ended.
//
// Nothing that leaves this package holds a secret of its Config, even if the
// server sends one back.
package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/sse"
	"github.com/turnload/turnload/internal/wire/transport"
	"github.com/turnload/turnload/metrics"
)

// These bound the reading of an error's body.
const (
	maxErrorBody  = 1 << 20
	errorBodyTime = 2 * time.Second
)

// A Request asks for one streamed reply.
type Request struct {
	// Endpoint is an index into the Config's endpoints.
	Endpoint int
	// SessionID, RequestID and Turn go out as headers, if there is a SessionID.
	SessionID, RequestID string
	Turn                 int
	// Echo is the value of --echo-header in the session's last answer, which this request sends back.
	Echo string
	// Model, unless empty, takes the place of the Config's.
	Model string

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

// A Client is safe for concurrent use.
type Client struct {
	config            Config
	server            wire.Server
	api               wire.API
	writer            *wire.BodyWriter
	secrets           Secrets
	pools             []*transport.Pool
	headers           [][]wire.Header // by endpoint
	closeAfterRequest bool
	removedHeaders    []string // names of the headers that the user has removed
	timeout           error
	// needsNoSlack is set once a reply has run into the writer's LengthSlack, which
	// shows that the server does not stop short.
	needsNoSlack atomic.Bool

	poller  transport.Poller
	bodies  bodyBuffers
	decoder wire.Decoder
	events  sync.Pool // of *wire.Event: one for each stream would be out of the CPU's cache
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
	c := &Client{config: config, secrets: config.Secrets(), timeout: fmt.Errorf("no complete answer within --timeout %v", config.Timeout)}
	c.events.New = func() any { return new(wire.Event) }
	// Validate has met every error that these can give.
	c.server, _ = config.server()
	c.api, _ = config.api()
	c.writer, _ = config.bodyWriter(c.api, c.server, tokenIDs)
	endpoints, _ := config.endpoints()
	extra, _ := config.headers()
	c.closeAfterRequest = c.server.ClosesAfterStream() || slices.ContainsFunc(extra, func(h wire.Header) bool {
		return strings.EqualFold(h.Name, "Connection") && strings.EqualFold(h.Value, "close")
	})
	for _, endpoint := range endpoints {
		headers, removedHeaders := withoutEmpty(append(c.api.AuthHeaders(config.keyFor(endpoint)), extra...))
		c.headers, c.removedHeaders = append(c.headers, headers), removedHeaders
		c.pools = append(c.pools, transport.NewPool(endpoint, config.TLS))
	}
	return c, nil
}

// API returns the API that the client speaks.
func (c *Client) API() wire.API { return c.api }

// ForcesLength reports whether requests tell the server to generate exactly MaxTokens.
func (c *Client) ForcesLength() bool { return c.writer.ForcesLength() }

// Endpoints returns the endpoints' URLs, without secrets.
func (c *Client) Endpoints() []string {
	urls := make([]string, len(c.pools))
	for i, pool := range c.pools {
		urls[i] = pool.Endpoint().String()
	}
	return urls
}

// Connect opens connections for so many requests that are about to leave at
// once, spread over the endpoints. It leaves most descriptors to others.
func (c *Client) Connect(ctx context.Context, count int) {
	if c.closeAfterRequest {
		return
	}
	count = min(count, transport.DescriptorLimit()/4) / len(c.pools)
	var pools sync.WaitGroup
	for _, pool := range c.pools {
		pools.Go(func() { pool.Connect(ctx, count) })
	}
	pools.Wait()
}

// WaitForPendingReads blocks for as long as a token that arrives now would wait for other streams to be read.
func (c *Client) WaitForPendingReads() { c.poller.WaitForPendingReads() }

// Close closes the idle connections.
func (c *Client) Close() {
	c.poller.Close()
	for _, pool := range c.pools {
		pool.Close()
	}
}

// Do sends a request and reads its stream. The end of ctx cancels it.
func (c *Client) Do(ctx context.Context, req *Request) *Result {
	slack := c.lengthSlack()
	body := c.bodies.prepare(c.writer, req, slack)
	defer body.release()
	s := &stream{client: c, request: *req, result: Result{Usage: wire.NoUsage()}}
	s.splitter = sse.Splitter{Limit: sse.Limit(body.Len()), Shorten: wire.DropPromptIDs}

	ctx, cancel := context.WithTimeoutCause(ctx, c.config.Timeout, c.timeout)
	defer cancel()
	resp, reconnects, err := c.pools[req.Endpoint].Do(ctx, &transport.Request{
		Route:      c.api.Route(),
		Headers:    c.headersFor(req),
		Body:       body,
		Close:      c.closeAfterRequest,
		KeepSpares: !c.closeAfterRequest,
		OnStart:    s.dispatch,
		OnSent:     body.release,
	})
	s.result.Reconnects = reconnects
	if err != nil {
		s.failBeforeAnswer(ctx, err)
		return &s.result
	}
	defer resp.Close()
	s.result.Connected, s.result.Sent = resp.Connected, resp.Sent

	c.readHeader(resp, &s.result)
	switch {
	case resp.Status()/100 != 2:
		defer time.AfterFunc(errorBodyTime, cancel).Stop()
		s.failWithStatus(resp)
	case encodingOf(resp) != "":
		s.result.Finish = resp.ReadAt()
		s.fail(metrics.KindProtocol, "the stream is compressed (Content-Encoding: %s), although the request asked for none; "+
			"turn compression off in the gateway, since it holds tokens back", encodingOf(resp))
		cancel()
	default:
		s.conclude(ctx, resp, s.read(resp))
		s.result.KernelTimed = resp.KernelTimed()
		s.resolveUsage()
		s.resolveTiming()
		s.result.Reply = s.reply.Message()
		if slack > 0 && s.result.Usage.Completion > req.MaxTokens {
			c.needsNoSlack.Store(true)
		}
	}
	return &s.result
}

// lengthSlack returns what to add to a reply's limit. SGLang's Responses takes two tokens off
// it in 0.5 and does not in 1.0.1, and a router does not tell its workers' version.
func (c *Client) lengthSlack() int {
	if c.needsNoSlack.Load() {
		return 0
	}
	return c.writer.LengthSlack()
}

// DoAndAdapt is Do for a request that is not measured, while no other is in flight. If the
// server asks for max_completion_tokens, or turns out to need no length slack, the client
// adapts for all later requests and sends this one again.
func (c *Client) DoAndAdapt(ctx context.Context, req *Request) *Result {
	slack := c.lengthSlack()
	result := c.Do(ctx, req)
	switch {
	case result.refusedMaxTokens:
		c.writer.UseNewerLengthField()
	case slack == c.lengthSlack():
		return result
	}
	return c.Do(ctx, req)
}

func (c *Client) headersFor(req *Request) []wire.Header {
	// Without this a gateway may compress the stream, which holds tokens back.
	headers := append([]wire.Header{{Name: "Accept-Encoding", Value: "identity"}}, c.headers[req.Endpoint]...)
	add := func(name, value string) {
		isRemoved := func(removed string) bool { return strings.EqualFold(name, removed) }
		if name != "" && value != "" && !slices.ContainsFunc(c.removedHeaders, isRemoved) {
			headers = append(headers, wire.Header{Name: name, Value: value})
		}
	}
	if req.SessionID != "" {
		add(wire.HeaderSessionID, req.SessionID)
		add(wire.HeaderSessionTurn, strconv.Itoa(req.Turn))
		add(wire.HeaderRequestID, req.RequestID)
		add(c.config.SessionHeader, req.SessionID)
		add(c.config.EchoHeader, req.Echo)
	}
	return headers
}

// withoutEmpty removes each header that has no value, and the earlier ones of its name, as curl does.
func withoutEmpty(headers []wire.Header) (kept []wire.Header, removedHeaders []string) {
	for _, header := range headers {
		if header.Value == "" {
			removedHeaders = append(removedHeaders, header.Name)
			kept = slices.DeleteFunc(kept, func(h wire.Header) bool { return strings.EqualFold(h.Name, header.Name) })
		} else {
			kept = append(kept, header)
		}
	}
	return kept, removedHeaders
}
