package client

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/valyala/fastjson"

	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/metrics"
)

// seeing returns the first request that a client with a config sends, and its body.
func seeing(t *testing.T, config Config, path string) (*http.Request, string) {
	var request *http.Request
	bodies := make(chan string, 1)
	config.Endpoints = []string{serve(t, func(_ *net.TCPConn, r *http.Request, body []byte) bool {
		request = r
		bodies <- string(body)
		return false
	}) + path}
	c, err := New(config, true)
	if err != nil {
		t.Fatal(err)
	}
	c.Do(t.Context(), inSession(3))
	body := <-bodies
	return request, body
}

func inSession(maxTokens int) *Request {
	request := asking(maxTokens, 1)
	request.SessionID, request.RequestID = "s", "s:1:c:0"
	return request
}

func TestAFullRouteIsUsedAsGivenAndImpliesItsAPI(t *testing.T) {
	for path, field := range map[string]string{
		"/v1/chat/completions":                            `"messages"`,
		"/v3/chat/completions":                            `"messages"`,
		"/openai/deployments/d/completions?api-version=1": `"prompt"`,
		"/v1beta/openai/chat/completions":                 `"messages"`,
		"/anthropic/v1/messages":                          `"messages"`,
		"/responses":                                      `"input"`,
	} {
		if request, body := seeing(t, Config{}, path); request.RequestURI != path || !strings.Contains(body, field) {
			t.Errorf("%s: %s got %s", path, request.RequestURI, body)
		}
	}
	if request, _ := seeing(t, Config{API: "completions"}, "/v1/chat/completions"); request.RequestURI != "/v1/completions" {
		t.Errorf("--api lost to the route: %s", request.RequestURI)
	}
	mixed := Config{Endpoints: []string{"a/v1/messages", "b/v1/responses"}}
	if err := mixed.Validate(); !strings.Contains(fmt.Sprint(err), "both messages and responses") {
		t.Errorf("two APIs: %v", err)
	}
}

func TestFieldsOfTheBody(t *testing.T) {
	for _, c := range []struct {
		config     Config
		has, lacks string
	}{
		{Config{Server: "sglang"}, `"rid":"s:1:c:0"`, "request_id"},
		{Config{Server: "sglang", ExtraBody: `{"rid":null}`}, "prompt", "rid"},
		{Config{Server: "sglang", API: "responses"}, `"max_output_tokens":5,"request_id":"s:1:c:0"`, "ignore_eos"},
		{Config{API: "responses"}, `{"ignore_eos":true,"store":false`, "min_tokens"},
		{Config{API: "messages"}, `"max_tokens":3`, "ignore_eos"},
		{Config{Server: "dynamo", API: "chat"}, `"extra_fields":["worker_id"]`, "token_ids"},
		{Config{Server: "dynamo", ExtraBody: `{"nvext":{"extra_fields":["timing","worker_id"]}}`}, `["completion_token_ids","timing","worker_id"]`, "rid"},
		{Config{Server: "dynamo", ExtraBody: `{"nvext":{"extra_fields":null}}`}, `"nvext":{}`, "extra_fields"},
		{Config{API: "chat", ExtraBody: `{"max_tokens":null}`}, `"max_completion_tokens":3`, `"max_tokens"`},
	} {
		if _, body := seeing(t, c.config, ""); !strings.Contains(body, c.has) || strings.Contains(body, c.lacks) {
			t.Errorf("%s, want %s and no %s", body, c.has, c.lacks)
		}
	}
	if err := (&Config{ExtraBody: `{"n":2}`}).Validate(); !strings.Contains(fmt.Sprint(err), "several replies") {
		t.Errorf("n of 2: %v", err)
	}
}

func TestAnEmptyHeaderIsLeftOut(t *testing.T) {
	request, _ := seeing(t, Config{API: "messages", APIKey: "key", Headers: []string{"x-session-id:", "Authorization: "}, SessionHeader: "X-Key"}, "")
	h := request.Header
	if h["X-Session-Id"] != nil || h["Authorization"] != nil || h.Get("X-Key") != "s" || h.Get("X-Api-Key") != "key" || h.Get("Anthropic-Version") == "" {
		t.Errorf("got %v", h)
	}
}

func TestAServerThatTakesOnlyMaxCompletionTokens(t *testing.T) {
	c := connect(t, Config{API: "chat"}, func(conn *net.TCPConn, request *http.Request, body []byte) bool {
		if bytes.Contains(body, []byte(`"max_tokens"`)) {
			return says(answer(400, `{"error":{"message":"Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."}}`))(conn, request, body)
		}
		return says(streamOf(tokens(1), events(finish, usage(1), done)))(conn, request, body)
	})
	if first, later := c.DoAndAdapt(t.Context(), asking(1, 7)), ask(c, 1); first.Status != metrics.StatusOK || later.Status != metrics.StatusOK {
		t.Errorf("%s\n%s", first.Message, later.Message)
	}
}

func TestAShortReplySucceedsWhereNoLengthIsForced(t *testing.T) {
	short := streamOf(tokens(3), events(`{"choices":[{"finish_reason":"stop"}]}`, usage(3), done))
	unfinishedCall := streamOf(events(`{"choices":[{"delta":{"tool_calls":[{"function":{"name":"f"}}]}}]}`, usage(3), done))
	for _, extra := range []string{`{"ignore_eos":null}`, `{"ignore_eos":false}`} {
		for _, stream := range []string{short, unfinishedCall} {
			if r := ask(connect(t, Config{ExtraBody: extra}, says(stream)), 10); r.Status != metrics.StatusOK || r.Tokens() != 3 {
				t.Errorf("%s: %s", extra, r.Message)
			}
		}
	}
	if r := ask(connect(t, Config{}, says(short)), 10); !strings.Contains(r.Message, "[turnload: ") || !strings.Contains(r.Message, "--server openai") {
		t.Errorf("a forced length: %s", r.Message)
	}
}

