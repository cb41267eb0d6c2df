package production

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/metrics"
)

func expectTokens(t *testing.T, what string, got int64, want int) {
	t.Helper()
	// Blocks, and counts of tokens from bytes.
	if tolerance := min(float64(want), 80+0.03*float64(want)); math.Abs(float64(got)-float64(want)) > tolerance {
		t.Errorf("%s: %d tokens, want %d", what, got, want)
	}
}

func TestEachPlantedCauseIsNamedAndCounted(t *testing.T) {
	const reasoning = 3 * 400 // in the prompts of the first task
	for _, c := range []struct {
		name  string
		plant func(*agent)
		// dropped is how much of the last prompt is not sent again.
		dropped int
		want    metrics.PrefixChange
		advice  string
	}{
		{"nothing", func(*agent) {}, 0, "", ""},
		{"a tool's definition", func(a *agent) { a.Tools[2].Function.Description = a.words(300) }, 0, metrics.ChangeTools, "Keep the tools"},
		{"the order of tools", func(a *agent) { slices.Reverse(a.Tools) }, 0, metrics.ChangeTools, "Keep the tools"},
		{"a tool less", func(a *agent) { a.Tools = a.Tools[:3] }, 300, metrics.ChangeTools, "Keep the tools"},
		{"the system prompt", func(a *agent) { a.Messages[0].Content = "09:41 " + a.Messages[0].Content }, 0, metrics.ChangeSystem, "Move what varies"},
		{"reasoning that the template drops", func(a *agent) { a.server.dropsReasoning = true }, reasoning, metrics.ChangeReasoning, "earlier reasoning"},
		{"reasoning that the agent drops", func(a *agent) {
			for i := range a.Messages {
				a.Messages[i].Reasoning = ""
			}
		}, reasoning, metrics.ChangeReasoning, "earlier reasoning"},
		{"a compaction", func(a *agent) { a.Messages = append(a.Messages[:1], message{Role: "user", Content: a.words(1200)}) }, 0, metrics.ChangeCompaction, "Compact less"},
		{"a tool's result", func(a *agent) { a.Messages[3].Content = "[pruned]" }, 900, metrics.ChangeHistory, "append"},
		{"the model", func(a *agent) { a.Model = "small" }, 0, metrics.ChangeModel, "one model"},
	} {
		for _, session := range []string{"one", ""} {
			if session == "" && c.want == metrics.ChangeCompaction {
				continue // nothing then ties the new context to the old
			}
			t.Run(c.name+"/"+session, func(t *testing.T) {
				s, lost := new(server), 0
				r := explain(t, recordOn(t, s, func(url string) {
					a := newAgent(s, url, session, 1)
					sent := a.task()
					c.plant(a)
					a.say(60)
					input, cached := a.turn(true)
					lost = min(sent-c.dropped, input) - cached
					a.turn(false)
				}))
				got := r.Analysis.Attribution
				t.Logf("%d tokens lost, and %d found", lost, got.LostByClient)
				if c.want == "" {
					lost = 0
				} else if loss := got.Client[c.want]; loss.Requests != 1 || loss.WorstRequest != "traffic.jsonl:5" || !hasFinding(r, c.advice) {
					t.Errorf("got %+v, and the findings %q", got.Client, r.Analysis.Findings)
				}
				expectTokens(t, "the client", got.LostByClient, lost)
				expectTokens(t, "the server", *got.LostByServer, 0)
			})
		}
	}
}

func TestAnEvictionIsTheServersAlsoBesideAChange(t *testing.T) {
	s := new(server)
	var evicted, broken int
	r := explain(t, recordOn(t, s, func(url string) {
		a := newAgent(s, url, "one", 1)
		sent := a.task()
		s.evictTo(2000)
		a.say(60)
		_, cached := a.turn(false)
		evicted = sent - cached

		// The tools would have been a hit, and what follows them would not.
		sent = a.task()
		s.evictTo(0)
		a.Messages[0].Content = "09:41 " + a.Messages[0].Content
		a.task()
		const tools = 4 * 302
		evicted, broken = evicted+tools, sent-tools
	}))
	expectTokens(t, "the server", *r.Analysis.Attribution.LostByServer, evicted)
	expectTokens(t, "the system prompt", r.Analysis.Attribution.Client[metrics.ChangeSystem].Tokens, broken)
	if !hasFinding(r, "The server lost") {
		t.Errorf("the findings are %q", r.Analysis.Findings)
	}
}

