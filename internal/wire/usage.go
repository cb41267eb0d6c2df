package wire

import (
	"math"

	"github.com/valyala/fastjson"
)

// Unreported stands for a count that the server did not give.
const Unreported = -1

// Usage is the server's own count of tokens. In every API, Prompt includes
// Cached. Either, and Completion, may be Unreported.
type Usage struct {
	Prompt, Completion, Cached int
	// Reasoning is the part of Completion that the server calls reasoning, or 0.
	Reasoning int
}

// NoUsage returns a Usage in which nothing is reported.
func NoUsage() Usage { return Usage{Prompt: Unreported, Completion: Unreported, Cached: Unreported} }

// NewUsage returns the counts of a report, but for the zeros that stand where
// the server has not counted: no prompt is empty.
func NewUsage(prompt, completion, cached int) Usage {
	if prompt == 0 {
		if completion <= 0 {
			return NoUsage()
		}
		prompt = Unreported
		if cached == 0 {
			cached = Unreported
		}
	}
	return Usage{Prompt: prompt, Completion: completion, Cached: cached}
}

// Update takes over the counts that a later report gives.
func (u *Usage) Update(later Usage) {
	// Some servers of Messages repeat the uncached part of the prompt, without the cached part.
	partial := later.Cached == Unreported && u.Cached > 0 && later.Prompt+u.Cached == u.Prompt
	if later.Prompt != Unreported && !partial {
		u.Prompt = later.Prompt
	}
	if later.Completion != Unreported {
		u.Completion = later.Completion
	}
	if later.Cached != Unreported {
		u.Cached = later.Cached
	}
	u.Reasoning = max(u.Reasoning, later.Reasoning)
}

// Count reads a whole number that is not negative; anything else is Unreported.
func Count(value *fastjson.Value) int {
	if value == nil || value.Type() != fastjson.TypeNumber {
		return Unreported
	}
	n, err := value.Float64()
	if err != nil || n < 0 || n > math.MaxInt32 || n != math.Trunc(n) {
		return Unreported
	}
	return int(n)
}

// FirstCount returns the first Count that is reported.
func FirstCount(values ...*fastjson.Value) int {
	for _, value := range values {
		if n := Count(value); n != Unreported {
			return n
		}
	}
	return Unreported
}
