package engine

import (
	"slices"
	"testing"
)

func hybridConfig() Config {
	config := testConfig()
	config.Hybrid, config.Blocks, config.MaxBatchedTokens = true, 2000, 8192
	return config
}

func windowConfig() Config {
	config := hybridConfig()
	config.Hybrid, config.Window, config.WindowShare = false, 128, 1
	return config
}

// nextTurn serves a prompt, and returns how much of the turn after its reply is cached.
func (d *driver) nextTurn(prompt []uint32, reply int) int {
	prefix := d.serve(Colocated, prompt, reply).Prefix
	for range reply {
		prompt = append(prompt, prefix.Generate())
	}
	return d.serve(Colocated, append(prompt, tokens(9, 100)...), 1).Cached
}

// blocksByStep returns what a request that has the engine to itself holds in each step.
func (d *driver) blocksByStep(prompt []uint32, reply int) (blocks []int) {
	r := d.add("r", prompt, reply)
	for step := d.Schedule(d.now); len(step.Work) > 0; step = d.Schedule(d.now) {
		blocks, d.now = append(blocks, r.Blocks), step.End()
		d.Complete()
	}
	return blocks
}

func TestThirdPromptHitsWhereTheFirstTwoDiverged(t *testing.T) {
	for _, config := range []Config{hybridConfig(), windowConfig()} {
		d := newDriver(config, nil)
		var hits []int
		for seed := range 4 {
			hits = append(hits, d.serve(Colocated, append(tokens(1, 4000), tokens(2+seed, 200)...), 1).Cached)
		}
		if want := []int{0, 0, 4000, 4000}; !slices.Equal(hits, want) {
			t.Errorf("hybrid %t: hits are %v, want %v", config.Hybrid, hits, want)
		}
	}
}

func TestOnlySGLangHasACheckpointAtAReplysEnd(t *testing.T) {
	for kind, want := range map[Kind]int{VLLM: 992, SGLang: 1488} {
		for _, config := range []Config{hybridConfig(), windowConfig()} {
			config.Kind = kind
			if got := newDriver(config, nil).nextTurn(tokens(1, 1000), 500); got != want {
				t.Errorf("%s, hybrid %t: the next turn has %d cached, want %d", kind, config.Hybrid, got, want)
			}
		}
	}
}

func TestDraftsCostAHitItsLastBlockOnlyWithAConnector(t *testing.T) {
	for _, test := range []struct{ drafts, store, want int }{{0, 0, 976}, {2, 0, 992}, {2, 1, 976}} {
		config := hybridConfig()
		config.Speculative, config.Drafts, config.Accepted = true, test.drafts, 1
		if got := newDriver(config, config.NewStore(test.store)).nextTurn(tokens(1, 1000), 1); got != test.want {
			t.Errorf("%+v: the next turn has %d cached", test, got)
		}
	}
}

func TestHybridChunksEndAtBlocks(t *testing.T) {
	config := hybridConfig()
	config.MaxBatchedTokens = 100
	d := newDriver(config, nil)
	d.add("a", tokens(1, 250), 1)
	d.add("b", tokens(2, 60), 1)
	d.wantSteps(t, "a96", "a96", "a58 b32", "b28")
}

func TestStateIsNotHitInTheStepThatComputesIt(t *testing.T) {
	d := newDriver(hybridConfig(), nil)
	d.add("a", tokens(1, 40), 1)
	d.add("b", tokens(1, 45), 1)
	d.wantSteps(t, "a40", "b13")
}

func TestRequestsHoldTheirStatesAndWindows(t *testing.T) {
	states := hybridConfig()
	states.HashUnit, states.StateBlocks, states.MaxBatchedTokens = 500, 3, 1000
	drafts, uncached := states, states
	drafts.Drafts, drafts.Accepted, uncached.PrefixCaching = 2, 1, false
	window := windowConfig()
	window.WindowShare, window.MaxBatchedTokens = 2, 1024
	for name, test := range map[string]struct {
		config Config
		want   []int // in three chunks and a decode
		cached int
	}{
		// The last chunk has states at its start, at 2,500 and at its end.
		"states":     {states, []int{2 + 3, 4 + 6, 6 + 9, 6 + 3}, 5 + 3},
		"drafts":     {drafts, []int{3 + 9, 5 + 12, 6 + 15, 6 + 9}, 5 + 3}, // the lookahead takes a block early
		"no caching": {uncached, []int{2 + 3, 4 + 3, 6 + 3, 6 + 3}, 0},
		"window":     {window, []int{64 + 2*64, 128 + 2*(8+64), 163 + 2*(8+35), 163 + 2*9}, 162 + 2*8},
	} {
		d := newDriver(test.config, nil)
		got := d.blocksByStep(tokens(1, 2600), 2)
		if cached := d.Status().CachedBlocks; !slices.Equal(got, test.want) || cached != test.cached {
			t.Errorf("%s: it holds %v and leaves %d cached, want %v and %d", name, got, cached, test.want, test.cached)
		}
	}
}

