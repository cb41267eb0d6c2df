package session_test

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/metrics"
	"github.com/turnload/turnload/replay"
	"github.com/turnload/turnload/trace"
)

func sendTo(t *testing.T, server *testenv.Perfect, p replay.Player, loaded *trace.Trace) (records []metrics.Record, summary metrics.Summary) {
	t.Helper()
	p.Target.Endpoints = []string{server.URL}
	if err := p.Run(t.Context(), replay.Recorded(loaded), func(r metrics.Record) error { records = append(records, r); return nil }); err != nil {
		t.Fatal(err)
	}
	summary = metrics.Summarize(slices.Values(records), metrics.Steady, 1, metrics.SLO{})
	if summary.SuccessCount != len(records) {
		t.Fatalf("%d of %d requests succeeded: %v", summary.SuccessCount, len(records), summary.Errors)
	}
	return records, summary
}

func smallWorkload(t *testing.T) *trace.Trace {
	made, err := trace.Synthesize(trace.SynthOptions{Sessions: 4, SystemPrompt: 256, FirstMessage: 200, NewTokens: 100, Output: 20, MaxTurns: 8})
	if err == nil {
		made, err = trace.Transform{ThinkScale: new(0.0)}.Apply(made)
	}
	if err != nil {
		t.Fatal(err)
	}
	return made
}

func TestAPerfectCacheHoldsWhatIsExpectedOnEveryRun(t *testing.T) {
	server, loaded := new(testenv.Perfect).Start(t), smallWorkload(t)
	var ratios []float64
	for range 2 {
		records, summary := sendTo(t, server, replay.Player{Concurrency: 1}, loaded)
		for _, r := range records {
			// Two unrelated tokens are now and then equal.
			if extra := *r.CachedTokens - *r.ExpectedCachedTokens; extra < 0 || extra > 1 || *r.EffectiveInputLength != r.InputLength || r.ReplyFed != (r.TurnID > 1) {
				t.Errorf("%s: %d of %d cached, %d expected, fed %v", r.RequestID, *r.CachedTokens, *r.EffectiveInputLength, *r.ExpectedCachedTokens, r.ReplyFed)
			}
		}
		ratios = append(ratios, *summary.PrefixCacheHitRatio)
	}
	if math.Abs(ratios[0]-ratios[1]) > 0.001 {
		t.Errorf("the first run warmed the second: hit ratios %v", ratios)
	}
}

func TestChatFeedsRealRepliesAndKeepsItsLength(t *testing.T) {
	server := new(testenv.Perfect).Start(t)
	_, summary := sendTo(t, server, replay.Player{Concurrency: 1, Target: replay.Target{API: "chat"}}, smallWorkload(t))
	if *summary.InputLengthError > 0.005 || math.Abs(*summary.PrefixCacheHitRatio-*summary.ExpectedCacheHitRatio) > 0.01 {
		t.Errorf("length error %v; hit ratio %v, expected %v", *summary.InputLengthError, *summary.PrefixCacheHitRatio, *summary.ExpectedCacheHitRatio)
	}
	requests := server.Requests()[3:] // after those that size the prompts
	for i, request := range requests {
		if request.Header.Get("X-Session-Turn") == "1" {
			continue
		}
		history := append(requests[i-1].Messages, testenv.Message{Role: "assistant", Content: requests[i-1].Text})
		if !slices.Equal(request.Messages[:len(request.Messages)-1], history) {
			t.Fatalf("%s does not continue the turn before", request.Header.Get("X-Request-Id"))
		}
	}
}

func TestHeaders(t *testing.T) {
	server := (&testenv.Perfect{Before: func(w http.ResponseWriter, r *http.Request, _ *testenv.Seen) bool {
		if r.Header.Get("X-Session-Turn") == "7" {
			w.Header().Set("X-Pin", "pod-3")
		}
		w.Header().Set("X-Pod", "worker-3")
		return false
	}}).Start(t)
	odd, _ := json.Marshal("a:b\r\nX-Evil: é")
	loaded := load(t, trace.Transform{ThinkScale: new(0.0)},
		fmt.Sprintf(`{"chat_id":%s,"parent_chat_id":-1,"turn":7,"timestamp":0,"input_length":5,"output_length":1}`, odd),
		fmt.Sprintf(`{"chat_id":"b","parent_chat_id":%s,"turn":8,"timestamp":1,"input_length":9,"output_length":1}`, odd),
		`{"chat_id":"c","parent_chat_id":"b","turn":9,"timestamp":2,"input_length":19,"output_length":1}`)
	target := replay.Target{APIKey: "some-key", Headers: []string{"x-team: blue"}, SessionHeader: "X-Key", EchoHeader: "x-pin", WorkerHeader: "x-pod"}
	records, _ := sendTo(t, server, replay.Player{Target: target}, loaded)
	var got []string
	for _, request := range server.Requests() {
		h := request.Header.Get
		got = append(got, strings.ReplaceAll(fmt.Sprint([]string{h("X-Request-Id"), h("X-Session-Id"), h("X-Key"), h("X-Pin"), h("X-Team"), h("Authorization"), h("X-Evil")}), records[0].SessionID, "S"))
	}
	expect(t, "headers", strings.Join(got, "\n"), "[S:7:a%3Ab%0D%0AX-Evil%3A+%C3%A9:0 S S  blue Bearer some-key ]\n"+
		"[S:8:b:1 S S pod-3 blue Bearer some-key ]\n[S:9:c:2 S S pod-3 blue Bearer some-key ]")
	expect(t, "worker", *records[0].RoutedInstance, "worker-3")
}

func TestAReplyWithoutIDsIsReportedMissing(t *testing.T) {
	records, _ := sendTo(t, new(testenv.Perfect).Start(t), replay.Player{Target: replay.Target{Server: "openai"}},
		load(t, trace.Transform{ThinkScale: new(0.0)}, turn(1, -1, 0), turn(2, 1, 1)))
	r := records[1]
	expect(t, "second turn", fmt.Sprint(r.ReplyFed, r.ReplyMissing, *r.CachedTokens, *r.ExpectedCachedTokens), "false true 100 100")
}

// Each takes a few seconds, and far longer under the race detector.
func TestRealTracesReachTheirIdealHitRatio(t *testing.T) {
	testenv.Real(t)
	for _, c := range []struct {
		path                string
		requests, subagents int
		ideal               float64
		noFeed              bool
	}{
		{"traces/mooncake/conversation_trace.jsonl.zst", 12031, 0, 0.374, false},
		{"traces/weka", 1733, 229, 0.943, true},
	} {
		t.Run(c.path, func(t *testing.T) {
			loaded := open(t, trace.Transform{Speed: 1e5}, testenv.Shared(t, c.path))
			server := (&testenv.Perfect{Block: 16, Forget: true}).Start(t)
			records, summary := sendTo(t, server, replay.Player{Concurrency: 3, NoFeedReplies: c.noFeed, NoHashIDs: true}, loaded)
			expect(t, "requests", len(records), c.requests)
			expect(t, "by subagents", len(slices.DeleteFunc(records, func(r metrics.Record) bool { return r.ParentSessionID == nil })), c.subagents)
			t.Logf("hit ratio %.4f on the wire, %.4f expected", *summary.PrefixCacheHitRatio, *summary.ExpectedCacheHitRatio)
			if math.Abs(*summary.PrefixCacheHitRatio-c.ideal) > 0.003 || math.Abs(*summary.ExpectedCacheHitRatio-c.ideal) > 0.003 {
				t.Errorf("want %v for both", c.ideal)
			}
		})
	}
}
