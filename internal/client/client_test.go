package client

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/metrics"
)

func TestOutcomes(t *testing.T) {
	const ok = metrics.ErrorKind("")
	for name, c := range map[string]struct {
		script  script
		server  string
		kind    metrics.ErrorKind
		message string
	}{
		"a whole stream":             {script: says(streamOf(tokens(10), events(finish, usage(10), done)))},
		"no [DONE]":                  {script: says(streamOf(tokens(10), events(finish, usage(10))))},
		"no usage":                   {script: says(streamOf(tokens(10), events(finish, done)))},
		"no finish reason":           {script: says(streamOf(tokens(10), events(usage(10), done)))},
		"no last blank line":         {script: says(streamOf(tokens(10), "data: "+finish))},
		"many tokens an event":       {script: says(streamOf(tokens(2), events(finish, usage(10), done, done)))},
		"tokens without text":        {script: says(streamOf(events(finish, usage(10), done)))},
		"cut after it finished":      {script: says(streamHeader + chunk(tokens(10)+events(finish, usage(10))))},
		"kept open after [DONE]":     {script: hangsAfter(streamHeader + chunk(tokens(10)+events(finish, done)))},
		"ended by closing":           {script: says("HTTP/1.0 200 OK\r\n\r\n" + tokens(10) + events(finish, done))},
		"short, where none is fixed": {script: says(streamOf(tokens(3), events(`{"choices":[{"finish_reason":"stop"}]}`, usage(3), done))), server: "openai"},
		"a ping with a date":         {script: says(streamOf(tokens(5), "event: ping\ndata: 2025-01-01 10:00\n\n", tokens(5), events(finish, done)))},
		"a named event of JSON":      {script: says(streamOf("event: chunk\n", tokens(10), events(finish, done)))},
		"an event of no kind":        {script: says(streamOf(tokens(5), events(`{"object":null}`), tokens(5), events(finish, done)))},
		"a usage of zeros":           {script: says(streamOf(tokens(10), events(finish, `{"usage":{"prompt_tokens":0,"completion_tokens":0}}`, done)))},
		"prompt ids in nested lists": {script: says(streamOf(events(`{"prompt_token_ids":[[1],[2]]}`), tokens(10), events(finish, done)))},

		"an error by name":        {says(streamOf(tokens(10), events(finish), "event: error\ndata: worker lost\n\n", events(done))), "", metrics.KindStreamError, "worker lost"},
		"an error named last":     {says(streamOf(tokens(3), `data: {"detail":"worker lost"}`+"\nevent:error\n\n")), "", metrics.KindStreamError, "worker lost"},
		"an error field":          {says(streamOf(tokens(3), `error: {"code":500,"message":"context full"}`+"\n\n", events(done))), "", metrics.KindStreamError, "context full"},
		"cancelled by the server": {says(streamOf(tokens(3), events(`{"choices":[{"finish_reason":"cancelled"}]}`, done))), "openai", metrics.KindStreamError, "cancelled"},
		"too many by the events":  {says(streamOf(tokens(30), events(finish, done))), "", metrics.KindLengthMismatch, "30 events"},
		"an error event":          {says(streamOf(tokens(3), events(`{"error":{"message":"engine died","code":500}}`, done))), "", metrics.KindStreamError, "engine died"},
		"an error string":         {says(streamOf(events(`{"error":"engine died"}`))), "", metrics.KindStreamError, "engine died"},
		"a flat error event":      {says(streamOf("event: error\n", events(`{"message":"overloaded","type":"x","code":529}`))), "", metrics.KindStreamError, "overloaded"},
		"an error after it all":   {says(streamOf(tokens(10), events(finish, `{"error":{"message":"late"}}`))), "", metrics.KindStreamError, "late"},
		"an abort":                {says(streamOf(tokens(3), events(`{"choices":[{"finish_reason":"abort"}]}`, done))), "", metrics.KindStreamError, "abort"},
		"only [DONE]":             {says(streamOf(events(done))), "", metrics.KindTruncated, "0 events of 10"},
		"only a finish reason":    {says(streamOf(events(finish, done))), "", metrics.KindProtocol, "without a token"},
		"an empty body":           {says(answer(200, "")), "", metrics.KindProtocol, "empty"},
		"a sign-in page":          {says(answer(200, "<html>\n\x1b[31mSign in</html>")), "", metrics.KindProtocol, "<html> [31mSign in"},
		"an event of no JSON":     {says(streamOf(tokens(1), events(`{"choices":[`), tokens(9))), "", metrics.KindProtocol, `not a JSON object: {"choices":[`},
		"no HTTP":                 {hangsAfter("SSH-2.0-OpenSSH\r\n\r\n"), "", metrics.KindProtocol, "not valid HTTP"},
		"a clean early end":       {says(streamOf(tokens(3))), "", metrics.KindTruncated, "3 events of 10"},
		"an early [DONE]":         {says(streamOf(tokens(3), events(usage(3), done))), "", metrics.KindTruncated, "3 of 10"},
		"cut within an event":     {says(streamHeader + chunk(tokens(3)+`data: {"choi`)), "", metrics.KindTruncated, "unexpected EOF"},
		"too few by the usage":    {says(streamOf(tokens(3), events(finish, usage(3), done))), "", metrics.KindLengthMismatch, "got 3"},
		"too many by the usage":   {says(streamOf(tokens(11), events(finish, usage(11), done))), "", metrics.KindLengthMismatch, "got 11"},
		"too few by the ids":      {says(streamOf(events(`{"choices":[{"text":"a long text","token_ids":[1,2]}]}`, finish, done))), "", metrics.KindLengthMismatch, "got 2"},
		"too few bytes":           {says(streamOf(tokens(3), events(finish, done))), "", metrics.KindLengthMismatch, "3 events"},
		"too many by the ids":     {says(streamOf(events(`{"choices":[{"text":"a","token_ids":[1,2,3,4,5,6,7,8,9,10,11]}]}`, finish, done))), "", metrics.KindLengthMismatch, "got 11"},
		"a broken named event":    {says(streamOf("event: delta\n", events(`{"a":`), tokens(10))), "", metrics.KindProtocol, "not a JSON object"},
		"a compressed stream":     {hangsAfter("HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n\x1f\x8b"), "", metrics.KindProtocol, "compressed (Content-Encoding: gzip)"},
		"a compressed error":      {says("HTTP/1.1 500 X\r\nContent-Encoding: br\r\n\r\n\x1f"), "", metrics.KindHTTP, "HTTP 500: a message compressed with br"},
		"an endless header":       {hangsAfter("HTTP/1.1 200 OK\r\n" + strings.Repeat("X-A: "+strings.Repeat("b", 999)+"\r\n", 600)), "", metrics.KindProtocol, "header is longer"},
		"an unknown route":        {says(answer(404, "Not Found")), "", metrics.KindHTTP, "went to /v1/completions"},
		"closed unanswered":       {says(""), "", metrics.KindConnect, "without an answer"},
		"a nested error":          {says(answer(400, `{"error":{"message":"too long","code":400}}`)), "", metrics.KindHTTP, "HTTP 400: too long"},
		"a flat error":            {says(answer(529, `{"object":"error","message":"busy","code":"x"}`)), "", metrics.KindHTTP, "HTTP 529: busy"},
		"a redirect":              {says("HTTP/1.1 307 X\r\nLocation: https://b/v1?t=1\r\n\r\nmoved"), "", metrics.KindHTTP, "HTTP 307: a redirect to https://b/v1 moved ["},
		"a reset": {func(conn *net.TCPConn, _ *http.Request, _ []byte) bool {
			fmt.Fprint(conn, streamHeader+chunk(tokens(3)))
			time.Sleep(100 * time.Millisecond) // a reset discards what is unsent
			return conn.SetLinger(0) != nil
		}, "", metrics.KindTruncated, "reset"},
		"a line without end": {func(conn *net.TCPConn, _ *http.Request, _ []byte) bool {
			_, err := fmt.Fprint(conn, streamHeader+chunk("data: "))
			for i := 0; err == nil && i < 1000; i++ {
				_, err = fmt.Fprint(conn, chunk(strings.Repeat("x", 64<<10)))
			}
			return false
		}, "", metrics.KindProtocol, "longer than the limit"},

		"TensorRT-LLM refuses": {says(answer(400, `{"object":"error","message":"[{'type': 'extra_forbidden', 'loc': ('body', 'return_token_ids')}]"}`)), "", metrics.KindHTTP, "use --server trtllm"},
		"Dynamo refuses":       {says(answer(400, "{\"message\":\"Unsupported parameter(s): `return_token_ids`\",\"code\":400}")), "", metrics.KindHTTP, "use --server dynamo"},
		"OpenAI refuses":       {says(answer(400, `{"error":{"message":"Unrecognized request arguments supplied: ignore_eos, min_tokens"}}`)), "", metrics.KindHTTP, "use --server openai"},
	} {
		t.Run(name, func(t *testing.T) {
			r := ask(connect(t, Config{Server: c.server}, c.script), 10)
			if r.Kind != c.kind || (r.Status == metrics.StatusOK) != (c.kind == ok) || !strings.Contains(r.Message, c.message) {
				t.Errorf("%s %s: %s; want %q with %q", r.Status, r.Kind, r.Message, c.kind, c.message)
			}
			if r.Finish.Before(r.Dispatch) || r.FirstToken.IsZero() != (r.Events == 0) {
				t.Errorf("times out of order: %+v", r)
			}
		})
	}
}

