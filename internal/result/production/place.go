package production

import (
	"strconv"

	"github.com/turnload/turnload/internal/workload"
	"github.com/turnload/turnload/metrics"
)

// A place is where a request stands among sessions and tasks.
type place struct {
	// arrival numbers its top-level session.
	arrival         int
	session, parent string
	turn            int
	class           workload.Class
	task            *metrics.TaskStep
}

// A taskKey identifies a task.
type taskKey struct{ arrival, number int }

// placeRequests gives each request its place. A failure takes that of a row near it, or else a session of its own.
func placeRequests(t *workload.Trace, requests []*request) {
	sessions := make(map[*workload.Session]place)
	var add func(s *workload.Session, arrival int, parent string)
	add = func(s *workload.Session, arrival int, parent string) {
		sessions[s] = place{arrival: arrival, session: s.ID, parent: parent}
		for _, child := range s.Children {
			add(child, arrival, s.ID)
		}
	}
	// tasks counts those of each arrival.
	tasks := make([]int, len(t.Sessions))
	for arrival, top := range t.Sessions {
		add(top, arrival, "")
		tasks[arrival] = int(top.Turns[len(top.Turns)-1].Task)
	}
	hasTasks := t.HasTasks() && !t.Sessionless
	for _, r := range requests {
		row := r.row
		if row == nil {
			row = r.failure.Near
		}
		if row == nil {
			r.arrival, r.session, r.turn, tasks = len(tasks), "failed"+strconv.Itoa(len(tasks)-len(t.Sessions)+1), 1, append(tasks, 0)
		} else {
			session, index := row.Built()
			r.place = sessions[session].at(&session.Turns[index])
		}
		switch f := r.failure; {
		case f == nil:
		case !f.Final: // a turn that was sent again has not failed
			r.task = nil
		case f.FromPerson && hasTasks && r.class == workload.Main:
			tasks[r.arrival]++
			r.task = &metrics.TaskStep{Number: tasks[r.arrival], First: true, Last: true}
		case r.task != nil:
			r.task.First, r.task.Last = false, false
		}
	}
}

// at returns a session's place with that of one of its turns.
func (p place) at(turn *workload.Turn) place {
	p.turn, p.class = turn.ID, turn.Class
	if turn.Task > 0 {
		p.task = &metrics.TaskStep{Number: int(turn.Task), First: turn.StartsTask, Last: turn.EndsTask, Background: turn.Background}
	}
	return p
}

// dropBrokenTasks takes all requests out of the tasks that are about to lose their last answer, and would seem never to end.
func dropBrokenTasks(requests []*request, leftOut func(*request) bool) {
	broken := make(map[taskKey]bool)
	for _, r := range requests {
		if r.task != nil && r.task.Last && leftOut(r) {
			broken[taskKey{r.arrival, r.task.Number}] = true
		}
	}
	for _, r := range requests {
		if r.task != nil && broken[taskKey{r.arrival, r.task.Number}] {
			r.task = nil
		}
	}
}
