package analysis

import (
	"fmt"
	"math"
	"slices"

	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
)

// The sources of a FirstToken.
const (
	ByStepLogs   = "step_logs"
	ByHistograms = "histograms"
)

// FirstToken divides the mean TTFT of the steady window into parts that add up
// to it. A part that the source does not tell is nil, and within OtherS.
type FirstToken struct {
	Source string  `json:"source"`
	TTFTS  float64 `json:"ttft_s"`
	// BeforeEngineS is what the engine did not see: gateways, the network and,
	// by step logs or on the built-in simulator, the server's tokenizing.
	BeforeEngineS float64  `json:"before_engine_s"`
	QueueS        *float64 `json:"queue_s"`
	PrefillS      *float64 `json:"prefill_s"`
	// HandoverS is, in a disaggregated cluster, from the end of the prefill to the decode worker's token.
	HandoverS *float64 `json:"handover_s"`
	// OtherS is the rest of what a server's histogram counts: tokenizing, and the step under way.
	OtherS *float64 `json:"other_s"`
}

func (a *analyzer) breakDownFirstToken() {
	a.outside = &outsideTimes{usual: a.usualArrival()}
	byHistograms, why := a.firstTokenByHistograms()
	if byHistograms != nil {
		a.outside.fill(a)
	}
	a.FirstToken = a.firstTokenBySteps()
	if a.FirstToken == nil {
		a.FirstToken, a.FirstTokenUnknown = byHistograms, why
	}
}

// usualArrival returns how long a request takes to reach an engine's queue,
// by those that an engine noticed soonest.
func (a *analyzer) usualArrival() float64 {
	var times []float64
	for _, r := range a.Requests {
		if r.engine.index != None {
			times = append(times, float64(r.engine.queuedBy))
		}
	}
	return stats.Percentile(times, 0.1)
}

// outsideEngine returns how much of a request's TTFT passed outside the engines, or 0 if nothing tells.
func (a *analyzer) outsideEngine(r *Request) float64 {
	seconds := a.outside.of(r) + a.frontEnd(r)
	if logged := r.engine; logged.index != None {
		seconds = min(max(a.outside.usual, a.frontEnd(r), float64(logged.queuedAfter)), float64(logged.queuedBy))
	}
	return orZero(min(seconds, r.TTFT))
}

// frontEnd returns how long the built-in simulator took to get a request into its queue. Histograms
// count that as the server's time, and step logs tell only how long it usually is.
func (a *analyzer) frontEnd(r *Request) float64 {
	if config := a.simulatedEngine(); config != nil {
		return config.Cost.FrontEnd(int(r.Input)).Seconds()
	}
	return 0
}

func (a *analyzer) firstTokenBySteps() *FirstToken {
	var count, ttft, outside, queue, handover float64
	for _, r := range a.Requests {
		logged := r.engine
		if !r.Steady || !r.OK || math.IsNaN(r.TTFT) || logged.index == None {
			continue
		}
		scheduled, arrived := min(float64(logged.scheduled), r.TTFT), a.outsideEngine(r)
		count++
		ttft += r.TTFT
		outside += arrived
		queue += max(0, scheduled-arrived)
		if a.Disaggregated && logged.prefillDone > 0 {
			handover += max(0, r.TTFT-max(float64(logged.prefillDone), scheduled))
		}
	}
	if count == 0 || count < 0.9*float64(a.Facts.Windows.Steady.TTFT.Count) {
		return nil
	}
	f := &FirstToken{
		Source: ByStepLogs, TTFTS: ttft / count, BeforeEngineS: outside / count,
		QueueS: new(queue / count), PrefillS: new(max(0, ttft-outside-queue-handover) / count),
	}
	if handover > 0 {
		f.HandoverS = new(handover / count)
	}
	return f
}

// A mean is a sum and a count.
type mean struct{ sum, count float64 }

func (m *mean) add(sum, count float64) { m.sum, m.count = m.sum+sum, m.count+count }

func (m *mean) addGrowth(h histogram) { m.add(h.sum.growth, h.count.growth) }

func (m *mean) value() *float64 { return stats.Ratio(m.sum, m.count) }

