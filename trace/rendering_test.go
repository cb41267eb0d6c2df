package trace

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/ingest/recording"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/apis"
)

// block returns a text of so many blocks of 64 tokens, at 4 bytes a token.
func block(letter rune, blocks int) string {
	return strings.Repeat(string(letter), blocks*wire.ChunkSize)
}

// addMessages records a request of the Messages API as the tape's next, whose prompt has so many blocks.
func (tp *tape) addMessages(body fields, blocks, cachedBlocks int) {
	request := testenv.Must(testenv.Must(apis.Named("messages")).ParseRequest([]byte(toJSON(body))))
	start := float64(2 * len(tp.rows))
	tp.add(start, start+1, recording.Exchange{Conversation: request.Conversation, Usage: wire.Usage{Prompt: 64 * blocks, Cached: 64 * cachedBlocks, Completion: 8}})
}

func TestASystemMessageInMidConversationCostsWhatTheServerMakesIt(t *testing.T) {
	// The tools and the system prompt have 2 blocks each. A turn adds 10, and every other one a system message of 1.
	// With that merged, a turn shares only the front: 4 blocks and the earlier system messages.
	const inPlace, merged = 14 + 25 + 35 + 46 + 56 + 67, 4 + 25 + 5 + 46 + 6 + 67
	record := func(cached ...int) string {
		tp, blocks := newTape(), 14
		messages := []fields{{"role": "user", "content": block('u', 10)}}
		for turn, cachedBlocks := range cached {
			tp.addMessages(fields{"tools": []fields{{"name": block('t', 2)}}, "system": block('s', 2), "messages": messages}, blocks, cachedBlocks)
			letter := 'A' + rune(turn)
			messages, blocks = append(messages, fields{"role": "assistant", "content": block(letter, 1)}, fields{"role": "user", "content": block(letter, 9)}), blocks+10
			if turn%2 == 0 {
				messages, blocks = append(messages, fields{"role": "system", "content": block(letter, 1)}), blocks+1
			}
		}
		return tp.text()
	}
	kept, moved := record(0, 14, 25, 35, 46, 56, 67), record(0, 4, 25, 5, 46, 6, 67)
	for name, c := range map[string]struct {
		recording string
		options   Options
		blocks    int64
	}{
		"the cache hit":             {kept, Options{}, inPlace},
		"the cache missed":          {moved, Options{}, merged},
		"the cache always missed":   {record(0, 4, 4, 4, 4, 4, 4), Options{}, inPlace},
		"told to keep":              {moved, Options{InlineSystem: "keep"}, inPlace},
		"told to merge":             {kept, Options{InlineSystem: "merge"}, merged},
		"merged before their tools": {kept, Options{InlineSystem: "merge", SystemFirst: true}, merged - 3*2},
	} {
		t.Run(name, func(t *testing.T) {
			w := mustParse(t, c.recording, c.options)
			requireHits(t, w, 64*c.blocks)
			if got := shape(w.Sessions); got != "7" {
				t.Errorf("got the sessions %s", got)
			}
		})
	}
	requireRefusal(t, kept, Options{InlineSystem: "front"}, "want keep or merge")
}

func TestLoadingADeferredToolKeepsThePrefix(t *testing.T) {
	tp, tools := newTape(), []fields{{"name": block('t', 2)}}
	asks := fields{"role": "user", "content": block('u', 10)}
	tp.addMessages(fields{"tools": tools, "messages": []fields{asks}}, 12, 0)
	tp.addMessages(fields{"tools": append(tools, fields{"name": "read", "description": block('d', 3), "defer_loading": true}), "messages": []fields{
		asks, {"role": "assistant", "content": []fields{{"type": "tool_use", "id": "c", "name": "find"}}},
		{"role": "user", "content": []fields{{"type": "tool_result", "content": []fields{{"type": "tool_reference", "tool_name": "read"}}}}},
	}}, 15, 12)
	requireHits(t, mustParse(t, tp.text(), Options{}), 64*12)
}

func TestARecordingSaysWhatBillingLinesWouldCost(t *testing.T) {
	// Each prompt has 10 blocks, of which 2 are tools.
	for want, lines := range map[string][]int{"from 0.667 to 0.133": {1, 2, 3}, "from 0.667 to 0.400": {1, 2, 1}, "": {1, 1, 1}} {
		tp := newTape()
		for _, line := range lines {
			tp.addMessages(fields{
				"tools":    []fields{{"name": block('t', 2)}},
				"system":   []fields{{"text": fmt.Sprint("x-anthropic-billing-header: cch=", line)}, {"text": block('s', 4)}},
				"messages": []fields{{"role": "user", "content": block('u', 4)}},
			}, 10, 0)
		}
		w := mustParse(t, tp.text(), Options{})
		requireHits(t, w, 64*20)
		requireNote(t, w, want)
		if want == "" && slices.ContainsFunc(w.Notes, func(note string) bool { return strings.Contains(note, "billing") }) {
			t.Errorf("a line that never changes costs nothing, but the notes are %q", w.Notes)
		}
	}
}
