package trace

import (
	"fmt"
	"testing"
)

// A rollout writes the rows of one Codex thread.
type rollout struct {
	text  string
	total int
}

func thread(id string, second float64, rest string) *rollout {
	return new(rollout).add(second, "session_meta", fmt.Sprintf(`"id":%q%s`, id, rest))
}

func (r *rollout) add(second float64, kind, payload string) *rollout {
	r.text += fmt.Sprintf(`{"timestamp":%q,"type":%q,"payload":{%s}}`+"\n", logTime(second), kind, payload)
	return r
}

// exchange adds a user's message and its reply.
func (r *rollout) exchange(start, end float64) *rollout {
	return r.add(start, "response_item", `"type":"message","role":"user"`).add(end, "response_item", `"type":"message","role":"assistant"`)
}

func codexUsage(input int) string {
	return fmt.Sprintf(`{"input_tokens":%d,"cached_input_tokens":0,"output_tokens":8}`, input)
}

// count adds a token_count, which leaves the total as it is.
func (r *rollout) count(second float64, input int) *rollout {
	return r.add(second, "event_msg", fmt.Sprintf(`"type":"token_count","info":{"total_token_usage":{"total_tokens":%d},"last_token_usage":%s}`, r.total, codexUsage(input)))
}

// older adds a request as the versions without records write it.
func (r *rollout) older(start, end float64, input int) *rollout {
	r.total += input + 8
	return r.exchange(start, end).count(end, input)
}

func (r *rollout) record(second float64, maker string, input, total int) *rollout {
	return r.add(second, "token_usage_record", fmt.Sprintf(`"thread_id":%q,"usage":%s,"thread_token_usage":{"total_tokens":%d}`, maker, codexUsage(input), total))
}

func (r *rollout) newer(start, end float64, maker string, input int) *rollout {
	r.total += input + 8
	return r.exchange(start, end).record(end, maker, input, r.total).count(end, input)
}

func TestCodexUsageCountsOnce(t *testing.T) {
	for name, test := range map[string]struct {
		log  *rollout
		want string
	}{
		"resumed under other versions": {
			thread("p", 0, "").newer(0, 1, "p", 640).older(5, 6, 1280).newer(9, 10, "p", 1920), "s1: 1 640+8 @0s, 2 1280+8 @5s*, 3 1920+8 @9s*",
		},
		"counts that come again": {thread("p", 0, "").older(0, 1, 640).exchange(5, 6).count(6, 640).add(6, "event_msg", `"type":"token_count","info":null`).
			record(6, "p", 1280, 1936), "s1: 1 640+8 @0s, 2 1280+8 @5s*"},
		"two requests with equal counts": {thread("p", 0, "").newer(0, 1, "p", 640).older(5, 6, 640), "s1: 1 640+8 @0s, 2 640+8 @5s"},
		"equal counts, and no totals":    {thread("p", 0, "").exchange(0, 1).count(1, 640).count(2, 640).exchange(5, 6).count(6, 640), "s1: 1 640+8 @0s, 2 640+8 @5s"},
		"a repeat that has the total":    {thread("p", 0, "").exchange(0, 1).count(1, 640).record(1, "p", 640, 648), "s1: 1 640+8 @0s"},
		"a compaction that only a record has": {
			thread("p", 0, "").newer(0, 1, "p", 640).record(3, "p", 700, 1356).add(3, "compacted", "").count(3, 640).count(3, 0).older(5, 6, 1280),
			"s1: 1 640+8 @0s, 2 700+8 @1s*, 3 1280+8 @5s",
		},
		"a message from another agent": {
			thread("p", 0, "").older(0, 1, 640).add(7, "response_item", `"type":"agent_message"`).add(8, "response_item", `"type":"reasoning"`).record(8, "p", 1280, 1936),
			"s1: 1 640+8 @0s, 2 1280+8 @7s*",
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := mustParse(t, test.log.text, Options{})
			requireOutline(t, w, test.want)
			requireNothingSkipped(t, w)
		})
	}

	w := mustParse(t, thread("p", 0, "").older(0, 1, 640).exchange(2, 3).older(60, 61, 1280).exchange(70, 71).count(71, 0).text, Options{})
	requireOutline(t, w, "s1: 1 640+8 @0s, 2 1280+8 @1m0s*")
	requireNote(t, w, "usage is missing or 0: 2")
}

