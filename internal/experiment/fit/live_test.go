package fit

import (
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/client/scrape"
	"github.com/turnload/turnload/internal/testing/testenv"
)

// A scriptedWorker caches prompts in a pool of blocks, and sends each reply in two
// events: the first token, and then all others. So a reply's one gap is its whole decode.
type scriptedWorker struct {
	blockTokens, blocks int

	mu     sync.Mutex
	cached []uint64 // the least recently used first
}

// lookUp returns a prompt's cached tokens, and caches it. As in vLLM, a prompt is evicted from its end.
func (s *scriptedWorker) lookUp(prompt []uint32) (hit int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var blocks []uint64
	hash := uint64(1)
	for i, id := range prompt {
		if hash = (hash ^ hash>>29 ^ uint64(id)) * 0x9e3779b97f4a7c15; (i+1)%s.blockTokens != 0 {
			continue
		}
		if at := slices.Index(s.cached, hash); at >= 0 {
			hit, s.cached = i+1, slices.Delete(s.cached, at, at+1)
		}
		blocks = append(blocks, hash)
	}
	slices.Reverse(blocks)
	s.cached = append(s.cached, blocks...)
	partialBlocks := min(1, len(prompt)%s.blockTokens)
	s.cached = s.cached[max(0, len(s.cached)+partialBlocks-s.blocks):]
	return hit
}

func (s *scriptedWorker) answer(w http.ResponseWriter, _ *http.Request, seen *testenv.Seen) bool {
	w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprint(w, `data: {"choices":[{"text":" word"}]}`+"\n\n")
	if seen.MaxTokens > 1 {
		w.(http.Flusher).Flush()
		time.Sleep(20 * time.Millisecond)
	}
	fmt.Fprintf(w, `data: {"choices":[{"text":%q,"finish_reason":"length"}]}`+"\n\n", strings.Repeat(" word", seen.MaxTokens-1))
	fmt.Fprintf(w, `data: {"choices":[],"usage":{"prompt_tokens":%d,"completion_tokens":%d,"prompt_tokens_details":{"cached_tokens":%d}}}`+"\n\ndata: [DONE]\n\n",
		len(seen.Prompt), seen.MaxTokens, s.lookUp(seen.Prompt))
	return true
}

func measure(t *testing.T, answer func(http.ResponseWriter, *http.Request, *testenv.Seen) bool) (*Measurement, error) {
	url := (&testenv.Perfect{Forget: true, Before: answer}).Start(t).URL
	config := client.Config{Endpoints: []string{url}, API: "completions", Server: "vllm", Model: "m", MaxContext: 2048, VocabSize: 32_000}
	return FromWorker(t.Context(), WorkerOptions{
		Discovery: client.Discovery{Config: config, Endpoints: config.Endpoints},
		Metrics:   testenv.Must(scrape.ParseTarget(url + "/metrics")), Duration: time.Millisecond, Progress: func(string) {},
	})
}

// This waits for the agents' first think times, but nothing that it checks depends on the clock.
func TestALiveWorkerIsMeasured(t *testing.T) {
	t.Parallel()
	script := &scriptedWorker{blockTokens: 48, blocks: 100}
	m, err := measure(t, script.answer)
	if err != nil {
		t.Fatal(err)
	}
	if m.BlockTokens != 48 || m.PoolTokens != 4800 {
		t.Errorf("found blocks of %d tokens and a pool of %d, want 48 and 4800", m.BlockTokens, m.PoolTokens)
	}
	for i, load := range m.Loads {
		isAgents := i >= len(m.Loads)-2
		for _, o := range load.Observations {
			if o.HeldOut != isAgents {
				t.Fatalf("load %d of %d is held out: %v; only the two of agents should be", i+1, len(m.Loads), o.HeldOut)
			}
			tokens := load.Requests[o.First].Output
			if want := o.LongestGap / float64(tokens-1); o.LongestGap > 0 && o.TPOT > 0 && math.Abs(o.TPOT/want-1) > 1e-4 {
				t.Errorf("%d tokens with %v s from the first to the last have a TPOT of %v, want %v", tokens, o.LongestGap, o.TPOT, want)
			}
		}
	}
}

// holdBack answers with so many tokens in the first event, and all others in a second.
func holdBack(tokens int) func(http.ResponseWriter, *http.Request, *testenv.Seen) bool {
	return func(w http.ResponseWriter, _ *http.Request, seen *testenv.Seen) bool {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, `data: {"choices":[{"text":%q}]}`+"\n\n", strings.Repeat(" word", min(tokens, seen.MaxTokens)))
		if seen.MaxTokens > tokens {
			w.(http.Flusher).Flush()
			time.Sleep(40 * time.Millisecond)
			fmt.Fprintf(w, `data: {"choices":[{"text":%q}]}`+"\n\n", strings.Repeat(" word", seen.MaxTokens-tokens))
		}
		fmt.Fprintf(w, `data: {"choices":[{"text":"","finish_reason":"length"}],"usage":{"prompt_tokens":%d,"completion_tokens":%d}}`+"\n\ndata: [DONE]\n\n",
			len(seen.Prompt), seen.MaxTokens)
		return true
	}
}

func TestTokensThatCameWithTheFirstAreNotTimed(t *testing.T) {
	t.Parallel()
	m, err := measure(t, holdBack(8))
	if err != nil {
		t.Fatal(err)
	}
	mixed, checked := m.Loads[2], 0
	for _, o := range mixed.Observations {
		if o.LongestGap > 0 && o.TPOT > 0 {
			checked++
			if timed := math.Round(o.LongestGap / o.TPOT); int(timed) != mixed.Requests[o.First].Output-8 {
				t.Errorf("the TPOT counts %v of %d tokens, of which 8 came at once", timed, mixed.Requests[o.First].Output)
			}
		}
	}
	if checked == 0 {
		t.Error("no reply was timed")
	}
}

func TestAWorkerBehindABufferIsRefused(t *testing.T) {
	t.Parallel()
	if _, err := measure(t, holdBack(1000)); err == nil || !strings.Contains(err.Error(), "all at once") {
		t.Errorf("got %v", err)
	}
}
