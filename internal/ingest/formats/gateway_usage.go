package formats

import (
	"strconv"

	"github.com/valyala/fastjson"

	"github.com/turnload/turnload/internal/ingest/traffic"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/workload"
)

// A loggedUsage holds a request's counts as a gateway or a tracer logged them. Each may be wire.Unreported.
type loggedUsage struct {
	input, output, total  int
	cacheRead, cacheWrite int
	reasoning             int
	// inputIsWhole is set if input is known to include what was read from the cache and written to it.
	inputIsWhole bool
}

// loggedCount returns a count of tokens, which an export may have quoted, or wire.Unreported.
func loggedCount(value *fastjson.Value) int {
	if quoted, err := strconv.ParseUint(string(value.GetStringBytes()), 10, 31); err == nil {
		return min(int(quoted), workload.MaxTokens)
	}
	return min(wire.Count(value), workload.MaxTokens)
}

// apiUsage reads the usage objects of any API. Each count comes from the first that has it.
func apiUsage(objects ...*fastjson.Value) loggedUsage {
	first := func(paths ...[]string) int {
		for _, object := range objects {
			for _, path := range paths {
				if count := loggedCount(object.Get(path...)); count != wire.Unreported {
					return count
				}
			}
		}
		return wire.Unreported
	}
	type path = []string
	return loggedUsage{
		input:  first(path{"prompt_tokens"}, path{"input_tokens"}),
		output: first(path{"completion_tokens"}, path{"output_tokens"}),
		total:  first(path{"total_tokens"}),
		cacheRead: first(path{"prompt_tokens_details", "cached_tokens"}, path{"input_tokens_details", "cached_tokens"},
			path{"cache_read_input_tokens"}, path{"prompt_cache_hit_tokens"}),
		cacheWrite: first(path{"cache_creation_input_tokens"}, path{"prompt_tokens_details", "cache_write_tokens"},
			path{"prompt_tokens_details", "cache_creation_tokens"}),
		reasoning: first(path{"completion_tokens_details", "reasoning_tokens"}, path{"output_tokens_details", "reasoning_tokens"}),
	}
}

// addCacheToInput makes input the whole prompt, where it is known to be only the uncached part.
func (u *loggedUsage) addCacheToInput() {
	if u.input != wire.Unreported {
		u.input, u.inputIsWhole = min(u.input+max(0, u.cacheRead)+max(0, u.cacheWrite), workload.MaxTokens), true
	}
}

// reconcile adds to input and output the parts that only the total includes,
// and takes a 0 for a count that is missing, since no prompt is empty.
func (u *loggedUsage) reconcile() {
	if u.input == 0 && max(u.cacheRead, u.cacheWrite) <= 0 {
		u.input, u.cacheRead = wire.Unreported, wire.Unreported
		if u.output == 0 {
			u.output = wire.Unreported
		}
	}
	if u.input == wire.Unreported || u.output == wire.Unreported {
		return
	}
	switch surplus := u.total - u.input - u.output; {
	case surplus <= 0:
	case surplus == max(0, u.cacheRead)+max(0, u.cacheWrite) && !u.inputIsWhole:
		u.addCacheToInput()
	case surplus == u.reasoning:
		u.output += u.reasoning
	}
}

// cacheCounts finds the prompt lengths that leave out cached tokens. Loggers use
// the same names whether or not they do, and a row proves it only if its cached tokens
// exceed its prompt. So what most rows of a source show is taken to hold for all of them.
type cacheCounts map[traffic.Name][]cacheCount

type cacheCount struct {
	call          *traffic.Call
	read, written int
}

// set gives a call its counts. A source is one logger's rows of one model.
func (bySource cacheCounts) set(c *traffic.Call, u loggedUsage, source traffic.Name) {
	c.Input, c.Output, c.Cached = u.input, u.output, u.cacheRead
	if !u.inputIsWhole && u.input != wire.Unreported && max(u.cacheRead, u.cacheWrite) > 0 {
		bySource[source] = append(bySource[source], cacheCount{c, max(0, u.cacheRead), max(0, u.cacheWrite)})
	}
}

// settle makes every Input a whole prompt, and returns the calls that it changes.
// Some loggers include the reads but not the writes.
func (bySource cacheCounts) settle() (corrected []*traffic.Call) {
	for _, counts := range bySource {
		// Each row votes: +1 if it shows that the tokens were left out, and -1 if they may be included.
		readsLeftOut, writesLeftOut := 0, 0
		for _, n := range counts {
			readsLeftOut += vote(n.read, n.call.Input)
			writesLeftOut += vote(n.written, n.call.Input-n.read)
		}
		for _, n := range counts {
			logged := n.call.Input
			switch {
			case readsLeftOut > 0 || n.read > logged:
				n.call.Input = min(logged+n.read+n.written, workload.MaxTokens)
			case writesLeftOut > 0 || n.read+n.written > logged:
				n.call.Input = min(logged+n.written, workload.MaxTokens)
			}
			if n.call.Input != logged {
				corrected = append(corrected, n.call)
			}
		}
	}
	return corrected
}

func vote(tokens, room int) int {
	switch {
	case tokens == 0:
		return 0
	case tokens > room:
		return 1
	}
	return -1
}
