// Package warning says which figures of a run may mislead, and what to change.
// Each warning is a function of the summary's facts and the analysis alone.
package warning

import (
	"fmt"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/summary"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
)

// The codes of the warnings.
const (
	ClientLimited         = "client_limited"
	SimLimited            = "sim_limited"
	BeyondProfile         = "beyond_profile"
	ProfileInexact        = "profile_inexact"
	WarmupTooShort        = "warmup_too_short"
	NotSteady             = "not_steady"
	OffPace               = "off_pace"
	SteadyRequestsCut     = "steady_requests_cut"
	CachedTokensMissing   = "cached_tokens_missing"
	CachedAboveExpected   = "cached_above_expected"
	TurnsSkipped          = "turns_skipped"
	RepliesNotFed         = "replies_not_fed"
	FewSamples            = "few_samples"
	RequestsFailed        = "requests_failed"
	LengthsDiffer         = "lengths_differ"
	PrimingFailed         = "priming_failed"
	ServerNotIdle         = "server_not_idle"
	ConcurrencyNotReached = "concurrency_not_reached"
	ProxyBlocksCoarse     = "proxy_blocks_coarse"
	StartedLate           = "started_late"
	ShardsIncomplete      = "shards_incomplete"
	RecordsUnreadable     = "records_unreadable"
	StoppedEarly          = "stopped_early"
	WorkerDown            = "worker_down"
	ScrapeRelayed         = "scrape_relayed"
	ScrapeFailed          = "scrape_failed"
	StreamBuffered        = "stream_buffered"
	StreamBunched         = "stream_bunched"
	ReasoningHidden       = "reasoning_hidden"
	UsageCorrected        = "usage_corrected"
	ToolsIgnored          = "tools_ignored"
	WorkerUnnamed         = "worker_unnamed"
)

// facts are all that a rule may look at.
type facts struct {
	*summary.Facts
	analysis *analysis.Analysis
}

// A rule returns its warning's message, or "".
type rule struct {
	code  string
	check func(*facts) string
}

// rules come in the order in which they are shown: those first that explain the others.
func rules() []rule {
	return []rule{
		{WorkerDown, (*facts).workerDown},
		{StoppedEarly, (*facts).stoppedEarly},
		{RecordsUnreadable, (*facts).recordsUnreadable},
		{RequestsFailed, (*facts).requestsFailed},
		{ClientLimited, (*facts).clientLimited},
		{SimLimited, (*facts).simLimited},
		{BeyondProfile, (*facts).beyondProfile},
		{ProfileInexact, (*facts).profileInexact},
		{NotSteady, (*facts).notSteady},
		{OffPace, (*facts).offPace},
		{WarmupTooShort, (*facts).warmupTooShort},
		{SteadyRequestsCut, (*facts).steadyRequestsCut},
		{CachedTokensMissing, (*facts).cachedTokensMissing},
		{CachedAboveExpected, (*facts).cachedAboveExpected},
		{TurnsSkipped, (*facts).turnsSkipped},
		{RepliesNotFed, (*facts).repliesNotFed},
		{LengthsDiffer, (*facts).lengthsDiffer},
		{StreamBuffered, (*facts).streamBuffered},
		{StreamBunched, (*facts).streamBunched},
		{ReasoningHidden, (*facts).reasoningHidden},
		{UsageCorrected, (*facts).usageCorrected},
		{ToolsIgnored, (*facts).toolsIgnored},
		{WorkerUnnamed, (*facts).workerUnnamed},
		{FewSamples, (*facts).fewSamples},
	}
}

// Codes returns the code of every warning.
func Codes() (codes []string) {
	for _, rule := range rules() {
		codes = append(codes, rule.code)
	}
	// The last are noted in run.json, while a run is made or merged.
	return append(codes, ScrapeRelayed, ScrapeFailed, PrimingFailed, ServerNotIdle, ConcurrencyNotReached, ProxyBlocksCoarse, StartedLate, ShardsIncomplete)
}

// List returns the warnings of a run.
func List(summarized *summary.Facts, analyzed *analysis.Analysis) []folder.Warning {
	f, warnings := &facts{summarized, analyzed}, []folder.Warning{}
	applying := rules()
	if f.Run.IsRealTraffic() {
		applying = trafficRules()
	}
	for _, rule := range applying {
		if message := rule.check(f); message != "" {
			warnings = append(warnings, folder.Warning{Code: rule.code, Message: message})
		}
	}
	for _, scrape := range analyzed.Scraped.Unused {
		warnings = append(warnings, unusedScrape(scrape))
	}
	return append(warnings, f.Run.Warnings...)
}

