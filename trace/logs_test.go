package trace

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/workload"
)

// The totals were worked out apart from this package.
func TestPublicLogs(t *testing.T) {
	for name, want := range map[string]struct {
		shape string
		input int64
		// The ideal hit ratio lies between these.
		provider, low, high float64
	}{
		"claude-code":                         {"153(3)", 15_366_869, 14_972_534.0 / 15_366_869, 0.974, 0.985},
		"claude-code-newer":                   {"10", 418_193, 0.942, 0.85, 0.942}, // its cache was warm
		"codex":                               {"14(3,2),3", 552_364, 22 * 1024.0 / 552_364, 0.4, 0.5},
		"codex-older":                         {"9", 95_819, 0.830, 0.830, 0.88},
		"otel/tempo_export_with_batches.json": {"2", 2256 + 2392, 0, 0.47, 2256.0 / 4648},
	} {
		trace := mustOpen(t, testenv.Shared(t, "agents/logs/"+name), Options{})
		s, w := trace.Stats(), workload.Reveal(trace)
		if got := shape(w.Sessions); got != want.shape || s.InputTokens != want.input ||
			math.Abs(*s.ProviderHitRatio-want.provider) > 0.001 || *s.IdealHitRatio < want.low || *s.IdealHitRatio > want.high {
			t.Errorf("%s: got the sessions %s, %d tokens, and the ratios %v and %v; want %+v", name, got, s.InputTokens, *s.ProviderHitRatio, *s.IdealHitRatio, want)
		}
		again := mustParse(t, native(t, w), Options{})
		if outline(again) != outline(w) || idealHits(again) != *s.IdealHitTokens {
			t.Errorf("%s plays otherwise once converted", name)
		}
	}
	for name, want := range map[string]string{"litellm": "1,1", "otel/flat_spans.json": "3"} {
		if got := shape(workload.Reveal(mustOpen(t, testenv.Shared(t, "agents/logs/"+name), Options{})).Sessions); got != want {
			t.Errorf("%s: got the sessions %s, want %s", name, got, want)
		}
	}
}

// claudeTurn returns the rows of a request that starts at a second and takes one.
func claudeTurn(session, agent, id string, second, input, cached int) string {
	row := func(uuid, parent, kind string, second int, rest string) string {
		return fmt.Sprintf(`{"parentUuid":%q,"isSidechain":%v,"sessionId":%q,"agentId":%q,"type":%q,"uuid":%q,"timestamp":%q%s}`+"\n",
			parent, agent != "", session, agent, kind, uuid, time.Unix(1_800_000_000+int64(second), 0).UTC().Format(time.RFC3339), rest)
	}
	return row("asks "+id, "", "user", second, `,"message":{"content":"SECRET"}`) + row("answers "+id, "asks "+id, "assistant", second+1,
		fmt.Sprintf(`,"message":{"id":%q,"model":"SECRET","stop_reason":"end_turn","usage":{"input_tokens":%d,"cache_read_input_tokens":%d,"output_tokens":8}}`, id, input-cached, cached))
}

func writeTree(t testing.TB, contents map[string]string) string {
	folder := t.TempDir()
	for name, content := range contents {
		if err := os.MkdirAll(filepath.Join(folder, filepath.Dir(name)), 0o700); err != nil {
			t.Fatal(err)
		}
		writeFile(t, folder, name, content)
	}
	return folder
}

func TestClaudeCodeFolderAsItLiesOnDisk(t *testing.T) {
	const main = "SECRET-main"
	result := func(agent, status string, second int) string {
		return fmt.Sprintf(`{"sessionId":%q,"type":"user","uuid":%q,"timestamp":"2027-01-15T08:00:%02dZ","toolUseResult":{"agentId":%[2]q,"status":%[4]q}}`+"\n", main, agent, second, status)
	}
	folder := writeTree(t, map[string]string{
		"settings.json": `{"model":"SECRET"}`,
		"history.jsonl": `{"display":"SECRET","timestamp":1,"sessionId":"x"}`,
		"projects/SECRET/a.jsonl": claudeTurn(main, "", "m1", 0, 1280, 640) + result("watch", "async_launched", 2) + result("search", "completed", 8) +
			claudeTurn(main, "", "m2", 9, 1920, 1280) + `{"parentUuid":"x","type":"assi`,
		"projects/SECRET/a/subagents/agent-watch.jsonl":      claudeTurn(main, "watch", "w1", 2, 640, 0),
		"projects/SECRET/a/subagents/agent-search.jsonl":     claudeTurn(main, "search", "s1", 3, 640, 0),
		"projects/SECRET/a/subagents/agent-acompact-1.jsonl": claudeTurn(main, "acompact-1", "c1", 12, 2560, 1920),
		"projects/SECRET/a/tool-results/page.json":           "<html>",
		// A fork copies its history, and a resumed session reads its own from the cache.
		"projects/SECRET/b.jsonl":     claudeTurn("fork", "", "m1", 0, 1280, 640) + claudeTurn("fork", "", "f1", 20, 1600, 1280),
		"projects/other/c.jsonl":      claudeTurn("resumed", "", "r1", 30, 64_000, 63_000),
		"projects/other/d.jsonl":      claudeTurn("new", "", "n1", 40, 1280, 640),
		"projects/other/empty.jsonl":  "",
		"projects/other/memory/a.md":  "# SECRET",
		"projects/other/codex.jsonl":  "{",
		"projects/other/binary.jsonl": "\x00\x01",
	})
	w := workload.Reveal(mustOpen(t, folder, Options{}))
	requireOutline(t, w,
		"s1: 1 1280+8 @0s, 4 1920+8 @9s* awaits[1], 5 2560+8 @12s*", "s1/agent1: 2 640+8 @2s", "s1/agent2: 3 640+8 @3s",
		"s2: 6 1600+8 @20s", "s3: 7 64000+8 @30s", "s4: 8 1280+8 @40s")
	if got, want := idealHits(w), int64(1280+1920+1280+640+640); got != want {
		t.Errorf("got %d hits, want %d", got, want)
	}
	for _, note := range []string{"that are not logs: 7", "being written: 1", "that count once: 1"} {
		requireNote(t, w, note)
	}
	if shared := native(t, w); strings.Contains(shared, "SECRET") {
		t.Errorf("the converted trace gives something away:\n%s", shared)
	}

	writeFile(t, folder, "history.jsonl", `{"display":"more"}`)
	if again := workload.Reveal(mustOpen(t, folder, Options{})); again.Digest != w.Digest {
		t.Error("a file that is no log changed the digest")
	}
}

