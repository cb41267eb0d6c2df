package main

import (
	"math"
	"testing"

	"github.com/turnload/turnload/internal/result/warning"
	"github.com/turnload/turnload/internal/testing/testenv"
)

// llama.cpp closes a connection after every stream, though it offers to keep it.
// Its own dialect does not try; any other does, and must get by.
func TestRealLlamaCppClosesItsConnections(t *testing.T) {
	trace := testenv.Shared(t, "traces/bailian/traceA_stratified_head.jsonl")
	p := command(t, "", "replay "+trace+" --server vllm --shrink 16 --max-output 4 --concurrency 3 --think-scale 0 --endpoint "+testenv.Llama(t)).start()
	p.exits(0)
	if s := p.summary(); s.Completed.Steady != 106 {
		t.Errorf("%d of 106 requests succeeded: %v", s.Completed.Steady, s.Windows.Steady.Errors)
	}
}

func TestRealLlamaCpp(t *testing.T) {
	bailian, weka := testenv.Shared(t, "traces/bailian/traceA_multiturn_head.jsonl"), testenv.Shared(t, "traces/weka")
	// A prefix lives in one slot, so with one slot and one session at a time a hit does not depend on luck.
	endpoint := " --concurrency 1 --think-scale 0 --endpoint " + testenv.Llama(t, "-np", "1", "-c", "32768")
	for name, c := range map[string]struct {
		args                    string
		lengthError, ratioError float64
	}{
		"Bailian":   {bailian + " --max-output 16", 0, 0.02},
		"Weka":      {weka + " --sessions 4 --max-turns 15 --shrink 48", 0, 0.01},
		"Weka chat": {weka + " --sessions 4 --max-turns 15 --shrink 32 --api chat", 0.05, 0.02},
	} {
		t.Run(name, func(t *testing.T) {
			p := command(t, "", "replay "+c.args+endpoint).start()
			p.exits(0, "llamacpp", "context limit 32,768")
			fed := 0
			for id, r := range p.records() {
				if r.Error != nil || *r.ActualOutputTokens != r.RequestedOutputTokens {
					t.Fatalf("%s: %s", id, *r.Error)
				}
				if math.Abs(float64(*r.EffectiveInputLength)/float64(r.InputLength)-1) > c.lengthError {
					t.Errorf("%s has %d tokens, want %d", id, *r.EffectiveInputLength, r.InputLength)
				}
				if r.ReplyFed {
					fed++
					// The last token of a reply is never run through the model, so it is in no cache.
					if missed := *r.ExpectedCachedTokens - *r.CachedTokens; c.lengthError == 0 && (missed < 0 || missed > 1) {
						t.Errorf("%s has %d tokens cached, and %d expected", id, *r.CachedTokens, *r.ExpectedCachedTokens)
					}
				}
			}
			s := p.summary()
			steady := s.Windows.Steady
			t.Logf("%d requests, %d with a fed reply: hit ratio %.4f, expected %.4f, length error %.4f",
				steady.SuccessCount, fed, *steady.PrefixCacheHitRatio, *steady.ExpectedCacheHitRatio, *steady.InputLengthError)
			if fed < 15 || math.Abs(*steady.PrefixCacheHitRatio-*steady.ExpectedCacheHitRatio) > c.ratioError || s.Warned(warning.RepliesNotFed) {
				t.Errorf("the hits are not as expected; warnings: %v", s.Warnings)
			}
		})
	}
}
