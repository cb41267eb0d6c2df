package main

import (
	"fmt"
	"math"
	"path/filepath"
	"testing"

	"github.com/turnload/turnload/internal/result/warning"
	"github.com/turnload/turnload/internal/testing/testenv"
)

// toolTemplate renders tools, reasoning and calls, which the tiny model's own template ignores.
const toolTemplate = `{% if tools %}<|im_start|>system
{% for tool in tools %}{{ tool | tojson }}{% endfor %}<|im_end|>
{% endif %}{% for m in messages %}<|im_start|>{{ m.role }}
{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content or '' }}` +
	`{% for call in m.tool_calls or [] %}<tool_call>{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}</tool_call>{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}`

func TestRealLlamaCppSpeaksEveryMessageAPI(t *testing.T) {
	dir := t.TempDir()
	template, trace := filepath.Join(dir, "tools.jinja"), filepath.Join(dir, "trace.jsonl")
	testenv.WriteFile(t, template, toolTemplate)
	// A prefix lives in one slot, so with one slot and one session at a time a hit does not depend on luck.
	endpoint := testenv.Llama(t, "-np", "1", "-c", "32768", "--chat-template-file", template)
	var rows string
	for i := range 15 {
		rows += fmt.Sprintf(`{"session_id":"s%d","timestamp":%d,"input_length":%d,"output_length":12}`+"\n", i/5, i, 1200+i%5*300)
	}
	testenv.WriteFile(t, trace, rows)
	for _, flags := range []string{
		"messages --endpoint", "responses --endpoint", "messages --worker", "responses --worker",
		"chat --tools 2 --worker", "messages --tools 2 --endpoint", "responses --tools 2 --endpoint",
	} {
		t.Run(flags, func(t *testing.T) {
			p := command(t, "", "replay "+trace+" --concurrency 1 --think-scale 0 --api "+flags+" "+endpoint).start()
			p.exits(0)
			s := p.summary()
			steady := s.Windows.Steady
			if steady.SuccessCount != 15 {
				t.Fatalf("%d of 15 requests succeeded: %v", steady.SuccessCount, s.Warnings)
			}
			hits, expected, miss := *steady.PrefixCacheHitRatio, *steady.ExpectedCacheHitRatio, *steady.InputLengthError
			t.Logf("hit ratio %.4f, expected %.4f, length error %.4f, share of the output %.2f", hits, expected, miss, *steady.PlannedOutputShare)
			if math.Abs(hits-expected) > 0.02 || expected < 0.6 || miss > 0.01 || s.Warned(warning.ToolsIgnored) {
				t.Errorf("the hits or lengths are not as expected; warnings: %v", s.Warnings)
			}
		})
	}
}
