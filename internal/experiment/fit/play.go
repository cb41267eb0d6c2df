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

// play runs a load, each request of which must fit the pool.
func play(config engine.Config, load *Load) *playback {
	p := &playback{load: load, outcomes: make([]outcome, len(load.Requests))}
	w := worker.New(engine.New(config, nil))
	w.Stretch = true
	step, due := new(engine.Step), newArrivals(load)
	for i, job := range due.jobs {
		o := &p.outcomes[i]
		job.OnTokens = func([]time.Duration) {
			if job.Generated == 1 {
				o.arrival, o.firstToken = job.Arrival, step.End()
			} else {
				o.longestGap = max(o.longestGap, step.Duration)
			}
			if job.Finished() {
				o.finish = step.End()
				due.release(i, o.finish)
			}
		}
	}
	for min(due.next(), w.Due()) != engine.Never {
		for due.next() < w.Due() { // an arrival may bring that time forward
			due.addUntil(due.next(), w)
		}
		var decodeStep time.Duration // the length of the step that ends, if it only decoded
		if w.Complete() && !step.Prefills {
			decodeStep = step.Duration
		}
		due.addUntil(w.Due(), w)
		step = w.Schedule()
		p.mostRunning = max(p.mostRunning, len(step.Work))
		p.noteWaitNoise(step, decodeStep)
	}
	return p
}

// noteWaitNoise notes it for the requests that a step starts. One that was sent
// because another had finished came at a step's end, and not at random.
func (p *playback) noteWaitNoise(step *engine.Step, decodeStep time.Duration) {
	for _, w := range step.Work {
		waited := step.Start - w.Request.Queued
		if !w.New || waited >= 2*decodeStep {
			continue
		}
		i, _ := strconv.Atoi(w.Request.ID) // newArrivals wrote it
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

// arrivals hands a load's requests to a worker as they fall due.
type arrivals struct {
	jobs    []*worker.Job   // by their index in the load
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
		job.Arrival, a.jobs = r.Arrival, append(a.jobs, job)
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

func (a *arrivals) addUntil(now time.Duration, w *worker.Worker) {
	for ; a.next() <= now; a.due = a.due[1:] {
		w.Add(a.due[0], a.due[0].Arrival)
	}
}

// release makes due the requests that waited for one to finish.
func (a *arrivals) release(finished int, now time.Duration) {
	for _, r := range a.waiting[finished] {
		r.Arrival = max(r.Arrival, now)
		place := sort.Search(len(a.due), func(i int) bool { return a.due[i].Arrival > r.Arrival })
		a.due = slices.Insert(a.due, place, r)
	}
}
