package compare

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gonum.org/v1/gonum/stat"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/verdict"
	"github.com/turnload/turnload/internal/result/warning"
)

// A Cell is one named set-up and the folders of its repeats.
type Cell struct {
	Name string   `json:"name"`
	Dirs []string `json:"runs"`
	// Error says why the cell has fewer runs than planned, if it has.
	Error string `json:"error,omitempty"`
}

// A Table sets any number of cells side by side. It is also their JSON.
type Table struct {
	Simulated bool   `json:"simulated"`
	Cells     []Side `json:"cells"`
	// Settings are those in which the cells differ.
	Settings []Setting `json:"settings"`
	Best     *Best     `json:"best"`
	// RunsLeft counts the runs that a sweep has yet to make.
	RunsLeft int `json:"runs_left,omitempty"`
	// Gate is set by ApplyGate.
	Gate *Gate `json:"-"`
	// Warnings has each code once a cell, in the words of its first run to have it.
	Warnings []folder.Warning `json:"-"`
}

// A Side is a cell with its figures.
type Side struct {
	Cell
	// Worker is the basis of its first run that has one, or of the first that went beyond it.
	Worker *worker.Basis `json:"worker,omitempty"`
	// RunsMissed counts the runs that missed a target.
	RunsMissed int `json:"runs_missed"`
	// RunsInconclusive counts those that had targets, and can show neither a pass nor a miss.
	RunsInconclusive int `json:"runs_inconclusive"`
	// Warnings are the codes of the warnings that any of its runs has.
	Warnings []string `json:"warnings"`
	// Metrics holds, by Figure.Key, each figure that any of its runs has.
	Metrics map[string]Spread `json:"metrics"`
	// Versus sets the cell against the first. Where it is nil for a later
	// cell, NotCompared says why.
	Versus      *Comparison `json:"versus_first"`
	NotCompared string      `json:"not_compared,omitempty"`

	Runs     []*Run `json:"-"`
	warnings []folder.Warning
}

// FallsShort reports whether a run of the side has not shown that it meets its targets.
func (s *Side) FallsShort() bool { return s.RunsMissed+s.RunsInconclusive > 0 }

// A Spread describes a figure over the runs of a cell.
type Spread struct {
	Mean float64 `json:"mean"`
	Min  float64 `json:"min"`
	Max  float64 `json:"max"`
	Runs int     `json:"runs"`
}

// A Run is a run and its analysis. Only the first of a side keeps its Requests,
// for charts, so that memory grows little with the repeats.
type Run struct {
	*analysis.Run
	Summary  *verdict.Summary
	Analysis *analysis.Analysis
	requests []request
}

// doubt returns why a run says nothing of its set-up, and what to change. It is "" for a sound run.
func (r *Run) doubt() string {
	switch s := r.Summary; {
	case s.Interrupted:
		return r.Dir + " did not reach its end; run it again"
	case s.Verdict.State == verdict.Inconclusive:
		return r.Dir + " is " + s.Shortfall(r.Targets)
	case s.Warned(warning.ShardsIncomplete):
		return r.Dir + " lacks some of its shards; run them all again together"
	case s.Doubts.Has(verdict.FarBeyondFit) || s.Doubts.Has(verdict.ShortLengths) || s.Doubts.Has(verdict.LostLoad):
		return "in " + r.Dir + " " + cmp.Or(s.Doubts[verdict.FarBeyondFit], s.Doubts[verdict.ShortLengths], s.Doubts[verdict.LostLoad])
	}
	return ""
}

// Doubt is that of the first run to have one, or "".
func (s *Side) Doubt() string {
	for _, run := range s.Runs {
		if doubt := run.doubt(); doubt != "" {
			return doubt
		}
	}
	return ""
}

// Cells sets cells side by side, and compares each with the first if both
// played the same workload. A folder that cannot be read costs only itself.
func Cells(cells []Cell) *Table {
	sides := make([]Side, len(cells))
	for i, cell := range cells {
		side, err := load(cell)
		if err != nil {
			side.Error = strings.TrimSpace(cell.Error + "\n" + err.Error())
		}
		switch {
		case i == 0:
		case len(side.Runs) == 0:
			side.NotCompared = "it has no run"
		case len(sides[0].Runs) == 0:
			side.NotCompared = "the first cell has no run"
		default:
			if side.Versus, err = compare(sides[0].Runs, side.Runs); err != nil {
				side.NotCompared = err.Error()
			}
		}
		sides[i] = side
	}
	table := newTable(sides)
	table.Best = best(sides)
	return table
}

func newTable(sides []Side) *Table {
	t := &Table{Cells: sides, Settings: differing(sides)}
	for _, side := range sides {
		t.Simulated = t.Simulated || slices.ContainsFunc(side.Runs, func(r *Run) bool { return r.Summary.Simulated })
		t.Warnings = append(t.Warnings, side.warnings...)
	}
	return t
}

// load returns a side with the runs that could be read, also with an error.
func load(cell Cell) (Side, error) {
	side := Side{Cell: Cell{cell.Name, []string{}, cell.Error}, Warnings: []string{}, Metrics: make(map[string]Spread)}
	var errs []error
	for _, dir := range cell.Dirs {
		errs = append(errs, side.add(dir))
	}
	for _, f := range Figures() {
		if values := f.values(side.Runs); len(values) > 0 {
			side.Metrics[f.Key] = Spread{stat.Mean(values, nil), slices.Min(values), slices.Max(values), len(values)}
		}
	}
	return side, errors.Join(errs...)
}

func (s *Side) add(dir string) error {
	opened, err := folder.Open(dir)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(s.Dirs, func(other string) bool { return files.Same(dir, other) }) {
		return fmt.Errorf("%s is given twice, and counts as one run only", dir)
	}
	if ending := opened.Ending; ending != nil && ending.Stop == folder.StopFailed {
		return fmt.Errorf("%s failed, so its figures are not those of its set-up: %s", dir, ending.Cause)
	}
	read, err := verdict.Read(opened, analysis.Inputs{})
	if err != nil {
		return err
	}
	run := &Run{read.Run, read.Summary, read.Analysis.Analysis, steadyRequests(read.Run, read.Analysis.Analysis)}
	if len(s.Runs) > 0 {
		run.Run = &analysis.Run{Run: opened}
	}
	s.Dirs, s.Runs = append(s.Dirs, dir), append(s.Runs, run)
	s.Worker = s.Worker.OrBeyond(run.Summary.Basis)
	if len(run.Summary.Missed) > 0 && run.Summary.Verdict.State != verdict.Inconclusive {
		s.RunsMissed++
	} else if run.Summary.Shortfall(run.Targets) != "" {
		s.RunsInconclusive++
	}
	for _, warning := range run.Summary.Warnings {
		if !slices.Contains(s.Warnings, warning.Code) {
			s.Warnings = append(s.Warnings, warning.Code)
			s.warnings = append(s.warnings, folder.Warning{Code: warning.Code, Message: dir + ": " + warning.Message})
		}
	}
	return nil
}
