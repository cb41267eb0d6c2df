package proxy

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/valyala/fasthttp"

	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/serve"
)

type blindWatcher struct{}

func (blindWatcher) Header(int, string) {}
func (blindWatcher) Piece([]byte)       {}
func (blindWatcher) End(schema.Outcome) {}

// throughBoth runs a test on the proxy of a config, and on a Tap before its first worker.
func throughBoth(t *testing.T, config Config, test func(p *testProxy)) {
	t.Run("proxy", func(t *testing.T) { test(start(t, config)) })
	t.Run("tap", func(t *testing.T) {
		listener := testenv.Must(serve.Listen("0"))
		tap := Tap{Upstream: config.Workers[0], Serving: config.Serving, Observe: func(Observed) Watcher { return blindWatcher{} }}
		ctx, cancel := context.WithCancel(t.Context())
		var serving sync.WaitGroup
		serving.Go(func() { equal(t, "the Tap's error", tap.Serve(ctx, listener), nil) })
		defer serving.Wait()
		defer cancel()
		test(&testProxy{t: t, url: listener.URL()})
	})
}

// raw sends a request line and fields as they are, with a body that both APIs of the tests take.
func (p *testProxy) raw(line string, fields ...string) *http.Response {
	const body = `{"prompt":"hi","max_tokens":1,"messages":[{"role":"user","content":"hi"}]}`
	c := testenv.Must(net.Dial("tcp", strings.TrimPrefix(p.url, "http://")))
	defer c.Close()
	fields = append(fields, "Host: localhost", fmt.Sprint("Content-Length: ", len(body)))
	fmt.Fprintf(c, "%s HTTP/1.1\r\n%s\r\n\r\n%s", line, strings.Join(fields, "\r\n"), body)
	response := testenv.Must(http.ReadResponse(bufio.NewReader(c), nil))
	response.Body = io.NopCloser(strings.NewReader(readAll(p.t, response)))
	return response
}

func showCredentials(w http.ResponseWriter, r *http.Request) {
	fmt.Fprint(w, r.Header.Get("Authorization"), "|", r.Header.Get("X-Api-Key"), "|", r.URL.RawQuery)
}

func TestCredentialsAreLentOnTheModelsRoutesOnly(t *testing.T) {
	config := over(route.Unified, newWorker(t, showCredentials))
	config.Workers[0].User, config.Workers[0].Query = url.UserPassword("u", "p"), "key=k"
	throughBoth(t, config, func(p *testProxy) {
		for _, line := range []string{
			"POST /v1/chat/completions", "POST /completions", "POST /v1/messages/count_tokens", "GET /v1/models", "GET /v1/models/org%2Fname-3.1:8b",
		} {
			equal(p.t, "credentials of "+line, readAll(p.t, p.raw(line)), "Basic dTpw||key=k")
		}
		for _, line := range []string{
			"DELETE /admin/keys", "POST /reset_prefix_cache", "DELETE /v1/models/m", "GET /v1/responses/r1", "POST /admin/keys/v1/completions",
			"POST //v1/completions", "POST /admin;/v1/completions", "POST /v1/completions/", "POST /v1/%63ompletions", "POST /admin%3F/v1/completions",
			"GET /v1/models/../../admin", "GET /v1/models/%2e%2E/admin", "GET /v1/models/%252e%252e/admin", `GET /v1/models/a\..\..\admin`,
			"GET /v1/models/..;/admin", "GET /v1/models//admin", "GET /v1/modelsadmin",
		} {
			if got := readAll(p.t, p.raw(line)); strings.Contains(got, "dTpw") || strings.Contains(got, "key=k") {
				p.t.Errorf("%s was lent %s", line, got)
			}
		}
		equal(p.t, "credentials with another method", readAll(p.t, p.raw("GET /v1/models/m", "X-HTTP-Method-Override: DELETE")), "||")
		equal(p.t, "a caller's own", readAll(p.t, p.raw("POST /v1/completions", "Authorization: mine")), "mine||key=k")
	})
}

func TestKeyIsLentToCallersWithoutOne(t *testing.T) {
	config := over(route.Unified, newWorker(t, showCredentials))
	config.Key = "k"
	throughBoth(t, config, func(p *testProxy) {
		for _, c := range [][3]string{
			{"POST /v1/completions", "Accept: */*", "Bearer k||"},
			{"POST /v1/messages", "Accept: */*", "Bearer k|k|"},
			{"POST /v1/messages", "X-Api-Key: mine", "|mine|"},
			{"POST /reset_prefix_cache", "Accept: */*", "||"},
		} {
			equal(p.t, "credentials of "+c[0], readAll(p.t, p.raw(c[0], c[1])), c[2])
		}
	})
}

