package metrics

import (
	"cmp"
	"iter"
	"slices"

	"github.com/turnload/turnload/internal/stats"
)

// A TaskStep is a request's place in its task, which runs from a person's message to the agent's last answer.
type TaskStep struct {
	// Number counts the tasks of one arrival from 1.
	Number int  `json:"number"`
	First  bool `json:"first,omitempty"`
	Last   bool `json:"last,omitempty"`
	// Background marks a subagent for which the last answer does not wait.
	Background bool `json:"background,omitempty"`
	// PlayedS and RecordedS are the task's time up to this request's end, by the run's latencies
	// and by the recorded ones. Both have the same waits for tools, and neither has a request that
	// lacks a recorded duration. WholeS, on the First, is the RecordedS of the Last, or 0 if no request has one.
	PlayedS   float64 `json:"played_s,omitempty"`
	RecordedS float64 `json:"recorded_s,omitempty"`
	WholeS    float64 `json:"whole_s,omitempty"`
}

// A Task is what the records of one task come to. For one that is Cut, the figures are what it had reached.
type Task struct {
	ArrivalIndex int
	StartUnix    float64
	Window       Window
	// TimeS runs to the last answer's end. ModelTimeS is the part in which it waited for a turn, back-off included.
	TimeS, ModelTimeS float64
	// Slowdown is its time over its recorded time, or 0 if that is not known.
	// For a task that is Cut, SlowdownSoFar compares only the part that was played.
	Slowdown, SlowdownSoFar float64
	// Cut reports that the run ended first, and the others that this is so of one of its turns.
	Cut, Failed, Skipped, MissedSLO bool
}

// Attains reports whether a task is within a slowdown, and whether that can be told.
func (t Task) Attains(slowdown float64) (attains, known bool) {
	if t.Failed || t.Slowdown > slowdown {
		return false, true
	}
	known = !t.Cut && !t.Skipped && t.Slowdown > 0
	return known, known
}

// Tasks describes the tasks that started in one window.
type Tasks struct {
	Count int `json:"count"`
	// Of those: the tasks in which a turn failed; the others in which one was skipped; and the others that the run's end cut.
	FailedCount  int `json:"failed_count"`
	SkippedCount int `json:"skipped_count"`
	CutCount     int `json:"cut_count"`

	// These cover the tasks that ended with all their turns. Since long tasks are the ones that
	// get cut, a figure is raised to what it is with those too, at what they had reached.
	Time      Stats `json:"time_stats_s"`
	ModelTime Stats `json:"model_time_stats_s"`
	// Slowdown is nil if no task has one, and SlowdownUnknown then says why.
	Slowdown        *Stats `json:"slowdown_stats"`
	SlowdownUnknown string `json:"slowdown_unknown,omitempty"`

	// With a limit on the slowdown: the share that attained, of the JudgedCount for which that
	// can be told. CutBehindCount are cut tasks that are not among those, but were going slower than the limit.
	Attainment     *float64 `json:"attainment"`
	JudgedCount    int      `json:"judged_count"`
	CutBehindCount int      `json:"cut_behind_count"`
	// SLOAttainment is, with an SLO, the share in which no request missed it. A cut task counts only if one did.
	SLOAttainment *float64 `json:"slo_attainment"`
}

type taskKey struct{ arrival, number int }

type taskTally struct {
	Task
	started, ended bool
	endUnix        float64
	wholeS         float64
	// latest is the step that has got furthest, and latestUnix when it ended.
	latest     TaskStep
	latestUnix float64
	open       []span
}

type span struct{ from, to float64 }

func (t *Tally) addToTask(r *Record) {
	from, to := r.TurnStartUnix(), stats.Or(r.FinishUnix, r.DueUnix)
	t.lastUnix = max(t.lastUnix, to)
	step := r.Task
	if step == nil || r.Retried { // the turn's last record spans all its attempts
		return
	}
	if t.tasks == nil {
		t.tasks = make(map[taskKey]*taskTally)
	}
	key := taskKey{r.ArrivalIndex, step.Number}
	if t.tasks[key] == nil {
		t.tasks[key] = &taskTally{Task: Task{ArrivalIndex: r.ArrivalIndex}}
	}
	task := t.tasks[key]
	task.Failed = task.Failed || r.Status == StatusError
	task.MissedSLO = task.MissedSLO || r.Status == StatusError || r.Status == StatusOK && !t.SLO.Met(r)
	if step.Background {
		return
	}
	task.Skipped = task.Skipped || r.Status == StatusSkipped
	task.open = append(task.open, span{from, to})
	if step.First {
		task.started, task.StartUnix, task.Window, task.wholeS = true, from, r.Window, step.WholeS
	}
	if step.Last && (r.Status != StatusCancelled || stats.Or(r.ErrorKind, "") == KindAbandoned) {
		task.ended, task.endUnix = true, to
	}
	if cmp.Or(cmp.Compare(step.PlayedS, task.latest.PlayedS), cmp.Compare(to, task.latestUnix)) > 0 {
		task.latest, task.latestUnix = *step, to
	}
}

