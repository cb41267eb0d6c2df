package fit

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
)

const (
	// mostFailed is the share of a benchmark's requests that may have failed. Nothing tells what work they made.
	mostFailed = 0.1
	// shortestStep is less than any engine takes for a token, in seconds.
	shortestStep = 1e-4
)

var errBuffered = errors.New("most replies came all at once, which hides the engine's times; run it without the gateway that buffers them")

// detailed reports whether the result says when each request was sent. Older releases save the other lists alone.
func (b *benchResult) detailed() bool { return len(b.Starts) > 0 }

func (b *benchResult) failures() int { return max(0, stats.Or(b.Failed, b.Prompts-b.Completed)) }

// slots returns the most requests that may have been under way at once.
func (b *benchResult) slots() int { return min(cmp.Or(b.Concurrency, b.Completed), b.Completed) }

// load returns a benchmark as a load of about so many requests at most, with the place that each had in its data set.
func (b *benchResult) load(most int) (load *Load, places []int, err error) {
	switch failed := b.failures(); {
	case b.Mode == "multi_turn":
		return nil, nil, errors.New("a multi-turn result does not say what each turn found in the cache; fit a run of turnload instead")
	case b.Completed < 1 || float64(failed) > mostFailed*(float64(b.Completed)+float64(failed)):
		return nil, nil, fmt.Errorf("%s failed and %d succeeded, so its times are not those of its load", units.Counted(failed, "request"), b.Completed)
	case b.OutputTokens < 1:
		return nil, nil, errors.New("it counts no output tokens, as for a pooling model, so it has no steps to fit")
	case b.Concurrency < 0:
		return nil, nil, errors.New("max_concurrency is negative")
	case b.Rate.endless() && b.slots() > mostConcurrency:
		return nil, nil, fmt.Errorf("a fit takes up to %s requests at once, not %d", units.Count(mostConcurrency), b.slots())
	case b.detailed():
		return b.loadOfRequests(max(most, 4*min(b.slots(), mostConcurrency)))
	case b.Rate == 0:
		return nil, nil, errors.New("it has neither request_rate nor start_times, so nothing says how its requests were sent")
	case b.RampUp != "":
		return nil, nil, errors.New("the means of a ramp-up cannot be fitted; save it with --save-detailed")
	}
	return b.loadOfMeans()
}

// loadOfRequests returns the first so many requests that succeeded, each with its own latencies.
func (b *benchResult) loadOfRequests(most int) (load *Load, places []int, err error) {
	if n := len(b.Starts); len(b.Inputs) != n || len(b.Outputs) != n || len(b.TTFTs) != n || len(b.Gaps) != n {
		return nil, nil, errors.New("start_times, input_lens, output_lens, ttfts and itls must each have an item for every request")
	}
	for i, output := range b.Outputs {
		if output == 0 {
			continue // it failed
		}
		if min(b.Inputs[i], output) < 1 || max(b.Inputs[i], output) > longestLength || !(b.TTFTs[i] > 0 && b.Gaps[i].seconds >= 0 && b.TTFTs[i]+b.Gaps[i].seconds < 1e6) {
			return nil, nil, fmt.Errorf("request %d has lengths or times that no request can have", i+1)
		}
		places = append(places, i)
	}
	if len(places) != b.Completed {
		return nil, nil, fmt.Errorf("output_lens has %d replies, but completed is %d", len(places), b.Completed)
	}
	slices.SortStableFunc(places, func(i, j int) int { return cmp.Compare(b.Starts[i], b.Starts[j]) })
	// The requests that are left out would have slowed those that end after the first of them.
	cut := math.Inf(1)
	if len(places) > most {
		cut, places = b.Starts[places[most]], places[:most]
	}
	end := func(index int) float64 { i := places[index]; return b.Starts[i] + b.TTFTs[i] + b.Gaps[i].seconds }
	byEnd := make([]int, len(places))
	for index := range byEnd {
		byEnd[index] = index
	}
	slices.SortStableFunc(byEnd, func(x, y int) int { return cmp.Compare(end(x), end(y)) })

	load = new(Load)
	for index, i := range places {
		request := Request{Arrival: seconds(min(b.Starts[i]-b.Starts[places[0]], 1e8)), After: none, Base: none, Prompt: b.Inputs[i], Output: b.Outputs[i]}
		// Each request beyond the first round took the slot of the next one to end.
		if freed := index - b.slots(); freed >= 0 && byEnd[freed] < index {
			request.After = byEnd[freed]
		}
		load.add(request)
		seen := Observation{First: index, Last: index, TTFT: b.TTFTs[i]}
		if tpot := b.Gaps[i].seconds / float64(request.Output-1); request.Output >= shortestTimedReply && tpot >= shortestStep {
			seen.TPOT = tpot
		}
		if end(index) <= cut {
			load.Observations = append(load.Observations, seen)
		}
	}
	if mostlyUntimed([]*Load{load}) {
		return nil, nil, errBuffered
	}
	return load, places, nil
}

