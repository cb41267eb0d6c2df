package report

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/result/capacity"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
)

// needsRange reports a worker whose error outweighs the noise, so that the interval alone would mislead.
func (s searchView) needsRange() bool { return s.Range != nil || s.Worker.Margin() != nil }

// describe spells a value of the setting, with the GPUs of so many workers.
func (s searchView) describe(value float64) string {
	if s.GPUsPerWorker == nil {
		return s.Vary.Describe(value)
	}
	return s.Vary.Describe(value) + " (" + units.Counted(int(value)**s.GPUsPerWorker, "GPU") + ")"
}

// span spells two ends, of which one may be missing.
func span(low, high *float64, number func(float64) string) string {
	switch {
	case high == nil:
		return number(*low) + " or more"
	case low == nil:
		return number(*high) + " or less"
	}
	return number(*low) + " to " + number(*high)
}

// spanWithGPUs spells two values of the setting, and the GPUs of so many workers.
func (s searchView) spanWithGPUs(low, high *float64) string {
	if s.GPUsPerWorker == nil {
		return span(low, high, s.Vary.Number)
	}
	gpus := func(workers float64) string { return units.Count(int(workers) * *s.GPUsPerWorker) }
	return span(low, high, s.Vary.Number) + "; in GPUs, " + span(low, high, gpus)
}

// uncertainty says how far the estimate may be off.
func (s searchView) uncertainty() string {
	switch r := s.Range; {
	case !s.needsRange():
		return "90% interval: " + s.spanWithGPUs(s.Low, s.High)
	case r == nil || r.Low == nil && r.High == nil:
		return "no range is known for the worker's error"
	default:
		return "range with the worker's error: " + s.spanWithGPUs(r.Low, r.High)
	}
}

// safeEnd returns the end of the range, or else of the interval, that has the least load. It is nil if that was not found.
func (s searchView) safeEnd() *float64 {
	shown := *s.Search
	if s.Range != nil {
		shown.Low, shown.High = s.Range.Low, s.Range.High
	} else if s.needsRange() {
		return nil
	}
	lightest, _ := shown.Ends()
	return lightest
}

// rangeFindings says what the range rests on, or why there is none.
func (s searchView) rangeFindings() (findings []string) {
	switch {
	case !s.needsRange():
		return nil
	case s.Low == nil && s.High == nil && s.FailValue != nil:
		return []string{"A real worker may be faster than this one, and meet the targets."}
	case s.Low == nil && s.High == nil:
		return nil
	}
	noise := "By the noise of the trials alone, the 90% interval is " + span(s.Low, s.High, s.Vary.Number) + "."
	r := s.Range
	if r == nil {
		margin := s.Worker.Margin().String()
		if s.First.Virtual {
			return []string{noise + " This search did not try " + margin + "."}
		}
		return []string{noise + " For a range that allows " + margin + ", search with --virtual and the simulator's flags."}
	}
	findings = []string{"The range allows " + (&worker.Margin{Faster: r.Faster.Scaling, Slower: r.Slower.Scaling}).String() + ". " + noise}
	for _, side := range s.sides() {
		if missing := s.whyNoEnd(side); missing != "" {
			findings = append(findings, "An end of the range is missing, since the "+side.name+" worker "+missing+".")
		}
	}
	return findings
}

type namedSide struct {
	name string
	capacity.Side
	// found reports that the range has the end which this side stands for.
	found bool
}

// sides returns those that the search needed.
func (s searchView) sides() (sides []namedSide) {
	if s.Range == nil {
		return nil
	}
	sides = []namedSide{{"slower", s.Range.Slower, s.safeEnd() != nil}}
	if _, heaviest := s.Range.Faster.Search.Ends(); s.CanBeBettered() {
		sides = append(sides, namedSide{"faster", s.Range.Faster, heaviest != nil})
	}
	return sides
}

func (s searchView) whyNoEnd(side namedSide) string {
	switch tried := side.Search; {
	case side.found:
		return ""
	case tried == nil && s.Complete:
		return "was not tried: give a larger --budget"
	case tried == nil:
		return "was not tried"
	case !tried.Complete:
		return "was not tried to the end. " + strings.TrimSuffix(tried.Stopped, ".")
	case tried.FailValue == nil && tried.AnyPassed():
		return "failed no trial"
	case tried.FailValue == nil:
		return "got no verdict"
	default:
		return "is not shown to meet the targets at any load: it missed them with " + s.Vary.Describe(*tried.FailValue)
	}
}

// sidesTable leads to the searches on the slower and the faster worker.
func (s searchView) sidesTable() *table {
	t := &table{Head: []string{"Worker", "prefill time", "decode time", s.Vary.Unit(), "90% interval", "trials"}}
	add := func(name string, by worker.Scaling, of *capacity.Search) {
		interval := units.Unknown
		if of.Low != nil || of.High != nil {
			interval = span(of.Low, of.High, s.Vary.Number)
		}
		t.add(name, fmt.Sprintf("%.2fx", by.Prefill), fmt.Sprintf("%.2fx", by.Decode), units.Maybe(s.Vary.Number, of.Estimate), interval, units.Count(len(of.Trials)))
	}
	add("As given", worker.Scaling{Prefill: 1, Decode: 1}, s.Search)
	for _, side := range s.sides() {
		if side.Search != nil {
			add(capitalized(side.name), side.Scaling, side.Search)
			t.mark(0, "", link(filepath.Join(*side.Folder, SearchPage)))
		}
	}
	return t
}

// band shades what the headline gives. An open end reaches past every trial.
func (s searchView) band() []band {
	switch r := s.Range; {
	case s.Estimate == nil || s.needsRange() && (r == nil || r.Low == nil && r.High == nil):
		return nil
	case r == nil:
		return []band{{Name: "90% interval", From: *s.Low, To: *s.High}}
	default:
		return []band{{Name: "range with the worker's error", From: stats.Or(r.Low, 0), To: stats.Or(r.High, 1e9)}}
	}
}
