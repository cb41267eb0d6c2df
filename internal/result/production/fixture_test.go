package production

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/drive/proxy"
	"github.com/turnload/turnload/internal/drive/record"
	"github.com/turnload/turnload/internal/ingest/recording"
	"github.com/turnload/turnload/internal/result"
	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/verdict"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/wire/serve"
	"github.com/turnload/turnload/internal/wire/transport"
)

// explain reports on a recording or a log, with flags written as key=value.
func explain(t testing.TB, path string, flags ...string) *verdict.Result {
	t.Helper()
	traffic, err := read(t, path, flags...)
	if err != nil {
		t.Fatal(err)
	}
	dir := testenv.Must(traffic.Save(t.Context(), "test"))
	r := testenv.Must(verdict.Read(dir, analysis.Inputs{}))
	if err := result.Save(dir, r); err != nil {
		t.Fatal(err)
	}
	if a := r.Analysis.Attribution; a != nil {
		sum := stats.Or(a.Cached, 0) + a.New + a.LostByClient + stats.Or(a.LostByServer, 0) + a.LostUnattributed + a.LostRounding + a.Unreported
		byChange := int64(0)
		for _, loss := range a.Client {
			byChange += loss.Tokens
		}
		if input := r.Summary.Windows.Steady.TotalInputTokens; sum != input || a.InputTokens != input || byChange != a.LostByClient || a.New < 0 {
			t.Errorf("the parts do not add up to the %d input tokens: %+v", input, a)
		}
	}
	return r
}

func read(t testing.TB, path string, flags ...string) (*Traffic, error) {
	s := setup.New(setup.Report)
	for _, flag := range append([]string{"out=" + t.TempDir()}, flags...) {
		key, value, _ := strings.Cut(flag, "=")
		if err := s.Set(key, value); err != nil {
			t.Fatal(err)
		}
	}
	if err := s.ResolveTraffic(path); err != nil {
		t.Fatal(err)
	}
	return Read(t.Context(), s)
}

// recordOn calls send with the URL of a recorder in front of a server, and returns the recording.
func recordOn(t testing.TB, server http.Handler, send func(url string)) string {
	upstream := httptest.NewServer(server)
	defer upstream.Close()
	path, listener, notify := filepath.Join(t.TempDir(), "traffic.jsonl"), testenv.Must(serve.Listen("0")), func(text string) { t.Log(text) }
	recorder := testenv.Must(record.Open(path, recording.Key{1}, notify))
	tap := proxy.Tap{Upstream: testenv.Must(transport.ParseEndpoint(upstream.URL)), Notify: notify, Observe: recorder.Observe, Serving: proxy.Serving{Grace: time.Minute}}
	ctx, stop := context.WithCancel(t.Context())
	served := make(chan error)
	go func() { served <- tap.Serve(ctx, listener) }()
	send(listener.URL())
	stop()
	for _, err := range []error{<-served, recorder.Close()} {
		if err != nil {
			t.Fatal(err)
		}
	}
	return path
}

func post(url string, body []byte, header http.Header) {
	request := testenv.Must(http.NewRequest(http.MethodPost, url, bytes.NewReader(body)))
	request.Header, request.Close = header, true
	response := testenv.Must(http.DefaultClient.Do(request))
	defer response.Body.Close()
	testenv.Must(io.Copy(io.Discard, response.Body))
}

// monday is 2 March 2026, 09:00 UTC.
const monday = 1772442000

// row returns a recording's row for a request at so many seconds after monday. All have one prompt. A key in more overrules.
func row(start int, more string) string {
	return fmt.Sprintf(`{"recording":1,"t_unix":%d,%s,"status":200,"outcome":"finished","service_s":2,"input_tokens":1280,"output_tokens":11,"output_bytes":44,`+
		`"parts":[{"id":"0000000000000001","kind":"user","bytes":5120,"chunks":["0000000000000001"]}]}`, monday+start, more)
}

// These are the parts of a chat request that the scripted server reads.
type (
	chatRequest struct {
		Model    string    `json:"model"`
		Stream   bool      `json:"stream"`
		Tools    []tool    `json:"tools,omitempty"`
		Messages []message `json:"messages"`
	}
	tool struct {
		ID       string   `json:"id,omitempty"`
		Type     string   `json:"type"`
		Function function `json:"function"`
	}
	function struct {
		Name        string `json:"name"`
		Description string `json:"description,omitempty"`
		Arguments   string `json:"arguments,omitempty"`
	}
	message struct {
		Role      string `json:"role"`
		Content   string `json:"content"`
		Reasoning string `json:"reasoning_content,omitempty"`
		Calls     []tool `json:"tool_calls,omitempty"`
		CallID    string `json:"tool_call_id,omitempty"`
	}
)

// A server has a chat template, a tokenizer and a prefix cache of its own. A token is a word.
type server struct {
	sync.Mutex
	dropsReasoning, hidesCached, systemFirst bool
	prompts                                  [][]string
	// The next request gets reply, or status if that is set.
	reply  message
	status int
	// input and cached are those of the last request.
	input, cached int
}

