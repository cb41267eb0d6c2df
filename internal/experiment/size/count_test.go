package size

import (
	"context"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/turnload/turnload/internal/testing/testenv"
)

func TestTheFewestWorkersAreFoundFromAnyStart(t *testing.T) {
	s := &sizer{ladder: ladder(256, 0.1)}
	rapid.Check(t, func(r *rapid.T) {
		edge, power := rapid.Float64Range(0.3, 300).Draw(r, "edge"), rapid.Float64Range(0.5, 40).Draw(r, "power")
		c := &candidate{lost: rapid.IntRange(0, 2).Draw(r, "lost"), keepsUp: int(edge)}
		q := query{start: rapid.IntRange(1, 400).Draw(r, "start"), most: rapid.IntRange(1, 256).Draw(r, "most")}
		excess, tries := func(workers int) float64 { return min(10, math.Pow(edge/float64(workers), power)) }, 0
		q.gauge = func(_ context.Context, _ *candidate, workers int) (float64, error) {
			tries++
			return excess(workers), nil
		}
		want := 0
		if i := slices.IndexFunc(s.ladder, func(n int) bool { return n > c.lost && n <= q.most && excess(n) <= 1 }); i >= 0 {
			want = s.ladder[i]
		}
		if got := testenv.Must(s.fewest(t.Context(), c, q)); got != want || tries > 20 {
			r.Fatalf("found %d in %d tries, want %d", got, tries, want)
		}
	})
}

func TestMoreWorkersAreNotTriedOnceTheyStopHelping(t *testing.T) {
	s, most := &sizer{ladder: ladder(256, 0.1)}, 0
	floor := func(_ context.Context, _ *candidate, workers int) (float64, error) {
		most = max(most, workers)
		return 1.5 + 20/math.Pow(float64(workers), 3), nil
	}
	if got := testenv.Must(s.fewest(t.Context(), &candidate{keepsUp: 2}, query{gauge: floor, start: 2, most: 256})); got != 0 || most > 64 {
		t.Errorf("found %d, and tried up to %d", got, most)
	}
}
