package transport

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/turnload/turnload/internal/wire"
)

// idleLimit stays under the 5 s after which vLLM, SGLang and llama.cpp close
// an idle connection.
const idleLimit = 4 * time.Second

// A Verbatim request is lost if it arrives just before the server closes the connection, since it cannot safely be
// sent again. So once a server has closed a connection within idleLimit, whether after an answer or after a short
// timeout, such a request reuses only a connection whose idle time is in this range.
const safeIdleMin, safeIdleMax = 50 * time.Millisecond, 500 * time.Millisecond

// slowUpload is how long an upload may take before the pool starts to listen for an early answer.
const slowUpload = 100 * time.Millisecond

// A Body is a request body of known length that can be written more than once.
type Body interface {
	Len() int
	Send(io.Writer) error
}

// Bytes is a Body in memory.
type Bytes []byte

// Len returns the length of b.
func (b Bytes) Len() int { return len(b) }

// Send writes all of b.
func (b Bytes) Send(w io.Writer) error {
	_, err := w.Write(b)
	return err
}

// A Request is a POST of JSON if it has a body, and else a GET.
type Request struct {
	// Route follows the endpoint's path, as in "/v1/models".
	Route string
	// Method, if set, replaces POST or GET. Query, if set, goes before the endpoint's own.
	Method, Query string
	// Verbatim is for a request that a proxy forwards: its Headers go out as they are, and only Host and
	// Content-Length are added. It gets the credentials and query of the endpoint's URL only with UseCredentials.
	Verbatim, UseCredentials bool
	// Headers go out in order; of two with one name the later wins.
	Headers []wire.Header
	Body    Body
	// Close asks for a connection that serves this request alone.
	Close bool
	// KeepSpares asks a busy pool to keep some connections ready for the requests that follow.
	KeepSpares bool
	// ConnectTimeout, if set, bounds the making of a new connection.
	ConnectTimeout time.Duration
	// OnStart, if set, is called when the request has an idle connection or must dial, and so no longer waits for others.
	OnStart func()
	// OnSent, if set, is called once the kernel has taken the request, and
	// again if it has to be sent a second time.
	OnSent func()
}

// A Pool holds the connections to one endpoint. It is safe for concurrent use.
type Pool struct {
	endpoint         Endpoint
	address          string
	auth             string
	tls              *tls.Config
	readers, writers sync.Pool
	inFlight         atomic.Int64
	closesEarly      atomic.Bool

	mu      sync.Mutex
	idle    []*conn     // oldest first
	expiry  *time.Timer // set while a connection may be idle
	dialing int         // spares
	closed  bool
}

// NewPool returns a pool for an endpoint. A nil config trusts the system's roots.
func NewPool(endpoint Endpoint, config *tls.Config) *Pool {
	p := &Pool{endpoint: endpoint, address: endpoint.Address(), auth: endpoint.BasicAuth()}
	p.writers.New = func() any { return bufio.NewWriterSize(nil, 32<<10) }
	p.readers.New = func() any { return bufio.NewReaderSize(nil, readBufferSize) }
	if endpoint.TLS {
		p.tls = cmp.Or(config.Clone(), new(tls.Config))
		p.tls.ServerName = cmp.Or(p.tls.ServerName, endpoint.Hostname())
		p.tls.ClientSessionCache = tls.NewLRUClientSessionCache(0)
	}
	return p
}

// Endpoint returns where the pool connects.
func (p *Pool) Endpoint() Endpoint { return p.endpoint }

