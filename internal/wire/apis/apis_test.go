package apis

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"pgregory.net/rapid"

	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/sse"
)

func describe(c *wire.Conversation) string {
	text := fmt.Sprintf("%v %q\n", c.Tools, c.System)
	for _, m := range c.Messages {
		text += fmt.Sprintf("%s %q %q %q %q\n", m.Role, m.Reasoning, m.Content(), m.Calls, m.CallID)
	}
	return text
}

func drawConversation(t *rapid.T) *wire.Conversation {
	text := func(least int) []byte {
		return []byte(rapid.StringOfN(rapid.RuneFrom([]rune("a \"\\\n<é")), least, 9, -1).Draw(t, "text"))
	}
	c := &wire.Conversation{System: text(0), Messages: []wire.Message{{Role: wire.RoleUser, Filler: slices.Values([][]byte{[]byte("a"), []byte(" b")})}}}
	for range rapid.IntRange(0, 2).Draw(t, "tools") {
		c.Tools = append(c.Tools, wire.Tool{Name: string(text(1)), Description: text(0), Schema: []byte(`{"type":"object"}`)})
	}
	for range rapid.IntRange(0, 3).Draw(t, "turns") {
		reply := wire.Message{Role: wire.RoleAssistant, Reasoning: text(0), Text: text(0)}
		var results []wire.Message
		for range rapid.IntRange(0, 2).Draw(t, "calls") {
			call := wire.ToolCall{ID: string(text(1)), Name: "read", Arguments: []byte(`{"path":"a"}`)}
			reply.Calls = append(reply.Calls, call)
			results = append(results, wire.Message{Role: wire.RoleTool, Text: text(1), CallID: call.ID})
		}
		if results == nil {
			results = []wire.Message{{Role: wire.RoleUser, Text: text(1)}}
		}
		c.Messages = append(append(c.Messages, reply), results...)
	}
	return c
}

func TestAConversationReadsBackInEveryAPI(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := drawConversation(t)
		for _, api := range All()[1:] {
			writer, _ := wire.NewBodyWriter(api, wire.BodyOptions{Server: wire.VLLM, Model: "m"})
			var body bytes.Buffer
			if err := writer.Write(&body, wire.Body{Prompt: wire.Prompt{Conversation: want}, MaxTokens: 7}); err != nil || !json.Valid(body.Bytes()) {
				t.Fatalf("%s: %v", &body, err)
			}
			got, err := api.ParseRequest(body.Bytes())
			if err != nil || describe(got.Conversation) != describe(want) || *got.MaxTokens != 7 || !got.Stream || got.Model != "m" {
				t.Fatalf("%s\nread as %+v, %v", &body, got, err)
			}
		}
	})
}

// fold returns all that a client would take from an answer, streamed or whole.
func fold(t *testing.T, api wire.API, answer []byte) string {
	var decoder wire.Decoder
	var e wire.Event
	var reply wire.ReplyBuilder
	var ending string
	usage := wire.NoUsage()
	if answer[0] == '{' {
		answer = slices.Concat([]byte("data: "), answer, []byte("\n\n"))
	}
	for splitter := (sse.Splitter{Limit: 1 << 20}); len(answer) > 0; {
		var data []byte
		data, answer, _ = splitter.Next(answer)
		if err := decoder.Decode(api, data, &e); err != nil || (len(data) > 0 && !e.Done && !json.Valid(data)) {
			t.Fatalf("%s: %s is no JSON", api.Name(), data)
		}
		reply.Add(&e)
		usage.Update(e.Usage)
		ending += e.FinishReason + e.Error
	}
	m := reply.Message()
	for _, call := range m.Calls {
		m.Text = fmt.Appendf(m.Text, " %s%s", call.Name, call.Arguments)
	}
	return fmt.Sprintf("%s|%s|%s|%d %d %d", m.Reasoning, m.Text, ending, usage.Prompt, usage.Cached, usage.Completion)
}

func TestAReplyReadsBackInEveryAPI(t *testing.T) {
	usage := wire.Usage{Prompt: 100, Cached: 64, Completion: 2}
	for _, api := range All() {
		writer := func(stream bool) wire.ReplyWriter {
			return api.NewReplyWriter(wire.ReplyOptions{Request: &wire.Request{Stream: stream, IncludeUsage: true}, ID: `a"b`, Model: "m"})
		}
		for _, reason := range []string{wire.FinishLength, wire.FinishStop} {
			w := writer(true)
			stream := w.AppendEvents(nil, &wire.Output{Text: []byte("a\n"), Usage: usage})
			stream = w.AppendEvents(stream, &wire.Output{Text: []byte("é"), FinishReason: reason, Usage: usage})
			whole := writer(false).Whole(&wire.Output{Text: []byte("a\né"), FinishReason: reason, Usage: usage})
			for _, answer := range [][]byte{stream, whole} {
				if got := fold(t, api, answer); got != "|a\né|"+reason+"|100 64 2" {
					t.Errorf("%s\nread as %q", answer, got)
				}
			}
		}
		if got := fold(t, api, writer(true).AppendError(nil, 500, `"lost"`)); got != `||"lost"|-1 -1 -1` || wire.ErrorMessage(api.ErrorBody(400, "no")) != "no" {
			t.Errorf("%s: an error read as %q", api.Name(), got)
		}
	}
}

