package search

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/turnload/turnload/internal/experiment/run"
	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/result"
	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/capacity"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/report"
	"github.com/turnload/turnload/internal/result/verdict"
	"github.com/turnload/turnload/internal/setup"
)

// The files of a search's folder, beside the folders of its trials.
const (
	recordFile = "trials.json"
	resultFile = "search.json"
	PageFile   = report.SearchPage
)

var errNoTrial = errors.New("has not made a trial")

// A record is trials.json: what the result needs and the trials' folders do not
// say. It is written before and after each trial, so a kill loses nothing.
type record struct {
	FormatVersion int             `json:"format_version"`
	Vary          setup.Vary      `json:"vary"`
	Variability   run.Variability `json:"variability"`
	// Worker is the basis of a simulated one, under the prompts of the whole trace.
	Worker *worker.Basis `json:"worker,omitempty"`
	// Margin is set once the search has gone on to a slower and a faster worker.
	Margin *worker.Margin `json:"margin,omitempty"`
	Trials []trialRecord  `json:"trials"`
	Spent  time.Duration  `json:"spent_ns"`
	// Stopped says why the search is not complete, or is "" if it is.
	Stopped string `json:"stopped"`
}

type trialRecord struct {
	Number int     `json:"number"`
	Value  float64 `json:"value"`
	// Draw is the demand of the sessions that its seed drew, over the long-run mean.
	Draw   float64 `json:"draw"`
	Ending ending  `json:"ending"`
	// Requests counts those of its steady window, to notice records that have gone since.
	Requests int `json:"requests"`
}

func (t trialRecord) folder() string { return fmt.Sprintf("trial-%02d", t.Number) }

// estimate updates a result from its trials so far.
func (r *record) estimate(s *capacity.Search) {
	s.Conclude(func(value float64) float64 {
		switch r.Vary {
		case setup.VaryConcurrency:
			return r.Variability.SwingAtConcurrency(value)
		case setup.VaryWorkers:
			return r.Variability.SwingAtRate(s.Trials[0].Rate)
		}
		return r.Variability.SwingAtRate(value)
	})
}

// conclude completes a result that has all its trials.
func (r *record) conclude(s *capacity.Search) {
	r.estimate(s)
	s.DropUnsupportedEstimate()
	s.CountGPUs()
	s.CountUsers()
	s.Worker = cmp.Or(r.Worker, s.Worker)
	s.Complete, s.Stopped, s.SpentS = r.Stopped == "", r.Stopped, r.Spent.Seconds()
}

func save(s *capacity.Search) error {
	return errors.Join(folder.WriteJSON(filepath.Join(s.Folder, resultFile), s), report.WriteSearch(filepath.Join(s.Folder, PageFile), s))
}

// IsFolder reports whether dir is the folder of a search.
func IsFolder(dir string) bool {
	return files.Exists(filepath.Join(dir, recordFile)) || files.Exists(filepath.Join(dir, resultFile))
}

// Rebuild judges the trials in a search's folder again, and writes its result and
// its page. If a trial cannot be read, it leaves both as they are and returns no result.
func Rebuild(ctx context.Context, dir string) (*capacity.Search, error) {
	r, err := folder.ReadJSON[record](filepath.Join(dir, recordFile))
	if errors.Is(err, fs.ErrNotExist) {
		return rebuildPage(ctx, dir)
	} else if err != nil {
		return nil, err
	}
	s := &capacity.Search{Vary: r.Vary, Folder: dir}
	for _, t := range r.Trials {
		if min(t.Value, t.Draw, r.Variability.LifeS) <= 0 || r.Variability.Variance < 0 {
			return nil, fmt.Errorf("%s: a value is out of range", filepath.Join(dir, recordFile))
		}
		trial, err := readTrial(ctx, filepath.Join(dir, t.folder()))
		if err == nil && trial.Summary.Attempted.Steady < t.Requests {
			return nil, fmt.Errorf("%s has lost records since it was run", trial.Run.Dir)
		} else if err == nil {
			s.Add(t.judge(r.Vary, trial).Trial, &trial.Run.Manifest)
		} else if t.Ending != "" || ctx.Err() != nil { // a killed trial may have nothing to read
			return nil, err
		}
	}
	if len(s.Trials) == 0 {
		return nil, fmt.Errorf("the search in %s %w", dir, errNoTrial)
	}
	r.conclude(s)
	if r.Margin != nil {
		slower, slowerErr := rebuildSide(ctx, filepath.Join(dir, slowerFolder))
		faster, fasterErr := rebuildSide(ctx, filepath.Join(dir, fasterFolder))
		if err := cmp.Or(slowerErr, fasterErr); err != nil {
			return nil, err
		}
		s.Widen(r.Margin, slower, faster)
	}
	return s, save(s)
}

// rebuildPage is for a search of a release that kept no record. Its estimate cannot
// be worked out again without the trace, so search.json stays, with its verdicts.
func rebuildPage(ctx context.Context, dir string) (*capacity.Search, error) {
	path := filepath.Join(dir, resultFile)
	s, err := folder.ReadJSON[capacity.Search](path)
	if err != nil {
		return nil, err
	}
	if s.Vary == "" { // the first release varied only the rate, and made no estimate
		s.Vary, s.PassValue, s.FailValue = setup.VaryRate, s.PassRate, s.FailRate
	}
	stored := s.Trials
	s.Folder, s.Trials = dir, nil
	for _, t := range stored {
		trial, err := readTrial(ctx, filepath.Join(dir, filepath.Base(t.Folder)))
		if err != nil {
			return nil, err
		}
		now := trialRecord{Ending: finished}.judge(s.Vary, trial)
		t.Value, t.Seed = cmp.Or(t.Value, t.Rate), now.Seed
		t.Summary, t.Findings, t.TooFew = now.Summary, now.Findings, now.TooFew && t.Verdict == capacity.None
		s.Add(t, &trial.Run.Manifest)
	}
	if len(s.Trials) == 0 || s.Estimate != nil && (s.Low == nil || s.High == nil) {
		return nil, fmt.Errorf("%s lacks keys that the page needs; report on each trial instead", path)
	}
	if !s.Complete {
		s.Stopped = "The search stopped early."
	}
	return &s, report.WriteSearch(filepath.Join(dir, PageFile), &s)
}

// readTrial also writes a trial's own results if it has no page for the search's to link to, as after a kill.
func readTrial(ctx context.Context, dir string) (*verdict.Result, error) {
	opened, err := folder.Open(dir)
	if err := cmp.Or(context.Cause(ctx), err); err != nil {
		return nil, err
	}
	explained, err := verdict.Read(opened, analysis.Inputs{})
	if err == nil && !files.Exists(opened.Path(folder.ReportFile)) {
		err = result.Save(opened, explained)
	}
	return explained, err
}
