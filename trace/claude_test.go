package trace

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/turnload/turnload/internal/workload"
)

func logTime(second float64) string {
	return time.Unix(1_800_000_000, 0).Add(time.Duration(second * float64(time.Second)).Round(time.Millisecond)).UTC().Format(time.RFC3339Nano)
}

// A transcript writes the rows of one Claude Code agent, each the child of the last.
type transcript struct {
	session, agent string
	rows           []string
}

func (tr *transcript) add(kind string, second float64, rest string) *transcript {
	uuid := func(row int) string { return fmt.Sprint(tr.session, tr.agent, "-", row) }
	tr.rows = append(tr.rows, fmt.Sprintf(`{"parentUuid":%q,"uuid":%q,"isSidechain":%v,"sessionId":%q,"agentId":%q,"type":%q,"timestamp":%q,%s}`+"\n",
		uuid(len(tr.rows)-1), uuid(len(tr.rows)), tr.agent != "", tr.session, tr.agent, kind, logTime(second), rest))
	return tr
}

func (tr *transcript) user(second float64) *transcript { return tr.add("user", second, `"message":{}`) }

// block adds an assistant row. A stopReason of "" marks a count from the start of the stream.
func (tr *transcript) block(second float64, id, stopReason, usage string) *transcript {
	return tr.add("assistant", second, fmt.Sprintf(`"message":{"id":%q,"model":"large","stop_reason":%q,"usage":{%s}}`, id, stopReason, usage))
}

// turn adds a request that takes a second.
func (tr *transcript) turn(second float64, id string, input int) *transcript {
	return tr.user(second).block(second+1, id, "end_turn", claudeUsage(input, 8))
}

func (tr *transcript) String() string { return strings.Join(tr.rows, "") }

func claudeUsage(input, output int) string {
	return fmt.Sprintf(`"input_tokens":%d,"cache_read_input_tokens":0,"output_tokens":%d`, input, output)
}

func claudeSession(name string) *transcript { return &transcript{session: name} }

func openTree(t *testing.T, contents map[string]string) *workload.Trace {
	t.Helper()
	return workload.Reveal(mustOpen(t, writeTree(t, contents), Options{}))
}

// requireEitherOrder reads some files under names that put them in each of two orders.
func requireEitherOrder(t *testing.T, contents []string, want ...string) (w *workload.Trace) {
	t.Helper()
	for _, step := range []int{1, -1} {
		named := map[string]string{}
		for i, content := range contents {
			named[fmt.Sprint(50+step*i, ".jsonl")] = content
		}
		w = openTree(t, named)
		requireOutline(t, w, want...)
	}
	return w
}

func requireNothingSkipped(t *testing.T, w *workload.Trace) {
	t.Helper()
	if notes := strings.Join(w.Notes, "\n"); strings.Contains(notes, "skipped") || strings.Contains(notes, "count once") {
		t.Errorf("a healthy log has the notes\n%s", notes)
	}
}

const randomID = "msg_01Zq8kT3vYbN5xWc"

func TestClaudeCodeRowsOfOneReply(t *testing.T) {
	for name, test := range map[string]struct {
		log  *transcript
		want string
	}{
		"a gateway gives every reply one id": {
			claudeSession("a").turn(0, "relay", 640).turn(5, "relay", 1280).turn(9, "relay", 1920), "s1: 1 640+8 @0s, 2 1280+8 @5s*, 3 1920+8 @9s*",
		},
		"one id, and a question asked twice": {claudeSession("a").turn(0, "relay", 640).turn(5, "relay", 640), "s1: 1 640+8 @0s, 2 640+8 @5s"},
		"one id, and no final counts": {
			claudeSession("a").user(0).block(1, randomID, "", claudeUsage(640, 1)).user(2).block(3, randomID, "", claudeUsage(1280, 1)), "s1: 1 640+1 @0s, 2 1280+1 @2s*",
		},
		"a row of a new type": {
			claudeSession("a").user(0).add("retry", 1, `"message":{"usage":{`+claudeUsage(640, 8)+`}}`), "s1: 1 640+8 @0s",
		},
		"no id": {
			claudeSession("a").user(0).block(1, "", "", claudeUsage(640, 1)).block(2, "", "tool_use", claudeUsage(640, 30)).turn(3, "", 1280), "s1: 1 640+30 @0s, 2 1280+8 @3s*",
		},
		"a tool's result between two blocks": {
			claudeSession("a").user(0).block(1, "relay", "tool_use", claudeUsage(640, 30)).user(2).block(3, "relay", "tool_use", claudeUsage(640, 30)), "s1: 1 640+30 @0s",
		},
		"a stream that starts with counts of 0": {
			claudeSession("a").user(0).block(1, "relay", "", claudeUsage(0, 0)).user(2).block(3, "relay", "tool_use", claudeUsage(640, 30)), "s1: 1 640+30 @0s",
		},
		"a stream that starts with a guess": {
			claudeSession("a").user(0).block(1, randomID, "", claudeUsage(900, 1)).user(2).block(3, randomID, "tool_use", claudeUsage(640, 30)), "s1: 1 640+30 @0s",
		},
		"iterations without a model, or none": {
			claudeSession("a").user(0).block(1, "m1", "end_turn", claudeUsage(640, 8)+`,"iterations":[{"type":"message","model":null,`+claudeUsage(640, 8)+`}]`).
				user(2).block(3, "m2", "end_turn", claudeUsage(1280, 8)+`,"iterations":[]`), "s1: 1 640+8 @0s, 2 1280+8 @2s*",
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := mustParse(t, test.log.String(), Options{})
			requireOutline(t, w, test.want)
			requireNothingSkipped(t, w)
		})
	}
}

