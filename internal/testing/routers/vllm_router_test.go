package routers_test

import (
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/testing/realtest"
	"github.com/turnload/turnload/internal/testing/testenv"
)

const vllmRouterURL = "http://127.0.0.1:30000"

func TestRealVLLMRouter(t *testing.T) {
	router, workers := readRecipe(t, "vllm-router").startBeforeTwoWorkers(t, "vllm-router")
	router.front.Await(t, vllmRouterURL+"/health")

	t.Run("sessions stay", func(t *testing.T) { checkStays(t, router.replay(t, ""), workers) })
	t.Run("sessions move without their header", func(t *testing.T) {
		if router.replay(t, "--header X-Session-Id:").Moves() == 0 {
			t.Error("no turn left its session's worker")
		}
	})
	t.Run("a worker header that never comes is warned of", func(t *testing.T) {
		checkSays(t, router.replay(t, "--worker-header X-Worker").Output, "warning: worker_unnamed")
	})
	t.Run("its page of one worker is not taken for the cluster's", func(t *testing.T) {
		run := realtest.Load(t, "replay "+realtest.Sessions(t, sessions, turns)+" --concurrency 6 --endpoint "+vllmRouterURL+" --scrape "+vllmRouterURL)
		checkSays(t, run.Output, "warning: scrape_")
	})
}

func TestRealVLLMRouterInTurn(t *testing.T) {
	recipe := readRecipe(t, "vllm-router")
	recipe.servers[0] = strings.Replace(recipe.servers[0], "consistent_hash", "round_robin", 1)
	router, _ := recipe.startBeforeTwoWorkers(t, "vllm-router")
	router.front.Await(t, vllmRouterURL+"/health")

	t.Run("sessions are seen to move", func(t *testing.T) {
		// A single session meets the two workers strictly in turn.
		run := router.run(t, 0, "replay "+realtest.Sessions(t, 1, 5), "")
		if moves := run.Moves(); moves != 4 {
			t.Errorf("%d turns moved, want every one but the first", moves)
		}
	})
	t.Run("its page of changing workers is refused", func(t *testing.T) {
		// An odd number of turns has left the workers' counters different.
		output := router.turnload(t, 1, router.load+" --scrape "+vllmRouterURL, "srr --rate 1 --duration 1s --out "+t.TempDir())
		checkSays(t, output, "scrape each worker")
	})
}

// The router gets the token ids of a chat from the simulator.
func TestRealVLLMRouterRendersChats(t *testing.T) {
	recipe := readRecipe(t, "vllm-router")
	recipe.servers[0] = strings.Replace(recipe.servers[0], "consistent_hash", "cache_aware", 1)
	router, _ := recipe.startBeforeTwoWorkers(t, "vllm-router")
	router.front.Await(t, vllmRouterURL+"/health")
	for _, api := range []string{"chat", "responses"} {
		t.Run(api, func(t *testing.T) { checkNoMoves(t, router.replay(t, "--header X-Session-Id: --api "+api)) })
	}
}

func TestRealVLLMRouterDisaggregated(t *testing.T) {
	logs := t.TempDir()
	urls := simulate(t, 5, "--prefill-workers 2 --decode-workers 2 --log-dir "+logs)[1:] // the first is that of turnload's own proxy
	router := readRecipe(t, "vllm-router, disaggregated").start(t, "vllm-router", "P1="+urls[0], "P2="+urls[1], "D1="+urls[2], "D2="+urls[3])
	router.front.Await(t, vllmRouterURL+"/health")
	run := router.replay(t, "")

	t.Run("sessions stay on their prefill worker", func(t *testing.T) {
		checkStays(t, run, urls[:2])
		checkNamed(t, run, 2)
	})
	t.Run("step logs join though it replaces the request's id", func(t *testing.T) {
		var steps analysis.Log
		// The workers write their logs in the background.
		testenv.Eventually(t, "a step of every request", func() bool {
			realtest.Turnload(t, "report "+run.Dir+" --engine-logs "+logs)
			steps = *run.Analysis().Logs.Steps
			return steps.Uncovered == 0
		})
		if steps.Rows == 0 || steps.Unjoined > 0 {
			t.Errorf("the step logs are %+v", steps)
		}
	})
	t.Run("no loss is blamed on eviction", func(t *testing.T) {
		// Only a reply that fills blocks can be missed by the next turn.
		run := router.run(t, 0, "replay "+longReplies(t)+" --concurrency 4", "")
		analysis := run.Analysis()
		if reuse := analysis.Reuse; !analysis.Disaggregated || reuse.LostReplies == 0 || reuse.LostEvicted+reuse.LostUnattributed > 0 {
			t.Errorf("disaggregated: %t, with the reuse %+v; want the replies lost, and nothing else", analysis.Disaggregated, *reuse)
		}
	})
}

// longReplies writes a trace whose replies are several blocks long.
func longReplies(t *testing.T) string {
	path := t.TempDir() + "/trace.jsonl"
	realtest.Turnload(t, "trace synth --sessions 8 --max-turns 3 --turns 3 --system-prompt 1 --output-tokens 64 --think 1ms -o "+path)
	return path
}
