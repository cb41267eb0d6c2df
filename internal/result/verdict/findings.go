package verdict

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/warning"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/metrics"
)

// A finding is a sentence or two, or "" if there is nothing to say. Its weight
// is about the share of the run that it concerns, and 1 or more if it must be said.
type finding struct {
	weight float64
	text   string
}

// The weights of findings that must be said, in the order of harm.
const (
	weightSlow = 1 + iota
	weightPolicies
	weightMissed
	weightOverlap
	weightFailures
	weightOutage
)

// findings are what matters most in an analysis, in sentences.
func (r *Result) findings() []string {
	found := append(r.eventFindings(), r.outageFinding())
	reuse, routingAdvice := r.reuseFinding()
	switch {
	case r.Run.IsRealTraffic():
		found = append(found, r.failuresFinding(), r.trafficSlowFinding(), r.hourFinding(), r.attributionFinding(), r.clientFinding(), r.serverFinding())
	case r.Summary.Attempted.Steady > 0:
		found = append(found, r.failuresFinding(), r.overlapFinding(), r.slowFinding(), r.stagesFinding(), r.hourFinding(),
			r.policiesFinding(), r.outsideFinding(), reuse, r.hotspotFinding(), r.interferenceFinding())
	default:
		found = append(found, finding{weightSlow, "No request was sent in the steady window, so there is nothing to explain."})
	}
	found = slices.DeleteFunc(found, func(f finding) bool { return f.text == "" })
	slices.SortStableFunc(found, func(x, y finding) int { return cmp.Compare(y.weight, x.weight) })
	// Beside those that must be said, there is room for the two weightiest.
	texts, room := []string{}, 2
	for _, f := range found {
		if f.weight < weightSlow {
			room--
		}
		if room < 0 {
			break
		}
		if texts = append(texts, f.text); f == reuse && routingAdvice != "" {
			texts = append(texts, routingAdvice)
		}
	}
	return texts
}

// outageFinding is for outages that are not weighed as events.
func (r *Result) outageFinding() finding {
	if len(r.Analysis.Outages) == 0 || len(r.Analysis.Events) > 0 {
		return finding{}
	}
	o := &r.Analysis.Outages[0]
	text := o.Describe()
	if o.Worker != nil && o.FailedRequests > 0 {
		text += ", and failed " + units.Counted(o.FailedRequests, "request")
	}
	switch {
	case !o.Ended && o.Worker == nil:
		text += ". The server did not come back."
	case !o.Ended:
		text += ". It did not come back."
	case o.RecoveryS != nil:
		text += ". TTFTs were as before " + units.Length(*o.RecoveryS) + " after that."
	default:
		text += ". It came back, but the run does not show that TTFTs recovered."
	}
	if others := len(r.Analysis.Outages) - 1; others > 0 {
		text += " analysis.json lists " + units.Counted(others, "more outage") + "."
	}
	return finding{weightOutage, text}
}

// failingWorker returns the worker that fails far more often than the others, or nil.
func (r *Result) failingWorker() *analysis.Worker {
	var worst *analysis.Worker
	for _, workers := range [][]analysis.Worker{r.Analysis.Workers, r.Analysis.DecodeWorkers} {
		for i, w := range workers {
			otherErrors, others := r.Summary.Errored.Steady-w.ErrorCount, r.Summary.Attempted.Steady-w.RequestCount
			standsOut := len(workers) > 1 && w.ErrorCount >= 3 && others > 0 && w.ErrorCount*others >= 3*otherErrors*w.RequestCount
			if standsOut && !r.Analysis.WasPlannedAway(w.Name) && (worst == nil || w.ErrorCount*worst.RequestCount > worst.ErrorCount*w.RequestCount) {
				worst = &workers[i]
			}
		}
	}
	return worst
}

func (r *Result) failuresFinding() finding {
	steady := &r.Summary.Windows.Steady
	if steady.ErrorCount == 0 {
		return finding{}
	}
	text := fmt.Sprintf("%s of %s failed: %s.", units.Count(steady.ErrorCount), units.Counted(steady.RequestCount, "steady request"), DescribeErrors(steady))
	// The verdict may count those of all windows.
	if others := r.Summary.Errored.Warmup + r.Summary.Errored.Drain; others > 0 {
		text += fmt.Sprintf(" So did %s outside the steady window.", units.Count(others))
	}
	if w := r.failingWorker(); w != nil {
		text = fmt.Sprintf("Worker %s failed %s of its %s. In all, %s", analysis.ShortName(w.Name), units.Count(w.ErrorCount), units.Counted(w.RequestCount, "request"), text)
	}
	if 2*steady.Errors[metrics.KindClientLimit] > steady.ErrorCount {
		text += " The client caused that, not the server."
	}
	return finding{weightFailures, text}
}

