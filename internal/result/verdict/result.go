// Package verdict concludes a run, in one direction: from the facts of summary and
// analysis to the warnings, from those to the missed targets, the doubts and
// the verdict, and last to the findings.
package verdict

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/summary"
	"github.com/turnload/turnload/internal/result/warning"
	"github.com/turnload/turnload/internal/setup"
)

// A Result is all that is known of a run.
type Result struct {
	Run      *analysis.Run
	Summary  *Summary
	Analysis *Analysis
}

// Summary is window_summary.json. It is small, so a search keeps one for each trial.
type Summary struct {
	Verdict Verdict `json:"verdict"`
	// Missed says, in sentences, which of the user's targets were not met.
	Missed   []string         `json:"targets_missed"`
	Warnings []folder.Warning `json:"warnings"`
	// Simulated is by run.json or by the scrapes, and so is TimeScale: the factor on a simulator's times, unless it is 1.
	Simulated bool     `json:"simulated"`
	TimeScale *float64 `json:"time_scale"`
	// Basis says what a simulator's speed rests on, unless that is the built-in worker.
	Basis *worker.Basis `json:"worker,omitempty"`
	summary.Figures
	// PolicyComparison is that of --compare-policies.
	PolicyComparison *PolicyComparison `json:"policy_comparison,omitempty"`

	// Unmet is the part of Missed that --require and --fail-on give.
	Unmet  []string `json:"-"`
	Doubts Doubts   `json:"-"`
	// LateS is the p99 of how late the client and the simulator ran, if that got a warning.
	LateS float64 `json:"-"`
}

// Analysis is analysis.json.
type Analysis struct {
	Findings []string `json:"findings"`
	*analysis.Analysis
}

// Read summarizes, analyzes and concludes a run, and writes nothing.
func Read(dir *folder.Run, in analysis.Inputs) (*Result, error) {
	run, err := analysis.Read(dir)
	if err != nil {
		return nil, err
	}
	analyzed, err := run.Analyze(in)
	if err != nil {
		return nil, err
	}
	return Conclude(run, analyzed)
}

// Conclude judges a run that has been analyzed.
func Conclude(run *analysis.Run, analyzed *analysis.Analysis) (*Result, error) {
	policies, err := readPolicyComparison(run.Run)
	if err != nil {
		return nil, err
	}
	r := &Result{run, conclude(run.Facts, analyzed), &Analysis{Analysis: analyzed}}
	r.SetPolicyComparison(policies)
	return r, nil
}

// A judge holds a run's facts against its targets. Each step reads only what the steps before it have put into summary.
type judge struct {
	*summary.Facts
	conditions []condition
	summary    *Summary
}

func conclude(facts *summary.Facts, analyzed *analysis.Analysis) *Summary {
	s := &Summary{
		Figures: facts.Figures, Basis: facts.Basis, Warnings: warning.List(facts, analyzed),
		Simulated: analyzed.Simulated, TimeScale: cmp.Or(timeScale(facts.Run.TimeScale()), timeScale(analyzed.Scraped.TimeScale)),
	}
	j := &judge{facts, parseConditions(facts.Run.Targets.Require), s}
	s.Missed = j.missedTargets(analyzed)
	s.Unmet = s.Missed[len(j.misses(figures{summary: s}, nil)):]
	s.Doubts, s.LateS = j.doubts(), j.lateS()
	s.Verdict = j.verdict()
	return s
}

// timeScale is nil for times that are not scaled.
func timeScale(scale float64) *float64 {
	if scale <= 0 || scale == 1 {
		return nil
	}
	return &scale
}

// Warned reports whether the run has a warning with the given code.
func (s *Summary) Warned(code string) bool { return warning.Has(s.Warnings, code) }

// Labels returns what a reader must know before any figure.
func (s *Summary) Labels() []string {
	var labels []string
	if s.Simulated {
		labels = append(labels, "simulated")
	}
	if label := s.Basis.Label(); label != "" {
		labels = append(labels, label)
	}
	if s.TimeScale != nil {
		labels = append(labels, fmt.Sprintf("times scaled by %g", *s.TimeScale))
	}
	if s.Interrupted {
		labels = append(labels, cmp.Or(map[folder.Stop]string{folder.StopGaveUp: "gave up", folder.StopFailed: "stopped early"}[s.Stop], "interrupted"))
	}
	return labels
}

// Shortfall says why a run has not passed the targets that it was given. It is "" if it has, or had none.
func (s *Summary) Shortfall(targets setup.Targets) string {
	switch {
	case s.Verdict.State == Passed || !hasTargets(targets):
		return ""
	case s.Verdict.State != Inconclusive && len(s.Missed) > 0:
		return "target missed: " + strings.Join(s.Missed, "; ")
	}
	return strings.ToLower(s.Verdict.Text[:1]) + strings.TrimSuffix(s.Verdict.Text[1:], ".")
}

// scaledClock qualifies a statement about times, if they were not real ones.
func (s *Summary) scaledClock() string {
	if s.TimeScale == nil {
		return ""
	}
	return fmt.Sprintf(" with the simulator's times scaled by %g", *s.TimeScale)
}
