package capacity

import (
	"testing"

	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/stats"
)

func TestARangeHoldsEveryInterval(t *testing.T) {
	// 0 is an end that was not found, and two of them a search that was not made.
	type ends [2]float64
	for _, c := range []struct {
		vary                       setup.Vary
		main, slower, faster, want ends
	}{
		{setup.VaryRate, ends{9, 11}, ends{4, 6}, ends{18, 22}, ends{4, 22}},
		{setup.VaryWorkers, ends{9, 11}, ends{18, 22}, ends{4, 6}, ends{4, 22}},
		{setup.VaryRate, ends{9, 11}, ends{10, 12}, ends{8, 10}, ends{9, 11}},
		{setup.VaryWorkers, ends{9, 11}, ends{}, ends{4, 6}, ends{4, 0}},
		{setup.VaryRate, ends{9, 11}, ends{4, 6}, ends{18, 0}, ends{4, 0}},
		{setup.VaryRate, ends{9, 0}, ends{4, 6}, ends{}, ends{4, 0}},
		{setup.VaryWorkers, ends{1, 2}, ends{2, 3}, ends{}, ends{1, 3}},
	} {
		search := func(e ends) *Search {
			if e == (ends{}) {
				return nil
			}
			s := &Search{Vary: c.vary, Low: &e[0], High: &e[1]}
			if e[1] == 0 {
				s.High = nil
			}
			return s
		}
		s := search(c.main)
		s.Widen(&worker.Margin{}, search(c.slower), search(c.faster))
		if got := (ends{stats.Or(s.Range.Low, 0), stats.Or(s.Range.High, 0)}); got != c.want || *s.Low != c.main[0] {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
