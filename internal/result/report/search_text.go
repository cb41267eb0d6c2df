package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/result/capacity"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/internal/workload"
	"github.com/turnload/turnload/internal/workload/describe"
)

// PrintSearch writes the trials and the conclusion of a search for a terminal.
func PrintSearch(stdout io.Writer, result *capacity.Search) error {
	search := searchView{result}
	var s screen
	s.table(search.table())
	if result.Range != nil {
		s.table(search.sidesTable())
	}
	s.note(noteOn(result.Worker))
	s.paragraph("", "Targets: "+search.targets()+".")
	text, _ := search.conclusion()
	s.paragraph("", joinKnown(" ", bracketed(search.labels()), text))
	for _, finding := range search.findings() {
		s.paragraph("* ", finding)
	}
	return s.flush(stdout)
}

func (s searchView) labels() (labels []string) {
	for _, trial := range s.Trials {
		if !trial.Summary.Interrupted {
			summary := *trial.Summary
			summary.Basis = s.Worker
			labels = summary.Labels()
		}
	}
	if labels == nil && s.Simulated {
		labels = slices.DeleteFunc([]string{"simulated", s.Worker.Label()}, func(label string) bool { return label == "" })
	}
	if !s.Complete {
		labels = append(labels, "incomplete")
	}
	return labels
}

func (s searchView) targets() string {
	var events []cluster.Event
	if s.First != nil {
		events = s.First.Planned
	}
	return joinKnown("; ", describeTargets(s.Targets), when(!s.Targets.HasSLO(), fmt.Sprintf("%.4g%% of requests succeed", 100*s.Targets.Attainment)), describeHardship(events))
}

// describeHardship says through which events the targets must hold, or is "".
func describeHardship(events []cluster.Event) string {
	var parts []string
	for _, e := range events {
		if e.Action == cluster.Lose && e.AtS == 0 {
			parts = append(parts, units.Counted(e.Workers, joinKnown(" ", e.Side, "worker"))+" lost")
		} else {
			parts = append(parts, "--event "+e.String())
		}
	}
	return when(parts != nil, "with "+strings.Join(parts, " and "))
}

// conclusion is the one place that gives a value to plan on.
func (s searchView) conclusion() (text, tone string) {
	load := ""
	if s.Vary == setup.VaryWorkers {
		load = " for " + describeDemand(s.Trials[0].Rate, s.day())
	}
	tone = good
	if s.Worker.Label() != "" {
		tone = doubtful
	}
	switch {
	case s.Estimate != nil && !s.Complete:
		text = fmt.Sprintf("Its trials so far point to %s%s (%s).", s.describe(*s.Estimate), load, s.uncertainty())
	case s.Estimate != nil && *s.Estimate == 0:
		text, tone = "A trial passed, but in the long run not even one session is likely to meet the targets.", bad
	case s.Estimate != nil:
		text = fmt.Sprintf("Plan on %s%s (%s).", s.describe(*s.Estimate), load, s.uncertainty())
	case (s.Low != nil || s.High != nil) && s.safeEnd() == nil:
		text = "No trial failed, but nothing shows what a slower worker holds."
	case s.Low != nil:
		text = fmt.Sprintf("No trial failed. The server holds at least %s, and maybe far more.", s.describe(*s.safeEnd()))
	case s.High != nil:
		text = fmt.Sprintf("No trial failed. %s will do%s, and maybe far fewer.", s.describe(*s.safeEnd()), load)
	case s.FailedIdle() != nil:
		text, tone = "No number of workers is shown to hold the targets"+load+", and more cannot help. "+s.describeIdle(s.FailedIdle()), bad
	case s.PassValue != nil: // as the first release left it
		text = fmt.Sprintf("The hardest trial that passed had %s. This search made no estimate for the long run.", s.Vary.Describe(*s.PassValue))
	case s.FailValue != nil && s.TooFew() != nil:
		text, tone = fmt.Sprintf("No trial passed. One failed with %s, and with less load %s.", s.Vary.Describe(*s.FailValue), s.TooFew().Reason), bad
	case s.FailValue != nil:
		text, tone = fmt.Sprintf("No trial passed, not even with %s.", s.Vary.Describe(*s.FailValue)), bad
	default:
		text, tone = "No trial gave a verdict.", bad
	}
	text += s.inPeople()
	if !s.Complete {
		return strings.TrimSpace(s.Stopped + " " + text), ""
	}
	return text, tone
}

