package srr_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/replay"
	"github.com/turnload/turnload/srr"
	"github.com/turnload/turnload/trace"
)

func take(n int, arrivals iter.Seq[replay.Arrival]) (times []float64, ids []string) {
	for a := range arrivals {
		if times, ids = append(times, a.At.Seconds()), append(ids, a.Session.ID()); len(ids) == n {
			break
		}
	}
	return times, ids
}

func deck(t *testing.T) *trace.Trace {
	made, err := trace.Synthesize(trace.SynthOptions{Sessions: 20})
	if err != nil {
		t.Fatal(err)
	}
	return made
}

func TestGapsAreExponential(t *testing.T) {
	const n, rate = 20_000, 50
	times, _ := take(n+1, srr.Arrivals(deck(t), rate, 1))
	gaps := make([]float64, n)
	for i := range gaps {
		gaps[i] = times[i+1] - times[i]
	}
	slices.Sort(gaps)
	// Kolmogorov and Smirnov's test, at 1%.
	for i, gap := range gaps {
		if distance := math.Abs(1 - math.Exp(-rate*gap) - float64(i)/n); distance > 1.63/math.Sqrt(n) {
			t.Fatalf("the distribution is off by %v at a gap of %v", distance, gap)
		}
	}
}

func TestTheDeck(t *testing.T) {
	made := deck(t)
	times, ids := take(40, srr.Arrivals(made, 1, 1))
	first, second := slices.Sorted(slices.Values(ids[:20])), slices.Sorted(slices.Values(ids[20:]))
	if len(slices.Compact(first)) != 20 || !slices.Equal(first, second) || slices.Equal(ids[:20], ids[20:]) {
		t.Errorf("two passes are not two shuffles of all sessions: %v", ids)
	}
	again, _ := take(40, srr.Arrivals(made, 1, 1))
	_, faster := take(40, srr.Arrivals(made, 9, 1))
	otherTimes, otherIDs := take(40, srr.Arrivals(made, 1, 2))
	if !slices.Equal(times, again) || !slices.Equal(ids, faster) || slices.Equal(times, otherTimes) || slices.Equal(ids, otherIDs) {
		t.Error("the seed, and nothing else, must fix times and deck")
	}
}

func TestRowsWithoutSessionsKeepTheirOrder(t *testing.T) {
	row := func(at int) string {
		return fmt.Sprintf(`{"timestamp":%d,"input_length":1,"output_length":1,"hash_ids":[0]}`, at)
	}
	rows, err := trace.Open(testenv.Lines(t, row(9), row(1), row(2), row(3)), trace.Options{})
	if err != nil {
		t.Fatal(err)
	}
	if _, ids := take(6, srr.Arrivals(rows, 1, 1)); fmt.Sprint(ids) != "[2 3 4 1 2 3]" {
		t.Errorf("rows came as %v", ids)
	}
}

func TestSearchBracketsAnyCapacity(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		options := srr.SearchOptions{MinRate: 1, MaxRate: rapid.Float64Range(1, 100).Draw(t, "max"), Tolerance: rapid.Float64Range(0.001, 1).Draw(t, "tolerance")}
		capacity, clientLimit := rapid.Float64Range(0.5, 120).Draw(t, "capacity"), rapid.Float64Range(0.5, 500).Draw(t, "client")
		trials := 0
		found, err := srr.Search(context.Background(), options, func(_ context.Context, rate float64) (bool, error) {
			if trials++; rate < options.MinRate || rate > options.MaxRate || rate > max(1, 2*capacity) || trials > 20 {
				t.Fatalf("trial %d is at %v", trials, rate)
			}
			if rate > clientLimit {
				return true, srr.ErrNoVerdict
			}
			return rate <= capacity, nil
		})
		limit := min(capacity, clientLimit, options.MaxRate)
		if err != nil || found.Pass > limit || (limit >= 1 && found.Pass*(1+options.Tolerance) < limit) ||
			(found.Fail != 0 && (found.Fail <= capacity || found.Fail > clientLimit)) {
			t.Fatalf("found %+v, %v", found, err)
		}
	})
}

func TestSearchKeepsItsBracketAfterAnError(t *testing.T) {
	broken := errors.New("broken")
	found, err := srr.Search(t.Context(), srr.SearchOptions{MinRate: 1, MaxRate: 9, Tolerance: 0.1}, func(_ context.Context, rate float64) (bool, error) {
		if rate > 2 {
			return false, broken
		}
		return true, nil
	})
	if found != (srr.Bracket{Pass: 2}) || !errors.Is(err, broken) {
		t.Errorf("found %+v, %v", found, err)
	}
}

func ExampleArrivals() {
	workload, err := trace.Synthesize(trace.SynthOptions{})
	if err != nil {
		log.Fatal(err)
	}
	// Pass these to replay.Player.Run, with a steady window to end them.
	for arrival := range srr.Arrivals(workload, 2, 42) {
		if arrival.N == 10_000 {
			fmt.Printf("%.1f sessions a second\n", 10_000/arrival.At.Seconds())
			break
		}
	}
	// Output: 2.0 sessions a second
}

func ExampleSearch() {
	options := srr.SearchOptions{MinRate: 1, MaxRate: 100, Tolerance: 0.1}
	found, err := srr.Search(context.Background(), options, func(_ context.Context, rate float64) (bool, error) {
		return rate <= 5, nil // play a trial here, and judge its summary
	})
	fmt.Printf("passes at %.2f, fails at %.2f, error %v\n", found.Pass, found.Fail, err)
	// Output: passes at 4.76, fails at 5.19, error <nil>
}
