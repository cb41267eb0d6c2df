package grid

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
)

// tolerance is the points of attainment by which a policy may trail before it has lost a cell.
const tolerance = 1

// An outcome is what the policies attained in a cell.
type outcome struct {
	cell
	// runs are by seed. A rival that stopped early has fewer.
	runs      map[policy][]figures
	bestRival policy
}

func printRow(w io.Writer, cells ...string) { fmt.Fprintf(w, "| %s |\n", strings.Join(cells, " | ")) }

func code(p policy) string { return "`" + string(p) + "`" }

func formatLead(points, standardError float64) string {
	if math.IsNaN(standardError) { // of one seed
		return fmt.Sprintf("%+.1f", points)
	}
	return fmt.Sprintf("%+.1f ±%.1f", points, standardError)
}

// printCells holds the subject against the best rival of each cell.
func printCells(w io.Writer, outcomes []outcome, subject policy) {
	printRow(w, "Workload", "Worker", "Cache", "Workers", "Load", "Attainment, %", "Hits, %", "Best other policy", "Its attainment", "Its hits", "Difference")
	fmt.Fprintln(w, "|---|---|---|--:|---|--:|--:|---|--:|--:|--:|")
	lost, won := 0, 0
	for _, o := range outcomes {
		own, rival := mean(o.runs[subject]), mean(o.runs[o.bestRival])
		points, standardError := lead(o.runs[subject], o.runs[o.bestRival])
		difference := formatLead(points, standardError)
		if points < -tolerance {
			lost, difference = lost+1, "**"+difference+"**"
		} else if points > tolerance {
			won++
		}
		printRow(w, strings.ReplaceAll(o.name, "/", " | "), fmt.Sprintf("%.1f | %.1f", own.Attainment, own.HitRatio),
			code(o.bestRival), fmt.Sprintf("%.1f | %.1f", rival.Attainment, rival.HitRatio), difference)
	}
	fmt.Fprintf(w, "\nOf %d cells, %s loses %d by more than a point, and wins %d by more than a point.\n\n", len(outcomes), code(subject), lost, won)
}

// printPolicies sums up how far each policy is behind the best of a cell, on the seeds that it played there.
func printPolicies(w io.Writer, outcomes []outcome, subject policy) {
	gaps, worstCell := make(map[policy][]float64), make(map[policy]string)
	totals := make(map[policy]float64)
	for _, o := range outcomes {
		best := o.runs[o.bestRival]
		if points, _ := lead(o.runs[subject], best); points > 0 && subject != "" {
			best = o.runs[subject]
		}
		for p, runs := range o.runs {
			gap, _ := lead(best, runs)
			if len(gaps[p]) == 0 || gap > slices.Max(gaps[p]) {
				worstCell[p] = o.name
			}
			gaps[p], totals[p] = append(gaps[p], gap), totals[p]+gap
		}
	}
	meanGap := func(p policy) float64 { return totals[p] / float64(len(gaps[p])) }
	printRow(w, "Policy", "Within a point of the best", "Mean points behind", "Most points behind", "There")
	fmt.Fprintln(w, "|---|--:|--:|--:|---|")
	for _, p := range slices.SortedFunc(maps.Keys(gaps), func(a, b policy) int { return cmp.Or(cmp.Compare(meanGap(a), meanGap(b)), cmp.Compare(a, b)) }) {
		near := slices.DeleteFunc(slices.Clone(gaps[p]), func(gap float64) bool { return gap > tolerance })
		printRow(w, code(p), fmt.Sprintf("%d of %d | %.1f | %.1f", len(near), len(gaps[p]), meanGap(p), slices.Max(gaps[p])), worstCell[p])
	}
	fmt.Fprintln(w)
}

// printFall finds where, in a series of growthCells, more workers attain least beside fewer.
func printFall(w io.Writer, outcomes []outcome, subject policy) {
	worst, where := 0.0, ""
	for i, more := range outcomes {
		for _, fewer := range outcomes[:i] {
			if fewer.traffic.name != more.traffic.name || fewer.machine != more.machine {
				continue
			}
			if points, standardError := lead(more.runs[subject], fewer.runs[subject]); points < worst {
				worst, where = points, fmt.Sprintf("%s points, from %d workers to %s", formatLead(points, standardError), fewer.workers, more.name)
			}
		}
	}
	fmt.Fprintf(w, "The largest fall of %s as workers are added: %s.\n\n", code(subject), cmp.Or(where, "none"))
}
