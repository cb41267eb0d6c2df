package route

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/turnload/turnload/internal/schema"
)

// The tests of internal/testing/routers hold the costs against Dynamo's own. These have what its selector cannot show.

func dynamoWith(options string) Config {
	config := DefaultConfig()
	config.Policy, config.PrefillRouting, config.DecodeRouting = Dynamo, SideRouting(Dynamo), SideRouting(Dynamo)
	config.Options = strings.Fields(options)
	return config
}

// lettered returns a prompt with one of Dynamo's blocks for each letter.
func lettered(letters string) Prompt {
	var text []byte
	for _, letter := range []byte(letters) {
		text = append(text, slices.Repeat([]byte{letter}, dynamoBlockSize*BytesPerToken)...)
	}
	return TextPrompt("", text, dynamoBlockSize)
}

func decideAt(t *testing.T, r *Router, second int64, request Request) *Assignment {
	t.Helper()
	a, err := r.Decide(request, time.Unix(second, 0))
	if err != nil {
		t.Fatal(err)
	}
	return a
}

func dynamoCosts(a *Assignment) (costs []float64) {
	for _, c := range a.Row.Candidates {
		costs = append(costs, c.Scores["dynamo_cost"])
	}
	return costs
}

func TestDynamoCreditsWhatEachTierAdds(t *testing.T) {
	r := colocated(dynamoWith(""), "a", "b", "c")
	held := func(place Place) Held {
		return []Held{{}, {Pool: 32, Host: 96, External: 160}, {Pool: 64, Host: 32}}[place.Index]
	}
	first := decideAt(t, r, 0, Request{Prompt: lettered("abcdefghijkl"), Held: held})
	second := decideAt(t, r, 0, Request{Prompt: lettered("abcdefghijxy"), Held: held})
	// The first leaves 6 blocks of prefill pending, and the second would add two active ones.
	if got, want := fmt.Sprint(dynamoCosts(first), dynamoCosts(second)), "[24 18 20] [24 26 20]"; got != want {
		t.Errorf("the costs are %s, want %s", got, want)
	}
}

func TestDynamoOnEachSide(t *testing.T) {
	r := disaggregated(dynamoWith(""), []string{"p"}, "d")
	r.PrefillDone(decideAt(t, r, 0, Request{Prompt: lettered("abc")}), time.Unix(0, 0))
	decideAt(t, r, 0, Request{Prompt: lettered("abcd")})
	// Prefill has one block pending and two new ones. Decode counts every prompt in full.
	if got := fmt.Sprint(dynamoCosts(decideAt(t, r, 0, Request{Prompt: lettered("abcdef")}))); got != "[3 13]" {
		t.Errorf("the costs are %s, want [3 13]", got)
	}
}

func TestDynamosApproximateIndexForgets(t *testing.T) {
	for _, c := range []struct {
		options    string
		poolBlocks int
		want       string // blocks hit at 120 s and at 121 s
	}{
		{"", 5, "4 0"},
		{"router_ttl_secs=121", 5, "4 4"},
		{"router_approximate_cache_policy=lru", 5, "1 1"},
		{"router_approximate_cache_policy=lru", 0, "4 0"},
	} {
		var hits []any
		for _, second := range []int64{120, 121} {
			r := NewRouter(dynamoWith("use_kv_events=false " + c.options))
			r.Join(Server{Cache: CacheSize{Pool: c.poolBlocks * dynamoBlockSize, Host: 1000}})
			// The prompt that was freed last is the younger.
			last := decideAt(t, r, 0, Request{Prompt: lettered("wxyz")})
			r.End(decideAt(t, r, 0, Request{Prompt: lettered("abcd")}), schema.Finished, time.Unix(50, 0))
			r.End(last, schema.Finished, time.Unix(60, 0))
			hits = append(hits, decideAt(t, r, second, Request{Prompt: lettered("abcde")}).Row.CacheHit/dynamoBlockSize)
		}
		if got := fmt.Sprint(hits...); got != c.want {
			t.Errorf("with %q and a pool of %d, the hits are %s, want %s", c.options, c.poolBlocks, got, c.want)
		}
	}
}