func TestBlocksComputedAgainTakeRoomTwice(t *testing.T) {
	d := newDriver(hybridConfig(), nil)
	d.serve(Colocated, tokens(1, 330), 1)
	// It has no state at 160, so it computes ten cached blocks again. The next prompt hits their older copies.
	d.add("b", append(tokens(1, 160), 1), 9)
	d.advance()
	d.advance()
	d.add("c", append(tokens(1, 160), 2), 9)
	d.advance()
	d.advance()
	if status := d.Status(); status.Blocks-status.FreeBlocks != 2*(10+1+1) || status.Hits != 160 {
		t.Errorf("got %+v, want two requests of 11 blocks and a state that share nothing, and one hit of 160", status)
	}
}

func TestMaxContextLeavesRoomForStatesAndWindows(t *testing.T) {
	dense, states, window, tiny := hybridConfig(), hybridConfig(), windowConfig(), hybridConfig()
	dense.Hybrid, states.StateBlocks, tiny.Blocks = false, 3, 3
	got := []int{dense.MaxContext(), states.MaxContext(), window.MaxContext(), tiny.MaxContext()}
	if want := []int{2000 * 16, (2000 - 9) * 16, (2000 - 8 - 512 - 1) * 16, 0}; !slices.Equal(got, want) {
		t.Errorf("the limits are %v, want %v", got, want)
	}
}

func TestHostMemoryKeepsAndLoadsOneCheckpoint(t *testing.T) {
	config := windowConfig()
	config.Hybrid, config.StateBlocks, config.Cost.HostGBps = true, 3, 1
	const blocks = 62 + 8 + 3
	for host, want := range map[int64]int{blocks: 992, blocks - 1: 0} {
		config.HostBytes = host * 16 * 1000
		d := newDriver(config, nil)
		d.serve(Colocated, tokens(1, 1000), 1)
		d.pool = newPool(config.Blocks, config.BlockTokens())
		r := d.serve(Colocated, tokens(1, 1000), 1)
		// A block takes 16 µs.
		if wait := (r.Started - r.Arrival).Microseconds(); r.Loaded != want || (want > 0 && wait != blocks*16) {
			t.Errorf("with %d blocks of host memory, it loads %d tokens in %dµs", host, r.Loaded, wait)
		}
	}
}

func TestOnlyALoadLeavesRoomForPrefillsUnderWay(t *testing.T) {
	config := testConfig()
	config.Blocks, config.LongPrefill = 20, 32
	for role, waits := range map[Role]bool{Import: true, Colocated: false} {
		d := newDriver(config, nil)
		d.add("a", tokens(1, 256), 1)
		b := d.add("b", tokens(2, 80), 1)
		b.Role = role
		if d.Schedule(0); (b.Blocks == 0) != waits {
			t.Errorf("role %d: beside a prefill that needs 16 of 20 blocks, a prompt of 5 blocks has %d", role, b.Blocks)
		}
	}
}

func TestPrefillMayTakeTheRoomThatALoadWillNeed(t *testing.T) {
	config := testConfig()
	config.Blocks, config.MaxBatchedTokens = 20, 1000
	store := config.NewStore(100)
	newDriver(config, store).serve(Colocated, tokens(1, 64), 1)
	d := newDriver(config, store)
	d.add("a", tokens(1, 256), 1)
	d.add("b", tokens(2, 80), 2)
	d.wantSteps(t, "b80", "b", "a192")
	if d.totals.Preemptions != 0 {
		t.Error("the loaded request did not wait for its room")
	}
}
