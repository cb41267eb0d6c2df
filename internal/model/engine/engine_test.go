package engine

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

func testConfig() Config {
	return Config{
		MaxBatchedTokens: 100, MaxSeqs: 8, CacheConfig: CacheConfig{Blocks: 64, HashUnit: 16, ContextParallel: 1, PrefixCaching: true},
		Cost: Cost{Step: time.Millisecond, KVBytesPerToken: 1000, TransferGBps: 1, Scale: 1},
	}
}

// tokens returns a prompt that is a prefix of all longer ones with the same seed.
func tokens(seed, length int) []uint32 {
	prompt := make([]uint32, length)
	for i := range prompt {
		prompt[i] = uint32(seed*100_000 + i)
	}
	return prompt
}

// A driver runs an engine on a clock of its own, and notes what each step did.
type driver struct {
	*Engine
	now    time.Duration
	steps  []string
	failed []*Request
}

func newDriver(config Config, store *Store) *driver { return &driver{Engine: New(config, store)} }

func (d *driver) add(id string, prompt []uint32, maxTokens int) *Request {
	return d.addAt(d.now, id, prompt, maxTokens)
}

func (d *driver) addAt(arrival time.Duration, id string, prompt []uint32, maxTokens int) *Request {
	r := d.config.NewRequest(id, prompt, maxTokens)
	r.Arrival = arrival
	d.Add(r)
	return r
}

// advance runs a step or waits for the next event, and reports whether there was either.
func (d *driver) advance() bool {
	step := d.Schedule(d.now)
	d.failed = append(d.failed, step.Failed...)
	if len(step.Work) == 0 {
		next := d.Next(d.now)
		if next != Never {
			d.now = next
		}
		return next != Never
	}
	var parts []string
	for _, r := range step.Preempted {
		parts = append(parts, "-"+r.ID)
	}
	for _, w := range step.Work {
		if w.Prefill {
			parts = append(parts, fmt.Sprint(w.Request.ID, w.Tokens))
		} else {
			parts = append(parts, w.Request.ID)
		}
	}
	d.steps = append(d.steps, strings.Join(parts, " "))
	d.now += step.Duration
	d.Complete()
	return true
}

func (d *driver) drain() {
	for before := d.totals.Preemptions; d.advance(); {
		if d.totals.Preemptions > before+10_000 {
			panic("requests are preempted for ever")
		}
	}
}

// serve runs one request to its end.
func (d *driver) serve(role Role, prompt []uint32, maxTokens int) *Request {
	r := d.add("r", prompt, maxTokens)
	r.Role = role
	d.drain()
	return r
}

// wantSteps compares steps in which "a40" is a prefill of 40 tokens, "a" a decode and "-a" a preemption.
func (d *driver) wantSteps(t *testing.T, want ...string) {
	t.Helper()
	if d.drain(); !slices.Equal(d.steps, want) {
		t.Errorf("steps are %q, want %q", d.steps, want)
	}
}

func TestChunkedPrefillSharesStepsWithDecodes(t *testing.T) {
	d := newDriver(testConfig(), nil)
	d.add("a", tokens(1, 40), 3)
	d.add("b", tokens(2, 250), 2)
	d.add("c", tokens(3, 20), 1)
	d.wantSteps(t, "a40 b60", "a b99", "a b91 c8", "b c12")
}

func TestMaxSeqsLimitsTheBatch(t *testing.T) {
	config := testConfig()
	config.MaxSeqs = 1
	d := newDriver(config, nil)
	d.add("a", tokens(1, 5), 2)
	d.add("b", tokens(2, 5), 1)
	d.wantSteps(t, "a5", "a", "b5")
}

func TestNoStepIncludesALaterArrival(t *testing.T) {
	d := newDriver(testConfig(), nil)
	d.add("a", tokens(1, 5), 3)
	d.addAt(1500*time.Microsecond, "b", tokens(2, 5), 1)
	late := d.addAt(time.Second, "c", tokens(3, 5), 1)
	d.wantSteps(t, "a5", "a", "a b5", "c5")
	if late.Started != time.Second {
		t.Errorf("an idle engine started at %v, want at the arrival", late.Started)
	}
}

