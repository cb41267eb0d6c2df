package fit

import (
	"math/rand/v2"
	"sync"
	"time"
)

const (
	// shortestTimedReply has enough gaps that a late first token does not decide its TPOT.
	shortestTimedReply = 8
	// stagger is the pause between requests that are to run together, since an API server takes them one at a time.
	stagger = 5 * time.Millisecond
)

// A loadSize suits the designed load to a worker.
type loadSize struct {
	// tokens is the most that one trial prefills, and longest the longest prompt.
	tokens, longest int
}

// designs returns trials that each show a few costs apart from the others. The
// first few are quick and show them all, in case the time is short.
func (s loadSize) designs() []func(*trial) {
	return []func(*trial){
		prefills(s.longest / 16),
		s.batch(16, s.tokens),
		s.mixed(),
		prefills(s.longest / 256),
		prefills(s.longest),
		s.batch(128, 128*64),
		s.batch(4, s.tokens),
		prefills(s.longest / 4),
		s.batch(64, s.tokens),
		prefills(s.longest / 64),
		s.batch(32, 32*64),
	}
}

// prefills sends a prompt cold, and then cached with little and with more that is new. A cached
// prompt costs only what comes before the queue, and new tokens after it show the attention.
func prefills(tokens int) func(*trial) {
	return func(t *trial) {
		last := t.send(fresh(), nextRequest{newTokens: max(8, tokens*3/4), output: 32})
		for _, more := range []int{4, tokens / 8, 4, tokens / 8} {
			last = t.send(last, nextRequest{newTokens: max(1, more), output: 16})
		}
	}
}

// batch has so many requests decode together, with contexts that add up to some tokens. A large
// batch has longer replies: if the first ended before the last began, that would look like a limit.
func (s loadSize) batch(requests, tokens int) func(*trial) {
	return func(t *trial) {
		each := max(1, min(tokens/requests, s.tokens/requests, s.longest))
		for i := 0; i < requests && t.pause(stagger); i++ {
			t.Go(func() { t.send(fresh(), nextRequest{newTokens: each, output: 96 + requests}) })
		}
	}
}

// mixed sends prefills while others decode. The longest gap of those shows the token budget.
func (s loadSize) mixed() func(*trial) {
	return func(t *trial) {
		const decodes = 8
		var decoding sync.WaitGroup
		for range decodes {
			decoding.Add(1)
			t.Go(func() {
				t.send(fresh(), nextRequest{newTokens: max(1, min(s.tokens/2/decodes, s.longest)), output: 128, onFirstToken: decoding.Done, watchGap: true})
			})
			t.pause(stagger)
		}
		decoding.Wait()
		t.send(fresh(), nextRequest{newTokens: min(s.tokens/2, s.longest), output: 1})
		for range 12 {
			t.send(fresh(), nextRequest{newTokens: min(32, s.longest), output: 1})
		}
	}
}

// agents has so many agents work for a time. They share a system prompt, and their contexts grow.
func (s loadSize) agents(count int, length time.Duration) func(*trial) {
	return func(t *trial) {
		room := max(16, min(s.longest, s.tokens/count))
		system := t.send(fresh(), nextRequest{newTokens: room / 8, output: 1})
		for agent := range count {
			random := rand.New(rand.NewPCG(uint64(count), uint64(agent)))
			t.Go(func() {
				last := system
				for t.pause(seconds(random.ExpFloat64() / 2)) {
					more := 1 + random.IntN(room/8)
					if last.text.length()+more > room {
						last = system // it starts anew
					}
					last = t.send(last, nextRequest{newTokens: more, output: 16 + random.IntN(96)})
					if time.Since(t.start) >= length {
						return
					}
				}
			})
		}
	}
}
