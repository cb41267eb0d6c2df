package vllm

import (
	"math"
	"path/filepath"
	"testing"

	"github.com/turnload/turnload/internal/testing/realtest"
	"github.com/turnload/turnload/internal/testing/testenv"
)

// A pair is a prefill and a decode engine.
type pair struct {
	prefill, decode engine
	// flags put our proxy before the pair, and scrape names both engines.
	flags, scrape string
}

func startPair(t *testing.T, prefill, decode Options, connectorFlags string) pair {
	logs := t.TempDir()
	p := pair{prefill: launchEngine(t, logs, 0, prefill), decode: launchEngine(t, logs, 1, decode)}
	Await(t, p.prefill.Server, p.decode.Server)
	p.flags = " --prefill " + p.prefill.URL + " --decode " + p.decode.URL + " " + connectorFlags
	p.scrape = " --scrape prefill=" + p.prefill.URL + " --scrape decode=" + p.decode.URL
	return p
}

func TestRealNIXLPair(t *testing.T) {
	p := startPair(t, NIXL(t, Prefill), NIXL(t, Decode), "--connector nixl")
	t.Run("probe", p.testProbe)
	t.Run("counts and steps", p.testCountsAndSteps)
	t.Run("behind another's router", p.testWithoutBreakdown)
}

func TestRealMooncakePair(t *testing.T) {
	realtest.Isolated(t)
	port := testenv.FreePort(t)
	p := startPair(t, Mooncake(Prefill, port), Mooncake(Decode, testenv.FreePort(t)), "--connector mooncake --bootstrap-port "+port)
	t.Run("probe", p.testProbe)
	t.Run("counts and steps", p.testCountsAndSteps)
	t.Run("behind another's router", p.testWithoutBreakdown)
	t.Run("cancelled requests", p.testCancelledRequestsFreeThePool)
}

func (p pair) testProbe(t *testing.T) {
	probePasses(t, "--endpoint "+startProxy(t, p.flags)+p.scrape, "exact_length", "token_ids", "prefix_reuse", "boundaries", "decode_reuse")
}

func (p pair) testCountsAndSteps(t *testing.T) {
	bySource := func(e engine, source string) int {
		return e.counter(t, "prompt_tokens_by_source_total", "source="+source)
	}
	prefillBefore, decodeBefore := p.prefill.counted(t), p.decode.counted(t)
	transferredBefore := bySource(p.decode, "external_kv_transfer")
	run := realtest.Load(t, replayWeka(t)+p.flags)
	run.Succeeded(t, wekaRequests)

	ours := recorded(run.Records...)
	prefilled, decoded := p.prefill.counted(t).minus(prefillBefore), p.decode.counted(t).minus(decodeBefore)
	if prefilled.prompt != ours.prompt || decoded.prompt != ours.prompt || decoded.generated != ours.generated {
		t.Errorf("the records have %+v; prefill counted %+v, and decode %+v", ours, prefilled, decoded)
	}
	if transferred := bySource(p.decode, "external_kv_transfer") - transferredBefore; transferred < ours.prompt/20 {
		t.Errorf("only %d of %d tokens were transferred", transferred, ours.prompt)
	}
	want := float64(prefilled.cached) / float64(prefilled.prompt)
	if got := *analyze(t, run, "").HitRatio; got != want || want < 0.8 {
		t.Errorf("the hit ratio is %v, and the prefill worker's is %v", got, want)
	}

	prefillSteps, decodeSteps := p.prefill.steps(t, oneRank), p.decode.steps(t, oneRank)
	computed := 0
	for _, record := range run.Records {
		first, second := historyOf(prefillSteps, record), historyOf(decodeSteps, record)
		computed += first.prefill
		// The decode worker computes the prompt's last token again, as its first decode.
		if first.decode > 0 || second != (history{decode: record.OutputTokens(), admitted: 1}) {
			t.Errorf("%s has %+v on the prefill worker, and %+v on the decode worker", record.RequestID, first, second)
		}
	}
	if computed != prefilled.prompt-prefilled.cached {
		t.Errorf("the steps have %d prefill tokens, and the prefill worker counted %+v", computed, prefilled)
	}
	checkJoined(t, run, p.prefill.logs)

	realtest.Load(t, replayShape(t, 5, 1, 6000, 2)+p.flags).Succeeded(t, 5)
	checkPrefillTimes(t, p.prefill.steps(t, oneRank))
}

// The only loss is that of replies, which the prefill worker never had.
func (p pair) testWithoutBreakdown(t *testing.T) {
	before := p.prefill.counted(t)
	run := realtest.Load(t, replayWeka(t)+"--max-output 64 --max-turns 4 --endpoint "+startProxy(t, p.flags)+p.scrape)
	prefilled := p.prefill.counted(t).minus(before)
	found := analyze(t, run, "")
	if want := float64(prefilled.cached) / float64(prefilled.prompt); math.Abs(*found.HitRatio-want) > 0.03 {
		t.Errorf("the hit ratio is %v, and the prefill worker's is %v", *found.HitRatio, want)
	}
	if found.Reuse != nil && found.Reuse.LostEvicted+found.Reuse.LostUnattributed > 0 {
		t.Errorf("reuse: %+v", found.Reuse.Tokens)
	}
}

// vLLM does not tell a decode worker that the prefill it waits for was aborted, and it then holds the blocks for minutes.
func (p pair) testCancelledRequestsFreeThePool(t *testing.T) {
	// The prefills take 3 s in all.
	dir := filepath.Join(t.TempDir(), "run")
	load := replayShape(t, 16, 16, 8000, 400) + "--timeout 1s --out " + dir + " --endpoint " + startProxy(t, p.flags)
	run := realtest.ReadRun(t, dir, realtest.Exits(t, 1, realtest.Shell("turnload "+load)))
	p.decode.idlePool(t, oneRank, run)
	p.prefill.idlePool(t, oneRank, run)
}
