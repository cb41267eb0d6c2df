package route

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/turnload/turnload/internal/wire/openai"
)

// blocks makes one block of each id.
func blocks(ids ...uint32) []uint64 { return NewPrompt(&openai.IncomingRequest{IDs: ids}, 1).Blocks }

func TestPromptsShareWholeLeadingBlocks(t *testing.T) {
	type request = openai.IncomingRequest
	for _, c := range []struct {
		name          string
		seen, asked   request
		length, match int
	}{
		{"a partial block does not count", request{IDs: []uint32{1, 2, 3}}, request{IDs: []uint32{1, 2, 3}}, 3, 1},
		{"a block stands for its prefix", request{IDs: []uint32{1, 2, 3, 4}}, request{IDs: []uint32{3, 4}}, 2, 0},
		{"models share nothing", request{IDs: []uint32{1, 2}}, request{IDs: []uint32{1, 2}, Model: "lora"}, 2, 0},
		{"text has four bytes a token", request{Text: []byte("0123456789abcdef")}, request{Text: []byte("0123456789abcdeFG")}, 5, 1},
	} {
		shadow := NewShadow(10)
		shadow.Add(NewPrompt(&c.seen, 2).Blocks)
		prompt := NewPrompt(&c.asked, 2)
		if match := shadow.Match(prompt.Blocks); prompt.Length != c.length || match != c.match {
			t.Errorf("%s: length %d, match %d; want %d, %d", c.name, prompt.Length, match, c.length, c.match)
		}
	}
}

func TestShadowEvictsTheTailOfTheLeastRecentlyUsed(t *testing.T) {
	a, b, c := blocks(1, 2), blocks(3, 4), blocks(5)
	shadow := NewShadow(4)
	shadow.Add(a)
	shadow.Add(b)
	shadow.Add(a)   // a hit, which makes b the oldest
	shadow.Match(b) // a look from another request's decision, which must not count
	shadow.Add(c)
	if got := [4]int{shadow.Match(a), shadow.Match(b), shadow.Match(c), shadow.Len()}; got != [4]int{2, 1, 1, 4} {
		t.Errorf("matches and size are %v", got)
	}
}

func TestShadowMatchesLikeAPlainList(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		capacity := rapid.IntRange(1, 12).Draw(t, "capacity")
		shadow := NewShadow(capacity)
		var newestFirst []uint64
		for _, ids := range rapid.SliceOf(rapid.SliceOfN(rapid.Uint32Max(1), 0, 8)).Draw(t, "prompts") {
			prompt, want := blocks(ids...), 0
			for want < len(prompt) && slices.Contains(newestFirst, prompt[want]) {
				want++
			}
			if got := shadow.Match(prompt); got != want || shadow.Len() != len(newestFirst) {
				t.Fatalf("%v matches %d of %d held, want %d of %d", ids, got, shadow.Len(), want, len(newestFirst))
			}
			shadow.Add(prompt)
			older := slices.DeleteFunc(newestFirst, func(block uint64) bool { return slices.Contains(prompt, block) })
			newestFirst = slices.Concat(prompt, older)[:min(capacity, len(prompt)+len(older))]
		}
	})
}

func TestSessionsForgetTheLongestIdle(t *testing.T) {
	sessions := NewSessions(2)
	for worker, session := range []string{"a", "b", "a", "", "c"} {
		sessions.Set(session, worker)
	}
	for session, want := range map[string]int{"a": 2, "b": NoWorker, "c": 4, "": NoWorker} {
		if got := sessions.Worker(session); got != want {
			t.Errorf("%q is on %d, want %d", session, got, want)
		}
	}
}

func TestHashSessionIsPythonsFigure(t *testing.T) {
	// int(hashlib.md5(b"a").hexdigest(), 16) % 1000003
	if got := HashSession("a", 1000003); got != 135484 {
		t.Errorf("got %d", got)
	}
}
