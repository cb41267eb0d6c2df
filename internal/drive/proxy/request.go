package proxy

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/dustin/go-humanize"
	"github.com/valyala/fasthttp"

	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/openai"
	"github.com/turnload/turnload/internal/wire/serve"
	"github.com/turnload/turnload/internal/wire/transport"
)

const (
	// maxUnpacking bounds the memory that bodies take while they are unpacked and parsed, before their size is known.
	maxUnpacking = 4
	// maxID bounds the ids in a row, since thousands of rows are kept.
	maxID = 256
)

// A request is a request to generate, on its way through the proxy.
type request struct {
	*Proxy
	call *serve.Call
	api  wire.API
	id   string
	// upstream is the request for a worker, with the client's own body.
	upstream transport.Request

	assignment *route.Assignment // nil until it is routed
	ended      bool
	watcher    *storedWatcher // nil unless the worker may store the response
	// delivered is set once any worker may have read any leg, after which the request is not routed again.
	delivered atomic.Bool
}

// front returns the worker that reads the prompt.
func (r *request) front() *worker { return r.workers()[r.assignment.Row.ChosenIndex] }

// last returns the worker that writes the reply.
func (r *request) last() *worker { return r.workers()[r.assignment.Last().Index] }

func (p *Proxy) serveGeneration(call *serve.Call, api wire.API) {
	r := &request{Proxy: p, call: call, api: api, id: cmp.Or(call.Header(wire.HeaderRequestID), rand.Text())}
	r.upstream = withHeader(p.config.upstreamRequest(call), wire.HeaderRequestID, r.id)
	if !strings.Contains(strings.ToLower(call.Header("Content-Type")), "json") {
		r.upstream = withHeader(r.upstream, "Content-Type", "application/json") // curl -d calls it a form
	}
	call.Response.Header.Set(wire.HeaderRequestID, r.id)

	body, size, err := r.parse()
	switch {
	case errors.Is(err, serve.ErrBodyMemoryFull):
		call.FailBodyMemoryFull()
	case errors.Is(err, fasthttp.ErrBodyTooLarge):
		failWith(call, http.StatusRequestEntityTooLarge, "the request's body unpacks to more than the limit of "+humanize.IBytes(uint64(call.MaxBody())))
	case err != nil:
		failWith(call, http.StatusBadRequest, err.Error())
	default:
		r.serve(body, size)
	}
}

func (r *request) serve(body *wire.Request, size int) {
	answer, err := r.dispatch(body, r.routed(body, size))
	if r.assignment != nil {
		row, header := &r.assignment.Row, &r.call.Response.Header
		header.Set(wire.HeaderRoutedInstance, row.ChosenURL)
		header.Set(wire.HeaderPolicyDecision, string(row.Decision))
		if row.ChosenRank != nil {
			header.Set(wire.HeaderRoutedRank, strconv.Itoa(*row.ChosenRank))
		}
	}
	if err != nil {
		r.fail(err)
		return
	}
	r.relay(answer, body.Stream, size)
}

// parse returns the request's body, and its size once unpacked.
func (r *request) parse() (body *wire.Request, size int, err error) {
	packed := len(r.call.Request.Header.ContentEncoding()) > 0
	if packed || len(r.call.Request.Body()) > serve.LargeBody {
		r.unpacking <- struct{}{}
		defer func() { <-r.unpacking }()
	}
	text, err := r.call.Request.BodyUncompressedWithLimit(r.call.MaxBody())
	if err != nil {
		return nil, 0, fmt.Errorf("the body cannot be unpacked as its Content-Encoding says: %w", err)
	}
	if packed && !r.call.Reserve(len(text)) {
		return nil, 0, serve.ErrBodyMemoryFull
	}
	body, err = r.api.ParseRequest(text)
	if errors.Is(err, wire.ErrTooManyParts) { // the worker may well take it
		err = nil
	}
	return body, len(text), err
}

