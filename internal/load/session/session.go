package session

import (
	"context"
	"strconv"
	"time"

	"github.com/turnload/turnload/internal/load/clock"
	"github.com/turnload/turnload/internal/workload"
	"github.com/turnload/turnload/internal/workload/prompt"
)

// A session is a top-level session or a subagent being played.
type session struct {
	*workload.Session
	run      *run
	arrival  workload.Arrival
	id       string
	parent   *session
	children []*session
	prompts  *prompt.Writer
	// echo is the last value of the header that --echo-header names, which later turns send back.
	echo string
	// pausedUntil is when the session may send again after a failure.
	pausedUntil time.Duration

	// task is the clock of the task that it plays.
	task workload.TaskClock

	// finish is when the session's own last turn ended, once finished is notified.
	finish   time.Duration
	finished clock.Signal
}

func (r *run) newSessionTree(arrival workload.Arrival) *session {
	return r.newSession(arrival, arrival.Session, nil, r.tag+"-"+strconv.Itoa(arrival.N))
}

func (r *run) newSession(arrival workload.Arrival, source *workload.Session, parent *session, id string) *session {
	s := &session{
		Session: source, run: r, arrival: arrival, id: id, parent: parent,
		prompts: r.prompts.NewWriter(position(arrival), source), finished: r.clock.NewSignal(),
	}
	for i, child := range source.Children {
		s.children = append(s.children, r.newSession(arrival, child, s, id+"-s"+strconv.Itoa(i+1)))
	}
	return s
}

// play is the session loop. It returns when the session and all its subagents
// are done, or ctx has ended.
func (s *session) play(ctx context.Context, start time.Duration) {
	subagents := clock.NewGroup(s.run.clock)
	defer subagents.Wait()

	dispatch, finish, waiting := start, start, 0
	// launch starts the subagents of a turn, which has been sent or has also ended.
	launch := func(after int, ended bool) {
		for ; waiting < len(s.children) && s.children[waiting].After == after && (ended || !s.children[waiting].FromFinish); waiting++ {
			child := s.children[waiting]
			start := child.StartAfter(dispatch, finish)
			if s.run.Dispatch == DispatchTimestamp {
				start = max(start-child.Delay, s.recorded(child.Start))
			}
			child.task = s.task.Launch(s.Session, waiting)
			subagents.Go(func() { child.play(ctx, start) })
		}
	}
	launch(workload.None, true)

	reached := s.FirstTurnDue(s.arrival.At)
	for i := range s.Turns {
		turn := &s.Turns[i]
		if i < reached { // it lies before the run, and took its recorded time
			dispatch, finish = s.arrival.At+turn.Due, s.arrival.At+turn.End
			launch(i, true)
			continue
		}
		due := s.due(ctx, turn, dispatch, finish)
		if due >= s.run.drainEnd {
			due = workload.Never // it must not race with the end of the run
		}
		if !s.run.clock.sleepUntil(ctx, due) {
			return
		}
		s.task.Send(s.Session, i, func(child int) time.Duration { return s.children[child].task.Done })
		var sent bool
		finish, sent = s.playTurn(ctx, i, due, func(at time.Duration) {
			dispatch = at
			launch(i, false)
		})
		if !sent {
			return
		}
		launch(i, true)
	}
	s.finish = finish
	s.finished.Notify()
}

// due waits for the subagents that a turn awaits, and returns when it is due
// given the dispatch and finish of the turn before it.
func (s *session) due(ctx context.Context, turn *workload.Turn, dispatch, finish time.Duration) time.Duration {
	due, remainder := turn.DueAfter(dispatch, finish), turn.Remainder
	if s.run.Dispatch == DispatchTimestamp {
		due, remainder = max(finish, s.recorded(turn.Start)), 0
	}
	for _, index := range turn.Awaits {
		child := s.children[index]
		if !child.finished.Wait(ctx) {
			return workload.Never
		}
		due = max(due, child.finish+remainder)
	}
	return max(due, s.pausedUntil)
}

// recorded returns where a recorded time of the session tree falls in the run.
func (s *session) recorded(at time.Duration) time.Duration {
	return s.arrival.At + at - s.arrival.Session.Start
}