func TestClaudeCodeIterationsAreRequests(t *testing.T) {
	advised := claudeSession("a").user(0).block(10, "m1", "end_turn", claudeUsage(640+1280, 38)+
		`,"iterations":[{"type":"message",`+claudeUsage(640, 9)+`},{"type":"advisor_message","model":"larger",`+claudeUsage(700, 59)+`},{"type":"message",`+claudeUsage(1280, 29)+`}]`)
	requireOutline(t, mustParse(t, advised.String(), Options{}), "s1: 1 640+9 @0s, 3 1280+29 @7s* awaits[0]", "s1/agent1: 2 700+59 @1s")

	// The sums leave the server's compaction out, and what follows it starts from the summary.
	compacted := claudeSession("a").user(0).block(10, "m1", "end_turn", claudeUsage(1280, 49)+`,"iterations":[{"type":"compaction",`+claudeUsage(640, 49)+`},{"type":"message",`+claudeUsage(1280, 49)+`}]`)
	requireOutline(t, mustParse(t, compacted.String(), Options{}), "s1: 1 640+49 @0s, 2 1280+49 @5s")
}

func TestClaudeCodeSubagentsInProgressRows(t *testing.T) {
	subagent := (&transcript{session: "a", agent: "scout"}).
		user(2).block(3, "s1", "", claudeUsage(320, 1)).block(4, "s1", "tool_use", claudeUsage(320, 20)).user(5).block(7, "s2", "", claudeUsage(960, 1))
	main := claudeSession("a").turn(0, "m1", 640)
	for i, second := range map[int]float64{0: 2, 2: 4, 3: 5} { // the rows with text are left out
		main.add("progress", second, `"data":{"type":"agent_progress","agentId":"scout","message":`+strings.TrimSpace(subagent.rows[i])+`}`)
	}
	result := `"toolUseResult":{"agentId":"scout","status":"completed","usage":{` + claudeUsage(960, 77) + `}}`
	main.add("user", 7, result).turn(8, "m2", 1280)

	for _, contents := range [][]string{{main.String()}, {main.String(), subagent.String()}} {
		requireNothingSkipped(t, requireEitherOrder(t, contents, "s1: 1 640+8 @0s, 4 1280+8 @8s* awaits[0]", "s1/agent1: 2 320+20 @2s, 3 960+77 @5s*"))
	}

	w := mustParse(t, claudeSession("a").turn(0, "m1", 640).add("user", 7, result).String(), Options{})
	requireOutline(t, w, "s1: 1 640+8 @0s")
	requireNote(t, w, "skipped subagents whose files were not read, which lie in a folder beside their session's: 1")
}

