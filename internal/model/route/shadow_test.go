package route

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// blocks makes one block of each id.
func blocks(ids ...uint32) []uint64 { return TokenPrompt("", ids, 1).Blocks }

// An lru is a tree that is trimmed as a shadow cache is.
type lru struct {
	*prefixTree
	capacity int
}

func newLRU(capacity int) lru { return lru{newPrefixTree(), capacity} }

func (l lru) use(blocks []uint64) {
	l.add(blocks, time.Time{})
	l.trim(l.capacity)
}

func TestPromptsShareWholeLeadingBlocks(t *testing.T) {
	ids := func(model string, ids ...uint32) Prompt { return TokenPrompt(model, ids, 2) }
	for _, c := range []struct {
		name          string
		seen, asked   Prompt
		length, match int
	}{
		{"a partial block does not count", ids("", 1, 2, 3), ids("", 1, 2, 3), 3, 1},
		{"a block stands for its prefix", ids("", 1, 2, 3, 4), ids("", 3, 4), 2, 0},
		{"models share nothing", ids("", 1, 2), ids("lora", 1, 2), 2, 0},
		{"text has four bytes a token", TextPrompt("", []byte("0123456789abcdef"), 2), TextPrompt("", []byte("0123456789abcdeFG"), 2), 5, 1},
	} {
		shadow := newLRU(10)
		shadow.use(c.seen.Blocks)
		if match := shadow.match(c.asked.Blocks); c.asked.Length != c.length || match != c.match {
			t.Errorf("%s: length %d, match %d; want %d, %d", c.name, c.asked.Length, match, c.length, c.match)
		}
	}
}

func TestShadowEvictsTheTailOfTheLeastRecentlyUsed(t *testing.T) {
	a, b, c := blocks(1, 2), blocks(3, 4), blocks(5)
	shadow := newLRU(4)
	shadow.use(a)
	shadow.use(b)
	shadow.use(a)   // a hit, which makes b the oldest
	shadow.match(b) // a look from another request's decision, which must not count
	shadow.use(c)
	if got := [4]int{shadow.match(a), shadow.match(b), shadow.match(c), shadow.blocks}; got != [4]int{2, 1, 1, 4} {
		t.Errorf("matches and size are %v", got)
	}
}

func TestShadowMatchesLikeAPlainList(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		capacity := rapid.IntRange(1, 12).Draw(t, "capacity")
		shadow := newLRU(capacity)
		var newestFirst []uint64
		for _, ids := range rapid.SliceOf(rapid.SliceOfN(rapid.Uint32Max(1), 0, 8)).Draw(t, "prompts") {
			prompt, want := blocks(ids...), 0
			for want < len(prompt) && slices.Contains(newestFirst, prompt[want]) {
				want++
			}
			if got := shadow.match(prompt); got != want || shadow.blocks != len(newestFirst) {
				t.Fatalf("%v matches %d of %d held, want %d of %d", ids, got, shadow.blocks, want, len(newestFirst))
			}
			shadow.use(prompt)
			older := slices.DeleteFunc(newestFirst, func(block uint64) bool { return slices.Contains(prompt, block) })
			newestFirst = slices.Concat(prompt, older)[:min(capacity, len(prompt)+len(older))]
		}
	})
}

func TestHashSessionIsPythonsFigure(t *testing.T) {
	// int(hashlib.md5(b"a").hexdigest(), 16) % 1000003
	if got := hashSession("a", 1000003); got != 135484 {
		t.Errorf("got %d", got)
	}
}

func TestAWorkerOfUnknownSizeGetsItsShareOfNewConversations(t *testing.T) {
	known := CacheSize{Pool: 100_000}
	for name, sizes := range map[string][]CacheSize{
		"one tells no size":       {known, known, {}},
		"one has an unknown tier": {known, known, {Pool: 100_000, UnknownTier: true}},
		"none tells a size":       {{}, {}, {}},
	} {
		f, got := newFleet(t, sizes...), make([]int, len(sizes))
		for id := range 300 {
			got[f.send(conversation(id, 0, 4096)).ChosenIndex]++
		}
		if slices.Max(got) > 110 {
			t.Errorf("%s: the workers got %v conversations, want about 100 each", name, got)
		}
	}
}
