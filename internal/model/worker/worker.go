// Package worker models a vLLM worker, or one data-parallel rank of it: an
// engine with its requests, its counters and the rows of its logs.
//
// It has no clock. Its driver says when a request comes or goes, and calls
// Complete and then Schedule whenever the time that is Due has come. A driver
// of several ranks makes those three calls on their Group.
package worker

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/schema"
)

// The errors with which a job can fail.
var (
	ErrLoadFailed = errors.New("the KV cache could not be loaded from the store: OBJECT_NOT_FOUND")
	ErrDown       = errors.New("the worker is down")
	// ErrPrefillLost is a driver's to give, to the decode leg of a request whose prefill worker has dropped its KV.
	ErrPrefillLost = errors.New("the prefill worker failed before its KV cache was read")
)

// A Worker is not safe for concurrent use. Its exported fields are set before the first job.
type Worker struct {
	// ID and Origin go into log rows. Origin is when the driver's clock stood at 0.
	ID     schema.WorkerID
	Origin time.Time
	// OnStep and OnSnapshot, if set, get the rows of the step log and the KV snapshots.
	OnStep     func(schema.Step)
	OnSnapshot func(schema.Snapshot)
	// OnLatency, if set, gets every latency, in seconds.
	OnLatency func(Latency, float64)
	// Stretch joins the steps in which nothing changes, unless they are logged. That is
	// far quicker, but their tokens are reported together, when the last step ends.
	Stretch bool

	engine   *engine.Engine
	jobs     map[*engine.Request]*Job // that the engine holds
	step     *engine.Step             // under way, or nil
	idleEnd  time.Duration            // when to schedule, if no step is under way
	down     bool
	counters Counters
	// These number the jobs and the logged steps.
	added, logged int64
}

// A Job is a request on one worker. Its functions must not wait, nor call that worker.
type Job struct {
	*engine.Request
	// OnTokens gets the ends of the steps that gave new tokens, in a slice that it must not keep.
	// With speculative decoding a step may give several.
	OnTokens func(times []time.Duration)
	// OnFailure is called if the worker drops the job.
	OnFailure func(error)

	number                int64
	counted               int // of its tokens
	firstToken, lastToken time.Duration
}

// New returns an idle worker, which takes the engine over.
func New(e *engine.Engine) *Worker {
	loaded := map[engine.Source]int64{engine.FromHost: 0, engine.FromExternal: 0}
	return &Worker{engine: e, jobs: make(map[*engine.Request]*Job), idleEnd: engine.Never, counters: Counters{Loaded: loaded}}
}

// Due returns when the step under way ends, or else when the next may start,
// which may be engine.Never. Add, Remove, Schedule and Fail can change it.
func (w *Worker) Due() time.Duration {
	if w.step != nil {
		return w.step.End()
	}
	return w.idleEnd
}

// Held returns what the worker's KV events have told of a prompt by now.
func (w *Worker) Held(prompt engine.Content, now time.Duration) engine.Held {
	return w.engine.Held(prompt, now)
}

// HoldsJobs reports whether any job is queued or running, or has KV that is yet to be fetched.
func (w *Worker) HoldsJobs() bool { return len(w.jobs) > 0 }

// Add queues a job that arrives now. One that exports its KV stays until it is removed.
func (w *Worker) Add(j *Job, now time.Duration) {
	if w.down {
		j.OnFailure(ErrDown)
		return
	}
	w.added++
	j.number, j.Arrival, w.idleEnd = w.added, now, min(w.idleEnd, now)
	w.jobs[j.Request] = j
	w.engine.Add(j.Request)
}

// Remove aborts a job, or frees the KV that it has exported. It reports false if the job had left already.
func (w *Worker) Remove(j *Job, now time.Duration) bool {
	if w.jobs[j.Request] == nil {
		return false
	}
	if !j.Finished() {
		w.counters.Aborted++
	}
	delete(w.jobs, j.Request)
	w.engine.Interrupt(now)
	w.engine.Remove(j.Request)
	w.idleEnd = min(w.idleEnd, now)
	return true
}

// Complete ends the step under way, and reports whether there was one.
func (w *Worker) Complete() bool {
	if w.step == nil {
		return false
	}
	times := w.step.Ends
	w.step, w.idleEnd = nil, w.step.End()
	for _, r := range w.engine.Complete() {
		j := w.jobs[r]
		w.countTokens(j, times)
		if r.Finished() && r.Role != engine.Export {
			delete(w.jobs, r)
		}
		j.OnTokens(times)
	}
	return true
}

// Schedule starts a step at the time that is Due. The step has no Work if nothing can run.
func (w *Worker) Schedule() *engine.Step {
	now := w.Due()
	step := w.decide(now)
	if len(step.Work) == 0 {
		w.rest(now)
		return step
	}
	if w.stretches() {
		w.engine.Stretch()
	}
	w.step = step
	return step
}

// decide has the engine schedule a step, and reports its failures and its row.
func (w *Worker) decide(now time.Duration) *engine.Step {
	step := w.engine.Schedule(now)
	for _, r := range step.Failed {
		w.drop(w.jobs[r], ErrLoadFailed)
	}
	if w.OnStep != nil && len(step.Work)+len(step.Preempted) > 0 {
		w.OnStep(w.stepRow(step))
	}
	return step
}

// rest waits for the next change, after nothing could run at now.
func (w *Worker) rest(now time.Duration) { w.step, w.idleEnd = nil, w.engine.Next(now) }

func (w *Worker) stretches() bool { return w.Stretch && w.OnStep == nil }

// Fail ends every job with ErrDown, and refuses new ones until Restart. The worker's caches are lost.
func (w *Worker) Fail(now time.Duration) {
	w.engine.Interrupt(now)
	if w.step != nil && len(w.step.Ends) > 1 {
		w.step.Ends = w.step.Ends[:len(w.step.Ends)-1] // the joined steps that are over have given their tokens
		w.Complete()
	}
	w.engine.Reset()
	w.down, w.step, w.idleEnd = true, nil, engine.Never
	for _, j := range slices.SortedFunc(maps.Values(w.jobs), func(a, b *Job) int { return cmp.Compare(a.number, b.number) }) {
		w.drop(j, ErrDown)
	}
}

// Restart has a worker that failed take jobs again. Its counters go on from where they stood.
func (w *Worker) Restart() { w.down = false }

func (w *Worker) drop(j *Job, err error) {
	if !j.Finished() {
		w.counters.Failed++
	}
	delete(w.jobs, j.Request)
	j.OnFailure(err)
}