func TestReasoningAndCallsReadBackAsWhatTheyAre(t *testing.T) {
	call := func(arguments string) *wire.ToolCall {
		return &wire.ToolCall{ID: "c", Name: "read", Arguments: []byte(arguments)}
	}
	for _, api := range All()[1:] {
		w := api.NewReplyWriter(wire.ReplyOptions{Request: &wire.Request{Stream: true, IncludeUsage: true}})
		usage := wire.Usage{Prompt: 9, Completion: 5}
		var stream []byte
		for _, out := range []wire.Output{
			{Reasoning: []byte("h")}, {Reasoning: []byte("m")}, {Text: []byte("so")},
			{Call: call(`{"a"`)}, {Call: call(":1}"), FinishReason: wire.FinishLength, Usage: usage},
		} {
			stream = w.AppendEvents(stream, &out)
		}
		whole := api.NewReplyWriter(wire.ReplyOptions{Request: new(wire.Request)}).Whole(&wire.Output{
			Reasoning: []byte("hm"), Text: []byte("so"), Call: call(`{"a":1}`), FinishReason: wire.FinishLength, Usage: usage,
		})
		for _, answer := range [][]byte{stream, whole} {
			if got := fold(t, api, answer); got != `hm|so read{"a":1}|length|9 0 5` {
				t.Errorf("%s\nread as %q", answer, got)
			}
		}
	}
}