func TestEverySpellingOfAStreamReadsTheSame(t *testing.T) {
	plain := tokens(3) + events(finish, usage(3), done)
	for name, text := range map[string]string{
		"CRLF":         strings.ReplaceAll(plain, "\n", "\r\n"),
		"CR":           strings.ReplaceAll(plain, "\n", "\r"),
		"no space":     strings.ReplaceAll(plain, "data: ", "data:"),
		"last space":   strings.ReplaceAll(plain, "\n\n", " \n\n"),
		"other fields": strings.ReplaceAll(plain, "data: ", ": ping\n\nevent: message\nid: 1\nretry: 5\ndata: "),
		"two lines":    strings.ReplaceAll(plain, `"choices":`, "\"choices\":\ndata: "),
		"a BOM":        "\ufeff" + plain,
	} {
		for _, size := range []int{1, len(text)} {
			r := ask(connect(t, Config{API: "chat"}, func(conn *net.TCPConn, _ *http.Request, _ []byte) bool {
				fmt.Fprint(conn, streamHeader)
				for i := 0; i < len(text); i += size {
					fmt.Fprint(conn, chunk(text[i:i+size]))
				}
				return false
			}), 3)
			if r.Status != metrics.StatusOK || r.Events != 3 || string(r.Reply.Text) != "toktoktok" || r.Usage.Cached != 4 || r.FinishReason != "length" {
				t.Errorf("%s, %d bytes a write: %+v", name, size, r)
			}
		}
	}
}

