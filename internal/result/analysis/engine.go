package analysis

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/metrics"
)

// An engineTrace is what the logs say of one request. Its times are seconds
// from the request's dispatch.
type engineTrace struct {
	// index is the engine that admitted the request first, at scheduled, and
	// lastIndex the one that did last, at admitted. Only in a split cluster do they differ.
	index, lastIndex    int32
	scheduled, admitted float32
	prefillDone         float32
	// stalled is the time that others' prefills added to the steps while it decoded.
	stalled                        float32
	decoded, interfered, preempted bool
}

// Interference sets the steady successes that decoded while another request
// prefilled on their engine against those that did not.
type Interference struct {
	Overlapped metrics.Stats `json:"overlapped_tpot_stats_s"`
	Clean      metrics.Stats `json:"clean_tpot_stats_s"`
}

func (a *analyzer) measureInterference() {
	if a.Logs.Steps == nil {
		return
	}
	var overlapped, clean []*Request
	for _, r := range a.Requests {
		if r.engine.interfered {
			overlapped = append(overlapped, r)
		} else if r.engine.decoded {
			clean = append(clean, r)
		}
	}
	i := &Interference{Describe(overlapped, TPOT), Describe(clean, TPOT)}
	a.Interference = i
	if i.Overlapped.Count > 0 && i.Clean.Count > 0 {
		a.InterferenceIndex = stats.Ratio(*i.Overlapped.P90, *i.Clean.P90)
	}
}

func (a *analyzer) joinEngineLogs(given string) error {
	dir := cmp.Or(given, a.Dir)
	entries, err := os.ReadDir(dir)
	if err != nil {
		return &InputError{"--engine-logs", err.Error()}
	}
	// Of engine_0.jsonl and engine_0.jsonl.zst, the second is a copy.
	pattern, seen := regexp.MustCompile(`^((engine|kv)_(\d{1,6}))\.jsonl(\.zst|\.gz)?$`), make(map[string]bool)
	for _, entry := range entries {
		parts := pattern.FindStringSubmatch(entry.Name())
		if parts == nil || seen[parts[1]] {
			continue
		}
		seen[parts[1]] = true
		engine, _ := strconv.Atoi(parts[3]) // the pattern admits only small numbers
		if path := filepath.Join(dir, entry.Name()); parts[2] == "engine" {
			a.Logs.Steps = cmp.Or(a.Logs.Steps, &Log{})
			a.joinSteps(path, int32(engine))
		} else {
			a.Logs.KVSnapshots = cmp.Or(a.Logs.KVSnapshots, &Log{})
			a.readSnapshots(path, int32(engine))
		}
	}
	if given != "" && len(seen) == 0 {
		return &InputError{"--engine-logs", given + " has no engine_<i>.jsonl or kv_<i>.jsonl, plain or compressed"}
	}
	if a.Logs.Steps != nil {
		a.Logs.Steps.countUncovered(a.Requests, func(r *Request) bool { return r.engine.index != None })
	}
	a.namePools()
	return nil
}

// unwrap finds the request behind an engine's id for it, such as cmpl-<id>-0-8f3a.
func (a *analyzer) unwrap(rid string) *Request {
	byID := a.index()
	if r := byID[rid]; r != nil {
		return r
	}
	id := strings.TrimPrefix(strings.TrimPrefix(rid, "chatcmpl-"), "cmpl-")
	// The prompt's number and a random suffix may each follow the id.
	for range 3 {
		if r := byID[id]; r != nil {
			return r
		}
		id = id[:max(0, strings.LastIndexAny(id, "-_"))]
	}
	return nil
}

func validateStep(step *folder.Step) error {
	if step.Unix <= 0 || step.Unix > 1e12 {
		return errors.New("t_unix is missing or out of range")
	}
	return nil
}

// A stepReader follows one engine's log. Its running totals of the steps that
// held a prefill also catch a decode that such a step left out altogether.
type stepReader struct {
	*analyzer
	engine int32
	seen   map[*Request]sighting

	now        float64
	prefilling bool // in the step that began at now
	prefills   int  // such steps, that one included
	// prefillTime is what they took beyond decodeStep, the latest step without one.
	prefillTime, decodeStep float64
}

// A sighting is a stepReader's totals at the last step that held a request.
type sighting struct {
	prefills    int
	prefillTime float64
}

func (a *analyzer) joinSteps(path string, engine int32) {
	s := &stepReader{analyzer: a, engine: engine, seen: make(map[*Request]sighting)}
	var own []*Request // those that prefilled in the step before
	for step := range rows(path, a.Logs.Steps, validateStep) {
		// A step lasts until the next, unless the engine fell idle; but then
		// no decode was waiting for it.
		if took := a.Since(step.Unix) - s.now; s.prefilling {
			s.prefillTime += max(0, took-s.decodeStep)
		} else if s.prefills > 0 && slices.ContainsFunc(step.Requests, isDecode) {
			s.decodeStep = max(0, took)
		}
		for _, r := range own {
			s.seen[r] = sighting{s.prefills, s.prefillTime}
		}
		own = s.add(step, own[:0])
	}
}

// add takes in one step, and appends the requests that prefill in it to own.
func (s *stepReader) add(step *folder.Step, own []*Request) []*Request {
	s.now = s.Since(step.Unix)
	s.prefilling = slices.ContainsFunc(step.Requests, isPrefill)
	if s.prefilling {
		s.prefills++
	}
	joined := true
	for _, part := range step.Requests {
		r := s.unwrap(part.ID)
		if r == nil {
			joined = joined && wire.IsSizing(part.ID)
			continue
		}
		last, known := s.seen[r]
		if !known {
			s.admit(r)
			last = sighting{s.prefills, s.prefillTime}
		}
		r.engine.preempted = r.engine.preempted || part.Resumed
		s.seen[r] = sighting{s.prefills, s.prefillTime}
		if isPrefill(part) {
			own = append(own, r)
			continue
		}
		r.engine.decoded = true
		r.engine.interfered = r.engine.interfered || s.prefilling || s.prefills > last.prefills
		r.engine.stalled += float32(s.prefillTime - last.prefillTime)
	}
	for _, id := range step.PreemptedIDs {
		if r := s.unwrap(id); r != nil {
			r.engine.preempted = true
		}
	}
	if !joined {
		s.Logs.Steps.Unjoined++
	}
	return own
}

func isPrefill(part folder.Scheduled) bool { return part.Phase == folder.PhasePrefill }
func isDecode(part folder.Scheduled) bool  { return !isPrefill(part) }

func (s *stepReader) admit(r *Request) {
	t, at := &r.engine, float32(s.now-r.Dispatch)
	first := t.index == None
	if first || at < t.scheduled {
		t.index, t.scheduled = s.engine, at
	}
	if first || at > t.admitted {
		t.lastIndex, t.admitted = s.engine, at
	}
	// Without a breakdown, an engine is known by the requests that it ran.
	if s.Logs.Breakdown == nil && first && r.Worker != None {
		s.engineWorker[s.engine] = r.Worker
	}
}
