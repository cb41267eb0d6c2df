package report

import (
	"math"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/result/capacity"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/verdict"
	"github.com/turnload/turnload/internal/result/warning"
	"github.com/turnload/turnload/internal/setup"
)

func TestASearchGivesOneValueToPlanOn(t *testing.T) {
	trial := func(value float64, outcome capacity.Verdict, output float64) capacity.Trial {
		s := &verdict.Summary{}
		s.Windows.Steady.OutputTokensPerS = &output
		return capacity.Trial{Value: value, Verdict: outcome, Folder: "trial", Summary: s}
	}
	search := capacity.Search{
		First: &folder.Manifest{}, Vary: setup.VaryRate, Complete: true, PassValue: new(2.0), FailValue: new(2.2), Estimate: new(1.7), Low: new(1.5), High: new(1.9),
		Targets: setup.Targets{Attainment: 0.9, Require: []string{"error_count==0"}},
		Trials:  []capacity.Trial{trial(2.2, capacity.Fail, 4321), trial(2, capacity.Pass, 1), trial(3, capacity.None, 8765)},
	}
	show := func(want, unwanted string) (page string) {
		var terminal, html strings.Builder
		if PrintSearch(&terminal, &search) != nil || (searchView{&search}).page().write(&html) != nil {
			t.Fatal("the search cannot be shown")
		}
		for _, text := range []string{strings.Join(strings.Fields(terminal.String()), " "), html.String()} {
			if !strings.Contains(text, want) || strings.Contains(text, unwanted) || !strings.Contains(text, "error_count==0") {
				t.Errorf("want %q and no %q in:\n%s", want, unwanted, &terminal)
			}
		}
		return html.String()
	}
	if page := show("Plan on 1.7 sessions/s (90% interval: 1.5 to 1.9).", "holds 2"); !strings.Contains(page, "4321]") || strings.Contains(page, "8765") {
		t.Error("the charts must have the failed trial, and not the one without a verdict")
	}
	search.Trials[0].Pace, search.Estimate = new(1.2), new(2.4)
	show("that trial carried 120.0% of the requests", "are noisy")
	search.Estimate = new(1.7)
	search.Complete, search.Stopped = false, "The search was interrupted."
	show("The search was interrupted. Its trials so far point to 1.7", "Plan on")
	search.Estimate, search.Low, search.High, search.PassValue = nil, nil, nil, nil
	search.Trials[0].Findings = []string{"Three workers got no request."}
	show("In trial: Three workers got no request.", "Plan on")
}

func TestThePageAndTheJSONNameOneTrial(t *testing.T) {
	trial := func(name string, value, live float64, outcome capacity.Verdict) capacity.Trial {
		s := &verdict.Summary{Warnings: []folder.Warning{{Code: warning.FewSamples}, {Code: warning.OffPace}}}
		return capacity.Trial{Value: value, Level: math.Log(value), Verdict: outcome, Folder: name, Summary: s, Load: capacity.Load{LiveSessions: &live}}
	}
	search := capacity.Search{First: &folder.Manifest{}, Vary: setup.VaryConcurrency, Complete: true, Targets: setup.Targets{Attainment: 0.9}, Trials: []capacity.Trial{
		trial("trial-01", 8, 7.5, capacity.Pass), trial("trial-02", 16, 15, capacity.Fail), trial("trial-03", 8, 7.75, capacity.Pass),
	}}
	search.Conclude(func(float64) float64 { return 0 })
	var page strings.Builder
	if err := (searchView{&search}).page().write(&page); err != nil || *search.PassTrial != "trial-03" || *search.LiveSessions != 7.75 || search.Warnings() != nil {
		t.Fatalf("%v, %+v", err, search)
	}
	says(t, page.String(), "trial-03, had 7.75 live sessions", "in trial-03, at 8 concurrent sessions")
}