// Do sends a request and waits for the response's header. Until the response
// is closed, the end of ctx cuts the connection.
//
// A request is sent twice in one case only: a reused connection closed before
// any byte of the answer. A Verbatim one, which is somebody's real work, is
// sent again only if the server cannot have read it. The count of reconnects is valid with an error too.
func (p *Pool) Do(ctx context.Context, req *Request) (resp *Response, reconnects int, err error) {
	p.inFlight.Add(1)
	defer func() {
		if err != nil {
			p.inFlight.Add(-1)
		}
	}()
	c := p.takeUsable(req.Verbatim)
	if req.OnStart != nil {
		req.OnStart()
	}
	if c != nil {
		resp, err = p.exchange(ctx, c, req)
		if err == nil || c.received > 0 || ctx.Err() != nil {
			return resp, 0, err
		}
		p.closesEarly.Store(true)
		if req.Verbatim && !c.closedUnread {
			return nil, 0, err
		}
		reconnects = 1
	}
	c, err = dial(ctx, p.address, p.tls, req.ConnectTimeout)
	if err != nil {
		return nil, reconnects, err
	}
	connected := time.Now()
	resp, err = p.exchange(ctx, c, req)
	if err == nil {
		resp.Connected = connected
	}
	return resp, reconnects, err
}

// Fetch sends a request and returns the status and at most limit bytes of the body.
func (p *Pool) Fetch(ctx context.Context, req *Request, limit int64) (status int, body []byte, err error) {
	resp, _, err := p.Do(ctx, req)
	if err != nil {
		return 0, nil, err
	}
	defer resp.Close()
	body, err = io.ReadAll(io.LimitReader(resp, limit))
	return resp.Status(), body, err
}

// Close closes the idle connections, and the others as they become idle.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.idle {
		c.close()
	}
	p.idle, p.closed = nil, true
}

func (p *Pool) exchange(ctx context.Context, c *conn, req *Request) (*Response, error) {
	p.attachReader(c)
	c.received, c.readErr = 0, nil
	c.tcp.arrival.reset(now())
	resp := &Response{pool: p, conn: c, ctx: ctx, detach: context.AfterFunc(ctx, c.close)}
	resp.answersHead = req.Method == fasthttp.MethodHead
	// A server may refuse a request in mid-upload, and may then neither read
	// nor close. Its answer says more than the failed or blocked write does.
	early := make(chan error, 1)
	listen := time.AfterFunc(slowUpload, func() {
		err := resp.readHeader()
		if err != nil || resp.Status() >= fasthttp.StatusMultipleChoices {
			_ = c.socket.SetWriteDeadline(time.Now()) // a closed socket has ended the write already
			resp.reusable = false
		}
		early <- err
	})
	writeErr := p.write(c, req)
	resp.Sent = time.Now()
	if req.OnSent != nil {
		req.OnSent()
	}
	if req.KeepSpares {
		p.addSpares()
	}
	var err error
	if listen.Stop() {
		err = resp.readHeader()
	} else {
		err = <-early
	}
	if err != nil {
		// A server's FIN acknowledges all that it has received. After a reset nothing is known.
		c.closedUnread = writeErr != nil || (errors.Is(c.readErr, io.EOF) && hasUnacknowledged(c.socket))
		resp.detach()
		c.close()
		return nil, resp.explain(err)
	}
	// llama.cpp closes a connection after every stream, though it offers to keep it.
	willClose := req.Verbatim && resp.Header.ContentLength() < 0 && string(resp.Header.Server()) == "llama.cpp"
	resp.reusable = resp.reusable && writeErr == nil && !req.Close && !willClose
	if resp.Sent.After(resp.ReadAt()) { // this process was kept waiting after the write, or the answer came during it
		resp.Sent = resp.ReadAt()
	}
	return resp, nil
}

func (p *Pool) attachReader(c *conn) {
	c.reader = p.readers.Get().(*bufio.Reader)
	c.reader.Reset(c)
}

func (p *Pool) detachReader(c *conn) {
	c.reader.Reset(nil)
	if c.reader.Size() == readBufferSize {
		p.readers.Put(c.reader)
	}
	c.reader = nil
}

