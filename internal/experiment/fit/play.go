package fit

import (
	"cmp"
	"slices"
	"sort"
	"strconv"
	"time"

	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/model/worker"
)

// An outcome is how one request fared on the simulated engine.
type outcome struct {
	arrival, firstToken, finish, longestGap time.Duration
	// waitNoise is how much longer than on average it waited for the decode step under way to end.
	waitNoise time.Duration
}

// A playback is a Load on the simulated engine.
type playback struct {
	load     *Load
	outcomes []outcome
	// mostRunning is the most requests in one step.
	mostRunning int
}

// A rank is an engine of a playback, with its latest step and its requests that have not finished.
type rank struct {
	*worker.Worker
	step *engine.Step
	open int
}

// A group is the ranks that step together.
type group struct {
	*worker.Group
	ranks []*rank
}

// play runs a load, each request of which must fit the pool.
func play(config engine.Config, load *Load) *playback {
	p := &playback{load: load, outcomes: make([]outcome, len(load.Requests))}
	var ranks []*rank
	var groups []group
	for _, g := range (&worker.Config{Engine: config, Ranks: max(1, load.ranks), Lockstep: load.lockstep}).NewGroups(0, nil, time.Time{}) {
		for _, w := range g.Ranks {
			w.Stretch, ranks = true, append(ranks, &rank{Worker: w, step: new(engine.Step)})
		}
		groups = append(groups, group{g, ranks[len(ranks)-len(g.Ranks):]})
	}
	due := newArrivals(load)
	send := func() {
		i, job := due.pop()
		o, r := &p.outcomes[i], ranks[load.Requests[i].Rank]
		if load.balanced {
			r = slices.MinFunc(ranks, func(a, b *rank) int { return a.open - b.open })
		}
		job.OnTokens = func([]time.Duration) {
			if job.Generated == 1 {
				o.arrival, o.firstToken = job.Arrival, r.step.End()
			} else {
				o.longestGap = max(o.longestGap, r.step.Duration)
			}
			if job.Finished() {
				o.finish = r.step.End()
				r.open--
				due.release(i, o.finish)
			}
		}
		r.open++
		r.Add(job, job.Arrival)
	}
	for {
		g := slices.MinFunc(groups, func(a, b group) int { return cmp.Compare(a.Due(), b.Due()) })
		if due.next() < g.Due() { // an arrival may bring that time forward
			send()
			continue
		} else if g.Due() == engine.Never {
			return p
		}
		var decodeStep time.Duration // the length of the step that ends, if it only decoded
		if g.Complete() && !slices.ContainsFunc(g.ranks, func(r *rank) bool { return r.step.Prefills }) {
			decodeStep = g.ranks[0].step.Duration
		}
		for now := g.Due(); due.next() <= now && now != engine.Never; {
			send()
		}
		for i, step := range g.Schedule() {
			g.ranks[i].step, p.mostRunning = step, max(p.mostRunning, len(step.Work))
			p.noteWaitNoise(step, decodeStep)
		}
	}
}

// noteWaitNoise notes it for the requests that a step starts. One that was sent
// because another had finished came at a step's end, and not at random.
func (p *playback) noteWaitNoise(step *engine.Step, decodeStep time.Duration) {
	for _, w := range step.Work {
		waited := step.Start - w.Request.Queued
		if !w.New || waited >= 2*decodeStep {
			continue
		}
		i := indexOf(w.Request)
		if w.Request.Arrival == p.load.Requests[i].Arrival {
			p.outcomes[i].waitNoise = waited%decodeStep - decodeStep/2
		}
	}
}

// predict returns the simulated figures of the requests that o covers. The TTFT leaves out
// the waitNoise: any change of a cost draws that anew, which would hide the change's effect.
func (p *playback) predict(o Observation) Observation {
	predicted := Observation{First: o.First, Last: o.Last}
	share := 1 / float64(o.Last-o.First+1)
	for i := o.First; i <= o.Last; i++ {
		outcome, gaps := p.outcomes[i], max(1, p.load.Requests[i].Output-1)
		predicted.TTFT += share * (outcome.firstToken - outcome.arrival - outcome.waitNoise).Seconds()
		predicted.TPOT += share * (outcome.finish - outcome.firstToken).Seconds() / float64(gaps)
		predicted.LongestGap += share * outcome.longestGap.Seconds()
	}
	return predicted
}

// arrivals holds a load's requests until they fall due.
type arrivals struct {
	due     []*worker.Job   // in order of arrival
	waiting [][]*worker.Job // by the index of the request that they wait for
}

func newArrivals(load *Load) *arrivals {
	a := &arrivals{waiting: make([][]*worker.Job, len(load.Requests))}
	contents := make([]engine.Content, len(load.Requests))
	for i, r := range load.Requests {
		// The rest of its prompt, and its reply, bear its own name.
		name := uint64(i)
		if r.Base != none {
			contents[i] = contents[r.Base].Head(min(r.Shared, r.Prompt-1))
		}
		contents[i] = contents[i].Append(name, r.Prompt+r.Output)
		job := &worker.Job{Request: engine.NewSpanRequest(strconv.Itoa(i), contents[i].Head(r.Prompt), name, r.Output)}
		job.Arrival = r.Arrival
		if r.After == none {
			a.due = append(a.due, job)
		} else {
			a.waiting[r.After] = append(a.waiting[r.After], job)
		}
	}
	slices.SortStableFunc(a.due, func(x, y *worker.Job) int { return cmp.Compare(x.Arrival, y.Arrival) })
	return a
}

func (a *arrivals) next() time.Duration {
	if len(a.due) == 0 {
		return engine.Never
	}
	return a.due[0].Arrival
}

// pop takes the next request, and returns it with its index in the load.
func (a *arrivals) pop() (int, *worker.Job) {
	job := a.due[0]
	a.due = a.due[1:]
	return indexOf(job.Request), job
}

func indexOf(r *engine.Request) int {
	i, _ := strconv.Atoi(r.ID) // newArrivals wrote it
	return i
}

// release makes due the requests that waited for one to finish.
func (a *arrivals) release(finished int, now time.Duration) {
	for _, r := range a.waiting[finished] {
		r.Arrival = max(r.Arrival, now)
		place := sort.Search(len(a.due), func(i int) bool { return a.due[i].Arrival > r.Arrival })
		a.due = slices.Insert(a.due, place, r)
	}
}
