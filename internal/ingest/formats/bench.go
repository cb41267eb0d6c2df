package formats

import (
	"errors"
	"slices"

	"github.com/valyala/fastjson"
)

// A benchResults decodes what 'vllm bench serve' saves: one object a run, which
// with --save-detailed has a list for each field of its requests.
type benchResults struct {
	runs  int
	arena fastjson.Arena
}

func isBenchResult(rec *record) bool {
	return hasExactly("completed", "total_input_tokens")(rec) && rec.firstKey("backend", "num_prompts", "input_lens") != ""
}

func (d *benchResults) decode(in *input, rec *record) {
	switch {
	case rec.lookup("total_output_tokens") == nil && rec.lookup("output_lens") == nil:
		rec.err = errors.New("this result of 'vllm bench serve' is of a pooling model, whose requests generate nothing and cannot be played")
	case rec.lookup("input_lens") == nil:
		rec.err = errors.New("this result of 'vllm bench serve' has only totals; to get its requests, run it again with --save-result --save-detailed")
	case d.runs == 0:
		in.Trace.Untimed = rec.lookup("start_times") == nil
	case in.Trace.Untimed != (rec.lookup("start_times") == nil):
		rec.fail("start_times", "some of the results have them and some do not; read those apart")
	}
	if rec.err != nil {
		return
	}
	keys := []string{"input_lens", "output_lens", "start_times", "latencies", "errors"}
	lists := map[string][]*fastjson.Value{}
	for _, key := range keys {
		lists[key] = rec.list(key)
		if count, want := len(lists[key]), len(lists["input_lens"]); count != want && (count > 0 || key == "output_lens") {
			rec.fail(key, "has %d items, but input_lens has %d", count, want)
		}
	}
	failed := 0
	for i := 0; i < len(lists["input_lens"]) && rec.err == nil; i++ {
		d.arena.Reset()
		request := d.arena.NewObject()
		for _, key := range keys {
			if len(lists[key]) > 0 {
				request.Set(key, lists[key][i])
			}
		}
		rec.enter(request, func() {
			output := rec.count("output_lens")
			if output == 0 || rec.has("errors") {
				failed++
				return
			}
			r := in.Add(rec.at)
			r.Input, r.Output, r.Service = rec.count("input_lens"), output, rec.duration("latencies", in.unit)
			if !in.Trace.Untimed {
				r.Start = rec.instant("start_times", in.unit)
			}
		})
	}
	if rec.err == nil {
		d.runs++
		in.counts[countedFailed] += failed
	}
}

func (d *benchResults) finish(in *input) error {
	if d.runs > 1 {
		in.NoteCount(d.runs, "results of 'vllm bench serve' that play as one trace")
	}
	if len(in.Rows) > 0 {
		in.Notef("a result of 'vllm bench serve' does not say what its prompts shared, so they share nothing")
	}
	return nil
}

// list returns the items under a key, or nil if it is absent.
func (rec *record) list(key string) []*fastjson.Value {
	value := rec.lookup(key)
	if value != nil && value.Type() == fastjson.TypeString { // from quoteNumberLists
		value, _ = fastjson.ParseBytes(slices.Concat([]byte("["), value.GetStringBytes(), []byte("]")))
	}
	if rec.lookup(key) != nil && (value == nil || value.Type() != fastjson.TypeArray) {
		rec.fail(key, "want a list")
	}
	return value.GetArray()
}
