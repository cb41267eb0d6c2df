package trace

import (
	"encoding/json"
	"fmt"
	"maps"
	"runtime"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/turnload/turnload/internal/workload"
)

// fields are the members of a JSON object.
type fields map[string]any

func toJSON(value any) string {
	text, _ := json.Marshal(value) // the tests' values all marshal
	return string(text)
}

// with returns a copy of f in which others are set.
func (f fields) with(others fields) fields {
	f = maps.Clone(f)
	maps.Copy(f, others)
	return f
}

// spendRow returns a LiteLLM row that starts at a second and takes one.
func spendRow(second float64, input, output int, changes fields) string {
	return toJSON(fields{
		"request_id": fmt.Sprint("id", second), "call_type": "acompletion", "model": "m", "session_id": "s",
		"startTime": 1.8e9 + second, "endTime": 1.8e9 + second + 1, "prompt_tokens": input, "completion_tokens": output,
	}.with(changes)) + "\n"
}

// A logCase is a log, the lengths of the requests that it holds, and a note that it must give.
type logCase struct{ log, lengths, note string }

func lengths(w *workload.Trace) string {
	var all []string
	for _, r := range w.InTimeOrder() {
		all = append(all, fmt.Sprintf("%d+%d", r.Input, r.Output))
	}
	return strings.Join(all, " ")
}

func checkLogCases(t *testing.T, cases map[string]logCase) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			w := mustParse(t, c.log, Options{})
			if got := lengths(w); got != c.lengths {
				t.Errorf("got the requests %s, want %s; the notes are %q", got, c.lengths, w.Notes)
			}
			requireNote(t, w, c.note)
		})
	}
}

func requireHits(t *testing.T, w *workload.Trace, want int64) {
	t.Helper()
	if got := idealHits(w); got != want {
		t.Errorf("got %d hits, want %d; the notes are %q", got, want, w.Notes)
	}
}

func TestLiteLLMCountsEachRequestOnce(t *testing.T) {
	first, second := spendRow(0, 640, 8, nil), spendRow(5, 700, 9, nil)
	translated := func(second float64, id string) string {
		return spendRow(second, 640, 8, fields{"request_id": id, "call_type": "aresponses", "session_id": id})
	}
	asks := func(kind string, bytes int) fields {
		return fields{"call_type": kind, "messages": []fields{{"role": "user", "content": strings.Repeat("x", bytes)}}}
	}
	sameID, noID := fields{"request_id": "same"}, fields{"request_id": nil}
	checkLogCases(t, map[string]logCase{
		"exported twice":       {first + second + first + second, "640+8 700+9", "count once: 2"},
		"and as a payload":     {first + strings.Replace(spendRow(0.0004, 640, 8, fields{"request_id": "id0"}), "request_id", "id", 1), "640+8", "count once: 1"},
		"under two APIs":       {translated(0, "a") + spendRow(0.02, 640, 8, nil), "640+8", "count once: 1"},
		"twins under two APIs": {translated(0, "a") + translated(0, "b") + first + spendRow(0.01, 640, 8, nil), "640+8 640+8", "count once: 2"},
		"another user's":       {spendRow(0, 640, 8, fields{"call_type": "aresponses", "request_id": "a", "api_key": "k"}) + first, "640+8 640+8", ""},
		"twins":                {first + spendRow(0, 640, 8, sameID), "640+8 640+8", ""},
		"twins without ids":    {spendRow(0, 640, 8, noID) + spendRow(0, 640, 8, noID), "640+8 640+8", ""},
		"one id for all":       {spendRow(0, 640, 8, sameID) + spendRow(0.1, 640, 8, sameID) + spendRow(0.1, 641, 8, sameID), "640+8 640+8 641+8", ""},
		"one id for all, and whole seconds": {
			spendRow(0, 640, 8, sameID) + spendRow(0, 640, 8, sameID) + spendRow(1, 640, 8, sameID), "640+8 640+8 640+8", "",
		},
		"one id under two keys": {spendRow(0, 640, 8, fields{"api_key": "a"}) + spendRow(0, 640, 8, fields{"api_key": "b"}), "640+8 640+8", ""},
		"two APIs, and no counts": {
			spendRow(0, 0, 0, asks("acompletion", 400)) + spendRow(0.1, 0, 0, asks("anthropic_messages", 800)), "100+0 200+0", "",
		},
		"twins with one id": {spendRow(0, 640, 8, fields{"litellm_call_id": "a"}) + spendRow(0, 640, 8, fields{"litellm_call_id": "b"}),
			"640+8 640+8", ""},
	})

	overlapping := map[string]string{"a.jsonl": spendRow(0, 640, 8, noID) + second, "b.jsonl": second + spendRow(0, 640, 8, noID) + spendRow(9, 800, 1, nil)}
	if got := lengths(workload.Reveal(mustOpen(t, writeTree(t, overlapping), Options{}))); got != "640+8 700+9 800+1" {
		t.Errorf("files that overlap hold %s", got)
	}
	badPage := `{"data":[` + strings.TrimSpace(first) + `,{"startTime":"soon","prompt_tokens":1}]}` + "\n"
	if got := lengths(mustParse(t, badPage+first, Options{SkipBadRows: true})); got != "640+8" {
		t.Errorf("a row that a bad page had too reads as %s", got)
	}
}

