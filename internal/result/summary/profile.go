package summary

import (
	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/metrics"
)

const (
	// A prediction has left its profile's range if more than mostBeyondRange of
	// its load is over rangeMargin times the heaviest that was measured.
	rangeMargin     = 1.25
	mostBeyondRange = 0.05
)

// ProfileFit returns the evidence for the engine profile that the run simulated, or nil.
func (f *Facts) ProfileFit() *worker.Fit {
	if c := f.Run.Settings.Cluster; c != nil && c.Simulator != nil {
		return c.Simulator.Profile
	}
	return nil
}

// An Excess counts how much of a load lies beyond a limit, which is 0 if unknown.
type Excess struct{ Beyond, All, Most float64 }

func (x *Excess) add(value, weight float64, limit int) {
	x.All += weight
	x.Most = max(x.Most, value)
	if limit > 0 && value > rangeMargin*float64(limit) {
		x.Beyond += weight
	}
}

// Large reports whether enough of the load is beyond the limit to affect a prediction.
func (x *Excess) Large() bool { return x.Beyond > mostBeyondRange*x.All }

func (t *tally) addPrompt(r *metrics.Record) {
	if fit := t.ProfileFit(); fit != nil && r.Window == metrics.Steady && r.Status != metrics.StatusSkipped {
		t.LongPrompts.add(float64(r.InputLength), 1, fit.Measured.MaxPrompt)
	}
}

// largeBatches weighs each scrape of an engine by its running requests, so that idle workers dilute nothing.
func (t *tally) largeBatches() (batches Excess) {
	fit := t.ProfileFit()
	if fit == nil {
		return batches
	}
	file, err := files.Open(t.Run.Path(folder.ScrapesFile))
	if err != nil {
		return batches // the analysis says what is wrong with the scrapes
	}
	defer file.Close()
	for row, err := range files.ReadJSONLines[schema.ScrapeRow](file, nil) {
		if err != nil || t.Run.WarmupEndUnix == nil || row.Unix < *t.Run.WarmupEndUnix {
			continue
		}
		if len(row.Ranks) == 0 {
			row.Ranks = []schema.Rank{{Figures: row.Figures}}
		}
		for _, rank := range row.Ranks {
			running := stats.Or(rank.Running, 0)
			batches.add(running, running, fit.Measured.MaxRunning)
		}
	}
	return batches
}
