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
	// SeparateCache is the cache reads and writes that Anthropic's Messages reports
	// apart from input_tokens. Prompt includes them.
	SeparateCache int
}

// NoUsage returns a Usage in which nothing is reported.
func NoUsage() Usage { return Usage{Prompt: Unreported, Completion: Unreported, Cached: Unreported} }

// NewUsage returns the counts that a server reported. No prompt is empty, so a prompt count of 0
// means that the server did not count, and its zeros become Unreported.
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
	later = u.reconcile(later)
	if later.Prompt != Unreported {
		u.Prompt, u.SeparateCache = later.Prompt, later.SeparateCache
	}
	if later.Cached != Unreported {
		u.Cached = later.Cached
	}
	u.Completion = max(u.Completion, later.Completion)
	u.Reasoning = max(u.Reasoning, later.Reasoning)
}

// reconcile completes a later Messages report from the earlier one. Gateways spread the parts
// of the prompt's count over several events, and some add them up.
func (u *Usage) reconcile(later Usage) Usage {
	uncached, laterInput := u.Prompt-u.SeparateCache, later.Prompt-later.SeparateCache
	switch {
	case u.Prompt == Unreported:
	case later.SeparateCache == 0:
		if u.SeparateCache > 0 && laterInput == uncached { // the input count again, without the cache's
			later.Prompt, later.Cached = Unreported, Unreported
		}
	case later.Prompt == Unreported: // the cache's counts alone
		later.Prompt = uncached + later.SeparateCache
	case laterInput == uncached+later.SeparateCache: // an input count that already includes them
		later.Prompt = laterInput
	}
	return later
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