func TestFullPoolMakesRequestsWaitInOrder(t *testing.T) {
	config := testConfig()
	config.Blocks = 4
	d := newDriver(config, nil)
	d.add("a", tokens(1, 40), 2)
	d.add("b", tokens(2, 40), 1)
	d.add("c", tokens(3, 5), 1)
	d.wantSteps(t, "a40", "a", "b40 c5")
}

func TestPreemptionTakesTheYoungestAndResumesFromTheCache(t *testing.T) {
	config := testConfig()
	config.Blocks = 4
	d := newDriver(config, nil)
	d.add("a", tokens(1, 31), 4)
	b := d.add("b", tokens(2, 30), 4)
	d.wantSteps(t, "a31 b30", "a b", "-b a", "a", "b16", "b")
	if b.Cached != 0 || d.totals.Hits != 0 || d.totals.Preemptions != 1 {
		t.Errorf("cached %d, totals %+v; want one preemption, and its resumption not counted as a hit", b.Cached, d.totals)
	}
}

func TestPreemptedRequestGoesBeforeThoseThatWait(t *testing.T) {
	config := testConfig()
	config.Blocks, config.MaxSeqs = 5, 2
	d := newDriver(config, nil)
	d.add("a", tokens(1, 32), 3)
	d.add("b", tokens(2, 47), 3)
	d.add("c", tokens(3, 5), 1)
	d.wantSteps(t, "a32 b47", "-b a", "a", "b16 c5", "b")
}

func TestImportWaitsForWhatTheCacheLacksOnTheScaledClock(t *testing.T) {
	config := testConfig()
	config.Cost.Scale = 2
	d := newDriver(config, nil)
	d.serve(Colocated, tokens(1, 33), 1)
	d.add("a", tokens(1, 80), 1).Role = Import
	d.Schedule(d.now)
	// Three blocks of 16,000 bytes at 1 GB/s, doubled.
	if wait, status := d.Next(d.now)-d.now, d.Status(); wait != 96*time.Microsecond || status.Waiting != 1 || status.ExternalQueries != 48 {
		t.Errorf("the load takes %v with %+v, want 96µs, one request waiting and 48 tokens asked for", wait, status)
	}
}

func TestHitsAreWholeBlocksShortOfThePrompt(t *testing.T) {
	d := newDriver(testConfig(), nil)
	d.serve(Colocated, tokens(1, 64), 1)
	for length, want := range map[int]int{1: 0, 16: 0, 17: 16, 64: 48, 65: 64, 70: 64} {
		if got := d.serve(Colocated, tokens(1, length), 1).Cached; got != want {
			t.Errorf("a prompt of %d has %d cached, want %d", length, got, want)
		}
	}
	moved := append(tokens(2, 16), tokens(1, 64)[16:]...)
	if got := d.serve(Colocated, moved, 1).Cached; got != 0 {
		t.Errorf("the same blocks after another prefix have %d cached", got)
	}
}

func TestRequestsOfOneStepShareAPrefix(t *testing.T) {
	d := newDriver(testConfig(), nil)
	d.add("a", tokens(1, 40), 1)
	d.add("b", tokens(1, 45), 1)
	d.wantSteps(t, "a40 b13")
}

func TestGeneratedTokensAreCachedButTheLast(t *testing.T) {
	for replyLength, want := range map[int]int{44: 48, 45: 64} {
		d := newDriver(testConfig(), nil)
		prompt := tokens(1, 20)
		prefix := d.add("a", prompt, replyLength).Prefix
		d.drain()
		for range replyLength {
			prompt = append(prompt, prefix.Generate())
		}
		if got := d.serve(Colocated, append(prompt, 7), 1).Cached; got != want {
			t.Errorf("after a reply of %d, %d tokens are cached, want %d", replyLength, got, want)
		}
	}
}

func TestEvictionTakesTheTailOfTheLeastRecentPrompt(t *testing.T) {
	config := testConfig()
	config.Blocks = 8
	d := newDriver(config, nil)
	for _, seed := range []int{1, 2, 1} {
		d.serve(Colocated, tokens(seed, 49), 1)
	}
	d.serve(Colocated, tokens(3, 48), 1) // takes the two blank blocks and one more
	first, second := d.add("a", tokens(1, 49), 1), d.add("b", tokens(2, 49), 1)
	_, firstHit := d.localHit(first)
	_, secondHit := d.localHit(second)
	if got := [2]int{firstHit, secondHit}; got != [2]int{48, 32} {
		t.Errorf("hits are %v, want 48 and 32", got)
	}
}