func TestAnUncountedReplyThatStopsEarlyIsNotCreditedInFull(t *testing.T) {
	for reason, want := range map[string]int{"stop": 3, "length": -1} {
		r := ask(connect(t, Config{Server: "openai"}, says(streamOf(tokens(3), events(`{"choices":[{"finish_reason":"`+reason+`"}]}`, done)))), 100)
		if r.Status != metrics.StatusOK || r.Tokens() != want {
			t.Errorf("%s: %s with %d tokens, want %d", reason, r.Status, r.Tokens(), want)
		}
	}
}

func TestTheFirstTokenIsNotTheHeader(t *testing.T) {
	written := make(chan time.Time, 1)
	r := ask(connect(t, Config{}, func(conn *net.TCPConn, _ *http.Request, _ []byte) bool {
		fmt.Fprint(conn, streamHeader+chunk(events(`{"choices":[{"delta":{"role":"assistant"}}]}`)))
		time.Sleep(50 * time.Millisecond)
		written <- time.Now()
		fmt.Fprint(conn, chunk(tokens(1)+events(finish, done)))
		return false
	}), 1)
	if r.FirstToken.Before(<-written) {
		t.Errorf("the first token came %v after dispatch, before it was written", r.FirstToken.Sub(r.Dispatch))
	}
}

func TestFiveMegabytesOfPromptIDs(t *testing.T) {
	ids := "[" + strings.Repeat("12345,", 900_000) + "1]"
	c := connect(t, Config{}, says(streamOf(events(`{"choices":[{"text":"a","prompt_token_ids":`+ids+`,"token_ids":[9]}]}`, finish, done))))
	if r := c.Do(t.Context(), asking(1, 900_000)); r.Status != metrics.StatusOK || len(r.IDs) != 1 {
		t.Errorf("%s: %s", r.Status, r.Message)
	}
}

