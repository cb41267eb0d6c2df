package sim

import (
	"net/http"
	"strings"
	"testing"

	"github.com/valyala/fastjson"
)

func post(t *testing.T, url, body string) (status int, answer *fastjson.Value) {
	t.Helper()
	response, err := http.Post(url, "application/json", strings.NewReader(body))
	text := read(t, response, err)
	return response.StatusCode, fastjson.MustParse(text)
}

func TestTokenizeAndRenderGiveTheIDsThatAreServed(t *testing.T) {
	urls, _ := start(t, testConfig())
	const (
		turns = `[{"role":"user","content":"read a file"},{"role":"assistant","content":"t1234"},{"role":"user","content":"go on"}]`
		tools = `"tools":[{"type":"function","function":{"name":"read","description":"reads a file"}}]`
	)
	// at returns the JSON at a path in an answer.
	at := func(route, body string, path ...string) string {
		t.Helper()
		status, answer := post(t, urls[0]+route, body)
		if status != http.StatusOK || len(answer.GetArray(path...)) == 0 {
			t.Fatalf("%s gave %d %s, with no ids at %v", route, status, answer, path)
		}
		return answer.Get(path...).String()
	}
	text, chat := `{"prompt":"one two t1234","return_token_ids":true}`, `{"messages":`+turns+`,"return_token_ids":true}`
	withTools := `{"messages":` + turns + `,` + tools + `,"return_token_ids":true}`
	servedText := at("/v1/completions", text, "choices", "0", "prompt_token_ids")
	servedChat := at("/v1/chat/completions", chat, "prompt_token_ids")
	servedTools := at("/v1/chat/completions", withTools, "prompt_token_ids")
	for i, test := range []struct{ got, want string }{
		{at("/tokenize", text, "tokens"), servedText},
		{at("/tokenize", chat, "tokens"), servedChat},
		{at("/tokenize", withTools, "tokens"), servedTools},
		{at("/v1/completions/render", text, "0", "token_ids"), servedText},
		{at("/v1/completions/render", `{"prompt":[7,8]}`, "0", "token_ids"), "[7,8]"},
		{at("/v1/chat/completions/render", withTools, "token_ids"), servedTools},
		{at("/v1/messages/render", `{"max_tokens":1,"messages":`+turns+`}`, "token_ids"), servedChat},
		{at("/v1/responses/render", `{"input":`+turns+`}`, "token_ids"), servedChat},
	} {
		if test.got != test.want {
			t.Errorf("case %d: got %s, but the request is served with %s", i, test.got, test.want)
		}
	}
	if served := metric(t, urls[0], "request_success_total"); served != 3 {
		t.Errorf("the engine served %v requests, want only the 3 that asked for a reply", served)
	}
}

func TestTokenizeAndRenderAtTheEdges(t *testing.T) {
	urls, _ := start(t, testConfig())
	long := `{"prompt":"` + strings.Repeat("a ", 5000) + `"}`
	for _, test := range []struct {
		route, body string
		status      int
		want        string
	}{
		{"/tokenize", long, 200, `"count":5000,"max_model_len":4096`},
		{"/tokenize", `{"prompt":" "}`, 200, `"tokens":[]`},
		{"/tokenize", `{"prompt":[1]}`, 400, "must be a string"},
		{"/tokenize", `{"prompt":["a","b"]}`, 400, "must be a string"},
		{"/tokenize", `{}`, 400, "is missing"},
		{"/v1/completions/render", long, 400, "maximum context length is 4096"},
		{"/v1/responses/render", `{"input":"a","previous_response_id":"r"}`, 404, "no response is stored"},
		{"/render", `{"prompt":"a"}`, 404, "no route"},
	} {
		if status, answer := post(t, urls[0]+test.route, test.body); status != test.status || !strings.Contains(answer.String(), test.want) {
			t.Errorf("%s %.60s: got %d %.200s, want %d %s", test.route, test.body, status, answer, test.status, test.want)
		}
	}
}
