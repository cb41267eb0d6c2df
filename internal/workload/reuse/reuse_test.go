package reuse

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/turnload/turnload/internal/ingest/formats"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/workload"
)

func read(text string) (*workload.Trace, error) {
	return formats.Read(context.Background(), "in", strings.NewReader(text), formats.Options{BlockSize: 4})
}

// plainCache plays requests block by block on a list, the most recent first.
func plainCache(requests []Request, blocks int, ttl time.Duration) float64 {
	type block struct {
		node        *workload.Node
		index, pass int
	}
	var stack []block
	used := map[block]time.Duration{}
	hits, input := 0, 0
	for _, r := range requests {
		var prompt []block
		for _, node := range r.Turn.Prefix.AppendPath(nil) {
			for i := range node.IDs {
				prompt = append(prompt, block{node, i, r.Pass})
				if node.SystemPrompt {
					prompt[len(prompt)-1].pass = 0
				}
			}
		}
		found := 0
		for found < len(prompt) && slices.Contains(stack, prompt[found]) && r.At-used[prompt[found]] <= ttl {
			found++
		}
		if r.At >= 0 {
			hits, input = hits+min(4*found, r.Turn.Input), input+r.Turn.Input
		}
		for _, b := range prompt {
			used[b] = r.At
		}
		stack = slices.Concat(prompt, slices.DeleteFunc(stack, func(b block) bool { return slices.Contains(prompt, b) }))
		stack = stack[:min(len(stack), blocks)]
	}
	return float64(hits) / float64(max(1, input))
}

func TestOnePassAgreesWithACacheOfEachSize(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var text strings.Builder
		for i, ids := range rapid.SliceOfN(rapid.SliceOfN(rapid.IntRange(0, 1), 1, 6), 1, 20).Draw(t, "prompts") {
			list, _ := json.Marshal(ids)
			fmt.Fprintf(&text, `{"timestamp":%d,"input_length":%d,"output_length":1,"hash_ids":%s}`, 1000*i, 4*len(ids)+rapid.IntRange(-3, 3).Draw(t, "rest"), list)
		}
		loaded, err := read(text.String())
		if err != nil {
			t.Fatal(err)
		}
		w := loaded
		requests := testenv.Must(requestsOf(w, 0, 0))
		for i := range requests {
			requests[i].At -= 2 * time.Second
			requests[i].Pass = rapid.IntRange(0, 1).Draw(t, "pass")
		}
		curve := Measure(w, requests)
		blocks, ttl := rapid.IntRange(0, 25).Draw(t, "blocks"), time.Duration(rapid.IntRange(0, 9).Draw(t, "ttl"))*time.Second
		if got, want := curve.BySize(int64(4*blocks+3)), plainCache(requests, blocks, time.Hour); got != want {
			t.Errorf("%d blocks give %v, want %v", blocks, got, want)
		}
		if got, want := curve.ByTTL(ttl), plainCache(requests, 1000, ttl); got != want {
			t.Errorf("a time to live of %v gives %v, want %v", ttl, got, want)
		}
		enough := curve.SizeWithin(0.1)
		if curve.BySize(enough) < curve.Ideal()-0.1 || enough > 0 && curve.BySize(enough-1) >= curve.Ideal()-0.1 {
			t.Errorf("%d tokens are not the fewest within 0.1 of the ideal", enough)
		}
	})
}

// Between the two turns of a session, a second apart in think time, about
// twice the rate of other turns go by, each with ten blocks.
func TestMoreArrivalsNeedMoreCache(t *testing.T) {
	const ids = `"input_length":40,"output_length":1,"service_time":0,"hash_ids":[1,2,3,4,5,6,7,8,9,10]}`
	loaded, err := read(`{"chat_id":1,"timestamp":0,` + ids + `{"chat_id":2,"parent_chat_id":1,"timestamp":1,` + ids)
	if err != nil {
		t.Fatal(err)
	}
	for _, rate := range []float64{50, 200} {
		requests, err := atRate(loaded, rate, 1)
		if err != nil {
			t.Fatal(err)
		}
		curve, needed := Measure(loaded, requests), int64(2*rate*40)
		if ideal, half := curve.Ideal(), curve.BySize(needed); math.Abs(ideal-0.5) > 0.02 || math.Abs(half-0.25) > 0.12 ||
			curve.BySize(needed/2) > 0.01 || curve.BySize(needed*3/2) < ideal-0.01 {
			t.Errorf("at %v a second the ideal ratio is %v, and %d tokens give %v", rate, ideal, needed, half)
		}
	}
}

// These figures were worked out apart from this package.
func TestPublicMooncakeTrace(t *testing.T) {
	loaded, err := formats.Open(t.Context(), testenv.Shared(t, "traces/mooncake/conversation_trace.jsonl.zst"), formats.Options{})
	if err != nil {
		t.Fatal(err)
	}
	w := loaded
	curve := Measure(w, testenv.Must(requestsOf(w, 0, 0)))
	for blocks, want := range map[int64]float64{1000: 0.045, 10_000: 0.216, 30_000: 0.332, 50_000: 0.362, 1 << 40: 0.3736} {
		if got := curve.BySize(512 * blocks); math.Abs(got-want) > 0.0005 {
			t.Errorf("%d blocks give %.4f, want %v", blocks, got, want)
		}
	}
}
