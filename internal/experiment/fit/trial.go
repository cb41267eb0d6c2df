package fit

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/workload/prompt"
	"github.com/turnload/turnload/metrics"
)

// A text is a prompt, in passages whose words stand for tokens.
type text []prompt.Passage

// extended returns the text with so many more tokens, which no cache holds.
func (t text) extended(tokens int) text {
	return append(slices.Clip(t), prompt.Passage{Key: rand.Uint64(), Words: tokens})
}

func (t text) length() (tokens int) {
	for _, passage := range t {
		tokens += passage.Words
	}
	return tokens
}

// A turn is a request that was sent, as far as a later one needs it.
type turn struct {
	text  text
	index int // in the load
	// prompt and cached are the server's counts. The second may be wire.Unreported.
	prompt, cached int
	ttft           time.Duration
}

// fresh is the turn before a prompt that shares nothing.
func fresh() turn { return turn{index: none} }

// A nextRequest says what to send after a turn.
type nextRequest struct {
	newTokens, output int
	// onFirstToken, if set, is called once: at the first token, or else when the request ends.
	onFirstToken func()
	// watchGap has the fit explain the reply's longest gap too.
	watchGap bool
}

// A trial sends one load to an idle server, and records it. The first request that fails ends it.
type trial struct {
	worker *liveWorker
	ctx    context.Context
	fail   context.CancelCauseFunc
	start  time.Time
	sync.WaitGroup

	mu   sync.Mutex
	load Load
}

// try runs a design, waits for what it has started, and returns the load that it made.
func (w *liveWorker) try(ctx context.Context, design func(*trial)) (*Load, error) {
	t := &trial{worker: w, start: time.Now()}
	t.ctx, t.fail = context.WithCancelCause(ctx)
	defer t.fail(nil)
	design(t)
	t.Wait()
	return &t.load, context.Cause(t.ctx)
}

// pause waits, and reports whether the trial goes on.
func (t *trial) pause(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-t.ctx.Done():
		return false
	}
}

// send sends a prompt that continues an earlier one, and waits for the reply.
func (t *trial) send(before turn, o nextRequest) turn {
	next := turn{text: before.text.extended(o.newTokens), index: none}
	request := &client.Request{Prompt: t.worker.render(next.text), PromptTokens: next.text.length(), MaxTokens: o.output}
	if o.onFirstToken != nil {
		request.OnFirstToken = sync.OnceFunc(o.onFirstToken)
		defer request.OnFirstToken()
	}
	result := t.worker.client.Do(t.ctx, request)
	switch {
	case result.Status != metrics.StatusOK:
		t.fail(fmt.Errorf("a request of %d tokens failed: %s", request.PromptTokens, result.Message))
		return next
	case result.FirstToken.IsZero() || result.Tokens() < 1:
		t.fail(errors.New("a reply had no token that could be timed; see what 'turnload probe' says"))
		return next
	}

	next.prompt, next.cached, next.ttft = result.Usage.Prompt, result.Usage.Cached, result.FirstToken.Sub(result.Dispatch)
	if next.prompt < 1 {
		next.prompt = request.PromptTokens
	}
	played := Request{
		Arrival: result.Dispatch.Sub(t.start), After: before.index, Base: before.index, Shared: before.prompt,
		Prompt: next.prompt, Output: result.Tokens(),
	}
	if next.cached > 0 {
		played.Shared = min(played.Shared, next.cached)
	}
	seen := Observation{TTFT: next.ttft.Seconds()}
	if timed := result.TimedTokens(o.output); played.Output >= shortestTimedReply && timed > 0 {
		seen.TPOT = result.LastToken.Sub(result.FirstToken).Seconds() / float64(timed)
	}
	if o.watchGap {
		seen.LongestGap = result.MaxGap.Seconds()
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	next.index = t.load.add(played)
	seen.First, seen.Last = next.index, next.index
	t.load.Observations = append(t.load.Observations, seen)
	return next
}

// render returns a text as the worker's API takes it.
func (w *liveWorker) render(t text) wire.Prompt {
	if w.client.API().TakesMessages() {
		return wire.Prompt{Conversation: &wire.Conversation{Messages: []wire.Message{prompt.UserMessage(t...)}}}
	}
	special := min(1000, w.config.VocabSize/2) // vocabularies start with control tokens and raw bytes
	ids := make([]uint32, 0, t.length())
	for _, passage := range t {
		random := rand.New(rand.NewPCG(passage.Key, 0))
		for range passage.Words {
			ids = append(ids, uint32(special+random.IntN(w.config.VocabSize-special)))
		}
	}
	return wire.IDPrompt(ids...)
}
