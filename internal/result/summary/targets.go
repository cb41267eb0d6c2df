package summary

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/metrics"
)

// CheckTargets reports a condition that does not parse or an unknown warning,
// so that a typo is found before the run and not after it. analysisKeys is a JSON
// object with every key that Explained.Figures may have.
func CheckTargets(targets folder.Targets, analysisKeys json.RawMessage) error {
	var errs []error
	for _, text := range targets.Require {
		c, err := parseCondition(text)
		if err == nil {
			_, err = figure(&Summary{PerGPU: &PerGPU{}}, Explained{Figures: analysisKeys}, c.key)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("--require %q: %w", text, err))
		}
	}
	for _, code := range targets.FailOn {
		if !slices.Contains(codes(), code) {
			errs = append(errs, fmt.Errorf("--fail-on %q: no such warning; there are %s", code, strings.Join(codes(), ", ")))
		}
	}
	return errors.Join(errs...)
}

// A part is the steady window, or one of its stages.
type part struct {
	*metrics.Summary
	// stage counts from 1, and is 0 for the whole window.
	stage int
	rate  float64
}

// parts returns what the targets must hold for: a busy stage must not hide behind quiet ones.
func (s *Summary) parts() []part {
	parts := []part{{Summary: &s.Windows.Steady}}
	for i := range s.Stages {
		if stage := &s.Stages[i]; len(s.Stages) > 1 && (stage.Rate > 0 || stage.RequestCount > 0) {
			parts = append(parts, part{&stage.Summary, i + 1, stage.Rate})
		}
	}
	return parts
}

func (p part) name() string {
	if p.stage == 0 {
		return "the steady window"
	}
	return fmt.Sprintf("stage %d (%.4g sessions/s)", p.stage, p.rate)
}

// missed returns a sentence for each target that the run did not meet.
func missed(targets folder.Targets, s *Summary, explained Explained) []string {
	sentences := []string{}
	for _, p := range s.parts() {
		switch {
		case !targets.HasSLO():
		case p.SLOAttainment == nil && p.stage == 0:
			sentences = append(sentences, "no request was attempted in the steady window, so the SLO is not shown to hold")
		case p.SLOAttainment != nil && *p.SLOAttainment < targets.Attainment:
			sentences = append(sentences, fmt.Sprintf("%s of requests met the SLO%s%s, and the target is %.4g%%",
				percentBelow(*p.SLOAttainment, targets.Attainment), p.inStage(), s.scaledClock(), 100*targets.Attainment))
		}
	}
	for _, text := range targets.Require {
		c, err := parseCondition(text)
		if err == nil {
			err = c.check(s, explained)
		}
		for _, p := range s.parts()[1:] {
			if err == nil && c.limitsLatency() && p.RequestCount > 0 {
				if err = c.check(&Summary{Windows: ByWindow[metrics.Summary]{Steady: *p.Summary}}, Explained{}); err != nil {
					err = fmt.Errorf("%w%s", err, p.inStage())
				}
			}
		}
		if err != nil {
			sentences = append(sentences, fmt.Sprintf("%s is required, but %v", text, err))
		}
	}
	for _, code := range targets.FailOn {
		if s.Warned(code) {
			sentences = append(sentences, fmt.Sprintf("the run has the warning %s, which --fail-on names", code))
		}
	}
	return sentences
}

func (p part) inStage() string {
	if p.stage == 0 {
		return ""
	}
	return " in " + p.name()
}

// percentBelow rounds a share as everywhere, but never up to the target that it missed.
func percentBelow(share, target float64) string {
	return fmt.Sprintf("%.1f%%", min(100*share, 100*target-0.1))
}