// loadOfMeans returns requests that were sent as the benchmark's were, with the mean latencies of them all.
func (b *benchResult) loadOfMeans() (load *Load, places []int, err error) {
	input, output := float64(b.InputTokens)/float64(b.Completed), float64(b.OutputTokens)/float64(b.Completed)
	seen := Observation{TTFT: b.MeanTTFT / 1000, TPOT: b.MeanTPOT / 1000}
	switch {
	case min(input, output) < 1 || max(input, output) > longestLength:
		return nil, nil, fmt.Errorf("the mean lengths must be from 1 to %s, not %.0f and %.0f", units.Count(longestLength), input, output)
	case min(seen.TTFT, seen.TPOT) < 0 || max(seen.TTFT, seen.TPOT) > 1e5 || b.Burstiness < 0:
		return nil, nil, errors.New("mean_ttft_ms, mean_tpot_ms or burstiness is out of range")
	case seen.TTFT == 0 && seen.TPOT == 0:
		return nil, nil, errors.New("it has neither mean_ttft_ms nor mean_tpot_ms; see --percentile-metrics")
	case output >= shortestTimedReply && seen.TPOT < shortestStep && b.keys["mean_tpot_ms"] != "":
		return nil, nil, errBuffered
	}
	// After ten rounds, more of them hardly change a mean.
	count := min(b.Completed, max(mostRequests/3, 10*min(b.Concurrency, mostConcurrency)))
	if b.Concurrency == 0 {
		count = min(b.Completed, 10*mostConcurrency) // a queue may grow to the end
	}
	// Requests of one length keep in step, which those of a data set do not.
	length := func(total int64, mean, place float64) int {
		if total%int64(b.Completed) == 0 {
			return int(mean)
		}
		return spread(mean, place)
	}
	load = new(Load)
	for i, arrival := range b.arrivals(count) {
		places = append(places, load.add(Request{
			Arrival: seconds(min(arrival, 1e8)), After: max(none, i-b.slots()), Base: none,
			Prompt: length(b.InputTokens, input, float64(i)*math.Phi), Output: length(b.OutputTokens, output, float64(i)*math.Sqrt2),
		}))
	}
	seen.Last = count - 1
	load.Observations = []Observation{seen}
	return load, places, nil
}

// arrivals draws the seconds at which some requests fall due. As in vLLM, the gaps have a gamma
// distribution, and are stretched so that the requests keep their rate exactly.
func (b *benchResult) arrivals(count int) []float64 {
	gaps := distuv.Gamma{Alpha: min(max(b.Burstiness, 0.01), 1e6), Beta: 1, Src: rand.NewPCG(1, 1)}
	times, sum := make([]float64, count), 0.0
	for i := range times {
		if b.Burstiness == 0 {
			sum++
		} else {
			sum += max(gaps.Rand(), 1e-300)
		}
		times[i] = sum
	}
	for i := range times {
		times[i] = times[i] / sum * float64(count) / float64(b.Rate)
	}
	return times
}
