package summary

import (
	"fmt"
	"math"
	"strings"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/metrics"
)

const (
	// A prediction has left its profile's range if more than mostBeyondRange of
	// its load is over rangeMargin times the heaviest that was measured.
	rangeMargin     = 1.25
	mostBeyondRange = 0.05
	// largeProfileError is the error above which a profile says little.
	largeProfileError = 0.15
)

// profileFit returns the evidence for the engine profile that the run simulated, or nil.
func (e *evidence) profileFit() *worker.Fit {
	if c := e.run.Settings.Cluster; c != nil && c.Simulator != nil {
		return c.Simulator.Profile
	}
	return nil
}

// A share counts how much of a load lies beyond a limit, which is 0 if unknown.
type share struct{ beyond, all, most float64 }

func (s *share) add(value, weight float64, limit int) {
	s.all += weight
	s.most = max(s.most, value)
	if limit > 0 && value > rangeMargin*float64(limit) {
		s.beyond += weight
	}
}

func (s *share) large() bool { return s.beyond > mostBeyondRange*s.all }

func (e *evidence) addPrompt(r *metrics.Record) {
	if fit := e.profileFit(); fit != nil && r.Window == metrics.Steady && r.Status != metrics.StatusSkipped {
		e.longPrompts.add(float64(r.InputLength), 1, fit.Measured.MaxPrompt)
	}
}

// largeBatches weighs each scrape of an engine by its running requests, so that idle workers dilute nothing.
func (e *evidence) largeBatches(limit int) (batches share) {
	file, err := files.Open(e.run.Path(folder.ScrapesFile))
	if err != nil {
		return batches // the analysis says what is wrong with the scrapes
	}
	defer file.Close()
	for row, err := range files.ReadJSONLines[schema.ScrapeRow](file, nil) {
		if err != nil || e.run.WarmupEndUnix == nil || row.Unix < *e.run.WarmupEndUnix {
			continue
		}
		if len(row.Ranks) == 0 {
			row.Ranks = []schema.Rank{{Figures: row.Figures}}
		}
		for _, rank := range row.Ranks {
			running := stats.Or(rank.Running, 0)
			batches.add(running, running, limit)
		}
	}
	return batches
}

func (e *evidence) beyondProfile(*Summary) string {
	fit := e.profileFit()
	if fit == nil {
		return ""
	}
	var parts []string
	if prompts := e.longPrompts; prompts.large() {
		parts = append(parts, fmt.Sprintf("%s of the prompts are well over its %s tokens, and reach %s",
			units.Percent(prompts.beyond/prompts.all), units.Count(fit.Measured.MaxPrompt), units.Count(int(prompts.most))))
	}
	if batches := e.largeBatches(fit.Measured.MaxRunning); batches.large() {
		parts = append(parts, fmt.Sprintf("%s of the decoding is in batches well over its %s, and they reach %s",
			units.Percent(batches.beyond/batches.all), units.Counted(fit.Measured.MaxRunning, "request"), units.Count(int(batches.most))))
	}
	if len(parts) == 0 {
		return ""
	}
	return "The load leaves the range in which the engine profile was measured: " + strings.Join(parts, "; ") +
		". Latencies there are extrapolated. Fit the profile on heavier load."
}

func (e *evidence) profileInexact(*Summary) string {
	fit := e.profileFit()
	if fit == nil || max(math.Abs(stats.Or(fit.Error.TTFT, 0)), math.Abs(stats.Or(fit.Error.TPOT, 0))) <= largeProfileError {
		return ""
	}
	return fmt.Sprintf("On load that its fit did not see, the engine profile was off by %s in TTFT and %s in TPOT. Expect no better of this prediction.",
		units.Maybe(units.Percent, fit.Error.TTFT), units.Maybe(units.Percent, fit.Error.TPOT))
}
