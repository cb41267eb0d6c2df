package report

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/testing/testrun"
	"github.com/turnload/turnload/metrics"
)

type timedValue struct{ At, Value float64 }

// A gappyRun has an outage of 6 s, 10 idle seconds, and a pool and a load that are low but for spikes.
type gappyRun struct {
	*folder.Run
	truth struct {
		Outage, Idle                float64
		Sent, TTFTs, Held, InFlight []timedValue
	}
}

// newGappyRun is busy for its first hour, however long it is.
func newGappyRun(t *testing.T, length float64) *gappyRun {
	run, random := &gappyRun{}, rand.New(rand.NewPCG(1, 2))
	truth := &run.truth
	truth.Outage, truth.Idle = 1235, 3051
	down := func(at float64) bool { return at >= truth.Outage && at < truth.Outage+6 }
	var records []metrics.Record
	var samples []metrics.Sample
	var snapshots []schema.Snapshot
	for i := range 4 * 3599 {
		at := float64(i) / 4
		busy := math.Abs(at-truth.Outage) < 60 || math.Abs(at-truth.Idle) < 60
		if (busy || i%8 == 0) && (at < truth.Idle || at >= truth.Idle+10) {
			turn := testrun.Turn{Session: i % 50, Turn: i / 50, At: at, TTFT: float64(10+random.IntN(90)) / 1000, Worker: "a-worker-with-a-long-name.example:8000"}
			record := turn.Record()
			if truth.Sent = append(truth.Sent, timedValue{At: at}); down(at) {
				testrun.Fail(&record, "down")
			} else {
				truth.TTFTs = append(truth.TTFTs, timedValue{at, 1000 * turn.TTFT})
			}
			records = append(records, record)
		}
		level := 1 + 19*(random.IntN(20)/19)
		// As in virtual time, the samples are further apart than the finest buckets.
		if i%29 == 0 {
			samples = append(samples, metrics.Sample{Unix: testrun.Start + at, Window: metrics.Steady, LiveSessions: 50, InFlight: level})
			truth.InFlight = append(truth.InFlight, timedValue{at, float64(level)})
		}
		if i%4 == 0 && !down(at) {
			snapshots = append(snapshots, schema.Snapshot{Unix: testrun.Start + at, TotalBlocks: 100, FreeBlocks: 100 - level, CachedBlocks: 30})
			truth.Held = append(truth.Held, timedValue{at, float64(level)})
		}
	}
	run.Run = testrun.New(t, length, records)
	testrun.Write(t, run.Path(folder.SamplesFile), slices.Values(samples))
	testrun.Write(t, run.Path("kv_0.jsonl"), slices.Values(snapshots))
	return run
}

func chartOf(t *testing.T, p *page, title string) *chart {
	for _, s := range p.Sections {
		if i := slices.IndexFunc(s.Panels, func(p panel) bool { return p.Title == title && p.Chart != nil }); i >= 0 {
			return s.Panels[i].Chart
		}
	}
	t.Fatalf("no chart %q", title)
	return nil
}

