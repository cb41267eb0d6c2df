package probe

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/client/scrape"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/wire/openai"
)

const apiKey = "sk-very-secret"

// A server has a prefix cache that never evicts. Its zero value is healthy, and each field is one habit.
type server struct {
	block       int // 16 if 0
	bufferBytes int
	maxReply    int
	extraPrompt int
	noIDs       bool
	noCache     bool
	noCached    bool // never reports cached tokens
	omitsZero   bool
	allCached   bool
	failsWarmAt int
	holdsReused bool // delays the answer on a connection that it has used before

	mu          sync.Mutex
	seen        [][]uint32
	connections sync.Map
	// queries and hits are on its page of metrics, by SGLang's names, with a store whose writes fail.
	queries, hits int
}

func (s *server) lookUp(ids []uint32) (hit int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, earlier := range s.seen {
		n := 0
		for n < min(len(earlier), len(ids)-1) && earlier[n] == ids[n] {
			n++
		}
		hit = max(hit, n-n%cmp.Or(s.block, 16))
	}
	if !s.noCache {
		s.seen = append(s.seen, ids)
	}
	s.queries, s.hits = s.queries+len(ids), s.hits+hit
	if s.allCached {
		return len(ids)
	}
	return hit
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/page" {
		s.mu.Lock()
		defer s.mu.Unlock()
		fmt.Fprintf(w, "sglang:prompt_tokens_total %d\nsglang:cached_tokens_total %d\n", s.queries, s.hits)
		fmt.Fprintf(w, "%s{operation=\"load_get\"} %d\n%s{operation=\"save_put\"} %[2]d\n", storeOperations, len(s.seen), storeFailedKeys)
		return
	}
	body, _ := io.ReadAll(r.Body)
	request, err := openai.Completions{}.ParseRequest(body)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	if _, reused := s.connections.LoadOrStore(r.RemoteAddr, true); reused && s.holdsReused && len(request.IDs) == shortPrompt {
		time.Sleep(150 * time.Millisecond)
	}
	hit := s.lookUp(request.IDs)
	if hit > 0 && len(request.IDs) == s.failsWarmAt {
		http.Error(w, "OBJECT_NOT_FOUND", http.StatusInternalServerError)
		return
	}
	tokens, ids, details := min(*request.MaxTokens, cmp.Or(s.maxReply, 1000)), "[7]", "null"
	if s.noIDs {
		ids = "null"
	}
	if !s.noCached && (hit > 0 || !s.omitsZero) {
		details = fmt.Sprintf(`{"cached_tokens":%d}`, hit)
	}
	held := ""
	for range tokens {
		if tokens == 8 { // the replies that are timed
			time.Sleep(5 * time.Millisecond)
		}
		if held += `data: {"choices":[{"text":"a","token_ids":` + ids + "}]}\n\n"; len(held) > s.bufferBytes {
			fmt.Fprint(w, held)
			w.(http.Flusher).Flush()
			held = ""
		}
	}
	fmt.Fprintf(w, `%sdata: {"choices":[{"finish_reason":"length"}],"usage":{"prompt_tokens":%d,"completion_tokens":%d,"prompt_tokens_details":%s}}`+
		"\n\ndata: [DONE]\n\n", held, len(request.IDs)+s.extraPrompt, tokens, details)
}

func probe(t *testing.T, config client.Config, targets ...scrape.Target) ([]Finding, error) {
	found, err := client.Discover(t.Context(), config, 0)
	if err != nil {
		t.Fatal(err)
	}
	return Run(t.Context(), found.Config, targets)
}

func serving(t *testing.T, handler http.Handler) client.Config {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return client.Config{Endpoints: []string{server.URL}, APIKey: apiKey, Model: "m"}
}

func answering(status int, body string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, body, status) })
}

// expect checks the first letters of the results, in order, and that some detail has the evidence.
func expect(t *testing.T, findings []Finding, err error, results, evidence string) {
	t.Helper()
	got := ""
	for _, finding := range findings {
		got += string(finding.Result[:1])
	}
	text, _ := json.MarshalIndent(findings, "", " ")
	shown := slices.ContainsFunc(findings, func(f Finding) bool { return strings.Contains(f.Detail, evidence) })
	if err != nil || got != results || !shown || strings.Contains(string(text), apiKey) {
		t.Errorf("got %s, %v; want %s with %q:\n%s", got, err, results, evidence, text)
	}
}

