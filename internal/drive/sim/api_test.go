package sim

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/openai"
)

func TestFedBackReplyHitsTheCache(t *testing.T) {
	for _, stream := range []bool{false, true} {
		urls, _ := start(t, testConfig())
		first := body{Prompt: ids(100), MaxTokens: 300, Stream: stream, ReturnIDs: true}.ask(t, urls[0], nil)
		if first.usage != (wire.Usage{Prompt: 100, Completion: 300}) || len(first.ids) != 300 || first.finish != "length" {
			t.Fatalf("stream %v: got %+v", stream, first)
		}
		if slices.Min(first.ids) < 1000 || slices.Max(first.ids) >= 32000 || !slices.Equal(worker.AppendWords(nil, []byte(first.text)), first.ids) {
			t.Errorf("stream %v: the ids %v are out of range, or not those of %q", stream, first.ids, first.text)
		}
		if strings.Count(first.raw, `"prompt_token_ids":[2000,2001,`) != 1 || strings.HasSuffix(first.raw, "data: [DONE]\n\n") != stream {
			t.Errorf("stream %v: want the prompt's ids once, and [DONE] at a stream's end:\n%s", stream, first.raw)
		}
		second := body{Prompt: slices.Concat(ids(100), first.ids, ids(50)), Stream: stream}.ask(t, urls[0], nil)
		if second.usage != (wire.Usage{Prompt: 450, Completion: 16, Cached: 384}) || strings.Contains(second.raw, "token_ids") {
			t.Errorf("stream %v: got %+v, want 384 of 450 cached and no ids", stream, second)
		}
		if hits, queries := metric(t, urls[0], "prefix_cache_hits_total"), metric(t, urls[0], "prefix_cache_queries_total"); hits != 384 || queries != 550 {
			t.Errorf("/metrics has %v hits of %v queries, want 384 of 550", hits, queries)
		}
	}
}

func TestFedBackChatReplyHitsTheCache(t *testing.T) {
	for _, stream := range []bool{false, true} {
		urls, _ := start(t, testConfig())
		chat := body{Messages: []message{{"user", strings.Repeat("two words\n", 10)}}, MaxTokens: 40, Stream: stream, ReturnIDs: true}
		first := chat.ask(t, urls[0], http.Header{"X-Request-Id": {`a"b`}})
		if !strings.Contains(first.raw, `"id":"chatcmpl-a\"b"`) || strings.Count(first.raw, `"role":"assistant"`) != 1 || first.usage.Prompt != 25 {
			t.Errorf("stream %v: got %+v", stream, first)
		}
		chat.Messages = append(chat.Messages, message{"assistant", strings.TrimSpace(first.text)}, message{"user", "go on"})
		if second := chat.ask(t, urls[0], nil); second.usage != (wire.Usage{Prompt: 73, Completion: 40, Cached: 64}) {
			t.Errorf("stream %v: usage is %+v, want 64 of 73 cached", stream, second.usage)
		}
	}
}

func TestGeneratedWordsReadBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tokens := rapid.SliceOf(rapid.Uint32Range(engine.FirstToken, engine.EndToken-1)).Draw(t, "tokens")
		var text []byte
		for _, token := range tokens {
			text = worker.AppendWord(text, token)
		}
		if got := worker.AppendWords(nil, text); !slices.Equal(got, tokens) {
			t.Fatalf("%q reads as %v", text, got)
		}
	})
}

