package trace

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/ingest/recording"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/apis"
	"github.com/turnload/turnload/internal/workload"
)

// A tape is a recording that is being written.
type tape struct {
	encoder *recording.Encoder
	rows    []recording.Row
}

func newTape() *tape { return &tape{encoder: recording.NewEncoder(recording.Key{1})} }

// add records an exchange that ran from start to end, in seconds, and returns its row.
func (tp *tape) add(start, end float64, x recording.Exchange) *recording.Row {
	row := tp.encoder.Encode(x)
	row.Start, row.ServiceS, row.Status, row.Outcome = start, end-start, 200, "finished"
	tp.rows = append(tp.rows, row)
	return &tp.rows[len(tp.rows)-1]
}

func (tp *tape) text() string {
	var text strings.Builder
	for _, row := range tp.rows {
		_ = json.NewEncoder(&text).Encode(row) // neither can fail
	}
	return text.String()
}

func usage(prompt, completion int) wire.Usage {
	u := wire.NoUsage()
	u.Prompt, u.Completion = prompt, completion
	return u
}

// shape lists the turns of each session tree, as in "5(3,1*)"; a * marks an async subagent.
func shape(sessions []*workload.Session) string {
	var shapes []string
	for _, s := range sessions {
		text := strconv.Itoa(len(s.Turns))
		if s.Async {
			text += "*"
		}
		if len(s.Children) > 0 {
			text += "(" + shape(s.Children) + ")"
		}
		shapes = append(shapes, text)
	}
	return strings.Join(shapes, ",")
}

// A capture is a request of a real agent, and the scripted reply.
type capture struct {
	Start   float64 `json:"t"`
	End     float64 `json:"t_end"`
	Path    string
	Headers map[string]string
	Body    json.RawMessage
	Reply   *struct {
		Think, Text string
		Calls       []struct{ ID, Name, Args string }
	}
}

func (c capture) exchange(t *testing.T, withHeaders bool) recording.Exchange {
	request, err := apis.ForRoute(c.Path).ParseRequest(c.Body)
	if err != nil {
		t.Fatal(err)
	}
	x := recording.Exchange{Conversation: request.Conversation, Reply: wire.Message{Reasoning: []byte(c.Reply.Think), Text: []byte(c.Reply.Text)}}
	for _, call := range c.Reply.Calls {
		x.Reply.Calls = append(x.Reply.Calls, wire.ToolCall{ID: call.ID, Name: call.Name, Arguments: []byte(call.Args)})
	}
	if withHeaders {
		x.Session = cmp.Or(c.Headers["thread-id"], c.Headers["x-session-id"])
		x.ParentSession = cmp.Or(c.Headers["x-codex-parent-thread-id"], c.Headers["x-parent-session-id"])
	}
	return x
}

