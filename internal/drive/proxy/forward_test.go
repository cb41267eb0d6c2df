package proxy

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/valyala/fasthttp"

	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/schema"
)

func TestOtherRoutesPassThroughWithTheirQuery(t *testing.T) {
	w := newWorker(t, answerWith(http.StatusTeapot, "theirs"))
	config := over(route.Unified, w)
	config.Workers[0].Path, config.Workers[0].Query = "/base", "key=k"
	for _, page := range []string{"/base/metrics", "/base/server_info", "/base/get_server_info"} {
		w.serve(page, http.NotFound)
	}
	p := start(t, config)
	for i, c := range [][4]string{
		{"POST", "/v1/messages/count_tokens?beta=true", "not even JSON", "/base/v1/messages/count_tokens?beta=true&key=k"},
		{"GET", "/v1/models/org%2Fname", "", "/base/v1/models/org%2Fname?key=k"},
		{"DELETE", "/v1/responses/r1", "", "/base/v1/responses/r1"},
		{"OPTIONS", "/v1/messages", "", "/base/v1/messages"},
		{"POST", "/v1/completions?api-version=1", `{"prompt":"hi"}`, "/base/v1/completions?api-version=1&key=k"},
	} {
		response, body := p.ask(c[0], c[1], c[2], "Anthropic-Version", "1")
		got := w.requests()[i]
		equal(t, "answer", fmt.Sprint(response.StatusCode, body), "418theirs")
		equal(t, "request", [3]string{got.line, got.body, got.header.Get("Anthropic-Version")}, [3]string{c[0] + " " + c[3], c[2], "1"})
	}
	response, _ := p.ask("HEAD", "/", "")
	equal(t, "status of a HEAD", response.StatusCode, http.StatusTeapot)
	equal(t, "rows", len(p.rows()), 1)
}

func TestEveryAPIIsRoutedByWhatTheModelSees(t *testing.T) {
	long := strings.Repeat("word ", 1000)
	// Each takes a tool's description, a mark that no model sees, and further messages.
	for path, body := range map[string]string{
		"/v1/chat/completions": `{"tools":[{"type":"function","function":{"name":"f","description":"%s"}}],"user":"%d",` +
			`"messages":[{"role":"user","content":"hi"}%s]}`,
		"/v1/messages": `{"tools":[{"name":"f","description":"%s","cache_control":{"ttl":"%dm"}}],"max_tokens":1,` +
			`"messages":[{"role":"user","content":"hi"}%s]}`,
		"/v1/responses": `{"tools":[{"type":"function","name":"f","description":"%s"}],"prompt_cache_key":"%d",` +
			`"input":[{"role":"user","content":"hi"}%s]}`,
	} {
		p := start(t, over(route.LMetric, newWorker(t, answerAtOnce), newWorker(t, answerAtOnce)))
		p.ask("POST", path, fmt.Sprintf(body, long, 1, ""))
		p.ask("POST", path, fmt.Sprintf(body, long, 2, `,{"role":"assistant","content":"a"},{"role":"user","content":"b"}`))
		p.ask("POST", path, fmt.Sprintf(body, "other "+long, 3, ""))
		got := ""
		for _, row := range p.rows() {
			got += fmt.Sprint(row.ChosenIndex, ":", row.CacheHit, " ")
		}
		equal(t, "workers and hits at "+path, got, "0:0 0:1024 1:0 ")
	}
}

func TestLoadFollowsTheStreamsOfMessagesAndResponses(t *testing.T) {
	event := func(kind, rest string) string {
		return fmt.Sprintf("event: %s\ndata: {\"type\":%[1]q%s}\n\n", kind, rest)
	}
	for _, c := range []struct {
		path, body string
		events     [3]string
	}{
		{"/v1/messages", `{"stream":true,"max_tokens":1,"messages":[{"role":"user","content":"hi"}]}`, [3]string{
			event("message_start", `,"message":{"content":[]}`),
			event("content_block_delta", `,"delta":{"type":"text_delta","text":"event: message_stop\n"}`),
			event("message_stop", ""),
		}},
		{"/v1/responses", `{"stream":true,"input":"hi"}`, [3]string{
			event("response.created", `,"response":{"output":[]}`),
			event("response.output_text.delta", `,"delta":"a"`),
			event("response.incomplete", `,"response":{}`),
		}},
	} {
		script, steps := stepped()
		p := start(t, over(route.Unified, newWorker(t, script)))
		response, err := p.send(t.Context(), "POST", c.path, c.body)
		if err != nil {
			t.Fatal(err)
		}
		for i, want := range []schema.Load{{NumRequests: 1, OngoingTokens: 3, PendingPrefillTokens: 3}, {NumRequests: 1, OngoingTokens: 3}, {}} {
			steps <- c.events[i]
			expect(t, response.Body, c.events[i])
			equal(t, "load after "+c.events[i], p.workers()[0].Load, want)
		}
		response.Body.Close()
		equal(t, "outcome", p.awaitRow().Outcome, schema.Finished)
	}
}

func TestCompressedRequestIsRoutedAndPassedAsItCame(t *testing.T) {
	packed := string(fasthttp.AppendZstdBytes(nil, []byte(completion(0, 600))))
	plain, prefill := newWorker(t, answerAtOnce), newWorker(t, answerPrefill)
	p := start(t, over(route.Unified, plain))
	p.post(packed, "Content-Encoding", "zstd")
	equal(t, "length", p.awaitRow().InputLength, 600)
	equal(t, "body", plain.requests()[0].header.Get("Content-Encoding")+plain.requests()[0].body, "zstd"+packed)
	response, _ := p.post("torn", "Content-Encoding", "zstd")
	equal(t, "status", response.StatusCode, http.StatusBadRequest)

	start(t, disaggregated(t, route.NIXL, []*testWorker{prefill}, plain)).post(packed, "Content-Encoding", "zstd")
	equal(t, "a rewritten body's encoding", prefill.requests()[0].header.Get("Content-Encoding"), "")
	contains(t, prefill.requests()[0].body, `{"prompt":[0,1,`)
}

func TestAgentsNameTheirSessions(t *testing.T) {
	for _, c := range []struct {
		header map[string]string
		user   string
		want   Session
	}{
		{map[string]string{"x-session-id": "c", "x-parent-session-id": "p"}, "", Session{"c", "p"}},
		{map[string]string{"session-id": "root", "thread-id": "c", "x-codex-parent-thread-id": "p"}, "", Session{"c", "p"}},
		{map[string]string{"session_id": "pi"}, "", Session{ID: "pi"}},
		{map[string]string{"x-claude-code-session-id": "s"}, "user_1_account__session_other", Session{ID: "s"}},
		{map[string]string{"x-claude-code-session-id": "s", "x-claude-code-agent-id": "a"}, "", Session{"s/a", "s"}},
		{map[string]string{"x-claude-code-session-id": "s", "x-claude-code-agent-id": "b", "x-claude-code-parent-agent-id": "a"}, "", Session{"s/b", "s/a"}},
		{nil, "user_1_account__session_s", Session{ID: "s"}},
		{nil, `{"device_id":"d","session_id":"s"}`, Session{ID: "s"}},
		{nil, "alice", Session{}},
	} {
		got := sessionOf(func(name string) string { return c.header[strings.ToLower(name)] }).OrUser(c.user)
		equal(t, fmt.Sprint("session of ", c.header, c.user), got, c.want)
	}
	p := start(t, over(route.Sticky, newWorker(t, answerAtOnce)))
	p.post(completion(0, 10), "session_id", "pi")
	equal(t, "the row's session", *p.awaitRow().SessionID, "pi")
}
