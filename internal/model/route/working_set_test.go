package route

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/turnload/turnload/internal/schema"
)

// A fleet sends requests without session ids through the default policy.
type fleet struct {
	*Router
	t   rapid.TB
	now time.Time
}

func newFleet(t rapid.TB, sizes ...CacheSize) *fleet {
	f := &fleet{NewRouter(DefaultConfig()), t, time.Unix(1, 0)}
	for i, size := range sizes {
		f.Join(Server{URL: fmt.Sprint(i), Cache: size})
	}
	return f
}

func pools(count, tokens int) []CacheSize { return slices.Repeat([]CacheSize{{Pool: tokens}}, count) }

// conversation returns a prompt whose tokens after the system prompt are its own.
func conversation(id, system, length int) Prompt {
	ids := make([]uint32, length)
	for i := system; i < length; i++ {
		ids[i] = uint32(id + 1)
	}
	return TokenPrompt("", ids, fineBlockSize)
}

func (f *fleet) open(prompt Prompt) *Assignment {
	a, err := f.Decide(Request{Prompt: prompt}, f.now)
	if err != nil {
		f.t.Fatal(err)
	}
	return a
}

// send plays a whole request, and lets a second pass.
func (f *fleet) send(prompt Prompt) schema.BreakdownRow {
	a := f.open(prompt)
	f.End(a, schema.Finished, f.now)
	f.now = f.now.Add(time.Second)
	return a.Row
}

func TestWorkingSetKeepsConversationsWhereTheirCachesAre(t *testing.T) {
	f, homes := newFleet(t, pools(3, 100_000)...), make([]int, 9)
	for turn := range 10 {
		for id := range homes {
			row, want := f.send(conversation(id, 0, 2048+512*turn)), Stayed
			if turn == 0 {
				homes[id], want = row.ChosenIndex, Placed
			}
			if row.ChosenIndex != homes[id] || row.Decision != want {
				t.Fatalf("turn %d of %d: %s on %d, want %s on %d", turn, id, row.Decision, row.ChosenIndex, want, homes[id])
			}
		}
	}
}

func TestWorkingSetFillsCachesInProportion(t *testing.T) {
	for _, c := range []struct {
		name   string
		sizes  []CacheSize
		system int
		want   []int
	}{
		{"equal pools", pools(3, 1e6), 0, []int{80, 80, 80}},
		{"a long system prompt draws no one", pools(3, 1e6), 3840, []int{80, 80, 80}},
		{"a larger pool", []CacheSize{{Pool: 1e6}, {Pool: 3e6}}, 0, []int{60, 180}},
		{"host memory", []CacheSize{{Pool: 1e6}, {Pool: 1e6, Host: 3e6}}, 0, []int{60, 180}},
	} {
		f, got := newFleet(t, c.sizes...), make([]int, len(c.sizes))
		// It takes some conversations to learn that the system prompt is shared.
		for id := range 60 {
			f.send(conversation(id, c.system, 8192))
		}
		for id := 60; id < 300; id++ {
			got[f.send(conversation(id, c.system, 8192)).ChosenIndex]++
		}
		if !slices.EqualFunc(got, c.want, func(a, b int) bool { return math.Abs(float64(a-b)) <= 0.15*float64(b) }) {
			t.Errorf("%s: the workers got %v conversations, want about %v", c.name, got, c.want)
		}
	}
}

func TestWorkingSetTakesACacheOfEndedConversationsForEmpty(t *testing.T) {
	f := newFleet(t, pools(2, 100_000)...)
	ended, live := f.send(conversation(0, 0, 60_000)), conversation(1, 0, 30_000)
	for range 100 {
		f.send(live)
	}
	if row := f.send(conversation(2, 0, 4096)); row.ChosenIndex != ended.ChosenIndex {
		t.Errorf("a new conversation joined the live one: %+v", row.Candidates)
	}
}

func TestWorkingSetPartsConversationsThatEvictEachOther(t *testing.T) {
	f := newFleet(t, pools(2, 16_384)...)
	f.Update(1, fail)
	for id := range 2 {
		f.send(conversation(id, 0, 12_288))
	}
	f.Update(1, restart)
	var hits []int
	for turn := range 8 {
		hits = append(hits, f.send(conversation(turn%2, 0, 12_288)).CacheHit)
	}
	if slices.Min(hits[4:]) != 12_288 {
		t.Errorf("the hits are %v", hits)
	}
}

