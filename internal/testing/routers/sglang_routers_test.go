package routers_test

import "testing"

// smg and sglang-router are forks of one program.
const workersURL, healthy = "http://127.0.0.1:30000/workers", `"is_healthy":true`

func TestRealSMG(t *testing.T) {
	router, workers := readRecipe(t, "smg").startBeforeTwoWorkers(t, "smg")
	router.awaitCount(t, workersURL, healthy, 2)
	run := router.replay(t, "")

	t.Run("sessions stay", func(t *testing.T) {
		checkStays(t, run, workers)
		checkNamed(t, run, 2)
	})
	t.Run("simulated workers are labelled though it hides them", func(t *testing.T) {
		if !run.Summary.Simulated {
			t.Error("the run is not labelled simulated")
		}
	})
}

func TestRealSGLangRouter(t *testing.T) {
	router, workers := readRecipe(t, "sglang-router").startBeforeTwoWorkers(t, "sglang-router")
	router.awaitCount(t, workersURL, healthy, 2)

	t.Run("sessions stay", func(t *testing.T) { checkStays(t, router.replay(t, ""), workers) })
	t.Run("the probe fails token ids", func(t *testing.T) {
		checkSays(t, probe(t, 3, "--endpoint 127.0.0.1:30000 --model tiny"), "fail token_ids", "--api chat")
	})
	t.Run("the probe names its hold on a reused connection", func(t *testing.T) {
		checkSays(t, probe(t, 3, "--endpoint 127.0.0.1:30000 --model tiny --api chat"), "fail streams", "delayed ACK")
	})
}