func TestClaudeCodeCopiesCountOnce(t *testing.T) {
	original := claudeSession("a").turn(0, randomID, 640).turn(10, "m2", 1280).String()
	forked := []string{"s1: 1 640+8 @0s, 2 1280+8 @10s*", "s2: 3 1920+8 @20s"}
	withRequestID := strings.NewReplacer(`"message":{"id"`, `"requestId":"q","message":{"id"`, randomID, "m1").Replace
	for name, test := range map[string]struct{ files, want []string }{
		"a fork with new uuids": {[]string{original, claudeSession("b").turn(0, randomID, 640).turn(20, "f", 1920).String()}, forked},
		"a fork with new times": {[]string{original, claudeSession("b").turn(19, randomID, 640).turn(20, "f", 1920).String()}, forked},
		"a fork with new times and a short id": {
			[]string{withRequestID(original), withRequestID(claudeSession("b").turn(19, randomID, 640).turn(20, "f", 1920).String())}, forked,
		},
		"a fork that says so, and goes on first": {
			[]string{original, strings.Replace(claudeSession("b").turn(0, randomID, 640).turn(5, "f", 1920).String(), `"type"`, `"forkedFrom":{"sessionId":"a"},"type"`, 2)},
			[]string{"s1: 1 640+8 @0s, 3 1280+8 @10s*", "s2: 2 1920+8 @5s"},
		},
		"a side question that repeats its session": {
			[]string{original, (&transcript{session: "a", agent: "aside"}).turn(0, randomID, 640).turn(5, "q", 700).String()},
			[]string{"s1: 1 640+8 @0s, 3 1280+8 @10s* awaits[0]", "s1/agent1: 2 700+8 @5s"},
		},
		"a copy that goes on keeps the subagents": {
			[]string{claudeSession("a").turn(0, "m1", 640).String(), (&transcript{session: "a", agent: "scout"}).turn(2, "s", 320).String(), claudeSession("b").turn(0, "m1", 640).turn(9, "f", 1280).String()},
			[]string{"s1: 1 640+8 @0s, 3 1280+8 @9s* awaits[0]", "s1/agent1: 2 320+8 @2s"},
		},
		"rows written twice": {[]string{original + claudeSession("a").turn(0, randomID, 640).String()}, forked[:1]},
	} {
		t.Run(name, func(t *testing.T) {
			requireNote(t, requireEitherOrder(t, test.files, test.want...), "that count once: 1")
		})
	}

	twins := []string{claudeSession("a").turn(0, "relay", 640).String(), claudeSession("b").turn(3, "relay", 640).String()}
	requireNothingSkipped(t, requireEitherOrder(t, twins, "s1: 1 640+8 @0s", "s2: 2 640+8 @3s"))

	// Agents that start together send one prompt, and an id may be made of the time.
	for _, end := range []float64{1, 1.5} {
		const id = "chatcmpl-1800000000"
		twins = []string{claudeSession("a").turn(0, id, 640).String(), claudeSession("b").user(0.5).block(end, id, "end_turn", claudeUsage(640, 9)).String()}
		requireNothingSkipped(t, requireEitherOrder(t, twins, "s1: 1 640+8 @0s", "s2: 2 640+9 @500ms"))
	}
}

func TestClaudeCodeCountsWhatItPassesOver(t *testing.T) {
	log := claudeSession("a").turn(0, "m1", 640).turn(2, "m2", 0).
		add("assistant", 4, `"isApiErrorMessage":true,"message":{"model":"<synthetic>"}`).
		add("assistant", 5, `"message":{"model":"<synthetic>"}`).
		user(6).add("assistant", 7, `"message":{"id":"m3"}`).String() + `{"type":"assistant","message":{"id":"m4"}}` + "\n"
	w := mustParse(t, log, Options{})
	requireOutline(t, w, "s1: 1 640+8 @0s")
	for _, note := range []string{"that failed: 1", "usage is missing or 0: 2", "have no timestamp: 1"} {
		requireNote(t, w, note)
	}

	far := claudeSession("a").turn(0, "m1", 640).turn(1e9, "m2", 1280).String()
	requireRefusal(t, far, Options{}, "in:4: timestamp: more than 20 years")
	requireNote(t, mustParse(t, far, Options{SkipBadRows: true}), "bad rows skipped: 1")
}

func TestClaudeCodeRowsInAnyOrder(t *testing.T) {
	rows := slices.Concat(
		claudeSession("a").user(0).block(1, "relay", "", claudeUsage(640, 1)).block(2, "relay", "tool_use", claudeUsage(640, 30)).turn(9, "relay", 1280).rows,
		(&transcript{session: "a", agent: "scout"}).turn(3, "relay", 320).turn(5, "relay", 640).rows)
	want := mustParse(t, strings.Join(rows, ""), Options{})
	requireOutline(t, want, "s1: 1 640+30 @0s, 4 1280+8 @9s* awaits[0]", "s1/agent1: 2 320+8 @3s, 3 640+8 @5s*")
	rapid.Check(t, func(t *rapid.T) {
		requireSameModel(t, mustParse(t, strings.Join(rapid.Permutation(rows).Draw(t, "rows"), ""), Options{}), want)
	})
}