func TestAPrefixOfOtherSessionsIsTheServersToKeep(t *testing.T) {
	for _, evicts := range []bool{false, true} {
		s, want := new(server), 0
		r := explain(t, recordOn(t, s, func(url string) {
			for i := range uint64(2) {
				if evicts {
					s.evictTo(0)
					want = 4*302 + 1500
				}
				newAgent(s, url, fmt.Sprint("user", i), i+1).task()
			}
		}))
		expectTokens(t, "the server", *r.Analysis.Attribution.LostByServer, want)
		expectTokens(t, "the client", r.Analysis.Attribution.LostByClient, 0)
	}
}

func TestToolsAfterAChangingSystemPromptAreTheClientsLoss(t *testing.T) {
	for name, c := range map[string]struct{ systemFirst, evicts bool }{"tools first": {}, "system first": {systemFirst: true}, "evictions": {evicts: true}} {
		t.Run(name, func(t *testing.T) {
			s, missed, evicted := &server{systemFirst: c.systemFirst}, 0, 0
			r := explain(t, recordOn(t, s, func(url string) {
				a := newAgent(s, url, "one", 1)
				system := a.Messages[0].Content
				a.say(60)
				sent, cached := a.turn(true)
				for turn := range 5 {
					a.Messages[0].Content = fmt.Sprint(system, " turn", turn)
					last, hit := sent, cached
					if c.evicts && turn > 0 {
						s.evictTo(0)
					}
					if sent, cached = a.turn(true); cached == 0 {
						evicted, cached = evicted+hit, hit
					}
					missed += last - cached
				}
			}))
			expectTokens(t, "the server", *r.Analysis.Attribution.LostByServer, evicted)
			expectTokens(t, "the system prompt", r.Analysis.Attribution.Client[metrics.ChangeSystem].Tokens, missed)
		})
	}
}

func TestARequestForASummaryIsPartOfItsCompaction(t *testing.T) {
	s, lost := new(server), 0
	r := explain(t, recordOn(t, s, func(url string) {
		a := newAgent(s, url, "one", 1)
		sent, tools := a.task(), a.Tools
		a.Tools = nil
		a.say(60)
		a.turn(false)
		a.Tools, a.Messages = tools, a.Messages[:1]
		a.say(1200)
		input, cached := a.turn(false)
		lost = sent - 4*302 + input - cached
	}), "old-reasoning=keep")
	expectTokens(t, "compaction", r.Analysis.Attribution.Client[metrics.ChangeCompaction].Tokens, lost)
	expectTokens(t, "the tools", r.Analysis.Attribution.Client[metrics.ChangeTools].Tokens, 0)
}

func TestWithoutCachedCountsOnlyTheClientsLossIsKnown(t *testing.T) {
	s, lost := &server{hidesCached: true}, 0
	r := explain(t, recordOn(t, s, func(url string) {
		a := newAgent(s, url, "one", 1)
		lost = a.task()
		slices.Reverse(a.Tools)
		a.task()
	}))
	got := r.Analysis.Attribution
	if got.Cached != nil || got.LostByServer != nil || got.Unreported == 0 {
		t.Errorf("got %+v", got)
	}
	expectTokens(t, "the tools", got.Client[metrics.ChangeTools].Tokens, lost)
}

func TestAPromptIsNotCachedBeforeItsFirstToken(t *testing.T) {
	// Three requests have one prompt and no hit. Only the last came after a first token.
	r := explain(t, testenv.Lines(t, samePrompt(0, 5), samePrompt(4, 5), samePrompt(6, 5)))
	expectTokens(t, "the server", *r.Analysis.Attribution.LostByServer, 1280)
}

func samePrompt(start, ttft int) string {
	return row(start, fmt.Sprintf(`"ttft_s":%d,"service_s":20,"cached_tokens":0`, ttft))
}

