package srr

import (
	"context"
	"errors"
	"math"

	"github.com/turnload/turnload/internal/experiment/bracket"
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
var ErrNoVerdict = bracket.ErrNoVerdict

// Search brackets the highest rate at which try passes. It doubles the rate from
// MinRate or StartRate, so that no trial swamps the server, or halves it until one
// passes. Then it bisects. After an error it returns the bracket so far.
func Search(ctx context.Context, options SearchOptions, try func(ctx context.Context, rate float64) (bool, error)) (Bracket, error) {
	if !(options.MinRate > 0 && options.MaxRate >= options.MinRate && options.Tolerance > 0 && options.StartRate >= 0) || math.IsInf(options.MaxRate, 1) {
		return Bracket{}, errors.New("a search needs 0 < MinRate ≤ MaxRate, and a positive Tolerance")
	}
	if try == nil {
		return Bracket{}, errors.New("a search needs a function that tries a rate")
	}
	pass, fail, err := bracket.Find(ctx, bracket.Options{Min: options.MinRate, Max: options.MaxRate, Start: options.StartRate, Tolerance: options.Tolerance}, try)
	return Bracket{pass, fail}, err
}
