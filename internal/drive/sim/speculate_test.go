package sim

import (
	"slices"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/openai"
)

func TestAStepsTokensComeInOneEvent(t *testing.T) {
	config := testConfig()
	config.Simulator.Engine.Speculation = engine.Speculation{Drafts: 4, Accepted: 3}
	config.Simulator.Replies.ReasoningShare = 0.25
	urls, _ := start(t, config)
	for name, test := range map[string]struct {
		request body
		want    []int
	}{
		"completion":                  {body{Prompt: ids(20)}, []int{1, 3, 3, 3, 2}},
		"3 tokens of reasoning first": {body{Messages: []message{{"user", "hello"}}}, []int{1, 2, 1, 3, 3, 2}},
	} {
		request := test.request
		request.MaxTokens, request.ReturnIDs = 12, true
		whole := request.ask(t, urls[0], nil)
		request.Stream = true
		streamed := request.ask(t, urls[0], nil)
		var sizes []int
		for data := range strings.SplitSeq(streamed.raw, "\n\n") {
			var event wire.Event
			if new(wire.Decoder).Decode(openai.Chat{}, []byte(strings.TrimPrefix(data, "data: ")), &event) == nil && len(event.IDs) > 0 {
				sizes = append(sizes, len(event.IDs))
			}
		}
		if !slices.Equal(sizes, test.want) || !slices.Equal(streamed.ids, whole.ids) || streamed.text != whole.text || streamed.usage.Completion != 12 {
			t.Errorf("%s: events have %v tokens, want %v of the whole reply %v:\n%s", name, sizes, test.want, whole.ids, streamed.raw)
		}
	}
	for name, want := range map[string]float64{
		"generation_tokens_total": 4 * 12, "spec_decode_num_drafts_total": 4 * 4,
		"spec_decode_num_draft_tokens_total": 4 * 4 * 4, "spec_decode_num_accepted_tokens_total": 4 * 4 * 2,
	} {
		if got := metric(t, urls[0], name); got != want {
			t.Errorf("%s is %v, want %v", name, got, want)
		}
	}
	if count := `vllm:inter_token_latency_seconds_count{engine="0",model_name="turnload-sim"} 16`; !strings.Contains(get(t, urls[0]+"/metrics"), count) {
		t.Errorf("the metrics lack %s", count)
	}
}
