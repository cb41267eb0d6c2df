package sglang_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/testing/realtest"
	"github.com/turnload/turnload/internal/testing/testenv"
)

const turns = 3

var apis = []string{"completions", "chat", "messages", "responses"}

func TestRealProbePasses(t *testing.T) {
	engine := oneRank(t)
	for _, api := range apis {
		output := realtest.Turnload(t, "probe --api "+api+" --endpoint "+engine.url)
		if !strings.Contains(output, "sglang dialect") || !strings.Contains(output, "pass     prefix_reuse") {
			t.Errorf("on %s:\n%s", api, output)
		}
	}
}

func TestRealTraceHasSGLangsOwnCounts(t *testing.T) {
	weka := testenv.Shared(t, "traces/weka")
	engine := oneRank(t)
	want := engine.counters(t)
	run, _ := engine.load(t, 101, "replay "+weka+" --sessions 4 --max-turns 10 --shrink 48 --max-output 16 --think-scale 0 --concurrency 2 --endpoint "+engine.url)
	fed := 0
	for _, record := range run.Records {
		want.add(record)
		if record.InputTokens() != record.InputLength {
			t.Errorf("%s has %d tokens, want %d", record.RequestID, record.InputTokens(), record.InputLength)
		}
		if record.ReplyFed {
			fed++
		}
	}
	if got := engine.counters(t); got != want {
		t.Errorf("SGLang's counters are %+v, and by the records they should be %+v", got, want)
	}
	steady := run.Summary.Windows.Steady
	if hit, expected := *steady.PrefixCacheHitRatio, *steady.ExpectedCacheHitRatio; fed < 10 || math.Abs(hit-expected) > 0.01 {
		t.Errorf("%d replies were fed, and the hit ratio is %.3f where %.3f is expected", fed, hit, expected)
	}
}

func TestRealEveryAPIKeepsItsCacheAndItsID(t *testing.T) {
	engine := oneRank(t)
	for _, api := range slices.Concat(apis, []string{"chat --tools 1", "messages --tools 1", "responses --tools 1"}) {
		for way, flag := range map[string]string{"directly": "--endpoint", "through the proxy": "--worker"} {
			t.Run(api+" "+way, func(t *testing.T) {
				// Sessions that start together may hit each other's tools, which is not in the expected ratio.
				run, logged := engine.load(t, 4*turns, "replay "+realtest.Sessions(t, 4, turns)+" --concurrency 1 --api "+api+" "+flag+" "+engine.url)
				if missed := run.Moves(); missed > 0 {
					t.Errorf("%d turns did not find the turn before in the cache", missed)
				}
				steady := run.Summary.Windows.Steady
				if *steady.InputLengthError > 0.05 {
					t.Errorf("the prompts are off their lengths by %.3f", *steady.InputLengthError)
				}
				if hit, expected := *steady.PrefixCacheHitRatio, *steady.ExpectedCacheHitRatio; math.Abs(hit-expected) > 0.03 {
					t.Errorf("the hit ratio is %.3f where %.3f is expected", hit, expected)
				}
				for _, record := range run.Records {
					// SGLang's Messages has no place for an id.
					if _, known := logged[record.RequestID]; !known && !strings.HasPrefix(api, "messages") {
						t.Errorf("SGLang logged no request %s", record.RequestID)
					}
					if *record.FinishReason == "length" && record.OutputTokens() != record.OutputLength {
						t.Errorf("%s reached its limit at %d tokens, want %d", record.RequestID, record.OutputTokens(), record.OutputLength)
					}
				}
			})
		}
	}
}
