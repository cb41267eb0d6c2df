package hit

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// objects lists, for each group, the lengths at which its objects end.
type objects [][]int

func (o objects) holds(group, end int) bool { return slices.Contains(o[group], end) }

var recurrent = Group{Recurrent: true}

func TestRules(t *testing.T) {
	hybrid := []Group{{Block: 32}, recurrent}
	for _, test := range []struct {
		name                  string
		groups                []Group
		speculative           bool
		held                  objects
		limit                 int
		apart, joint, aligned int
	}{
		{"a state inside a block", hybrid, false, objects{{32, 64}, {32, 48}}, 70, 64, 48, 32},
		{"speculation lands inside a block", hybrid, true, objects{{32, 64}, {32, 48, 64}}, 70, 48, 48, 32},
		{"a common end", hybrid, false, objects{{32, 64}, {32, 48, 64}}, 70, 64, 64, 64},
		{"no common end", hybrid, false, objects{{32, 64}, {48}}, 70, 64, 48, 0},
		{"a decode worker has no state", hybrid, false, objects{{32, 64}, {}}, 70, 64, 0, 0},
		{"the limit cuts a block", hybrid, false, objects{{32, 64}, {32, 64}}, 63, 32, 32, 32},
		{"a gap ends the hit", []Group{{Block: 16}}, false, objects{{16, 48}}, 70, 16, 16, 16},
		{"two block sizes", []Group{{Block: 16}, {Block: 32}}, false, objects{{16, 32, 48}, {32, 64}}, 70, 48, 48, 32},
		{"only a recurrent group", []Group{recurrent}, false, objects{{48}}, 70, 64, 48, 48},
	} {
		m := Model{Unit: 16, Groups: test.groups, Speculative: test.speculative}
		joint := m.Joint(test.limit, test.held.holds)
		got := [...]int{m.Apart(test.limit, test.held.holds), joint, m.Align(joint, test.held.holds)}
		if want := [...]int{test.apart, test.joint, test.aligned}; got != want {
			t.Errorf("%s: apart, joint and aligned are %v, want %v", test.name, got, want)
		}
	}
}

func TestGuardsNeverStepBack(t *testing.T) {
	if got := (Model{Unit: 16, Groups: []Group{{Block: 32}, recurrent}}).Align(48, nil); got != 48 {
		t.Errorf("a lookup that cannot know what exists gives %d, want 48", got)
	}
	if got := (Model{Unit: 16, Groups: []Group{recurrent}}).Align(48, objects{{}}.holds); got != 48 {
		t.Errorf("a model with only a recurrent group gives %d, want 48", got)
	}
}

// drawCache returns a model with one or two attention groups and a recurrent
// one, what they hold, and a limit.
func drawCache(t *rapid.T) (Model, objects, int) {
	m := Model{Unit: rapid.SampledFrom([]int{1, 16, 24}).Draw(t, "unit"), Speculative: rapid.Bool().Draw(t, "speculative")}
	var held objects
	for _, scale := range rapid.SliceOfN(rapid.SampledFrom([]int{1, 2, 4, 8}), 1, 2).Draw(t, "scales") {
		var ends []int
		evicted := rapid.IntRange(0, 64).Draw(t, "evicted")
		for block := range rapid.IntRange(0, 32/scale).Draw(t, "blocks") {
			if block != evicted {
				ends = append(ends, (block+1)*scale*m.Unit)
			}
		}
		m.Groups, held = append(m.Groups, Group{Block: scale * m.Unit}), append(held, ends)
	}
	states := rapid.SliceOf(rapid.Map(rapid.IntRange(1, 32), func(n int) int { return n * m.Unit })).Draw(t, "states")
	m.Groups = append(m.Groups, recurrent)
	return m, append(held, states), rapid.IntRange(0, 40*m.Unit).Draw(t, "limit")
}

// loadable reports whether every object that a hit of this length needs exists.
func loadable(m Model, held objects, length int) bool {
	for i, group := range m.Groups {
		if length > 0 && !held.holds(i, length) {
			return false
		}
		for end := group.Block; !group.Recurrent && end < length; end += group.Block {
			if !held.holds(i, end) {
				return false
			}
		}
	}
	return true
}

func TestHitIsTheLongestStoredBoundaryOfEveryGroup(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m, held, limit := drawCache(t)
		got, attention := m.Align(m.Joint(limit, held.holds), held.holds), m.Apart(limit, held.holds)
		if got < 0 || got > attention || attention > limit || !loadable(m, held, got) {
			t.Fatalf("a hit of %d, within an attention hit of %d, cannot be loaded", got, attention)
		}
		if m.Speculative {
			limit = attention
		}
		for longer := got + 1; longer <= limit; longer++ {
			if loadable(m, held, longer) {
				t.Fatalf("the hit is %d, but %d could be loaded", got, longer)
			}
		}
	})
}

func TestApartIsTheHitOfAModelWithoutStates(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m, held, limit := drawCache(t)
		attentionOnly := m
		attentionOnly.Groups = m.Groups[:len(m.Groups)-1]
		got, want := m.Apart(limit, held.holds), attentionOnly.Joint(limit, held.holds)
		if joint := m.Joint(limit, held.holds); got != want || got < joint {
			t.Fatalf("apart the hit is %d, want %d and at least the joint %d", got, want, joint)
		}
	})
}
