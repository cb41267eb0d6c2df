package trace

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/workload"
)

// outline writes a line for each session, and in it each turn as
// chat id, input+output, and when it is due; a * marks one that continues another.
func outline(w *workload.Trace) string {
	var lines []string
	for _, top := range w.Sessions {
		for session := range top.WithSubagents() {
			line := session.ID + ":"
			for _, turn := range session.Turns {
				line += fmt.Sprintf(" %s %d+%d @%v", turn.ChatID, turn.Input, turn.Output, top.Start+turn.Due)
				if turn.Continues {
					line += "*"
				}
				if len(turn.Awaits) > 0 {
					line += fmt.Sprint(" awaits", turn.Awaits)
				}
				line += ","
			}
			lines = append(lines, strings.TrimSuffix(line, ","))
		}
	}
	return strings.Join(lines, "\n")
}

func requireOutline(t *testing.T, w *workload.Trace, want ...string) {
	t.Helper()
	if got := outline(w); got != strings.Join(want, "\n") {
		t.Errorf("got\n%s\nwant\n%s", got, strings.Join(want, "\n"))
	}
}

func TestSamples(t *testing.T) {
	for _, test := range []struct {
		file, format string
		blockSize    int
		hits         int64
		note         string
		sessions     []string
	}{
		// This file is the native format as released. It must load like this for ever.
		{"native-v1.jsonl", "native", 16, 16 + 32 + 48 + 48, "", []string{
			"main: 1 40+8 @0s, 5 60+10 @3.5s* awaits[0], 6 80+5 @6s*, retry 75+5 @8s*",
			"main/explore: 3 32+6 @1s",
			"main/watch: 4 18+2 @1.25s",
			"local: 2 20+4 @500ms",
			"plain: 8 100+20 @9s",
		}},
		{"bailian.jsonl", "native", 16, 16 + 32 + 64, "orphan", []string{
			"0: 0 40+12 @0s, 2 70+9 @3.5s*, 5 90+5 @10s*",
			"1: 1 35+7 @750ms",
			"4: 4 50+3 @4.5s",
		}},
		{"mooncake.jsonl", "mooncake", 512, 512 + 1024 + 700 + 1536, "times taken as milliseconds", []string{
			"1: 1 1300+40 @0s", "2: 2 700+25 @0s", "3: 3 1700+60 @3s", "4: 4 700+10 @3s", "5: 5 2100+30 @6s",
		}},
		// Replies of 200 and 100 tokens take a nominal 4.1 and 2.1 s.
		{"aiperf.jsonl", "aiperf", 512, 1024 + 1024 + 2048, "increments", []string{
			"a: 1 1300+200 @0s, 2 2100+100 @5.6005s*, 3 2250+10 @8.2005s*",
			"b: 4 1100+20 @250ms",
		}},
		{"weka.json", "weka", 64, 64 + 128 + 192 + 256 + 64, "empty prompt or reply", []string{
			"demo: 1 200+30 @0s, 5 300+0 @13s* awaits[0], 6 400+40 @19s*, 7 150+15 @29s",
			"demo/agent_002: 3 130+10 @2.5s, 4 200+20 @8.5s*",
			"demo/agent_001: 2 70+5 @4s",
		}},
		{"dynamo.jsonl", "dynamo", 16, 16, "that are not requests: 1", []string{
			"root: r1 20+4 @0s, r3 40+6 @3.1s* awaits[0]",
			"scout: r2 16+3 @1s",
		}},
		{"azure.csv", "azure", 0, 0, "", []string{"1: 1 300+40 @0s", "2: 2 1200+100 @1.4999999s", "3: 3 80+5 @3.7499999s"}},
		{"burstgpt.csv", "burstgpt", 0, 0, "empty prompt or reply", []string{"one: 1 500+50 @0s, 3 600+30 @10s*", "2: 2 0+0 @1.5s"}},
		{"vidur.csv", "vidur", 0, 0, "", []string{"1: 1 2000+12 @0s", "2: 2 150+40 @750ms"}},
		{"vllm-bench.json", "vllm-bench", 0, 0, "that failed: 1", []string{"1: 1 1024+32 @0s", "2: 2 640+48 @500ms", "3: 3 1024+32 @1.5s"}},
		{"ragpulse.jsonl", "ragpulse", 0, 0, "hash_ids are not played", []string{"x: 1 2500+70 @0s, 3 2900+60 @24h0m0s*", "y: 2 2400+50 @1m0s"}},
		// Replies of 5 tokens take a nominal 0.2 s.
		{"dynamo-agentic.jsonl", "dynamo-agentic", 512, 1024, "milliseconds", []string{
			"lead: 1 1024+5 @0s, 4 1536+5 @3.4s* awaits[0]",
			"lead-helper: 2 512+5 @700ms",
			"lead-logger: 3 512+5 @900ms",
		}},
		// The second agent's requests cut the first one's think_time short.
		{"weka-absolute.jsonl", "weka", 64, 64 + 64 + 64, "on their session's clock", []string{
			"late: 1 64+5 @0s, 6 128+5 @2m12s* awaits[0 1]",
			"late/slow: 2 64+5 @1m40s, 3 128+5 @2m9s*",
			"late/quick: 4 64+5 @1m41s, 5 128+5 @2m7s*",
		}},
		// This file is version 1 of the recording format. It must load like this for ever.
		{"recording-v1.jsonl", "recording", 64, 128 + 192, "could not record: 2", []string{"s1: 1 192+8 @0s, 3 320+8 @3s*", "s2: 2 192+8 @1.5s"}},
		// The second reply has no final count, and the third prompt follows a compaction.
		{"claude-code.jsonl", "claude-code", 64, 1024 + 640, "a hit ratio of 0.621", []string{"s1: 1 1024+40 @0s, 2 1280+38 @3s*, 3 1408+20 @8s"}},
		// The first count comes after its tool has run, and twice. The last prompt has lost its reasoning.
		{"codex.jsonl", "codex", 64, 1024 + 1088, "a hit ratio of 0.532", []string{"s1: 1 1024+300 @0s, 2 1536+20 @5s*, 3 1408+10 @19s"}},
		// The refused request is skipped, and the last prompt goes back to the first answer.
		{"pi.jsonl", "pi", 64, 1024 + 1280 + 1280, "that failed: 1", []string{"s1: 1 1024+40 @0s, 2 1280+30 @3s*, 3 1536+20 @9s*, 4 1408+10 @19s*"}},
		// The first reply has 25 tokens of reasoning, and is completed when its tool has run.
		{"opencode.json", "opencode", 64, 1024 + 1280, "a hit ratio of 0.533", []string{"s1: 1 1024+40 @0s, 2 1280+30 @5s*, 3 1536+20 @19s*"}},
		{"litellm.jsonl", "litellm", 64, 128 + 256, "that failed: 1", []string{"s1: 1 256+8 @0s, 3 320+8 @5s*", "s2: 2 256+8 @2s"}},
		{"otel.jsonl", "otel", 64, 256, "around or within them: 1", []string{"s1: 1 256+8 @0s, 2 320+8 @5s*"}},
		{"aiperf-messages.jsonl", "aiperf-messages", 64, 64, "prompt lengths estimated", []string{"s1: 1 66+5 @0s, 2 73+5 @1.7s*"}},
		{"tracelab.jsonl", "tracelab", 0, 0, "", []string{"one: 1 900+50 @0s, 2 1000+20 @6.5s*"}},
	} {
		t.Run(test.file, func(t *testing.T) {
			trace := mustOpen(t, sample(test.file), Options{})
			w := workload.Reveal(trace)
			if hits := idealHits(w); w.Format != test.format || w.BlockSize != test.blockSize || hits != test.hits {
				t.Errorf("got %s, blocks of %d, %d hits; want %s, %d, %d", w.Format, w.BlockSize, hits, test.format, test.blockSize, test.hits)
			}
			if notes := strings.Join(trace.Notes(), "\n"); !strings.Contains(notes, test.note) || test.note == "" && notes != "" {
				t.Errorf("got the notes %q, want %q", notes, test.note)
			}
			requireOutline(t, w, test.sessions...)
			requireRoundTrip(t, w)
		})
	}
}

