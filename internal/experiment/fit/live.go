package fit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/client/scrape"
	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
)

const (
	// longestPrompt is about what a coding agent reaches before it compacts.
	longestPrompt = 131_072
	// replyRoom is left in the context for the longest reply of a design.
	replyRoom = 256
	// smallestRoom is the context that the designs need.
	smallestRoom = 1024
)

// A liveWorker is a real server that a fit measures.
type liveWorker struct {
	config   client.Config
	client   *client.Client
	progress func(string)
}

// WorkerOptions say what to measure.
type WorkerOptions struct {
	client.Discovery
	// Metrics is the worker's Prometheus page, which need not exist.
	Metrics  scrape.Target
	Duration time.Duration
	// PoolTokens is the size of the pool if the user gave it, and else 0.
	PoolTokens int
	// Progress is told of each part of the work as it starts.
	Progress func(string)
}

// FromWorker sends a designed load to a worker that has nothing else to do, for about the duration.
func FromWorker(ctx context.Context, options WorkerOptions) (*Measurement, error) {
	start, config := time.Now(), options.Config
	m := &Measurement{
		Source:     fmt.Sprintf("%s at %s, on the %s API", config.Model, options.Endpoints[0], config.API),
		Check:      "the error of the means under 4 and 16 agents, by a fit of the designed load alone",
		MaxContext: config.MaxContext,
		PoolTokens: options.PoolTokens,
		Engine:     engine.Kind(config.Server),
	}
	if options.Simulated {
		m.Source += " (simulated)"
	}
	page := scrape.Once(ctx, options.Metrics)
	m.takeSizes(page)
	if page.Running != nil && *page.Running > 0 {
		m.Notes = append(m.Notes, "The worker had other requests, which this fit takes for its own costs. Fit it again when it is idle.")
	}
	if len(page.Ranks) > 1 {
		config.Headers = append(slices.Clip(config.Headers), fmt.Sprint("X-data-parallel-rank:", page.Ranks[0].Rank))
		m.Ranks = len(page.Ranks)
		m.Notes = append(m.Notes, fmt.Sprintf("One of %d ranks was measured while the others were idle.", m.Ranks))
	}
	// A run asks for the reply's ids, which costs the server time.
	c, err := client.New(config, true)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	w := &liveWorker{config: config, client: c, progress: options.Progress}

	size, err := w.sizeUp(ctx, m, options.Duration)
	if err != nil {
		return nil, err
	}
	// The designs take two thirds of the time that is left, and the agents the rest.
	left := options.Duration - time.Since(start)
	w.progress(fmt.Sprintf("Sending prompts of up to %s tokens, batches and mixed steps.", units.Count(size.longest)))
	designs, end := size.designs(), time.Now().Add(left*2/3)
	const essential = 5
	for i := 0; i < essential || time.Now().Before(end); i++ {
		load, err := w.try(ctx, designs[i%len(designs)])
		if err != nil {
			return nil, err
		}
		m.Loads = append(m.Loads, load)
		if i == essential-1 && mostlyUntimed(m.Loads) {
			return nil, errors.New("most replies came all at once, which hides the engine's times; fit the worker without the gateway that buffers them")
		}
	}
	for _, count := range []int{4, 16} {
		w.progress(fmt.Sprintf("Playing %d agents, to check the fit on.", count))
		load, err := w.try(ctx, size.agents(count, left/6))
		if err != nil {
			return nil, err
		}
		for i := range load.Observations {
			load.Observations[i].HeldOut = true
		}
		m.Loads = append(m.Loads, load)
	}
	return m, nil
}

// mostlyUntimed reports whether most replies that are long enough for a TPOT have none.
func mostlyUntimed(loads []*Load) bool {
	long, timed := 0, 0
	for _, load := range loads {
		for _, o := range load.Observations {
			if load.Requests[o.First].Output >= shortestTimedReply {
				long++
			}
			if o.TPOT > 0 {
				timed++
			}
		}
	}
	return 2*timed < long
}

// sizeUp warms the worker up, finds the sizes that m lacks, and returns the size of a load that suits it.
func (w *liveWorker) sizeUp(ctx context.Context, m *Measurement, duration time.Duration) (loadSize, error) {
	room := longestPrompt
	if m.MaxContext > 0 {
		room = min(room, m.MaxContext-replyRoom)
	} else {
		room = 8192 - replyRoom
		m.Notes = append(m.Notes, "The server states no context limit, so prompts stayed short. Give --max-context.")
	}
	if w.client.API().TakesMessages() {
		room = room * 3 / 4 // the length of messages is only a guess
	}
	if room < smallestRoom {
		return loadSize{}, fmt.Errorf("a context of %d tokens is too short for the designed load; fit a run instead", m.MaxContext)
	}

	// This settles how to ask for a reply's length. If it fails, so does the next, which says why.
	w.client.DoAndAdapt(ctx, &client.Request{Prompt: w.render(fresh().text.extended(8)), MaxTokens: 1})
	sample, perToken := min(room/2, 4096), time.Hour
	_, err := w.try(ctx, func(t *trial) {
		for range 3 { // the first may have to compile kernels
			perToken = min(perToken, t.send(fresh(), nextRequest{newTokens: sample, output: 2}).ttft/time.Duration(sample)+1)
		}
		if m.BlockTokens == 0 {
			m.BlockTokens = findBlock(t, sample)
		}
	})
	if err != nil {
		return loadSize{}, err
	}
	if m.PoolTokens == 0 && m.BlockTokens > 0 && !w.client.API().TakesMessages() {
		w.progress("Filling the cache, since the worker does not state its size.")
		_, err = w.try(ctx, func(t *trial) {
			m.PoolTokens, m.poolWasFilled = findPool(t, m.BlockTokens, min(room, 8192), max(duration/2, 30*time.Second)), true
		})
	}

	// A trial prefills for a fortieth of the time, and leaves half of the pool for replies.
	tokens := max(4*smallestRoom, int(duration/40/perToken))
	if m.PoolTokens > 0 {
		tokens = min(tokens, m.PoolTokens/2)
	}
	return loadSize{tokens: tokens, longest: min(room, tokens)}, err
}

// findBlock returns the greatest common divisor of some hits, or 0 if there were none.
func findBlock(t *trial, tokens int) int {
	divisor, last := 0, t.send(fresh(), nextRequest{newTokens: tokens / 2, output: 1})
	// The prompt grows by little at first, so that some two hits are one block apart, whatever its size.
	for more := 1; more <= tokens/2 && last.text.length()+more <= 2*tokens; more += 1 + more/2 {
		last = t.send(last, nextRequest{newTokens: more, output: 1})
		divisor = stats.GCD(divisor, max(0, last.cached))
	}
	return divisor
}

// findPool returns how many tokens the cache holds, or 0 if the time was too short to fill it.
//
// It doubles the prompts sent until they no longer all hit. It asks for the latest first, since
// a miss evicts more. They stay in the pool from their start, so their hits add up to it.
func findPool(t *trial, block, room int, limit time.Duration) int {
	each := (room - 2) / block * block
	var sent []turn
	for goal := 1; each > 0; goal *= 2 {
		for len(sent) < goal {
			if time.Since(t.start) > limit || t.ctx.Err() != nil {
				return 0
			}
			sent = append(sent, t.send(fresh(), nextRequest{newTokens: each, output: 1}))
		}
		slices.Reverse(sent)
		held := block // the one that a request needs for its next token
		for _, before := range sent {
			cached := max(0, t.send(before, nextRequest{newTokens: 1, output: 1}).cached)
			held += cached
			if cached < each-block {
				return held
			}
		}
	}
	return 0
}