// claudeLog returns the log of a session, with a request for each pair of a prompt's length and its cached tokens.
// A pair of zeros is a compaction.
func claudeLog(t *testing.T, turns ...[2]int) string {
	var lines []string
	for i, turn := range turns {
		common := func(id, parent string, second int) string {
			return fmt.Sprintf(`"sessionId":"s","uuid":"%s%d","parentUuid":%q,"timestamp":"2026-03-02T09:%02d:%02dZ"`, id, i, parent, i, second)
		}
		if turn[0] == 0 {
			lines = append(lines, `{"type":"system","subtype":"compact_boundary",`+common("a", "", 0)+`}`)
			continue
		}
		lines = append(lines, `{"type":"user",`+common("u", fmt.Sprint("a", i-1), 0)+`,"message":{"role":"user","content":"go"}}`,
			fmt.Sprintf(`{"type":"assistant",%s,"message":{"id":"msg_%d","model":"m","stop_reason":"end_turn","usage":{"input_tokens":%d,"cache_read_input_tokens":%d,"output_tokens":9}}}`,
				common("a", fmt.Sprint("u", i), 5), i, turn[0]-turn[1], turn[1]))
	}
	return testenv.Lines(t, lines...)
}

func TestALogOfUsageBlamesTheClientOnlyWhereItShowsAChange(t *testing.T) {
	got := explain(t, claudeLog(t,
		[2]int{6400, 1280}, [2]int{12800, 6400},
		[2]int{19200, 1280}, // it grew, and missed 11,520
		[2]int{16000, 12800},
		[2]int{}, [2]int{3200, 1280},
	)).Analysis.Attribution
	if got.LostByServer != nil || got.LostUnattributed != 11520 || got.Client[metrics.ChangeShortened].Tokens != 3200 || got.Client[metrics.ChangeCompaction].Tokens != 1920 {
		t.Errorf("got %+v", got)
	}
}

// A capture is a request of a real agent, and the scripted reply.
type capture struct {
	Start   float64 `json:"t"`
	Path    string
	Headers map[string]string
	Body    json.RawMessage
	Reply   *struct {
		Think, Text string
		Calls       []struct{ ID, Name, Args string }
	}
}

// The counts come from real chat templates, a real tokenizer and a cache that never evicts.
func TestCapturedAgentsLoseNothingToAPerfectServer(t *testing.T) {
	for name, want := range map[string][]metrics.PrefixChange{
		"codex-responses": {metrics.ChangeCompaction, metrics.ChangeReasoning},
		"qwen-chat":       {metrics.ChangeCompaction, metrics.ChangeReasoning},
		"opencode-chat":   {metrics.ChangeCompaction, metrics.ChangeReasoning},
		// Nothing ties pi's summary, or the context that starts from it, to its session.
		"pi-chat":     {metrics.ChangeReasoning},
		"pi-messages": {metrics.ChangeReasoning},
	} {
		var truths map[string]struct {
			Prompt []int `json:"prompt_tokens"`
			Hit    []int `json:"hit_tokens"`
		}
		if err := json.Unmarshal(testenv.Must(os.ReadFile(testenv.Shared(t, "agents/wire/"+name+".truth.json"))), &truths); err != nil {
			t.Fatal(err)
		}
		captures := readCaptures(t, name)
		for template, flags := range map[string][]string{"qwen3_6": nil, "glm4moe": nil, "qwen3": {"system-first=true"}, "qwen3_6+keep": nil} {
			truth := truths[template]
			got := explain(t, recordCaptures(t, captures, truth.Prompt, truth.Hit), flags...).Analysis.Attribution
			t.Logf("%s under %s: of %d tokens the server lost %d, and the client %s", name, template, got.InputTokens, *got.LostByServer, describeChanges(got))
			if *got.LostByServer > got.InputTokens/500 || template == "qwen3_6" && !slices.Equal(slices.Sorted(slices.Values(got.RankedChanges())), want) {
				t.Errorf("%s under %s: want no loss by the server, and the changes %q", name, template, want)
			}

			// A server that forgets all before one request has lost just that request's hit.
			forgotten := slices.Index(truth.Hit, slices.Max(truth.Hit))
			hits := slices.Clone(truth.Hit)
			hits[forgotten] = 0
			lossy := explain(t, recordCaptures(t, captures, truth.Prompt, hits), flags...).Analysis.Attribution
			expectTokens(t, name+" under "+template, stats.Or(lossy.LostByServer, 0)-*got.LostByServer, truth.Hit[forgotten])
		}
	}
}

