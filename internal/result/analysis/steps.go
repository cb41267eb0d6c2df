package analysis

import (
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/wire"
)

// An engineTrace is what the logs say of one request. Its times are seconds
// from the request's dispatch.
type engineTrace struct {
	// index is the engine that admitted the request first, at scheduled, and
	// lastIndex the one that did last, at admitted. Only in a disaggregated cluster do they differ.
	index, lastIndex    int32
	scheduled, admitted float32
	// It reached the first engine's queue between these two times.
	queuedAfter, queuedBy float32
	prefillDone           float32
	// stalled is the time that others' prefills added to the steps while it decoded.
	stalled                        float32
	decoded, interfered, preempted bool
}

// trimRoute removes what an engine puts before a request's id to name its route.
func trimRoute(rid string) string {
	for _, prefix := range []string{"chatcmpl-", "cmpl-", "resp_", "msg_"} {
		rid = strings.TrimPrefix(rid, prefix)
	}
	return rid
}

// requestBehind finds the request behind an engine's id for it, such as cmpl-<id>-0-8f3a.
func (a *analyzer) requestBehind(rid string) *Request {
	byID := a.index()
	if r := byID[rid]; r != nil {
		return r
	}
	id := trimRoute(rid)
	// The prompt's number and a random suffix may each follow the id.
	for range 3 {
		if r := byID[id]; r != nil {
			return r
		}
		id = id[:max(0, strings.LastIndexAny(id, "-_"))]
	}
	return nil
}

func validateStep(step *schema.Step) error {
	if step.Unix <= 0 || max(step.Unix, step.DoneUnix) > 1e12 || step.Waiting < 0 || step.Waiting > 1<<20 {
		return errors.New("t_unix or n_waiting is missing or out of range")
	}
	return nil
}

// A stepReader follows one engine's log. Its running totals of the steps that
// held a prefill also catch a decode that such a step left out altogether.
type stepReader struct {
	*analyzer
	engine int32
	seen   map[*Request]lastSeen
	queue  engineQueue
	// admissions are in the order in which this engine first ran each request.
	admissions []admission

	now, done  float64 // of the latest step; done is NaN if the log does not say
	prefilling bool    // in that step
	prefills   int     // such steps, that one included
	// prefillTime is what they took beyond decodeStep, the latest step without one.
	prefillTime, decodeStep float64
	own                     []*Request // those that prefill in the latest step
}

// A lastSeen is a stepReader's totals at the last step that held a request.
type lastSeen struct {
	prefills    int
	prefillTime float64
	admission   int
}

// An admission is in seconds from the start of the run, by the engine's clock.
type admission struct {
	request         *Request
	queued          span
	at, prefillDone float64
}

func (a *analyzer) joinSteps(engine int32) {
	s := &stepReader{analyzer: a, engine: engine, seen: make(map[*Request]lastSeen), done: math.NaN()}
	s.queue.starts = [2]float64{math.Inf(-1), math.Inf(-1)}
	a.readThisRun(a.Logs.Steps, s.read)
	skew := s.skew()
	for _, admission := range s.admissions {
		s.admit(admission, skew)
	}
}

func (s *stepReader) read(within span) (namesOurRequests bool) {
	log, run := s.Logs.Steps, s.span()
	for _, path := range s.engines[s.engine].stepFiles {
		for step := range rows(path, log, validateStep) {
			if !log.keeps(within, step.Unix, step.DoneUnix, step.DroppedRows) {
				namesOurRequests = namesOurRequests || len(step.Requests) > 0 && s.requestBehind(step.Requests[0].ID) != nil
				// The time of lost rows is no part of the step before them.
				s.prefilling = false
				continue
			}
			s.endStep(step)
			if joined := s.beginStep(step); !joined && run.holds(step.Unix) {
				log.Unjoined++
			}
		}
	}
	return namesOurRequests
}

// endStep adds up the time of the latest step. It lasts until the next, unless
// the engine fell idle; but then no decode was waiting for it.
func (s *stepReader) endStep(next *schema.Step) {
	took := s.Since(next.Unix) - s.now
	if s.prefilling {
		s.prefillTime += max(0, took-s.decodeStep)
	} else if s.prefills > 0 && slices.ContainsFunc(next.Requests, isDecode) {
		s.decodeStep = max(0, took)
	}
	for _, r := range s.own {
		s.seen[r] = lastSeen{s.prefills, s.prefillTime, s.seen[r].admission}
	}
	s.own = s.own[:0]
}

