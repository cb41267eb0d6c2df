package record

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/turnload/turnload/internal/drive/proxy"
	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/ingest/recording"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/wire/serve"
	"github.com/turnload/turnload/internal/wire/transport"
)

const (
	chatRoute  = "/v1/chat/completions"
	tokenEvent = `data: {"choices":[{"delta":{"content":"abc"}}]}` + "\n\n"
	usageEvent = `data: {"choices":[],"usage":{"prompt_tokens":30,"completion_tokens":2,"prompt_tokens_details":{"cached_tokens":16}}}` + "\n\n"
	chatStream = tokenEvent + tokenEvent + usageEvent + "data: [DONE]\n\n"
)

func answerChat(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body) // a client that leaves shows in the test
	fmt.Fprint(w, chatStream)
}

// chat returns a request with a user message for each text.
func chat(texts ...string) string {
	var messages []string
	for _, text := range texts {
		messages = append(messages, fmt.Sprintf(`{"role":"user","content":%q}`, text))
	}
	return `{"model":"m","stream":true,"messages":[` + strings.Join(messages, ",") + `]}`
}

// A client neither asks for compression nor undoes it.
var client = &http.Client{Transport: &http.Transport{DisableCompression: true, DisableKeepAlives: true}}

func send(ctx context.Context, url, body string, header ...string) (*http.Response, error) {
	request := testenv.Must(http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body)))
	for i := 0; i < len(header); i += 2 {
		request.Header.Add(header[i], header[i+1])
	}
	return client.Do(request)
}

func post(t testing.TB, url, body string, header ...string) (*http.Response, string) {
	t.Helper()
	response, err := send(t.Context(), url, body, header...)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response, string(answer)
}

func upstream(t testing.TB, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// A testTap is a Recorder behind a proxy.Tap.
type testTap struct {
	*Recorder
	url     string
	notices chan string
	stop    func() error // may be called again
}

func newPath(t testing.TB) string { return filepath.Join(t.TempDir(), "traffic.jsonl") }

func startTap(t testing.TB, upstreamURL, path string) *testTap {
	listener := testenv.Must(serve.Listen("0"))
	tap := &testTap{url: listener.URL(), notices: make(chan string, 10)}
	notify := func(message string) { tap.notices <- message }
	tap.Recorder = testenv.Must(Open(path, recording.Key{1}, notify))
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error)
	config := proxy.Tap{Upstream: testenv.Must(transport.ParseEndpoint(upstreamURL)), Notify: notify, Observe: tap.Observe, Serving: proxy.Serving{Grace: closeTime}}
	go func() { served <- config.Serve(ctx, listener) }()
	tap.stop = sync.OnceValue(func() error {
		cancel()
		if err := <-served; err != nil {
			return err
		}
		return tap.Close()
	})
	t.Cleanup(func() { _ = tap.stop() }) // a test that cares has asked already
	return tap
}

func (tap *testTap) awaitRecorded(t testing.TB, rows int) {
	testenv.Eventually(t, "a row", func() bool { return tap.Counts().Recorded == rows })
}

func readRows(t testing.TB, path string) (rows []recording.Row) {
	t.Helper()
	file := testenv.Must(os.Open(path))
	defer file.Close()
	for row, err := range files.ReadJSONLines[recording.Row](file, nil) {
		if err != nil {
			t.Fatal(err)
		}
		rows = append(rows, row)
	}
	return rows
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func fails(t testing.TB, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("the error is %v, want one with %q", err, want)
	}
}
