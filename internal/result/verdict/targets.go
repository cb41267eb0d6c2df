package verdict

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/summary"
	"github.com/turnload/turnload/internal/result/warning"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/metrics"
)

// CheckTargets reports a condition that does not parse, an unknown figure or an
// unknown warning, so that a typo is found before the run and not after it.
func CheckTargets(targets setup.Targets) error {
	everyKey := figures{&Summary{Figures: summary.Figures{PerGPU: &summary.PerGPU{}}}, analysis.WithEveryKey()}
	steady := &everyKey.summary.Windows.Steady
	steady.Tasks = &metrics.Tasks{Slowdown: new(metrics.Stats)}
	steady.ByClass = map[metrics.Class]metrics.Part{metrics.ClassMain: {}, metrics.ClassSubagent: {}, metrics.ClassSideCall: {}}
	var errs []error
	for _, c := range parseConditions(targets.Require) {
		_, err := everyKey.lookUp(c.key)
		if err = cmp.Or(c.err, err); err != nil {
			errs = append(errs, fmt.Errorf("--require %q: %w", c.text, err))
		}
	}
	for _, code := range targets.FailOn {
		if codes := warning.Codes(); !slices.Contains(codes, code) {
			errs = append(errs, fmt.Errorf("--fail-on %q: no such warning; there are %s", code, strings.Join(codes, ", ")))
		}
	}
	return errors.Join(errs...)
}

// missedTargets returns a sentence for each target that the run did not meet.
func (j *judge) missedTargets(analyzed *analysis.Analysis) []string {
	sentences := append([]string{}, j.misses(figures{j.summary, analyzed}, j.conditions)...)
	for _, code := range j.Run.Targets.FailOn {
		if j.summary.Warned(code) {
			sentences = append(sentences, fmt.Sprintf("the run has the warning %s, which --fail-on names", code))
		}
	}
	return sentences
}

// misses returns a sentence for each miss of the SLO, and for each of some conditions that does not hold.
func (j *judge) misses(f figures, conditions []condition) (sentences []string) {
	for _, p := range f.summary.Parts() {
		switch target := j.Run.Targets.Attainment; {
		case !j.missesSLO(p, p.SLOAttainment):
		case p.SLOAttainment == nil:
			sentences = append(sentences, "no request was attempted in the steady window, so the SLO is not shown to hold")
		default:
			sentences = append(sentences, fmt.Sprintf("%s of %ss met the SLO%s%s, and the target is %.4g%%",
				percentBelow(*p.SLOAttainment, target), summary.TurnNoun(p.RetryCount), inStage(p), f.summary.scaledClock(), 100*target))
		}
		sentences = append(sentences, j.missedTasks(p)...)
	}
	for _, c := range conditions {
		if err := c.checkParts(f); err != nil {
			sentences = append(sentences, fmt.Sprintf("%s is required, but %v", c.text, err))
		}
	}
	return sentences
}

// missesSLO lets a stage be empty, but not the whole window.
func (j *judge) missesSLO(p summary.Part, attainment *float64) bool {
	if attainment == nil {
		return j.Run.Targets.HasSLO() && p.Stage == 0
	}
	return j.Run.Targets.HasSLO() && *attainment < j.Run.Targets.Attainment
}

// judgesSpeed reports whether some target is about times or rates, and not only about counts.
func (j *judge) judgesSpeed() bool {
	return j.Run.Targets.HasSLO() || j.Run.Targets.JudgesTasks() || slices.ContainsFunc(j.conditions, func(c condition) bool { return c.onTimes() || c.onRates() })
}

func partName(p summary.Part) string {
	if p.Stage == 0 {
		return "the steady window"
	}
	return fmt.Sprintf("stage %d (%.4g sessions/s)", p.Stage, p.Rate)
}

func inStage(p summary.Part) string {
	if p.Stage == 0 {
		return ""
	}
	return " in " + partName(p)
}

// percentBelow rounds a share as everywhere, but never up to the target that it missed.
func percentBelow(share, target float64) string {
	return fmt.Sprintf("%.1f%%", min(100*share, 100*target-0.1))
}
