package routers_test

import (
	"testing"

	"github.com/turnload/turnload/internal/testing/realtest"
)

func TestRealVLLMRouter(t *testing.T) {
	router, workers := readRecipe(t, "vllm-router").startBeforeTwoWorkers(t, "vllm-router")
	router.front.Await(t, "http://127.0.0.1:30000/health")
	run := router.replay(t, "")
	checkStays(t, run, workers)
}

func TestRealVLLMRouterSplit(t *testing.T) {
	urls := simulate(t, 5, "--prefill-workers 2 --decode-workers 2")[1:]
	router := readRecipe(t, "vllm-router, split").start(t, "vllm-router", "P1="+urls[0], "P2="+urls[1], "D1="+urls[2], "D2="+urls[3])
	router.front.Await(t, "http://127.0.0.1:30000/health")
	run := router.replay(t, "")
	checkStays(t, run, urls[:2])
}

func TestRealSMG(t *testing.T) {
	router, workers := readRecipe(t, "smg").startBeforeTwoWorkers(t, "smg")
	router.awaitCount(t, "http://127.0.0.1:30000/workers", `"is_healthy":true`, 2)
	run := router.replay(t, "")
	checkStays(t, run, workers)
	checkNamed(t, run, 2)
}

func TestRealSGLangRouter(t *testing.T) {
	router, workers := readRecipe(t, "sglang-router").startBeforeTwoWorkers(t, "sglang-router")
	router.awaitCount(t, "http://127.0.0.1:30000/workers", `"is_healthy":true`, 2)
	run := router.replay(t, "")
	checkStays(t, run, workers)
}

func TestRealDynamo(t *testing.T) {
	router := readRecipe(t, "Dynamo").start(t, "dynamo", "MODEL=tiny", "MODEL_PATH="+realtest.Model(t))
	router.awaitCount(t, "http://127.0.0.1:8000/health", `"endpoint":"generate"`, 2)
	run := router.replay(t, "")
	if moves := run.Moves(); moves > 0 {
		t.Errorf("%d turns left their session's worker", moves)
	}
}

func TestRealLiteLLM(t *testing.T) {
	router, workers := readRecipe(t, "LiteLLM").startBeforeTwoWorkers(t, "litellm", "KEY=sk-5f0c2b7e91d44a3c")
	router.front.Await(t, "http://127.0.0.1:4000/health/liveliness")
	run := router.replay(t, "")
	checkStays(t, run, workers)
	checkNamed(t, run, 2)
}
