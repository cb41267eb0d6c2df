package verdict

import (
	"slices"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/summary"
	"github.com/turnload/turnload/internal/result/warning"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/metrics"
)

func (d *draft) stop(reason folder.Stop, after float64) {
	d.Ending = &folder.Ending{Unix: start + after, Interrupted: true, Stop: reason, Cause: "why"}
}

func (d *draft) failAll() {
	d.all(func(r *metrics.Record) { r.Status, r.ErrorKind = metrics.StatusError, new(metrics.KindConnect) })
}

func TestVerdict(t *testing.T) {
	for name, c := range map[string]struct {
		change       func(*draft)
		state        State
		says, labels string
	}{
		"met":        {func(*draft) {}, Passed, "All targets met. 100 of 100", ""},
		"missed":     {func(d *draft) { d.Targets.SLO.TTFTS = 0.1 }, Missed, "0.0% of requests met the SLO", ""},
		"no targets": {func(d *draft) { d.Targets = setup.Targets{} }, NoVerdict, "No targets", ""},
		"met on a scaled clock": {
			func(d *draft) {
				d.Cluster = new(cluster.DefaultConfig())
				d.Cluster.Simulator.Engine.Cost.Scale = 0.1
			}, Passed, "met with the simulator's times scaled by 0.1", "times scaled by 0.1"},
		"Ctrl-C": {
			func(d *draft) { d.stop(folder.StopInterrupted, 6) }, Interrupted, "4.00 s into a steady window of 10.0 s, so the targets are not shown", "interrupted"},
		"Ctrl-C in the warmup": {
			func(d *draft) { d.stop(folder.StopInterrupted, 1); d.records = nil }, Interrupted, "before its steady window", "interrupted"},
		"killed":        {func(d *draft) { d.Ending = nil }, Interrupted, "killed", "interrupted"},
		"gave up":       {func(d *draft) { d.stop(folder.StopGaveUp, 6) }, GaveUp, "gave up 4.00 s into", "gave up"},
		"a full disk":   {func(d *draft) { d.stop(folder.StopFailed, 13) }, NoVerdict, "stopped early in the drain", "stopped early"},
		"only failures": {func(d *draft) { d.stop(folder.StopGaveUp, 6); d.failAll() }, NothingSucceeded, "100 failed", "gave up"},
	} {
		d := healthy()
		d.Targets = setup.Targets{SLO: metrics.SLO{TTFTS: 1}, Attainment: 0.9}
		c.change(d)
		s := d.summarize(t)
		if s.Verdict.State != c.state || !strings.Contains(s.Verdict.Text, c.says) || strings.Join(s.Labels(), ",") != c.labels {
			t.Errorf("%s: %+v, labelled %q", name, s.Verdict, s.Labels())
		}
	}
}

func TestFailedPrimingIsTheVerdict(t *testing.T) {
	d := healthy()
	d.failAll()
	d.stop(folder.StopGaveUp, 0)
	run := &folder.Run{Dir: t.TempDir(), Manifest: d.Manifest}
	writeLines(t, run.Path(folder.PrimingFile), d.records[:7])
	writeLines(t, run.Path(folder.RecordsFile), d.records[:0])
	facts, err := summary.Read(run, nil)
	if err != nil {
		t.Fatal(err)
	}
	if s := conclude(facts, &analysis.Analysis{}); s.Verdict.State != NothingSucceeded || !strings.Contains(s.Verdict.Text, "priming failed for 7 sessions") || s.Warned(warning.FewSamples) {
		t.Errorf("%+v, with %v", s.Verdict, s.Warnings)
	}
}

func TestADeadServerIsNotBlamedOnTheClient(t *testing.T) {
	d := healthy()
	d.failAll()
	d.records[0].Status = metrics.StatusOK
	d.samples[5].LateBeatsS, d.Ending.PlannedTurns = slices.Repeat([]float64{0.5}, 50), 10
	s := d.summarize(t)
	if len(s.Warnings) != 2 || s.Warnings[0].Code != warning.RequestsFailed || strings.Contains(s.Warnings[1].Message, "Run longer") {
		t.Errorf("got %v", s.Warnings)
	}
}

func TestCacheWarningsFollowTheBestSource(t *testing.T) {
	for name, c := range map[string]struct {
		cached   *int
		analyzed analysis.Analysis
		says     string
	}{
		"counters stand in for usage":     {nil, analysis.Analysis{HitRatio: new(0.481)}, "48.1% is by the workers' counters"},
		"a healthy disaggregated cluster": {new(999), analysis.Analysis{HitRatio: new(0.48), Disaggregated: true, CacheSource: new(analysis.FromBreakdown)}, ""},
		"a warm disaggregated cluster":    {new(999), analysis.Analysis{HitRatio: new(0.9), Disaggregated: true, CacheSource: new(analysis.FromBreakdown)}, "90% of prompt tokens"},
		"usage without its cached":        {new(5000), analysis.Analysis{}, "must leave them out"},
	} {
		d := healthy()
		d.all(func(r *metrics.Record) { r.CachedTokens, r.EffectiveInputLength = c.cached, new(1000) })
		s := conclude(d.facts(t), &c.analyzed)
		if c.says == "" && len(s.Warnings) > 0 || c.says != "" && (len(s.Warnings) != 1 || !strings.Contains(s.Warnings[0].Message, c.says)) {
			t.Errorf("%s: %v", name, s.Warnings)
		}
	}
}

func TestDroppedCountsAreWarnedOf(t *testing.T) {
	d := healthy()
	d.records[0].CachedTokens, d.records[1].CachedTokens = new(0), nil
	if s := d.summarize(t); len(s.Warnings) != 1 || !strings.Contains(s.Warnings[0].Message, "missing from 1 of 100") {
		t.Errorf("got %v", s.Warnings)
	}
}

func TestAnImpossibleCountIsNotADroppedOne(t *testing.T) {
	d := healthy()
	d.records[1].CachedTokens, d.records[1].UsageFault = nil, metrics.UsageCachedAbovePrompt
	if s := d.summarize(t); len(s.Warnings) != 1 || s.Warnings[0].Code != warning.UsageCorrected {
		t.Errorf("got %v", s.Warnings)
	}
}

func TestCtrlCMakesNoRequestMiss(t *testing.T) {
	for stop, want := range map[folder.Stop]float64{folder.StopInterrupted: 100.0 / 125, folder.StopGaveUp: 100.0 / 150} {
		d := staged(10, ttfts(100, 0.2, 0))
		for i := range 50 { // half of them have waited longer than the SLO allows
			d.records = append(d.records, metrics.Record{Window: metrics.Steady, Status: metrics.StatusCancelled, LatencyS: new(0.5 + float64(i%2))})
		}
		d.stop(stop, 11)
		if s := d.summarize(t); *s.Windows.Steady.SLOAttainment != want || *s.Stages[0].SLOAttainment != want || s.Cancelled.Steady != 50 {
			t.Errorf("%s: %v attained, and %v in the stage; want %v", stop, *s.Windows.Steady.SLOAttainment, *s.Stages[0].SLOAttainment, want)
		}
	}
}