// beginStep takes in a step, and reports whether the run knows all its requests.
func (s *stepReader) beginStep(step *schema.Step) (joined bool) {
	s.queue.begin(step, s.Since(step.Unix), s.done)
	s.now, s.done = s.Since(step.Unix), math.NaN()
	if step.DoneUnix > 0 {
		s.done = s.Since(step.DoneUnix)
	}
	s.prefilling = slices.ContainsFunc(step.Requests, isPrefill)
	if s.prefilling {
		s.prefills++
	}
	joined = true
	for _, part := range step.Requests {
		queued := s.queue.take(part)
		if r := s.requestBehind(part.ID); r != nil {
			s.addPart(r, part, queued)
		} else if !wire.IsSizing(part.ID) {
			joined = false
		}
	}
	for _, id := range step.PreemptedIDs {
		if r := s.requestBehind(id); r != nil {
			r.engine.preempted = true
		}
	}
	return joined
}

func (s *stepReader) addPart(r *Request, part schema.Scheduled, queued span) {
	last, known := s.seen[r]
	if !known {
		last = lastSeen{s.prefills, s.prefillTime, len(s.admissions)}
		s.admissions = append(s.admissions, admission{r, queued, s.now, math.NaN()})
	}
	r.engine.preempted = r.engine.preempted || part.Resumed
	s.seen[r] = lastSeen{s.prefills, s.prefillTime, last.admission}
	if isPrefill(part) {
		s.own = append(s.own, r)
		s.admissions[last.admission].prefillDone = s.done
		return
	}
	r.engine.decoded = true
	r.engine.interfered = r.engine.interfered || s.prefilling || s.prefills > last.prefills
	r.engine.stalled += float32(s.prefillTime - last.prefillTime)
}

func isPrefill(part schema.Scheduled) bool { return part.Phase == schema.PhasePrefill }
func isDecode(part schema.Scheduled) bool  { return !isPrefill(part) }

// skew returns how far the engine's clock must be ahead of the client's for its
// requests to have begun between their dispatch and their first token. Where
// they did not, the quickest are taken to have begun at once.
func (s *stepReader) skew() float64 {
	const slack = 0.001 // seconds
	var waits []float64
	impossible := 0
	for _, a := range s.admissions {
		wait := a.at - a.request.Dispatch
		waits = append(waits, wait)
		if wait < -slack || wait > a.request.TTFT+slack {
			impossible++
		}
	}
	// A decode worker may begin after the first token, which its prefill worker made.
	if 10*impossible <= len(waits) || s.prefills == 0 {
		return 0
	}
	return stats.Percentile(waits, 0.02)
}

func (s *stepReader) admit(a admission, skew float64) {
	r, logged := a.request, &a.request.engine
	since := func(at float64) float32 { return float32(max(0, at-skew-r.Dispatch)) }
	first, at := logged.index == None, since(a.at)
	if first || at < logged.scheduled {
		logged.index, logged.scheduled = s.engine, at
		logged.queuedAfter, logged.queuedBy = since(a.queued.from), since(a.queued.to)
		if !r.inBreakdown && !math.IsNaN(a.prefillDone) {
			logged.prefillDone = since(a.prefillDone)
		}
	}
	if first || at > logged.admitted {
		logged.lastIndex, logged.admitted = s.engine, at
	}
}

// An engineQueue works out when each request reached an engine, which no row
// says: a step counts the requests that it leaves waiting, and those are
// admitted in the order in which they came.
type engineQueue struct {
	// arrivals bound the arrival of each waiting request, the oldest first.
	arrivals []span
	// starts are those of the two latest steps, the older first.
	starts    [2]float64
	preempted int // which wait too, but have arrived long ago
}

// begin takes in a step that starts now, after one that ended at done.
func (q *engineQueue) begin(step *schema.Step, now, done float64) {
	admitted := 0
	q.preempted += len(step.PreemptedIDs)
	for _, part := range step.Requests {
		if part.Resumed {
			q.preempted--
		} else if part.New {
			admitted++
		}
	}
	q.preempted = min(max(q.preempted, 0), step.Waiting)
	const pause = 0.005 // seconds; a busy engine starts its next step sooner
	if wasIdle := now-done > pause && admitted == len(step.Requests) && len(q.arrivals) == 0; wasIdle {
		q.starts = [2]float64{now, now}
	}
	queued := admitted + step.Waiting - q.preempted
	// Those that are missing were given up by their clients.
	q.arrivals = q.arrivals[max(0, len(q.arrivals)-queued):]
	for len(q.arrivals) < queued {
		// Under async scheduling, a step is settled when the one before it starts.
		q.arrivals = append(q.arrivals, span{q.starts[0], now})
	}
	q.starts = [2]float64{q.starts[1], now}
}

// take returns the bounds on the arrival of a request of the latest step.
func (q *engineQueue) take(part schema.Scheduled) span {
	if !part.New || part.Resumed {
		return span{math.Inf(-1), q.starts[1]}
	}
	oldest := q.arrivals[0]
	q.arrivals = q.arrivals[1:]
	return oldest
}