func TestLiteLLMTurnsOfOneSecondInAnyOrder(t *testing.T) {
	quick := func(input int) string {
		return spendRow(0, input, 8, fields{"request_id": input, "endTime": 1.8e9})
	}
	rows := []string{quick(640), quick(1280), spendRow(0, 1920, 8, nil), spendRow(1, 2560, 8, nil)}
	rapid.Check(t, func(t *rapid.T) {
		w := mustParse(t, strings.Join(rapid.Permutation(rows).Draw(t, "rows"), ""), Options{})
		if got := lengths(w); got != "640+8 1280+8 1920+8 2560+8" {
			t.Errorf("got the requests %s", got)
		}
	})
}

func TestLiteLLMAccountsForEveryCallType(t *testing.T) {
	cases := map[string]logCase{}
	add := func(name string, input, output int, changes fields, lengths, note string) {
		cases[name] = logCase{spendRow(0, 64, 1, nil) + spendRow(5, input, output, changes), strings.TrimSpace("64+1 " + lengths), note}
	}
	for _, kind := range strings.Fields("pass_through_endpoint allm_passthrough_route acompact_responses anthropic_messages agenerate_content_stream adeep_research") {
		add(kind, 640, 8, fields{"call_type": kind}, "640+8", "")
	}
	for _, kind := range strings.Fields("aembedding arerank aimage_generation atranscription call_mcp_tool") {
		add(kind, 640, 8, fields{"call_type": kind}, "", "generated no text, such as embeddings, images and calls of tools: 1")
	}
	for _, kind := range strings.Fields("aget_responses aretrieve_batch aget_messages") {
		add(kind, 640, 8, fields{"call_type": kind}, "", "whose usage is that of other requests: 1")
	}
	add("embeddings passed through", 640, 0, fields{"call_type": "pass_through_endpoint"}, "", "generated no text")
	add("an empty reply", 640, 0, nil, "640+0", "")
	add("a failure", 640, 0, fields{"status": "failure"}, "", "that failed: 1")
	add("a stream that broke off", 640, 8, fields{"status": "failure"}, "640+8", "")
	add("no counts", 0, 0, nil, "", "no token counts, nor the whole text to estimate them from: 1")
	add("counts only in the usage", 0, 0, fields{"response": fields{"usage": fields{"input_tokens": 640, "output_tokens": 8}}}, "640+8", "")
	add("text and no counts", 0, 0, fields{
		"messages": []fields{{"role": "user", "content": strings.Repeat("x", 400)}}, "response": fields{"role": "assistant", "content": "12345678"},
	}, "100+2", "prompt lengths estimated")

	add("a websocket's sum", 1400, 17, fields{"call_type": "_aresponses_websocket"}, "1400+17", "only the sum of their usage: 1")
	turn := func(second, input, output int) fields {
		return fields{"response": fields{"id": fmt.Sprint(second), "created_at": 1_800_000_000 + second, "usage": fields{"input_tokens": input, "output_tokens": output}}}
	}
	add("a websocket's events", 1400, 17, fields{
		"call_type": "_aresponses_websocket", "response": fields{"results": []fields{{"type": "response.created"}, turn(5, 640, 8), turn(9, 760, 9)}},
	}, "640+8 760+9", "")
	checkLogCases(t, cases)
}

