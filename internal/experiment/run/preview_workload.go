package run

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/internal/workload"
)

// describeWorkload says what the run makes of the trace's models and of its longest turns.
func (p *preview) describeWorkload() []string {
	return []string{p.describeModels(), p.describeCompaction(), p.describeOverlong()}
}

func (p *preview) describeModels() string {
	w := p.spec.Workload
	loads := w.ModelLoads()
	if w.Served == nil && len(loads) > 1 {
		remedy := "--only-model keeps a part"
		if !p.spec.BuiltIn() {
			remedy += ", and --model-map sends each to its own"
		}
		return fmt.Sprintf("%d recorded models all load the run's one model; by input, %s; %s", len(loads), w.DescribeModels(), remedy)
	}
	if w.Served == nil {
		return ""
	}
	var routes []string
	for _, load := range loads[:min(len(loads), 12)] {
		routes = append(routes, fmt.Sprintf("%.80q (%s of the input) goes to %s", load.Name, units.Percent(float64(load.Input)/float64(p.totals.Input)), p.describeServed(w.Served[load.Model])))
	}
	if len(loads) > len(routes) {
		routes = append(routes, units.Count(len(loads)-len(routes))+" more")
	}
	return strings.Join(routes, "; ")
}

func (p *preview) describeServed(served workload.Served) string {
	found := &p.connection.Discovery
	text := cmp.Or(found.Config.Secrets().Clean(served.Name), p.run.Model, "the server's model")
	switch {
	case served.Name != "" && len(found.Listed) > 0 && !slices.Contains(found.Listed, served.Name):
		text += ", which the server does not list"
	case served.Limit > 0 && served.Limit != p.run.MaxContext:
		text += ", whose context limit is " + units.Count(served.Limit)
	}
	return text
}

func (p *preview) describeCompaction() string {
	c := p.spec.Workload.Compaction
	if c == nil {
		return ""
	}
	sessions := units.Counted(c.Sessions, "session")
	if p.totals.Subagents > 0 {
		sessions = units.Count(c.Sessions) + " of the sessions and subagents"
	}
	text := fmt.Sprintf("%s compacted to fit the context limit, with %s for a summary, which makes the input %s of the recorded",
		sessions, units.Counted(c.Summaries, "request"), units.Percent(float64(p.totals.Input)/float64(c.RecordedInput)))
	if c.Shortened > 0 {
		text += "; the new input of " + units.Counted(c.Shortened, "turn") + " is cut to fit"
	}
	return text
}

func (p *preview) describeOverlong() string {
	overlong := p.spec.Workload.Excess(p.run.MaxContext)
	if overlong.Turns == 0 {
		return ""
	}
	return fmt.Sprintf("%s over the context limit will be skipped, with %s input tokens (%s)",
		units.Counted(overlong.Turns, "turn"), units.Count(overlong.Input), units.Percent(float64(overlong.Input)/float64(p.totals.Input)))
}
