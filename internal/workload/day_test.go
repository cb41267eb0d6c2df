package workload

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"testing"
	"time"
)

// sessionOf returns a person's session with requests at some times after a base, which counts from a Monday's midnight UTC.
func sessionOf(person int, base time.Duration, starts ...time.Duration) *Session {
	var turns []Turn
	for _, start := range starts {
		turns = append(turns, at(base+start, s, Unknown))
	}
	session := chain(turns...)
	session.Person = int32(person)
	return session
}

// teamTrace builds a trace that starts on its sessions' day of the week.
func teamTrace(people int, sessions ...*Session) *Trace {
	first := slices.MinFunc(sessions, func(a, b *Session) int { return cmp.Compare(a.Turns[0].Start, b.Turns[0].Start) }).Turns[0].Start
	t := built(sessions...)
	t.People, t.Origin = people, time.Date(2026, 12, 7, 0, 0, 0, 0, time.UTC).Add(first)
	return t
}

// officeDays returns a session for each person and day, with a request every half hour from 09:00 to 16:30 in a time zone.
func officeDays(people int, zone float64, days ...int) (sessions []*Session) {
	var starts []time.Duration
	for half := range 16 {
		starts = append(starts, hours(9+float64(half)/2-zone))
	}
	for _, day := range days {
		for person := range people {
			sessions = append(sessions, sessionOf(person+1, time.Duration(day)*DayLength, starts...))
		}
	}
	return sessions
}

func dayOf(t *testing.T, trace *Trace, users, traceUsers int) *Day {
	t.Helper()
	return dayWithin(t, trace, trace, Period{}, users, traceUsers)
}

func dayWithin(t *testing.T, trace, part *Trace, period Period, users, traceUsers int) *Day {
	t.Helper()
	team, err := trace.Team(part, period, traceUsers)
	if err != nil {
		t.Fatal(err)
	}
	return team.Day(users)
}

func played(t *testing.T, day *Day, seed int64) *Trace {
	t.Helper()
	trace, err := day.Trace(seed)
	if err != nil {
		t.Fatal(err)
	}
	if got := trace.Totals().Requests; got != day.Requests {
		t.Fatalf("the day has %d requests, and its trace %d", day.Requests, got)
	}
	return trace
}

func between(from, to string) (p Period) {
	_, _ = p.From.Set(from), p.To.Set(to)
	return p
}

func TestWeekdaysAreThoseOfTheTeamsTimeZone(t *testing.T) {
	for zone := -10.0; zone <= 13; zone += 0.5 {
		sessions := officeDays(2, zone, 0, 1, 2, 3, 4, 7, 8)
		sessions = append(sessions, sessionOf(1, 5*DayLength, hours(12-zone)), sessionOf(1, 6*DayLength, hours(12-zone)))
		day := dayOf(t, teamTrace(2, sessions...), 100, 0)
		if day.Requests != 1600 || day.BusiestHour != 200 || day.team.weekdays != 7 || day.BusiestFrom != (hours(33-zone))%DayLength {
			t.Errorf("at UTC%+g: %q", zone, day.Notes())
		}
	}
	for zone := -10.0; zone <= 13; zone++ {
		if day := dayOf(t, teamTrace(2, officeDays(2, zone, 0, 1, 2, 3, 4)...), 100, 0); day.team.weekdays != 5 {
			t.Errorf("one week at UTC%+g: %q", zone, day.Notes())
		}
	}
	friday := teamTrace(2, officeDays(2, -8, 4)...)
	if day := dayOf(t, friday, 100, 0); day.Requests != 1600 {
		t.Errorf("a Friday in California: %q", day.Notes())
	}
}

func TestIdleDaysCountAndHolidaysDoNot(t *testing.T) {
	for name, test := range map[string]struct {
		trace            *Trace
		traceUsers, want int
	}{
		"one person on two days of five":    {teamTrace(1, officeDays(1, 0, 0, 4)...), 0, 640},
		"an afternoon, and later a morning": {teamTrace(1, sessionOf(1, hours(14), 0, s), sessionOf(1, hours(96+10), 0, s)), 0, 80},
		"one of two only on a Monday":       {teamTrace(2, append(officeDays(1, 0, 1, 2, 3, 4), officeDays(2, 0, 0)...)...), 0, 960},
		"ten on two days of five":           {teamTrace(10, officeDays(10, 0, 0, 4)...), 0, 1600},
		"more people than seen":             {teamTrace(2, officeDays(2, 0, 0, 1)...), 10, 320},
		"fewer people than seen":            {teamTrace(4, officeDays(4, 0, 0, 1)...), 2, 3200},
	} {
		if day := dayOf(t, test.trace, 100, test.traceUsers); day.Requests != test.want {
			t.Errorf("%s: want %d requests: %q", name, test.want, day.Notes())
		}
	}
}