func readCaptures(t *testing.T, name string) (captures []capture) {
	file, err := files.Open(testenv.Shared(t, "agents/wire/"+name+".jsonl.zst"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	for decoder := json.NewDecoder(file); decoder.More(); {
		var c capture
		if err := decoder.Decode(&c); err != nil {
			t.Fatal(err)
		}
		if c.Reply != nil {
			captures = append(captures, c)
		}
	}
	slices.SortStableFunc(captures, func(a, b capture) int { return cmp.Compare(a.Start, b.Start) })
	return captures
}

// The truth comes from real chat templates and a real tokenizer. Without headers, the context that starts from a summary
// is a session of its own, unless it goes on with a task under the same system prompt.
func TestRecordedAgentsMatchTheirTrueHitRatio(t *testing.T) {
	for name, sessions := range map[string]struct{ withHeaders, without string }{
		"codex-responses": {"14(3,2),3", "13(3,2),1,3"},
		"opencode-chat":   {"11(1*,3),1", "11(1*,3),1"},
		"pi-chat":         {"9,1,1,2,3", "9,1,1,2,3"},
		"pi-messages":     {"7", "7"},
		"qwen-chat":       {"12(3),3", "12(3),3"},
	} {
		var truths map[string]struct {
			Prompt []int `json:"prompt_tokens"`
			Hit    []int `json:"hit_tokens"`
		}
		if err := json.Unmarshal([]byte(contentOf(t, testenv.Shared(t, "agents/wire/"+name+".truth.json"))), &truths); err != nil {
			t.Fatal(err)
		}
		captures := readCaptures(t, name)
		record := func(template string, withHeaders bool) string {
			tp := newTape()
			for i, c := range captures {
				x := c.exchange(t, withHeaders)
				x.Usage = usage(truths[template].Prompt[i], 100)
				tp.add(c.Start, c.End, x)
			}
			return tp.text()
		}
		for _, test := range []struct {
			template string
			options  Options
		}{
			{"qwen3_6", Options{}}, {"glm4moe", Options{}}, {"qwen3", Options{SystemFirst: true}},
			{"qwen3_6+keep", Options{OldReasoning: "keep"}}, {"qwen3_6+keep", Options{}},
		} {
			w := mustParse(t, record(test.template, true), test.options)
			trueHits := 0
			for _, hit := range truths[test.template].Hit {
				trueHits += hit
			}
			points := 100 * float64(idealHits(w)-int64(trueHits)) / float64(w.Totals().Input)
			t.Logf("%s under %s, %q: %+.2f points", name, test.template, test.options.OldReasoning, points)
			if math.Abs(points) > 1 {
				t.Errorf("%s under %s: the hit ratio is off by %.2f points; %q", name, test.template, points, w.Notes)
			}
		}
		for withHeaders, want := range map[bool]string{true: sessions.withHeaders, false: sessions.without} {
			w := mustParse(t, record("qwen3_6", withHeaders), Options{})
			if got := shape(w.Sessions); got != want {
				t.Errorf("%s, with headers %v: got the sessions %s, want %s", name, withHeaders, got, want)
			}
			requireRoundTrip(t, w)
		}
	}
}

// A scripted request is an exchange with its times.
type scripted struct {
	start, end float64
	recording.Exchange
}

// oneUser scripts an agent: a title, three turns with tool calls of which the
// second launches a subagent, an answer, and a new question. Only tool results
// differ between users. Every reply's length is 100 plus the user's number.
func oneUser(user int, random *rand.Rand, callID func(step int) string, withHeaders bool) (requests []scripted) {
	const (
		question = "Please find out why the nightly build has started to fail."
		task     = "Read the logs of the last three builds, and list their errors."
	)
	say := func(role wire.Role, text string) wire.Message { return wire.Message{Role: role, Text: []byte(text)} }
	now, session := random.Float64()*3, fmt.Sprint("user", user)
	send := func(session, parent, system string, messages []wire.Message, reply wire.Message) {
		c := &wire.Conversation{System: []byte(system), Messages: slices.Clone(messages)}
		size := 0
		for _, chunk := range c.Chunks() {
			size += chunk.Size
		}
		x := recording.Exchange{Conversation: c, Reply: reply, Usage: usage(size/4, 100+user)}
		if withHeaders {
			x.Session, x.ParentSession = session, parent
		}
		end := now + 0.5 + random.Float64()
		requests = append(requests, scripted{now, end, x})
		now = end + random.Float64()
	}
	step := 0
	useTool := func(session, parent, system string, messages []wire.Message, arguments string) []wire.Message {
		step++
		reply := wire.Message{Role: wire.RoleAssistant, Calls: []wire.ToolCall{{ID: callID(step), Name: "tool", Arguments: []byte(arguments)}}}
		send(session, parent, system, messages, reply)
		return append(messages, reply, say(wire.RoleTool, strings.Repeat(fmt.Sprintln(user, step), 100)))
	}

	start := now
	send(session, "", "Write a title.", []wire.Message{say(wire.RoleUser, "Title for:\n"+question)}, say(wire.RoleAssistant, "Build"))
	now = start + 0.01
	system := strings.Repeat("You are a coding agent. ", 200)
	main := useTool(session, "", system, []wire.Message{say(wire.RoleUser, question)}, `{"path":"."}`)
	main = useTool(session, "", system, main, `{"prompt":"`+task+`"}`)
	helper := strings.Repeat("You help an agent. ", 200)
	child := useTool(session+"/child", session, helper, []wire.Message{say(wire.RoleUser, task)}, `{"path":"logs"}`)
	send(session+"/child", session, helper, child, say(wire.RoleAssistant, "Two errors."))
	main = useTool(session, "", system, main, `{"path":"Makefile"}`)
	answer := say(wire.RoleAssistant, "A missing file.")
	send(session, "", system, main, answer)
	send(session, "", system, append(main, answer, say(wire.RoleUser, "Fix it.")), answer)
	return requests
}

func TestFiftyUsersWhoAskTheSameStayApart(t *testing.T) {
	const users = 50
	for _, test := range []struct {
		name                   string
		withHeaders, uniqueIDs bool
	}{{"headers", true, false}, {"tool call ids", false, true}, {"neither", false, false}} {
		t.Run(test.name, func(t *testing.T) {
			var requests []scripted
			random := rand.New(rand.NewPCG(1, 2))
			for user := range users {
				callID := func(step int) string {
					if test.uniqueIDs {
						return fmt.Sprint("call_", user, "_", step)
					}
					return "call_0"
				}
				requests = append(requests, oneUser(user, random, callID, test.withHeaders)...)
			}
			slices.SortFunc(requests, func(a, b scripted) int { return cmp.Compare(a.end, b.end) })
			tp := newTape()
			for _, r := range requests {
				tp.add(r.start, r.end, r.Exchange)
			}
			w := mustParse(t, tp.text(), Options{})
			if got, want := shape(w.Sessions), strings.Repeat(",5(1*,2)", users)[1:]; got != want {
				t.Fatalf("got the sessions %s\n%q", got, w.Notes)
			}
			// Nothing tells equal requests apart, so those may be swapped between users.
			for session := range w.AllSessions() {
				turns := session.Turns
				if !test.withHeaders && !test.uniqueIDs {
					turns = turns[1:]
				}
				for _, turn := range turns {
					if turn.Output != turns[0].Output {
						t.Errorf("%s mixes the users %d and %d", session.ID, turns[0].Output-100, turn.Output-100)
					}
				}
			}
			for _, session := range w.Sessions {
				if test.withHeaders && (session.Children[1].Turns[0].Output != session.Turns[0].Output || len(session.Turns[2].Awaits) != 1) {
					t.Errorf("%s does not wait for its own subagent", session.ID)
				}
			}
		})
	}
}

// chat records turns of 1,024 bytes and 256 tokens a message, two seconds apart.
func (tp *tape) chat(from, to int) {
	var messages []wire.Message
	for turn := range to {
		messages = append(messages, wire.Message{Role: wire.RoleUser, Text: bytes.Repeat([]byte{'a' + byte(turn)}, 1024)})
		reply := wire.Message{Role: wire.RoleAssistant, Text: bytes.Repeat([]byte{'A' + byte(turn)}, 1024)}
		if turn >= from {
			tp.add(float64(2*turn), float64(2*turn+1), recording.Exchange{
				Conversation: &wire.Conversation{Messages: messages}, Reply: reply, Usage: usage(256*len(messages), 256),
			})
		}
		messages = append(messages, reply)
	}
}

func TestRecordingSurvivesTrouble(t *testing.T) {
	const whole = "s1: 1 256+256 @0s, 2 768+256 @2s*, 3 1280+256 @4s*"
	for name, test := range map[string]struct {
		spoil      func(*tape) string
		want, note string
		hits       int64
	}{
		"a kill and a restart": {func(tp *tape) string {
			before := newTape()
			before.chat(0, 2)
			tp.chat(2, 3)
			return before.text() + `{"recording":1,"key_id":"00` + "\n" + tp.text()
		}, whole, "still being written: 1 (the first: in:3)", 256 + 768},
		"files out of order": {func(tp *tape) string {
			tp.chat(0, 3)
			slices.Reverse(tp.rows)
			return tp.text()
		}, whole, "", 256 + 768},
		"no usage": {func(tp *tape) string {
			tp.chat(0, 3)
			for i := range tp.rows {
				tp.rows[i].InputTokens, tp.rows[i].OutputTokens = nil, nil
			}
			return tp.text()
		}, whole, "prompt lengths estimated at 4.0 bytes a token, for lack of a count: 3", 256 + 768},
		"a failed request that a later one builds on": {func(tp *tape) string {
			tp.chat(0, 2)
			tp.rows[1].Status, tp.rows[1].Outcome = 503, "failed"
			tp.chat(1, 3)
			return tp.text()
		}, whole, "that failed, or ended before their first token: 1", 256 + 768},
		"a lost first file": {func(tp *tape) string {
			tp.chat(0, 3)
			tp.rows[0] = recording.Row{Version: recording.Version, DroppedRows: 1}
			return tp.text()
		}, "s1: 1 768+256 @0s, 2 1280+256 @2s*", "a row which is missing, and so share too little: 1", 768},
		"parts in a circle": {func(tp *tape) string {
			tp.chat(0, 3)
			tp.rows[0].Base = tp.rows[2].Parts[1].ID
			return tp.text()
		}, "", "", -1},
	} {
		t.Run(name, func(t *testing.T) {
			w := mustParse(t, test.spoil(newTape()), Options{})
			requireSound(t, w)
			requireNote(t, w, test.note)
			if test.hits < 0 {
				return
			}
			requireOutline(t, w, test.want)
			if got := idealHits(w); got != test.hits {
				t.Errorf("got %d hits, want %d", got, test.hits)
			}
		})
	}
	requireRefusal(t, `{"recording":2,"t_unix":0}`, Options{}, "version 2 needs a newer turnload")
}
