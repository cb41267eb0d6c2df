package openai

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode"

	"pgregory.net/rapid"

	"github.com/turnload/turnload/internal/wire"
)

var goodRequests = map[string]wire.Request{
	`{"prompt":[0,12,4294967295]}`:                   {IDs: []uint32{0, 12, 4294967295}, Prompts: 1},
	"\ufeff {\r\n\t\"prompt\" : [ 1 ,\n2 ] }\n":      {IDs: []uint32{1, 2}, Prompts: 1},
	`{"prompt":[[1,2]]}`:                             {IDs: []uint32{1, 2}, Prompts: 1},
	`{"prompt":[[1], [2]]}`:                          {IDs: []uint32{1, 2}, Prompts: 2},
	`{"prompt":["a]", "b"]}`:                         {Text: []byte("a]b"), Prompts: 2},
	`{"\u0070rompt":"\"\u00e9\\"}`:                   {Text: []byte(`"é\`), Prompts: 1},
	`{"meta":{"prompt":[9]},"prompt":[1],"x":[{}]}`:  {IDs: []uint32{1}, Prompts: 1},
	`{"prompt":[9],"prompt":"a"}`:                    {Text: []byte("a"), Prompts: 1},
	`{"prompt":[1],"max_tokens":null,"stream":null}`: {IDs: []uint32{1}, Prompts: 1},
	`{"prompt":[1],"max_completion_tokens":5.0,"max_tokens":9,"min_tokens":2,"model":"m","stream":true,"ignore_eos":true,
	  "return_token_ids":true,"stream_options":{"include_usage":true},"kv_transfer_params":{"a": 1}}`: {
		IDs: []uint32{1}, Prompts: 1, MaxTokens: new(5), MinTokens: 2, Model: "m", Stream: true, IgnoreEOS: true,
		ReturnTokenIDs: true, IncludeUsage: true, KVTransfer: json.RawMessage(`{"a": 1}`),
	},
	`{"messages":[{"role":"system","content":"a\n"},
	  {"role":"user","content":[{"type":"text","text":"b"},{"type":"image_url"},{"type":"text","text":"c"}]},
	  {"role":"assistant","content":null,"tool_calls":[{"id":"1"}]}]}`: {
		Prompts: 1, Conversation: &wire.Conversation{System: []byte("a\n"), Messages: []wire.Message{
			{Role: wire.RoleUser, Text: []byte("bc")}, {Role: wire.RoleAssistant, Calls: []wire.ToolCall{{ID: "1"}}},
		}},
	},
}

var badRequests = map[string]string{
	``:                                  "ends too early",
	`[1]`:                               "expected { at byte 0",
	`{"prompt":[1,2`:                    "ends too early",
	`{"prompt":[1],}`:                   "a quoted name",
	`{"prompt":[1]} x`:                  "expected the end at byte 15",
	`{"prompt":[1],"a":}`:               "expected a value",
	`{"prompt":[1],"a":tru}`:            `"a" is not valid JSON`,
	`{"prompt":"a" "b"}`:                `"prompt" is not valid JSON`,
	`{}`:                                `"prompt" is missing`,
	`{"prompt":[]}`:                     `"prompt" is empty`,
	`{"prompt":null}`:                   "token ids",
	`{"prompt":[1,-2]}`:                 "token ids",
	`{"prompt":[1.5]}`:                  "token ids",
	`{"prompt":[01]}`:                   "token ids",
	`{"prompt":[1,]}`:                   "token ids",
	`{"prompt":[4294967296]}`:           "token ids",
	`{"prompt":[18446744073709551617]}`: "token ids",
	`{"prompt":[1],"stream":"yes"}`:     `"stream" must be true or false`,
	`{"prompt":[1],"max_tokens":1.5}`:   `"max_tokens" must be a whole number`,
	`{"prompt":[1],"kv_transfer_params":[1]}`: "must be an object",
	`{"messages":"hi"}`:                       "at least one message",
	`{"messages":[{"content":"a"}]}`:          `message 0: it needs a "role"`,
	`{"messages":[{"role":"u","content":1}]}`: "a string or a list of parts",
}

func parseEither(body string) (*wire.Request, error) {
	if strings.Contains(body, `"messages"`) {
		return Chat{}.ParseRequest([]byte(body))
	}
	return Completions{}.ParseRequest([]byte(body))
}

func exported(r *wire.Request) string {
	text, _ := json.Marshal(struct {
		*wire.Request
		Conversation string
	}{r, fmt.Sprintf("%+v", r.Conversation)})
	return string(text)
}

func TestParseRequest(t *testing.T) {
	for body, want := range goodRequests {
		got, err := parseEither(body)
		if err != nil {
			t.Errorf("%s: %v", body, err)
		} else if exported(got) != exported(&want) {
			t.Errorf("%s:\ngot  %+v\nwant %+v", body, *got, want)
		}
	}
	for body, want := range badRequests {
		if _, err := parseEither(body); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", body, err, want)
		}
	}
}

func TestDeeplyNestedRequestIsRefused(t *testing.T) {
	nest := strings.Repeat("[", 1<<20) + strings.Repeat("]", 1<<20)
	for _, start := range []string{`{"prompt":`, `{"messages":`, `{"prompt":[1],"other":`} {
		if _, err := parseEither(start + nest + "}"); err == nil {
			t.Errorf("%s[[[... was accepted", start)
		}
	}
}

func TestParseRequestReadsWhatJSONMarshalWrites(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ids := rapid.SliceOfN(rapid.Uint32(), 1, 50).Draw(t, "ids")
		awkward := rapid.StringOf(rapid.RuneFrom([]rune(`"\[]{},: aé`)))
		model := awkward.Draw(t, "model")
		indent := rapid.SampledFrom([]string{"", "\t"}).Draw(t, "indent")
		body, _ := json.MarshalIndent(map[string]any{
			"prompt": ids, "model": model, awkward.Draw(t, "name"): rapid.SliceOf(awkward).Draw(t, "value"),
		}, "", indent)
		if got, err := (Completions{}).ParseRequest(body); err != nil || !slices.Equal(got.IDs, ids) || got.Model != model {
			t.Fatalf("%s gave %+v, %v", body, got, err)
		}
	})
}

// FuzzParseRequest holds the parser to encoding/json: what it accepts is JSON,
// has the same ids, and means the same once it is rewritten.
func FuzzParseRequest(f *testing.F) {
	for body := range goodRequests {
		f.Add(body)
	}
	for body := range badRequests {
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		request, err := parseEither(body)
		if err != nil {
			return
		}
		var want, got map[string]json.RawMessage
		if err := json.Unmarshal([]byte(strings.TrimPrefix(body, "\ufeff")), &want); err != nil {
			if !strings.ContainsFunc(body, unicode.IsControl) { // see wire.Field.Parse
				t.Errorf("accepted, but %v", err)
			}
			return
		}
		var ids []uint32
		if request.Conversation == nil && json.Unmarshal(want["prompt"], &ids) == nil && !slices.Equal(ids, request.IDs) {
			t.Errorf("ids %v, want %v", request.IDs, ids)
		}
		rewritten := request.Rewrite(wire.Field{Name: "stream", Value: []byte("false")}, wire.Field{Name: "model"})
		want["stream"] = []byte("false")
		delete(want, "model")
		if err := json.Unmarshal(rewritten, &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("rewritten as %s, %v", rewritten, err)
		}
	})
}

func TestErrorBodyReadsBack(t *testing.T) {
	const message = "a \"quoted\"\n\nreason"
	if body := ErrorBody(400, message); wire.ErrorMessage(body) != message || bytes.Contains(body, []byte("\n")) {
		t.Errorf("got %s", body)
	}
}