func TestStateAnswersLoopbackOnlyUnlessExposed(t *testing.T) {
	for expose, want := range map[bool]int{false: 403, true: 200} {
		config := over(route.Unified, newWorker(t, answerAtOnce))
		config.ExposeState = expose
		throughBoth(t, config, func(p *testProxy) {
			const elsewhere = "X-Forwarded-For: 192.0.2.1"
			for _, path := range []string{"/breakdown", "/worker_state", "/worker_state/latest", "//%62reakdown"} {
				equal(p.t, "status of "+path, p.raw("GET "+path).StatusCode, 200)
				equal(p.t, "status from elsewhere of "+path, p.raw("GET "+path, elsewhere).StatusCode, want)
			}
			equal(p.t, "status of /metrics", p.raw("GET /metrics", elsewhere).StatusCode, 200)
		})
	}
	p := start(t, over(route.Unified, newWorker(t, answerAtOnce)))
	contains(t, readAll(t, p.raw("GET "+StateRoute, "Forwarded: for=192.0.2.1")), `--expose-state"},"block_size":512}`)
}

func TestHeadersPassUnchanged(t *testing.T) {
	answer := http.Header{"Set-Cookie": {`a="x y"; Path=/`, "a=2; Odd"}, "Vary": {"A", "B"}, "Content-Type": {"text/event-stream; charset=utf-8"}}
	w := newWorker(t, func(w http.ResponseWriter, _ *http.Request) {
		for name, values := range answer {
			w.Header()[name] = values
		}
		emit(w, doneEvent)
	})
	throughBoth(t, over(route.Unified, w), func(p *testProxy) {
		response := p.raw("PUT /file", `Cookie: c="x y";d`, "Cookie: c=2", "X-A: 1", "X-A: 2\r\n folded", "X-Empty:", "Connection: keep-alive", "Connection: X-Hop", "X-Hop: 1")
		got := w.requests()[len(w.requests())-1].header
		got.Del("Content-Length")
		equal(p.t, "the request's header", fmt.Sprintf("%q", got), `map["Cookie":["c=\"x y\";d" "c=2"] "X-A":["1" "2 folded"] "X-Empty":[""]]`)
		response.Header.Del("Date")
		equal(p.t, "the answer's header", fmt.Sprint(response.Header), fmt.Sprint(answer))

		response, _ = p.post(completion(0, 10), "Content-Type", "application/json; charset=utf-8")
		equal(p.t, "the request's type", w.requests()[len(w.requests())-1].header.Get("Content-Type"), "application/json; charset=utf-8")
		equal(p.t, "the answer's type", response.Header.Get("Content-Type"), answer.Get("Content-Type"))
	})
}

func TestWhatAServerHasReadIsNotSentAgain(t *testing.T) {
	drop := func(w http.ResponseWriter, r *http.Request) {
		switch r.Header.Get("X-End") {
		case "close":
			hangUp(w, r)
		case "reset":
			c, _, _ := w.(http.Hijacker).Hijack()
			_ = c.(*net.TCPConn).SetLinger(0) // without it, this is the case above
			c.Close()
		}
	}
	a, b := newWorker(t, drop), newWorker(t, drop)
	for _, end := range []string{"close", "reset"} {
		for _, c := range [][3]string{{"POST", "/v1/completions", completion(0, 10)}, {"DELETE", "/v1/responses/r1", ""}} {
			throughBoth(t, over(route.RoundRobin, a, b), func(p *testProxy) {
				p.post(completion(0, 10)) // each worker has a kept-alive connection
				p.post(completion(0, 10))
				before := len(a.requests()) + len(b.requests())
				response, _ := p.ask(c[0], c[1], c[2], "X-End", end)
				equal(p.t, "status and copies of a "+c[0]+" after a "+end, [2]int{response.StatusCode, len(a.requests()) + len(b.requests()) - before}, [2]int{502, 1})
			})
		}
	}
}

func TestUnpackedBodiesAndLongIDsAreBounded(t *testing.T) {
	config := over(route.Sticky, newWorker(t, answerAtOnce))
	config.BodyMemory = 1 << 20
	p := start(t, config)
	packed := fasthttp.AppendGzipBytes(nil, []byte(`{"prompt":"`+strings.Repeat("a", 2<<20)+`"}`))
	response, _ := p.post(string(packed), "Content-Encoding", "gzip")
	equal(t, "status", response.StatusCode, http.StatusRequestEntityTooLarge)

	long := strings.Repeat("s", 30_000)
	p.post(completion(0, 10), wire.HeaderSessionID, long+"1", wire.HeaderRequestID, long)
	p.post(completion(0, 10), wire.HeaderSessionID, long+"2")
	rows := p.rows()
	equal(t, "lengths of the ids", [2]int{len(*rows[0].SessionID), len(rows[0].RequestID)}, [2]int{maxID, maxID})
	equal(t, "sessions are one", *rows[0].SessionID == *rows[1].SessionID, false)
}