func TestSilenceIsATimeoutAndTheRunsEndACancel(t *testing.T) {
	for _, said := range []string{"", streamHeader, streamHeader + chunk(tokens(1)), streamHeader + "5"} {
		if r := ask(connect(t, Config{Timeout: 50 * time.Millisecond}, hangsAfter(said)), 10); r.Kind != metrics.KindTimeout {
			t.Errorf("silence after %q: %s %s", said, r.Kind, r.Message)
		}
		ctx, cancel := context.WithCancel(t.Context())
		c := connect(t, Config{}, func(conn *net.TCPConn, request *http.Request, body []byte) bool {
			time.AfterFunc(10*time.Millisecond, cancel)
			return hangsAfter(said)(conn, request, body)
		})
		if r := c.Do(ctx, asking(10, 1)); r.Status != metrics.StatusCancelled || r.Kind != "" {
			t.Errorf("a cancel after %q: %s %s", said, r.Status, r.Message)
		}
	}
}

// Like llama.cpp, the server closes a connection that it has offered to keep.
func TestClosedIdleConnectionsFailNoTurnAndRepeatNone(t *testing.T) {
	var served atomic.Int64
	c := connect(t, Config{}, func(conn *net.TCPConn, _ *http.Request, _ []byte) bool {
		served.Add(1)
		fmt.Fprint(conn, streamOf(tokens(1), events(finish, done)))
		return false
	})
	for range 300 {
		if r := ask(c, 1); r.Status != metrics.StatusOK || r.Reconnects > 1 {
			t.Fatalf("%s after %d reconnects: %s", r.Status, r.Reconnects, r.Message)
		}
	}
	if served.Load() != 300 {
		t.Errorf("300 requests were served %d times", served.Load())
	}
}

// The bodies add up to more than the budget, so some are rendered as they are sent.
func TestNothingCapsTheOpenRequests(t *testing.T) {
	const count = 1000
	prompt := "[" + strings.Repeat("12345,", 5000) + "12345]"
	var arrived, requests sync.WaitGroup
	arrived.Add(count)
	c := connect(t, Config{Timeout: time.Minute}, func(conn *net.TCPConn, _ *http.Request, body []byte) bool {
		arrived.Done()
		arrived.Wait()
		if strings.HasSuffix(string(body), `"prompt":`+prompt+"}") {
			fmt.Fprint(conn, streamOf(tokens(1), events(finish, done)))
		}
		return false
	})
	var prepared sync.WaitGroup
	prepared.Add(count)
	for range count {
		requests.Go(func() {
			request := asking(1, 5001)
			request.OnDispatch = func(time.Time) { prepared.Done(); prepared.Wait() }
			if r := c.Do(t.Context(), request); r.Status != metrics.StatusOK {
				t.Errorf("%s: %s", r.Kind, r.Message)
			}
		})
	}
	requests.Wait()
	if lent := c.bodies.lent.Load(); lent != 0 {
		t.Errorf("%d bytes of buffers were not given back", lent)
	}
}

func TestSecretsThatTheServerRepeatsAreHidden(t *testing.T) {
	address := serve(t, func(conn *net.TCPConn, request *http.Request, _ []byte) bool {
		_, password, _ := request.BasicAuth()
		echo := fmt.Sprint(request.Header, " ", password, " ", request.URL.RawQuery, " ", strings.TrimPrefix(request.Header.Get("X-Token"), "Token "))
		quoted, _ := json.Marshal([]string{echo})
		body := strings.Repeat("x", 800) + echo + string(quoted)
		fmt.Fprintf(conn, "HTTP/1.1 401 X\r\nX-Request-Id: %[1]s\r\nX-Routed-Instance: %[1]s\r\nContent-Length: %d\r\n\r\n%s", quoted, len(body), body)
		return false
	})
	for _, url := range []string{address, "http://user:SECRET%2Fword@" + address + "/v1?key=SECRETquery"} {
		config := Config{Endpoints: []string{url}, APIKey: `SECRET"<key>`, Headers: []string{"X-Token: Token SECRETheader"}}
		c, _ := New(config, false)
		r := ask(c, 1)
		_, err := Discover(t.Context(), config, 0)
		if all := fmt.Sprint(*r, err, c.Endpoints()); strings.Contains(all, "SEC") || strings.Contains(all, "dXNlcjp") || !strings.Contains(r.Worker, Hidden) {
			t.Errorf("a secret shows in %s", all)
		}
	}
}

