// Package hit decides how long a prefix-cache hit is when a model keeps its
// context in several cache groups. The rules are pure functions of what each
// group holds. All lengths are in tokens.
package hit

import "slices"

// A Group is a set of layers that are cached together.
type Group struct {
	// Block is the length of a full-attention group's blocks, a multiple of
	// the hash unit. Such a group needs every block up to the end of a hit.
	Block int
	// Recurrent marks a group that needs only its state at the end of a hit.
	Recurrent bool
}

// Holds reports whether a group, given by its index, has an object for the
// prompt that ends at length end.
type Holds func(group, end int) bool

// A Model is what the rules need to know of a model and its engine.
type Model struct {
	Unit   int // tokens between two prefix hashes
	Groups []Group
	// Speculative takes one unit off a hit, which the draft model must compute again.
	Speculative bool
}

// Apart returns the hit of the full-attention groups alone, up to limit. It
// is what a decode worker keeps: the recurrent state that it lacks comes from
// the prefill worker in any case.
func (m Model) Apart(limit int, holds Holds) int {
	length := limit - limit%m.Unit
	for i, group := range m.Groups {
		if group.Recurrent {
			continue
		}
		end := 0
		for end < length && end+group.Block <= limit && holds(i, end+group.Block) {
			end += group.Block
		}
		length = min(length, end)
	}
	if m.Speculative {
		length = max(0, length-m.Unit)
	}
	return length
}

// Joint returns the longest hit, up to limit, that the attention blocks cover
// and at which every recurrent group has a state. It may end inside a block.
func (m Model) Joint(limit int, holds Holds) int {
	return m.stepBack(m.Apart(limit, holds), func(group, end int) bool {
		return !m.Groups[group].Recurrent || holds(group, end)
	})
}

// Align steps a joint hit back to the longest length at which every group has
// an object, since objects are loaded whole. A nil exists stands for a lookup
// that cannot know what exists, which never steps back.
func (m Model) Align(length int, exists Holds) int {
	hasAttention := slices.ContainsFunc(m.Groups, func(g Group) bool { return !g.Recurrent })
	if exists == nil || !hasAttention {
		return length
	}
	return m.stepBack(length, exists)
}

func (m Model) stepBack(length int, holds Holds) int {
	for length > 0 && !m.allHold(length, holds) {
		length -= m.Unit
	}
	return length
}

func (m Model) allHold(end int, holds Holds) bool {
	for group := range m.Groups {
		if !holds(group, end) {
			return false
		}
	}
	return true
}
