package trace

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/turnload/turnload/internal/ingest/recording"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/workload"
	"github.com/turnload/turnload/internal/workload/describe"
)

// requireKinds checks each request, in time order: T starts a task, m is another main turn, s is a subagent's and c is a side call.
func requireKinds(t *testing.T, w *workload.Trace, want string) {
	t.Helper()
	got := ""
	for _, r := range w.InTimeOrder() {
		if r.StartsTask {
			got += "T"
		} else {
			got += map[workload.Class]string{workload.Main: "m", workload.Subagent: "s", workload.SideCall: "c"}[r.Class]
		}
	}
	if got != want {
		t.Errorf("got the requests %s, want %s; the sessions are %s", got, want, shape(w.Sessions))
	}
}

// The prompts were counted apart from this package. In claude-code, filler hides that two of the four rows are notifications.
func TestTasksOfPublicLogs(t *testing.T) {
	for name, want := range map[string]int{"claude-code": 4, "claude-code-newer": 2, "codex": 4, "codex-older": 3} {
		if got := mustOpen(t, testenv.Shared(t, "agents/logs/"+name), Options{}).Stats().Tasks; got == nil || got.Count != want {
			t.Errorf("%s: got the tasks %+v, want %d", name, got, want)
		}
	}
}

// The kinds were read off the captures' messages.
func TestTasksOfRecordedAgents(t *testing.T) {
	for name, want := range map[string]string{
		"codex-responses": "Tmmmmsssmmssmm" + "Tm" + "Tmm" + "Tmm",
		"opencode-chat":   "cTmmmsssmm" + "Tm" + "Tmm" + "m",
		"pi-chat":         "Tmmmm" + "Tm" + "Tmmm" + "Tm" + "Tmm",
		"pi-messages":     "Tmmmm" + "Tm",
		"qwen-chat":       "Tmmmsssmm" + "Tm" + "Tmmm" + "Tmm",
	} {
		for _, withHeaders := range []bool{true, false} {
			if name == "codex-responses" && !withHeaders { // its system prompt changes at a compaction, so only its id links the two sides
				continue
			}
			t.Run(fmt.Sprint(name, " with headers ", withHeaders), func(t *testing.T) {
				tp := newTape()
				for _, c := range readCaptures(t, name) {
					x := c.exchange(t, withHeaders)
					x.Usage = usage(len(c.Body)/4, 100)
					tp.add(c.Start, c.End, x)
				}
				requireKinds(t, mustParse(t, tp.text(), Options{}), want)
			})
		}
	}
}

// A chat is an agent's conversation on a tape. Each request takes a second, and the next follows at once.
type chat struct {
	*tape
	id       string
	now      float64
	messages []wire.Message
}

func (c *chat) wait(seconds float64) *chat { c.now += seconds; return c }

func (c *chat) user(text string) *chat {
	c.messages = append(c.messages, wire.Message{Role: wire.RoleUser, Text: []byte(text)})
	return c
}

func (c *chat) send(prompt wire.Conversation, reply wire.Message) *chat {
	c.add(c.now, c.now+1, recording.Exchange{Session: c.id, Conversation: &prompt, Reply: reply, Usage: usage(100*len(prompt.Messages), 10)})
	return c.wait(1.1)
}

// ask sends the conversation, and leaves the reply out of it.
func (c *chat) ask(reply wire.Message) *chat {
	return c.send(wire.Conversation{Tools: []wire.Tool{{Name: "read"}}, System: []byte("You are an agent."), Messages: slices.Clone(c.messages)}, reply)
}

func (c *chat) reply() wire.Message {
	return wire.Message{Role: wire.RoleAssistant, Text: []byte(strings.Repeat(fmt.Sprint("Reply at ", c.now, ". "), 30))}
}

func (c *chat) answer() *chat {
	reply := c.reply()
	c.ask(reply)
	c.messages = append(c.messages, reply)
	return c
}

