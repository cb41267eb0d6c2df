package setup

import (
	"errors"
	"slices"

	"github.com/turnload/turnload/internal/workload"
	"github.com/turnload/turnload/internal/workload/describe"
)

// People turns the people of a trace into a load.
type People struct {
	Users      int `json:"users,omitempty" flag:"users" arg:"N" range:"1..10000000" match:"workload" help:"a weekday of N people, each like one of the trace's: replay plays it, and srr and search take the rate of its busiest hour"`
	TraceUsers int `json:"trace_users,omitempty" flag:"trace-users" arg:"M" range:"1..10000000" match:"workload" help:"how many people the trace is of, idle ones included (default: by its user field or its subfolders)"`
	// DescribeOnly has a command that reads a trace leave it as it is, and only work out the UsersDay.
	DescribeOnly bool `json:"-"`
}

func (s *Setup) resolveUsers() error {
	if !s.IsGiven("users") {
		return refuseIf(s.IsGiven("trace-users") && s.Command != Reading, "--trace-users needs --users")
	}
	rival := s.firstGiven("rate", "stage", "concurrency", "copies")
	return errors.Join(
		refuseIf(rival != "", "--users and --%s both set the load; give one or the other", rival),
		refuseIf(s.Command != Reading && !s.IsGiven("trace"), "--users needs a trace of real people's days; the built-in workload takes --rate"),
		refuseIf(s.Command == Search && s.Search.Vary == VaryConcurrency, "--users gives a rate, so --vary concurrency does not apply"),
	)
}

// playsDay reports whether the day of --users takes the trace's place. Other commands take its rate.
func (s *Setup) playsDay() bool {
	return s.Users > 0 && (s.Command == Replay || s.Command == Reading && !s.DescribeOnly)
}

// editForUsers sets UsersDay, and returns that day or the sessions that its rate is for. models is the part of whole that --only-model leaves.
func (s *Setup) editForUsers(whole, models *workload.Trace) (*workload.Trace, error) {
	team, err := whole.Team(models, s.Period, s.TraceUsers)
	if err != nil {
		return nil, err
	}
	day := team.Day(s.Users)
	var t *workload.Trace
	if s.playsDay() {
		t, err = day.Trace(s.Seed)
	} else {
		t, err = s.Within(whole, models).Cut(models, false)
	}
	if err != nil {
		return nil, err
	}
	s.UsersDay = describe.DayOf(day, t)
	noted := *t
	noted.Notes = slices.Concat(t.Notes, day.Notes())
	return &noted, nil
}

// useUsersDay has the day stand in for --rate, or keeps the time of day at which its replay begins.
func (s *Setup) useUsersDay(t *workload.Trace) {
	switch {
	case s.UsersDay == nil:
	case s.playsDay():
		s.TimeOfDayS = new((*t.InWeek % workload.DayLength).Seconds())
	case s.Command == Search && s.Search.Vary == VaryRate: // its trials have rates of their own, which UsersDay turns into people
		s.Unset("users")
		s.Unset("trace-users")
	default:
		s.Rate = s.UsersDay.Rate
	}
}
