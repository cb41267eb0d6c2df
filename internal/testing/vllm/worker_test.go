package vllm

import (
	"encoding/json"
	"errors"
	"math"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/testing/browser"
	"github.com/turnload/turnload/internal/testing/realtest"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/workload/prompt"
	"github.com/turnload/turnload/metrics"
)

// wekaRequests is how many requests replayWeka sends.
const wekaRequests = 101

// replayWeka returns the start of a command that plays real Claude Code sessions, at a 32nd of their length.
func replayWeka(t testing.TB) string {
	return "replay " + testenv.Shared(t, "traces/weka") + " --sessions 4 --max-turns 10 --shrink 32 --max-output 8 --concurrency 4 --think-scale 0 "
}

func TestRealProbePasses(t *testing.T) {
	endpoint := " --endpoint " + plain(t).usual.URL
	probePasses(t, endpoint, "exact_length", "token_ids", "reports_cached_tokens", "prefix_reuse", "boundaries")
	probePasses(t, "--api chat"+endpoint, "exact_length", "reports_cached_tokens", "prefix_reuse", "boundaries")
}

func TestRealTraceHasVLLMsOwnCounts(t *testing.T) {
	e := plain(t).usual
	before := e.counted(t)
	run := realtest.Load(t, replayWeka(t)+"--endpoint "+e.URL)
	run.Succeeded(t, wekaRequests)
	steady := run.Summary.Windows.Steady
	summed := tokens{int(steady.TotalInputTokens), int(*steady.TotalCachedTokens), int(steady.TotalOutputTokens)}
	if counted := e.counted(t).minus(before); summed != counted {
		t.Errorf("the summary has %+v, and vLLM counted %+v", summed, counted)
	}
	if math.Abs(*steady.PrefixCacheHitRatio-*steady.ExpectedCacheHitRatio) > 0.03 || *steady.InputLengthError != 0 {
		t.Errorf("hit ratio %v, expected %v, length error %v", *steady.PrefixCacheHitRatio, *steady.ExpectedCacheHitRatio, *steady.InputLengthError)
	}
	checkHistories(t, e.steps(t, oneRank), run.Records...)
}

// unrecorded returns the tokens of the requests that a run sends before its load, to size its prompts.
func unrecorded(t *testing.T, e engine, flags string) tokens {
	t.Helper()
	var extra tokens
	for range 2 { // the first time, the template's own start may not be cached yet
		before := e.counted(t)
		run := realtest.Load(t, replayShape(t, 1, 1, 1000, 1)+flags)
		extra = e.counted(t).minus(before).minus(recorded(run.Records...))
	}
	return extra
}

func TestRealSRRHasVLLMsOwnCounts(t *testing.T) {
	e := plain(t).usual
	for _, api := range []string{"completions", "chat"} {
		t.Run(api, func(t *testing.T) {
			flags := "--api " + api + " --endpoint " + e.URL
			before := unrecorded(t, e, flags)
			before = before.plus(e.counted(t))
			run := realtest.Load(t, "srr --rate 4 --warm-start=false --warmup 0s --duration 3s --drain 10m --think-scale 0 --max-turns 4 --max-output 8 --shrink 8 "+flags)

			// vLLM may have counted any part of a request that the run's end cut.
			var cut tokens
			for _, r := range run.Records {
				if r.Status == metrics.StatusCancelled {
					cut = cut.plus(tokens{r.InputLength, r.InputLength, r.RequestedOutputTokens})
				} else if r.Status != metrics.StatusOK || r.InputTokens() != r.InputLength {
					t.Errorf("%s is %s with %d tokens, of %d planned", r.RequestID, r.Status, r.InputTokens(), r.InputLength)
				}
			}
			ours := recorded(run.Records...)
			more := e.counted(t).minus(before).minus(ours)
			left := cut.minus(more)
			if min(more.prompt, more.cached, more.generated, left.prompt, left.cached, left.generated) < 0 || ours.cached == 0 {
				t.Errorf("the records have %+v, and vLLM counted %+v more; cut requests had %+v", ours, more, cut)
			}
			checkHistories(t, e.steps(t, oneRank), run.Records...)
		})
	}
}

// A word that took two tokens would put a prompt, or the measure of all of them, off by one.
func TestRealTokenizerSpendsOneTokenOnAnyFirstWord(t *testing.T) {
	url := plain(t).usual.URL + "/tokenize"
	seen := make(map[string]bool)
	for key := range uint64(2000) {
		message := prompt.UserMessage(prompt.Passage{Key: key, Words: 1})
		word := string(message.Content())
		if seen[word] {
			continue
		}
		seen[word] = true
		answer, err := http.Post(url, "application/json", strings.NewReader(`{"prompt":"`+word+` `+word+`"}`))
		if err != nil {
			t.Fatal(err)
		}
		var counted struct{ Count int }
		if err := errors.Join(json.NewDecoder(answer.Body).Decode(&counted), answer.Body.Close()); err != nil || counted.Count != 2 {
			t.Errorf("%q twice takes %d tokens (%v)", word, counted.Count, err)
		}
	}
}

func TestRealProxyKeepsSessionsOnTheirWorker(t *testing.T) {
	engines := []engine{plain(t).usual, plain(t).sync}
	workers := " --worker " + engines[0].URL + " --worker " + engines[1].URL
	before := []tokens{engines[0].counted(t), engines[1].counted(t)}
	run := realtest.Load(t, replaySessions(t, 8, 3)+"--policy sticky"+workers)
	run.Succeeded(t, 24)
	if run.Moves() > 0 {
		t.Errorf("%d turns moved", run.Moves())
	}
	for i, e := range engines {
		var routed []metrics.Record
		for _, record := range run.Records {
			if *record.RoutedInstance == e.URL {
				routed = append(routed, record)
			}
		}
		if counted := e.counted(t).minus(before[i]); counted != recorded(routed...) || len(routed) == 0 {
			t.Errorf("worker %d counted %+v, and its records have %+v", i, counted, recorded(routed...))
		}
		checkHistories(t, e.steps(t, oneRank), routed...)
	}
	checkJoined(t, run, engines[0].logs)
}

func TestRealRoundRobinIsBlamedForWhatItLoses(t *testing.T) {
	workers := " --worker " + plain(t).usual.URL + " --worker " + plain(t).sync.URL
	run := realtest.Load(t, "replay "+realtest.Sessions(t, 2, 4)+" --concurrency 1 --policy round_robin"+workers)
	run.Succeeded(t, 8)
	if reuse := analyze(t, run, "").Reuse; run.Moves() != 6 || reuse.LostMoved < 6*256 || reuse.LostEvicted > 0 {
		t.Errorf("%d turns moved: %+v", run.Moves(), *reuse)
	}
	t.Run("in a browser", func(t *testing.T) {
		page := filepath.Join(run.Dir, folder.ReportFile)
		seen := browser.Open(t, browser.Visit{Path: page, Medium: browser.Desktop}, browser.Visit{Path: page, Medium: browser.Paper})[0]
		if !strings.Contains(seen.FirstScreen, "policy round_robin") || !strings.Contains(seen.FirstScreen, "look at the routing") || seen.Charts < 8 {
			t.Errorf("the page has %d charts, and begins:\n%s", seen.Charts, seen.FirstScreen)
		}
	})
}
