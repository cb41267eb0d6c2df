package routers_test

import (
	"bytes"
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/testing/realtest"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/workload/describe"
)

const litellmURL, litellmKey = "http://127.0.0.1:4000", "sk-5f0c2b7e91d44a3c"

func TestRealLiteLLM(t *testing.T) {
	recipe := readRecipe(t, "LiteLLM")
	recipe.files["litellm_log.py"] = string(testenv.Must(os.ReadFile(filepath.Join(testenv.Root(), "docs", "deploy", "litellm_log.py"))))
	router, workers := recipe.startBeforeTwoWorkers(t, "litellm", "KEY="+litellmKey)
	router.front.Await(t, litellmURL+"/health/liveliness")
	run := router.replay(t, "")

	t.Run("sessions stay", func(t *testing.T) {
		checkStays(t, run, workers)
		checkNamed(t, run, 2)
	})
	t.Run("its log is the trace that was played", func(t *testing.T) {
		checkLog(t, filepath.Join(router.dir, "litellm.jsonl"), run, workers)
	})
	t.Run("its own delay is not blamed on the workers", func(t *testing.T) {
		// LiteLLM needs far more CPU for a request than the workers need time.
		analysis := router.run(t, 0, "replay "+realtest.Sessions(t, 48, 2)+" --concurrency 24", "").Analysis()
		if split := analysis.FirstToken; split == nil || split.BeforeEngineS < split.TTFTS/2 {
			t.Errorf("the first token's time is split as %+v. %s", split, analysis.FirstTokenUnknown)
		}
		if slow := analysis.SlowRequests; 2*slow.Causes["outside_engine"] <= slow.Count {
			t.Errorf("the slow requests have the causes %v", slow.Causes)
		}
	})
	t.Run("its context limit is read, and --server is advised", func(t *testing.T) {
		run := realtest.Load(t, "replay "+realtest.Sessions(t, 1, 1)+" --api chat --api-key "+litellmKey+" --endpoint "+litellmURL)
		checkSays(t, run.Output, "context limit 32,768", "--server")
	})
	t.Run("the probe fails token ids", func(t *testing.T) {
		checkSays(t, probe(t, 3, "--server vllm --api-key "+litellmKey+" --endpoint "+litellmURL), "fail token_ids", "--api chat")
	})
	t.Run("a key in a header of its own passes our proxy", func(t *testing.T) {
		run := realtest.Load(t, "replay "+realtest.Sessions(t, 2, 2)+" --server vllm --api chat --header api-key:"+litellmKey+" --worker "+litellmURL)
		run.Succeeded(t, 4)
		if strings.Contains(run.Output, litellmKey) {
			t.Error("the key was printed")
		}
	})
}

// checkLog holds LiteLLM's log of the first run against that run, and against the workers' counters.
func checkLog(t *testing.T, log string, run realtest.Run, workers []string) {
	var requests, input, output int
	for _, worker := range workers {
		requests += int(realtest.Counter(t, worker, "vllm:request_success_total"))
		input += int(realtest.Counter(t, worker, "vllm:prompt_tokens_total"))
		output += int(realtest.Counter(t, worker, "vllm:generation_tokens_total"))
	}
	testenv.Eventually(t, "a row for each request", func() bool {
		written, _ := os.ReadFile(log) // the first row may not be there yet
		return bytes.Count(written, []byte("\n")) >= requests
	})

	var stats describe.Stats
	printed := realtest.Turnload(t, "trace stats --json --block-size 16 "+log+" 2>/dev/null")
	if err := json.Unmarshal([]byte(printed), &stats); err != nil {
		t.Fatal(err)
	}
	if stats.Requests != requests || int(stats.InputTokens) != input || int(stats.OutputTokens) != output {
		t.Errorf("the workers counted %d requests of %d and %d tokens, and the log reads as %s", requests, input, output, printed)
	}
	// The requests that size a run's prompts are one more session.
	if *stats.Sessions != sessions+1 {
		t.Errorf("the log has %d sessions, want %d", *stats.Sessions, sessions+1)
	}
	again := realtest.Load(t, "replay --virtual --workers 1 --block-size 16 "+log)
	hit, hitAgain := *run.Summary.Windows.Steady.PrefixCacheHitRatio, *again.Summary.Windows.Steady.PrefixCacheHitRatio
	if math.Abs(hit-hitAgain) > 0.03 {
		t.Errorf("the run hit %.3f, and a replay of its log %.3f", hit, hitAgain)
	}
}
