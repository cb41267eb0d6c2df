package summary

import (
	"fmt"
	"strings"

	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/metrics"
)

// The codes of the warnings about how the server answered.
const (
	StreamBuffered  = "stream_buffered"
	StreamBunched   = "stream_bunched"
	ReasoningHidden = "reasoning_hidden"
	UsageCorrected  = "usage_corrected"
	ToolsIgnored    = "tools_ignored"
	WorkerUnnamed   = "worker_unnamed"
)

// answerEvidence covers the successes of all windows.
type answerEvidence struct {
	count, namedWorker, withTools int
	// streams have enough tokens to show how they are delivered. Of those, some
	// came all at once, and some began with a bunch that cost them bunchDelayS in all.
	streams, buffered, bunched        int
	bunchDelayS                       float64
	withHidden, hiddenTokens          int
	excludesCached, cachedAbovePrompt int

	timing timingEvidence

	shortReplies, output, plannedOutput int
	input, plannedInput                 int
	// cutPrompts were counted as far shorter than planned, and longestPrompt is the highest count of any.
	cutPrompts, longestPrompt int
	belowTools                int // prompts that were planned no longer than the tools
}

func (a *answerEvidence) add(r *metrics.Record) {
	count := func(counter *int, applies bool) {
		if applies {
			*counter++
		}
	}
	a.count++
	if r.Window == metrics.Steady {
		a.timing.add(r)
	}
	count(&a.namedWorker, r.RoutedInstance != nil)
	count(&a.withTools, r.ToolTokens > 0)
	count(&a.belowTools, r.ToolTokens > 0 && r.ToolTokens >= r.InputLength)
	count(&a.excludesCached, r.UsageFault == metrics.UsageExcludesCached)
	count(&a.cachedAbovePrompt, r.UsageFault == metrics.UsageCachedAbovePrompt)
	count(&a.withHidden, r.HiddenTokens > 0)
	a.hiddenTokens += r.HiddenTokens
	count(&a.shortReplies, r.OutputTokens() < r.RequestedOutputTokens)
	a.output += r.OutputTokens()
	a.plannedOutput += r.RequestedOutputTokens
	count(&a.cutPrompts, r.InputLength-r.InputTokens() > max(64, r.InputLength/5))
	a.input += r.InputTokens()
	a.plannedInput += r.InputLength
	a.longestPrompt = max(a.longestPrompt, r.InputTokens())

	const fewestTokens = 4
	if r.TTFTS == nil || r.OutputTokens()-r.HiddenTokens < fewestTokens {
		return
	}
	a.streams++
	count(&a.buffered, r.Buffered())
	early := r.EarlyTokens - r.HiddenTokens
	if delay := float64(early) * stats.Or(r.TPOTS, 0); early >= 2 && delay > max(0.010, *r.TTFTS/10) {
		a.bunched++
		a.bunchDelayS += delay
	}
}

// blamesServer reports that so many streams are more than chance bunches, and
// that neither a late client nor a late simulator explains them.
func (e *evidence) blamesServer(streams int, s *Summary) bool {
	return 4*streams > e.answers.streams && e.clientLimited(s) == "" && e.simLimited(s) == ""
}

func (e *evidence) streamBuffered(s *Summary) string {
	a := &e.answers
	if !e.blamesServer(a.buffered, s) {
		return ""
	}
	advice := "Something buffers the stream: turn off buffering and compression in any gateway (nginx: proxy_buffering off)."
	if e.run.Simulated {
		advice = "Either a gateway buffers the stream, or the simulator's --time-scale is too small to time."
	}
	return fmt.Sprintf("In %d of %d replies all tokens came at once, so their TPOT and ITL are unknown and their TTFT is that of the last token. %s",
		a.buffered, a.streams, advice)
}

func (e *evidence) streamBunched(s *Summary) string {
	a := &e.answers
	if !e.blamesServer(a.bunched, s) {
		return ""
	}
	return fmt.Sprintf("In %d of %d replies the first tokens came in a bunch, so their TTFT is about %s above the engine's; TPOT leaves those tokens out. "+
		"A gateway's buffer, a router that waits for a delayed ACK, a parser or a slow detokenizer holds them back; turnload probe tells the first two.",
		a.bunched, a.streams, units.Seconds(a.bunchDelayS/float64(a.bunched)))
}

func (e *evidence) reasoningHidden(*Summary) string {
	a := &e.answers
	if a.withHidden == 0 {
		return ""
	}
	return fmt.Sprintf("For %s the server counted reasoning that it did not stream, %d tokens on average. Their TTFT includes it, and their TPOT is that of the tokens that came.",
		requests(a.withHidden), a.hiddenTokens/a.withHidden)
}

func (e *evidence) usageCorrected(*Summary) string {
	switch a := &e.answers; {
	case a.cachedAbovePrompt > 0:
		return fmt.Sprintf("For %s the server called more tokens cached than the prompt had, so those counts are left out. Use --scrape for a hit ratio.", requests(a.cachedAbovePrompt))
	case a.excludesCached > 0:
		return fmt.Sprintf("For %s the server's count of the prompt left out the cached tokens, as the length that was sent shows. The figures have their sum.", requests(a.excludesCached))
	}
	return ""
}

func (e *evidence) toolsIgnored(*Summary) string {
	if e.run.Settings.Tools == 0 || e.answers.count == 0 || e.answers.withTools > 0 {
		return ""
	}
	return "The server counts no tokens for the tools, so its chat template or a gateway leaves them out. Prompts have their length all the same, but do not share the tools as a prefix."
}

func (e *evidence) workerUnnamed(*Summary) string {
	header := e.run.Settings.WorkerHeader
	if header == "" || e.answers.count == 0 || e.answers.namedWorker > 0 {
		return ""
	}
	return fmt.Sprintf("No answer had the header %s, so no worker is named. Check --worker-header against the router's answers.", header)
}

func (e *evidence) lengthsDiffer(s *Summary) string {
	a := &e.answers
	var sentences []string
	miss := 100 * stats.Or(s.Windows.Steady.InputLengthError, 0)
	switch {
	case a.cutPrompts > 0:
		sentences = append(sentences, fmt.Sprintf("The server counted %s as far shorter than planned, and none as over %d tokens. If it cuts long prompts, as Ollama and SGLang's --allow-auto-truncate do, give --max-context.",
			units.Counted(a.cutPrompts, "prompt"), a.longestPrompt))
	case miss > 5 && a.belowTools > 0:
		sentences = append(sentences, fmt.Sprintf("By the server's count, prompts were %.1f%% off their planned length on average, and %d could not hold the tools. Use fewer --tools, or less --shrink.", miss, a.belowTools))
	case miss > 5:
		sentences = append(sentences, fmt.Sprintf("By the server's count, prompts were %.1f%% off their planned length on average. Short chat turns cannot hold the template's own tokens: use less --shrink, or --api completions.", miss))
	}
	if a.shortReplies > 0 {
		sentences = append(sentences, fmt.Sprintf("These requests cannot force a reply's length, so %s got a shorter reply than the trace has, and the run got %s of its planned output. Later prompts keep their length. Compare tokens a second, not latencies.",
			requests(a.shortReplies), units.Percent(float64(a.output)/float64(a.plannedOutput))))
	}
	if settings := &e.run.Settings; a.shortReplies > 0 && settings.Server == string(wire.OpenAI) && settings.API != "messages" {
		sentences = append(sentences, "If this is a gateway in front of vLLM or SGLang, --server vllm forces the length.")
	}
	return strings.Join(sentences, " ")
}
