package vllm

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/testing/realtest"
	"github.com/turnload/turnload/metrics"
)

// odd is an engine with large blocks that refuses a fourth request, and whose step log is on a full disk.
var odd = realtest.Shared(func(t testing.TB) *Server {
	path := filepath.Join(t.TempDir(), "engine_0.jsonl")
	if err := os.Symlink("/dev/full", path); err != nil {
		t.Fatal(err)
	}
	return Start(t, withPlugin(t, Options{Flags: strings.Fields("--block-size 128 --max-num-queued-reqs 3")}, path))
})

func TestRealFullDiskCostsOneWarningAndNoRequest(t *testing.T) {
	server := odd(t)
	realtest.Load(t, replayShape(t, 8, 1, 100, 8)+"--endpoint "+server.URL).Succeeded(t, 8)
	server.AwaitThat(t, "a warning", func() bool { return strings.Contains(server.Output(), "No space left on device") })
	if warnings := strings.Count(server.Output(), "turnload step log"); warnings != 1 {
		t.Errorf("%d warnings", warnings)
	}
}

func TestRealRoundingToLargeBlocksIsNotEviction(t *testing.T) {
	target := " --concurrency 1 --max-turns 6 --sessions 2 --worker " + odd(t).URL
	for name, flags := range map[string]string{"from the hits": target, "from the scrapes": target + " --scrape " + odd(t).URL} {
		found := analyze(t, realtest.Load(t, replayWeka(t)+flags), "")
		if found.EngineBlock != 128 || found.Reuse.LostEvicted > 0 || found.Reuse.LostRounding == 0 {
			t.Errorf("%s: a block of %d, and %+v", name, found.EngineBlock, found.Reuse.Tokens)
		}
	}
}

func TestRealRunGoesOnWhileVLLMShedsLoad(t *testing.T) {
	server := odd(t)
	refusedBefore := server.counter(t, "admission_rejections_total")
	run := realtest.Load(t, replayShape(t, 40, 8, 8000, 50)+"--endpoint "+server.URL)
	statuses := make(map[metrics.Status]int)
	for _, record := range run.Records {
		statuses[record.Status]++
	}
	refused := server.counter(t, "admission_rejections_total") - refusedBefore
	if refused == 0 || statuses[metrics.StatusError] != refused || statuses[metrics.StatusOK] != 40-refused {
		t.Errorf("vLLM refused %d of 40 requests, and the records have %v", refused, statuses)
	}
}

func TestRealWaitsForBlocksAreBlamedOnThePool(t *testing.T) {
	e := smallAsync(t)
	for name, load := range map[string]string{
		"a full pool": replayShape(t, 24, 24, 1900, 100),
		// One of these holds 60% of the pool, and leaves no room for another.
		"large prompts": replayShape(t, 5, 5, 9700, 100),
	} {
		run := realtest.Load(t, load+"--endpoint "+e.URL+" --scrape "+e.URL)
		e.steps(t, oneRank)
		for _, evidence := range []string{"", "--engine-logs " + e.logs} {
			slow := analyze(t, run, evidence).SlowRequests
			if slow.Count == 0 || slow.Causes["preemption_or_full_pool"] != slow.Count {
				t.Errorf("%s, with flags %q: %+v", name, evidence, slow)
			}
		}
	}
}

func TestRealRefusalsNameTheFlagThatHelps(t *testing.T) {
	endpoint := " --endpoint " + plain(t).sync.URL
	for flag, load := range map[string]string{
		"--max-context": replayShape(t, 1, 1, 16_374, 64) + "--max-context 20000 --api chat",
		"--vocab-size":  replayShape(t, 1, 1, 1000, 1) + "--vocab-size 200000",
		"--model":       replayShape(t, 1, 1, 10, 1) + "--model unknown",
	} {
		output := realtest.Exits(t, 0, realtest.Shell("! turnload "+load+endpoint+" --out "+filepath.Join(t.TempDir(), "run")))
		if !strings.Contains(output, flag) {
			t.Errorf("nothing suggests %s:\n%s", flag, output)
		}
	}
}
