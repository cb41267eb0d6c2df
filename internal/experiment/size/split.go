package size

import (
	"context"

	"github.com/turnload/turnload/internal/result/sizing"
)

// splitSteps is about how many steps lead from all prefill to all decode workers.
const splitSteps = 12

// split divides a count between the pools. From the share of the last count, it moves workers for as long as the hardest round gains by it.
func (s *sizer) split(ctx context.Context, c *candidate, workers int) error {
	best := c.pools(workers)
	shown, err := s.playRound(ctx, c, best, c.hardestRound)
	if err != nil {
		return err
	}
	left := workers - c.spares()
	step := max(1, left/splitSteps)
	if needsDecoders(shown) {
		step = -step
	}
	for _, step := range []int{step, -step} {
		from := best
		for !s.hasRoom([]trial{shown}) {
			next := pools{workers, best.prefill + step}
			if next.prefill <= c.lost || next.prefill >= workers-c.lost {
				break
			}
			played, err := s.playRound(ctx, c, next, c.hardestRound)
			if err != nil {
				return err
			} else if !gains(shown, played, step) {
				break
			}
			best, shown = next, played
		}
		if best != from {
			break
		}
	}
	c.splits[workers], c.prefillShare = best, float64(best.prefill-c.lost)/float64(left)
	return nil
}

func needsDecoders(t trial) bool { return t.Limit == sizing.DecodeLimit }

// gains reports whether so many more prefill workers did better. Where nearly all requests miss, the pace
// tells which split gets more done, and if that is level too, a step toward the pool that is short may yet lead somewhere.
func gains(before, after trial, prefillers int) bool {
	const level = 0.02
	merit := func(t trial) float64 { return attainment([]trial{t}) + min(1, t.Pace) }
	if attainment([]trial{before}) < level && needsDecoders(before) && prefillers < 0 {
		return merit(after) > merit(before)-level
	}
	return merit(after) > merit(before)
}