func (c *chat) tool() *chat {
	call := wire.ToolCall{ID: fmt.Sprint("call", c.now), Name: "read", Arguments: []byte("{}")}
	reply := wire.Message{Role: wire.RoleAssistant, Calls: []wire.ToolCall{call}}
	c.ask(reply)
	c.messages = append(c.messages, reply, wire.Message{Role: wire.RoleTool, CallID: call.ID, Text: []byte(strings.Repeat(call.ID, 500))})
	return c
}

// aside asks something and takes it back.
func (c *chat) aside(text string) *chat {
	c.user(text).ask(c.reply())
	return c.keep(len(c.messages) - 1)
}

func (c *chat) keep(messages int) *chat { c.messages = c.messages[:messages]; return c }

// helper asks another agent, which has no tools.
func (c *chat) helper(system string, size int) *chat {
	return c.send(wire.Conversation{System: []byte(system), Messages: []wire.Message{{Role: wire.RoleUser, Text: make([]byte, size)}}}, c.reply())
}

func (c *chat) fromSummary() *chat { return c.keep(0).user(string(c.reply().Text)) }

func TestTasksFromMessages(t *testing.T) {
	suggest := strings.Repeat("What may the user say next? ", 20)
	for name, test := range map[string]struct {
		play func(*chat)
		want string
		// needsID marks a case in which nothing else links the requests.
		needsID bool
	}{
		"a reminder after results": {play: func(c *chat) { c.tool().user("reminder").tool().user("reminder").answer() }, want: "TmTmm"},
		"a system message after the prompt": {play: func(c *chat) {
			c.messages = append(c.messages, wire.Message{Role: wire.RoleSystem, Text: []byte("Be brief.")})
			c.answer()
		}, want: "TmT"},
		"a retry":               {play: func(c *chat) { c.ask(c.reply()).tool().answer() }, want: "TmTmm"},
		"an interrupted reply":  {play: func(c *chat) { c.tool().ask(c.reply()).wait(20).user("No, stop.").answer() }, want: "TmTmT"},
		"an edited prompt":      {play: func(c *chat) { c.tool().tool().wait(20).keep(4).user("Do another.").answer() }, want: "TmTmT"},
		"prompts from a script": {play: func(c *chat) { c.answer().user(suggest).answer().user(suggest + "!").answer() }, want: "TmTTT"},
		"suggestions":           {play: func(c *chat) { c.answer().aside(suggest).wait(20).user("More.").answer().aside(suggest) }, want: "TmTcTc"},
		"a classifier":          {play: func(c *chat) { c.tool().helper("Classify.", 900).answer() }, want: "TmTcm", needsID: true},
		"a message after a failure": {play: func(c *chat) {
			c.tool().ask(wire.Message{})
			c.rows[len(c.rows)-1].Status = 500
			c.wait(600).user("Go on.").answer()
		}, want: "TmTT"},
		"a title for the first message": {play: func(c *chat) {
			c.tool().send(wire.Conversation{System: []byte("Make a title."), Messages: c.messages[:1]}, c.reply()).answer()
		}, want: "TmTcm", needsID: true},
		"a summary in the loop":   {play: func(c *chat) { c.tool().aside("Summarize.").fromSummary().tool().answer() }, want: "TmTmmm"},
		"a summary by a helper":   {play: func(c *chat) { c.tool().helper("Summarize.", 5000).fromSummary().tool().answer() }, want: "TmTmmm"},
		"a summary not recorded":  {play: func(c *chat) { c.tool().wait(60).fromSummary().tool().answer() }, want: "TmTmm", needsID: true},
		"a summary after the end": {play: func(c *chat) { c.answer().helper("Summarize.", 5000).fromSummary().answer() }, want: "TmTmm", needsID: true},
		"a summary between tasks": {
			play: func(c *chat) { c.answer().helper("Summarize.", 5000).wait(60).fromSummary().user("More.").answer() }, want: "TmTmT", needsID: true,
		},
		"a prompt that does not fit": {play: func(c *chat) { c.aside("Summarize.").fromSummary().tool().answer() }, want: "TmTmm", needsID: true},
	} {
		for _, id := range []string{"id", ""} {
			if id == "" && test.needsID {
				continue
			}
			t.Run(name+" "+id, func(t *testing.T) {
				c := &chat{tape: newTape(), id: id}
				test.play(c.user("Fix it.").tool().answer().wait(60).user("Test it."))
				w := mustParse(t, c.text(), Options{})
				requireKinds(t, w, test.want)
				requireRoundTrip(t, w)
			})
		}
	}
}

