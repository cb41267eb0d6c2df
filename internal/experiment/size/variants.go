package size

import (
	"cmp"
	"context"
	"math"

	"golang.org/x/sync/errgroup"

	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/result/sizing"
)

// A range leaves out so much of the trials' luck at either end.
const rangeTail = 0.05

// findRange finds what a candidate needs with good luck on a faster worker, and with bad luck on a slower one.
func (s *sizer) findRange(ctx context.Context, c *candidate) (err error) {
	lucky, unlucky := s.beside(c, 1, rangeTail), s.beside(c, 1, 1-rangeTail)
	low, err := s.fewest(ctx, c, query{gauge: lucky, start: c.workers, most: c.workers})
	if err != nil {
		return err
	}
	high, err := s.fewest(ctx, c, query{gauge: unlucky, start: c.workers, most: s.search.MaxWorkers})
	if err != nil {
		return err
	}
	// More rounds of a count overrule its first.
	low = cmp.Or(low, c.workers)
	for _, workers := range c.counts() {
		if workers >= low && workers < c.workers && s.excess(missShare(c.trialsAt(workers), rangeTail)) > 1 {
			low = workers + 1
		}
	}
	if c.luckyLow = low; high > 0 {
		high = max(high, c.workers)
	}
	c.luckyHigh = high
	if margin := c.basis.AnyMargin(); margin != nil {
		var faster, slower int
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() (err error) {
			faster, err = s.scaled(ctx, c, margin.Faster, query{gauge: lucky, most: low})
			return err
		})
		group.Go(func() (err error) {
			slower, err = s.scaled(ctx, c, margin.Slower, query{gauge: unlucky, most: s.search.MaxWorkers})
			return err
		})
		if err := group.Wait(); err != nil {
			return err
		}
		if low, high = cmp.Or(faster, low), max(high, slower); slower == 0 {
			high = 0
		}
	}
	c.low, c.high = low, high
	return nil
}

// scaled returns the workers that a candidate would need if their times were multiplied, or 0.
func (s *sizer) scaled(ctx context.Context, c *candidate, by worker.Scaling, q query) (int, error) {
	v := c.variant()
	share := v.prefillShare
	v.spec.ScaleWorker(by)
	if s.sketch(v); v.reason != "" {
		return 0, nil
	}
	v.prefillShare = share * by.Prefill / (share*by.Prefill + (1-share)*by.Decode)
	q.start, q.slack = int(math.Round(float64(c.workers)*math.Sqrt(by.Prefill*by.Decode))), float64(s.search.Tolerance)
	return s.fewest(ctx, v, q)
}

// commonRouters returns the policies that model the routers which most clusters run.
func commonRouters() []route.PolicyName {
	return []route.PolicyName{route.LLMD, route.Dynamo, route.CacheAware}
}

// findVariants finds what the best set-up needs to lose a worker, and behind other routers, unless the user has chosen those.
func (s *sizer) findVariants(ctx context.Context, best *candidate) error {
	var variants []*candidate
	if best.lost == 0 {
		v := best.variant()
		v.lost = 1
		variants = append(variants, v)
	}
	for _, policy := range commonRouters() {
		if s.policyGiven {
			break
		}
		v := best.variant()
		v.spec.UsePolicy(route.Variant{Policy: policy})
		if v.Policy = string(policy); v.Disaggregated {
			v.spec.Cluster.Routing.DecodeRouting = route.SideRouting(policy)
		}
		variants = append(variants, v)
	}
	gauge := s.beside(best, keptRounds, sure)
	err := eachOf(ctx, variants, func(ctx context.Context, v *candidate) (err error) {
		q := query{gauge: s.typically, start: best.workers + v.spares() - best.spares(), most: s.search.MaxWorkers}
		if v.lost == best.lost {
			// One round finds the neighbourhood at a quarter of the cost.
			q.slack = float64(s.search.Tolerance)
			if q.start, err = s.fewest(ctx, v, q); q.start == 0 {
				return err
			}
		}
		q.gauge, q.slack = gauge, 0
		v.workers, err = s.fewest(ctx, v, q)
		return err
	})
	if err != nil {
		return err
	}
	for _, v := range variants {
		found := sizing.Variant{Name: v.Policy}
		if v.workers == 0 {
			found.Reason = s.shortfall(v)
		} else {
			// The best set-up's count rests on more rounds, so noise must not make a spare look free.
			found.Size = new(s.sizeOf(v, max(v.workers, v.spares()-best.spares()+best.workers*(v.lost-best.lost))))
		}
		if v.lost == best.lost {
			s.routers = append(s.routers, found)
		} else {
			found.Name, s.withOneSpare = best.Name, &found
		}
	}
	return nil
}
