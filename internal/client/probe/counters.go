package probe

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/turnload/turnload/internal/client/scrape"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/wire"
)

// The series of vLLM that the checks read.
const (
	cacheHits        = "vllm:prefix_cache_hits_total"
	cacheQueries     = "vllm:prefix_cache_queries_total"
	transferredBytes = "vllm:nixl_bytes_transferred_sum"
	storeOperations  = "vllm:mooncake_store_operation_total"
	storeFailedKeys  = "vllm:mooncake_store_operation_failed_keys_total"
)

const (
	// settleTime lets a server count a request that it has just answered.
	settleTime = 100 * time.Millisecond
	// maxRepeats requests reach some worker twice, with up to 32 workers in round robin.
	maxRepeats = 33
)

// counters are the targets' series at one moment.
type counters struct {
	targets []scrape.Target
	series  []scrape.Series // by target
	err     error
}

func (p *prober) readCounters(ctx context.Context) counters {
	c := counters{targets: p.targets}
	if len(p.targets) > 0 {
		time.Sleep(settleTime)
	}
	for _, target := range p.targets {
		series, err := scrape.Fetch(ctx, target)
		if err != nil {
			return counters{err: fmt.Errorf("%s: %w", target, err)}
		}
		c.series = append(c.series, series)
	}
	return c
}

// growth returns by how much a counter has grown, and whether it exists. One
// with labels appears only when it is first counted.
func growth(before, after scrape.Series, name string, labels ...scrape.Label) (float64, bool) {
	then, _ := before.Sum(name, labels...)
	now, found := after.Sum(name, labels...)
	return now - then, found
}

// since sums a counter's growth over all targets.
func (c counters) since(before counters, name string, labels ...scrape.Label) (total float64, found bool) {
	for i := range min(len(before.series), len(c.series)) {
		if n, ok := growth(before.series[i], c.series[i], name, labels...); ok {
			total, found = total+n, true
		}
	}
	return total, found
}

// wasAlone reports whether so many prefix cache queries can have come from e alone, with no other request.
func wasAlone(queries float64, e exchange) bool {
	return queries <= 1.5*float64(max(e.length, e.Usage.Prompt))
}

// prefillHits returns how many tokens of e the prefill or colocated workers found cached, or wire.Unreported.
func prefillHits(before, after counters, e exchange) int {
	var queries, hits float64
	for i := range min(len(before.series), len(after.series)) {
		if after.targets[i].Role != schema.Decode {
			then, now := before.series[i].Figures(), after.series[i].Figures()
			queries += stats.Or(now.Queries, 0) - stats.Or(then.Queries, 0)
			hits += stats.Or(now.Hits, 0) - stats.Or(then.Hits, 0)
		}
	}
	if queries <= 0 || !wasAlone(queries, e) {
		return wire.Unreported
	}
	return int(hits)
}

// A visit is what one request did to a decode worker's counters.
type visit struct{ hits, queries, bytes float64 }

// checkDecodeReuse repeats a prompt until some decode worker has had it twice.
func (p *prober) checkDecodeReuse(ctx context.Context, length int) Finding {
	before := p.readCounters(ctx)
	if before.err == nil && !before.hasDecodeWorker() {
		return Unknown.because("Not tried: no --scrape decode=URL names a vLLM decode worker.")
	}
	text := p.freshPrompt(length)
	firstVisits := make(map[int]visit)
	for range maxRepeats {
		e, after := p.send(ctx, text, 2), p.readCounters(ctx)
		if err := cmp.Or(before.err, after.err); err != nil {
			return Unknown.because("Cannot scrape %v", err)
		}
		if !e.answered() {
			return Unknown.because("A prompt of %d tokens failed: %s", length, e.Message)
		}
		for i, target := range p.targets {
			var v visit
			v.hits, _ = growth(before.series[i], after.series[i], cacheHits)
			v.queries, _ = growth(before.series[i], after.series[i], cacheQueries)
			v.bytes, _ = growth(before.series[i], after.series[i], transferredBytes)
			if v.bytes <= 0 && (v.queries <= 0 || target.Role != schema.Decode) || target.Role == schema.Prefill {
				continue
			}
			if !wasAlone(v.queries, e) {
				return Unknown.because("%s is serving other requests, which hide ours. Probe it while it is idle.", target.Endpoint)
			}
			if first, visited := firstVisits[i]; visited {
				return compareVisits(target, length, first, v)
			}
			firstVisits[i] = v
		}
		before = after
	}
	return Unknown.because("Of %d requests, no two reached one of the scraped decode workers.", maxRepeats)
}

// hasDecodeWorker also counts a target without a role, if it has received KV transfers.
func (c counters) hasDecodeWorker() bool {
	for i, target := range c.targets {
		_, isVLLM := c.series[i].Sum(cacheHits)
		received, _ := c.series[i].Sum(transferredBytes)
		if isVLLM && (target.Role == schema.Decode || target.Role == "" && received > 0) {
			return true
		}
	}
	return false
}

func compareVisits(target scrape.Target, length int, first, second visit) Finding {
	seen := fmt.Sprintf("For a repeated prompt of %d tokens, %s of %s grew by %.0f", length, cacheHits, target.Endpoint, second.hits)
	if first.bytes > 0 {
		seen += fmt.Sprintf(", and %s by %s after %s the first time", transferredBytes,
			humanize.IBytes(uint64(max(0, second.bytes))), humanize.IBytes(uint64(first.bytes)))
	}
	if second.hits > first.hits {
		return Pass.because("%s.", seen)
	}
	return Fail.because("%s. The decode worker reuses nothing and has every prompt transferred whole. Turn on its prefix caching; "+
		"with a hybrid model, it drops its attention hit for want of a recurrent state (joint-hit): use the NIXL connector of a vLLM with PR 44243.", seen)
}

func checkStoreLoads(before, after counters) Finding {
	if err := cmp.Or(before.err, after.err); err != nil {
		return Unknown.because("Cannot scrape %v", err)
	}
	// Writes fail for other reasons, such as a full store, and cost only later hits.
	load := scrape.Label{Name: "operation", Value: "load_get"}
	failed, _ := after.since(before, storeFailedKeys, load)
	loads, _ := after.since(before, storeOperations, load)
	_, countsFailures := after.since(before, storeFailedKeys)
	_, countsOperations := after.since(before, storeOperations)
	switch {
	case failed > 0:
		return Fail.because("%s grew by %.0f: the store was asked for objects that it does not have, so warm requests fail or are "+
			"computed again. A hit may end where not every cache group has an object (unaligned-hit): use a vLLM with PR 50359.", storeFailedKeys, failed)
	case !countsFailures && !countsOperations:
		return Unknown.because("Not tried: no scraped worker has a Mooncake store.")
	case loads <= 0:
		return Unknown.because("No load failed, but none was made. To test the store, probe workers that run without prefix caching.")
	}
	return Pass.because("%s did not grow in %.0f loads.", storeFailedKeys, loads)
}