// stagesFinding names the worst stage, which the figures of the whole window dilute, and the last recovery.
func (r *Result) stagesFinding() finding {
	i, ok := r.Summary.WorstStage(r.Run.Targets)
	if !ok {
		return finding{}
	}
	worst := &r.Summary.Stages[i]
	text := fmt.Sprintf("The worst stage, number %d at %.4g sessions/s, %s", i+1, worst.Rate, describePart(worst.TTFT, worst.SLOAttainment)+describeTasks(worst.Tasks))
	if worst.SuccessCount == 0 {
		text = fmt.Sprintf("Stage %d, at %.4g sessions/s, had no success", i+1, worst.Rate)
	}
	recovery := ""
	for _, stage := range r.Summary.Stages {
		switch {
		case !stage.AfterSurge:
		case stage.RecoveryS == nil:
			recovery = " The run does not show that TTFTs recovered from its last surge."
		case *stage.RecoveryS == 0:
			recovery = " TTFTs were back to normal as soon as the last surge ended."
		default:
			recovery = " TTFTs were back to normal " + units.Seconds(*stage.RecoveryS) + " after the last surge."
		}
	}
	return finding{weightMissed, text + "." + recovery}
}

// hourFinding names the worst hour of a long run.
func (r *Result) hourFinding() finding {
	hour := r.Summary.WorstHour
	if hour == nil {
		return finding{}
	}
	name := fmt.Sprintf("number %d of the steady window", hour.Number())
	if hour.UTC != "" {
		name = "from " + hour.UTC + " UTC"
	}
	text := describePart(hour.TTFT, hour.SLOAttainment)
	if hour.TTFT.Count == 0 && hour.Latency.Count > 0 {
		text = "had a latency p90 of " + units.Maybe(units.Seconds, hour.Latency.P90) + describeAttainment(hour.SLOAttainment)
	}
	text += describeTasks(hour.Tasks)
	return finding{weightSlow, fmt.Sprintf("The worst hour, %s, %s.", name, text)}
}

func describePart(ttft metrics.Stats, attainment *float64) string {
	return "had a TTFT p90 of " + units.Maybe(units.Seconds, ttft.P90) + describeAttainment(attainment)
}

func describeAttainment(attainment *float64) string {
	if attainment == nil {
		return ""
	}
	return ", and " + units.Percent(*attainment) + " of its requests met the SLO"
}

// outsideFinding speaks up where most of a TTFT that is long enough to matter passed before the engine.
func (r *Result) outsideFinding() finding {
	const matters = 0.1 // seconds
	f := r.Analysis.FirstToken
	if f == nil || f.BeforeEngineS < max(matters, f.TTFTS/2) {
		return finding{}
	}
	advice := "look at the gateway, the network and the API server, which tokenizes"
	if r.Summary.Warned(warning.ClientLimited) {
		advice = "that includes the client's own lateness"
	} else if r.Run.BuiltIn() {
		return finding{} // there is no gateway to look at, and the facts give the simulated time
	}
	return finding{0.99, fmt.Sprintf("Of the mean TTFT of %s, %s passed outside the engines: %s.", units.Seconds(f.TTFTS), units.Seconds(f.BeforeEngineS), advice)}
}

func (r *Result) overlapFinding() finding {
	if r.Analysis.Sequentiality.Violations == 0 {
		return finding{}
	}
	return finding{weightOverlap, fmt.Sprintf("%s left before the session's previous turn had finished, so this was not closed-loop load.",
		units.Counted(r.Analysis.Sequentiality.Violations, "turn"))}
}

