package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/result/sizing"
	"github.com/turnload/turnload/internal/units"
)

func (v sizeView) labels() []string {
	labels := []string{"simulated"}
	for _, s := range v.Setups {
		if label := s.Worker.Label(); label != "" && !slices.Contains(labels, label) {
			labels = append(labels, label)
		}
	}
	if !v.Complete {
		labels = append(labels, "incomplete")
	}
	return labels
}

func (v sizeView) load() string { return describeDemand(v.Rate, v.UsersDay) }

func (v sizeView) targets() string {
	events := v.Events
	if v.Survive > 0 {
		events = append([]cluster.Event{{Action: cluster.Lose, Workers: v.Survive}}, events...)
	}
	return joinKnown("; ", describeTargets(v.Targets), describeHardship(events))
}

// basis describes the best set-up's worker, and those that rest on something else.
func (v sizeView) basis() *basisNote {
	var note basisNote
	var seen []string
	for _, s := range v.Setups {
		if s.Worker == nil || slices.Contains(seen, s.Worker.DescribeError()) {
			continue
		}
		seen = append(seen, s.Worker.DescribeError())
		text := s.Worker.Describe()
		if s.Margin != nil {
			text += " The range allows for " + s.Margin.String() + "."
		}
		note.Paragraphs = append(note.Paragraphs, when(len(seen) > 1, s.Name+": ")+text)
	}
	if seen == nil {
		return nil
	}
	return &note
}

func (v sizeView) conclusion() (text, tone string) {
	switch {
	case len(v.Setups) == 0 && v.Complete:
		return "No set-up holds the targets for " + v.load() + ".", bad
	case len(v.Setups) == 0:
		return "The search stopped before any set-up had a count.", ""
	}
	best := v.best()
	text = fmt.Sprintf("%s (%s) for %s: %s", units.Counted(best.Workers, "worker"), best.Name, v.load(), units.Counted(best.GPUs, "GPU"))
	text += when(best.Low != nil, " (range: "+gpuRange(best)+")") + when(v.priced(), ", at "+describeCost(best.CostPerMonth, best.CostPerUserMonth)) + "."
	switch {
	case !v.Complete:
		return "The search stopped early. Its trials so far point to " + text, ""
	case !best.Confirmed:
		return "The trials are too few or too short to show that it holds, but they point to " + text, doubtful
	case best.Worker == nil || best.Worker.Label() != "":
		return "Plan on " + text, doubtful
	}
	return "Plan on " + text, good
}

func describeCost(month, person *float64) string {
	return number(month) + " a month" + when(person != nil, ", or "+number(person)+" a person")
}

func (v sizeView) findings() []string {
	if len(v.Setups) == 0 {
		return nil
	}
	best := v.best()
	return slices.DeleteFunc([]string{
		v.describeTies(sizing.NoiseTie, "The trials cannot tell its cost from that of "),
		v.describeTies(sizing.WorkerError, "Within the workers' errors, it may also cost more than "),
		when(best.Low != nil && best.High == nil, "The range has no upper end: if the worker is as slow as its error allows, no count is shown to hold the targets."),
		when(slices.ContainsFunc(v.Setups[1:], func(s sizing.Setup) bool { return !s.Confirmed }), "An attainment with a ? rests on too few trials to be sure of."),
		"What limits it: " + inSentence(describeLimit(best.Limit)),
		v.describeSpare(), v.describeRouters(), v.describeAPI(),
	}, func(text string) bool { return text == "" })
}

func (v sizeView) describeTies(tie sizing.Tie, lead string) string {
	var names []string
	for _, s := range v.Setups {
		if s.Tie == tie {
			names = append(names, s.Name)
		}
	}
	return when(names != nil, lead+strings.Join(names, "; ")+".")
}

// describeExtra says what a variant of the best set-up takes.
func (v sizeView) describeExtra(s *sizing.Size) string {
	extra := s.Rank() - v.best().Rank()
	return units.Counted(s.Workers, "worker") + " (" + units.Counted(s.GPUs, "GPU") + when(v.priced() && extra > 0, ", "+units.Number(extra)+" more a month") + ")"
}

func (v sizeView) describeSpare() string {
	best, spare := v.best(), v.WithOneSpare
	ofEachPool := when(best.Disaggregated, " of either pool")
	switch {
	case v.Survive > 0:
		return fmt.Sprintf("It holds the targets when %s%s %s killed and not replaced.", units.Counted(v.Survive, "worker"), ofEachPool, cmp.Or(when(v.Survive == 1, "is"), "are"))
	case spare == nil:
		return ""
	case spare.Size == nil:
		return "It has no spare, and no count is shown to hold when a worker is lost. " + spare.Reason
	}
	return "It has no spare. To hold the targets when a worker" + ofEachPool + " is lost, it takes about " + v.describeExtra(spare.Size) + "; --survive 1 ranks all set-ups so."
}

func (v sizeView) describeRouters() string {
	var parts []string
	for _, router := range v.Routers {
		if router.Size == nil {
			parts = append(parts, "behind "+router.Name+", no count is shown to hold")
		} else {
			parts = append(parts, "behind "+router.Name+", about "+v.describeExtra(router.Size))
		}
	}
	return when(parts != nil, "That is behind turnload's own router, "+v.best().Policy+". With a common router at its defaults: "+strings.Join(parts, "; ")+". Name yours with --policy.")
}

func (v sizeView) describeAPI() string {
	api := v.API
	if api == nil {
		return ""
	}
	month := cmp.Or(when(v.UsersDay != nil, "these people's weekdays"), "this rate around the clock, which is more than a team that sleeps would send")
	return fmt.Sprintf("At the API's prices the same tokens cost %s, with %s of the input cached and no charge for cache writes. That is for %s.",
		describeCost(&api.CostPerMonth, api.CostPerUserMonth), units.Percent(api.HitRatio), month)
}