func TestSessionsOfUnknownPeopleAreDealtOut(t *testing.T) {
	for person := range int32(2) { // nobody, or one name for all
		sessions := officeDays(20, 0, 0)
		for _, session := range sessions {
			session.Person = person
		}
		if day := dayOf(t, teamTrace(int(person), sessions...), 30, 20); day.Requests != 30*16 {
			t.Errorf("as person %d: %q", person, day.Notes())
		}
	}
}

func TestAPartOfADayIsNoQuietDay(t *testing.T) {
	week := teamTrace(3, officeDays(3, 0, 0, 1, 2, 3, 4)...)
	for _, period := range []Period{
		between("2026-12-07T13:00", "2026-12-11T11:00"),
		between("2026-12-07T13:00", "2026-12-09T13:00"),
		between("2026-12-07T13:00", "2026-12-08T13:00"),
		between("2026-12-07T11:00", "2026-12-08T15:00"),
		between("2026-12-07T13:00", "2026-12-09"),
	} {
		day := dayWithin(t, week, week, period, 30, 0)
		if played(t, day, 1); day.Requests != 30*16 || day.BusiestHour != 60 {
			t.Errorf("from %v to %v: %q", period.From, period.To, day.Notes())
		}
	}
}

func TestTwoPartsOfDaysWithHoursBetweenAreRefused(t *testing.T) {
	period := between("2026-12-07T14:30", "2026-12-08T10:30")
	trace := teamTrace(20, officeDays(20, 0, 0, 1)...)
	if _, err := trace.Team(trace, period, 0); err == nil || !strings.Contains(err.Error(), "from 10:00 to 14:30 UTC") {
		t.Error(err)
	}
}

func TestTracesWithoutAWeekdayOfKnownPeopleNameTheRemedy(t *testing.T) {
	var minutes []*Session
	for i := range 200 {
		minutes = append(minutes, sessionOf(1+i%5, hours(10), time.Duration(i)*s))
	}
	for remedy, trace := range map[string]*Trace{
		"--keep-time-of-day": built(sessionOf(1, 0, 0)),
		"--trace-users":      teamTrace(0, sessionOf(0, hours(9), 0)),
		"record a weekday":   teamTrace(2, officeDays(2, 1, 5, 6)...),
		"needs whole days":   teamTrace(5, minutes...),
	} {
		if _, err := trace.Team(trace, Period{}, 0); err == nil || !strings.Contains(err.Error(), remedy) {
			t.Errorf("got %v, want %q in it", err, remedy)
		}
	}
}

func TestAPartOfTheModelsKeepsTheWholeTracesDaysAndPeople(t *testing.T) {
	sessions := officeDays(2, 0, 0, 1, 2, 3, 4)
	for _, session := range sessions {
		for i := range session.Turns {
			session.Turns[i].Model = 1
		}
	}
	sessions[4].Turns[6].Model = 2 // on Wednesday at noon
	whole := teamTrace(2, sessions...)
	whole.Models = []string{"large", "small"}
	part, err := whole.OnlyModels([]string{"small"})
	if err != nil {
		t.Fatal(err)
	}
	if day := dayWithin(t, whole, part, Period{}, 100, 0); day.Requests != 10 || day.BusiestFrom != hours(12) {
		t.Errorf("got %q", day.Notes())
	}
	if cut, err := between("50h", "52h").Within(whole, part).Cut(part, false); err != nil || cut.Totals().Requests != 1 {
		t.Errorf("--from and --to do not count from the whole trace's start: %v", err)
	}
}