// Has reports whether one of the warnings has a code.
func Has(warnings []folder.Warning, code string) bool {
	return slices.ContainsFunc(warnings, func(w folder.Warning) bool { return w.Code == code })
}

func (f *facts) workerDown() string {
	if len(f.analysis.Outages) == 0 {
		return ""
	}
	return f.analysis.Outages[0].Describe() + ", so the figures do not describe a healthy cluster."
}

func unusedScrape(s analysis.UnusedScrape) folder.Warning {
	switch {
	case s.RelaysInTurn:
		return folder.Warning{Code: ScrapeRelayed, Message: fmt.Sprintf("%s %s. Its scrapes are ignored.", s.Name, schema.RelayAdvice)}
	case s.RelaysOneWorker:
		return folder.Warning{Code: ScrapeRelayed, Message: fmt.Sprintf("%s is the run's endpoint, but its page counts only %s of the run's first tokens. "+
			"It must be a router that relays one worker's page; scrape each worker at its own address. Its scrapes are ignored.", s.Name, units.Count(s.FirstTokens))}
	}
	return folder.Warning{Code: ScrapeFailed, Message: fmt.Sprintf("No scrape of %s succeeded: %s", s.Name, s.FirstError)}
}

func (f *facts) stoppedEarly() string {
	rates := " Rates cover the time that it ran."
	if f.Attempted.Steady == 0 {
		rates = ""
	}
	switch ending := f.Run.Ending; {
	case ending == nil:
		return "The run was killed or is still going, so requests in flight have no record and the tail is understated." + rates
	case ending.Cause != "":
		return "The run stopped early: " + strings.TrimSuffix(ending.Cause, ".") + "." + rates
	}
	return ""
}

func (f *facts) recordsUnreadable() string {
	switch {
	case f.UnreadableRecords > 0:
		return fmt.Sprintf("Lines of the records that could not be read, and are left out of all figures: %s. The first: %v.", units.Count(f.UnreadableRecords), f.FirstUnreadable)
	case f.UnreadableSamples > 0:
		return fmt.Sprintf("Lines of %s that could not be read: %s. Live sessions and the client's lateness come from the other lines.", folder.SamplesFile, units.Count(f.UnreadableSamples))
	}
	return ""
}

// mostFailed reports a run whose failures leave no room for other advice. It counts
// turns, since a run that retries have saved can pass, and then needs every warning.
func (f *facts) mostFailed() bool { return 2*f.Windows.Steady.FailedTurns() > f.Windows.Steady.Turns() }

func (f *facts) requestsFailed() string {
	if f.Errored.Steady == 0 {
		return ""
	}
	effect := ", and the latencies leave them out"
	if steady := &f.Windows.Steady; steady.RetryCount > 0 {
		effect = ". A turn that was sent again is timed from its first attempt"
		if failed := steady.FailedTurns(); failed > 0 {
			effect += ", and the latencies leave out " + units.Counted(failed, "turn") + " that never succeeded"
		}
	}
	return fmt.Sprintf("In the steady window %s of %s failed%s. The run's first error: %s", units.Count(f.Errored.Steady), requests(f.Attempted.Steady), effect, f.FirstError)
}

func (f *facts) steadyRequestsCut() string {
	// They matter if they could be half of what lies beyond a p99, or are what missed the SLO's target.
	moves := func(p summary.Part) bool {
		cut, met, target := float64(p.CancelledCount)/float64(max(1, p.Turns())), stats.Or(p.SLOAttainment, 1), f.Run.Targets.Attainment
		return cut > 0.005 || met < target && met+cut >= target
	}
	if f.RunEndUnix < f.DrainEndUnix || f.Interrupted || !slices.ContainsFunc(f.Parts(), moves) {
		return ""
	}
	return fmt.Sprintf("The end of the drain cut %s of the steady window, so the latency tail is understated. Use a longer --drain.", requests(f.Cancelled.Steady))
}

func (f *facts) fewSamples() string {
	if f.Completed.Steady >= 100 || f.Completed.Steady == 0 && (f.Interrupted || f.mostFailed()) {
		return ""
	}
	message := fmt.Sprintf("The steady window has only %d of the 100 successes that percentiles need to be trusted.", f.Completed.Steady)
	if f.Interrupted || f.mostFailed() || f.Run.IsRealTraffic() {
		return message
	}
	return message + " Run longer, or with more sessions."
}

func requests(n int) string { return units.Counted(n, "request") }
