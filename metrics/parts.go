package metrics

import (
	"slices"

	"github.com/turnload/turnload/internal/stats"
)

// A Class says what a request is for.
type Class string

// The classes.
const (
	ClassMain     Class = "main"
	ClassSubagent Class = "subagent"
	ClassSideCall Class = "side_call" // beside the conversation, as for a title
)

// A Part describes the requests of one class or one recorded model, by the rules of a Summary.
type Part struct {
	RequestCount        int      `json:"request_count"`
	SuccessCount        int      `json:"success_count"`
	ErrorCount          int      `json:"error_count"`
	RetryCount          int      `json:"retry_count,omitempty"`
	TotalInputTokens    int64    `json:"total_input_tokens"`
	TotalOutputTokens   int64    `json:"total_output_tokens"`
	PrefixCacheHitRatio *float64 `json:"prefix_cache_hit_ratio"`
	TTFT                Stats    `json:"ttft_stats_s"`
	TPOT                Stats    `json:"tpot_stats_s"`
	Latency             Stats    `json:"latency_stats_s"`
	SLOAttainment       *float64 `json:"slo_attainment"`
}

// A partKey is the finest part. All others are sums of those, so a request's times are kept once.
type partKey struct {
	class Class
	model string
}

func partOf(r *Record) partKey {
	switch {
	case r.Class != "":
		return partKey{r.Class, r.RecordedModel}
	case r.ParentSessionID != nil:
		return partKey{ClassSubagent, r.RecordedModel}
	}
	return partKey{ClassMain, r.RecordedModel}
}

type partTally struct {
	requests, successes, errors, retries, good int
	input, output, cached                      int64
	ttft, tpot, latency                        []float64
	// The successes whose cached tokens are unknown, if the server has sent a 0 and if not.
	unknownWithZero, unknownWithoutZero prompts
}

type prompts struct {
	count  int
	tokens int64
}

func (p *prompts) add(count int, tokens int64) { p.count, p.tokens = p.count+count, p.tokens+tokens }

func (p *partTally) addSuccess(r *Record, metSLO bool) {
	input := int64(r.InputTokens())
	p.successes, p.input, p.output = p.successes+1, p.input+input, p.output+int64(r.OutputTokens())
	p.ttft, p.tpot, p.latency = appendKnown(p.ttft, r.TurnTTFTS()), appendKnown(p.tpot, r.TPOTS), appendKnown(p.latency, r.TurnLatencyS())
	if metSLO {
		p.good++
	}
	if !r.CachedKnown(false) {
		p.unknownWithoutZero.add(1, input)
	}
	if r.CachedTokens == nil {
		p.unknownWithZero.add(1, input)
	} else {
		p.cached += int64(*r.CachedTokens)
	}
}

// sum returns the parts as one.
func sum(parts []*partTally) *partTally {
	if len(parts) == 1 {
		return parts[0]
	}
	all := new(partTally)
	var ttft, tpot, latency [][]float64
	for _, p := range parts {
		all.requests, all.successes, all.errors, all.good = all.requests+p.requests, all.successes+p.successes, all.errors+p.errors, all.good+p.good
		all.retries += p.retries
		all.input, all.output, all.cached = all.input+p.input, all.output+p.output, all.cached+p.cached
		all.unknownWithZero.add(p.unknownWithZero.count, p.unknownWithZero.tokens)
		all.unknownWithoutZero.add(p.unknownWithoutZero.count, p.unknownWithoutZero.tokens)
		ttft, tpot, latency = append(ttft, p.ttft), append(tpot, p.tpot), append(latency, p.latency)
	}
	all.ttft, all.tpot, all.latency = slices.Concat(ttft...), slices.Concat(tpot...), slices.Concat(latency...)
	return all
}

func (t *Tally) unknownCached(p *partTally) prompts {
	if t.zeroReported {
		return p.unknownWithZero
	}
	return p.unknownWithoutZero
}

func (t *Tally) describePart(w *windowTally, p *partTally) Part {
	part := Part{
		RequestCount: p.requests, SuccessCount: p.successes, ErrorCount: p.errors, RetryCount: p.retries,
		TotalInputTokens: p.input, TotalOutputTokens: p.output,
		TTFT: Describe(p.ttft), TPOT: Describe(p.tpot), Latency: Describe(p.latency),
	}
	if t.cacheReported && !w.cachedAbovePrompt {
		part.PrefixCacheHitRatio = stats.Ratio(p.cached, p.input-t.unknownCached(p).tokens)
	}
	if t.SLO != (SLO{}) {
		part.SLOAttainment = stats.Ratio(p.good, p.requests-p.retries)
	}
	return part
}

// describeBy describes a window's requests by a name that they have. Those whose name is "" are left out.
func describeBy[Name ~string](t *Tally, w *windowTally, nameOf func(partKey) Name) map[Name]Part {
	named := make(map[Name][]*partTally)
	for key, p := range w.parts {
		if name := nameOf(key); name != "" {
			named[name] = append(named[name], p)
		}
	}
	described := make(map[Name]Part, len(named))
	for name, parts := range named {
		described[name] = t.describePart(w, sum(parts))
	}
	return described
}
