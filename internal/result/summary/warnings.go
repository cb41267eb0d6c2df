package summary

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/result/folder"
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
)

// LeastOfferedLoad is the offered_load_fraction below which a warmup is too short.
const LeastOfferedLoad = 0.9

// codes returns the code of every warning.
func codes() []string {
	return []string{
		ClientLimited, SimLimited, WarmupTooShort, NotSteady, OffPace, SteadyRequestsCut, CachedTokensMissing,
		CachedAboveExpected, TurnsSkipped, RepliesNotFed, FewSamples, RequestsFailed, LengthsDiffer,
		PrimingFailed, ServerNotIdle, ConcurrencyNotReached, ProxyBlocksCoarse,
		StartedLate, ShardsIncomplete, RecordsUnreadable, StoppedEarly,
		BeyondProfile, ProfileInexact,
		WorkerDown, ScrapeRelayed, ScrapeFailed,
		StreamBuffered, StreamBunched, ReasoningHidden, UsageCorrected, ToolsIgnored, WorkerUnnamed,
	}
}

// Warned reports whether the run has a warning with the given code.
func (s *Summary) Warned(code string) bool { return has(s.Warnings, code) }

func has(warnings []folder.Warning, code string) bool {
	return slices.ContainsFunc(warnings, func(w folder.Warning) bool { return w.Code == code })
}

// warnings applies each rule, the gravest first. A rule returns its message, or "".
func (e *evidence) warnings(s *Summary) []folder.Warning {
	var warnings []folder.Warning
	for _, rule := range []struct {
		code  string
		check func(*Summary) string
	}{
		{StoppedEarly, e.stoppedEarly},
		{RecordsUnreadable, e.recordsUnreadable},
		{RequestsFailed, e.requestsFailed},
		{ClientLimited, e.clientLimited},
		{SimLimited, e.simLimited},
		{BeyondProfile, e.beyondProfile},
		{ProfileInexact, e.profileInexact},
		{NotSteady, e.notSteady},
		{OffPace, e.offPace},
		{WarmupTooShort, e.warmupTooShort},
		{SteadyRequestsCut, e.steadyRequestsCut},
		{CachedTokensMissing, e.cachedTokensMissing},
		{CachedAboveExpected, e.cachedAboveExpected},
		{TurnsSkipped, e.turnsSkipped},
		{RepliesNotFed, e.repliesNotFed},
		{LengthsDiffer, e.lengthsDiffer},
		{StreamBuffered, e.streamBuffered},
		{StreamBunched, e.streamBunched},
		{ReasoningHidden, e.reasoningHidden},
		{UsageCorrected, e.usageCorrected},
		{ToolsIgnored, e.toolsIgnored},
		{WorkerUnnamed, e.workerUnnamed},
		{FewSamples, fewSamples},
	} {
		if message := rule.check(s); message != "" {
			warnings = append(warnings, folder.Warning{Code: rule.code, Message: message})
		}
	}
	return warnings
}

func (e *evidence) stoppedEarly(s *Summary) string {
	rates := " Rates cover the time that it ran."
	if s.Attempted.Steady == 0 {
		rates = ""
	}
	switch ending := e.run.Ending; {
	case ending == nil:
		return "The run was killed or is still going, so requests in flight have no record and the tail is understated." + rates
	case ending.Cause != "":
		return "The run stopped early: " + strings.TrimSuffix(ending.Cause, ".") + "." + rates
	}
	return ""
}

func (e *evidence) recordsUnreadable(*Summary) string {
	if e.unreadable == 0 && e.unreadableSamples > 0 {
		return fmt.Sprintf("Lines of %s that could not be read: %d. Live sessions and the client's lateness are of the rest.", folder.SamplesFile, e.unreadableSamples)
	}
	if e.unreadable == 0 {
		return ""
	}
	return fmt.Sprintf("Lines of the records that could not be read, and are in no figure: %d. The first: %v.", e.unreadable, e.firstBadLine)
}

// distorts reports whether a p99 of lateness is large enough to show in the latencies.
func distorts(lateness float64, s *Summary) bool {
	return lateness > max(0.010, stats.Or(s.Windows.Steady.TTFT.P50, 0)/10)
}

// bendsITL reports whether it is longer than tokens are apart, which a long TTFT would hide.
func bendsITL(lateness float64, s *Summary) bool {
	tpot := s.Windows.Steady.TPOT.P50
	return tpot != nil && lateness > max(0.010, *tpot)
}