func failOnIDs(w http.ResponseWriter, _ *http.Request, seen *testenv.Seen) bool {
	if seen.Messages == nil {
		http.Error(w, "oops", http.StatusInternalServerError)
	}
	return seen.Messages == nil
}

func TestScriptedServers(t *testing.T) {
	testenv.Long(t)
	for _, c := range []struct {
		name              string
		server            http.Handler
		results, evidence string
	}{
		{"healthy", &server{}, "pppppp", "1200 tokens cached after a turn of 1210 and a reply of 8, by usage. Hits show a block size of 16."},
		{"no blocks", &server{block: 1}, "pppppp", "block size of 1."},
		{"odd blocks", &server{block: 528}, "pppppp", "1073 tokens, around block edges"},
		{"huge blocks", &server{block: 2096, omitsZero: true}, "pppppp", "4192 tokens cached"},
		{"start token", &server{extraPrompt: 1}, "pppppp", "generated ids come back"},
		{"buffers 4 KiB", &server{bufferBytes: 4096}, "fppppp", "proxy_buffering off"},
		{"stops early", &server{maxReply: 40}, "pfpppp", "asked for 100 tokens and got 40"},
		{"reads ids as text", &server{extraPrompt: 90}, "ppfppp", "24 token ids was counted as 114"},
		{"returns no ids", &server{noIDs: true}, "ppuppp", "cannot feed replies"},
		{"never reports", &server{noCached: true}, "pppfup", "--enable-prompt-tokens-details"},
		{"no cache", &server{noCache: true}, "ppppfp", "found 0 tokens cached"},
		{"decode worker", &server{allCached: true}, "ppppup", "--scrape prefill=URL"},
		{"fails past an edge", &server{failsWarmAt: 257}, "pppppf", "Prompts of 257 tokens succeeded when new"},
		{"does not stream", answering(200, `{"choices":[{"text":"a"}]}`), "fuuuuu", "no stream of events"},
		{"holds on a reused connection", &server{holdsReused: true}, "fppppp", "delayed ACK"},
		{"refuses ids with a 500", answering(500, "Unmapped prompt format"), "uufuuu", "use --api chat"},
		{"fails on ids alone", &testenv.Perfect{Before: failOnIDs}, "uufuuu", "HTTP 500: oops"},
		{"has a small vocabulary", answering(200, `data: {"error":"Token id 31000 is out of vocabulary"}`+"\n"), "uufuuu", "--vocab-size"},
		{"refuses ids", answering(400, "prompt must be a string, "+apiKey), "uufuuu", "prompt must be a string"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			findings, err := probe(t, serving(t, c.server))
			expect(t, findings, err, c.results, c.evidence)
		})
	}
}

func TestServerThatTakesNoRequestIsAnError(t *testing.T) {
	_, err := probe(t, serving(t, answering(401, "bad key "+apiKey)))
	if err == nil || !strings.Contains(err.Error(), "HTTP 401: bad key [hidden]") {
		t.Errorf("got %v", err)
	}
}

func TestAShortContextIsProbedOrRefused(t *testing.T) {
	config := serving(t, &server{})
	config.MaxContext = minContext
	findings, err := probe(t, config)
	expect(t, findings, err, "pppppp", "after a turn of 55")
	config.MaxContext = 60
	if _, err := probe(t, config); err == nil || !strings.Contains(err.Error(), "60 tokens is too short") {
		t.Errorf("got %v", err)
	}
}

func TestFailedScrapeSettlesNothing(t *testing.T) {
	config := serving(t, &server{})
	target, _ := scrape.ParseTarget("decode=" + config.Endpoints[0])
	findings, err := probe(t, config, target)
	expect(t, findings, err, "ppppppuu", "/metrics: HTTP 404")
}

func TestCountersStandInForUsageAndOnlyLoadsCanFail(t *testing.T) {
	config := serving(t, &server{noCached: true})
	target, _ := scrape.ParseTarget(config.Endpoints[0] + "/page")
	findings, err := probe(t, config, target)
	expect(t, findings, err, "pppfppup", "1200 tokens cached after a turn of 1210 and a reply of 8, by the workers' counters")
}

func TestRealLlama(t *testing.T) {
	url := testenv.Llama(t)
	for api, results := range map[string]string{"completions": "pppppp", "chat": "ppuppp", "messages": "ppuppp", "responses": "ppuppp"} {
		findings, err := probe(t, client.Config{Endpoints: []string{url}, API: api})
		expect(t, findings, err, results, "block size of 1.")
	}
}