// Tasks yields the tasks whose start has a record, in no order.
func (t *Tally) Tasks() iter.Seq[Task] {
	return func(yield func(Task) bool) {
		for _, task := range t.tasks {
			if task.started && !yield(task.describe(t.lastUnix)) {
				return
			}
		}
	}
}

func (t *taskTally) describe(runEnd float64) Task {
	task, end, played := t.Task, t.endUnix, t.latest.PlayedS
	if !t.ended {
		// Since then it has waited for a tool, but for no longer than the rest of its recorded time has room for.
		task.Cut, end, played = true, runEnd, played+min(runEnd-t.latestUnix, max(0, t.wholeS-t.latest.RecordedS))
	}
	slices.SortFunc(t.open, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	reached := t.StartUnix
	for _, open := range t.open {
		task.ModelTimeS += max(0, min(open.to, end)-max(open.from, reached))
		reached = max(reached, open.to)
	}
	task.TimeS, task.ModelTimeS = toMicrosecond(end-t.StartUnix), toMicrosecond(task.ModelTimeS)
	if t.wholeS > 0 {
		task.Slowdown = played / t.wholeS
		task.SlowdownSoFar = stats.Or(stats.Ratio(t.latest.PlayedS, t.latest.RecordedS), 0)
	}
	return task
}

// SummarizeTasks describes some of the Tasks. It returns nil if no record is part of a task.
func (t *Tally) SummarizeTasks(tasks []Task) *Tasks {
	if len(t.tasks) == 0 {
		return nil
	}
	var (
		s                         Tasks
		time, modelTime, slowdown censored
		attained, met, missed     int
	)
	for _, task := range tasks {
		s.count(task)
		if task.MissedSLO {
			missed++
		} else if !task.Cut && !task.Skipped {
			met++
		}
		switch attains, known := task.Attains(t.TaskSlowdown); {
		case t.TaskSlowdown == 0:
		case attains:
			attained++
			fallthrough
		case known:
			s.JudgedCount++
		case task.Cut && task.SlowdownSoFar > t.TaskSlowdown:
			s.CutBehindCount++
		}
		if task.Failed || task.Skipped {
			continue
		}
		time.add(task.TimeS, task.Cut)
		modelTime.add(task.ModelTimeS, task.Cut)
		if task.Slowdown > 0 {
			slowdown.add(task.Slowdown, task.Cut)
		}
	}
	s.Time, s.ModelTime, s.Attainment = time.describe(), modelTime.describe(), stats.Ratio(attained, s.JudgedCount)
	switch {
	case len(slowdown.ended) > 0:
		s.Slowdown = new(slowdown.describe())
	case len(time.ended) > 0:
		s.SlowdownUnknown = "the trace records no durations for their requests"
	default:
		s.SlowdownUnknown = "no task ended with all its turns"
	}
	if t.SLO != (SLO{}) {
		s.SLOAttainment = stats.Ratio(met, met+missed)
	}
	return &s
}

func (s *Tasks) count(task Task) {
	switch s.Count++; {
	case task.Failed:
		s.FailedCount++
	case task.Skipped:
		s.SkippedCount++
	case task.Cut:
		s.CutCount++
	}
}

// censored holds values of which some are known only to be at least so large.
type censored struct{ ended, cut []float64 }

func (c *censored) add(value float64, cut bool) {
	if cut {
		c.cut = append(c.cut, value)
	} else {
		c.ended = append(c.ended, value)
	}
}

func (c *censored) describe() Stats {
	s, all := Describe(c.ended), Describe(slices.Concat(c.ended, c.cut))
	if s.Count == 0 {
		return s
	}
	higher := func(a, b *float64) *float64 { return new(max(*a, *b)) }
	return Stats{s.Count, higher(s.Mean, all.Mean), higher(s.P50, all.P50), higher(s.P90, all.P90), higher(s.P95, all.P95), higher(s.P99, all.P99), all.Max}
}
