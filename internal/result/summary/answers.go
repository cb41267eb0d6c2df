package summary

import (
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/metrics"
)

// Answers counts the successes of all windows.
type Answers struct {
	NamedWorker, WithTools int
	// Streams have enough tokens to show how they are delivered. Of those, some
	// came all at once, and some began with a bunch that cost them BunchDelayS in all.
	Streams, Buffered, Bunched        int
	BunchDelayS                       float64
	WithHidden, HiddenTokens          int
	ExcludesCached, CachedAbovePrompt int

	Timing Timing

	ShortReplies, Output, PlannedOutput int
	Input, PlannedInput                 int
	// CutPrompts were counted as far shorter than planned, and LongestPrompt is the highest count of any.
	CutPrompts, LongestPrompt int
	BelowTools                int // prompts that were planned no longer than the tools
}

func (a *Answers) add(r *metrics.Record) {
	if r.Window == metrics.Steady {
		a.Timing.add(r)
	}
	countIf(&a.NamedWorker, r.RoutedInstance != nil)
	countIf(&a.WithTools, r.ToolTokens > 0)
	countIf(&a.BelowTools, r.ToolTokens > 0 && r.ToolTokens >= r.InputLength)
	countIf(&a.ExcludesCached, r.UsageFault == metrics.UsageExcludesCached)
	countIf(&a.CachedAbovePrompt, r.UsageFault == metrics.UsageCachedAbovePrompt)
	countIf(&a.WithHidden, r.HiddenTokens > 0)
	a.HiddenTokens += r.HiddenTokens
	countIf(&a.ShortReplies, r.OutputTokens() < r.RequestedOutputTokens)
	a.Output += r.OutputTokens()
	a.PlannedOutput += r.RequestedOutputTokens
	countIf(&a.CutPrompts, r.InputLength-r.InputTokens() > max(64, r.InputLength/5))
	a.Input += r.InputTokens()
	a.PlannedInput += r.InputLength
	a.LongestPrompt = max(a.LongestPrompt, r.InputTokens())

	const fewestTokens = 4
	if r.TTFTS == nil || r.OutputTokens()-r.HiddenTokens < fewestTokens {
		return
	}
	a.Streams++
	countIf(&a.Buffered, r.Buffered())
	early := r.EarlyTokens - r.HiddenTokens
	if delay := float64(early) * stats.Or(r.TPOTS, 0); early >= 2 && delay > max(0.010, *r.TTFTS/10) {
		a.Bunched++
		a.BunchDelayS += delay
	}
}

// Timing counts the steady successes in which a late client would show.
type Timing struct{ KernelTimed, SlowToSend, LateFirstToken, Merged int }

func (t *Timing) add(r *metrics.Record) {
	countIf(&t.KernelTimed, r.KernelTimed)
	countIf(&t.SlowToSend, stats.Or(r.ConnectS, 0)+stats.Or(r.UploadS, 0) > max(0.010, stats.Or(r.TTFTS, 0)/10))
	countIf(&t.Merged, r.MergedReads > 0)
	countIf(&t.LateFirstToken, r.MergedReads > 0 && (r.EarlyTokens > r.HiddenTokens || r.OutputTokens() == 1))
}
