package report

import "github.com/turnload/turnload/internal/units"

// hoursTable returns nil for a run that is too short to have hours.
func (r runView) hoursTable() *table {
	hour := r.Summary.WorstHour
	if hour == nil {
		return nil
	}
	t := &table{Head: []string{"Worst hour", "requests", "TTFT p90", "SLO"}}
	t.add(units.Count(hour.Number()), units.Count(hour.RequestCount), seconds(hour.TTFT.P90), percent(hour.SLOAttainment))
	return t
}

func (r runView) hoursPanels() []panel {
	if t := r.hoursTable(); t != nil {
		return []panel{{Wide: true, Table: t}}
	}
	return nil
}
