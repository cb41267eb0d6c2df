package trace

import (
	"strings"
	"testing"
)

func TestVLLMBenchResults(t *testing.T) {
	result := func(rest string) string {
		return `{"backend":"vllm","num_prompts":2,"burstiness": Infinity,"completed":2,"total_input_tokens":30,"total_output_tokens":7` + rest + "}\n"
	}
	const lengths = `,"input_lens":[10,20],"output_lens":[3,4]`
	w := mustParse(t, result(lengths), Options{})
	if requireOutline(t, w, "1: 1 10+3 @0s", "2: 2 20+4 @0s"); !w.Untimed {
		t.Error("a result without start_times has times")
	}
	w = mustParse(t, result(lengths+`,"start_times":[7.5,8]`)+result(lengths+`,"start_times":[60,61],"errors":["","timed out"]`), Options{})
	requireOutline(t, w, "1: 1 10+3 @0s", "2: 2 20+4 @500ms", "3: 3 10+3 @52.5s")
	requireNote(t, w, "that play as one trace: 2")

	many := "[" + strings.Repeat("100, ", 39_999) + "100]"
	if sum := mustParse(t, result(`,"input_lens":`+many+`,"output_lens":`+many), Options{}).Totals(); sum.Requests != 40_000 || sum.Output != 4_000_000 {
		t.Errorf("got %+v", sum)
	}

	for text, want := range map[string]string{
		result(`,"latencies":[1,2]`):                               "has only totals; to get its requests, run it again with --save-result --save-detailed",
		`{"completed":1,"total_input_tokens":5,"input_lens":[5]}`:  "pooling model",
		result(`,"input_lens":[10,20],"output_lens":[3]`):          "output_lens: has 1 items, but input_lens has 2",
		result(`,"input_lens":[10,-1],"output_lens":[3,4]`):        "input_lens: -1 is negative",
		result(`,"input_lens":10,"output_lens":3`):                 "input_lens: want a list",
		result(lengths) + result(lengths+`,"start_times":[7.5,8]`): "read those apart",
	} {
		requireRefusal(t, text, Options{}, want)
	}
}
