package engine

import (
	"slices"
	"testing"
	"time"
)

func thresholdConfig() Config {
	config := testConfig()
	config.LongPrefill = 30
	return config
}

func TestLongPrefillsLeaveTheBudgetToOthersUntilTheyAreAlone(t *testing.T) {
	d := newDriver(thresholdConfig(), nil)
	d.add("a", tokens(1, 200), 1)
	d.add("b", tokens(2, 40), 2)
	d.wantSteps(t, "a30 b30", "a30 b10", "a30 b", "a100", "a10")
}

func TestARequestCountsAgainstALongPrefillOnceItIsQueued(t *testing.T) {
	config := thresholdConfig()
	config.MaxSeqs = 1
	d := newDriver(config, nil)
	d.add("a", tokens(1, 150), 1)
	d.addAt(time.Microsecond, "b", tokens(2, 40), 1)
	d.wantSteps(t, "a100", "a30", "a20", "b40")
}

func TestARequestThatIsEndingCountsAgainstALongPrefill(t *testing.T) {
	config := thresholdConfig()
	config.Async = true
	d := newDriver(config, nil)
	d.add("a", tokens(1, 160), 1)
	d.add("b", tokens(2, 10), 1)
	d.wantSteps(t, "a30 b10", "a30", "a100")
}

// sglangConfig has a pool of so many pages of one token.
func sglangConfig(pool int) Config {
	config := testConfig()
	config.Kind, config.HashUnit, config.Blocks = SGLang, 1, pool
	return config
}

func TestSGLangPrefillsFirstAndUnmixed(t *testing.T) {
	d := newDriver(sglangConfig(1000), nil)
	d.add("a", tokens(1, 40), 3)
	d.add("b", tokens(2, 250), 2)
	d.add("c", tokens(3, 20), 1)
	d.wantSteps(t, "a40 b60", "b100", "b90 c10", "c10", "a b", "a")
}

func TestSGLangChargesAChunkWholePages(t *testing.T) {
	config := sglangConfig(100)
	config.HashUnit = 16
	d := newDriver(config, nil)
	d.add("a", tokens(1, 33), 1)
	d.add("b", tokens(2, 60), 1)
	d.wantSteps(t, "a33 b48", "b12")
}

func TestSGLangEndsABatchAtMaxPrefillTokens(t *testing.T) {
	config := sglangConfig(100_000)
	config.MaxBatchedTokens = 32768
	d := newDriver(config, nil)
	for i, id := range []string{"a", "b", "c"} {
		d.add(id, tokens(i, 9000), 1)
	}
	d.wantSteps(t, "a9000 b9000", "c9000")
}

func TestSGLangReservesRepliesUpToAClip(t *testing.T) {
	for _, c := range []struct{ reply, pool, running int }{
		// Each takes its prompt, its reply and a page, and one token must be left.
		{100, 2*(10+100+1) + 1, 2},
		{100, 2 * (10 + 100 + 1), 1},
		{5000, 2*(10+4096+1) + 1, 2},
		{5000, 2 * (10 + 4096 + 1), 1},
	} {
		d := newDriver(sglangConfig(c.pool), nil)
		d.add("a", tokens(1, 10), c.reply)
		d.add("b", tokens(2, 10), c.reply)
		if got := len(d.Schedule(0).Work); got != c.running {
			t.Errorf("%+v: %d run", c, got)
		}
	}
}

func TestSGLangExpectsLessOfAReplyThatMayStop(t *testing.T) {
	// After 300 decodes the ratio has fallen to 0.399: a holds 310 tokens, and is expected to take 279 of its other 699.
	for _, c := range []struct{ limit, pool, started int }{{1000, 701, 1}, {1000, 699, 0}, {0, 1100, 0}} {
		d := newDriver(sglangConfig(c.pool), nil)
		reply := 1000
		if c.limit > 0 {
			reply = 400
		}
		d.add("a", tokens(1, 10), reply).Limit = c.limit
		for range 301 {
			d.advance()
		}
		d.add("b", tokens(2, 10), 100)
		d.advance()
		if got := len(d.running) - 1; got != c.started {
			t.Errorf("%+v: %d started", c, got)
		}
	}
}

func TestSGLangRetractsTheShortestReplyThenTheLongestPrompt(t *testing.T) {
	d := newDriver(sglangConfig(13_000), nil)
	d.add("a", tokens(1, 50), 6000)
	d.advance()
	d.advance()
	d.add("b", tokens(2, 30), 6000)
	d.add("c", tokens(3, 20), 6000)
	for len(d.step.Preempted) == 0 && d.advance() {
	}
	if last := d.steps[len(d.steps)-1]; last != "-b a c" {
		t.Errorf("the step is %q", last)
	}
}

func TestSGLangCachesAPromptOnceItHasSeenItsPrefill(t *testing.T) {
	for async, want := range map[bool][]int{false: {0, 0, 40, 40, 40}, true: {0, 0, 0, 0, 40}} {
		config := sglangConfig(1000)
		config.Async = async
		d := newDriver(config, nil)
		var sent []*Request
		for i := range want {
			sent = append(sent, d.add("r", append(tokens(1, 40), tokens(2+i, 10)...), 2))
		}
		d.drain()
		var got []int
		for _, r := range sent {
			got = append(got, r.Cached)
		}
		if !slices.Equal(got, want) {
			t.Errorf("with overlap %v the hits are %v, want %v", async, got, want)
		}
	}
}

func TestSGLangsOverlapDecidesAStepWhileTheLastRuns(t *testing.T) {
	for async, want := range map[bool][]string{false: {"a10", "a", "b10", "a", "a"}, true: {"a10", "a", "a", "b10", "a"}} {
		config := sglangConfig(1000)
		config.Async = async
		d := newDriver(config, nil)
		d.add("a", tokens(1, 10), 4)
		d.addAt(1500*time.Microsecond, "b", tokens(2, 10), 1)
		d.wantSteps(t, want...)
	}
}

func TestSGLangDecodesAnImportWithoutAPrefill(t *testing.T) {
	d := newDriver(sglangConfig(1000), nil)
	d.add("a", tokens(1, 10), 3)
	d.add("b", tokens(2, 500), 1).Role = Import
	d.wantSteps(t, "a10", "a b", "a")
}

func TestSGLangEvictsAReplyWhole(t *testing.T) {
	d := newDriver(sglangConfig(200), nil)
	d.serve(Colocated, tokens(1, 80), 41)
	d.serve(Colocated, tokens(2, 81), 1)
	if cached := d.Status().CachedBlocks; cached != 80+81 {
		t.Errorf("%d tokens are cached", cached)
	}
}
