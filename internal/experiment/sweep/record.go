package sweep

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/result/compare"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/report"
	"github.com/turnload/turnload/internal/stats"
)

// The files of a sweep's folder, beside a folder for each cell.
const (
	recordFile = "cells.json"
	resultFile = "sweep.json"
	PageFile   = "sweep.html"
)

// A record is cells.json: the cells in the plan's order, with the runs that are done.
// It is written before the first run and after each, so a kill loses nothing.
// Its keys are among those of sweep.json, which stands in for it in older folders.
type record struct {
	FormatVersion int            `json:"format_version"`
	Cells         []compare.Cell `json:"cells"`
	RunsLeft      int            `json:"runs_left"`
}

func (s *Sweep) record() record {
	r := record{FormatVersion: folder.FormatVersion, Cells: make([]compare.Cell, len(s.cells))}
	for _, step := range s.steps {
		cell := &r.Cells[step.cell]
		cell.Name = s.cells[step.cell].Name
		switch {
		case step.done:
			cell.Dirs = append(cell.Dirs, runFolder(step.repeat))
		case step.err != nil:
			cell.Error = step.err.Error()
		default:
			r.RunsLeft++
		}
	}
	return r
}

func (s *Sweep) saveRecord() error {
	return folder.WriteJSON(filepath.Join(s.dir, recordFile), s.record())
}

// Compare sets the cells side by side.
func (s *Sweep) Compare() *compare.Table { return s.record().compare(s.dir) }

func (r record) compare(dir string) *compare.Table {
	for _, cell := range r.Cells {
		for i, run := range cell.Dirs {
			cell.Dirs[i] = filepath.Join(dir, cell.Name, filepath.Base(run)) // the folder may have moved
		}
	}
	table := compare.Cells(r.Cells)
	table.RunsLeft = r.RunsLeft
	return table
}

// IsFolder reports whether dir is the folder of a sweep.
func IsFolder(dir string) bool {
	return files.Exists(filepath.Join(dir, recordFile)) || files.Exists(filepath.Join(dir, resultFile)) || len(findRuns(dir).Cells) > 0
}

// Read compares the cells in a sweep's folder again. A run that was done but
// cannot be read is an error, so that no result is replaced by one with fewer runs.
func Read(dir string) (*compare.Table, error) {
	r, err := folder.ReadJSON[record](filepath.Join(dir, recordFile))
	if errors.Is(err, fs.ErrNotExist) {
		r, err = folder.ReadJSON[record](filepath.Join(dir, resultFile))
	}
	if errors.Is(err, fs.ErrNotExist) {
		r, err = findRuns(dir), nil
	}
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(r.Cells, func(c compare.Cell) bool { return len(c.Dirs) > 0 || c.Error != "" }) {
		return nil, fmt.Errorf("the sweep in %s has not finished a run", dir)
	}
	table := r.compare(dir)
	for i, side := range table.Cells {
		if len(side.Dirs) < len(r.Cells[i].Dirs) {
			return nil, errors.New(side.Error)
		}
		for _, run := range side.Runs {
			if run.Summary.Successes() == 0 {
				return nil, fmt.Errorf("%s has lost records since it was run", run.Dir)
			}
		}
	}
	return table, nil
}

// findRuns is for a sweep that an earlier release did not finish. The plan's order
// shows in when the cells began; virtual ones all begin at once, and go by name.
func findRuns(dir string) (r record) {
	began := make(map[string]float64)
	entries, _ := os.ReadDir(dir) // what cannot be listed has no runs
	for _, entry := range entries {
		cell := compare.Cell{Name: entry.Name()}
		runs, _ := fs.Glob(os.DirFS(filepath.Join(dir, cell.Name)), "run-*")
		for _, name := range runs {
			if done := openDone(filepath.Join(dir, cell.Name, name)); done != nil {
				cell.Dirs = append(cell.Dirs, name)
				began[cell.Name] = cmp.Or(began[cell.Name], stats.Or(done.RunStartUnix, 0))
			}
		}
		if cell.Dirs != nil {
			r.Cells = append(r.Cells, cell)
		}
	}
	slices.SortStableFunc(r.Cells, func(a, b compare.Cell) int { return cmp.Compare(began[a.Name], began[b.Name]) })
	return r
}

// Save writes the comparison of the cells into a sweep's folder.
func Save(dir string, table *compare.Table) error {
	return errors.Join(folder.WriteJSON(filepath.Join(dir, resultFile), table), report.WriteComparison(filepath.Join(dir, PageFile), table))
}
