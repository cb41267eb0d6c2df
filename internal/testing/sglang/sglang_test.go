package sglang_test

import (
	"math"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/testing/realtest"
	"github.com/turnload/turnload/internal/testing/testenv"
)

const sessions, turns = 8, 3

// replay returns a command that plays the usual sessions, but for where.
func replay(t *testing.T) string {
	return "replay " + realtest.Sessions(t, sessions, turns) + " --concurrency 3 "
}

func TestRealProbePasses(t *testing.T) {
	engine := oneRank(t)
	for _, api := range []string{"completions", "chat"} {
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

func TestRealSessionsKeepTheirCache(t *testing.T) {
	engine := oneRank(t)
	for _, api := range []string{"completions", "chat"} {
		for _, way := range []string{"endpoint", "worker"} {
			t.Run(api+" as "+way, func(t *testing.T) {
				run, _ := engine.load(t, sessions*turns, replay(t)+"--api "+api+" --"+way+" "+engine.url)
				if missed := run.Moves(); missed > 0 {
					t.Errorf("%d turns did not find the turn before in the cache", missed)
				}
				if lengthError := *run.Summary.Windows.Steady.InputLengthError; lengthError > 0.05 {
					t.Errorf("the prompts are off their lengths by %.3f", lengthError)
				}
			})
		}
	}
}