const engineBlock = 16

func (s *server) tokens(r chatRequest) []string {
	text, lastUser := []string{r.Model}, 0
	if s.systemFirst {
		text, r.Messages = append(text, r.Messages[0].Content), r.Messages[1:]
	}
	for _, tool := range r.Tools {
		text = append(text, "<tool>", tool.Function.Name, tool.Function.Description)
	}
	for i, m := range r.Messages {
		if m.Role == "user" {
			lastUser = i
		}
	}
	for i, m := range r.Messages {
		if s.dropsReasoning && i < lastUser {
			m.Reasoning = ""
		}
		text = append(text, "<"+m.Role+">", m.Reasoning, m.Content)
		for _, call := range m.Calls {
			text = append(text, call.Function.Name, call.Function.Arguments)
		}
	}
	return strings.Fields(strings.Join(text, " "))
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.Lock()
	defer s.Unlock()
	var request chatRequest
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil || s.status != 0 {
		http.Error(w, `{"error":{"message":"no"}}`, max(s.status, http.StatusBadRequest))
		return
	}
	prompt := s.tokens(request)
	s.input, s.cached = len(prompt), 0
	for _, earlier := range s.prompts {
		same := 0
		for same < min(len(prompt)-1, len(earlier)) && prompt[same] == earlier[same] {
			same++
		}
		s.cached = max(s.cached, same-same%engineBlock)
	}
	s.prompts = append(s.prompts, prompt)
	details := fmt.Sprintf(`,"prompt_tokens_details":{"cached_tokens":%d}`, s.cached)
	if s.hidesCached {
		details = ""
	}
	fmt.Fprintf(w, "data: {\"choices\":[{\"delta\":%s}]}\n\n", testenv.Must(json.Marshal(s.reply)))
	fmt.Fprintf(w, "data: {\"choices\":[],\"usage\":{\"prompt_tokens\":%d,\"completion_tokens\":1%s}}\n\ndata: [DONE]\n\n", s.input, details)
}

// evictTo keeps only the first tokens of each prompt.
func (s *server) evictTo(tokens int) {
	s.Lock()
	defer s.Unlock()
	for i, prompt := range s.prompts {
		s.prompts[i] = prompt[:min(tokens, len(prompt))]
	}
}

// An agent holds one conversation.
type agent struct {
	chatRequest
	server       *server
	url, session string
	random       *rand.Rand
}

func newAgent(s *server, url, session string, seed uint64) *agent {
	a := &agent{chatRequest: chatRequest{Model: "large", Stream: true}, server: s, url: url, session: session, random: rand.New(rand.NewPCG(0, 0))}
	for i := range 4 {
		a.Tools = append(a.Tools, tool{Type: "function", Function: function{Name: fmt.Sprint("tool", i), Description: a.words(300)}})
	}
	a.Messages, a.random = []message{{Role: "system", Content: a.words(1500)}}, rand.New(rand.NewPCG(seed, 1))
	return a
}

// words returns a text whose words have a mean length of its own, so that bytes tell tokens only roughly.
func (a *agent) words(count int) string {
	words, longest := make([]string, count), 6+a.random.IntN(3)
	for i := range words {
		words[i] = fmt.Sprintf("%016x", a.random.Uint64())[:2+a.random.IntN(longest)]
	}
	return strings.Join(words, " ")
}

// send returns the server's counts.
func (a *agent) send(reply message, status int) (input, cached int) {
	a.server.Lock()
	a.server.reply, a.server.status = reply, status
	a.server.Unlock()
	post(a.url+"/v1/chat/completions", testenv.Must(json.Marshal(a.chatRequest)), http.Header{"X-Session-Id": {a.session}})
	a.server.Lock()
	defer a.server.Unlock()
	return a.server.input, a.server.cached
}

func (a *agent) say(words int) {
	a.Messages = append(a.Messages, message{Role: "user", Content: a.words(words)})
}

// turn sends the conversation, and appends the reply: a tool call with its result, or else an answer.
func (a *agent) turn(callsTool bool) (input, cached int) {
	reply := message{Role: "assistant", Reasoning: a.words(400), Content: a.words(40)}
	id := fmt.Sprint("call", a.random.Uint64())
	if callsTool {
		reply.Calls = []tool{{ID: id, Type: "function", Function: function{Name: "tool0", Arguments: "{}"}}}
	}
	input, cached = a.send(reply, 0)
	if a.Messages = append(a.Messages, reply); callsTool {
		a.Messages = append(a.Messages, message{Role: "tool", CallID: id, Content: a.words(900)})
	}
	return input, cached
}

// task plays a message, three tool calls and an answer, and returns the last prompt's length.
func (a *agent) task() (input int) {
	a.say(60)
	for step := range 4 {
		input, _ = a.turn(step < 3)
	}
	return input
}

func hasFinding(r *verdict.Result, part string) bool {
	return slices.ContainsFunc(r.Analysis.Findings, func(text string) bool { return strings.Contains(text, part) })
}