func TestEveryBucketHasWhatTheRecordsHave(t *testing.T) {
	mean := func(values []float64, _ float64) (sum float64) {
		for _, value := range values {
			sum += value
		}
		return sum / float64(len(values))
	}
	highest := func(values []float64, _ float64) float64 {
		if values == nil {
			return math.NaN()
		}
		return slices.Max(values)
	}
	rate := func(values []float64, seconds float64) float64 { return float64(len(values)) / seconds }
	for _, length := range []float64{3600, 24*3600 + 0.4} {
		run := newGappyRun(t, length)
		page, truth := write(t, run.Run).page(), &run.truth
		for _, c := range []struct {
			title       string
			line        int
			rows        []timedValue
			value, peak func([]float64, float64) float64
			gaps        []float64 // times that must lie in an empty bucket
		}{
			{"TTFT by time of dispatch", 0, truth.TTFTs, highest, nil, []float64{truth.Outage + 1, truth.Outage + 4, truth.Idle + 1, truth.Idle + 8}},
			{"Requests by time of dispatch", 0, truth.Sent, rate, nil, []float64{truth.Idle + 5}},
			{"KV pool held by running requests", 0, truth.Held, mean, highest, []float64{truth.Outage + 3}},
			{"One worker's KV pool", 0, truth.Held, mean, highest, nil},
			{"Load", 1, truth.InFlight, mean, highest, nil},
		} {
			chart := chartOf(t, page, c.title)
			if chart.Choices != nil {
				chart.Series = chart.Choices[0].Series
			}
			for depth, level := range chart.Levels {
				got, rows := chart.Series[c.line].Levels[depth], c.rows
				for i, to := range level.Edges[1:] {
					from, values := level.Edges[i], []float64(nil)
					for ; len(rows) > 0 && rows[0].At < to; rows = rows[1:] {
						values = append(values, rows[0].Value)
					}
					isGap := depth == len(chart.Levels)-1 && slices.ContainsFunc(c.gaps, func(at float64) bool { return from <= at && at < to })
					if !isClose(got.Y[i], c.value(values, to-from)) || c.peak != nil && !isClose(got.Peak[i], c.peak(values, 0)) || isGap && values != nil {
						t.Fatalf("%s, from %g to %g of %g s: %g for %v", c.title, from, to, length, got.Y[i], values)
					}
				}
			}
		}
	}
}

func isClose(got, want float64) bool {
	return math.IsNaN(got) && math.IsNaN(want) || math.Abs(got-want) <= want/1000
}

func TestGridsAreNestedAndBounded(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for end := 0.001; end < 1e9; end *= 1.7 {
		var gaps []gap
		for range 20 {
			from := math.Floor(end * random.Float64())
			gaps = append(gaps, gap{from, from + float64(random.IntN(100))})
		}
		coarser := floats{0, end}
		for _, g := range newGrids(end, gaps) {
			nested := !slices.ContainsFunc(coarser, func(edge float64) bool { return !slices.Contains(g.Edges, edge) })
			rising := slices.IsSorted(g.Edges) && len(slices.Compact(slices.Clone(g.Edges))) == len(g.Edges)
			if !nested || !rising || g.Edges[0] != 0 || slices.Max(g.Edges) != end || len(g.Edges) > finestBuckets+2*len(gaps)+1 {
				t.Fatalf("%g s in buckets of %g: %v", end, g.Width, g.Edges)
			}
			coarser = g.Edges
		}
	}
}

func TestARunWithAnAbsurdEndHasAPage(t *testing.T) {
	run := testrun.New(t, 10, testrun.Records(testrun.Turn{At: 1, TTFT: 0.1}), func(m *folder.Manifest) { m.Ending.Unix = 1e308 })
	says(t, pageText(t, runPage(t, run)), "TTFT by time of dispatch")
}

func TestADistributionHasOnlyTheTimesOfRequests(t *testing.T) {
	var requests []*analysis.Request
	for _, ttft := range []float64{0.1, 0.1, 0.2, 9} {
		requests = append(requests, &analysis.Request{Steady: true, OK: true, TTFT: ttft})
	}
	if s := distribution("", 0, requests, analysis.TTFT); fmt.Sprint(s.X, s.Y) != "[100 200 9000] [50 75 100]" {
		t.Errorf("got %v and %v", s.X, s.Y)
	}
}

func TestMomentsReadAsAClock(t *testing.T) {
	short, long := &timeline{end: 600}, &timeline{end: 7200}
	got := []string{short.clockTime(5.254, 2), short.clockTime(59.97, 1), long.clockTime(3051.6, 2), long.clockTime(3599.6, 0)}
	if want := []string{"0:05.25", "1:00.0", "0:50:51.60", "1:00:00"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