// describeDemand names the rate that workers are counted for, and its people unless day is nil.
func describeDemand(rate float64, day *describe.UsersDay) string {
	load := setup.VaryRate.Describe(rate)
	if day != nil {
		load += ", the busiest hour of " + workload.People(day.Users)
	}
	return load
}

// day returns the day of --users, or nil.
func (s searchView) day() *describe.UsersDay {
	if s.First == nil {
		return nil
	}
	return s.First.UsersDay
}

// inPeople puts the rate that a search has found in terms of --users.
func (s searchView) inPeople() string {
	day := s.day()
	if day == nil || s.Vary != setup.VaryRate || s.Low == nil {
		return ""
	}
	rate := cmp.Or(s.Estimate, s.safeEnd())
	if rate == nil {
		return ""
	}
	return fmt.Sprintf(" That is the busiest hour of about %s; that of %s is %s.",
		workload.People(day.UsersAt(*rate)), units.Count(day.Users), setup.VaryRate.Describe(day.Rate))
}

func (s searchView) describeIdle(t *capacity.Trial) string {
	text := fmt.Sprintf("Under --policy %s, %s used only %d of its %s", s.Policy(), t.Folder, t.WorkersUsed, s.Vary.Describe(t.Value))
	if s.Policy().ReadsCache() {
		return text + ". To see whether another policy does better, give that load to 'turnload srr --virtual --compare-policies'."
	}
	return text + ", as the load has too few sessions for more; look at the targets and at the worker."
}

func (s searchView) findings() (findings []string) {
	findings = s.rangeFindings()
	if i := slices.IndexFunc(s.Trials, func(t capacity.Trial) bool { return t.LeftIdle() }); i >= 0 && s.Policy().ReadsCache() && s.High != nil {
		findings = append(findings, "The estimate leaves out idle workers. "+s.describeIdle(&s.Trials[i]))
	}
	if passed := s.Passed(); passed != nil {
		findings = append(findings, fmt.Sprintf("The hardest passing trial short of any failure, %s, had %s live sessions, %s requests/s, and %s input and %s output tokens/s.",
			passed.Folder, number(passed.LiveSessions), number(passed.RequestsPerS), number(passed.InputTokensPerS), number(passed.OutputTokensPerS)))
		if s.Estimate != nil && s.Axis().Load(*s.Estimate) < 0.95*s.Axis().Load(passed.Value) {
			findings = append(findings, "The estimate allows less load than that trial had. It is for the long run, which has busier stretches than a trial does.")
		}
	}
	if failed := s.Failed(); failed != nil && s.Low == nil && s.High == nil {
		for _, finding := range failed.Findings {
			findings = append(findings, "In "+failed.Folder+": "+finding)
		}
	} else if failed != nil && s.Estimate != nil && s.Axis().Load(*s.Estimate) >= s.Axis().Load(failed.Value) {
		why := "Trials are noisy, and the estimate rests on all of them."
		if stats.Or(failed.Pace, 1) > 1.1 {
			why = "This server answers faster than the trace's did, so that trial carried " + units.Percent(*failed.Pace) + " of the requests that its rate brings in the long run."
		}
		findings = append(findings, "The estimate allows the load at which "+failed.Folder+" failed. "+why)
	}
	if unjudged := stats.Count(s.Trials, func(t capacity.Trial) bool { return t.Verdict == capacity.None }); unjudged > 0 {
		findings = append(findings, "The estimate and the charts leave out "+units.Counted(unjudged, "trial")+" without a verdict.")
	}
	return findings
}