// firstTokenByHistograms holds the client's first tokens of the steady window
// against the servers' own. Without an answer, it says why.
func (a *analyzer) firstTokenByHistograms() (*FirstToken, string) {
	var engine, queue, prefill, handover mean
	for _, server := range a.promptReaders() {
		engine.addGrowth(server.ttft)
		queue.addGrowth(server.queue)
		prefill.addGrowth(server.prefill)
	}
	for _, server := range a.decoders {
		handover.addGrowth(server.ttft)
	}
	var client, frontEnd, finished mean
	for _, r := range a.Requests {
		if a.steady().holds(r.FirstToken()) {
			client.add(r.TTFT, 1)
			frontEnd.add(a.frontEnd(r), 1)
		}
		if r.OK && a.steady().holds(r.Finish) && !math.IsNaN(r.TTFT) {
			finished.add(r.TTFT, 1)
		}
	}
	switch {
	case client.count == 0:
		return nil, "No first token came in the steady window."
	case engine.count == 0:
		return nil, "This needs the workers' histograms (--scrape) or step logs (--engine-logs)."
	case math.Abs(engine.count-client.count) > max(0.2*client.count, math.Sqrt(client.count)):
		return nil, fmt.Sprintf("The scraped workers made %s first tokens, and the run got %s: some workers are not scraped, or have other clients.",
			units.Number(math.Round(engine.count)), units.Count(int(client.count)))
	}

	f := &FirstToken{Source: ByHistograms, TTFTS: *client.value()}
	left := f.TTFTS
	take := func(seconds float64) float64 {
		seconds = min(max(seconds, 0), left)
		left -= seconds
		return seconds
	}
	f.BeforeEngineS = take(f.TTFTS-*engine.value()-stats.Or(handover.value(), 0)) + take(*frontEnd.value())
	if handover.count > 0 {
		f.HandoverS = new(take(*handover.value()))
	}
	if prefill.count > 0 {
		f.PrefillS = new(take(*prefill.value()))
	}
	if queue.count > 0 {
		// vLLM counts a queue time when its request finishes, so a growing queue shows late.
		growth := max(0, f.TTFTS-stats.Or(finished.value(), 0))
		f.QueueS = new(take(*queue.value() + min(growth, *queue.value())))
	}
	f.OtherS = &left
	return f, ""
}

// outsideTimes estimates what first tokens lost outside the engines.
type outsideTimes struct {
	// usual is by step logs.
	usual float64
	// client and engine are the TTFTs that each saw, in buckets of width seconds.
	client, engine []mean
	width          float64
	quickest       float64 // of the client's TTFTs
	// reported are the times of the scrapes that counted first tokens, in order.
	reported []float64
}

func (o *outsideTimes) fill(a *analyzer) {
	const maxBuckets = 10_000
	length := a.Since(a.Facts.RunEndUnix)
	o.width = max(2, length/maxBuckets)
	o.client = make([]mean, int(max(length, 0)/o.width)+1)
	o.engine = slices.Clone(o.client)
	for _, server := range a.promptReaders() {
		for _, report := range server.firstTokenReports {
			o.reported = append(o.reported, report.at)
		}
	}
	slices.Sort(o.reported)
	var ttfts []float64
	for _, r := range a.Requests {
		if !math.IsNaN(r.TTFT) {
			o.client[o.bucket(r.FirstToken())].add(r.TTFT, 1)
			ttfts = append(ttfts, r.TTFT)
		}
	}
	o.quickest = stats.Percentile(ttfts, 0.05)
	for _, server := range a.promptReaders() {
		for _, report := range server.firstTokenReports {
			o.engine[o.bucket(report.at)].add(report.sum, report.count)
		}
	}
	// A decode worker's time adds to that of the same requests.
	for _, server := range a.decoders {
		for _, report := range server.firstTokenReports {
			o.engine[o.bucket(report.at)].add(report.sum, 0)
		}
	}
}

// bucket goes by the next scrape, so that the client and the engines count a
// first token in the same one, however far apart the scrapes are.
func (o *outsideTimes) bucket(at float64) int {
	if next, _ := slices.BinarySearch(o.reported, at); next < len(o.reported) {
		at = o.reported[next]
	}
	return int(min(max(orZero(at/o.width), 0), float64(len(o.client)-1)))
}

// of estimates a request's time outside from the mean TTFTs that the client and
// the engines saw around its first token.
func (o *outsideTimes) of(r *Request) float64 {
	if o.client == nil {
		return 0
	}
	var client, engine mean
	at := r.FirstToken()
	for i := max(0, o.bucket(at)-1); i < min(o.bucket(at)+2, len(o.client)); i++ {
		client.add(o.client[i].sum, o.client[i].count)
		engine.add(o.engine[i].sum, o.engine[i].count)
	}
	if client.count == 0 || engine.count == 0 {
		return 0
	}
	seen, inside := *client.value(), *engine.value()
	outside := max(0, seen-inside)
	// If the engines' whole time is less than what requests lost against the
	// quickest, the rest of that loss was outside, and so of this one's.
	if lost := seen - o.quickest; lost > inside && r.TTFT > seen {
		outside += (r.TTFT - seen) * (1 - inside/lost)
	}
	return outside
}
