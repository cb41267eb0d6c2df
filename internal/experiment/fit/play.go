package fit

import (
	"cmp"
	"slices"
	"sort"
	"strconv"
	"time"

	"github.com/turnload/turnload/internal/model/engine"
)

// An outcome is how one request fared on the simulated engine.
type outcome struct {
	arrival, firstToken, finish, longestGap time.Duration
	// luck is how much less than usual it waited for a decode step under way to end.
	luck time.Duration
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
	e, due := engine.New(config, nil), newArrivals(load)
	var decodeStep time.Duration // the length of the step before, if it only decoded
	for now := time.Duration(0); now != engine.Never; {
		due.addUntil(now, e)
		step := e.Schedule(now)
		if len(step.Work) == 0 {
			now, decodeStep = min(e.Next(now), due.next()), 0
			continue
		}
		p.mostRunning = max(p.mostRunning, len(step.Work))
		p.noteLuck(step, decodeStep)
		decodeStep = step.Duration
		if step.Batch.Mixed {
			decodeStep = 0
		}
		e.Stretch()
		for due.next() < step.End() { // an arrival may bring the end forward
			due.addUntil(due.next(), e)
		}
		now = step.End()
		for _, r := range e.Complete() {
			index := indexOf(r)
			o := &p.outcomes[index]
			if r.Generated == 1 {
				o.arrival, o.firstToken = r.Arrival, now
			} else {
				o.longestGap = max(o.longestGap, step.Duration)
			}
			if r.Finished() {
				o.finish = now
				due.release(index, now)
			}
		}
	}
	return p
}

// noteLuck notes it for the requests that a step starts. One that was sent
// because another had finished came at a step's end, and not by chance.
func (p *playback) noteLuck(step *engine.Step, decodeStep time.Duration) {
	for _, w := range step.Work {
		waited := step.Start - w.Request.Queued
		if !w.New || waited >= 2*decodeStep {
			continue
		}
		if i := indexOf(w.Request); w.Request.Arrival == p.load.Requests[i].Arrival {
			p.outcomes[i].luck = decodeStep/2 - waited%decodeStep
		}
	}
}

func indexOf(r *engine.Request) int {
	index, _ := strconv.Atoi(r.ID) // newArrivals wrote it
	return index
}

// predict returns the simulated figures of the requests that o covers. The TTFT is without
// luck, which the least change of a cost draws anew, and which would hide that change's effect.
func (p *playback) predict(o Observation) Observation {
	predicted := Observation{First: o.First, Last: o.Last}
	share := 1 / float64(o.Last-o.First+1)
	for i := o.First; i <= o.Last; i++ {
		outcome, gaps := p.outcomes[i], max(1, p.load.Requests[i].Output-1)
		predicted.TTFT += share * (outcome.firstToken - outcome.arrival + outcome.luck).Seconds()
		predicted.TPOT += share * (outcome.finish - outcome.firstToken).Seconds() / float64(gaps)
		predicted.LongestGap += share * outcome.longestGap.Seconds()
	}
	return predicted
}

// arrivals hands a load's requests to an engine as they fall due.
type arrivals struct {
	due     []*engine.Request   // in order of arrival
	waiting [][]*engine.Request // by the index of the request that they wait for
}

// A span is the tokens of one name, up to a position.
type span struct {
	name uint64
	end  int
}

func newArrivals(load *Load) *arrivals {
	a := &arrivals{waiting: make([][]*engine.Request, len(load.Requests))}
	spans := make([][]span, len(load.Requests))
	for i, r := range load.Requests {
		// The rest of its prompt, and its reply, bear its own name.
		name := uint64(i)
		if r.Base != none {
			spans[i] = head(spans[r.Base], min(r.Shared, r.Prompt-1))
		}
		var prompt engine.Content
		for _, s := range spans[i] {
			prompt = prompt.Append(s.name, s.end)
		}
		spans[i] = append(spans[i], span{name, r.Prompt + r.Output})
		request := engine.NewSpanRequest(strconv.Itoa(i), prompt.Append(name, r.Prompt), name, r.Output)
		request.Arrival = r.Arrival
		if r.After == none {
			a.due = append(a.due, request)
		} else {
			a.waiting[r.After] = append(a.waiting[r.After], request)
		}
	}
	slices.SortStableFunc(a.due, func(x, y *engine.Request) int { return cmp.Compare(x.Arrival, y.Arrival) })
	return a
}

// head returns a copy of the spans that hold the first so many tokens.
func head(spans []span, tokens int) (first []span) {
	start := 0
	for _, s := range spans {
		if start < tokens {
			first = append(first, span{s.name, min(s.end, tokens)})
		}
		start = s.end
	}
	return first
}

func (a *arrivals) next() time.Duration {
	if len(a.due) == 0 {
		return engine.Never
	}
	return a.due[0].Arrival
}

func (a *arrivals) addUntil(now time.Duration, e *engine.Engine) {
	for ; a.next() <= now; a.due = a.due[1:] {
		e.Add(a.due[0])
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
