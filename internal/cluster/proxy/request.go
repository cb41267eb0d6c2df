package proxy

import (
	"cmp"
	"crypto/rand"
	"io"
	"net/http"
	"strings"

	"github.com/turnload/turnload/internal/cluster/route"
	"github.com/turnload/turnload/internal/wire/openai"
	"github.com/turnload/turnload/internal/wire/serve"
	"github.com/turnload/turnload/internal/wire/transport"
)

// A request is a completion or chat on its way through the proxy.
type request struct {
	*proxy
	call    *serve.Call
	id      string
	session string
	// onward is the request for a worker, but for its body.
	onward transport.Request

	decision
	ended bool
}

func (p *proxy) serveCompletion(call *serve.Call) {
	r := &request{proxy: p, call: call, session: call.Header(openai.HeaderSessionID)}
	r.id = cmp.Or(call.Header(openai.HeaderRequestID), rand.Text())
	r.onward = onward(call)
	r.onward.Headers = append(r.onward.Headers, transport.Header{Name: openai.HeaderRequestID, Value: r.id})
	call.Response.Header.Set(openai.HeaderRequestID, r.id)

	body, err := openai.ParseRequest(call.Request.Body(), call.Path() == openai.RouteChat)
	if err != nil {
		call.Fail(http.StatusBadRequest, err.Error())
		return
	}
	answer, err := r.dispatch(body)
	if r.front.worker != nil {
		call.Response.Header.Set(openai.HeaderRoutedInstance, r.row.ChosenURL)
		call.Response.Header.Set(openai.HeaderPolicyDecision, string(r.row.Decision))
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
func (r *request) dispatch(body *openai.IncomingRequest) (answer *transport.Response, err error) {
	prompt := route.NewPrompt(body, r.config.BlockSize)
	for range len(r.cluster.workers) + 1 {
		if err := r.place(prompt); err != nil {
			return nil, err
		}
		switch {
		case r.row.Split == nil:
			answer, err = r.cluster.send(r.call.Context(), r.front.worker, r.withBody(r.call.Request.Body()))
		case r.config.Connector == Mooncake:
			answer, err = r.sendMooncake(body)
		default:
			answer, err = r.sendNIXL(body)
		}
		if !unreachable(r.call.Context(), err) {
			break
		}
		r.release()
	}
	return answer, err
}

func (r *request) place(prompt route.Prompt) error {
	if err := r.cluster.ready(r.call.Context()); err != nil {
		return err
	}
	d, err := r.cluster.decide(r.session, prompt)
	if err != nil {
		return err
	}
	r.decision, r.row.RequestID = d, r.id
	if r.session != "" {
		r.row.SessionID = new(r.session)
	}
	r.breakdown.decided(&r.row)
	return nil
}

func (r *request) withBody(body []byte) transport.Request {
	request := r.onward
	request.Body = transport.Bytes(body)
	return request
}

func (r *request) release() {
	r.cluster.release(&r.front)
	r.cluster.release(&r.decode)
}

// fail ends a request to which no worker gave an answer.
func (r *request) fail(err error) {
	r.call.Fail(http.StatusBadGateway, err.Error())
	if r.call.Context().Err() != nil {
		r.end(route.Abandoned)
		return
	}
	r.row.Status = new(http.StatusBadGateway)
	r.end(route.Failed)
}

// end gives back the request's load and, if it was routed, records it. Only the first call counts.
func (r *request) end(outcome route.Outcome) {
	if r.ended || r.front.worker == nil {
		return
	}
	r.ended = true
	r.release()
	r.row.Outcome, r.row.DoneAt = outcome, unixNow()
	r.breakdown.ended(r.row)
}

// serveModels relays the list of the first worker that can be reached.
func (p *proxy) serveModels(call *serve.Call) {
	ctx := call.Context()
	err := p.cluster.ready(ctx)
	for _, w := range p.cluster.workers {
		if p.cluster.isDown(w) {
			continue
		}
		var answer *transport.Response
		if answer, err = p.cluster.send(ctx, w, onward(call)); err == nil {
			call.Stream(copyHeader(call, answer), func(w io.Writer) error {
				defer answer.Close()
				_, err := io.Copy(w, answer)
				return err
			})
			return
		}
	}
	call.Fail(http.StatusBadGateway, cmp.Or(err, errNoWorker).Error())
}
