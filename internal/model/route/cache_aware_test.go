package route

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/schema"
)

// A cacheAwareRig is a router with a clock that moves a millisecond with each request.
type cacheAwareRig struct {
	*Router
	t   *testing.T
	now time.Time
}

func cacheAwareConfig(options string) Config {
	config := DefaultConfig()
	config.Policy, config.PrefillRouting, config.DecodeRouting = CacheAware, SideRouting(CacheAware), SideRouting(CacheAware)
	config.Options = strings.Fields(options)
	return config
}

func newCacheAwareRig(t *testing.T, workers int, options string) *cacheAwareRig {
	t.Helper()
	config := cacheAwareConfig(options)
	if err := config.CheckOptions(false); err != nil {
		t.Fatal(err)
	}
	return &cacheAwareRig{colocated(config, make([]string, workers)...), t, time.Unix(1, 0)}
}

// spelled returns a prompt with a block for each letter.
func spelled(letters string) Prompt {
	var text []byte
	for _, letter := range []byte(letters) {
		text = append(text, slices.Repeat([]byte{letter}, BytesPerToken*fineBlockSize)...)
	}
	return TextPrompt("", text, fineBlockSize)
}

func (r *cacheAwareRig) route(request Request) *Assignment {
	r.t.Helper()
	r.now = r.now.Add(time.Millisecond)
	a, err := r.Decide(request, r.now)
	if err != nil {
		r.t.Fatal(err)
	}
	return a
}

// open puts requests on a worker, which do not end.
func (r *cacheAwareRig) open(worker, count int, letters string) {
	for range count {
		r.route(Request{Prompt: spelled(letters), Holder: &Place{Index: worker}})
	}
}

// served has a worker serve a prompt.
func (r *cacheAwareRig) served(worker int, letters string) {
	r.End(r.route(Request{Prompt: spelled(letters), Holder: &Place{Index: worker}}), schema.Finished, r.now)
}

func (r *cacheAwareRig) poll(metrics ...Metrics) {
	for i, m := range metrics {
		m.At = r.now
		r.Report(Place{Index: i}, m)
	}
}

// want checks the worker and the decision of a request, and ends it.
func (r *cacheAwareRig) want(letters, want string) {
	r.t.Helper()
	a := r.route(Request{Prompt: spelled(letters)})
	r.End(a, schema.Finished, r.now)
	if got := fmt.Sprint(a.Row.ChosenIndex, " ", a.Row.Decision); got != want {
		r.t.Errorf("%s: got %s, want %s", letters, got, want)
	}
}

var cacheAwareRouters = []string{"router=sglang-router", "router=vllm-router", "router=smg"}

func TestCacheAwareFollowsAMatchAboveTheThreshold(t *testing.T) {
	for _, router := range cacheAwareRouters {
		r := newCacheAwareRig(t, 2, router)
		r.open(1, 1, "sssaaaaaaa")
		r.want("sssbbbbbb", "1 prefix_match")
		r.want("sssccccccc", "0 prefix_miss")
		r.want("sssaaaaaaad", "1 prefix_match")

		r = newCacheAwareRig(t, 2, router+" cache_threshold=0.5")
		r.open(1, 1, "sssaaaaaaa")
		r.want("sssbbb", "0 prefix_miss")
	}
}

func TestCacheAwareGivesAMatchUpForBalance(t *testing.T) {
	for _, c := range []struct {
		options        string
		holder, others int // requests
		want           string
	}{
		{"", 64, 0, "0 prefix_match"},
		{"", 65, 0, "1 imbalance"},
		{"", 300, 200, "0 prefix_match"},
		{"", 301, 200, "1 imbalance"},
		{"router=vllm-router", 64, 0, "0 prefix_match"},
		{"router=vllm-router", 65, 0, "1 imbalance"},
		{"balance_abs_threshold=2 balance_rel_threshold=4", 8, 2, "0 prefix_match"},
		{"balance_abs_threshold=2 balance_rel_threshold=4", 9, 2, "1 imbalance"},
		// smg's margin above the mean is 4 at least, and else twice the mean's root.
		{"router=smg", 8, 0, "0 prefix_match"},
		{"router=smg", 11, 0, "1 imbalance"},
		{"router=smg balance_rel_threshold=1", 120, 80, "0 prefix_match"},
		{"router=smg balance_rel_threshold=1", 121, 79, "1 imbalance"},
		{"router=smg", 150, 50, "0 prefix_match"},
		{"router=smg", 151, 49, "1 imbalance"},
		{"router=smg balance_abs_threshold=1", 3, 0, "1 imbalance"},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			r := newCacheAwareRig(t, 2, c.options)
			r.open(0, c.holder, "aaa")
			r.open(1, c.others, "zzz")
			r.want("aaab", c.want)
		})
	}
}