// Several people work at once, with reminders, retries, side calls and compactions in the middle of their tasks.
func TestTasksAreThePromptsGiven(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tp, prompts := newTape(), 0
		for person := range rapid.IntRange(1, 3).Draw(t, "people") {
			c := &chat{tape: tp, id: fmt.Sprint("person", person), now: float64(person) / 7}
			for range rapid.IntRange(1, 4).Draw(t, "tasks") {
				prompts++
				c.user(fmt.Sprint("Prompt ", prompts))
				for _, step := range rapid.SliceOfN(rapid.IntRange(0, 5), 0, 5).Draw(t, "steps") {
					switch c.tool(); step {
					case 1:
						c.user("reminder")
					case 2:
						c.ask(c.reply())
					case 3:
						c.helper("Classify.", 100)
					case 4:
						c.aside("Summarize.").fromSummary()
					case 5:
						c.helper("Summarize.", 5000).fromSummary()
					}
				}
				c.answer().wait(60)
			}
		}
		if tasks := describe.StatsOf(mustParse(t, tp.text(), Options{})).Tasks; tasks == nil || tasks.Count != prompts {
			t.Fatalf("got the tasks %+v, want %d", tasks, prompts)
		}
	})
}

func TestAnotherPersonsSessionIsNotTakenForACompaction(t *testing.T) {
	c := &chat{tape: newTape()}
	c.user("Fix it.").tool().user("reminder").answer().keep(0).user("Something else.").tool().tool().keep(0).user("A third.").answer()
	requireKinds(t, mustParse(t, c.text(), Options{}), "TmTmT")
}

func TestTasksOfGatewayLogs(t *testing.T) {
	messages := []fields{
		{"role": "user", "content": "Fix it."},
		{"role": "assistant", "tool_calls": []fields{{"id": "a", "function": fields{"name": "read", "arguments": "{}"}}}},
		{"role": "tool", "tool_call_id": "a", "content": "text"}, {"role": "user", "content": "reminder"},
		{"role": "assistant", "content": "Done."}, {"role": "user", "content": "Test it."},
	}
	var liteLLM, aiperf, withoutText, partly string
	for i, count := range []int{1, 4, 6} {
		row, bare := spendRow(float64(20*i), 100*count, 8, fields{"messages": messages[:count]}), spendRow(float64(20*i), 100*count, 8, nil)
		liteLLM, withoutText, partly = liteLLM+row, withoutText+bare, partly+[]string{row, row, bare}[i]
		aiperf += toJSON(fields{"session_id": "s", "timestamp": 20_000 * i, "messages": messages[:count], "output_length": 8}) + "\n"
	}
	for log, want := range map[string]string{liteLLM: "TmT", aiperf: "TmT", withoutText: "mmm", partly: "mmm"} {
		requireKinds(t, mustParse(t, log, Options{}), want)
	}
}

func (tr *transcript) says(second float64, text, rest string) *transcript {
	content, _ := json.Marshal(text) // a string always marshals
	return tr.add("user", second, fmt.Sprintf(`"message":{"role":"user","content":%s}%s`, content, rest))
}

func (tr *transcript) replies(second float64) *transcript {
	return tr.block(second, fmt.Sprint("m", second), "end_turn", claudeUsage(1000+int(second), 8))
}

