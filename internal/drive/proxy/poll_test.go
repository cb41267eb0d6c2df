package proxy

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/testing/testenv"
)

// loadScores routes a request, and returns what llm_d has made of each worker's queue and KV usage.
func loadScores(p *testProxy) (scores string) {
	p.post(completion(0, 10))
	rows := p.rows()
	if len(rows) == 0 {
		return ""
	}
	for _, c := range rows[len(rows)-1].Candidates {
		scores += fmt.Sprintf("%v/%v ", c.Scores["queue-scorer"], c.Scores["kv-cache-utilization-scorer"])
	}
	return scores
}

func awaitScores(p *testProxy, want string) {
	p.t.Helper()
	testenv.Eventually(p.t, "the scores "+want, func() bool { return loadScores(p) == want })
}

func polling(workers ...*testWorker) Config {
	config := over(route.LLMD, workers...)
	config.Options = []string{"metricsStalenessThreshold=1h"} // on a crowded machine polls are late
	return config
}

func TestEachRanksLoadIsPolledFromRealPages(t *testing.T) {
	captured := func(name string, changes ...string) *testWorker {
		page := string(testenv.Must(os.ReadFile(testenv.Shared(t, "engines/captures/"+name))))
		if _, metrics, found := strings.Cut(page, "\nsglang:"); found { // a transcript
			page = ""
			for line := range strings.Lines("sglang:" + metrics) {
				if strings.HasPrefix(line, "sglang:") {
					page += line
				}
			}
		} else {
			page = page[strings.Index(page, "# HELP"):]
		}
		for i := 0; i < len(changes); i += 2 {
			page = strings.Replace(page, changes[i]+" 0.0", changes[i]+" "+changes[i+1], 1)
		}
		return newWorker(t, answerAtOnce).serve("/metrics", answerWith(200, page))
	}
	const sglang = `{engine_type="unified",model_name="tiny",moe_ep_rank="0",pp_rank="0",tp_rank="0"}`
	awaitScores(start(t, polling(
		captured("vllm/metrics-dp2.txt", `vllm:num_requests_waiting{engine="1",model_name="tiny"}`, "4", `vllm:kv_cache_usage_perc{engine="0",model_name="tiny"}`, "0.25"),
		captured("vllm/metrics.txt", `vllm:num_requests_waiting{engine="0",model_name="tiny"}`, "1"),
		captured("routers/sglang.txt", "sglang:num_queue_reqs"+sglang, "2", "sglang:token_usage"+sglang, "0.5"),
	)), "1/0.75 0/1 0.75/1 0.5/0.5 ")
}

func TestRanksThatAreGivenGetTheirOwnLoad(t *testing.T) {
	const page = `vllm:kv_cache_usage_perc{engine="2"} 0.25` + "\n" + `vllm:kv_cache_usage_perc{engine="3"} 0.5` + "\n"
	for ranks, want := range map[int]string{1: "1/0.5 ", 2: "1/0.75 1/0.5 ", 3: "1/0.75 "} {
		config := polling(newWorker(t, answerAtOnce).serve("/metrics", answerWith(200, page)))
		config.Ranks = ranks
		p := start(t, config)
		testenv.Eventually(t, want, func() bool { return strings.ReplaceAll(loadScores(p), "0/0 ", "") == want })
	}
}

func TestAPageThatFailsLeavesTheLastReading(t *testing.T) {
	var polls, notices atomic.Int32
	var connections sync.Map
	w := newWorker(t, answerAtOnce)
	answer := func(status int, usage string) {
		polls.Store(0)
		w.serve("/metrics", func(response http.ResponseWriter, r *http.Request) {
			if !r.Close {
				polls.Add(1)
				connections.Store(r.RemoteAddr, r.Header.Get("Authorization"))
			}
			answerWith(status, "vllm:kv_cache_usage_perc "+usage+"\n")(response, r)
		})
	}
	answer(200, "0.25")
	config := polling(w)
	config.Key, config.Notify = "k", func(string) { notices.Add(1) }
	p := start(t, config)
	awaitScores(p, "1/0.75 ")
	for _, status := range []int{http.StatusUnauthorized, http.StatusInternalServerError} {
		answer(status, "0.5")
		testenv.Eventually(t, "polls", func() bool { return polls.Load() >= 3 })
		awaitScores(p, "1/0.75 ")
	}
	answer(200, "0.5")
	awaitScores(p, "1/0.5 ")
	equal(t, "notices", notices.Load(), 1)
	keys := ""
	connections.Range(func(_, key any) bool { keys += fmt.Sprint(key); return true })
	equal(t, "the keys of the polls' connections", keys, "Bearer k")
}

func TestOnlyAPolicyThatReadsMetricsPolls(t *testing.T) {
	var polls [2]atomic.Int32
	for i, policy := range []route.PolicyName{route.Unified, route.LLMD} {
		start(t, over(policy, newWorker(t, answerAtOnce).serve("/metrics", func(http.ResponseWriter, *http.Request) { polls[i].Add(1) })))
	}
	testenv.Eventually(t, "polls", func() bool { return polls[1].Load() >= 5 })
	equal(t, "readings under unified, which needs one for the ranks", polls[0].Load(), 1)
}

func TestEachSideIsPolledAsItsOwnPolicyAsks(t *testing.T) {
	var polls [2]atomic.Int32
	counting := func(i int) *testWorker {
		return newWorker(t, answerAtOnce).serve("/metrics", func(http.ResponseWriter, *http.Request) { polls[i].Add(1) })
	}
	config := DefaultConfig()
	config.Prefill, config.Decode = endpoints(counting(0)), endpoints(counting(1))
	config.PrefillRouting, config.DecodeRouting = route.SideRouting(route.CacheAware), route.SideRouting(route.LLMD)
	config.Options = []string{"router=smg", "load_monitor_interval=3600"}
	start(t, config)
	testenv.Eventually(t, "polls", func() bool { return polls[1].Load() >= 5 })
	if got := polls[0].Load(); got > 2 {
		t.Errorf("smg's worker was read %d times, want once for the ranks and one poll", got)
	}
}

func TestAFailingPageOfAWorkerThatServesIsToldWithoutSecrets(t *testing.T) {
	var polls atomic.Int32
	var notice atomic.Value
	config := polling(newWorker(t, answerAtOnce).serve("/metrics", func(w http.ResponseWriter, r *http.Request) {
		polls.Add(1)
		answerWith(http.StatusInternalServerError, r.URL.RawQuery)(w, r)
	}))
	config.Workers[0].Query, config.Workers[0].User = "key=secret", url.UserPassword("user", "secret")
	config.Key, config.Notify = "secret", func(text string) { notice.Store(text) }
	p := start(t, config)
	testenv.Eventually(t, "polls", func() bool { return polls.Load() >= 4 })
	equal(t, "a notice while it may be loading", notice.Load(), nil)
	testenv.Eventually(t, "the notice", func() bool { p.post(completion(0, 10)); return notice.Load() != nil })
	if text := notice.Load().(string); !strings.Contains(text, "HTTP 500") || strings.Contains(text, "secret") {
		t.Error(text)
	}
}
