package run

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/turnload/turnload/internal/workload"
)

const (
	// mostSeeds is how many draws are looked at for a typical one, and mostArrivals
	// bounds the work of that: a large draw is typical anyway.
	mostSeeds, mostArrivals = 64, 2e6
	// windowsASession bounds the windows in which a long session's load is sampled.
	windowsASession = 256
	// shortestLife stands in for that of a session which takes no time by its trace.
	shortestLife = time.Millisecond
)

// A demand measures what sessions ask of a server within a window: requests,
// input tokens, and the tokens of their contexts. Which of these limits a
// cluster is not known, so a typical window is near the mean in all three.
type demand [3]float64

// add adds a session tree that arrives at the given time, by the trace's own timing.
func (d *demand) add(tree *workload.Session, arrival time.Duration, l *LongRun) {
	if arrival+tree.End < 0 {
		return
	}
	for member := range tree.WithSubagents() {
		context := 0
		for i := member.FirstTurnDue(arrival); i < len(member.Turns) && arrival+member.Turns[i].Due < l.window; i++ {
			input := member.Trace.Input(&member.Turns[i])
			if !member.Trace.Fits(&member.Turns[i], l.contextLimit) {
				continue
			}
			d[0]++
			d[1] += float64(input)
			context = max(context, input)
		}
		d[2] += float64(context)
	}
}

// A LongRun describes the demand of a run's first window over all its possible seeds.
type LongRun struct {
	window       time.Duration
	contextLimit int
	life         float64 // of a session, on average, in seconds
	// For one Poisson arrival a second, by Campbell's theorem.
	mean, variance demand
}

// LongRun returns the same for any rate or concurrency of a run that is
// warm-started. It leaves out the turns beyond a context limit, unless that is 0.
func (s *Spec) LongRun(contextLimit int) *LongRun {
	w := s.Workload
	l := &LongRun{window: s.Windows().Warmup + s.Windows().Steady, contextLimit: contextLimit, life: max(w.LiveSessions(workload.MaxTime), shortestLife.Seconds())}
	offsets := rand.New(rand.NewPCG(1, 1))
	for _, tree := range w.Sessions {
		step := max(l.window/4, (tree.End+l.window)/windowsASession, 1)
		weight := step.Seconds() / float64(len(w.Sessions))
		for arrival := time.Duration(offsets.Int64N(int64(step))) - tree.End; arrival < l.window; arrival += step {
			var d demand
			d.add(tree, arrival, l)
			for i, amount := range d {
				l.mean[i] += weight * amount
				l.variance[i] += weight * amount * amount
			}
		}
	}
	return l
}

// Life returns how many seconds a session lives on average.
func (l *LongRun) Life() float64 { return l.life }

// rate returns the session rate that brings a run's load.
func (l *LongRun) rate(s *Spec) float64 {
	if s.Rate > 0 {
		return s.Rate
	}
	return float64(s.Concurrency) / l.life
}

// Variability says how a trace's demand varies from one window to another. It is
// all that a search's estimate needs of the trace.
type Variability struct {
	// Variance is the relative one, at one session a second.
	Variance float64 `json:"variance"`
	// LifeS is how long a session lives on average.
	LifeS float64 `json:"life_s"`
}

// Variability averages over the three kinds of demand.
func (l *LongRun) Variability() Variability {
	v := Variability{LifeS: l.life}
	for i, mean := range l.mean {
		if mean > 0 {
			v.Variance += l.variance[i] / (mean * mean) / float64(len(l.mean))
		}
	}
	return v
}

// SwingAtRate returns the relative standard deviation of the demand under Poisson arrivals.
func (v Variability) SwingAtRate(rate float64) float64 { return math.Sqrt(v.Variance / rate) }

// SwingAtConcurrency returns it for a fixed number of sessions, which takes the variance of their count out.
func (v Variability) SwingAtConcurrency(sessions float64) float64 {
	return math.Sqrt(max(0, v.Variance*v.LifeS-1) / sessions)
}

// ChooseSeed gives a run the seed, of some that follow from its own, whose first
// window is most like the long run. It returns that window's demand over the mean.
func (l *LongRun) ChooseSeed(s *Spec, number int) (weight float64) {
	nearest := slices.MinFunc(l.draws(s, number), func(a, b draw) int { return cmp.Compare(a.distance, b.distance) })
	s.Seed = nearest.seed
	return nearest.weight
}

// SeedAt returns the seed, of some that follow from a run's own, whose first window is heavier than a share of the others.
// Windows at evenly spread shares stand for the long run with less noise than random ones do.
func (l *LongRun) SeedAt(s *Spec, number int, share float64) int64 {
	draws := l.draws(s, number)
	slices.SortStableFunc(draws, func(a, b draw) int { return cmp.Compare(a.weight, b.weight) })
	return draws[int(share*float64(len(draws)))].seed
}

// A draw is the first window of a seed. Its weight is its demand over the mean, and its distance how unlike the mean it is.
type draw struct {
	seed             int64
	weight, distance float64
}

func (l *LongRun) draws(s *Spec, number int) (draws []draw) {
	seeds := rand.New(rand.NewPCG(uint64(s.Seed), uint64(number)))
	arrivals := l.rate(s)*(s.Workload.LongestLife()+l.window).Seconds() + float64(len(s.Workload.Sessions))
	candidate := *s
	for range int(min(mostSeeds, 1+mostArrivals/arrivals)) {
		candidate.Seed = int64(seeds.Int32())
		distance, sum := 0.0, 0.0
		for i, amount := range candidate.demand(l) {
			// With the 1, an empty window is far from the mean and not infinitely so.
			excess := math.Log((1 + amount) / (1 + l.rate(s)*l.mean[i]))
			distance += excess * excess
			sum += excess
		}
		draws = append(draws, draw{candidate.Seed, math.Exp(sum / float64(len(l.mean))), distance})
	}
	return draws
}

func (s *Spec) demand(l *LongRun) (d demand) {
	var free []time.Duration // when each slot is next free, in order
	for arrival := range s.arrivals {
		if slots := s.Concurrency; slots > 0 {
			if len(free) == slots {
				arrival.At, free = free[0], free[1:]
			}
			end := arrival.At + max(arrival.Session.End, shortestLife)
			i, _ := slices.BinarySearch(free, end)
			free = slices.Insert(free, i, end)
		}
		if arrival.At >= l.window {
			break
		}
		d.add(arrival.Session, arrival.At, l)
	}
	return d
}