func TestStepTime(t *testing.T) {
	config := testConfig()
	config.MaxBatchedTokens, config.Blocks = 2000, 1000
	config.Cost = Cost{Step: 6 * time.Millisecond, Token: 20 * time.Microsecond, Context: 50 * time.Microsecond, Attention: time.Microsecond, Scale: 0.5}
	d := newDriver(config, nil)
	d.add("a", tokens(1, 4000), 1)
	// In microseconds: 6,000 + 40,000 + 100 + 2,000, then 6,000 + 40,000 + 200 + 6,000, halved.
	for _, want := range []time.Duration{24_050, 24_050 + 26_100} {
		if d.advance(); d.now != want*time.Microsecond {
			t.Errorf("a step ended at %v, want %v", d.now, want*time.Microsecond)
		}
	}
}

func TestExportHoldsItsBlocksUntilRemoved(t *testing.T) {
	config := testConfig()
	config.Blocks = 4
	d := newDriver(config, nil)
	exported := d.serve(Export, tokens(1, 40), 1)
	next := d.serve(Colocated, tokens(2, 40), 1)
	if !exported.Finished() || next.Generated != 0 {
		t.Fatal("a request ran in blocks that were held for a decode worker")
	}
	d.Remove(exported)
	if d.drain(); !next.Finished() {
		t.Error("the blocks were not freed")
	}
}

func TestImportsCrossTheLinkOneAfterTheOther(t *testing.T) {
	d := newDriver(testConfig(), nil)
	a, b := d.add("a", tokens(1, 320), 1), d.add("b", tokens(2, 320), 1)
	a.Role, b.Role = Import, Import
	d.network.GBps, d.config.Cost.TransferLatency = 0.1, time.Millisecond
	d.wantSteps(t, "a", "b")
	if each := 4200 * time.Microsecond; a.Started != each || b.Started != 2*each || a.Cached != 319 {
		t.Errorf("started at %v and %v with %d cached, want %v apart with 319", a.Started, b.Started, a.Cached, each)
	}
}

func TestHybridDecodeWorkerKeepsItsAttentionHit(t *testing.T) {
	const block = 16 * 1000
	for fault, want := range map[Fault]struct{ hits, bytes int64 }{"": {96, 2 * block}, JointHit: {0, 8 * block}} {
		config := testConfig()
		config.Hybrid, config.Fault = true, fault
		d := newDriver(config, nil)
		d.serve(Import, tokens(1, 100), 4)
		first := d.totals.ImportedBytes
		d.serve(Import, tokens(1, 100), 4)
		if again := d.totals.ImportedBytes - first; first != 8*block || again != want.bytes || d.totals.Hits != want.hits {
			t.Errorf("fault %q: %d then %d bytes with %d hits, want %+v", fault, first, again, d.totals.Hits, want)
		}
	}
}

func TestHybridHitNeedsAState(t *testing.T) {
	config := testConfig()
	config.Hybrid = true
	d := newDriver(config, nil)
	d.serve(Colocated, tokens(1, 100), 1)
	if longer, shorter := d.serve(Colocated, tokens(1, 130), 1), d.serve(Colocated, tokens(1, 90), 1); longer.Cached != 96 || shorter.Cached != 0 {
		t.Errorf("a longer prompt has %d cached and a shorter one %d, want 96 and 0", longer.Cached, shorter.Cached)
	}
}

func TestStoreServesAnotherEngine(t *testing.T) {
	store := new(testConfig()).NewStore(3)
	newDriver(testConfig(), store).serve(Colocated, tokens(1, 40), 1)
	newDriver(testConfig(), store).serve(Colocated, tokens(2, 40), 1) // evicts the first prompt's tail
	d := newDriver(testConfig(), store)
	d.add("a", tokens(1, 40), 1)
	d.wantSteps(t, "a24")
	if d.totals.Hits != 0 || d.totals.ExternalHits != 16 {
		t.Errorf("totals are %+v, want only 16 external hits", d.totals)
	}
}

