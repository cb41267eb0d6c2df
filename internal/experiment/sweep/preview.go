package sweep

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/units"
)

// DescribeServers says what each cell starts, and which key it sends. It quotes no command and no value.
func (s *Sweep) DescribeServers() string {
	var text strings.Builder
	for _, cell := range s.cells {
		if count := len(cell.Servers.Commands); count > 0 {
			fmt.Fprintf(&text, "%s runs %s for each run", cell.Name, units.Counted(count, "shell command"))
			separator := ", with "
			for _, variable := range cell.Servers.Env {
				name, _, _ := strings.Cut(variable, "=")
				text.WriteString(separator + name)
				separator = ", "
			}
			text.WriteString("\n")
		}
		if key := cell.spec.DescribeKey(); key != "" {
			fmt.Fprintf(&text, "%s: %s\n", cell.Name, key)
		}
	}
	return text.String()
}

// Describe says what is left to do.
func (s *Sweep) Describe() string {
	var left int
	var length, simulated float64 // seconds, which may be more than a Duration holds
	// The first seed stands for all: an estimate draws a warm start's whole past.
	for i, recorded := range s.record().Cells {
		cell, leftOfCell := &s.cells[i], len(s.steps)/len(s.cells)-len(recorded.Dirs)
		left += leftOfCell
		if leftOfCell == 0 {
			continue
		}
		if seconds := float64(leftOfCell) * cell.spec.Estimate().Seconds(); cell.spec.Virtual {
			simulated += seconds
		} else {
			length += seconds
		}
	}
	text := fmt.Sprintf("Sweep in %s: %s, %s", s.dir, units.Counted(len(s.cells), "cell"), units.Counted(len(s.steps), "run"))
	if left < len(s.steps) {
		text += fmt.Sprintf(", of which %d are done and kept", len(s.steps)-left)
	}
	if length > 0 || simulated == 0 {
		text += fmt.Sprintf("; about %v to go", roughly(length))
	}
	if simulated > 0 {
		text += fmt.Sprintf("; %v of simulated time to go", roughly(simulated))
	}
	if slices.ContainsFunc(s.cells, func(cell Cell) bool { return len(cell.Servers.Commands) > 0 }) {
		text += ", and the time that servers take to start"
	}
	if s.keptCold {
		text += ". It began with cold starts, and goes on so; with another --out it would start warm"
	}
	return text + "." + s.describeLabels()
}

// describeLabels names the cells whose workers have a label, by that.
func (s *Sweep) describeLabels() (text string) {
	cells := make(map[string][]string)
	for i := range s.cells {
		if label := s.cells[i].spec.WorkerBasis().Label(); label != "" {
			cells[label] = append(cells[label], s.cells[i].Name)
		}
	}
	for _, label := range slices.Sorted(maps.Keys(cells)) {
		text += fmt.Sprintf("\n[%s] %s", label, strings.Join(cells[label], ", "))
	}
	return text
}

func roughly(seconds float64) string {
	const year = 365 * 24 * 3600
	if seconds > 2*year {
		return units.Number(seconds/year) + " years"
	}
	return folder.Duration(seconds).Round(time.Second).String()
}