func TestPeopleGoHome(t *testing.T) {
	// One session lasts from Monday to Wednesday. Monday's subagent is still running on Tuesday, when its parent is idle.
	session := sessionOf(1, 0, hours(9), hours(17), hours(48+9), hours(48+17))
	session.Children = []*Session{sessionOf(0, 0, hours(17.5), hours(24+9), hours(24+17))}
	for i := range session.Turns {
		session.Turns[i].Input, session.Turns[i].StartsTask = 100*(i+1), i == 0
	}
	session.Turns[2].Think = hours(40)
	day := played(t, dayOf(t, teamTrace(1, session), 30, 0), 1)
	firstInputs := map[int]int{}
	for _, tree := range day.Sessions {
		firstInputs[tree.Turns[0].Input]++
		for turn := range tree.AllTurns() {
			if due := *day.InWeek%DayLength + tree.Start + turn.Due; due < hours(8.9) || due > hours(17.6) {
				t.Errorf("a turn is due at %v", due)
			}
		}
		// Only Wednesday's part has the end of its task.
		if hasTask := tree.Turns[0].Task > 0; hasTask != (tree.Turns[0].Input == 300) {
			t.Errorf("a session that starts with %d tokens has task %d", tree.Turns[0].Input, tree.Turns[0].Task)
		}
	}
	if day.Totals().Requests != 70 || firstInputs[100] != 10 || firstInputs[10] != 10 || firstInputs[300] != 10 {
		t.Errorf("got %d requests, and sessions by their first prompts %v", day.Totals().Requests, firstInputs)
	}
}

func TestPeopleShareOnlyTheSystemPromptAndKeepNoStep(t *testing.T) {
	var tree Tree
	var sessions []*Session
	// Each has two sessions in one project. The first two people work on the same.
	for person, project := range []uint64{10, 10, 20, 30, 40} {
		for i := range uint64(2) {
			session := sessionOf(person+1, hours(9+float64(i)), 0)
			session.Turns[0].Prefix = tree.Insert(Global, nil, []uint64{1, project, 100 + 2*uint64(person) + i})
			sessions = append(sessions, session)
		}
	}
	drawn := dayOf(t, teamTrace(5, sessions...), 50, 0)
	day, again, other := played(t, drawn, 1), played(t, drawn, 1), played(t, drawn, 2)
	for _, a := range day.Sessions {
		for _, b := range day.Sessions {
			want := 1
			if a.Person == b.Person {
				want = 2
			}
			x, y := a.Turns[0].Prefix, b.Turns[0].Prefix
			if a != b && (CommonBlocks(x, y) != want || want == 1 && x.Parent.IDs[0] == y.Parent.IDs[0] || a.Number == b.Number) {
				t.Fatalf("sessions of people %d and %d share %d blocks", a.Person, b.Person, CommonBlocks(x, y))
			}
		}
	}
	starts := func(day *Trace) (starts []time.Duration) {
		for _, session := range day.Sessions {
			starts = append(starts, session.Start)
		}
		return starts
	}
	if distinct := len(slices.Compact(starts(day))); distinct < 80 {
		t.Errorf("100 sessions start at %d times", distinct)
	}
	if !slices.Equal(starts(day), starts(again)) || slices.Equal(starts(day), starts(other)) || day.Totals().Span != other.Totals().Span {
		t.Error("a seed must fix the starts, and another change them but not the span")
	}
}

func TestADrawHasTheMeanLoadOfAsManyPeople(t *testing.T) {
	trace, _ := recordMadeTeam(1, 20, 10)
	each := float64(trace.Totals().Requests) / 200
	for _, users := range []int{5, 20, 33, 150, 290, 1_000_000} {
		if day := dayOf(t, trace, users, 0); math.Abs(float64(day.Requests)/each/float64(users)-1) > 0.1 {
			t.Errorf("%d people have %d requests, and one has %.0f", users, day.Requests, each)
		}
	}
	drawn := dayOf(t, trace, 290, 0)
	var starts []time.Duration
	for turn := range played(t, drawn, 1).AllTurns() {
		starts = append(starts, turn.Start)
	}
	if peak := mostInAnHour(starts); math.Abs(peak/float64(drawn.BusiestHour)-1) > 0.03 {
		t.Errorf("the busiest hour has %d requests, and %v as played", drawn.BusiestHour, peak)
	}
	if _, err := dayOf(t, trace, 1_000_000, 0).Trace(1); err == nil || !strings.Contains(err.Error(), "srr --users") {
		t.Errorf("a day too large to hold gives %v", err)
	}
}
