package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/openai"
)

// stepped returns a script that sends what it is given until steps is closed.
func stepped() (s script, steps chan string) {
	steps = make(chan string, 1)
	return func(w http.ResponseWriter, r *http.Request) {
		for emit(w); ; {
			select {
			case event, ok := <-steps:
				if !ok {
					return
				}
				emit(w, event)
			case <-r.Context().Done():
				return
			}
		}
	}, steps
}

func TestLoadFollowsTheStream(t *testing.T) {
	script, steps := stepped()
	p := start(t, over(route.Unified, newWorker(t, script)))
	response := p.open(completion(0, 1000))
	equal(t, "content type", response.Header.Get("Content-Type"), "text/event-stream")
	prefilling := schema.Load{NumRequests: 1, OngoingTokens: 1000, PendingPrefillTokens: 1000}
	decoding := schema.Load{NumRequests: 1, OngoingTokens: 1000}
	for _, step := range []struct {
		piece string
		load  schema.Load
	}{
		{": ping\n\n", prefilling},
		{roleEvent, prefilling},
		{tokenEvent[:20], prefilling},
		{tokenEvent[20:], decoding},
		{`data: {"choices":[{"text":"[DONE]`, decoding},
		{`"}]}` + "\n\n", decoding},
		{doneEvent, schema.Load{}}, // although the worker has not ended its body
	} {
		steps <- step.piece
		expect(t, response.Body, step.piece)
		equal(t, "load after "+step.piece, p.workers()[0].Load, step.load)
	}
	response.Body.Close()
	row := p.awaitRow()
	equal(t, "outcome", row.Outcome, schema.Finished)
	if row.FirstTokenAt == nil || *row.FirstTokenAt < row.DecidedAt || row.DoneAt < *row.FirstTokenAt {
		t.Errorf("times are out of order: %+v", row)
	}
}

func TestHugeFirstEventIsRelayedUntouched(t *testing.T) {
	echo := `data: {"choices":[{"prompt_token_ids":[` + strings.Repeat("12345,", 100_000) + `1],"text":"a"}]}` + "\n\n"
	p := start(t, over(route.Unified, newWorker(t, func(w http.ResponseWriter, _ *http.Request) { emit(w, echo, doneEvent) })))
	if _, body := p.post(completion(0, 10)); body != echo+doneEvent {
		t.Errorf("got %d bytes that differ from the %d sent", len(body), len(echo+doneEvent))
	}
	equal(t, "first token seen", p.awaitRow().FirstTokenAt != nil, true)
}

func TestHeaders(t *testing.T) {
	w := newWorker(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(wire.HeaderRequestID, "the worker's own")
		w.Header().Set("Retry-After", "3")
		answerAtOnce(w, r)
	})
	config := over(route.Sticky, w)
	config.Workers[0].User = url.UserPassword("me", "hunter2")
	p := start(t, config)

	body := "{ \"prompt\": \"hi\",\n\"stream\": true, \"seed\": 18446744073709551615 }"
	response, _ := p.post(body, "x-request-id", "s:1:2:0", "X-Tenant", "a", "Authorization", "Bearer k", "Api-Key", "c", "Connection", "Hop", "Hop", "1")
	got := w.requests()[0]
	equal(t, "body", got.body, body)
	for name, want := range map[string]string{
		"X-Request-Id": "[s:1:2:0]", "X-Tenant": "[a]", "Authorization": "[Bearer k]", "Api-Key": "[c]", "Hop": "[]",
	} {
		equal(t, "the worker's "+name, fmt.Sprint(got.header.Values(name)), want)
	}
	for name, want := range map[string]string{
		"X-Request-Id": "s:1:2:0", "X-Routed-Instance": w.url(), "X-Policy-Decision": "load_only", "Retry-After": "3",
	} {
		equal(t, "the client's "+name, strings.Join(response.Header.Values(name), ","), want)
	}

	response, _ = p.post(body)
	got = w.requests()[1]
	if id := response.Header.Get(wire.HeaderRequestID); id == "" || id != got.header.Get(wire.HeaderRequestID) {
		t.Errorf("made the id %q, and sent %q", id, got.header.Get(wire.HeaderRequestID))
	}
	equal(t, "the URL's credentials", got.header.Get("Authorization"), "Basic bWU6aHVudGVyMg==")
	for _, path := range []string{"/breakdown", "/worker_state", "/worker_state/latest", "/metrics"} {
		if _, page := p.get(path); strings.Contains(page, "hunter2") {
			t.Errorf("%s shows the password", path)
		}
	}
}

