package worker

import (
	"time"

	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/schema"
)

// A Latency is one of the times of a request that vLLM reports.
type Latency int

// As in vLLM, all but TTFT and InterToken are taken when a request finishes.
const (
	TTFT Latency = iota
	InterToken
	Queue
	Prefill
	Decode
	EndToEnd
	LatencyCount
)

// Counters are what a worker's /metrics shows.
type Counters struct {
	engine.Status
	PromptTokens, CachedTokens, GeneratedTokens int64
	// Loaded holds the parts of CachedTokens that came from outside the pool.
	Loaded                    map[engine.Source]int64
	Finished, Aborted, Failed int64
	// Latencies lacks InterToken, which would cost work for every token of a joined step.
	Latencies [LatencyCount]schema.Timing
}

// Counters returns the present counters, whose map and slice are the worker's own.
func (w *Worker) Counters() Counters {
	w.counters.Status = w.engine.Status()
	return w.counters
}

// countTokens counts the tokens that a job got at those times. As in vLLM, InterToken is from step to step.
func (w *Worker) countTokens(j *Job, times []time.Duration) {
	c := &w.counters
	c.GeneratedTokens += int64(j.Generated - j.counted)
	j.counted = j.Generated
	if j.Generated == 1 { // no step is joined to that of a first token
		j.firstToken, j.lastToken = times[0], times[0]
		c.PromptTokens += int64(j.Prompt)
		c.CachedTokens += int64(j.Cached)
		if j.Loaded > 0 {
			c.Loaded[j.Source] += int64(j.Loaded)
		}
		w.observe(TTFT, j.firstToken-j.Arrival)
	} else if w.OnLatency != nil {
		for _, at := range times {
			w.OnLatency(InterToken, (at - j.lastToken).Seconds())
			j.lastToken = at
		}
	}
	if end := times[len(times)-1]; j.Finished() {
		c.Finished++
		w.observe(Queue, j.Started-j.Queued)
		w.observe(Prefill, j.firstToken-j.Started)
		w.observe(Decode, end-j.firstToken)
		w.observe(EndToEnd, end-j.Arrival)
	}
}

func (w *Worker) observe(kind Latency, latency time.Duration) {
	w.counters.Latencies[kind].Sum += latency.Seconds()
	w.counters.Latencies[kind].Count++
	if w.OnLatency != nil {
		w.OnLatency(kind, latency.Seconds())
	}
}

// Waiting counts the jobs that have reached the queue by now, and wait for their turn or their KV.
func (w *Worker) Waiting(now time.Duration) int { return w.engine.Waiting(now) }

// Gauges returns the load that a poll of the worker's metrics finds, at a time that is not before its last change.
func (w *Worker) Gauges(now time.Duration) engine.Status { return w.engine.Gauges(now, w.step != nil) }