func TestAnswersAndRefusals(t *testing.T) {
	urls, _ := start(t, testConfig())
	for _, test := range []struct {
		body   string
		status int
		want   string
	}{
		{`{"prompt":"one two three","max_tokens":1}`, 200, `"prompt_tokens":3`},
		{`{"prompt":[1],"min_tokens":20}`, 200, `"completion_tokens":20`},
		{`{"prompt":"` + strings.Repeat("a ", 4090) + `"}`, 200, `"completion_tokens":6`},
		{`{"prompt":"` + strings.Repeat("a ", 4000) + `","max_tokens":96}`, 200, `"total_tokens":4096`},
		{`{"prompt":"` + strings.Repeat("a ", 4000) + `","max_tokens":97,"stream":true}`, 400, "maximum context length is 4096"},
		{`{"prompt":"` + strings.Repeat("a ", 4096) + `"}`, 400, "maximum context length is 4096"},
		{`{"prompt":[1],"max_tokens":1,"min_tokens":2}`, 400, "min_tokens must be less than or equal to max_tokens=1"},
		{`{"prompt":[1],"min_tokens":-1}`, 400, "min_tokens must be"},
		{`{"prompt":[1],"max_tokens":0}`, 400, "max_tokens must be at least 1"},
		{`{"prompt":" "}`, 400, "no tokens"},
		{`{"prompt":[[1],[2]]}`, 400, "one prompt a request"},
		{`{"prompt":[1]`, 400, "not a JSON object"},
		{`{"prompt":[1],"kv_transfer_params":{"do_remote_decode":"yes"}}`, 400, "kv_transfer_params"},
		{`{"prompt":[1],"kv_transfer_params":{"do_remote_prefill":true,"remote_engine_id":"x"}}`, 400, "no worker of this simulator"},
	} {
		response, err := http.Post(urls[0]+openai.RouteCompletions, "application/json", strings.NewReader(test.body))
		if got := read(t, response, err); response.StatusCode != test.status || !strings.Contains(got, test.want) {
			t.Errorf("%.80s: got %d %.300s, want %d %s", test.body, response.StatusCode, got, test.status, test.want)
		}
	}
	if got := get(t, urls[0]+openai.RouteModels); !strings.Contains(got, `"owned_by":"vllm","max_model_len":4096,"simulated":true`) {
		t.Errorf("/v1/models gives %s", got)
	}
}

func TestLeavingAbortsARequestEvenWhileQueued(t *testing.T) {
	config := testConfig()
	config.Simulator.Engine.MaxSeqs, config.Simulator.Engine.Cost.Step = 1, 100*time.Millisecond
	urls, _ := start(t, config)
	await := func(name string, want float64) {
		t.Helper()
		testenv.Eventually(t, name, func() bool { return metric(t, urls[0], name) == want })
	}
	send := func(stream bool) (leave func()) {
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			if response, err := (body{Prompt: ids(100), Stream: stream, MaxTokens: 2000}).send(ctx, urls[0], nil); err == nil {
				<-ctx.Done()
				response.Body.Close()
			}
		}()
		return cancel
	}
	leaveRunning := send(true)
	await("num_requests_running", 1)
	for _, stream := range []bool{false, true} {
		leave := send(stream)
		await("num_requests_waiting", 1)
		leave()
		await("num_requests_waiting", 0)
	}
	leaveRunning()
	await("kv_cache_usage_perc", 0)
}

func TestHitsInHostMemoryAreCountedApart(t *testing.T) {
	config := testConfig()
	e := &config.Simulator.Engine
	e.Blocks, e.HostBytes, e.Cost.HostGBps = 8, 1<<20, 1
	urls, _ := start(t, config)
	for _, prompt := range [][]uint32{ids(100), ids(200)[100:], ids(100)} { // the second leaves the first one block
		body{Prompt: prompt, MaxTokens: 1}.ask(t, urls[0], nil)
	}
	page := get(t, urls[0]+"/metrics")
	if !strings.Contains(page, `source="device"} 16`) || !strings.Contains(page, `source="host"} 80`) {
		t.Errorf("want 16 tokens hit on the device and 80 on the host:\n%s", page)
	}
}

func TestUnalignedHitFailsWarmRequests(t *testing.T) {
	for fault, failures := range map[engine.Fault]float64{"": 0, engine.UnalignedHit: 2} {
		config := testConfig()
		config.Workers, config.Simulator.StoreBlocks = 2, 100
		e := &config.Simulator.Engine
		e.Hybrid, e.Speculative, e.ContextParallel, e.Fault = true, true, 2, fault
		urls, _ := start(t, config)
		body{Prompt: ids(70), MaxTokens: 1}.ask(t, urls[0], nil)
		for _, stream := range []bool{false, true} {
			warm := body{Prompt: ids(70), MaxTokens: 1, Stream: stream}.ask(t, urls[1], nil)
			if failed := strings.Contains(warm.fail, "OBJECT_NOT_FOUND"); failed != (fault != "") || (!failed && warm.usage.Cached != 32) {
				t.Errorf("fault %q: got %+v", fault, warm)
			}
		}
		if got := metric(t, urls[1], "mooncake_store_operation_failed_keys_total"); got != failures {
			t.Errorf("fault %q: %v failed keys, want %v", fault, got, failures)
		}
	}
}
