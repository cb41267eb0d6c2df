package report

import (
	"cmp"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/compare"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/metrics"
)

// WriteComparison writes the page of compare.Two or compare.Cells to path,
// whole or not at all.
func WriteComparison(path string, t *compare.Table) error {
	p := &page{Title: "Comparison of " + units.Counted(len(t.Cells), "set-up"), Labels: labelsOf(t.Cells...), Basis: noteOnCells(t)}
	p.Verdict, p.Tone = cellsConclusion(t)
	p.Findings, p.Facts = cellsFindings(t), cellsFacts(t)
	first, last := sideBySide(t), section{Title: "Differences"}
	for _, side := range t.Cells {
		if len(side.Runs) > 0 && p.Subtitle == "" {
			p.Subtitle = workloadTitle(&side.Runs[0].Manifest)
		}
		if side.Versus != nil {
			last.Panels = append(last.Panels, panel{
				Title: side.Name + " against " + t.Cells[0].Name, Wide: true, Table: differenceTable(t.Cells[0], side), Note: side.Versus.Explain(),
			})
		}
	}
	if len(t.Cells) == 2 && len(last.Panels) == 1 && t.Cells[0].Error+t.Cells[1].Error == "" {
		p.Verdict, p.Tone = conclusion(t.Cells[0], t.Cells[1])
		p.Verdict, p.Findings = joinKnown(" ", describeMisses(t), p.Verdict), t.Cells[1].Versus.Notes
		if t.Gate != nil {
			p.Findings = append([]string{p.Verdict}, p.Findings...)
			p.Verdict, p.Tone = t.Gate.Text, cmp.Or(when(t.Gate.State != compare.GatePassed, bad), when(!t.Cells[1].FallsShort(), good))
		}
		for _, side := range t.Cells {
			p.Subtitle += fmt.Sprintf(" · %s: %s", side.Name, clip(strings.Join(side.Dirs, ", "), 80))
		}
		first, last = last, first
	}
	if p.Tone == good && slices.ContainsFunc(t.Cells, func(side compare.Side) bool { return side.Worker.Label() != "" }) {
		p.Tone = doubtful
	}
	if t.RunsLeft > 0 {
		p.Verdict, p.Tone = describeRunsLeft(t)+" "+p.Verdict, ""
	}
	if hasRouter(t) {
		p.Sections = []section{{"Router", []panel{{Title: routerFlagsTitle(t), Wide: true, Code: routerFlags(t, ""), Note: describeRouter(t)}}}}
	}
	p.Sections = append(p.Sections, first)
	if warnings := warningsTable(t); warnings.Rows != nil {
		p.Sections = append(p.Sections, section{"Warnings", []panel{{Wide: true, Table: warnings}}})
	}
	p.Sections = append(p.Sections, section{"The first run of each, overlaid", overlays(t)})
	if last.Panels != nil {
		p.Sections = append(p.Sections, last)
	}
	p.Sections = append(p.Sections, section{"Runs", []panel{{Wide: true, Table: runsTable(filepath.Dir(path), t)}}})
	return p.save(path)
}

func sideBySide(t *compare.Table) section {
	s := section{Title: "Side by side"}
	for _, cells := range cellsTables(t) {
		s.Panels = append(s.Panels, panel{Wide: true, Table: cells})
	}
	s.Panels[len(s.Panels)-1].Note = cellsKey(t)
	if len(t.Cells) > 2 && len(t.Settings) > 0 {
		s.Panels = append(s.Panels, panel{Title: "What differs", Wide: true, Table: settingsTable(t)})
	}
	return s
}

// sharedSLO returns the limits that can be drawn as one line for all cells.
func sharedSLO(t *compare.Table) metrics.SLO {
	var all []metrics.SLO
	for _, side := range t.Cells {
		for _, run := range side.Runs {
			all = append(all, constantLimits(run.Targets.SLO))
		}
	}
	if all = slices.Compact(all); len(all) != 1 {
		return metrics.SLO{}
	}
	return all[0]
}