func TestHostMemoryGivesBackAnEvictedPromptButNoReply(t *testing.T) {
	config := testConfig()
	config.Blocks, config.HostBytes, config.Cost.HostGBps = 8, 20*16*1000, 0.5
	d := newDriver(config, nil)
	prompt := tokens(1, 64)
	prefix := d.serve(Colocated, prompt, 40).Prefix
	for range 40 {
		prompt = append(prompt, prefix.Generate())
	}
	d.serve(Colocated, tokens(2, 112), 1) // leaves the first prompt one block in the pool
	r := d.serve(Colocated, prompt, 1)
	// Three blocks of 16,000 bytes at 0.5 GB/s.
	if wait := r.Started - r.Arrival; r.Cached != 64 || r.Loaded != 48 || r.Source != FromHost || wait != 96*time.Microsecond {
		t.Errorf("got %+v, want 64 cached, 48 of them from the host after 96µs", r)
	}
}

func TestHostMemoryEvictsToo(t *testing.T) {
	config := testConfig()
	config.Blocks, config.HostBytes, config.Cost.HostGBps = 5, 6*16*1000, 1
	d := newDriver(config, nil)
	d.serve(Colocated, tokens(1, 70), 1)
	d.serve(Colocated, tokens(2, 70), 1)
	if got := d.serve(Colocated, tokens(1, 70), 1).Cached; got != 32 {
		t.Errorf("%d tokens are cached, want the two blocks that the second prompt left of six", got)
	}
}

func TestFrontEndDelaysALongPromptButNoStep(t *testing.T) {
	config := testConfig()
	config.Cost.Request, config.Cost.Prompt = time.Millisecond, 20*time.Millisecond
	d := newDriver(config, nil)
	long := d.add("a", tokens(1, 100), 1)
	d.add("b", tokens(2, 10), 3)
	d.wantSteps(t, "b10", "b", "b a99", "a1")
	if long.Queued != 3*time.Millisecond {
		t.Errorf("the long prompt was queued at %v, want 3ms", long.Queued)
	}
}

func TestAsyncSchedulingMakesARequestMissAStep(t *testing.T) {
	config := testConfig()
	config.Async = true
	d := newDriver(config, nil)
	d.add("a", tokens(1, 5), 5)
	d.addAt(1500*time.Microsecond, "b", tokens(2, 5), 1)
	d.wantSteps(t, "a5", "a", "a", "a b5", "a")
}

func TestAsyncSchedulingFreesBlocksAStepLate(t *testing.T) {
	for async, want := range map[bool][]string{false: {"a5 b40", "a c40", "a"}, true: {"a5 b40", "a", "a c40"}} {
		config := testConfig()
		config.Async, config.Blocks = async, 4
		d := newDriver(config, nil)
		d.add("a", tokens(1, 5), 3)
		d.add("b", tokens(2, 40), 1)
		d.add("c", tokens(3, 40), 1)
		d.wantSteps(t, want...)
	}
}

func TestDecodesCostMoreBesideAPrefill(t *testing.T) {
	cost := Cost{Context: time.Millisecond, MixedContext: 3 * time.Millisecond, Scale: 1}
	batch, times := []Work{{Context: 1999, Tokens: 1}, {Tokens: 1000, Prefill: true}}, make([]time.Duration, 2)
	(&Config{Cost: cost}).StepTimes(batch[:1], nil, times[:1])
	(&Config{Cost: cost}).StepTimes(batch, nil, times[1:])
	if alone, mixed := times[0], times[1]; alone != 2*time.Millisecond || mixed != (3+6)*time.Millisecond {
		t.Errorf("the steps take %v and %v, want 2ms and 9ms", alone, mixed)
	}
}

