// Package bracket finds the highest load that passes, by doubling and bisection.
// It stands apart from package search so that srr need not link the simulator.
package bracket

import (
	"cmp"
	"context"
	"errors"
	"math"
)

// Options bound the loads to try. They need 0 < Min ≤ Max < ∞ and a positive Tolerance.
type Options struct {
	// Start is the first load, if it is above Min.
	Min, Max, Start float64
	// FirstStep, unless 0, is the factor from Start to the second load.
	FirstStep float64
	// Tolerance ends the search when the failing load is within this share of the passing one.
	Tolerance float64
}

// ErrNoVerdict is what a trial returns if it says nothing of the server.
var ErrNoVerdict = errors.New("the trial gives no verdict")

// Find returns the highest load that passed and the lowest that failed, or 0 for
// either. It doubles the load, so that no trial swamps the server, or halves it
// until one passes, and then bisects. It stays below a load that got no verdict.
func Find(ctx context.Context, o Options, try func(ctx context.Context, load float64) (passed bool, err error)) (pass, fail float64, err error) {
	ceiling := math.Inf(1) // the lowest load that did not pass
	for load, step := min(max(o.Min, o.Start), o.Max), cmp.Or(o.FirstStep, 2); ctx.Err() == nil; step = 2 {
		switch passed, err := try(ctx, load); {
		case errors.Is(err, ErrNoVerdict):
			ceiling = load
		case err != nil:
			return pass, fail, err
		case passed:
			pass = load
		default:
			fail, ceiling = load, load
		}
		switch {
		case math.IsInf(ceiling, 1):
			load = min(step*pass, o.Max)
		case pass == 0:
			load = max(ceiling/step, o.Min)
		default:
			load = math.Sqrt(pass) * math.Sqrt(ceiling)
		}
		if load <= pass || load >= ceiling || ceiling <= pass*(1+o.Tolerance) {
			return pass, fail, nil
		}
	}
	return pass, fail, context.Cause(ctx)
}
