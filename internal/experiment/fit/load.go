// Package fit finds the simulator settings that describe one real worker.
//
// Every source of measurements becomes a list of loads: the requests that one engine
// got, and the latencies that were seen. A fit plays them on the simulator's own engine,
// and moves the costs until the latencies agree. So what is fitted is what predicts.
package fit

import (
	"time"

	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/model/worker"
)

// none is the index of no request.
const none = -1

// A Measurement is all that a source tells of a worker.
type Measurement struct {
	// Source says where it came from, and Check which load is held out, each in a phrase.
	Source, Check string
	Loads         []*Load
	// These are 0 if the source does not tell.
	BlockTokens, PoolTokens, MaxContext int
	Engine                              engine.Kind
	Speculation                         engine.Speculation
	Ranks                               int
	// tensorParallel is the size that all rows of a table state, or 0.
	tensorParallel int
	// wholeWorker is set if the loads went to a worker's URL, and not to one of its ranks.
	wholeWorker bool
	// onlyMeans is set for results of 'vllm bench serve' that have no single request.
	onlyMeans bool
	// poolWasFilled says that PoolTokens were counted in hits, and not stated.
	poolWasFilled bool
	// Notes are what a user should know of the source's limits.
	Notes []string
	// points are the rows of a table, and routine is how Loads plays them.
	routine routine
	points  []point
	// concurrency is the most requests that were sent at once, if only their means are known.
	concurrency int
}

// A Load is what one engine got, starting idle and empty, or what the ranks of one worker got.
type Load struct {
	Requests     []Request
	Observations []Observation
	placement
	// warm has the requests once more for each way in which the cache may have held their prompts.
	warm []*Load
	// primers are the first requests of such a load, which only fill the cache.
	primers int
}

// A placement says how a load meets a worker's data-parallel ranks.
type placement struct {
	// ranks is 0 if the load is of one engine, whatever the others do.
	ranks    int
	lockstep bool
	// If balanced, a request goes to the rank with the fewest, as in vLLM. Otherwise it names its own.
	balanced bool
}

// A Request refers to earlier ones of its Load by their index, or none.
type Request struct {
	// It is sent at Arrival, or when the request After has finished if that is later.
	Arrival time.Duration
	After   int
	// Its prompt starts with Shared tokens of the prompt and reply of Base.
	Base, Shared   int
	Prompt, Output int
	Rank           int
}

// An Observation holds mean latencies, in seconds, of the requests from First to Last. What is 0 is unknown.
type Observation struct {
	First, Last int
	TTFT, TPOT  float64
	// LongestGap is the longest wait for a token after the first.
	LongestGap float64
	// HeldOut keeps it from the fit that is checked on it.
	HeldOut bool
}

// add appends a request, and returns its index.
func (l *Load) add(r Request) int {
	l.Requests = append(l.Requests, r)
	return len(l.Requests) - 1
}

// place sets how loads meet the ranks of a worker.
func (m *Measurement) place(loads []*Load, w *worker.Config) []*Load {
	for _, load := range loads {
		if m.wholeWorker || w.Lockstep {
			load.placement = placement{max(load.ranks, w.Ranks), w.Lockstep, m.wholeWorker}
		}
	}
	return loads
}

// join adds the load of another rank.
func (l *Load) join(other *Load, rank int) {
	offset := len(l.Requests)
	for _, r := range other.Requests {
		for _, index := range []*int{&r.After, &r.Base} {
			if *index != none {
				*index += offset
			}
		}
		r.Rank, l.ranks = rank, max(l.ranks, rank+1)
		l.add(r)
	}
	l.Observations = append(l.Observations, other.shiftedObservations(offset)...)
}

// shiftedObservations returns the observations for a load in which so many other requests come first.
func (l *Load) shiftedObservations(offset int) (shifted []Observation) {
	for _, o := range l.Observations {
		o.First, o.Last = o.First+offset, o.Last+offset
		shifted = append(shifted, o)
	}
	return shifted
}

func (l *Load) holdOutLastThird() {
	for i := len(l.Observations) * 2 / 3; i < len(l.Observations); i++ {
		l.Observations[i].HeldOut = true
	}
}

// observedIn returns the loads with just the observations that are held out, or just the others.
func observedIn(loads []*Load, heldOut bool) (kept []*Load) {
	for _, load := range loads {
		part := &Load{Requests: load.Requests, placement: load.placement}
		for _, o := range load.Observations {
			if o.HeldOut == heldOut {
				part.Observations = append(part.Observations, o)
			}
		}
		if len(part.Observations) > 0 {
			kept = append(kept, part)
		}
	}
	return kept
}
