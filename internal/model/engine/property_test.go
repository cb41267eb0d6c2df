package engine

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func drawConfig(t *rapid.T) Config {
	config := testConfig()
	config.Kind = rapid.SampledFrom([]Kind{VLLM, SGLang}).Draw(t, "kind")
	if config.Kind == VLLM {
		config.LongPrefill = rapid.SampledFrom([]int{0, 0, 2, 9}).Draw(t, "threshold")
	}
	config.MaxBatchedTokens = rapid.IntRange(1, 64).Draw(t, "budget")
	config.MaxSeqs = rapid.IntRange(1, 6).Draw(t, "seqs")
	config.Blocks = rapid.IntRange(2, 12).Draw(t, "blocks")
	config.HashUnit = rapid.SampledFrom([]int{1, 4}).Draw(t, "unit")
	config.ContextParallel = rapid.SampledFrom([]int{1, 2, 4, 8}).Draw(t, "parallel")
	config.PrefixCaching = rapid.Bool().Draw(t, "caching")
	config.Hybrid = rapid.Bool().Draw(t, "hybrid")
	config.StateBlocks = rapid.IntRange(0, 3).Draw(t, "state")
	config.Window = rapid.SampledFrom([]int{0, 0, 1, 6, 20}).Draw(t, "window")
	config.WindowShare = rapid.SampledFrom([]float64{0.3, 1, 2.5}).Draw(t, "share")
	config.Speculative = rapid.Bool().Draw(t, "speculative")
	config.Drafts = rapid.SampledFrom([]int{0, 0, 1, 3, 9}).Draw(t, "drafts")
	config.Accepted = 1 + float64(rapid.IntRange(0, 10*config.Drafts).Draw(t, "accepted"))/10
	config.RecomputeFailedLoads = rapid.Bool().Draw(t, "recompute")
	config.Async = rapid.Bool().Draw(t, "async")
	config.HostBytes = int64(rapid.SampledFrom([]int{0, 20}).Draw(t, "host") * config.BlockTokens() * 1000)
	config.Cost.HostGBps = 1
	config.Fault = rapid.SampledFrom([]Fault{"", JointHit, UnalignedHit}).Draw(t, "fault")
	return config
}

// TestEveryRequestEndsAndFreesItsBlocks adds, steps and removes at random, on
// pools small enough to fill.
func TestEveryRequestEndsAndFreesItsBlocks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		config := drawConfig(t)
		config.Blocks = config.BlocksToHold(config.PoolTokens())
		d := newDriver(config, rapid.SampledFrom([]*Store{nil, config.NewStore(20)}).Draw(t, "store"))
		var live []*Request
		remove := func(t *rapid.T) {
			if len(live) > 0 {
				i := rapid.IntRange(0, len(live)-1).Draw(t, "victim")
				d.Remove(live[i])
				live = slices.Delete(live, i, i+1)
			}
		}
		add := func(t *rapid.T) {
			room := config.MaxContext()
			prompt := tokens(rapid.IntRange(1, 2).Draw(t, "seed"), rapid.IntRange(1, room-1).Draw(t, "prompt"))
			r := d.add("r", prompt, rapid.IntRange(1, room-len(prompt)).Draw(t, "reply"))
			r.Role = rapid.SampledFrom([]Role{Colocated, Export, Import}).Draw(t, "role")
			r.Limit = r.MaxTokens * rapid.IntRange(0, 2).Draw(t, "limit")
			live = append(live, r)
		}
		t.Repeat(map[string]func(*rapid.T){
			"add": add, "add too": add, "remove": remove,
			"steps": func(t *rapid.T) {
				for range rapid.IntRange(1, 10).Draw(t, "steps") {
					d.advance()
					checkStep(t, d.Engine)
				}
			},
			"remove during a step": func(t *rapid.T) {
				d.failed = append(d.failed, d.Schedule(d.now).Failed...)
				remove(t)
				d.Complete()
			},
			"": func(t *rapid.T) {
				checkPool(t, d.pool, slices.Concat(d.ending, slices.DeleteFunc(slices.Clone(live), func(r *Request) bool { return r.state == gone || r.state == ending })))
			},
		})
		for range live { // each round may stop at an export that holds the pool
			d.drain()
			for _, r := range live {
				if r.Finished() {
					d.Remove(r)
				}
			}
		}
		for _, r := range live {
			if !r.Finished() && (config.Fault != UnalignedHit || !slices.Contains(d.failed, r)) {
				t.Fatalf("a request is stuck: %+v", r)
			}
		}
		d.drain()
		checkPool(t, d.pool, nil)
	})
}

func checkStep(t *rapid.T, e *Engine) {
	total := 0
	for _, w := range e.step.Work {
		if total += w.Tokens; w.Tokens < 1 || w.Request.Cached >= w.Request.Prompt {
			t.Fatalf("work %+v for %+v", w, w.Request)
		}
	}
	budgeted := e.config.Kind == VLLM || e.step.Prefills
	if (budgeted && total > e.config.MaxBatchedTokens) || len(e.step.Work) > e.config.MaxSeqs {
		t.Fatalf("a step has %d tokens of %d requests", total, len(e.step.Work))
	}
}

