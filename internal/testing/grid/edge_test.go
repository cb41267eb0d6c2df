package grid

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
)

// BenchmarkEdge finds the rates of traffic.edge: those at which the best of three simple
// policies attains about 89% on 16 workers.
func BenchmarkEdge(b *testing.B) {
	const wanted, within, steps = 89, 1.5, 7
	player := newPlayer(b)
	for _, c := range named(gridCells()) {
		if !strings.HasSuffix(c.name, "/16/edge") {
			continue
		}
		low, high := c.rate/1.5, c.rate*1.5
		for range steps {
			c.rate = math.Sqrt(low * high)
			var attained []float64
			for _, policy := range []policy{"sticky", "lmetric", "unified"} {
				attained = append(attained, mean([]figures{player.play(c, policy, 1), player.play(c, policy, 2), player.play(c, policy, 3)}).Attainment)
			}
			fmt.Printf("%s: %.3g a worker: %.1f\n", c.name, c.rate/float64(c.workers), attained)
			if best := slices.Max(attained); math.Abs(best-wanted) < within {
				break
			} else if best > wanted {
				low = c.rate
			} else {
				high = c.rate
			}
		}
	}
}