func TestAnImbalanceElsewhereMovesASessionExceptUnderSMG(t *testing.T) {
	for i, want := range []string{"0 imbalance", "0 imbalance", "1 prefix_match"} {
		r := newCacheAwareRig(t, 3, cacheAwareRouters[i])
		r.open(1, 1, "aaa")
		r.open(2, 70, "zzz")
		r.want("aaab", want)
	}
}

func TestCacheAwareAmongEqualHolders(t *testing.T) {
	// Without a chance match, sglang-router takes the first holder, and the others the least loaded.
	for i, want := range []int{2, 1, 1} {
		picks := make([]int, 3)
		for seed := range uint64(200) {
			config := cacheAwareConfig(cacheAwareRouters[i])
			config.Seed = seed
			r := &cacheAwareRig{colocated(config, "", "", ""), t, time.Unix(1, 0)}
			r.open(2, 2, "sssa")
			r.open(1, 1, "sssb")
			picks[r.route(Request{Prompt: spelled("sssc")}).Row.ChosenIndex]++
		}
		if picks[0] > 0 || picks[want] < 175 {
			t.Errorf("%s picked %v, want mostly %d and never 0", cacheAwareRouters[i], picks, want)
		}
	}
}

func TestNewSessionsFollowEarlierOnesByChance(t *testing.T) {
	for _, router := range cacheAwareRouters {
		r := newCacheAwareRig(t, 2, router)
		start := func(session int, holder *Place) int {
			prompt := spelled("sss")
			prompt.Blocks = append(prompt.Blocks, uint64(session))
			a := r.route(Request{Prompt: prompt, Holder: holder})
			r.End(a, schema.Finished, r.now)
			return a.Row.ChosenIndex
		}
		// Worker 0 is the first holder and the less loaded, but has a tenth of the sessions.
		for session := range 500 {
			start(session, &Place{Index: min(session%10, 1)})
		}
		r.open(1, 1, "z")
		followers := 0
		for session := range 200 {
			followers += start(500+session, nil)
		}
		if followers < 80 || followers == 200 {
			t.Errorf("%s sent %d of 200 new sessions to the worker with most", router, followers)
		}
	}
}

func TestCacheAwareKeepsATurnThatAddsNoBlock(t *testing.T) {
	for _, router := range cacheAwareRouters {
		r := newCacheAwareRig(t, 2, router)
		r.served(0, "aaa")
		r.route(Request{Session: "s", Prompt: spelled("aaa"), Holder: &Place{Index: 1}})
		if got := r.route(Request{Session: "s", Prompt: spelled("aaab")}).Row.ChosenIndex; got != 1 {
			t.Errorf("%s moved the session to %d", router, got)
		}
	}
}

func TestCacheAwareForgetsOnlyAtItsTrims(t *testing.T) {
	const block = BytesPerToken * fineBlockSize // characters
	for _, c := range []struct {
		router   string
		interval time.Duration
		want     string // the hits of the prompts, oldest first
	}{
		{"sglang-router", time.Minute, "[4 4 4]"},
		{"vllm-router", 2 * time.Minute, "[0 4 4]"}, // a token takes twice the characters
		{"smg", time.Minute, "[0 4 4]"},             // the size is for all workers
	} {
		for size, want := range map[int]string{8: c.want, 100: "[4 4 4]"} {
			r := newCacheAwareRig(t, 2, fmt.Sprintf("router=%s max_tree_size=%d", c.router, size*block))
			r.Update(0, func(s *Server) { s.Cache.Pool = fineBlockSize }) // which the tree knows nothing of
			r.served(0, "aaaa")
			r.served(1, "bbbb")
			r.served(0, "cccc")
			hitsAfter := func(wait time.Duration) string {
				r.now = r.now.Add(wait)
				r.served(0, "")
				match := func(worker int, letters string) int { return r.workers[worker].shadow.match(spelled(letters).Blocks) }
				return fmt.Sprint([]int{match(0, "aaaa"), match(1, "bbbb"), match(0, "cccc")})
			}
			if before, after := hitsAfter(c.interval-time.Second), hitsAfter(time.Second); before != "[4 4 4]" || after != want {
				t.Errorf("%s with room for %d: %s before the trim and %s after it, want %s", c.router, size, before, after, want)
			}
		}
	}
}

func TestSMGEstimatesWaitsFromItsLastPoll(t *testing.T) {
	r := newCacheAwareRig(t, 2, "router=smg")
	if got := r.PollInterval(Colocated); got != 10*time.Second {
		t.Errorf("it polls every %v", got)
	}
	r.poll(Metrics{Running: 1, Waiting: 1}, Metrics{KVUsage: 0.5}) // 1.024 s and 0.15 s
	r.want("a", "1 prefix_miss")
	r.want("b", "1 prefix_miss")
	r.want("c", "0 prefix_miss") // those two count until the next poll, though they have ended

	r.open(1, 3, "z")
	r.poll(Metrics{Running: 2}, Metrics{})
	r.want("d", "0 prefix_miss") // a poll cannot hide the router's own requests

	if got := newCacheAwareRig(t, 2, "").PollInterval(Colocated); got != 0 {
		t.Errorf("sglang-router polls every %v", got)
	}
}