func (r *Result) slowFinding() finding {
	slow := &r.Analysis.SlowRequests
	if r.Summary.Completed.Steady == 0 {
		return finding{} // the verdict says so
	}
	cut := ""
	if slow.CutInTime > 0 && r.Run.IsRealTraffic() {
		cut = fmt.Sprintf(" Clients left %s that had broken no limit.", units.Counted(slow.CutInTime, "request"))
	} else if slow.CutInTime > 0 {
		cut = fmt.Sprintf(" The end of the run cut %s that had broken no limit.", units.Counted(slow.CutInTime, "request"))
	}
	switch {
	case slow.Count == 0 && cut != "":
		return finding{weightSlow, "Every request of the steady window that finished met the SLO." + cut}
	case slow.Count == 0:
		return finding{weightSlow, "Every request of the steady window met the SLO."}
	}
	ranked := slow.Ranked()
	var parts []string
	for _, cause := range ranked[:min(2, len(ranked))] {
		phrase := cause.Phrase()
		if cause == analysis.Cancelled && r.Run.IsRealTraffic() {
			phrase = "were given up by their client"
		}
		parts = append(parts, fmt.Sprintf("%.0f%% %s", 100*float64(slow.Causes[cause])/float64(slow.Count), phrase))
	}
	f := finding{weightSlow, fmt.Sprintf("Of the slowest 5%% (%s), ", units.Counted(slow.Count, "request"))}
	if slow.Basis == analysis.BasisSLO {
		f = finding{weightMissed, fmt.Sprintf("Of the %s that missed the SLO, ", units.Counted(slow.Count, "request"))}
	}
	f.text += strings.Join(parts, " and ") + "." + cut
	switch {
	case ranked[0] == analysis.Unknown && r.Summary.Warned(warning.StreamBuffered):
		f.text += " The stream is buffered, which hides the engine's TTFT and TPOT: fix that first."
	case r.Run.IsRealTraffic():
	case r.Analysis.Logs.Steps != nil || r.Analysis.Logs.Scrapes != nil:
	case ranked[0] == analysis.Unknown:
		f.text += " --scrape or --engine-logs would show queues and full pools."
	case ranked[0] == analysis.Queue:
		f.text += " Without --scrape or --engine-logs, a full pool or a slow gateway looks the same."
	}
	return f
}

// ExpectedHits spells the expected hit ratio, which is a lower bound where
// shards each knew only their own prompts.
func (r *Result) ExpectedHits() string {
	expected := units.Maybe(units.Percent, r.Summary.Windows.Steady.ExpectedCacheHitRatio)
	if r.Run.Share() < 1 || len(r.Run.Merged) > 1 {
		return "at least " + expected
	}
	return expected
}

func (r *Result) hotspotFinding() finding {
	if r.Analysis.HotspotIndex == nil || len(r.Analysis.Workers) < 2 {
		return finding{}
	}
	index := *r.Analysis.HotspotIndex
	if index < 1.5 && (r.failingWorker() != nil || r.Analysis.WorkersChanged()) {
		return finding{}
	}
	if index < 1.5 {
		return finding{0.05, fmt.Sprintf("No worker stands out: the worst TTFT p90 of the %d is %s times their median.", len(r.Analysis.Workers), units.Number(index))}
	}
	hot := slices.MaxFunc(r.Analysis.Workers, func(x, y analysis.Worker) int { return cmp.Compare(stats.Or(x.TTFT.P90, 0), stats.Or(y.TTFT.P90, 0)) })
	text := fmt.Sprintf("Worker %s is hot: its TTFT p90 of %s is %s times the median worker's, with %s of the requests.",
		analysis.ShortName(hot.Name), units.Seconds(*hot.TTFT.P90), units.Number(index), units.Percent(float64(hot.RequestCount)/float64(r.Summary.Attempted.Steady)))
	switch interval := r.Analysis.HotspotInterval; {
	case hot.SuccessCount < 30:
		return finding{0.08, text + fmt.Sprintf(" With only %d of them, that may be chance.", hot.SuccessCount)}
	case interval != nil && interval.Low <= 1:
		return finding{0.08, fmt.Sprintf("Worker %s has %s times the median worker's TTFT p90, but in a run of this length that may be chance.", analysis.ShortName(hot.Name), units.Number(index))}
	}
	return finding{1 - 1/index, text}
}

func (r *Result) interferenceFinding() finding {
	index := stats.Or(r.Analysis.InterferenceIndex, 0)
	if index < 1.2 {
		return finding{}
	}
	overlapped, clean := r.Analysis.Interference.Overlapped.Count, r.Analysis.Interference.Clean.Count
	share := float64(overlapped) / float64(overlapped+clean)
	return finding{share * (1 - 1/index), fmt.Sprintf("Prefills slow decoding: the %s that overlapped one had %s times the TPOT p90 of the %s that did not.",
		units.Counted(overlapped, "request"), units.Number(index), units.Count(clean))}
}

// DescribeErrors spells the errors of a window by kind, and those of HTTP by status.
func DescribeErrors(w *metrics.Summary) string {
	var statuses, kinds []string
	for _, status := range slices.Sorted(maps.Keys(w.HTTPErrors)) {
		statuses = append(statuses, fmt.Sprintf("%s with status %d", units.Count(w.HTTPErrors[status]), status))
	}
	for _, kind := range slices.Sorted(maps.Keys(w.Errors)) {
		text := units.Count(w.Errors[kind]) + " " + string(kind)
		if kind == metrics.KindHTTP && statuses != nil {
			text += " (" + strings.Join(statuses, ", ") + ")"
		}
		kinds = append(kinds, text)
	}
	return strings.Join(kinds, ", ")
}
