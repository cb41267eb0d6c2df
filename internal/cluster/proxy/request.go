package proxy

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/turnload/turnload/internal/cluster/route"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/serve"
	"github.com/turnload/turnload/internal/wire/transport"
)

// A request is a request to generate, on its way through the proxy.
type request struct {
	*proxy
	call *serve.Call
	api  wire.API
	id   string
	// onward is the request for a worker, with the client's own body.
	onward transport.Request

	booking *route.Booking // nil until it is routed
	ended   bool
}

// front returns the worker that reads the prompt.
func (r *request) front() *worker { return r.workers[r.booking.Row.ChosenIndex] }

// last returns the worker that writes the reply.
func (r *request) last() *worker {
	if split := r.booking.Row.Split; split != nil {
		return r.workers[split.DecodeIndex]
	}
	return r.front()
}

func (p *proxy) serveGeneration(call *serve.Call, api wire.API) {
	r := &request{proxy: p, call: call, api: api, id: cmp.Or(call.Header(wire.HeaderRequestID), rand.Text())}
	r.onward = withHeader(onward(call), wire.HeaderRequestID, r.id)
	r.onward = withHeader(r.onward, "Content-Type", "application/json") // curl -d calls it a form
	call.Response.Header.Set(wire.HeaderRequestID, r.id)

	text, err := call.Request.BodyUncompressedWithLimit(cmp.Or(p.config.MaxBody, serve.DefaultMaxBody))
	if err != nil {
		failWith(call, http.StatusBadRequest, fmt.Sprintf("the body cannot be unpacked as its Content-Encoding says: %v", err))
		return
	}
	body, err := api.ParseRequest(text)
	if err != nil {
		failWith(call, http.StatusBadRequest, err.Error())
		return
	}
	answer, err := r.dispatch(body)
	if r.booking != nil {
		row := &r.booking.Row
		call.Response.Header.Set(wire.HeaderRoutedInstance, row.ChosenURL)
		call.Response.Header.Set(wire.HeaderPolicyDecision, string(row.Decision))
		if row.ChosenRank != nil {
			call.Response.Header.Set(wire.HeaderRoutedRank, strconv.Itoa(*row.ChosenRank))
		}
	}
	if err != nil {
		r.fail(err)
		return
	}
	r.relay(answer, body.Stream, len(text))
}

// dispatch routes the request and returns the answer that the client is to get.
// It routes again for as long as the chosen worker cannot be reached.
func (r *request) dispatch(body *wire.Request) (answer *transport.Response, err error) {
	session := sessionOf(r.call.Header).OrUser(body.UserID)
	routed := route.Request{ID: r.id, Session: session.ID, Prompt: newPrompt(body, r.config.BlockSize)}
	if pin, err := strconv.Atoi(r.call.Header(wire.HeaderRank)); err == nil {
		routed.Pin = &pin
	}
	for range len(r.workers) + 1 {
		if err := r.decide(routed); err != nil {
			return nil, err
		}
		switch {
		case r.booking.Row.Split == nil:
			answer, err = r.generate(r.call.Context(), r.front(), r.booking.Row.ChosenRank, r.onward)
		case r.config.Connector == Mooncake:
			answer, err = r.sendMooncake(body)
		default:
			answer, err = r.sendNIXL(body)
		}
		if !unreachable(r.call.Context(), err) {
			break
		}
		r.router.Release(r.booking, folder.Failed, time.Now())
	}
	return answer, err
}

func (r *request) decide(routed route.Request) error {
	if err := r.ready(r.call.Context()); err != nil {
		return err
	}
	booking, err := r.router.Decide(routed, time.Now())
	if err != nil {
		return err
	}
	r.booking = booking
	r.breakdown.decided(&booking.Row)
	return nil
}

// generate sends a request to one rank of a worker, and learns of the worker's health from the result.
func (r *request) generate(ctx context.Context, w *worker, rankNumber *int, request transport.Request) (*transport.Response, error) {
	if rank, chosen := w.rank(rankNumber); chosen {
		request = withHeader(request, wire.HeaderRank, strconv.Itoa(rank.pick))
	}
	answer, err := r.send(ctx, w, request)
	switch {
	case err == nil:
		r.noteAnswer(w, answer.Status())
	case ctx.Err() != nil:
		w.suspect() // the client may have given up on a worker that hangs
	case !unreachable(ctx, err) && !transport.IsClientLimit(err):
		r.noteFailure(w)
	}
	return answer, err
}

// withBody returns the request with a body of the proxy's making.
func (r *request) withBody(body []byte) transport.Request {
	request := withHeader(r.onward, "Content-Encoding", "")
	request.Body = transport.Bytes(body)
	return request
}

// fail ends a request to which no worker gave an answer.
func (r *request) fail(err error) {
	status := fail(r.call, err)
	switch {
	case r.booking == nil:
	case r.call.Context().Err() != nil:
		r.end(folder.Abandoned)
	default:
		r.booking.Row.Status = &status
		r.end(folder.Failed)
	}
}

// end gives back the request's load and records it. Only the first call counts.
func (r *request) end(outcome folder.Outcome) {
	if r.ended {
		return
	}
	r.ended = true
	r.router.Release(r.booking, outcome, time.Now())
	r.breakdown.ended(r.booking.Row)
}
