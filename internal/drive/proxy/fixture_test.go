package proxy

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/openai"
	"github.com/turnload/turnload/internal/wire/serve"
	"github.com/turnload/turnload/internal/wire/transport"
)

const (
	roleEvent  = `data: {"choices":[{"delta":{"role":"assistant"}}]}` + "\n\n"
	tokenEvent = `data: {"choices":[{"text":"a"}]}` + "\n\n"
	doneEvent  = "data: [DONE]\n\n"
)

// A script answers the completions that a test worker gets.
type script func(w http.ResponseWriter, r *http.Request)

func emit(w http.ResponseWriter, events ...string) {
	for _, event := range events {
		fmt.Fprint(w, event)
	}
	w.(http.Flusher).Flush()
}

func answerAtOnce(w http.ResponseWriter, _ *http.Request) { emit(w, tokenEvent, doneEvent) }

func hangUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

type received struct {
	header http.Header
	body   string
	line   string // the method and the target
}

// A testWorker is a scripted server that remembers its completions and can be restarted.
type testWorker struct {
	t      testing.TB
	script script
	server *httptest.Server

	mu    sync.Mutex
	got   []received
	pages map[string]script
}

func newWorker(t testing.TB, s script) *testWorker {
	w := &testWorker{t: t, script: s, pages: make(map[string]script)}
	w.server = httptest.NewServer(w)
	t.Cleanup(w.stop)
	return w
}

func (w *testWorker) ServeHTTP(response http.ResponseWriter, r *http.Request) {
	if page, own := w.page(r.URL.Path); own {
		page(response, r)
		return
	}
	body, _ := io.ReadAll(r.Body)
	w.mu.Lock()
	w.got = append(w.got, received{r.Header, string(body), r.Method + " " + r.RequestURI})
	w.mu.Unlock()
	w.script(response, r)
}

// page returns the script of a route that the proxy asks for on its own.
func (w *testWorker) page(path string) (script, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if page, set := w.pages[path]; set {
		return page, true
	}
	return func(http.ResponseWriter, *http.Request) {}, path == "/health" || path == "/metrics" || strings.HasSuffix(path, "server_info")
}

func (w *testWorker) serve(path string, page script) *testWorker {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pages[path] = page
	return w
}

func answerWith(status int, body string) script {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func (w *testWorker) requests() []received {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.got
}

func (w *testWorker) url() string { return w.server.URL }

func (w *testWorker) port() int { return w.server.Listener.Addr().(*net.TCPAddr).Port }

func (w *testWorker) stop() {
	w.server.CloseClientConnections()
	w.server.Close()
}

func (w *testWorker) restart() {
	address := w.server.Listener.Addr().String()
	testenv.Eventually(w.t, "the worker's port", func() bool {
		listener, err := net.Listen("tcp", address)
		if err == nil {
			w.server = &httptest.Server{Listener: listener, Config: &http.Server{Handler: w}}
			w.server.Start()
		}
		return err == nil
	})
}

func endpoints(workers ...*testWorker) (list []transport.Endpoint) {
	for _, w := range workers {
		list = append(list, transport.Endpoint{Host: w.server.Listener.Addr().String()})
	}
	return list
}

func over(policy route.PolicyName, workers ...*testWorker) Config {
	config := DefaultConfig()
	config.Workers = endpoints(workers...)
	config.Policy = policy
	return config
}

type testProxy struct {
	t     testing.TB
	url   string
	stop  func() error // may be called again
	proxy *Proxy
}

func start(t testing.TB, config Config) *testProxy {
	listener, err := serve.Listen("0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	proxy, result := New(config, listener), make(chan error)
	go func() { result <- proxy.Serve(ctx) }()
	p := &testProxy{t: t, url: listener.URL(), proxy: proxy, stop: sync.OnceValue(func() error {
		http.DefaultClient.CloseIdleConnections()
		cancel()
		return <-result
	})}
	t.Cleanup(func() { _ = p.stop() }) // a test that cares has asked already
	return p
}

// completion returns a streamed request for the prompt first, first+1, ...
func completion(first, length int) string {
	ids := make([]string, length)
	for i := range ids {
		ids[i] = fmt.Sprint(first + i)
	}
	return `{"prompt":[` + strings.Join(ids, ",") + `],"stream":true}`
}

// try posts a completion. The header is given as names and values in turn.
func (p *testProxy) try(ctx context.Context, body string, header ...string) (*http.Response, error) {
	return p.send(ctx, http.MethodPost, openai.RouteCompletions, body, header...)
}

func (p *testProxy) ask(method, target, body string, header ...string) (*http.Response, string) {
	p.t.Helper()
	response, err := p.send(p.t.Context(), method, target, body, header...)
	if err != nil {
		p.t.Fatal(err)
	}
	return response, readAll(p.t, response)
}

func (p *testProxy) send(ctx context.Context, method, target, body string, header ...string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, p.url+target, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	return http.DefaultClient.Do(request)
}

func (p *testProxy) open(body string, header ...string) *http.Response {
	p.t.Helper()
	response, err := p.try(context.Background(), body, header...)
	if err != nil {
		p.t.Fatal(err)
	}
	p.t.Cleanup(func() { response.Body.Close() })
	return response
}

func (p *testProxy) post(body string, header ...string) (*http.Response, string) {
	p.t.Helper()
	response := p.open(body, header...)
	return response, readAll(p.t, response)
}

// routed plays one turn of a session and returns the URL of its worker.
func (p *testProxy) routed(session, body string) string {
	p.t.Helper()
	response, text := p.post(body, wire.HeaderSessionID, session)
	if response.StatusCode != http.StatusOK {
		p.t.Fatalf("status %d: %s", response.StatusCode, text)
	}
	return response.Header.Get(wire.HeaderRoutedInstance)
}

func (p *testProxy) get(path string) (status int, body string) {
	p.t.Helper()
	response, err := http.Get(p.url + path)
	if err != nil {
		p.t.Fatal(err)
	}
	return response.StatusCode, readAll(p.t, response)
}

func getJSON[T any](p *testProxy, path string) (value T) {
	p.t.Helper()
	if _, body := p.get(path); json.Unmarshal([]byte(body), &value) != nil {
		p.t.Fatalf("%s gave %s", path, body)
	}
	return value
}

func (p *testProxy) rows() []schema.BreakdownRow {
	return getJSON[[]schema.BreakdownRow](p, "/breakdown")
}

func (p *testProxy) workers() []schema.WorkerState {
	return getJSON[struct{ Workers []schema.WorkerState }](p, "/worker_state/latest").Workers
}

// awaitRow waits for the proxy's only row.
func (p *testProxy) awaitRow() schema.BreakdownRow {
	testenv.Eventually(p.t, "one row", func() bool { return len(p.rows()) == 1 })
	return p.rows()[0]
}

func readAll(t testing.TB, response *http.Response) string {
	t.Helper()
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return string(body)
}

// expect reads the given text from a stream that may stay open.
func expect(t testing.TB, stream io.Reader, want string) {
	t.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(stream, got); err != nil || string(got) != want {
		t.Fatalf("read %q, %v; want %q", got, err, want)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func contains(t testing.TB, text, want string) {
	t.Helper()
	if !strings.Contains(text, want) {
		t.Errorf("%q is not in:\n%s", want, text)
	}
}
