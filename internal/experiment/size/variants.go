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
		if workers >= low && workers < c.workers && s.excess(missShare(c.tried[workers], rangeTail)) > 1 {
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
	var spare *sizing.Variant
	var routers []sizing.Variant
	gauge := s.beside(best, keptRounds, sure)
	group, ctx := errgroup.WithContext(ctx)
	if best.lost == 0 {
		spare = new(sizing.Variant)
		group.Go(func() (err error) {
			*spare, err = s.withSpare(ctx, best, gauge)
			return err
		})
	}
	if !s.policyGiven {
		routers = make([]sizing.Variant, len(commonRouters()))
	}
	for i := range routers {
		group.Go(func() (err error) {
			routers[i], err = s.behind(ctx, best, commonRouters()[i], gauge)
			return err
		})
	}
	err := group.Wait()
	if err == nil {
		s.withOneSpare, s.routers = spare, routers
	}
	return err
}

func (s *sizer) withSpare(ctx context.Context, best *candidate, gauge gauge) (sizing.Variant, error) {
	v := best.variant()
	v.lost = 1
	fewest := best.workers + v.spares()
	workers, err := s.fewest(ctx, v, query{gauge: gauge, start: fewest, most: s.search.MaxWorkers})
	if workers > 0 {
		workers = max(workers, fewest) // the best's count rests on more rounds, and noise must not make a spare look free
	}
	return s.variantOf(v, v.Name, workers), err
}

func (s *sizer) behind(ctx context.Context, best *candidate, policy route.PolicyName, gauge gauge) (sizing.Variant, error) {
	v := best.variant()
	if v.Policy = string(policy); v.Disaggregated {
		v.spec.Cluster = v.spec.Cluster.Clone()
		v.spec.Cluster.Routing.DecodeRouting = route.SideRouting(policy)
	}
	v.spec.UsePolicy(route.Variant{Policy: policy})
	// One round finds the neighbourhood at a quarter of the cost.
	workers, err := s.fewest(ctx, v, query{gauge: s.typically, start: best.workers, most: s.search.MaxWorkers, slack: float64(s.search.Tolerance)})
	if workers > 0 {
		workers, err = s.fewest(ctx, v, query{gauge: gauge, start: workers, most: s.search.MaxWorkers})
	}
	return s.variantOf(v, v.Policy, workers), err
}

func (s *sizer) variantOf(v *candidate, name string, workers int) sizing.Variant {
	if workers == 0 {
		return sizing.Variant{Name: name, Reason: s.shortfall(v)}
	}
	return sizing.Variant{Name: name, Size: new(s.sizeOf(v, workers))}
}