func TestCodexForkDoesNotRepeatItsParentsRequests(t *testing.T) {
	parent := contentOf(t, sample("codex.jsonl"))
	fork := `{"timestamp":"2026-05-04T10:00:30Z","type":"session_meta","payload":{"id":"fork","parent_thread_id":"demo"}}` + "\n" + parent +
		`{"timestamp":"2026-05-04T10:00:31Z","type":"event_msg","payload":{"type":"task_started"}}
{"timestamp":"2026-05-04T10:00:33Z","type":"token_usage_record","payload":{"usage":{"input_tokens":2000,"output_tokens":5}}}`
	w := workload.Reveal(mustOpen(t, writeTree(t, map[string]string{"2026/a.jsonl": parent, "2026/b.jsonl": fork}), Options{}))
	requireOutline(t, w, "s1: 1 1024+300 @0s, 2 1536+20 @5s*, 3 1408+10 @19s", "s1/agent1: 4 2000+5 @30s")
	if got := idealHits(w); got != 1024+1088+1408 {
		t.Errorf("got %d hits", got)
	}
}

func TestLiteLLMSpendLogs(t *testing.T) {
	const header = "request_id,call_type,startTime,endTime,prompt_tokens,completion_tokens,session_id,cache_hit,metadata,proxy_server_request\n"
	row := func(second, input int, session, rest string) string {
		return fmt.Sprintf("r,acompletion,2026-01-02 10:00:0%d,2026-01-02 10:00:0%[1]d.5,%d,8,%s,%s\n", second, input, session, rest)
	}
	// Without text, a session id is all there is to go by; a short side call does not break the chain.
	w := mustParse(t, header+row(0, 640, "a", "None,{},{}")+row(1, 70, "a", "False,{},{}")+row(2, 640, "a", "True,{},{}")+
		row(3, 1280, "a", `None,"{""usage_object"":{""prompt_tokens_details"":{""cached_tokens"":597}}}",{}`), Options{})
	requireOutline(t, w, "s1: 1 640+8 @0s, 2 70+8 @1s, 3 1280+8 @3s*")
	if hits := idealHits(w); hits != 640 || *w.ProviderHitRatio != 0.3 {
		t.Errorf("got %d hits, and the provider %v", hits, *w.ProviderHitRatio)
	}

	body := func(messages string) string {
		return `None,{},"` + strings.ReplaceAll(`{"messages":[{"role":"user","content":"hi"}`+messages+`]}`, `"`, `""`) + `"`
	}
	w = mustParse(t, header+row(0, 640, "a", body(""))+row(2, 700, "b", body(`,{"role":"assistant","content":"yes"},{"role":"user","content":"so"}`)), Options{})
	requireOutline(t, w, "s1: 1 640+8 @0s, 2 700+8 @2s*")

	requireRefusal(t, header+row(0, 640, "a", "TRUE,{},{}"), Options{}, "holds no requests; skipped rows that generated nothing")

	if w = mustParse(t, header+row(0, 640, "a", "None,{},{}")+row(1, 700, "b", "None,{},{}"), Options{}); w.BlockSize != 0 || !w.Sessionless {
		t.Errorf("rows that say nothing of sharing got hash ids or sessions: %q", w.Notes)
	}
}

func TestTemplateSettingsAreForLogsAlone(t *testing.T) {
	requireRefusal(t, timedRows("0"), Options{SystemFirst: true}, "are for recordings and logs, and this is a mooncake trace")
	requireRefusal(t, timedRows("0"), Options{OldReasoning: "maybe"}, "want keep or drop")
}