// checkPool compares the pool's state with what the requests hold.
func checkPool(t *rapid.T, p *pool, requests []*Request) {
	users, children := make(map[*node]int), make(map[*node]int)
	var used, idle int
	for _, r := range requests {
		if r.lastNode != nil {
			own := r.Blocks - r.lastNode.end/p.blockTokens
			for _, held := range r.parts {
				users[held.node]++
				own -= held.blocks
			}
			if used += own; own < 0 {
				t.Fatalf("a request has %d blocks that are not cached: %+v", own, r)
			}
			for held := r.lastNode; held != p.root; held = held.parent {
				users[held]++
			}
		}
	}
	for _, r := range p.nodes {
		children[r.parent]++
	}
	for key, r := range p.nodes {
		if r.key != key || r.users != users[r] || r.children != children[r] || r.copies > max(0, r.users-1) ||
			(r.parent != nil && (r.end <= r.start || r.parent.end != r.start)) {
			t.Fatalf("the node %+v has %d users and %d children", r, users[r], children[r])
		}
		if r.users > 0 {
			used += p.blocks(r) * (1 + r.copies)
		}
	}
	for r := p.root.next; r != p.root; r = r.next {
		idle += p.blocks(r)
	}
	if p.used != used || p.idle != idle || used+idle > p.size {
		t.Fatalf("the pool is %+v with %d blocks held and %d idle", p, used, idle)
	}
}

// drawContent returns up to 40 tokens, each one of two letters, in spans that are cut at random.
func drawContent(t *rapid.T) (c Content, letters string) {
	for range rapid.IntRange(1, 5).Draw(t, "spans") {
		letter := rapid.SampledFrom([]string{"a", "b"}).Draw(t, "letter")
		letters += strings.Repeat(letter, rapid.IntRange(1, 8).Draw(t, "length"))
		c = c.Append(uint64(letter[0]), len(letters))
	}
	return c, letters
}

func TestNodesHoldWhatAListOfSingleBlocksWould(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size, block := rapid.IntRange(1, 30).Draw(t, "size"), rapid.IntRange(1, 3).Draw(t, "block")
		p := newPool(size, block)
		var cached []string // each block's prefix, the most recently used first
		for range 30 {
			content, letters := drawContent(t)
			var blocks []string
			want := 0
			for end := block; end <= len(letters); end += block {
				blocks = append(blocks, letters[:end])
				if slices.Contains(cached, letters[:end]) {
					want = end
				}
			}
			if _, got := p.match(content, p.root, len(letters)); got != want {
				t.Fatalf("%s hits %d, want %d of %v", letters, got, want, cached)
			}
			p.keepPrefix(content, len(letters))
			cached = append(blocks, slices.DeleteFunc(cached, func(b string) bool { return slices.Contains(blocks, b) })...)
			cached = cached[:min(len(cached), size)]
			checkPool(t, p, nil)
		}
	})
}

func TestStretchedStepsGiveTheSameResult(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		config := drawConfig(t)
		config.Blocks, config.HashUnit, config.Fault = rapid.IntRange(120, 400).Draw(t, "pool"), 1, ""
		config.Blocks = config.BlocksToHold(config.Blocks)
		config.Cost.Context, config.Cost.Attention, config.Cost.Prompt = 7*time.Millisecond, time.Millisecond, 90*time.Millisecond
		if config.Accepted != math.Trunc(config.Accepted) { // joined steps take the mean for each context's growth
			config.Cost.Context, config.Cost.Attention = 0, 0
		}
		var sent []Request
		var arrival time.Duration
		for i := range rapid.IntRange(1, 20).Draw(t, "requests") {
			prompt, _ := drawContent(t)
			r := NewSpanRequest("", prompt, uint64(1000+i), rapid.IntRange(1, 70).Draw(t, "reply"))
			arrival += time.Duration(rapid.IntRange(0, 30_000).Draw(t, "gap")) * time.Microsecond
			r.Arrival, r.Role = arrival, rapid.SampledFrom([]Role{Colocated, Colocated, Import}).Draw(t, "role")
			r.Limit = r.MaxTokens * rapid.IntRange(0, 2).Draw(t, "limit")
			sent = append(sent, *r)
		}
		want, wantHeld, wantTotals := play(config, slices.Clone(sent), false)
		got, gotHeld, gotTotals := play(config, slices.Clone(sent), true)
		if !slices.Equal(got, want) || gotTotals != wantTotals {
			t.Fatalf("stretched:\n%v %+v\nstep by step:\n%v %+v", got, gotTotals, want, wantTotals)
		}
		if !slices.Equal(gotHeld, wantHeld) {
			t.Fatalf("stretched, the events tell\n%v\nand step by step\n%v", gotHeld, wantHeld)
		}
	})
}

type outcome struct {
	started, finished time.Duration
	cached            int
}

// play adds each request only when it arrives, and returns their outcomes in the order of their ends.
// It also returns what the engine holds of every prompt at each arrival during a step.
func play(config Config, sent []Request, stretch bool) (outcomes []outcome, held []Held, totals Totals) {
	e, all := New(config, nil), sent
	for now := time.Duration(0); now != Never; {
		for ; len(sent) > 0 && sent[0].Arrival <= now; sent = sent[1:] {
			e.Add(&sent[0])
		}
		step := e.Schedule(now)
		if len(step.Work) == 0 {
			now = e.Next(now)
			if len(sent) > 0 {
				now = min(now, sent[0].Arrival)
			}
			continue
		}
		if stretch {
			e.Stretch()
		}
		for ; len(sent) > 0 && sent[0].Arrival <= step.End(); sent = sent[1:] {
			for _, r := range all {
				held = append(held, e.Held(r.content.Head(r.Prompt), sent[0].Arrival))
			}
			e.Add(&sent[0])
		}
		now = step.End()
		for _, r := range e.Complete() {
			if r.Finished() {
				outcomes = append(outcomes, outcome{r.Started, now, r.Cached})
			}
		}
	}
	return outcomes, held, e.totals
}
