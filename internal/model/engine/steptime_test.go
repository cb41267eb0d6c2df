package engine

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func shapedConfig(shape CostShape) *Config {
	c := DefaultConfig()
	c.Cost.Experts, c.Cost.Shape = 40*time.Millisecond, &shape
	return &c
}

func stepTime(c *Config, batch ...Work) time.Duration {
	times := make([]time.Duration, 1)
	c.StepTimes(batch, nil, times)
	return times[0]
}

func TestLayersWithALimitPayForTheTokensThatTheyAttendTo(t *testing.T) {
	const limit = 100
	c := shapedConfig(CostShape{Reaches: []Reach{{Context: 0.75, Attention: 0.25}, {Limit: limit, Context: 0.25, Attention: 0.75}}})
	for _, w := range []Work{{Tokens: 40}, {Context: 70, Tokens: 80}, {Context: 5000, Tokens: 1}, {Context: 5000, Tokens: 300}} {
		w.Prefill = true
		pairs := 0.0
		for i := range w.Tokens {
			before := float64(w.Context+i) + 0.5
			pairs += 0.25*before + 0.75*min(before, limit)
		}
		length := float64(w.Context + w.Tokens)
		if size := c.measure([]Work{w}, 0); math.Abs(size.attention-pairs) > 1e-6 || size.context != 0.75*length+0.25*min(length, limit) {
			t.Errorf("%+v has the size %+v, want %v pairs", w, size, pairs)
		}
	}
}

func TestADecodeTakesTheLongerOfReadingAndComputing(t *testing.T) {
	c := shapedConfig(CostShape{Reaches: []Reach{{Context: 1, Attention: 1, Decode: 20}}})
	c.Cost.Step, c.Cost.Token = 0, 0
	// For 1,000 tokens of context, reading takes 49 µs, and each token's operations 17.6.
	for tokens, want := range map[int]time.Duration{1: 49 * time.Millisecond, 2: 49 * time.Millisecond, 4: 70_400 * time.Microsecond} {
		if got := stepTime(c, Work{Context: 1_000_000, Tokens: tokens}); (got - want).Abs() > time.Microsecond {
			t.Errorf("a decode of %d tokens takes %v, want %v", tokens, got, want)
		}
	}
}

func TestJoinedStepsTakeWhatSingleOnesDoAcrossALimit(t *testing.T) {
	c := shapedConfig(CostShape{ExpertChance: 0.1, State: 500, Reaches: []Reach{{0, 0.5, 0.5, 100}, {128, 0.5, 0.5, 0.5}}})
	for _, contexts := range [][]int{{20, 30}, {100, 4000}, {3000, 4000}} {
		batch, joined := []Work{{Context: contexts[0], Tokens: 1}, {Context: contexts[1], Tokens: 1}}, make([]time.Duration, 60)
		c.StepTimes(batch, nil, joined)
		for i, got := range joined {
			if want := stepTime(c, batch...); (got - want).Abs() > 1 {
				t.Fatalf("step %d after %v takes %v, and %v alone", i, contexts, got, want)
			}
			batch[0].Context++
			batch[1].Context++
		}
	}
}

func TestExpertsReadAreThoseThatRandomTokensPick(t *testing.T) {
	const experts, perToken, trials = 256, 8, 400
	random := rand.New(rand.NewPCG(1, 2))
	for _, gpus := range []int{1, 4, 8} {
		shape := CostShape{ExpertChance: float64(perToken) / experts, Experts: experts, ExpertGPUs: gpus}
		for _, tokens := range []int{1, 8, 64, 300} {
			busiest := 0
			for range trials / (1 + tokens/32) {
				picked, counts := make([]bool, experts), make([]int, gpus)
				for range tokens {
					for _, expert := range random.Perm(experts)[:perToken] {
						if !picked[expert] {
							picked[expert] = true
							counts[expert%gpus]++
						}
					}
				}
				busiest += slices.Max(counts)
			}
			want := float64(busiest*gpus) / experts / float64(trials/(1+tokens/32))
			if got := shape.expertsRead(float64(tokens)); math.Abs(got/want-1) > 0.08 {
				t.Errorf("%d tokens on %d GPUs read %.3f of the experts, and %.3f when drawn", tokens, gpus, got, want)
			}
		}
	}
}

func TestRanksInLockstepShareTheExpertsWork(t *testing.T) {
	c := shapedConfig(CostShape{ExpertChance: 1, ExpertWork: 0.5})
	c.Cost.Context, c.Cost.Attention = 0, 0
	prefill, times := []Work{{Tokens: 1000, Prefill: true}}, make([]time.Duration, 1)
	c.LockstepTimes([][]Work{prefill, nil, nil, nil}, times)
	// The rank has the dense half of its 27 ms to itself, and a quarter of the experts' half.
	if want := (6+40)*time.Millisecond + 13_500*time.Microsecond*5/4; times[0] != want {
		t.Errorf("one busy rank of four takes %v, want %v", times[0], want)
	}
	c.LockstepTimes([][]Work{prefill, prefill, prefill, prefill}, times)
	if want := stepTime(c, prefill...); times[0] != want {
		t.Errorf("four busy ranks take %v, want %v", times[0], want)
	}
}