func TestWorkingSetSpreadsAHotPrompt(t *testing.T) {
	f, prompt := newFleet(t, pools(4, 1e6)...), conversation(0, 0, 4096)
	var moves int
	for range 400 {
		a := f.open(prompt)
		f.FirstToken(a, f.now)
		if a.Row.Decision == Moved {
			moves++
		}
	}
	for _, w := range f.Workers() {
		if w.NumRequests != 100 || moves != 3 {
			t.Errorf("worker %d has %d of 400 requests, after %d moves", w.Index, w.NumRequests, moves)
		}
	}
}

func TestWorkingSetAvoidsAPoolThatRunningRequestsFill(t *testing.T) {
	// Host memory makes the first worker the emptier, but no request runs there.
	f := newFleet(t, CacheSize{Pool: 10_000, Host: 1e6}, CacheSize{Pool: 20_000})
	running := f.open(conversation(0, 0, 8192))
	f.FirstToken(running, f.now)
	// Both are cached there. Only the first fits beside it.
	fits, waits := f.send(conversation(0, 0, 1024)), f.send(conversation(0, 0, 2048))
	if got := [3]int{running.Row.ChosenIndex, fits.ChosenIndex, waits.ChosenIndex}; got != [3]int{0, 0, 1} {
		t.Errorf("chose %v", got)
	}
}

func TestWorkingSetRefillsAWorkerThatWasDown(t *testing.T) {
	f := newFleet(t, pools(2, 1e6)...)
	for id := range 40 {
		f.send(conversation(id, 0, 4096))
	}
	f.Update(1, fail)
	f.Update(1, restart)
	for id := 40; id < 45; id++ {
		if row := f.send(conversation(id, 0, 4096)); row.ChosenIndex != 1 {
			t.Fatalf("conversation %d passed over the empty worker", id)
		}
	}
}

func TestWorkingSetHasNoScaleOfTimeOrSize(t *testing.T) {
	type turn struct{ id, blocks, gap int }
	turns := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) turn {
		return turn{rapid.IntRange(0, 9).Draw(t, "id"), rapid.IntRange(3, 30).Draw(t, "blocks"), rapid.IntRange(0, 20).Draw(t, "gap")}
	}), 1, 80)
	rapid.Check(t, func(t *rapid.T) {
		turns := turns.Draw(t, "turns")
		// The factors are powers of two, so that rounding is the same too.
		play := func(tick time.Duration, block int) (chosen []int) {
			f := newFleet(t, pools(3, 40*block)...)
			var open []*Assignment
			for _, turn := range turns {
				f.now = f.now.Add(time.Duration(turn.gap) * tick)
				a := f.open(conversation(turn.id, 2*block, turn.blocks*block))
				chosen = append(chosen, a.Row.ChosenIndex)
				if open = append(open, a); len(open) > 3 {
					f.End(open[0], schema.Finished, f.now)
					open = open[1:]
				}
			}
			return chosen
		}
		if small, large := play(time.Second, fineBlockSize), play(256*time.Second, 16*fineBlockSize); !slices.Equal(small, large) {
			t.Fatalf("chose %v, and on slower and larger workers %v", small, large)
		}
	})
}

func TestAWorkingSetCountsATokenOnceHoweverOftenItIsUsed(t *testing.T) {
	f := newFleet(t, pools(1, 1e6)...)
	for turn := range 2000 {
		f.send(conversation(turn%2, 1024, 4096))
	}
	const distinct = 1024 + 2*3072
	if got := f.pools[Colocated].policy.(*workingSet).workingSet(f.workers[0], f.now); math.Abs(got/distinct-1) > 0.02 {
		t.Errorf("got %v, want about %d", got, distinct)
	}
}

func TestWorkingSetOnDecodeWorkersWeighsRunningContexts(t *testing.T) {
	config := DefaultConfig()
	config.DecodeRouting = SideRouting(WorkingSet)
	f := &fleet{disaggregated(config, []string{"p"}, "d0", "d1"), t, time.Unix(1, 0)}
	first := f.send(conversation(0, 0, 8192)).DecodeIndex
	again := f.open(conversation(0, 0, 9000))
	beside := f.open(conversation(0, 0, 9000))
	if again.Row.DecodeIndex != first || beside.Row.DecodeIndex == first {
		t.Errorf("chose %d, then %d while it was idle, and %d while it ran that context", first, again.Row.DecodeIndex, beside.Row.DecodeIndex)
	}
}