func TestDynamoPinsASessionUntilItHasBeenIdle(t *testing.T) {
	r := colocated(dynamoWith("session_affinity=1m"), "a", "b")
	turn := func(second int64, want schema.Decision) *Assignment {
		t.Helper()
		a := decideAt(t, r, second, Request{Session: "s", Prompt: lettered("ab")})
		if a.Row.Decision != want || (want == Affinity && a.Row.ChosenIndex != *a.Row.AffinityIndex) {
			t.Fatalf("at %d s the decision is %s, want %s", second, a.Row.Decision, want)
		}
		return a
	}
	first := turn(0, "dynamo")
	r.End(turn(500, Affinity), schema.Finished, time.Unix(501, 0)) // the first is still open
	r.End(first, schema.Finished, time.Unix(1000, 0))
	r.End(turn(1059, Affinity), schema.Finished, time.Unix(1100, 0))
	r.Update(turn(1160, "dynamo").Row.ChosenIndex, func(s *Server) { s.Fault = errors.New("down") })
	turn(1161, "dynamo")
	turn(1162, Affinity)
}

func TestDynamoDrawsAmongTheWorkersThatAreUp(t *testing.T) {
	// At a temperature of 1, the dearest has 1/e of the weight of each of the cheapest.
	for options, want := range map[string][]int{"": {0, 1500, 0, 1500}, "router_temperature=1": {0, 1267, 466, 1267}} {
		r := colocated(dynamoWith(options), "down", "b", "cold", "d")
		r.Update(0, func(s *Server) { s.Draining = true })
		held := func(place Place) Held { return Held{Pool: []int{32, 16, 0, 16}[place.Index]} }
		for range 3000 {
			r.End(decideAt(t, r, 0, Request{Prompt: lettered("ab"), Held: held}), schema.Finished, time.Time{})
		}
		for i, w := range r.Workers() {
			if miss := w.Routed - want[i]; 10*max(miss, -miss) > want[i] {
				t.Errorf("with %q, %s got %d requests, want about %d", options, w.URL, w.Routed, want[i])
			}
		}
	}
}

func TestDynamosOptions(t *testing.T) {
	const frontend = "python -m dynamo.frontend --router-mode kv"
	for _, c := range []struct {
		options string
		proxy   bool
		want    string
	}{
		{"router_temperature=0", false, frontend},
		{"session_affinity=1h", false, frontend + " --router-session-affinity-ttl-secs 3600"},
		{"router-kv-overlap-score-credit=2 router-session-affinity-ttl-secs=5", false, frontend + " --router-kv-overlap-score-credit 2 --router-session-affinity-ttl-secs 5"},
		{"router_approximate_cache_policy=lru", true, frontend + " --no-router-kv-events --router-approximate-cache-policy lru"},
		{"router-kv-events=false", true, frontend + " --no-router-kv-events"},
		{"router-kv-events=true", true, "only --virtual has"},
		{"router_predicted_ttl_secs=2", true, "needs KV events"},
		{"router_approximate_cache_policy=lru", false, "needs use_kv_events=false"},
		{"router-ttl-secs=60", false, "needs use_kv_events=false"},
		{"session_affinity=1.5s", false, "whole seconds"},
		{"router-queue-threshold=2", false, "holds requests back"},
		{"router_track_output_blocks=true", false, "does not apply"},
		{"use_kv_events=true router-kv-events=false", false, "sets use_kv_events twice"},
	} {
		config, err := dynamoWith(c.options), error(nil)
		if c.proxy {
			config, err = config.WithoutEvents(false)
		}
		if err = errors.Join(err, config.CheckOptions(false)); err != nil {
			if !strings.Contains(err.Error(), c.want) {
				t.Errorf("%s: %v, want %s", c.options, err, c.want)
			}
		} else if got := config.Deployments(false)[0].Text; got != c.want {
			t.Errorf("%s gives %s, want %s", c.options, got, c.want)
		}
	}
}

func TestActiveBlocksAreThoseOfTheOpenPrompts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		active, open := activeBlocks{newPrefixTree()}, [][]uint64{}
		for range 40 {
			if i := rapid.IntRange(0, 6).Draw(t, "ended"); i < len(open) {
				active.release(open[i])
				open = slices.Delete(open, i, i+1)
			} else {
				open = append(open, lettered(rapid.StringMatching("[ab]{0,6}").Draw(t, "prompt")).Blocks)
				active.acquire(open[len(open)-1])
			}
			if want := len(slices.Compact(slices.Sorted(slices.Values(slices.Concat(open...))))); active.blocks != want || len(active.nodes) > want {
				t.Fatalf("it has %d blocks in %d nodes, want %d", active.blocks, len(active.nodes), want)
			}
		}
	})
}