// mostFailed reports a run whose failures leave no room for other advice.
func mostFailed(s *Summary) bool { return 2*s.Errored.Steady > s.Attempted.Steady }

func (e *evidence) clientLimited(s *Summary) string {
	const remedy = "Give the client more CPU, or spread the load with --shard."
	lag, delay := stats.Or(s.Windows.Steady.DispatchLag.P99, 0), e.schedulingDelayP99()
	harm := e.delayHarm(delay, lag, s)
	switch {
	case e.clientLimits > 0:
		return fmt.Sprintf("The client ran out of file descriptors or ports, which failed %s through no fault of the server. Raise ulimit -n, or spread the load with --shard.", requests(e.clientLimits))
	// Requests that fail at once come back at once, and no client keeps up with that.
	case mostFailed(s):
		return ""
	case e.cappedByRate(s):
		return fmt.Sprintf("Requests left up to %s late (p99), so the server got less load than planned. Raise or drop --max-request-rate.", units.Seconds(lag))
	case harm != "":
		return fmt.Sprintf("The client ran up to %s late (p99)%s %s", units.Seconds(delay), harm, remedy)
	case distorts(lag, s) && !has(e.run.Warnings, StartedLate):
		return fmt.Sprintf("Requests left up to %s late (p99), so the server did not get the planned load. %s", units.Seconds(lag), remedy)
	}
	return ""
}

// cappedByRate reports requests that left late for --max-request-rate, and not for a slow client.
func (e *evidence) cappedByRate(s *Summary) bool {
	lag := stats.Or(s.Windows.Steady.DispatchLag.P99, 0)
	return e.run.Settings.MaxRequestRate > 0 && distorts(lag, s) && lag > 2*e.schedulingDelayP99()
}

func (e *evidence) simLimited(s *Summary) string {
	if e.run.Ending == nil {
		return ""
	}
	if late := stats.Or(e.run.Ending.SimLatenessP99S, 0); !distorts(late, s) && !bendsITL(late, s) {
		return ""
	}
	return fmt.Sprintf("The simulator's steps ran up to %s late (p99), so the latencies show this machine and not the model. Lower the rate, or free some CPU.",
		units.Seconds(*e.run.Ending.SimLatenessP99S))
}

func (e *evidence) requestsFailed(s *Summary) string {
	if s.Errored.Steady == 0 {
		return ""
	}
	return fmt.Sprintf("In the steady window %d of %s failed, and the latencies leave them out. The run's first error: %s",
		s.Errored.Steady, requests(s.Attempted.Steady), e.firstError)
}

func (e *evidence) notSteady(s *Summary) string {
	if e.run.Command != folder.CommandSRR || len(e.samples) == 0 || s.Windows.Steady.WallClockS == 0 {
		return ""
	}
	first, last := e.liveNear(s.WarmupEndUnix), e.liveNear(s.SteadyEndUnix)
	explained := e.run.Share() * (e.run.ExpectedLiveAtEnd - e.run.ExpectedLiveAtStart)
	if !s.Interrupted && e.run.Ending.PlannedGrowth != nil {
		explained = float64(*e.run.Ending.PlannedGrowth) // which leaves out the luck of the arrivals
	}
	explained = max(0, explained) // a server that is faster than the trace has fewer sessions to lose
	if float64(last-first) <= explained+3*math.Sqrt(float64(first+last)) || e.rampLevelledOff(s) {
		return ""
	}
	advice := "The server is falling behind, and a longer run would show worse latencies. Lower --rate, or use a longer --warmup if its replies only take longer than the trace's."
	if e.cappedByRate(s) {
		advice = "Sessions were waiting for --max-request-rate."
	} else if len(s.Stages) > 1 {
		advice = "The server was still behind at the end. To see whether it catches up, end with a longer quiet stage."
	}
	return fmt.Sprintf("Live sessions grew from %d to %d through the steady window, of which the trace's timing explains %.0f. %s", first, last, explained, advice)
}

// rampLevelledOff reports a last stage that is busier than the first, and in whose
// second half live sessions no longer grew. A server that is slower than the trace's
// timing takes on more of them for a higher rate, and may still keep up.
func (e *evidence) rampLevelledOff(s *Summary) bool {
	stages := e.run.Settings.Stages
	if len(stages) < 2 || stages[len(stages)-1].Rate <= stages[0].Rate {
		return false
	}
	halfway, last := e.liveNear(s.SteadyEndUnix-stages[len(stages)-1].DurationS/2), e.liveNear(s.SteadyEndUnix)
	return float64(last-halfway) <= 2*math.Sqrt(float64(halfway+last))
}