// overlays draws the first run of each cell, each from its own start.
func overlays(t *compare.Table) []panel {
	end, fewest := 1e-3, math.MaxInt
	var gaps []gap
	for _, side := range t.Cells {
		if len(side.Runs) > 0 {
			run := side.Runs[0].Run
			end, fewest, gaps = max(end, endOf(run)), min(fewest, len(run.Requests)), append(gaps, findGaps(run, nil)...)
		}
	}
	slo, grids := sharedSLO(t), requestGrids(newGrids(end, gaps[:min(len(gaps), maxGaps)]), fewest)
	var ttfts, tpots, latencies, overTime []series
	for i, side := range t.Cells {
		if len(side.Runs) > 0 {
			requests := side.Runs[0].Requests
			ttfts = append(ttfts, distribution(side.Name, i, requests, analysis.TTFT))
			tpots = append(tpots, distribution(side.Name, i, requests, analysis.TPOT))
			latencies = append(latencies, distribution(side.Name, i, requests, analysis.Latency))
			overTime = append(overTime, requestLine(side.Name, i, grids, requests, percentileMs(analysis.TTFT, 0.9)))
		}
	}
	return []panel{
		plot("TTFT distribution", noSuccess, distributionChart("TTFT", slo.TTFTS, ttfts...)),
		plot("TPOT distribution", noSuccess, distributionChart("TPOT", slo.TPOTS, tpots...)),
		plot("Latency distribution", noSuccess, distributionChart("latency", slo.LatencyS, latencies...)),
		plot("TTFT p90 by time of dispatch", noSuccess, timeChart(end, axis{Label: "TTFT (ms)", Log: true, Limit: 1000 * slo.TTFTS}, grids, overTime...)),
	}
}

func runsTable(pageDir string, cells *compare.Table) *table {
	t := &table{Head: []string{"Set-up", "folder", "seed", "successes", "TTFT p90", "TPOT p90", "hit ratio", "workload"}, Words: map[int]bool{1: true, 7: true}}
	for _, side := range cells.Cells {
		for _, run := range side.Runs {
			w := &run.Summary.Windows.Steady
			t.add(side.Name, run.Dir, fmt.Sprint(run.Seed), units.Count(w.SuccessCount), seconds(w.TTFT.P90), seconds(w.TPOT.P90),
				percent(run.Analysis.HitRatio), workloadTitle(&run.Manifest))
			from, _ := filepath.Abs(pageDir) // without a working folder, Rel fails too and there is no link
			to, _ := filepath.Abs(run.Dir)
			if dir, err := filepath.Rel(from, to); err == nil {
				t.mark(1, "", reportLink(dir))
			}
		}
	}
	return t
}

func cellsFacts(t *compare.Table) []fact {
	var targets, codes []string
	for _, side := range t.Cells {
		codes = append(codes, side.Warnings...)
		if len(side.Runs) > 0 {
			targets = append(targets, describeTargets(side.Runs[0].Targets))
		}
	}
	slices.Sort(codes)
	slices.Sort(targets)
	differs := describeSettings(t)
	if len(t.Cells) > 2 && len(t.Settings) > 0 {
		differs = strings.Join(settingsTable(t).Head[1:], ", ")
	}
	return []fact{
		{"What differs", differs},
		{"Targets", strings.Join(slices.Compact(targets), " | ")},
		{"Warnings", cmp.Or(strings.Join(slices.Compact(codes), ", "), "none")},
	}
}

// warningsTable has one row for each code, in the words of the first run to have it.
func warningsTable(cells *compare.Table) *table {
	t := &table{Head: []string{"Warning", "set-ups", "in the first of them"}, Words: map[int]bool{1: true, 2: true}}
	for _, warning := range cells.Warnings {
		if slices.ContainsFunc(t.Rows, func(row []cell) bool { return row[0].Text == warning.Code }) {
			continue
		}
		var names []string
		for _, side := range cells.Cells {
			if slices.Contains(side.Warnings, warning.Code) {
				names = append(names, side.Name)
			}
		}
		t.add(warning.Code, strings.Join(names, ", "), warning.Message)
	}
	return t
}