func TestWholeAnswersKeepStatusTypeAndBody(t *testing.T) {
	for status, outcome := range map[int]schema.Outcome{200: schema.Finished, 400: schema.Failed, 529: schema.Failed} {
		p := start(t, over(route.Unified, newWorker(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(status)
			fmt.Fprint(w, `{"as":"sent"}`)
		})))
		response, body := p.post(completion(0, 10))
		equal(t, "status", response.StatusCode, status)
		equal(t, "content type", response.Header.Get("Content-Type"), "application/json")
		equal(t, "body", body, `{"as":"sent"}`)
		row := p.awaitRow()
		equal(t, "outcome", row.Outcome, outcome)
		equal(t, "the row's status", *row.Status, status)
	}
}

func TestCutStreamReachesTheClientCut(t *testing.T) {
	p := start(t, over(route.Unified, newWorker(t, func(w http.ResponseWriter, r *http.Request) {
		emit(w, tokenEvent)
		hangUp(w, r)
	})))
	body, err := io.ReadAll(p.open(completion(0, 10)).Body)
	if string(body) != tokenEvent || !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("read %q, %v; want the event and an unexpected end", body, err)
	}
	equal(t, "outcome", p.awaitRow().Outcome, schema.Cut)
}

func TestWorkerThatClosesBeforeItsHeaderIsA502AndNotRepeated(t *testing.T) {
	first, second := newWorker(t, hangUp), newWorker(t, answerAtOnce)
	p := start(t, over(route.RoundRobin, first, second))
	response, body := p.post(completion(0, 10))
	equal(t, "status", response.StatusCode, http.StatusBadGateway)
	contains(t, body, "closed the connection without an answer")
	equal(t, "worker named", response.Header.Get(wire.HeaderRoutedInstance), first.url())
	equal(t, "requests sent", len(first.requests())+len(second.requests()), 1)
}

func TestClientThatLeavesCancelsItsRequest(t *testing.T) {
	for name, events := range map[string][]string{"before the header": nil, "in a silent stream": {tokenEvent}} {
		t.Run(name, func(t *testing.T) {
			ctx, leave := context.WithCancel(t.Context())
			defer leave()
			cancelled := make(chan struct{})
			p := start(t, over(route.Unified, newWorker(t, func(w http.ResponseWriter, r *http.Request) {
				if events == nil {
					leave()
				} else {
					emit(w, events...)
				}
				<-r.Context().Done()
				close(cancelled)
			})))
			if response, err := p.try(ctx, completion(0, 10)); err == nil {
				expect(t, response.Body, tokenEvent)
				response.Body.Close()
			}
			<-cancelled
			equal(t, "outcome", p.awaitRow().Outcome, schema.Abandoned)
			equal(t, "worker", p.workers()[0], schema.WorkerState{URL: p.workers()[0].URL})
		})
	}
}

func TestBadRequestsSayWhyAndReachNoWorker(t *testing.T) {
	w := newWorker(t, answerAtOnce)
	config := over(route.Unified, w)
	config.MaxBody = 1 << 20
	p := start(t, config)
	for _, c := range []struct {
		body, want string
		status     int
	}{
		{`{"prompt":[1,2`, "not a JSON object", 400},
		{`{"prompt":[1,-2]}`, "token ids", 400},
		{`{"messages":[]}`, "is missing", 400},
		{completion(0, 200_000), "limit of 1.0 MiB", 413},
	} {
		response, body := p.post(c.body)
		equal(t, "status", response.StatusCode, c.status)
		contains(t, wire.ErrorMessage([]byte(body)), c.want)
	}
	for path, want := range map[string]int{openai.RouteChat: 405, "/v1/%2e%2e/admin": 400} {
		status, _ := p.get(path)
		equal(t, "status of GET "+path, status, want)
	}
	response, _ := p.ask("GET", "/v1/responses", "", "Connection", "Upgrade", "Upgrade", "websocket")
	equal(t, "status of a websocket", response.StatusCode, http.StatusUpgradeRequired)
	equal(t, "requests sent", len(w.requests()), 0)
}

func TestStoppingLetsStreamsFinishAndLogsThem(t *testing.T) {
	script, steps := stepped()
	var log strings.Builder
	config := over(route.Unified, newWorker(t, script))
	config.Grace, config.Log = time.Hour, &log
	p := start(t, config)
	response := p.open(completion(0, 10))

	go func() { _ = p.stop() }() // asked again below
	testenv.Eventually(t, "the port to close", func() bool { return !testenv.Answers(p.url + "/health") })
	steps <- tokenEvent + doneEvent
	close(steps)
	equal(t, "stream", readAll(t, response), tokenEvent+doneEvent)
	equal(t, "error", p.stop(), nil)
	contains(t, log.String(), `"outcome":"finished"`)
}
