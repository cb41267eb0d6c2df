package vllm

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/ingest/synth"
	"github.com/turnload/turnload/internal/load/backend"
	"github.com/turnload/turnload/internal/load/clock"
	"github.com/turnload/turnload/internal/load/session"
	simulated "github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/workload"
	"github.com/turnload/turnload/internal/workload/prompt"
	"github.com/turnload/turnload/metrics"
)

// A tap notes each request that passes to vLLM, as the simulator's engine takes it.
type tap struct {
	backend.HTTP
	alone    sync.Once // the others wait for the first
	mu       sync.Mutex
	requests map[string]*simulated.Request // by the id that vLLM's own begins with
	cached   int
}

func (p *tap) Do(ctx context.Context, req *backend.Request) *client.Result {
	var content simulated.Content
	for name, end := range req.Prompt.Spans() {
		content = content.Append(name, end)
	}
	var result *client.Result
	if p.alone.Do(func() { result = p.HTTP.Do(ctx, req) }); result == nil {
		result = p.HTTP.Do(ctx, req)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	id := "cmpl-" + req.RequestID + "-0"
	p.requests[id] = simulated.NewSpanRequest(id, content, prompt.ReplyName, req.MaxTokens)
	p.cached += result.Usage.Cached
	return result
}

// playAgents sends more sessions at once than a small pool holds.
func playAgents(t *testing.T, url string) *tap {
	agents, err := synth.Agents(synth.Options{
		Seed: 1, Sessions: 24, SystemPrompt: 512, FirstMessage: 900, Turns: 3, NewTokens: 300, Output: 220, Think: 200 * time.Millisecond, MaxContext: 12_000,
	})
	if err != nil {
		t.Fatal(err)
	}
	var arrivals []workload.Arrival
	for _, s := range agents.Sessions {
		arrivals = append(arrivals, workload.Arrival{N: len(arrivals), Session: s})
	}
	p := &tap{requests: make(map[string]*simulated.Request)}
	p.Config = client.Config{Endpoints: []string{url}, Server: "vllm", Model: Model}
	defer p.Close()
	player := session.Player{Concurrency: 16, OnRecord: func(r metrics.Record) error {
		if r.Status != metrics.StatusOK {
			return fmt.Errorf("%s ended as %s", r.RequestID, r.Status)
		}
		return nil
	}}
	if err := player.Run(t.Context(), clock.Real{}, p, slices.Values(arrivals)); err != nil {
		t.Fatal(err)
	}
	return p
}

// A batch is what one step did: each request's tokens, or preempted for a request that it preempted.
type batch map[string]int

const preempted = -1

// withoutSuffix drops the random end that vLLM gives a request's id.
func withoutSuffix(id string) string { return id[:strings.LastIndex(id, "-")] }

// readBatches returns the batches of the tapped requests, and for each the requests that
// reached the scheduler just before it. vLLM starts requests in the order of their arrival.
func (p *tap) readBatches(steps []schema.Step) (batches []batch, arrivals [][]*simulated.Request) {
	var order []*simulated.Request
	var known []int // by step, how many requests had arrived
	setBack := 0    // requests that wait after a preemption
	for _, step := range steps {
		b := make(batch)
		for _, part := range step.Requests {
			request := p.requests[withoutSuffix(part.ID)]
			if request != nil {
				b[request.ID] = part.Tokens
			}
			if request != nil && part.New {
				order = append(order, request)
			}
		}
		if len(order) == 0 {
			continue // an earlier test's
		}
		for _, id := range step.PreemptedIDs {
			b[withoutSuffix(id)] = preempted
		}
		setBack += step.Preempted - step.Resumed
		batches, known = append(batches, b), append(known, len(order)+step.Waiting-setBack)
	}
	arrived := 0
	for _, count := range known {
		count = max(count, arrived)
		arrivals, arrived = append(arrivals, order[arrived:count]), count
	}
	return batches, arrivals
}

// simulate runs an engine whose steps meet the same arrivals as vLLM's did.
func simulate(config simulated.Config, arrivals [][]*simulated.Request) (batches []batch, totals simulated.Totals) {
	e := simulated.New(config, nil)
	for i := 0; ; i++ {
		if i < len(arrivals) {
			for _, r := range arrivals[i] {
				e.Add(r)
			}
		}
		step, b := e.Schedule(0), make(batch)
		for _, r := range step.Preempted {
			b[r.ID] = preempted
		}
		for _, w := range step.Work {
			b[w.Request.ID] = w.Tokens
		}
		if len(b) == 0 && i >= len(arrivals) {
			return batches, e.Status().Totals
		}
		batches = append(batches, b)
		e.Complete()
	}
}

// cutAt returns how many chunks have just so many tokens.
func cutAt(batches []batch, tokens int) (chunks float64) {
	for _, b := range batches {
		for _, n := range b {
			if n == tokens {
				chunks++
			}
		}
	}
	return chunks
}

// tally returns the tokens that some batches computed, their preemptions, and their mean size.
func tally(batches []batch) (tokens, preemptions, size float64) {
	for _, b := range batches {
		for _, n := range b {
			if n == preempted {
				preemptions++
			} else {
				tokens += float64(n)
				size++
			}
		}
	}
	return tokens, preemptions, size / float64(len(batches))
}

func TestRealSchedulerIsTheSimulators(t *testing.T) {
	for name, e := range map[string]engine{"async": smallAsync(t), "sync": plain(t).sync} {
		t.Run(name, func(t *testing.T) {
			t.Parallel() // each has its own engine, which mostly sleeps
			p := playAgents(t, e.URL)
			var steps []schema.Step
			for _, s := range e.steps(t, oneRank) {
				steps = append(steps, s.Step)
			}
			want, arrivals := p.readBatches(steps)
			config := simulated.Config{
				MaxBatchedTokens: 8192, MaxSeqs: 256, CacheConfig: simulated.CacheConfig{Blocks: smallPool, HashUnit: 16, ContextParallel: 1, PrefixCaching: true}, Async: name == "async",
			}
			if name == "async" {
				config.LongPrefill = longPrefill
			}
			got, totals := simulate(config, arrivals)

			same := 0
			for same < min(len(got), len(want)) && maps.Equal(got[same], want[same]) {
				same++
			}
			gotTokens, gotPreemptions, gotSize := tally(got)
			tokens, preemptions, size := tally(want)
			t.Logf("%d requests; simulated and real: %d and %d steps, the first %d equal; %d and %d cached tokens; %.0f and %.0f computed; %.0f and %.0f preemptions; batches of %.2f and %.2f",
				len(p.requests), len(got), len(want), same, totals.Hits, p.cached, gotTokens, tokens, gotPreemptions, preemptions, gotSize, size)
			if preemptions == 0 || p.cached == 0 {
				t.Error("the load neither preempts nor hits")
			}
			if config.LongPrefill > 0 {
				gotCut, cut := cutAt(got, longPrefill), cutAt(want, longPrefill)
				t.Logf("%.0f and %.0f chunks end at the threshold", gotCut, cut)
				// The first request is longer than the threshold, and is not cut because it is alone.
				if same == 0 || cut == 0 || math.Abs(gotCut-cut) > cut/4 {
					t.Error("the simulator does not cut prefills where vLLM does")
				}
			}
			// Most runs agree in every step. But vLLM may keep a block twice, and the steps then part.
			near := func(got, want float64) bool { return math.Abs(got-want) <= 0.03*want }
			if !near(float64(totals.Hits), float64(p.cached)) || !near(gotTokens, tokens) || !near(gotSize, size) || math.Abs(gotPreemptions-preemptions) > 2+preemptions/4 {
				t.Error("the simulator's hits, work, batches or preemptions are not vLLM's")
			}
		})
	}
}