func TestReleasedNativeFormatIsWrittenBackAsItIs(t *testing.T) {
	want := contentOf(t, sample("native-v1.jsonl"))
	if got := native(t, mustParse(t, want, Options{})); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

// nativeRow returns a row with 10 tokens in and 1 out.
func nativeRow(chat, parent, timestamp any, more string) string {
	return fmt.Sprintf(`{"chat_id":%v,"parent_chat_id":%v,"timestamp":%v,"input_length":10,"output_length":1%s}`+"\n", chat, parent, timestamp, more)
}

func TestNativeSessions(t *testing.T) {
	row := nativeRow
	for name, test := range map[string]struct {
		text string
		want []string
	}{
		"rows in any order, at an epoch": {
			row(1, -1, "1700000002.000001", "") + row(2, -1, 1700000000, "") + row(3, -1, "1700000001.000000001", ""),
			[]string{"2: 2 10+1 @0s", "3: 3 10+1 @1.000000001s", "1: 1 10+1 @2.000001s"}},
		"negative times": {row(1, -1, -1.5, "") + row(2, 1, -0.25, ""), []string{"1: 1 10+1 @0s, 2 10+1 @1.25s"}},
		"a child first in the file, and first in time": {
			row(2, 1, 4, "") + row(1, -1, 5, "") + row(3, -1, 0, ""), []string{"3: 3 10+1 @0s", "1: 1 10+1 @5s, 2 10+1 @5.12s"}},
		"string ids, a null parent, and ids as pandas writes them": {
			row(`"a"`, "null", 0, "") + row("7.0", `"a"`, 1, "") + row(8, "7.0", 2, "") + row(9, "-1.0", 3, "") + row(10, "NaN", 4, ""),
			[]string{"a: a 10+1 @0s, 7 10+1 @1s, 8 10+1 @2s", "9: 9 10+1 @3s", "10: 10 10+1 @4s"}},
		"chat ids that restart in each session": {
			row(0, -1, 0, `,"session_id":"x"`) + row(0, -1, 1, `,"session_id":"y"`) + row(1, 0, 2, `,"session_id":"y"`) + row(1, 0, 3, `,"session_id":"x"`),
			[]string{"x: 0 10+1 @0s, 1 10+1 @3s", "y: 0 10+1 @1s, 1 10+1 @2s"}},
		"a session id without parents, and one that is inherited": {
			row(1, -1, 0, `,"session_id":5`) + row(2, -1, 1, `,"session_id":5`) + row(3, 2, 2, "") + row(5, -1, 3, ""),
			[]string{"5: 1 10+1 @0s, 2 10+1 @1s, 3 10+1 @2s", "5#: 5 10+1 @3s"}},
		"a think time of 0 is not an unknown one": {
			row(1, -1, 0, "") + row(2, 1, 9, `,"time_to_parent_chat":0`) + row(3, 2, 12, `,"time_to_parent_chat":null`),
			[]string{"1: 1 10+1 @0s, 2 10+1 @120ms, 3 10+1 @3.12s"}},
		"a subagent without its parent": {row(1, -1, 0, `,"session_id":"x","parent_session_id":"gone"`), []string{"x: 1 10+1 @0s"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := mustParse(t, test.text, Options{})
			requireOutline(t, w, test.want...)
			requireRoundTrip(t, w)
		})
	}
}

func TestDeepChainInReverse(t *testing.T) {
	const depth = 30_000
	var text strings.Builder
	for i := depth - 1; i >= 0; i-- {
		text.WriteString(nativeRow(i, i-1, 0, ""))
	}
	w := mustParse(t, text.String(), Options{})
	if turns := w.Sessions[0].Turns; len(turns) != depth || turns[0].ChatID != "0" || turns[depth-1].Parent != depth-2 {
		t.Errorf("got %d turns, starting with %s", len(turns), turns[0].ChatID)
	}
}

func TestAIPerfRowsThatRepeatTheHistoryAreWholePrompts(t *testing.T) {
	w := mustParse(t, `{"session_id":"a","input_length":1300,"output_length":5,"hash_ids":[0,1,2]}
{"session_id":"a","input_length":1600,"output_length":5,"hash_ids":[0,1,3,4],"delay":1000}
{"session_id":"b","input_length":100,"output_length":5,"timestamp":50}
{"session_id":"b","input_length":10,"output_length":5,"delay":0}
{"session_id":"b","input_length":20,"output_length":5,"timestamp":9050}`, Options{})
	requireOutline(t, w, "a: 1 1300+5 @0s, 2 1600+5 @1.2s*", "b: 3 100+5 @50ms, 4 115+5 @250ms*, 5 20+5 @9.25s")
}

func TestWekaIDsAreLocalUnlessStatedGlobal(t *testing.T) {
	for scope, want := range map[string]int64{"local": 0, "global": 128} {
		session := `{"id":"same","block_size":64,"hash_id_scope":"` + scope + `","requests":[{"t":0,"in":130,"out":1,"hash_ids":[1,2]}]}` + "\n"
		w := mustParse(t, session+session, Options{})
		requireOutline(t, w, "same: 1 130+1 @0s", "same#2: 2 130+1 @0s")
		if got := idealHits(w); got != want {
			t.Errorf("%s ids give %d hits, want %d", scope, got, want)
		}
	}
}

func TestWekaSessionsConvertedApartShareNothing(t *testing.T) {
	var joined string
	for _, id := range []string{"a", "b"} {
		joined += native(t, mustParse(t, `{"id":"`+id+`","block_size":64,"requests":[{"t":0,"in":130,"out":1,"hash_ids":[1,2]}]}`, Options{}))
	}
	if w := mustParse(t, joined, Options{}); len(w.Sessions) != 2 || idealHits(w) != 0 {
		t.Errorf("these rows share ids:\n%s", joined)
	}
}

func TestHashIDSpellings(t *testing.T) {
	for written, want := range map[string]string{
		`[18446744073709551615, 18446744073709551614]`: `[18446744073709551615,18446744073709551614]`,
		`[-9223372036854775808,9223372036854775807]`:   `[-9223372036854775808,9223372036854775807]`,
		`[ 1.0 , 2e1 ]`:    `[1,20]`,
		`["12","012"]`:     `[12,"012"]`,
		`["a]\"\u0001",3]`: `["a]\"\u0001",3]`,
		`[340282366920938463463374607431768211455,0]`: `[340282366920938463463374607431768211455,0]`,
		`"[4, 5]"`: `[4,5]`,
		`[]`:       `[]`,
		`null`:     `[]`,
	} {
		w := mustParse(t, nativeRow(1, -1, 0, `,"hash_ids":`+written), Options{BlockSize: 5})
		if got := string(w.IDFormat.AppendJSON(nil, w.Sessions[0].Turns[0].Prefix)); got != want {
			t.Errorf("%s came out as %s, want %s", written, got, want)
		}
	}
}

func mooncakeRow(input, blocks int) string {
	return fmt.Sprintf(`{"timestamp":0,"input_length":%d,"output_length":1,"hash_ids":[%s1]}`+"\n", input, strings.Repeat("1,", blocks-1))
}

func TestBlockSize(t *testing.T) {
	for name, test := range map[string]struct {
		text    string
		options Options
		want    int
		note    string
	}{
		"rounded up":                 {mooncakeRow(100, 7), Options{}, 16, "taken to be 16"},
		"rounded down":               {mooncakeRow(100, 6) + mooncakeRow(200, 12), Options{}, 16, "taken to be 16"},
		"up before down":             {mooncakeRow(600, 1), Options{}, 1024, "fits too"},
		"the nearest to 512":         {mooncakeRow(10, 1), Options{}, 512, "fits too"},
		"not a power of two":         {mooncakeRow(1000, 10), Options{BlockSize: 100}, 100, ""},
		"stated, and either way":     {mooncakeRow(100, 7) + mooncakeRow(100, 6), Options{BlockSize: 16}, 16, ""},
		"stated in the file":         {nativeRow(1, -1, 0, `,"block_size":32,"hash_ids":[1]`), Options{}, 32, ""},
		"the option before the file": {nativeRow(1, -1, 0, `,"block_size":32,"hash_ids":[1]`), Options{BlockSize: 64}, 64, ""},
		"stated, with no ids":        {nativeRow(1, -1, 0, ""), Options{BlockSize: 64}, 0, ""},
		"with a row skipped":         {mooncakeRow(100, 30) + mooncakeRow(100, 7) + mooncakeRow(200, 13), Options{SkipBadRows: true}, 16, "skipped: 1"},
	} {
		w := mustParse(t, test.text, test.options)
		if notes := strings.Join(w.Notes, ""); w.BlockSize != test.want || !strings.Contains(notes, test.note) || test.note == "" && notes != "" {
			t.Errorf("%s: got %d and the notes %q, want %d and %q", name, w.BlockSize, notes, test.want, test.note)
		}
	}
}

func TestLink(t *testing.T) {
	trace := mustOpen(t, sample("mooncake.jsonl"), Options{Link: true})
	w := workload.Reveal(trace)
	// Rows 2 and 4 share only the opening block with the others, and are one prompt sent twice.
	if got := parents(w); !maps.Equal(got, map[string]string{"3": "1", "5": "3"}) || w.Sessionless {
		t.Errorf("got the links %v", got)
	}
	if plain := mustOpen(t, sample("mooncake.jsonl"), Options{}); plain.Stats().Digest == w.Digest {
		t.Error("a linked trace is another workload, and needs another digest")
	}
	requireRoundTrip(t, w)

	var questions []string // each about one document of three blocks
	for i := range 5 {
		questions = append(questions, fmt.Sprintf(`{"timestamp":%d,"input_length":%d,"output_length":1,"hash_ids":[0,1,2,%d,%d]}`, i, 2100+i, 10+i, 20+i))
	}
	if got := parents(mustParse(t, strings.Join(questions, "\n"), Options{Link: true})); len(got) > 0 {
		t.Errorf("linked %v", slices.Collect(maps.Keys(got)))
	}
}
