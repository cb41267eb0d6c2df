package proxy

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/wire"
)

func withEngines(w *testWorker, engines ...int) *testWorker {
	page := "# TYPE vllm:num_requests_running gauge\n"
	for _, engine := range engines {
		page += fmt.Sprintf("vllm:num_requests_running{engine=\"%d\",model_name=\"m\"} 0.0\n", engine)
	}
	return w.serve("/metrics", answerWith(200, page))
}

// picks plays turns of the given sessions, and returns the ranks that the answers name and that the worker was asked for.
func picks(p *testProxy, w *testWorker, sessions ...string) (ranks string) {
	for _, session := range sessions {
		response, _ := p.post(completion(0, 10), wire.HeaderSessionID, session)
		got := w.requests()
		ranks += response.Header.Get(wire.HeaderRoutedRank) + ":" + got[len(got)-1].header.Get(wire.HeaderRank) + " "
	}
	return ranks
}

func TestRanksAreFoundAndPicked(t *testing.T) {
	for _, c := range []struct {
		name       string
		engines    []int
		page, info string
		given      int
		want       string
	}{
		{name: "vLLM", engines: []int{1, 0}, want: "0:0 1:1 1:1 0:0 "},
		{name: "one node of a vLLM deployment", engines: []int{2, 3}, want: "2:0 3:1 3:1 2:0 "},
		{name: "a single rank", engines: []int{3}, want: ": : : : "},
		{name: "SGLang with DP attention", page: "/server_info", info: `{"dp_size":1,"internal_states":[{"a":1},{}]}`, want: "0:0 1:1 1:1 0:0 "},
		{name: "older SGLang", page: "/get_server_info", info: `{"dp_size":2}`, want: "0:0 1:1 1:1 0:0 "},
		{name: "a silent server with the flag", given: 2, want: "0:0 1:1 1:1 0:0 "},
		{name: "ranks left to the server", engines: []int{0, 1}, given: 1, want: ": : : : "},
	} {
		w := withEngines(newWorker(t, answerAtOnce), c.engines...).serve(c.page, answerWith(200, c.info))
		config := over(route.Sticky, w)
		config.Ranks = c.given
		equal(t, "ranks of "+c.name, picks(start(t, config), w, "a", "b", "b", "a"), c.want)
	}
}

func TestClientsOwnRankIsKeptAndCounted(t *testing.T) {
	w := withEngines(newWorker(t, answerAtOnce), 0, 1)
	p := start(t, over(route.Sticky, w))
	p.post(completion(0, 10), wire.HeaderRank, "1")
	equal(t, "ranks sent", fmt.Sprint(w.requests()[0].header.Values(wire.HeaderRank)), "[1]")
	_, page := p.get("/metrics")
	contains(t, page, fmt.Sprintf(`worker_routed_total{dp_rank="1",idx="0",url=%q} 1`, w.url()))
}

func TestRanksOfAWorkerThatStartsLateOrWantsAKey(t *testing.T) {
	late := withEngines(newWorker(t, answerAtOnce), 0, 1)
	locked := newWorker(t, answerAtOnce).serve("/server_info", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer k" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprint(w, `{"dp_size":3}`)
	})
	late.stop()
	p := start(t, over(route.Sticky, late, locked))
	equal(t, "workers at first", len(p.workers()), 2)
	late.restart()
	p.ask("GET", "/v1/models", "", "Authorization", "Bearer k")
	testenv.Eventually(t, "five ranks", func() bool { return len(p.workers()) == 5 })
}

func TestBothLegsOfADisaggregatedRequestPickTheirOwnRank(t *testing.T) {
	prefill, decode := withEngines(newWorker(t, answerPrefill), 0, 1), withEngines(newWorker(t, answerAtOnce), 0, 1, 2)
	p := start(t, disaggregated(t, route.NIXL, []*testWorker{prefill}, decode))
	equal(t, "named and asked of prefill", picks(p, prefill, "", ""), "0:0 1:1 ")
	equal(t, "named, and asked of decode", picks(p, decode, "", ""), "0:2 1:0 ")
	row := p.rows()[2]
	equal(t, "the row's ranks", [3]int{*row.ChosenRank, *row.PrefillRank, *row.DecodeRank}, [3]int{0, 0, 2})
}