func TestLiteLLMPromptsIncludeTheirCachedTokens(t *testing.T) {
	row := func(second float64, input, read, written int) string {
		return spendRow(second, input, 8, fields{"metadata": fields{"usage_object": fields{"cache_read_input_tokens": read, "cache_creation_input_tokens": written}}})
	}
	const whole = "1003+8 1203+8 3300+8"
	checkLogCases(t, map[string]logCase{
		"both included": {row(0, 1003, 0, 1000) + row(2, 1203, 1000, 200) + row(4, 3300, 1200, 100), whole, ""},
		"quoted":        {strings.Replace(row(0, 3, 0, 1000), ":1000", `:"1000"`, 1), "1003+8", ""},
		"only reads":    {row(0, 3, 0, 1000) + row(2, 1003, 1000, 200) + row(4, 3200, 1200, 100), whole, "leave them out: 3"},
	})
}

// Each pair of prompts is unrelated, but for what the logger put in their place.
func TestLiteLLMPlaceholdersAreNoPrompts(t *testing.T) {
	said := func(text string) []fields { return []fields{{"role": "user", "content": text}} }
	for name, changes := range map[string]fields{
		"a route without messages": {"call_type": "acompact_responses", "messages": said("default-message-value")},
		"redacted":                 {"messages": said("redacted-by-litellm")},
		"Gemini's last message":    {"call_type": "agenerate_content", "messages": said("go on")},
		"a stored history":         {"call_type": "aresponses", "proxy_server_request": fields{"input": "go on", "previous_response_id": "r"}},
		"Bedrock's parts": {"call_type": "allm_passthrough_route", "proxy_server_request": fields{
			"messages": []fields{{"role": "user", "content": []fields{{"text": "go on"}, {"toolResult": fields{}}}}},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			w := mustParse(t, spendRow(0, 640, 8, changes.with(fields{"session_id": "a"}))+spendRow(5, 640, 8, changes), Options{})
			requireHits(t, w, 0)
		})
	}
}

func TestLiteLLMReadsMessagesOnAnyRoute(t *testing.T) {
	for name, logged := range map[string]func(messages []fields) fields{
		"passed through": func(messages []fields) fields {
			body := toJSON(fields{"system": "Be brief.", "messages": messages})
			return fields{"call_type": "pass_through_endpoint", "messages": []fields{{"role": "user", "content": body}}}
		},
		"translated": func(messages []fields) fields {
			tools := []fields{{"type": "function", "function": fields{"name": "ls", "parameters": fields{}}}}
			return fields{"call_type": "anthropic_messages", "messages": messages, "model_parameters": fields{"tools": tools}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			messages := []fields{
				{"role": "user", "content": "List the files."},
				{"role": "assistant", "content": []fields{{"type": "tool_use", "id": "c", "name": "ls", "input": fields{}}}},
				{"role": "user", "content": []fields{{"type": "tool_result", "tool_use_id": "c", "content": "a.go"}}},
			}
			w := mustParse(t, spendRow(0, 640, 8, logged(messages[:1]))+spendRow(5, 700, 8, logged(messages).with(fields{"session_id": "new"})), Options{})
			requireOutline(t, w, "s1: 1 640+8 @0s, 2 700+8 @5s*")
			requireHits(t, w, 640)
		})
	}
}

func TestARowWithCountlessMessagesCountsByItsUsage(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	const count = 700_000
	list := "[" + strings.Repeat(`{"role":"user","content":"a"},`, count) + "{}]"
	numbered := strings.Repeat(`{"key":"gen_ai.prompt.0.role","value":{"stringValue":"user"}},`, count)
	span := chatSpan("a", "", 0, 1, counts(640, 8))
	for name, log := range map[string]string{
		"LiteLLM":             strings.Replace(spendRow(0, 640, 8, fields{"messages": "LIST"}), `"LIST"`, list, 1),
		"LiteLLM in a string": spendRow(0, 640, 8, fields{"messages": list}),
		"a span":              chatSpan("a", "", 0, 1, counts(640, 8).with(fields{"gen_ai.input.messages": list})),
		"numbered attributes": strings.Replace(span, `"attributes":[`, `"attributes":[`+numbered, 1),
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		w := mustParse(t, log, Options{})
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; lengths(w) != "640+8" || allocated > 10*uint64(len(log)) {
			t.Errorf("%s: got %s, and %d bytes allocated for a row of %d", name, lengths(w), allocated, len(log))
		}
	}
}

func TestAnIndexColumnStandsForNoMissingField(t *testing.T) {
	const row = ",a,acompletion,m,1800000000.1,1800000001.1,100,10\n"
	checkLogCases(t, map[string]logCase{"a repeated row, saved by pandas": {
		",request_id,call_type,model,startTime,endTime,prompt_tokens,completion_tokens\n0" + row + "1" + row, "100+10", "count once: 1",
	}})
}
