package summary

import (
	"math/rand/v2"
	"testing"
)

func TestRecoveryIsFoundOnlyWhereThereIsOne(t *testing.T) {
	// A request a second for 10 minutes. At the best of times 5% are slow.
	for name, c := range map[string]struct {
		slowShare, until float64
		recovers         bool
	}{
		"a fifth stay slow":            {0.2, 600, false},
		"half stay slow":               {0.5, 600, false},
		"most are slow for 2 minutes":  {0.8, 120, true},
		"a third are for five minutes": {0.33, 300, true},
	} {
		right := 0
		const seeds = 200
		for seed := range uint64(seeds) {
			draws := rand.New(rand.NewPCG(seed, 1))
			var requests []TimedRequest
			for at := 0.0; at < 600; at++ {
				r := TimedRequest{at, 0.5}
				if draw := draws.Float64(); draw < 0.05 || at < c.until && draw < c.slowShare {
					r.TTFT = 5
				}
				requests = append(requests, r)
			}
			if got := Recovery(requests, 1); (got != nil) == c.recovers && (got == nil || *got > c.until-45 && *got < c.until+45) {
				right++
			}
		}
		if right < 0.9*seeds {
			t.Errorf("%s: right for %d of %d seeds", name, right, seeds)
		}
	}
}