func TestTLS(t *testing.T) {
	server := httptest.NewUnstartedServer(new(testenv.Perfect))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	for config, want := range map[*tls.Config]metrics.ErrorKind{{RootCAs: roots}: "", nil: metrics.KindConnect} {
		c, _ := New(Config{Endpoints: []string{server.URL}, TLS: config}, true)
		if r := ask(c, 5); r.Kind != want {
			t.Errorf("%s %s, want %q", r.Kind, r.Message, want)
		}
		c.Close()
	}
}

func TestAnswersCapturedFromLlamaCpp(t *testing.T) {
	for name, want := range map[string]string{
		"completions-stream.txt":        "ok  4 0",
		"completions-stream-cached.txt": "ok  4 103",
		"chat-stream.txt":               "ok  4 0",
		"chat-stream-invalid-utf8.txt":  "error stream_error 0 -1",
		"error-context-exceeded.txt":    "error http 0 -1",
		"error-token-out-of-vocab.txt":  "error http 0 -1",
	} {
		capture, err := os.ReadFile(testenv.Shared(t, "llama-captures/"+name))
		if err != nil {
			t.Fatal(err)
		}
		// The captures hold their bodies unchunked.
		r := ask(connect(t, Config{Server: "llamacpp"}, says(strings.Replace(string(capture), "Transfer-Encoding:", "X-Was:", 1))), 4)
		if got := fmt.Sprintf("%s %s %d %d", r.Status, r.Kind, r.Events, r.Usage.Cached); got != want {
			t.Errorf("%s: %s (%s), want %s", name, got, r.Message, want)
		}
	}
}

func TestBodiesByDialect(t *testing.T) {
	const common = `"stream":true,"stream_options":{"include_usage":true},"temperature":0,"max_tokens":3`
	for _, c := range []struct {
		config Config
		want   string
	}{
		{Config{Model: `a"b`}, `/v1/completions {"ignore_eos":true,"model":"a\"b","return_token_ids":true,` + common + `,"min_tokens":3,"prompt":[12345]}`},
		{Config{Server: "SGLang"}, `/v1/completions {"ignore_eos":true,"return_token_ids":true,` + common + `,"min_tokens":3,"prompt":[12345]}`},
		{Config{Server: "sglang", API: "chat"}, `/v1/chat/completions {"ignore_eos":true,` + common + `,"min_tokens":3,"messages":[{"role":"user","content":"Hi"}]}`},
		{Config{Server: "llamacpp"}, `/v1/completions {"ignore_eos":true,"logprobs":1,` + common + `,"min_tokens":3,"prompt":[12345]}`},
		{Config{Server: "trtllm"}, `/v1/completions {"detokenize":false,"ignore_eos":true,` + common + `,"min_tokens":3,"prompt":[12345]}`},
		{Config{Server: "openai"}, `/v1/completions {` + common + `,"prompt":[12345]}`},
		{
			Config{Server: "dynamo", ExtraBody: `{"nvext":{"priority":1},"min_tokens":null,"ignore_eos":false}`},
			`/v1/completions {"ignore_eos":false,"nvext":{"extra_fields":["worker_id","completion_token_ids"],"priority":1},` + common + `,"prompt":[12345]}`,
		},
	} {
		got := make(chan string, 1)
		ask(connect(t, c.config, func(_ *net.TCPConn, request *http.Request, body []byte) bool {
			got <- request.URL.Path + " " + string(body)
			return false
		}), 3)
		if body := <-got; body != c.want {
			t.Errorf("got  %s\nwant %s", body, c.want)
		}
	}
}