// offPace finds a server that is slower or faster than the trace's timing, in a
// run that is short beside its sessions. In the long run the number of live
// sessions makes up for that; until then the request rate is not the session rate's.
func (e *evidence) offPace(s *Summary) string {
	// A turn that fails takes another time than the trace gives it.
	if 10*s.Errored.Steady > s.Attempted.Steady {
		return ""
	}
	if !e.paceIsOff(s) || e.notSteady(s) != "" || e.clientLimited(s) != "" || has(e.run.Warnings, StartedLate) {
		return ""
	}
	pace := *s.Pace
	if cold := stats.Or(s.OfferedLoadFraction, 1); pace > 1 && cold < LeastOfferedLoad && pace*cold <= 1 {
		return "" // the cold start takes more load away than the pace adds
	}
	speed, figures := "slower", "flatter the server"
	if pace > 1 {
		speed, figures = "faster", "are too hard on the server"
	}
	return fmt.Sprintf("Turns went %s than the trace's timing has them, so the steady window got %s of its planned requests, as %.3g sessions/s would bring, and the figures %s. Use a --warmup nearer to the life of a session.",
		speed, percentDown(pace), pace*e.run.Settings.Rate, figures)
}

// paceIsOff reports a pace that is further from 1 than chance would put it.
func (e *evidence) paceIsOff(s *Summary) bool {
	return s.Pace != nil && math.Abs(*s.Pace-1) > max(1-LeastOfferedLoad, 3/math.Sqrt(float64(e.run.Ending.PlannedTurns)))
}

func (e *evidence) warmupTooShort(s *Summary) string {
	outweighed := stats.Or(s.Pace, 0) > 1 && e.offPace(s) != ""
	if stats.Or(s.OfferedLoadFraction, 1) >= LeastOfferedLoad || s.Completed.Steady == 0 || outweighed {
		return ""
	}
	return fmt.Sprintf("The steady window carries only %.0f%% of the requests that this session rate brings in the long run, so the figures flatter the server. Use --warm-start, or a longer --warmup.",
		math.Floor(100**s.OfferedLoadFraction))
}

func (e *evidence) steadyRequestsCut(s *Summary) string {
	// They matter if they could be half of what lies beyond a p99, or are what missed the SLO's target.
	moves := func(p part) bool {
		cut, met, target := float64(p.CancelledCount)/float64(max(1, p.RequestCount)), stats.Or(p.SLOAttainment, 1), e.run.Targets.Attainment
		return cut > 0.005 || met < target && met+cut >= target
	}
	if s.RunEndUnix < s.DrainEndUnix || s.Interrupted || !slices.ContainsFunc(s.parts(), moves) {
		return ""
	}
	return fmt.Sprintf("The end of the drain cut %s of the steady window, so the latency tail is understated. Use a longer --drain.", requests(s.Cancelled.Steady))
}

func (e *evidence) turnsSkipped(s *Summary) string {
	skipped := s.Skipped.Warmup + s.Skipped.Steady + s.Skipped.Drain
	if skipped == 0 {
		return ""
	}
	return fmt.Sprintf("The context limit of %d tokens kept back %s, so the load lacks its longest prompts. Use --shrink, or a server with a longer context.",
		e.run.Settings.MaxContext, requests(skipped))
}

func (e *evidence) repliesNotFed(*Summary) string {
	if e.repliesMissing == 0 {
		return ""
	}
	return fmt.Sprintf("The server gave no usable token ids, so %s went out with a stand-in for the previous reply, which the server had to prefill. Check --server, use --api chat, or accept it with --no-feed-replies.",
		requests(e.repliesMissing))
}

func fewSamples(s *Summary) string {
	if s.Completed.Steady >= 100 || s.Completed.Steady == 0 && (s.Interrupted || mostFailed(s)) {
		return ""
	}
	message := fmt.Sprintf("The steady window has only %d of the 100 successes that percentiles need to be trusted.", s.Completed.Steady)
	if s.Interrupted || mostFailed(s) {
		return message
	}
	return message + " Run longer, or with more sessions."
}

func requests(n int) string { return units.Counted(n, "request") }