func TestUnalignedStoreHit(t *testing.T) {
	for _, test := range []struct {
		fault          Fault
		recompute      bool
		length         int
		cached, failed int
		failedKeys     int64
	}{
		{length: 70, cached: 32},
		{fault: UnalignedHit, length: 70, failed: 1, failedKeys: 1},
		{fault: UnalignedHit, length: 70, recompute: true, failedKeys: 1},
		{fault: UnalignedHit, length: 90, cached: 32},
	} {
		config := testConfig()
		config.Hybrid, config.Speculative, config.ContextParallel, config.PrefixCaching = true, true, 2, false
		config.Fault, config.RecomputeFailedLoads = test.fault, test.recompute
		d := newDriver(config, config.NewStore(100))
		d.serve(Colocated, tokens(1, test.length), 1)
		r := d.serve(Colocated, tokens(1, test.length), 1)
		if r.Cached != test.cached || len(d.failed) != test.failed || r.Finished() != (test.failed == 0) || d.totals.FailedLoads != test.failedKeys {
			t.Errorf("%+v: got %d cached, %d failed and %d failed keys", test, r.Cached, len(d.failed), d.totals.FailedLoads)
		}
	}
}

// windowCost takes a nanosecond for each byte of KV that a step reads, within a sliding window.
type windowCost struct{ window int }

func (c windowCost) StepTimes(batch []Work, kv Layout, times []time.Duration) {
	clear(times)
	for i := range times {
		for _, w := range batch {
			times[i] += time.Duration(kv.Bytes(min(w.Context+w.Tokens+i, c.window)))
		}
	}
}

func TestACostSeesEachRequestAndTheLayout(t *testing.T) {
	d := newDriver(testConfig(), nil)
	d.StepCost, d.Layout = windowCost{window: 52}, Layout{{TokenBytes: 10}, {StateBytes: 1}}
	d.add("short", tokens(1, 10), 5)
	d.add("long", tokens(2, 50), 5)
	d.advance()
	step := d.Schedule(d.now)
	d.Stretch()
	// The long request stops growing at the window, which no sum of contexts could express.
	want := []time.Duration{602 + 622, 602 + 622 + 642, 602 + 622 + 642 + 652, 602 + 622 + 642 + 652 + 662}
	if !slices.Equal(step.Ends, want) {
		t.Errorf("the decode steps end at %v, want %v", step.Ends, want)
	}
}

func TestAThirdTierServesWhatTheOthersHaveEvicted(t *testing.T) {
	config := testConfig()
	config.Blocks, config.HostBytes, config.Cost.HostGBps = 5, 8*16*1000, 1
	d := newDriver(config, config.NewStore(5))
	d.Tiers = append(d.Tiers, Tier{Source: "disk", Store: config.NewStore(100), Link: &Link{GBps: 0.1}})
	for seed := range 3 {
		d.serve(Colocated, tokens(seed, 79), 1)
	}
	// Four blocks of 16,000 bytes. Host memory and the disk both hold the second prompt, and the earlier tier wins.
	for _, want := range []struct {
		seed   int
		source Source
		wait   time.Duration
	}{{1, FromHost, 64 * time.Microsecond}, {0, "disk", 640 * time.Microsecond}} {
		r := d.serve(Colocated, tokens(want.seed, 79), 1)
		if wait := r.Started - r.Arrival; r.Loaded != 64 || r.Source != want.source || wait != want.wait {
			t.Errorf("%d tokens came from %q after %v, want 64 and %+v", r.Loaded, r.Source, wait, want)
		}
	}
}

func TestResetEmptiesAllButTheExternalStore(t *testing.T) {
	config := testConfig()
	config.HostBytes, config.Cost.HostGBps = 20*16*1000, 1
	d := newDriver(config, config.NewStore(2))
	d.serve(Colocated, tokens(1, 70), 1)
	d.Reset()
	if r := d.serve(Colocated, tokens(1, 70), 1); r.Cached != 32 || r.Source != FromExternal || d.totals.Queries != 140 {
		t.Errorf("%d tokens came from %q with totals %+v, want the store's 32, and both requests counted", r.Cached, r.Source, d.totals)
	}
}

// BenchmarkDecodeToken is the scheduler's cost for one token of a full batch.
func BenchmarkDecodeToken(b *testing.B) {
	config := testConfig()
	config.MaxBatchedTokens, config.MaxSeqs, config.Blocks = 8192, 64, 26_624
	d := newDriver(config, nil)
	for generated := 0; generated < b.N; generated += len(d.Complete()) {
		if len(d.running)+len(d.waiting) < config.MaxSeqs {
			d.add("r", tokens(generated, 100), 1000)
		}
		d.Schedule(0)
	}
}