// shortID returns an id of at most maxID bytes, which differs as the given one does.
func shortID(id string) string {
	if len(id) <= maxID {
		return strings.Clone(id) // it may be a part of a long text
	}
	return fmt.Sprintf("%s~%016x", strings.ToValidUTF8(id[:maxID-17], ""), xxhash.Sum64String(id))
}

// routed returns what the router is to know of a request whose body has a size.
func (r *request) routed(body *wire.Request, size int) route.Request {
	routed := route.Request{ID: shortID(r.id), Session: shortID(sessionOf(r.call.Header).OrUser(body.UserID).ID)}
	if r.api == (openai.Responses{}) {
		r.followStored(body, &routed)
	} else {
		routed.Prompt = newPrompt(body, r.config.BlockSize)
	}
	if body.Conversation == nil && len(body.IDs)+len(body.Text) == 0 { // it has too many parts to be read
		routed.Prompt = route.Prompt{IsText: true, Length: size / route.BytesPerToken}
	}
	if r.router.ReadsHashKey() {
		routed.HashKey = r.hashKey(body)
	}
	if pin, err := strconv.Atoi(r.call.Header(wire.HeaderRank)); err == nil {
		routed.Pin = &pin
	}
	return routed
}

// dispatch routes the request and returns the answer that the client is to get.
// It routes again for as long as the chosen worker cannot be reached.
func (r *request) dispatch(body *wire.Request, routed route.Request) (answer *transport.Response, err error) {
	for range len(r.workers()) + 1 {
		if err := r.ready(r.call.Context()); err != nil {
			return nil, err
		}
		assignment, outage := r.router.Decide(routed, time.Now())
		if outage != nil {
			return nil, outage
		}
		r.assignment = assignment
		r.breakdown.decided(&assignment.Row)
		switch {
		case r.assignment.Row.Disaggregation == nil:
			answer, err = r.generate(r.call.Context(), r.front(), r.assignment.Row.ChosenRank, r.upstream)
		case r.config.Connector == route.Mooncake:
			answer, err = r.sendMooncake(body)
		default:
			answer, err = r.sendNIXL(body)
		}
		if !unreachable(r.call.Context(), err) || r.delivered.Load() {
			break
		}
		r.router.End(r.assignment, schema.Failed, time.Now())
	}
	return answer, err
}

// generate sends a request to one rank of a worker, and learns of the worker's health from the result.
func (r *request) generate(ctx context.Context, w *worker, rankNumber *int, request transport.Request) (*transport.Response, error) {
	if rank, _, chosen := w.rank(rankNumber); chosen {
		request = withHeader(request, wire.HeaderRank, strconv.Itoa(rank))
	}
	answer, err := r.send(ctx, w, request)
	if !unreachable(ctx, err) {
		r.delivered.Store(true)
	}
	switch {
	case err == nil:
		r.noteAnswer(w, answer.Status())
	case ctx.Err() != nil:
		w.checkSoon() // the client may have given up on a worker that hangs
	case !unreachable(ctx, err) && !transport.IsClientLimit(err):
		r.noteFailure(w)
	}
	return answer, err
}

// withBody returns the request with a body of the proxy's making.
func (r *request) withBody(body []byte) transport.Request {
	request := withHeader(r.upstream, "Content-Encoding", "")
	request.Body = transport.Bytes(body)
	return request
}

// fail ends a request to which no worker gave an answer.
func (r *request) fail(err error) {
	status := fail(r.call, err)
	switch {
	case r.assignment == nil:
	case r.call.Context().Err() != nil:
		r.end(schema.Abandoned)
	default:
		r.assignment.Row.Status = &status
		r.end(schema.Failed)
	}
}

// end takes the request off its workers, and records it. Only the first call counts.
func (r *request) end(outcome schema.Outcome) {
	if r.ended {
		return
	}
	r.ended = true
	r.router.End(r.assignment, outcome, time.Now())
	r.breakdown.ended(r.assignment.Row)
}