func TestOnlyAPersonsRowStartsATaskInClaudeCode(t *testing.T) {
	says := func(text, rest string) func(*transcript) { return func(tr *transcript) { tr.says(30, text, rest) } }
	row := func(kind, rest string) func(*transcript) { return func(tr *transcript) { tr.add(kind, 30, rest) } }
	for want, cases := range map[string][]func(*transcript){
		"TT": {
			says("Test it.", ""), says("<div> is broken", `,"origin":{"kind":"human"}`),
			func(tr *transcript) {
				tr.says(30, "<command-name>/review</command-name>", "").says(30, "Review it.", `,"isMeta":true`)
			},
			func(tr *transcript) { tr.says(29, "Test it.", "").block(30, "lost", "", claudeUsage(0, 0)).user(30) },
			row("user", `"message":{"content":[{"type":"text","text":"<system-reminder>a</system-reminder>"},{"type":"image"}]}`),
			func(tr *transcript) { tr.says(29, "Test it.", "").add("system", 30, `"subtype":"local_command"`) },
			row("attachment", `"attachment":{"type":"queued_command","prompt":"Also this."}`),
		},
		"Tm": {
			says("Caveat", `,"isMeta":true`), says("Summary", `,"isCompactSummary":true`), says("Done", `,"origin":{"kind":"task-notification"}`),
			says("<task-notification>\n", ""), says("[Request interrupted by user]", ""), says("<system-reminder>a</system-reminder>", ""),
			func(tr *transcript) {
				tr.says(29, "<command-name>/model</command-name>", "").says(30, "<local-command-stdout>Set</local-command-stdout>", "")
			},
			row("user", `"message":{"content":[{"type":"tool_result"},{"type":"text","text":"reminder"}]}`),
			row("attachment", `"attachment":{"type":"queued_command","prompt":"<task-notification>"}`),
		},
	} {
		for i, add := range cases {
			t.Run(fmt.Sprint(want, i), func(t *testing.T) {
				tr := claudeSession("a").says(0, "Fix it.", "").replies(1)
				add(tr)
				requireKinds(t, mustParse(t, tr.replies(31).String(), Options{}), want)
			})
		}
	}
}

func TestClaudeCodesOtherAgents(t *testing.T) {
	agent := func(id string, second float64) string {
		return (&transcript{session: "a", agent: id}).says(second, "Do this.", "").replies(second + 1).String()
	}
	// The second prompt does not fit, so its person waits for the summary too.
	main := claudeSession("a").says(0, "Fix it.", "").replies(1).user(5).replies(6).says(60, "Test it.", "").
		add("system", 62, `"subtype":"compact_boundary"`).says(62, "Summary", `,"isCompactSummary":true`).replies(63)
	w := openTree(t, map[string]string{"a.jsonl": main.String(), "b.jsonl": agent("a1", 2), "c.jsonl": agent("aprompt_suggestion-1", 7), "d.jsonl": agent("acompact-1", 60.5)})
	requireKinds(t, w, "TsmcTm")
}

func TestCodexTellsAPersonsMessageByItsEvent(t *testing.T) {
	r := thread("a", 0, "").add(0, "event_msg", `"type":"user_message"`).older(0, 1, 1000).
		older(5, 6, 1100). // a subagent's notification
		add(60, "event_msg", `"type":"item_completed","item":{"type":"UserMessage"}`).newer(60, 61, "a", 1200).
		add(61, "compacted", "").newer(62, 63, "a", 500).
		newer(120, 121, "a", 600).add(121, "compacted", ""). // before the next prompt is taken in
		add(122, "event_msg", `"type":"user_message"`).newer(122, 123, "a", 300)
	requireKinds(t, mustParse(t, r.text, Options{}), "TmTmTm")
}

func TestSessionsThatTellNoTasksHaveNoneAmongOthers(t *testing.T) {
	w := openTree(t, map[string]string{
		"claude.jsonl":  claudeSession("a").says(0, "Fix it.", "").replies(1).user(2).replies(3).String(),
		"litellm.jsonl": spendRow(10, 100, 8, nil) + spendRow(20, 200, 8, nil),
		"orphan.jsonl":  (&transcript{session: "gone", agent: "a1"}).says(30, "Do this.", "").replies(31).String(),
	})
	requireKinds(t, w, "Tmmms")
	requireKinds(t, mustParse(t, native(t, w), Options{}), "Tmmms")
}