func TestCodexForks(t *testing.T) {
	const forks, spawns = `,"forked_from_id":"p"`, `,"forked_from_id":"p","parent_thread_id":"p"`
	parent := func() *rollout { return thread("p", 0, "").older(0, 1, 640).older(5, 6, 1280) }
	// A fork stamps what it copies with its own time.
	fork := func(id string, at float64, meta string) *rollout {
		return thread(id, at, meta).older(at, at+0.001, 640).older(at+0.001, at+0.002, 1280)
	}
	const first, once, unread = "s1: 1 640+8 @0s, 2 1280+8 @5s*", "that count once: ", "whose file was not read: "
	for name, test := range map[string]struct {
		files, want []string
		note        string
	}{
		"beside its parent":  {[]string{parent().text, fork("c", 20, forks).older(30, 31, 1920).text}, []string{first, "s2: 3 1920+8 @30s"}, once + "2"},
		"joined to its file": {[]string{fork("c", 20, forks).older(30, 31, 1920).text + parent().text}, []string{first, "s2: 3 1920+8 @30s"}, once + "2"},
		"alone":              {[]string{fork("c", 20, forks).older(20.1, 20.5, 1920).text}, []string{"s1: 1 1920+8 @0s"}, unread + "2"},
		"alone, and held up while it copied": {
			[]string{thread("c", 20, forks).older(20, 21.5, 640).older(21.5, 21.501, 1280).older(30, 31, 1920).text}, []string{"s1: 1 1920+8 @0s"}, unread + "2",
		},
		"alone, with its parent's times": {
			[]string{thread("c", 20, forks).older(0, 3, 640).older(5, 9, 1280).older(30, 31, 1920).text}, []string{"s1: 1 1920+8 @0s"}, unread + "2",
		},
		"alone, with records": {
			[]string{thread("c", 20, forks).newer(20, 21, "p", 640).newer(21, 21.01, "c", 1920).text}, []string{"s1: 1 1920+8 @0s"}, unread + "1",
		},
		"twins": {
			[]string{parent().text, fork("c", 20, spawns).older(21, 22, 1920).text, fork("d", 20, spawns).older(21, 22, 1920).text},
			[]string{first, "s1/agent1: 3 1920+8 @21s", "s1/agent2: 4 1920+8 @21s"}, once + "4",
		},
		"a twin of its parent's next request": {
			[]string{parent().older(20.5, 21, 1920).text, fork("c", 20, forks).older(21, 22, 1920).text}, []string{first + ", 3 1920+8 @20.5s*", "s2: 4 1920+8 @21s"}, once + "2",
		},
		"a fork of a fork": {
			[]string{parent().text, fork("c", 20, forks).older(30, 31, 1920).text, fork("d", 40, `,"forked_from_id":"c"`).older(40.002, 40.003, 1920).older(50, 51, 2560).text},
			[]string{first, "s2: 3 1920+8 @30s", "s3: 4 2560+8 @50s"}, once + "5",
		},
		"one thread in two files that differ": {[]string{parent().text, thread("p", 0, `,"cwd":"/moved"`).older(0, 1, 640).text}, []string{first}, once + "1"},
		"one thread twice in a file":          {[]string{parent().text + parent().text}, []string{first}, once + "2"},
	} {
		t.Run(name, func(t *testing.T) { requireNote(t, requireEitherOrder(t, test.files, test.want...), test.note) })
	}

	w := openTree(t, map[string]string{"a.jsonl": fork("c", 20, forks).older(30, 31, 1920).text, "b.jsonl": parent().text})
	if got := idealHits(w); got != 640+1280 {
		t.Errorf("got %d hits: the fork must share its parent's prompt", got)
	}
	unrelated := []string{parent().text, thread("q", 20, "").older(20, 21, 640).text}
	requireNothingSkipped(t, requireEitherOrder(t, unrelated, first, "s2: 3 640+8 @20s"))
}
