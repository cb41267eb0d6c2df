package workload

import "time"

// HasTasks reports whether the trace tells where some session's tasks start.
func (t *Trace) HasTasks() bool {
	for turn := range t.AllTurns() {
		if turn.StartsTask {
			return true
		}
	}
	return false
}

// HasTimedTask reports whether some task has a recorded time, and so can have a slowdown.
func (t *Trace) HasTimedTask() bool {
	for _, s := range t.Sessions {
		for i := range s.Turns {
			if turn := &s.Turns[i]; turn.StartsTask && turn.Task > 0 && s.RecordedTaskTime(i) != Unknown {
				return true
			}
		}
	}
	return false
}

// markFirstTasks lets each top-level session open with a task, if the trace tells any.
func (t *Trace) markFirstTasks() {
	told := t.HasTasks() && !t.Sessionless
	for _, top := range t.Sessions {
		for session := range top.WithSubagents() {
			for i := range session.Turns {
				turn := &session.Turns[i]
				turn.StartsTask = told && !top.TasksUnknown && session == top && (turn.StartsTask || i == 0)
			}
		}
	}
}

// keepTurns cuts a session to its first turns.
func (s *Session) keepTurns(count int) {
	if count < len(s.Turns) {
		s.Turns, s.endsMidTask = s.Turns[:count], !s.Turns[count].StartsTask
	}
}

// findTasks gives the turns of a top-level session and its subagents their tasks, and their recorded times within them.
func (s *Session) findTasks() {
	number, lastStart := int32(0), 0
	for i := range s.Turns {
		turn := &s.Turns[i]
		if turn.StartsTask {
			number, lastStart = number+1, i
		}
		turn.Task, turn.Background = number, false
		turn.EndsTask = i+1 == len(s.Turns) || s.Turns[i+1].StartsTask
	}
	if s.endsMidTask { // what is left of it would pass for a quick one
		for i := lastStart; i < len(s.Turns); i++ {
			s.Turns[i].Task = 0
		}
	}
	if number > 0 {
		s.shareTasks()
		s.timeTasks(TaskClock{})
	}
}

// shareTasks puts each subagent in the task of the turn that launched it. A side call is in none.
func (s *Session) shareTasks() {
	awaited := make([]bool, len(s.Children))
	for i := range s.Turns {
		for _, index := range s.Turns[i].Awaits {
			awaited[index] = s.Turns[i].continuesAfter(s, index)
		}
	}
	for index, child := range s.Children {
		launcher := &s.Turns[max(0, child.After)]
		for i := range child.Turns {
			turn := &child.Turns[i]
			turn.Task, turn.Background = launcher.Task, launcher.Background || !awaited[index]
			if turn.Class == SideCall {
				turn.Task = 0
			}
		}
		child.shareTasks()
	}
}

// continuesAfter reports whether a turn goes on with the task in which a subagent of its session was launched.
func (turn *Turn) continuesAfter(s *Session, child int) bool {
	return !turn.StartsTask && turn.Task == s.Turns[max(0, s.Children[child].After)].Task
}

// timeTasks sets InTask by the recorded durations.
func (s *Session) timeTasks(clock TaskClock) {
	launched := 0
	launch := func(after int) {
		for ; launched < len(s.Children) && s.Children[launched].After == after; launched++ {
			s.Children[launched].timeTasks(clock.Launch(s, launched))
		}
	}
	launch(None)
	for i := range s.Turns {
		clock.Send(s, i, func(child int) time.Duration {
			turns := s.Children[child].Turns
			return turns[len(turns)-1].InTask
		})
		clock.Finish(s, i, s.Trace.RecordedDuration(&s.Turns[i]))
		s.Turns[i].InTask = clock.Done
		launch(i)
	}
}

// RecordedDuration returns how long the recorded server took for a turn as it is played, or Unknown.
// A request that has been made smaller is no longer the one that was timed.
func (t *Trace) RecordedDuration(turn *Turn) time.Duration {
	if turn.Summarizes { // the recorded person did not wait for it, so all its time is a slowdown
		return 0
	}
	if turn.Service <= 0 || t.Shrink > 1 || t.Output(turn) < t.UncappedOutput(turn) {
		return Unknown
	}
	if t.Speed > 0 { // it has divided the durations too, but makes no server faster
		return Scale(turn.Service, t.Speed)
	}
	return turn.Service
}

// RecordedTaskTime returns the time by the recorded durations of the task that the turn at an index starts.
// It is Unknown if none of the requests that its person waits for has a duration.
func (s *Session) RecordedTaskTime(first int) time.Duration {
	timed := false
	for i := first; ; i++ {
		turn := &s.Turns[i]
		timed = timed || s.Trace.RecordedDuration(turn) > 0
		for _, child := range turn.Awaits {
			for inner := range s.Children[child].AllTurns() {
				timed = timed || !inner.Background && inner.Task == turn.Task && s.Trace.RecordedDuration(inner) > 0
			}
		}
		switch {
		case turn.EndsTask && timed:
			return turn.InTask
		case turn.EndsTask:
			return Unknown
		}
	}
}

// A TaskClock counts the time since a task began, along one session of its tree. Run with the recorded
// durations and with those of a run, it gives two times that differ only by the server's speed.
//
// It leaves out a request that has no recorded duration, and a wait that the trace cannot tell from that request.
type TaskClock struct {
	// Sent and Done are when the session's latest turn left and ended.
	Sent, Done time.Duration
}

// Send moves on to the turn at an index. done gives the Done of a subagent that has ended.
func (c *TaskClock) Send(s *Session, index int, done func(child int) time.Duration) {
	turn := &s.Turns[index]
	switch c.Sent = c.Done; {
	case turn.StartsTask:
		c.Sent = 0
	case !turn.FromDispatch:
		c.Sent = min(c.Sent+turn.Wait, MaxTime)
	}
	for _, child := range turn.Awaits {
		if turn.continuesAfter(s, child) {
			c.Sent = max(c.Sent, done(child)+turn.Remainder)
		}
	}
}

// Finish ends the turn that was sent, after so long.
func (c *TaskClock) Finish(s *Session, index int, took time.Duration) {
	c.Done = c.Sent
	if s.Trace.RecordedDuration(&s.Turns[index]) != Unknown {
		c.Done += took
	}
}

// Launch returns the clock of a subagent that the latest turn launches.
func (c TaskClock) Launch(s *Session, index int) TaskClock {
	child, start := s.Children[index], c.Sent
	if child.After == None || s.Turns[child.After].Service != Unknown {
		start = child.StartAfter(c.Sent, c.Done)
	}
	return TaskClock{start, start}
}
