package warning

import (
	"fmt"
	"strings"

	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/internal/wire"
)

// blamesServer reports that too many streams came in bunches for chance, and
// that neither a late client nor a late simulator explains them.
func (f *facts) blamesServer(streams int) bool {
	return 4*streams > f.Answers.Streams && f.clientLimited() == "" && f.simLimited() == ""
}

func (f *facts) streamBuffered() string {
	a := &f.Answers
	if !f.blamesServer(a.Buffered) {
		return ""
	}
	advice := "Something buffers the stream: turn off buffering and compression in any gateway (nginx: proxy_buffering off)."
	if f.analysis.Simulated {
		advice = "Either a gateway buffers the stream, or the simulator's --time-scale is too small to time."
	}
	return fmt.Sprintf("In %s of %s replies all tokens came at once, so their TPOT and ITL are unknown and their TTFT is that of the last token. %s",
		units.Count(a.Buffered), units.Count(a.Streams), advice)
}

func (f *facts) streamBunched() string {
	a := &f.Answers
	if !f.blamesServer(a.Bunched) {
		return ""
	}
	return fmt.Sprintf("In %s of %s replies the first tokens came in a bunch, so their TTFT is about %s above the engine's; TPOT leaves those tokens out. "+
		"A gateway's buffer, a router that waits for a delayed ACK, a parser or a slow detokenizer holds them back; turnload probe detects the first two.",
		units.Count(a.Bunched), units.Count(a.Streams), units.Seconds(a.BunchDelayS/float64(a.Bunched)))
}

func (f *facts) reasoningHidden() string {
	a := &f.Answers
	if a.WithHidden == 0 {
		return ""
	}
	return fmt.Sprintf("For %s the server counted reasoning that it did not stream, %s tokens on average. Their TTFT includes it, and their TPOT is that of the tokens that came.",
		requests(a.WithHidden), units.Count(a.HiddenTokens/a.WithHidden))
}

func (f *facts) usageCorrected() string {
	switch a := &f.Answers; {
	case a.CachedAbovePrompt > 0:
		return fmt.Sprintf("For %s the server called more tokens cached than the prompt had, so those counts are left out. Use --scrape for a hit ratio.", requests(a.CachedAbovePrompt))
	case a.ExcludesCached > 0:
		return fmt.Sprintf("For %s the server's count of the prompt left out the cached tokens, as the length that was sent shows. The figures use the sum of both.", requests(a.ExcludesCached))
	}
	return ""
}

func (f *facts) toolsIgnored() string {
	if f.Run.Tools == 0 || f.Successes() == 0 || f.Answers.WithTools > 0 {
		return ""
	}
	return "The server counts no tokens for the tools, so its chat template or a gateway leaves them out. Prompts still have their planned length, but do not share the tools as a prefix."
}

func (f *facts) workerUnnamed() string {
	header := f.Run.WorkerHeader
	if header == "" || f.Successes() == 0 || f.Answers.NamedWorker > 0 {
		return ""
	}
	return fmt.Sprintf("No answer had the header %s, so no worker is named. Check --worker-header against the router's answers.", header)
}

func (f *facts) lengthsDiffer() string {
	a := &f.Answers
	var sentences []string
	miss := 100 * stats.Or(f.Windows.Steady.InputLengthError, 0)
	switch {
	case a.CutPrompts > 0:
		sentences = append(sentences, fmt.Sprintf("The server counted %s as far shorter than planned, and none as over %s tokens. If it cuts long prompts, as Ollama and SGLang's --allow-auto-truncate do, give --max-context.",
			units.Counted(a.CutPrompts, "prompt"), units.Count(a.LongestPrompt)))
	case miss > 5 && a.BelowTools > 0:
		sentences = append(sentences, fmt.Sprintf("By the server's count, prompts were %.1f%% off their planned length on average, and %s could not hold the tools. Use fewer --tools, or less --shrink.", miss, units.Count(a.BelowTools)))
	case miss > 5:
		sentences = append(sentences, fmt.Sprintf("By the server's count, prompts were %.1f%% off their planned length on average. Short chat turns cannot hold the template's own tokens: use less --shrink, or --api completions.", miss))
	}
	if a.ShortReplies > 0 {
		sentences = append(sentences, fmt.Sprintf("These requests cannot force a reply's length, so %s got a shorter reply than the trace has, and the run got %s of its planned output. Later prompts keep their length. Compare tokens a second, not latencies.",
			requests(a.ShortReplies), units.Percent(float64(a.Output)/float64(a.PlannedOutput))))
	}
	if settings := &f.Run.Settings; a.ShortReplies > 0 && settings.Dialect == string(wire.OpenAI) && settings.API != "messages" {
		sentences = append(sentences, "If this is a gateway in front of vLLM or SGLang, --server vllm forces the length.")
	}
	return strings.Join(sentences, " ")
}
