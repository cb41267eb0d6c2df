package run

import "github.com/turnload/turnload/internal/units"

// describeWorkload says what the run makes of the trace's models and of its longest turns.
func (p *preview) describeWorkload() []string {
	return []string{p.describeOverlong()}
}

func (p *preview) describeOverlong() string {
	if overlong := p.spec.Workload.Overlong(p.run.MaxContext); p.run.MaxContext > 0 && overlong > 0 {
		return units.Counted(overlong, "turn") + " over the context limit will be skipped"
	}
	return ""
}