func TestAnswersCapturedFromVLLM(t *testing.T) {
	const call = `|Let me look. read_file{"path": "main.go"}|`
	for name, want := range map[string]string{
		"messages-cached":  "| unt second hel them|length|79 64 4",
		"responses-cached": "| unt second hel them|length|83 80 4",
		"chat-tool":        call + "tool_calls|68 0 30",
		"messages-tool":    call + "tool_calls|68 64 30",
		"responses-tool":   call + "stop|68 64 30",
	} {
		capture, err := os.ReadFile(testenv.Shared(t, "engines/captures/vllm/"+name+".txt"))
		if err != nil {
			t.Fatal(err)
		}
		api, _ := Named(strings.Split(name, "-")[0])
		if got := fold(t, api, capture); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestUsageIsTheSameHoweverItIsSpelled(t *testing.T) {
	const start = `data: {"type":"message_start","message":{"usage":{"input_tokens":10,"cache_read_input_tokens":80,"cache_creation_input_tokens":%d,"output_tokens":1}}}` + "\n\n"
	const delta = `data: {"type":"message_delta","usage":{%s"output_tokens":5}}` + "\n\n"
	for _, c := range []struct{ api, answer string }{
		{"chat", `{"usage":{"prompt_tokens":90,"completion_tokens":5,"prompt_cache_hit_tokens":80,"prompt_tokens_details":null}}`},
		{"chat", `{"usage":{"prompt_tokens":90,"completion_tokens":5,"cached_tokens":80}}`},
		{"messages", fmt.Sprintf(start+delta, 0, "")},
		{"messages", fmt.Sprintf(start+delta, 0, `"input_tokens":10,`)},
		{"messages", fmt.Sprintf(start+delta, 0, `"input_tokens":0,"cache_read_input_tokens":0,`)},
		{"messages", fmt.Sprintf(start+delta, 0, `"input_tokens":3,"cache_creation_input_tokens":7,"cache_read_input_tokens":80,`)},
	} {
		api, _ := Named(c.api)
		if got := fold(t, api, []byte(c.answer)); got != "|||90 80 5" {
			t.Errorf("%s read as %q", c.answer, got)
		}
	}
}

func TestReasoningIsNoLongerThanTheReply(t *testing.T) {
	var event wire.Event
	err := new(wire.Decoder).Parse(ForRoute("/v1/chat/completions"), []byte(`{"usage":{"completion_tokens":64,"reasoning_tokens":71}}`), &event)
	if err != nil || event.Usage.Reasoning != 64 {
		t.Errorf("got %+v, %v", event.Usage, err)
	}
}

func TestWhatChangesInEveryRequestIsLeftOut(t *testing.T) {
	const body = `{"messages":[{"role":"user","content":[{"type":"text","text":"hi","cache_control":{"ttl":"%[1]s"}}]},
		{"role":"system","content":[{"type":"text","text":"x-anthropic-billing-header: %[1]s"}]}],
		"system":[{"type":"text","text":"x-anthropic-billing-header: %[1]s"},{"type":"text","text":"be brief"}],"metadata":{"user_id":"u"}}`
	got, err := ForRoute("/v1/messages").ParseRequest(fmt.Appendf(nil, body, "5m"))
	want := &wire.Conversation{System: []byte("be brief"), Messages: []wire.Message{{Role: wire.RoleUser, Text: []byte("hi")}}}
	if err != nil || describe(got.Conversation) != describe(want) || got.UserID != "u" {
		t.Errorf("got %+v, %v", got, err)
	}
}

// In a tool loop an agent only appends, whatever else it changes in its requests.
func TestCapturedToolLoopsExtendEarlierRequests(t *testing.T) {
	for _, name := range []string{"codex-responses", "opencode-chat", "pi-chat", "pi-messages"} {
		file, err := os.Open(testenv.Shared(t, "agents/wire/"+name+".jsonl.zst"))
		if err != nil {
			t.Fatal(err)
		}
		defer file.Close()
		text, _ := zstd.NewReader(file)
		defer text.Close()
		ends, loops := make(map[uint64]bool), 0
		for rows := json.NewDecoder(text); rows.More(); {
			var row struct {
				Path string
				Body json.RawMessage
			}
			if err := rows.Decode(&row); err != nil {
				t.Fatal(err)
			}
			api := ForRoute(strings.Split(row.Path, "?")[0])
			if api == nil {
				continue
			}
			request, err := api.ParseRequest(row.Body)
			if err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			chain := wire.Template{}.Chain(0, request.Conversation.Chunks())
			last := chain[len(chain)-1]
			if last.Kind == wire.PartResult {
				loops++
				if !slices.ContainsFunc(chain, func(chunk wire.Chunk) bool { return ends[chunk.Hash] }) {
					t.Errorf("%s: tool loop %d extends no request", name, loops)
				}
			}
			ends[last.Hash] = true
		}
		if loops < 5 {
			t.Errorf("%s: only %d requests end in a tool result", name, loops)
		}
	}
}

func TestMessagesCountsEachTokenOfThePromptOnce(t *testing.T) {
	const (
		cache  = `"cache_creation_input_tokens":17,"cache_read_input_tokens":80`
		bare   = `"input_tokens":3`
		split  = bare + "," + cache
		summed = `"input_tokens":100,` + cache
		output = `"output_tokens":5`
		twice  = `"input_tokens":9,"cache_creation_input_tokens":20,"cache_read_input_tokens":177,` + output
		passes = twice + `,"iterations":[{"type":"advisor_message","input_tokens":700},{"type":"message",` + split + `},{"type":"message","input_tokens":6}]`
	)
	api := ForRoute("/v1/messages")
	for name, usage := range map[string][3]string{
		"only in message_stop":             {bare, output, split + "," + output},
		"a placeholder in message_stop":    {split, output, split + `,"output_tokens":0`},
		"the input again in message_stop":  {bare, split + "," + output, bare},
		"the input again, with zeros":      {split, bare + `,"cache_read_input_tokens":0,` + output, ""},
		"the cache's counts alone":         {bare, cache + "," + output, bare},
		"an input that includes the cache": {bare, summed + "," + output, ""},
		"the same after a whole report":    {split, summed + "," + output, summed},
		"the whole prompt first":           {`"input_tokens":100`, split + "," + output, ""},
		"iterations":                       {"", passes, ""},
		"a search by the server":           {split, twice + `,"server_tool_use":{"web_search_requests":1}`, ""},
		"no search":                        {bare, split + "," + output + `,"server_tool_use":{"web_search_requests":0}`, ""},
	} {
		stream := fmt.Appendf(nil, "data: {\"type\":\"message_start\",\"message\":{\"usage\":{%s}}}\n\n"+
			"data: {\"type\":\"message_delta\",\"usage\":{%s}}\n\ndata: {\"type\":\"message_stop\",\"usage\":{%s}}\n\n", usage[0], usage[1], usage[2])
		if got := fold(t, api, stream); got != "|||100 80 5" {
			t.Errorf("%s: read as %q", name, got)
		}
	}
	if got := fold(t, api, []byte(`{"type":"message","usage":{`+passes+`}}`)); got != "|||100 80 5" {
		t.Errorf("iterations of a whole answer: read as %q", got)
	}
}
