package sim

import (
	"bytes"
	"net/http"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/anthropic"
	"github.com/turnload/turnload/internal/wire/apis"
	"github.com/turnload/turnload/internal/wire/openai"
)

// converse sends a conversation as the client does, streamed and for 100 tokens.
func converse(t *testing.T, url string, api wire.API, c *wire.Conversation) (reply wire.Message, usage wire.Usage) {
	t.Helper()
	writer, err := wire.NewBodyWriter(api, wire.BodyOptions{Server: wire.ServerOfOwner("vllm")})
	var request bytes.Buffer
	if err == nil {
		err = writer.Write(&request, wire.Body{Prompt: wire.Prompt{Conversation: c}, MaxTokens: 100})
	}
	if err != nil {
		t.Fatal(err)
	}
	response, err := http.Post(url+api.Route(), "application/json", &request)
	var builder wire.ReplyBuilder
	usage = wire.NoUsage()
	for line := range strings.Lines(read(t, response, err)) {
		if data, ok := strings.CutPrefix(line, "data: "); ok {
			var event wire.Event
			if err := new(wire.Decoder).Decode(api, []byte(strings.TrimSpace(data)), &event); err != nil || event.Error != "" {
				t.Fatalf("%v: %s", err, data)
			}
			builder.Add(&event)
			usage.Update(event.Usage)
		}
	}
	return builder.Message(), usage
}

func TestReasoningAndCallsHitTheCacheUntilTheTemplateDropsThem(t *testing.T) {
	for _, api := range apis.All()[1:] {
		for keep, wantCached := range map[bool]int{false: 32, true: 240} {
			config := testConfig()
			config.Simulator.Replies = worker.Replies{ReasoningShare: 0.5, ToolCallTokens: 10, Template: worker.Template{KeepReasoning: keep}}
			urls, _ := start(t, config)
			c := &wire.Conversation{
				Tools:    []wire.Tool{{Name: "read", Description: []byte("reads a file"), Schema: []byte(`{"type": "object"}`)}},
				System:   []byte("be brief"),
				Messages: []wire.Message{{Role: wire.RoleUser, Text: bytes.Repeat([]byte("word "), 24)}},
			}
			// The tools and the system prompt are 3+6+2 tokens, the message 3+24, and the reply's opening 2.
			reply, usage := converse(t, urls[0], api, c)
			if usage.Prompt != 40 || len(bytes.Fields(reply.Reasoning)) != 45 || len(bytes.Fields(reply.Text)) != 45 || len(reply.Calls) != 1 || reply.Calls[0].Name != "read" {
				t.Fatalf("%s: got %+v and %+v, want 45 words of reasoning, 45 of text, and a call of read", api.Name(), usage, reply)
			}
			c.Messages = append(c.Messages, reply, wire.Message{Role: wire.RoleTool, CallID: reply.Calls[0].ID, Text: []byte("done")})
			reply, usage = converse(t, urls[0], api, c)
			if usage.Prompt != 147 || usage.Cached != 128 {
				t.Errorf("%s: after a tool's result the usage is %+v, want 128 of 147 cached", api.Name(), usage)
			}
			c.Messages = append(c.Messages, reply, wire.Message{Role: wire.RoleTool, CallID: reply.Calls[0].ID, Text: []byte("done")},
				wire.Message{Role: wire.RoleUser, Text: []byte("go on")})
			if _, usage = converse(t, urls[0], api, c); usage.Cached != wantCached {
				t.Errorf("%s, keeping reasoning %v: after a user's message the usage is %+v, want %d cached", api.Name(), keep, usage, wantCached)
			}
		}
	}
}

func TestOnlyMessagesCannotForceAReplysLength(t *testing.T) {
	config := testConfig()
	config.Simulator.Replies.StopAfter = 30
	urls, _ := start(t, config)
	const hi, tool = `[{"role":"user","content":"hi"}]`, `[{"type":"function","function":{"name":"f"}}]`
	for _, test := range []struct {
		route, body string
		status      int
		want        string
	}{
		{openai.RouteChat, `{"messages":` + hi + `}`, 200, `"completion_tokens":30`},
		{openai.RouteChat, `{"messages":` + hi + `,"max_tokens":50,"min_tokens":40}`, 200, `"finish_reason":"stop"}],"usage":{"prompt_tokens":6,"total_tokens":46`},
		{openai.RouteChat, `{"messages":` + hi + `,"max_tokens":50,"ignore_eos":true}`, 200, `"completion_tokens":50`},
		{openai.RouteChat, `{"messages":` + hi + `,"tools":` + tool + `}`, 200, `"finish_reason":"stop"`},
		{openai.RouteChat, `{"messages":` + hi + `,"tools":` + tool + `,"tool_choice":"required"}`, 200, `"finish_reason":"tool_calls"`},
		{openai.RouteResponses, `{"input":"hi","max_output_tokens":50,"ignore_eos":true}`, 200, `"output_tokens":50`},
		{openai.RouteResponses, `{"input":"hi","previous_response_id":null}`, 200, `"status":"completed"`},
		{openai.RouteResponses, `{"input":"hi","previous_response_id":"resp_x"}`, 404, "resp_x"},
		{anthropic.RouteMessages, `{"messages":` + hi + `,"max_tokens":50,"ignore_eos":true,"min_tokens":50}`, 200, `"output_tokens":30`},
		{anthropic.RouteMessages, `{"messages":` + hi + `}`, 400, `"invalid_request_error","message":"max_tokens is required`},
		{routeCountTokens, `{"messages":` + hi + `}`, 200, `{"input_tokens":6}`},
	} {
		response, err := http.Post(urls[0]+test.route, "application/json", strings.NewReader(test.body))
		if got := read(t, response, err); response.StatusCode != test.status || !strings.Contains(got, test.want) {
			t.Errorf("%s %s: got %d %s, want %d %s", test.route, test.body, response.StatusCode, got, test.status, test.want)
		}
	}
}
