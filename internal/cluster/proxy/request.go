package proxy

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/turnload/turnload/internal/cluster/route"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/apis"
	"github.com/turnload/turnload/internal/wire/serve"
	"github.com/turnload/turnload/internal/wire/transport"
)

// A request is a completion or chat on its way through the proxy.
type request struct {
	*proxy
	call    *serve.Call
	api     wire.API
	id      string
	session string
	// onward is the request for a worker, but for its body.
	onward transport.Request

	booking *route.Booking // nil until it is routed
	ended   bool
}

// front returns the worker that reads the prompt.
func (r *request) front() *worker { return r.workers[r.booking.Row.ChosenIndex] }

func (p *proxy) serveCompletion(call *serve.Call) {
	r := &request{proxy: p, call: call, api: apis.ForRoute(call.Path()), session: call.Header(wire.HeaderSessionID)}
	r.id = cmp.Or(call.Header(wire.HeaderRequestID), rand.Text())
	r.onward = onward(call)
	r.onward.Headers = append(r.onward.Headers, transport.Header{Name: wire.HeaderRequestID, Value: r.id})
	call.Response.Header.Set(wire.HeaderRequestID, r.id)

	body, err := r.api.ParseRequest(call.Request.Body())
	if err != nil {
		call.Fail(http.StatusBadRequest, err.Error())
		return
	}
	answer, err := r.dispatch(body)
	if r.booking != nil {
		call.Response.Header.Set(wire.HeaderRoutedInstance, r.booking.Row.ChosenURL)
		call.Response.Header.Set(wire.HeaderPolicyDecision, string(r.booking.Row.Decision))
	}
	if err != nil {
		r.fail(err)
		return
	}
	r.relay(answer, body.Stream)
}

// onward returns a request like the client's, with the headers that are meant for a worker.
func onward(call *serve.Call) transport.Request {
	request := transport.Request{Route: call.Path()}
	for key, value := range call.Request.Header.All() {
		if name := string(key); strings.HasPrefix(name, "X-") || name == "Authorization" {
			request.Headers = append(request.Headers, transport.Header{Name: name, Value: string(value)})
		}
	}
	return request
}

// dispatch routes the request and returns the answer that the client is to get.
// It routes again for as long as the chosen worker cannot be reached.
func (r *request) dispatch(body *wire.Request) (answer *transport.Response, err error) {
	routed := route.Request{ID: r.id, Session: r.session, Prompt: newPrompt(body, r.config.BlockSize)}
	for range len(r.workers) + 1 {
		if err := r.decide(routed); err != nil {
			return nil, err
		}
		switch {
		case r.booking.Row.Split == nil:
			answer, err = r.send(r.call.Context(), r.front(), r.withBody(r.call.Request.Body()))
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

func newPrompt(body *wire.Request, blockSize int) route.Prompt {
	if len(body.IDs) > 0 {
		return route.TokenPrompt(body.Model, body.IDs, blockSize)
	}
	parts := [][]byte{body.Text}
	if c := body.Conversation; c != nil {
		if len(c.System) > 0 {
			parts = append(parts, []byte("system\n"), c.System, []byte("\n"))
		}
		for _, message := range c.Messages {
			parts = append(parts, []byte(message.Role+"\n"), message.Text)
			for _, call := range message.Calls {
				parts = append(parts, []byte(call.Name), call.Arguments)
			}
			parts = append(parts, []byte("\n"))
		}
	}
	return route.TextPrompt(body.Model, bytes.Join(parts, nil), blockSize)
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

func (r *request) withBody(body []byte) transport.Request {
	request := r.onward
	request.Body = transport.Bytes(body)
	return request
}

// fail ends a request to which no worker gave an answer.
func (r *request) fail(err error) {
	r.call.Fail(http.StatusBadGateway, err.Error())
	if r.booking == nil {
		return
	}
	if r.call.Context().Err() != nil {
		r.end(folder.Abandoned)
		return
	}
	r.booking.Row.Status = new(http.StatusBadGateway)
	r.end(folder.Failed)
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

// serveModels relays the list of the first worker that can be reached.
func (p *proxy) serveModels(call *serve.Call) {
	ctx := call.Context()
	err := p.ready(ctx)
	for _, w := range p.workers {
		if p.isDown(w) {
			continue
		}
		var answer *transport.Response
		answer, err = p.send(ctx, w, onward(call))
		if err == nil {
			call.Stream(copyHeader(call, answer), func(w io.Writer) error {
				defer answer.Close()
				_, err := io.Copy(w, answer)
				return err
			})
			return
		}
	}
	call.Fail(http.StatusBadGateway, cmp.Or(err, route.ErrNoWorker).Error())
}