func describeChanges(a *analysis.Attribution) string {
	var parts []string
	for _, kind := range a.RankedChanges() {
		parts = append(parts, fmt.Sprintf("%d to %s (%s)", a.Client[kind].Tokens, kind, a.Client[kind].WorstRequest))
	}
	return cmp.Or(strings.Join(parts, ", "), "nothing")
}

func readCaptures(t *testing.T, name string) (captures []capture) {
	file := testenv.Must(files.Open(testenv.Shared(t, "agents/wire/"+name+".jsonl.zst")))
	defer file.Close()
	for c, err := range files.ReadJSONLines[capture](file, nil) {
		if err != nil {
			t.Fatal(err)
		} else if c.Reply != nil {
			captures = append(captures, c)
		}
	}
	slices.SortStableFunc(captures, func(a, b capture) int { return cmp.Compare(a.Start, b.Start) })
	return captures
}

// recordCaptures sends them through the recorder, one after the other, to a server that answers with some counts.
func recordCaptures(t *testing.T, captures []capture, prompts, hits []int) string {
	answers := make(chan string, 1)
	return recordOn(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		testenv.Must(io.Copy(io.Discard, r.Body))
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, <-answers)
	}), func(url string) {
		for i, c := range captures {
			answers <- c.answer(prompts[i], hits[i])
			header := make(http.Header)
			for _, name := range []string{"thread-id", "x-session-id", "x-codex-parent-thread-id", "x-parent-session-id"} {
				if value := c.Headers[name]; value != "" {
					header.Set(name, value)
				}
			}
			post(url+c.Path, c.Body, header)
		}
	})
}

// answer returns the reply in the request's API, unstreamed.
func (c capture) answer(prompt, hit int) string {
	quote := func(text string) []byte { return testenv.Must(json.Marshal(text)) }
	calls := func(format string, arguments func(string) []byte) (list string) {
		for _, call := range c.Reply.Calls {
			list += fmt.Sprintf(format, call.ID, call.Name, arguments(call.Args))
		}
		return list
	}
	think, text := quote(c.Reply.Think), quote(c.Reply.Text)
	switch {
	case strings.Contains(c.Path, "/responses"):
		return fmt.Sprintf(`{"status":"completed","output":[{"type":"reasoning","content":[{"type":"reasoning_text","text":%s}]},{"type":"message","role":"assistant","content":[{"type":"output_text","text":%s}]}%s],`+
			`"usage":{"input_tokens":%d,"output_tokens":100,"input_tokens_details":{"cached_tokens":%d}}}`,
			think, text, calls(`,{"type":"function_call","call_id":%q,"name":%q,"arguments":%s}`, quote), prompt, hit)
	case strings.Contains(c.Path, "/messages"):
		return fmt.Sprintf(`{"type":"message","content":[{"type":"thinking","thinking":%s},{"type":"text","text":%s}%s],"usage":{"input_tokens":%d,"cache_read_input_tokens":%d,"output_tokens":100}}`,
			think, text, calls(`,{"type":"tool_use","id":%q,"name":%q,"input":%s}`, func(text string) []byte { return []byte(text) }), prompt-hit, hit)
	}
	return fmt.Sprintf(`{"choices":[{"message":{"reasoning_content":%s,"content":%s,"tool_calls":[%s]}}],"usage":{"prompt_tokens":%d,"completion_tokens":100,"prompt_tokens_details":{"cached_tokens":%d}}}`,
		think, text, strings.TrimPrefix(calls(`,{"id":%q,"function":{"name":%q,"arguments":%s}}`, quote), ","), prompt, hit)
}
