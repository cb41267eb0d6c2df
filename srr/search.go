package srr

import (
	"context"
	"errors"
	"math"
)

// SearchOptions bound a search.
type SearchOptions struct {
	MinRate, MaxRate float64
	// Tolerance ends the search when the failing rate is within this share of
	// the passing one: 0.1 for 10%.
	Tolerance float64
	// StartRate is the first rate to try, if it is above MinRate.
	StartRate float64
}

// A Bracket holds the highest rate that passed and the lowest that failed.
// Either is 0 if no such rate was found.
type Bracket struct{ Pass, Fail float64 }

// ErrNoVerdict is what a trial returns if it says nothing of the server, as when
// the client was the limit. The search goes on below that rate, and the rate
// becomes neither end of the bracket.
var ErrNoVerdict = errors.New("the trial gives no verdict")

// Search brackets the highest rate at which try passes. It doubles the rate from
// MinRate or StartRate, so that no trial swamps the server, or halves it until one
// passes. Then it bisects. After an error it returns the bracket so far.
func Search(ctx context.Context, options SearchOptions, try func(ctx context.Context, rate float64) (bool, error)) (Bracket, error) {
	var found Bracket
	if !(options.MinRate > 0 && options.MaxRate >= options.MinRate && options.Tolerance > 0 && options.StartRate >= 0) || math.IsInf(options.MaxRate, 1) {
		return found, errors.New("a search needs 0 < MinRate ≤ MaxRate, and a positive Tolerance")
	}
	if try == nil {
		return found, errors.New("a search needs a function that tries a rate")
	}
	ceiling := math.Inf(1) // the lowest rate that did not pass
	for rate := min(max(options.MinRate, options.StartRate), options.MaxRate); ctx.Err() == nil; {
		switch passed, err := try(ctx, rate); {
		case errors.Is(err, ErrNoVerdict):
			ceiling = rate
		case err != nil:
			return found, err
		case passed:
			found.Pass = rate
		default:
			found.Fail, ceiling = rate, rate
		}
		switch {
		case math.IsInf(ceiling, 1):
			rate = min(2*found.Pass, options.MaxRate)
		case found.Pass == 0:
			rate = max(ceiling/2, options.MinRate)
		default:
			rate = math.Sqrt(found.Pass) * math.Sqrt(ceiling)
		}
		if rate <= found.Pass || rate >= ceiling || ceiling <= found.Pass*(1+options.Tolerance) {
			return found, nil
		}
	}
	return found, context.Cause(ctx)
}
