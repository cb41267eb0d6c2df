package run

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/metrics"
)

func TestPlainProgressComesNowAndThenAndShowsTheRecentPast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		windows := metrics.Windows{Warmup: 3 * time.Second, Steady: time.Minute}
		var out strings.Builder
		p := newProgress(&out, &preview{spec: new(specOf(nil, fmt.Sprintf("rate=1 slo-ttft=5s warmup=%v duration=%v drain=%v", windows.Warmup, windows.Steady, windows.Drain)))})
		start := time.Now()
		p.start(start)
		p.add(&metrics.Record{Status: metrics.StatusError, Error: new("boom")})
		for second := 1; second <= 14; second++ {
			time.Sleep(time.Second)
			p.add(&metrics.Record{Status: metrics.StatusOK, TTFTS: new(float64(second)), InputLength: 100, CachedTokens: new(second)})
			p.show(metrics.Sample{Unix: units.Unix(time.Now()), Window: windows.At(time.Since(start)), LiveSessions: 7})
		}
		p.finish()
		const want = `First error: boom
warmup 1m2s left | 7 live | 1.00 req/s | TTFT 1.00 s, p90 1.00 s | hit 1.0% | SLO 50.0% | 1 error
steady 1m0s left | 7 live | 1.00 req/s | TTFT 2.00 s, p90 2.80 s | hit 2.0% | SLO 75.0% | 1 error
steady 50s left | 7 live | 1.00 req/s | TTFT 8.50 s, p90 12.1 s | hit 8.5% | SLO 20.0% | 1 error

`
		if out.String() != want {
			t.Errorf("got\n%s", &out)
		}
	})
}

func TestAServerThatHangsIsNamedOnce(t *testing.T) {
	for inFlight, want := range []int{0, 1} {
		synctest.Test(t, func(t *testing.T) {
			var out strings.Builder
			p := newProgress(&out, &preview{spec: new(specOf(nil, "rate=1"))})
			p.start(time.Now().Add(time.Hour))
			time.Sleep(time.Hour)
			for range 200 {
				time.Sleep(time.Second)
				p.show(metrics.Sample{Unix: units.Unix(time.Now()), InFlight: inFlight})
			}
			p.finish()
			if got := strings.Count(out.String(), "No request has ended for 1m0s"); got != want {
				t.Errorf("with %d in flight:\n%s", inFlight, &out)
			}
		})
	}
}

func TestProgressCountsAMissingCachedCountAsASummaryDoes(t *testing.T) {
	for want, counts := range map[string][]*int{"hit 40.0%": {nil, new(80)}, "hit 30.0%": {new(0), nil, new(60)}, "hit - ": {nil}} {
		var out strings.Builder
		p, start := newProgress(&out, &preview{spec: new(specOf(nil, "rate=1"))}), time.Now()
		p.start(start)
		for _, cached := range counts {
			p.add(&metrics.Record{Status: metrics.StatusOK, InputLength: 100, CachedTokens: cached})
		}
		p.show(metrics.Sample{Unix: units.Unix(start) + 1, Window: metrics.Steady})
		p.finish()
		if !strings.Contains(out.String(), want) {
			t.Errorf("got %q, want %q", &out, want)
		}
	}
}