func TestUsageIsCheckedAgainstThePrompt(t *testing.T) {
	for _, c := range []struct {
		api            string
		prompt, cached int
		want           string
	}{
		{"completions", 1000, 800, "1000 800 "},
		{"completions", 200, 800, "1000 800 prompt_excludes_cached"},
		{"completions", 984, 16, "1000 16 prompt_excludes_cached"},
		{"completions", 1000, 5000, "1000 -1 cached_above_prompt"},
		{"completions", 500, 100, "500 100 "},
		{"chat", 970, 30, "970 30 "},
		{"chat", 620, 400, "1020 400 prompt_excludes_cached"},
	} {
		report := fmt.Sprintf(`{"usage":{"prompt_tokens":%d,"completion_tokens":1},"timings":{"cache_n":%d}}`, c.prompt, c.cached)
		r := connect(t, Config{API: c.api}, says(streamOf(tokens(1), events(finish, report, done)))).Do(t.Context(), asking(1, 1000))
		if got := fmt.Sprintf("%d %d %s", r.Usage.Prompt, r.Usage.Cached, r.UsageFault); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestWorkersAreNamedInEvents(t *testing.T) {
	const dynamo = `"id":"x","nvext":{"worker_id":{"prefill_worker_id":14976013801809282257,"prefill_dp_rank":1,"decode_worker_id":%s,"decode_dp_rank":1}}`
	const routersID = "cmpl-___prefill_addr_gpu_1:8000___decode_addr_gpu_2:8000_c57e"
	for members, want := range map[string]string{
		`"id":"cmpl-s:1:c:0"`:                       "",
		fmt.Sprintf(dynamo, "14976013801809282257"): "14976013801809282257 1 x",
		fmt.Sprintf(dynamo, "7"):                    "14976013801809282257 1 7 1 x",
		`"id":"` + routersID + `"`:                  "http://gpu_1:8000 http://gpu_2:8000 " + routersID,
	} {
		// The streams are cut, so that the names must come from token events, also once those have a pattern.
		c := connect(t, Config{}, says(streamOf(strings.Repeat(events(`{"choices":[{"text":"a"}],`+members+"}"), 3))))
		for range 2 {
			r := c.Do(t.Context(), inSession(9))
			got := fmt.Sprintln(r.Worker, stats.Or(r.Rank, -1), r.DecodeWorker, stats.Or(r.DecodeRank, -1), r.ResponseID)
			if got := strings.Join(strings.Fields(strings.ReplaceAll(got, " -1", "")), " "); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		}
	}
}

func TestARefusalIsHeardInMidUpload(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			fmt.Fprint(conn, answer(413, "too large"))
			<-t.Context().Done()
			conn.Close()
		}
	}()
	c, _ := New(Config{Endpoints: []string{listener.Addr().String()}, Timeout: time.Minute}, false)
	if r := c.Do(t.Context(), asking(1, 3_000_000)); r.Kind != metrics.KindHTTP || !strings.Contains(r.Message, "HTTP 413: too large") {
		t.Errorf("%s: %s", r.Kind, r.Message)
	}
}

func TestAnInputCountThatIncludesTheCacheIsToldByThePrompt(t *testing.T) {
	for _, input := range []int{200, 1000} {
		report := fmt.Sprintf(`{"type":"message_delta","delta":{"stop_reason":"max_tokens"},"usage":`+
			`{"input_tokens":%d,"cache_read_input_tokens":700,"cache_creation_input_tokens":100,"output_tokens":1}}`, input)
		c := connect(t, Config{API: "messages"}, says(streamOf(events(`{"type":"content_block_delta","delta":{"text":"a"}}`, report))))
		request := asking(1, 1)
		request.PromptTokens = 1000
		if r := c.Do(t.Context(), request); r.Usage.Prompt != 1000 || r.Usage.Cached != 700 {
			t.Errorf("input_tokens %d: %+v %s", input, r.Usage, r.Message)
		}
	}
}

func TestSGLangsResponsesHaveTheirLengthInEveryVersion(t *testing.T) {
	var takenOff atomic.Int64
	sglang := func(conn *net.TCPConn, request *http.Request, body []byte) bool {
		length := int64(fastjson.GetInt(body, "max_output_tokens")) - takenOff.Load()
		return says(streamOf(events(`{"type":"response.output_text.delta","delta":"a"}`,
			fmt.Sprintf(`{"type":"response.incomplete","response":{"status":"incomplete","usage":{"output_tokens":%d}}}`, length))))(conn, request, body)
	}
	for _, version := range []int64{2, 0} {
		takenOff.Store(version)
		c := connect(t, Config{Server: "sglang", API: "responses"}, sglang)
		if first, later := c.DoAndAdapt(t.Context(), asking(1, 1)), ask(c, 10); first.Tokens() != 1 || later.Tokens() != 10 || later.Status != metrics.StatusOK {
			t.Errorf("%d taken off: replies of %d and %d tokens. %s", version, first.Tokens(), later.Tokens(), later.Message)
		}
		takenOff.Store(2 - version)
		if r := ask(c, 10); r.Kind != metrics.KindLengthMismatch || !strings.Contains(r.Message, "Versions of SGLang") {
			t.Errorf("a worker of the other version gave %d tokens, and %q", r.Tokens(), r.Message)
		}
	}
}