func TestDiscover(t *testing.T) {
	lists := func(models string) string {
		return serve(t, says(answer(200, `{"data":[`+models+`]}`)))
	}
	var asked atomic.Int64
	starting := serve(t, func(conn *net.TCPConn, _ *http.Request, _ []byte) bool {
		_, _ = io.WriteString(conn, answer([]int{503, 404}[min(1, asked.Add(1)-1)], "loading"))
		return false
	})
	var polled atomic.Int64
	awaitingWorkers := serve(t, func(conn *net.TCPConn, _ *http.Request, _ []byte) bool {
		_, _ = io.WriteString(conn, answer(200, []string{`{"data":[]}`, `{"data":[{"id":"m","owned_by":"nvidia"}]}`}[min(1, polled.Add(1)-1)]))
		return false
	})
	plain, untrusted := httptest.NewServer(http.NotFoundHandler()), httptest.NewUnstartedServer(http.NotFoundHandler())
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer plain.Close()
	defer untrusted.Close()
	if _, err := Discover(t.Context(), Config{Endpoints: []string{lists("")}}, 0); err != nil {
		t.Errorf("a list that stays empty: %v", err)
	}
	for _, c := range []struct {
		config Config
		want   string
	}{
		{Config{Endpoints: []string{lists(`{"id":"m","owned_by":"sglang","max_model_len":4096}`) + "/v1/"}}, "sglang m 4096 32000"},
		{Config{Endpoints: []string{lists(`{"id":"m","owned_by":"llamacpp","meta":{"n_ctx":512,"n_vocab":5000}}`)}}, "llamacpp m 512 5000"},
		{Config{Endpoints: []string{lists(`{"id":"m","owned_by":"nvidia","context_window":99,"meta":"odd"}`)}}, "dynamo m 99 32000"},
		{Config{Endpoints: []string{lists(`{"id":"a","max_model_len":1},{"id":"b","max_model_len":2}`)}, Model: "b", Server: "openai"}, "openai b 2 32000"},
		{Config{Endpoints: []string{lists(`{"id":"m","max_model_len":9}`), lists(`{"id":"m","max_model_len":8}`)}}, "vllm m 8 32000"},
		{Config{Endpoints: []string{lists(`{"id":"m"}`), lists(`{"id":"n"}`)}}, "name one with --model"},
		{Config{Endpoints: []string{lists(`{"id":"a","max_model_len":9},{"id":"lora","parent":"a","max_model_len":null}`)}, Model: "lora"}, "vllm lora 9 32000"},
		{Config{Endpoints: []string{lists(`{"id":"m","owned_by":"library"}`)}}, "openai m 0 32000"},
		{Config{Endpoints: []string{lists(`{"id":"m","owned_by":"openai","created":1677610602,"max_input_tokens":77}`)}}, "openai m 77 32000 1 note"},
		{Config{Endpoints: []string{lists(`{"id":"m","owned_by":"openai","created":1677610602}`)}, Server: "vllm"}, "vllm m 0 32000"},
		{Config{Endpoints: []string{lists(`{"id":"unknown"}`)}}, "vllm unknown 0 32000 1 note"},
		{Config{Endpoints: []string{starting}}, "vllm  0 32000"},
		{Config{Endpoints: []string{awaitingWorkers}}, "dynamo m 0 32000"},
		{Config{Endpoints: []string{"https://" + plain.Listener.Addr().String()}}, "check http:// against https://"},
		{Config{Endpoints: []string{untrusted.URL}}, "see --ca-cert and --insecure"},
		{Config{Endpoints: []string{serve(t, says(answer(401, strings.Repeat("long ", 999))))}}, "… [turnload: No key was sent: give --api-key, or set $TURNLOAD_API_KEY. $OPENAI_API_KEY goes only to OpenAI.]"},
		{Config{Endpoints: []string{serve(t, says(answer(401, "who?")))}, APIKey: "k", KeySource: "--api-key"}, "HTTP 401: who? [turnload: The server refused the key from --api-key.]"},
	} {
		found, err := Discover(t.Context(), c.config, time.Minute)
		got := fmt.Sprintf("%s %s %d %d", found.Config.Server, found.Config.Model, found.Config.MaxContext, found.Config.VocabSize)
		if len(found.Notes) > 0 {
			got += fmt.Sprint(" ", len(found.Notes), " note")
		}
		if err != nil {
			got = err.Error()
		}
		if !strings.HasSuffix(got, c.want) {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}
