package search

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"time"

	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/result/capacity"
)

// The searches on a slower and on a faster worker have these folders, within that of the main one.
const slowerFolder, fasterFolder = "slower", "faster"

const (
	// Each side makes a third as many trials as the main search, and at least fewestSideTrials.
	sideShare, fewestSideTrials = 1.0 / 3, 8
	// bracketTrials are about as many as a side needs to find its edge.
	bracketTrials = 3
	// mainShare is what that leaves the main search of a budget.
	mainShare = 1 / (1 + 2*sideShare)
)

// margin returns the workers that the search must try besides its own, or nil. In real time they would take too long.
func (s *search) margin() *worker.Margin {
	if !s.base.Virtual || s.side != "" {
		return nil
	}
	return s.record.Worker.Margin()
}

// searchSides repeats a search that has found something on the workers of its margin, within what is left of the budget.
func (s *search) searchSides(ctx context.Context, margin *worker.Margin) (slower, faster *capacity.Search, err error) {
	s.record.Margin = margin
	if err := s.saveRecord(); err != nil {
		return nil, nil, err
	}
	left, both := s.base.Search.Budget-s.record.Spent, s.result.CanBeBettered()
	share := left
	if both {
		// The slower worker gives the end to plan on, so a small budget goes to that.
		share = max(left/2, min(left, bracketTrials*s.base.Length()))
	}
	if slower, err = s.searchSide(ctx, slowerFolder, margin.Slower, share); err != nil || !both {
		return slower, nil, err
	}
	if slower != nil {
		left -= time.Duration(slower.SpentS * float64(time.Second))
	}
	faster, err = s.searchSide(ctx, fasterFolder, margin.Faster, left)
	return slower, faster, err
}

func (s *search) searchSide(ctx context.Context, name string, by worker.Scaling, budget time.Duration) (*capacity.Search, error) {
	side := &search{SearchOptions: s.base.Search, base: s.base, longRun: s.longRun, stderr: s.stderr, side: name}
	side.base.ScaleWorker(by)
	side.base.Out = filepath.Join(s.result.Folder, name)
	side.mostTrials = max(fewestSideTrials, int(sideShare*float64(len(s.result.Trials))))
	side.Start = s.axis().Nearest(s.axis().Load(*cmp.Or(s.result.PassValue, s.result.Estimate)) / math.Sqrt(by.Prefill*by.Decode))
	if side.Budget > 0 {
		side.Budget = max(budget, 1) // 0 would be no limit
	}
	fmt.Fprintf(s.stderr, "\n=== For the range, a %s worker: its prefills take %.2f times as long, and its decodes %.2f times\n", name, by.Prefill, by.Decode)
	result, err := side.run(ctx)
	if errors.Is(err, errSpent) {
		fmt.Fprintln(s.stderr, "The budget has no room for a trial.")
		return nil, nil
	}
	if _, doubt := errors.AsType[doubtError](err); doubt {
		return result, nil // it leaves its end of the range open
	}
	return result, err
}

// rebuildSide returns nil for a side that has not made a trial.
func rebuildSide(ctx context.Context, dir string) (*capacity.Search, error) {
	if !IsFolder(dir) {
		return nil, nil
	}
	side, err := Rebuild(ctx, dir)
	if errors.Is(err, errNoTrial) {
		return nil, nil
	}
	return side, err
}
