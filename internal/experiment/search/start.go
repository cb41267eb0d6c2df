package search

import (
	"cmp"
	"math"
	"sort"

	"github.com/turnload/turnload/internal/experiment/sketch"
	"github.com/turnload/turnload/internal/setup"
)

// Of real workers nothing is known, so a first trial has startingSessions live for each, and assumes at least fewestWorkers.
const startingSessions, fewestWorkers = 4, 4

// start returns a first value that neither swamps a cluster nor wastes many trials, and whether a sketch had a say in it.
func (s *search) start() (value float64, sketched bool) {
	if s.Start > 0 {
		return s.Start, false
	}
	load := s.sketchedEdge() / math.Sqrt2 // a sketch sees no bursts, and so errs high
	workers := max(fewestWorkers, len(s.base.Endpoints), len(s.base.Scrape))
	if cluster := s.base.Cluster; cluster != nil {
		workers = max(workers, cluster.WorkerCount())
	}
	live, lost := float64(startingSessions*workers), float64(s.axis().Lost)
	switch {
	case s.Vary == setup.VaryConcurrency:
		return max(live, load), load > 0 // a fixed number of sessions may saturate workers and still pass, which a sketch cannot see
	case load > 0 && s.Vary == setup.VaryWorkers:
		return lost + 1/load, true
	case load > 0:
		return load, true
	case s.Vary == setup.VaryWorkers:
		return lost + max(1, s.base.Rate*s.longRun.Life()/startingSessions), false
	}
	return live / s.longRun.Life(), false
}

// sketchedEdge returns the highest load that a sketch of simulated workers holds, or 0 if that says nothing.
func (s *search) sketchedEdge() float64 {
	if !s.base.BuiltIn() {
		return 0
	}
	spec, cluster := s.base, s.base.Cluster
	limit, ranks := cmp.Or(spec.MaxContext, cluster.Simulator.MaxModelLen), cluster.Simulator.Ranks
	spec.FitContext(limit)
	rough := sketch.New(spec.Workload, limit, cluster, spec.Targets)
	if rough == nil {
		return 0
	}
	lightest, heaviest := s.loadBounds()
	const steps = 1000
	loadAt := func(step int) float64 { return lightest * math.Pow(heaviest/lightest, float64(step)/steps) }
	failing := sort.Search(steps, func(step int) bool {
		rate, prefillers := spec.Rate, cluster.Workers+cluster.PrefillWorkers
		switch value := s.axis().Nearest(loadAt(step)); s.Vary {
		case setup.VaryWorkers:
			prefillers = int(value)
		case setup.VaryConcurrency:
			rate = value / s.longRun.Life()
		case setup.VaryRate:
			rate = value
		}
		return !rough.Holds(rate, max(1, prefillers-s.axis().Lost)*ranks, max(0, cluster.DecodeWorkers-s.Survive)*ranks)
	})
	if failing == 0 {
		return 0
	}
	return loadAt(failing)
}
