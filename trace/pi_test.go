package trace

import (
	"strings"
	"testing"
)

func logMillis(second float64) int64 { return 1_800_000_000_000 + int64(1000*second) }

func piHeader(id string, second float64) string {
	return toJSON(fields{"type": "session", "version": 3, "id": id, "timestamp": logTime(second), "cwd": "/app"}) + "\n"
}

// piEntry returns an entry that is written at a second. A parent of "" makes it a root.
func piEntry(id, parent string, second float64, rest fields) string {
	entry := fields{"type": "message", "id": id, "parentId": nil, "timestamp": logTime(second)}.with(rest)
	if parent != "" {
		entry["parentId"] = parent
	}
	return toJSON(entry) + "\n"
}

func piReply(second float64, input int, changes fields) fields {
	return fields{
		"role": "assistant", "model": "m", "stopReason": "stop", "timestamp": logMillis(second),
		"usage": fields{"input": input - 96, "cacheRead": 64, "cacheWrite": 32, "output": 8},
	}.with(changes)
}

// piTurn returns a person's message, and a reply with an id that takes a second.
func piTurn(id, parent string, second float64, input int, changes fields) string {
	return piEntry("asks "+id, parent, second, fields{"message": fields{"role": "user"}}) +
		piEntry(id, "asks "+id, second+1, fields{"message": piReply(second, input, changes)})
}

func TestPiForksCountOnce(t *testing.T) {
	history := piTurn("a", "", 0, 640, nil)
	original, fork := piHeader("one", 0)+history+piTurn("b", "a", 10, 1280, nil), piHeader("two", 20)+history+piTurn("c", "a", 20, 1920, nil)
	w := requireEitherOrder(t, []string{original, fork}, "s1: 1 640+8 @0s, 2 1280+8 @10s*", "s2: 3 1920+8 @20s")
	requireHits(t, w, 640+640)
	requireKinds(t, w, "TTT")
	requireOutline(t, mustParse(t, original+fork, Options{}), strings.Split(outline(w), "\n")...)
	requireOutline(t, mustParse(t, fork, Options{}), "s1: 1 640+8 @0s, 2 1920+8 @20s*")
}

func TestPiBranchesAndCompactions(t *testing.T) {
	start := piHeader("one", 0) + piTurn("a", "", 0, 640, nil) + piTurn("b", "a", 10, 1280, nil)
	for rest, hits := range map[string]int64{
		piTurn("c", "b", 20, 1920, nil): 1280,
		piTurn("c", "a", 20, 1920, nil): 640,
		piTurn("c", "", 20, 1920, nil):  64,
		piEntry("x", "b", 15, fields{"type": "compaction"}) + piTurn("c", "x", 20, 1920, nil):     64,
		piEntry("x", "a", 15, fields{"type": "branch_summary"}) + piTurn("c", "x", 20, 1920, nil): 640,
	} {
		requireHits(t, mustParse(t, start+rest, Options{}), 640+hits)
	}
}

func TestPiRepliesThatEndedEarly(t *testing.T) {
	start := piHeader("one", 0) + piTurn("a", "", 0, 640, nil)
	text, none := []fields{{"type": "thinking", "thinking": strings.Repeat("word", 50)}}, fields{"input": 0, "output": 0}
	checkLogCases(t, map[string]logCase{
		"aborted with usage":    {start + piTurn("b", "a", 10, 700, fields{"stopReason": "aborted", "content": text}), "640+8 700+50", "estimated"},
		"aborted without usage": {start + piTurn("b", "a", 10, 0, fields{"stopReason": "aborted", "content": text, "usage": none}), "640+8", "that failed: 1"},
		"no usage":              {start + piTurn("b", "a", 10, 0, fields{"usage": none}), "640+8", "missing or 0: 1"},
		"still being written":   {start + `{"type":"message","id":"b","mess`, "640+8", "still being written: 1"},
	})
}

func TestPiSubagentsAreReadFromTheirResult(t *testing.T) {
	result := fields{"role": "toolResult", "details": fields{"results": []fields{
		{"agent": "scout", "messages": []fields{{"role": "user"}, piReply(2, 300, nil), piReply(4, 400, nil)}},
	}}}
	log := piHeader("one", 0) + piTurn("a", "", 0, 640, nil) + piEntry("r", "a", 6, fields{"message": result}) + piEntry("b", "r", 7, fields{"message": piReply(6, 700, nil)})
	requireKinds(t, mustParse(t, log, Options{}), "Tssm")
}

func TestPiKnowsNoHitRatioOfAServerThatReportsNone(t *testing.T) {
	silent := fields{"usage": fields{"input": 640, "output": 8, "cacheRead": 0, "cacheWrite": 0}}
	if w := mustParse(t, piHeader("one", 0)+piTurn("a", "", 0, 0, silent)+piTurn("b", "a", 10, 0, silent), Options{}); w.ProviderHitRatio != nil {
		t.Errorf("got the provider's hit ratio %v", *w.ProviderHitRatio)
	}
}