func (p *Pool) write(c *conn, req *Request) error {
	message := fasthttp.AcquireRequest()
	defer fasthttp.ReleaseRequest(message)
	header := &message.Header
	endpoint := p.endpoint
	if req.Verbatim && !req.UseCredentials {
		endpoint.Query = ""
	}
	if req.Query != "" {
		endpoint.Query = strings.TrimSuffix(req.Query+"&"+endpoint.Query, "&")
	}
	header.SetRequestURI(endpoint.requestURI(req.Route))
	header.SetHost(endpoint.Host)
	if req.Body != nil {
		header.SetMethod(fasthttp.MethodPost)
	}
	if req.Method != "" {
		header.SetMethod(req.Method)
	}
	if req.Verbatim {
		p.addVerbatim(header, req)
	} else {
		p.setHeaders(header, req)
	}
	if req.Close {
		header.SetConnectionClose()
	}
	if req.Body != nil {
		header.SetContentLength(req.Body.Len())
	}

	w := p.writers.Get().(*bufio.Writer)
	defer p.writers.Put(w)
	defer w.Reset(nil)
	w.Reset(c)
	if err := header.Write(w); err != nil {
		return err
	}
	if req.Body != nil {
		if err := req.Body.Send(w); err != nil {
			return err
		}
	}
	return w.Flush()
}

func (p *Pool) setHeaders(header *fasthttp.RequestHeader, req *Request) {
	header.SetUserAgent("turnload")
	if req.Body != nil {
		header.SetContentType("application/json")
	}
	if p.auth != "" {
		header.Set(fasthttp.HeaderAuthorization, p.auth)
	}
	for _, field := range req.Headers {
		header.Set(field.Name, field.Value)
	}
}

func (p *Pool) addVerbatim(header *fasthttp.RequestHeader, req *Request) {
	header.DisableSpecialHeader() // else cookies are parsed and written anew, and some repeats are dropped
	header.Add(fasthttp.HeaderHost, p.endpoint.Host)
	for _, field := range req.Headers {
		header.Add(field.Name, field.Value)
	}
	if req.UseCredentials && p.auth != "" && len(header.Peek(fasthttp.HeaderAuthorization)) == 0 {
		header.Set(fasthttp.HeaderAuthorization, p.auth)
	}
	if req.Body != nil {
		header.Add(fasthttp.HeaderContentLength, strconv.Itoa(req.Body.Len()))
	}
}

// takeUsable returns the most recently used connection that is still open. It looks outside the
// lock, since a goroutine that waits for that in a burst goes to the back of the queue.
func (p *Pool) takeUsable(verbatim bool) *conn {
	for {
		c := p.takeIdle(verbatim)
		if c == nil || c.usable() {
			return c
		}
		p.closesEarly.Store(true)
		c.close()
	}
}

func (p *Pool) takeIdle(verbatim bool) *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.expire()
	for i := len(p.idle) - 1; i >= 0; i-- {
		c := p.idle[i]
		if verbatim && p.closesEarly.Load() {
			if idle := time.Since(c.idleSince); idle < safeIdleMin || idle > safeIdleMax {
				continue
			}
		}
		p.idle = slices.Delete(p.idle, i, i+1)
		return c
	}
	return nil
}

func (p *Pool) putIdle(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		c.close()
		return
	}
	c.idleSince = time.Now()
	p.idle = append(p.idle, c)
	if p.expiry == nil {
		p.expiry = time.AfterFunc(idleLimit, p.expireUnused)
	}
}

// expireUnused frees the descriptors of a pool that nobody sends through any more.
func (p *Pool) expireUnused() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.expire()
	if len(p.idle) == 0 {
		p.expiry = nil
	} else {
		p.expiry.Reset(idleLimit / 4)
	}
}

func (p *Pool) expire() {
	for len(p.idle) > 0 && time.Since(p.idle[0].idleSince) > idleLimit {
		p.idle[0].close()
		p.idle[0], p.idle = nil, p.idle[1:]
	}
}
