package agents

import (
	"math"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/testing/realtest"
)

func TestRealProbePassesOnTheAgentsAPIs(t *testing.T) {
	for _, api := range []string{"messages", "responses"} {
		output := realtest.Turnload(t, "probe --api "+api+" --endpoint "+sharedVLLM(t).URL)
		if !strings.Contains(output, "pass     prefix_reuse") {
			t.Errorf("on %s:\n%s", api, output)
		}
	}
}

func TestRealAgentsAPIsKeepVLLMsCache(t *testing.T) {
	const sessions, turns = 4, 3
	url, trace := sharedVLLM(t).URL, realtest.Sessions(t, sessions, turns)
	for _, api := range []string{"messages", "responses", "messages --tools 2", "responses --tools 2"} {
		for way, flag := range map[string]string{"directly": "--endpoint", "through the proxy": "--worker"} {
			t.Run(api+" "+way, func(t *testing.T) {
				// Sessions that start together may hit each other's tools, which is not in the expected ratio.
				run := realtest.Load(t, "replay "+trace+" --concurrency 1 --api "+api+" "+flag+" "+url)
				run.Succeeded(t, sessions*turns)
				if missed := run.Moves(); missed > 0 {
					t.Errorf("%d turns did not find the turn before in the cache", missed)
				}
				steady := run.Summary.Windows.Steady
				hit, expected, lengthError := *steady.PrefixCacheHitRatio, *steady.ExpectedCacheHitRatio, *steady.InputLengthError
				if math.Abs(hit-expected) > tolerance || lengthError > 0.05 {
					t.Errorf("the hit ratio is %.3f where %.3f is expected, and the prompts are off their lengths by %.3f", hit, expected, lengthError)
				}
			})
		}
	}
}
