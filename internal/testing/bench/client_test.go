package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/result/warning"
	"github.com/turnload/turnload/internal/testing/testenv"
)

const trueTTFT = 100 * time.Millisecond

// streams keeps so many streams open, each at so many tokens a second, in turns of 10 s.
func streams(count, rate int) load {
	return load{Sessions: count, Turns: 2, Ramp: 5 * time.Second, Input: 1024, Output: 10 * rate, TTFT: trueTTFT, Gap: time.Second / time.Duration(rate)}
}

func BenchmarkStreams(b *testing.B) {
	turnload := testenv.Build(b, "cmd/turnload")
	for _, l := range []load{streams(500, 50), streams(5000, 10), streams(15_000, 2)} {
		b.Run(fmt.Sprintf("%dx%d", l.Sessions, time.Second/l.Gap), func(b *testing.B) {
			l := l.withServer(b)
			// The two take turns, so that the machine's moods fall on both alike.
			var floor, ours cost
			var tokens, ttft float64
			for b.Loop() {
				floor.add(testenv.Measure(b, l.peer("floor")))
				used, summary := l.replay(b, turnload)
				ours.add(used)
				tokens, ttft = tokens+float64(summary.Windows.Steady.TotalOutputTokens), max(ttft, *summary.Windows.Steady.TTFT.P50)
			}
			b.ReportMetric(float64(ours.CPU)/float64(floor.CPU), "x-floor-CPU")
			b.ReportMetric(ours.PeakMiB/floor.PeakMiB, "x-floor-memory")
			b.ReportMetric(ours.PeakMiB, "MiB")
			b.ReportMetric(float64(ours.CPU.Microseconds())/tokens, "µs/token")
			b.ReportMetric(1000*ttft, "ms-TTFT-p50")
		})
	}
}

// BenchmarkLongSessions has every session alive at once, with its prompt's ids sent back.
func BenchmarkLongSessions(b *testing.B) {
	turnload := testenv.Build(b, "cmd/turnload")
	for name, ramp := range map[string]time.Duration{"spread": 4 * time.Second, "burst": 0} {
		b.Run(name, func(b *testing.B) {
			l := load{Sessions: 800, Turns: 3, Ramp: ramp, Input: 128_000, Output: 50, TTFT: trueTTFT, Gap: 100 * time.Millisecond, ReturnPromptIDs: true}.withServer(b)
			for b.Loop() {
				ours, _ := l.replay(b, turnload)
				b.ReportMetric(ours.PeakMiB, "MiB")
			}
		})
	}
}

// BenchmarkCeiling raises a load until the run warns that the client is the limit.
func BenchmarkCeiling(b *testing.B) {
	turnload := testenv.Build(b, "cmd/turnload")
	climb := func(unit string, steps []int, at func(int) load) {
		b.Run(unit, func(b *testing.B) {
			for b.Loop() {
				held := 0
				for _, step := range steps {
					_, figures := at(step).withServer(b).replay(b, turnload)
					if steady := figures.Windows.Steady; figures.Warned(warning.ClientLimited) || *steady.TTFT.P50 > 1.1*trueTTFT.Seconds() {
						b.Logf("at %d: TTFT p50 %.3f s, warnings %v", step, *steady.TTFT.P50, figures.Warnings)
						break
					}
					held = step
				}
				b.ReportMetric(float64(held), unit)
			}
		})
	}
	oneTurnAt := func(rate int) func(int) load {
		return func(count int) load {
			l := streams(count, rate)
			l.Turns = 1
			return l
		}
	}
	climb("streams-at-50-tokens-per-s", []int{1000, 1500, 2000, 2500, 3000, 4000, 6000}, oneTurnAt(50))
	climb("streams-at-10-tokens-per-s", []int{5000, 7500, 10_000, 12_500, 15_000}, oneTurnAt(10))
	climb("M-prompt-tokens-per-s", []int{25, 50, 100, 150, 200, 300, 400}, func(millions int) load {
		return load{Sessions: 100 * millions, Turns: 1, Ramp: 10 * time.Second, Input: 100_000, Output: 2, TTFT: trueTTFT}
	})
}
