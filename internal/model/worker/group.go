package worker

import (
	"math"
	"slices"
	"time"

	"github.com/turnload/turnload/internal/model/engine"
)

// A Group is the ranks that take their steps together. Those of an MoE model do, since they exchange tokens
// in every layer: one without work runs an empty batch, and the slowest sets the pace. Any other rank is a group of one.
//
// A driver gives jobs to the ranks, and calls Due, Complete and Schedule on the group.
type Group struct {
	Ranks []*Worker

	cost    *engine.Config
	steps   []*engine.Step
	batches [][]engine.Work
	times   []time.Duration
}

// NewGroups returns the ranks of the worker with that index, in their groups and in order. The external store may be nil.
func (c *Config) NewGroups(index int, external *engine.Store, origin time.Time) (groups []*Group) {
	size := 1
	if c.Lockstep {
		size = c.Ranks
	}
	for ranks := range slices.Chunk(c.newRanks(index, external, origin), size) {
		groups = append(groups, &Group{Ranks: ranks, cost: &c.Engine, steps: make([]*engine.Step, size), batches: make([][]engine.Work, size)})
	}
	return groups
}

// Due is Worker.Due for all ranks. A change to any of them can change it.
func (g *Group) Due() time.Duration {
	due := engine.Never
	for _, w := range g.Ranks {
		due = min(due, w.Due())
	}
	return due
}

// Complete ends the step under way, and reports whether there was one.
func (g *Group) Complete() (ended bool) {
	if len(g.Ranks) == 1 {
		return g.Ranks[0].Complete()
	}
	end := g.Due()
	for _, w := range g.Ranks {
		w.engine.Interrupt(end) // another rank may have cut the joined steps short
		ended = w.Complete() || ended
	}
	return ended
}

// Schedule starts a step on all ranks at the time that is Due, unless none
// has work. It returns each rank's step, in a slice that the next call reuses.
func (g *Group) Schedule() []*engine.Step {
	if len(g.Ranks) == 1 {
		g.steps[0] = g.Ranks[0].Schedule()
		return g.steps
	}
	now, working := g.Due(), false
	for i, w := range g.Ranks {
		w.step = w.decide(now)
		g.steps[i], g.batches[i] = w.step, w.step.Work
		working = working || len(w.step.Work) > 0
	}
	if working {
		g.timeSteps(1)
		g.stretch()
	} else {
		for _, w := range g.Ranks {
			w.rest(now)
		}
	}
	return g.steps
}

// stretch joins the steps in which nothing changes on any rank.
func (g *Group) stretch() {
	count := math.MaxInt
	for _, w := range g.Ranks {
		if !w.stretches() {
			return
		}
		count = min(count, w.engine.Joinable())
	}
	if count > 1 {
		g.timeSteps(count)
	}
}

func (g *Group) timeSteps(count int) {
	g.times = slices.Grow(g.times[:0], count)[:count]
	g.cost.LockstepTimes(g.batches, g.times)
	for _, w := range g.Ranks {
		w.engine.SetTimes(g.times)
	}
}