func TestSMGAvoidsWorkersThatItPolledAsFull(t *testing.T) {
	for _, c := range []struct {
		options string
		holder  Metrics
		want    string
	}{
		{"", Metrics{Waiting: 7, KVUsage: 0.79}, "0 prefix_match"},
		{"", Metrics{Waiting: 8}, "2 prefix_miss"},
		{"", Metrics{KVUsage: 0.8}, "2 prefix_miss"},
		{"worker_overload_token_usage=0.9 worker_overload_waiting_requests=9", Metrics{Waiting: 8, KVUsage: 0.8}, "0 prefix_match"},
		{"disable_worker_overload_protection=true", Metrics{Waiting: 99, KVUsage: 1}, "0 prefix_match"},
		{"balance_token_usage_threshold=0.5", Metrics{KVUsage: 0.6}, "2 imbalance"},
		{"overload_token_usage_threshold=0.5", Metrics{KVUsage: 0.6}, "2 imbalance"},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			r := newCacheAwareRig(t, 3, "router=smg "+c.options)
			r.served(0, "aaaa")
			r.served(1, "aaa")
			r.poll(c.holder, Metrics{Running: 1}, Metrics{})
			r.want("aaaab", c.want)
		})
	}
}

func TestSMGDoesNotLearnWhileAllAreOverloaded(t *testing.T) {
	r := newCacheAwareRig(t, 2, "router=smg")
	r.open(0, 1, "aaa")
	r.poll(Metrics{KVUsage: 0.9}, Metrics{Waiting: 50})
	r.want("aaab", "1 all_overloaded")
	r.poll(Metrics{}, Metrics{})
	r.want("aaabc", "0 prefix_match")
}

func TestCacheAwareOnBothSides(t *testing.T) {
	// send returns the prefill and the decode worker of a request that stays open.
	send := func(r *cacheAwareRig, letters string) (*Assignment, string) {
		a := r.route(Request{Prompt: spelled(letters)})
		return a, a.Row.PrefillURL + a.Row.DecodeURL
	}
	start := func(options string) *cacheAwareRig {
		return &cacheAwareRig{disaggregated(cacheAwareConfig(options), []string{"P", "Q"}, "D", "E"), t, time.Unix(1, 0)}
	}
	for _, router := range cacheAwareRouters[1:] {
		r := start(router)
		_, first := send(r, "saaaa")
		_, second := send(r, "sbbbb")
		if _, next := send(r, "sbbbbc"); first[0] == second[0] || first[1] == second[1] || next != second {
			t.Errorf("%s: two sessions went to %s and %s, and the second then to %s", router, first, second, next)
		}
	}

	r := start("balance_abs_threshold=0")
	pairs := make(map[string]bool)
	for range 50 {
		_, pair := send(r, "saaaa")
		pairs[pair] = true
	}
	if len(pairs) != 4 {
		t.Errorf("sglang-router sent one prompt to %v, want all pairs", pairs)
	}
	streaming, busy := send(r, "saaaa")
	r.PrefillDone(streaming, r.now)
	r.FirstToken(streaming, r.now)
	for range 10 {
		if a, pair := send(r, "saaaa"); pair[0] == busy[0] || pair[1] == busy[1] || a.Row.Decision != Imbalance {
			t.Errorf("sglang-router chose %s by %s while a reply streams from %s", pair, a.Row.Decision, busy)
		}
	}
	r.End(streaming, schema.Finished, r.now)
	if a, _ := send(r, "saaaa"); a.Row.Decision == Imbalance {
		t.Error("sglang-router counts a reply that has ended")
	}
}

func TestCacheAwareDeployments(t *testing.T) {
	for options, want := range map[string]string{
		"": "python -m sglang_router.launch_router --policy cache_aware",
		"router=vllm-router eviction_interval_secs=60 cache-threshold=0.5":             "vllm-router --policy cache_aware --cache-threshold 0.5 --eviction-interval-secs 60",
		"router=smg eviction_interval_secs=60 disable_worker_overload_protection=true": "smg launch --policy cache_aware --disable-worker-overload-protection",
	} {
		if got := cacheAwareConfig(options).Deployments(false)[0].Text; got != want {
			t.Errorf("%s: got %s", options, got)
		}
	}
	if got := cacheAwareConfig("router=vllm-router").Deployments(true)[1].Text; got != "vllm-router --vllm-pd-disaggregation --decode-policy cache_aware" {
		t.Errorf("the decode side is %s", got)
	}
	for _, options := range []string{"load_monitor_interval=1", "router=smg overlap_decay=1", "balance_rel_threshold=0.9", "eviction_interval_secs=0"} {
		if cacheAwareConfig(options).CheckOptions(false) == nil {
			t.Errorf("%s was taken", options)
		}
	}
}
