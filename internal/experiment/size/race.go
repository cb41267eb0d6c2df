package size

import (
	"context"
	"fmt"
	"math"
	"slices"
)

const (
	// Every set-up that is kept gets keptRounds, and the best at least fewestCloseRounds.
	keptRounds = 4
	// closeMargin is about how far under the allowed misses a count must be for all rounds to show that it holds.
	closeMargin = 1.1
	// mostGrowth bounds a count by that of one round.
	mostGrowth = 4
)

// race gives more rounds to the set-ups that could be cheaper than the best is now, the best among them.
func (s *sizer) race(ctx context.Context) error {
	for {
		ranked := s.ranked()
		close := slices.DeleteFunc(slices.Clone(ranked), func(c *candidate) bool { return !s.needsRounds(c, ranked[0]) })
		if len(close) == 0 {
			return nil
		}
		s.setStage(fmt.Sprintf("more rounds for %d of the best %d", len(close), len(ranked)))
		if err := eachOf(ctx, close, s.addRounds); err != nil {
			return err
		}
	}
}

func (s *sizer) needsRounds(c, best *candidate) bool {
	switch {
	case c.rounds >= s.mostRounds:
		return false
	case c.rounds < keptRounds, c == best && c.rounds < fewestCloseRounds:
		return true
	}
	// Another set-up must gain more than the ladder's steps leave open.
	cheaper := s.rungWithin(min(c.workers-1, int(s.cost(best, best.workers)/s.cost(c, 1)/(1+float64(s.search.Tolerance)/3))))
	if c == best {
		cheaper = s.rungWithin(c.workers - 1)
	}
	// Where more workers gain little, a count that few rounds make sure is far too high, and would flatter the best.
	farFewer := min(c.workers-2, int(float64(c.workers)/(1+float64(s.search.Tolerance))))
	return cheaper >= c.least() && s.mayHold(c, cheaper) || s.holdsOnAverage(c, farFewer)
}

// holdsOnAverage reports whether some count of at most so many workers does.
func (s *sizer) holdsOnAverage(c *candidate, most int) bool {
	return slices.ContainsFunc(c.counts(), func(n int) bool { return n <= most && s.excess(missShare(c.tried[n], likely)) <= 1 })
}

// mayHold reports that no count from so many workers up speaks against them. It takes misses to grow more slowly than they usually do.
func (s *sizer) mayHold(c *candidate, workers int) bool {
	return !slices.ContainsFunc(c.counts(), func(more int) bool {
		growth := math.Pow(float64(more)/float64(workers), steepness-1)
		return more >= workers && s.excess(missShare(c.tried[more], doubtful))*growth*closeMargin > 1
	})
}

// addRounds finds a candidate's count anew. It goes on to more rounds while the only thing against a count is their noise.
func (s *sizer) addRounds(ctx context.Context, c *candidate) error {
	q := query{gauge: s.surely, start: c.workers, most: min(s.search.MaxWorkers, mostGrowth*c.workers)}
	for {
		c.rounds = min(max(keptRounds, 2*c.rounds), s.mostRounds)
		workers, err := s.fewest(ctx, c, q)
		if err != nil {
			return err
		}
		if workers > 0 || c.rounds == s.mostRounds || !s.holdsOnAverage(c, q.most) {
			if c.workers = workers; workers == 0 {
				c.reason = s.shortfall(c)
			}
			return nil
		}
	}
}
