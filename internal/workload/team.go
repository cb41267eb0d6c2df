package workload

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
)

// A Team is the recorded weekdays of a trace's people.
type Team struct {
	trace    *Trace
	from, to time.Duration
	// length runs from the first request between those to the last.
	length time.Duration
	// dawn is the time of day, in UTC, at which the team's days begin.
	dawn   time.Duration
	people int
	// weekdays are those that count. The others are holidays, or days that the trace has only a part of.
	weekdays, holidays, partialDays int
	// workdays are the days of each person that have requests, the lightest first. All other days are idle.
	workdays []*workday
}

// A workday is one person's requests on one weekday.
type workday struct {
	day    int
	stints []stint
	// starts are those of its requests, from dawn.
	starts []time.Duration
}

// A stint is what a session tree sends during a span.
type stint struct {
	tree *Session
	*span
}

// Team finds the weekdays of the trace's people within a period. Their workdays have only the requests of
// part, which is the trace or a result of its OnlyModels. A count of people above 0 overrules the trace's own.
func (t *Trace) Team(part *Trace, period Period, people int) (*Team, error) {
	inWeek := t.TimeOfWeek()
	if inWeek == nil {
		return nil, fmt.Errorf("--users needs the times of day, and %s has no dates; use 'turnload srr --rate', or convert its source with --keep-time-of-day", t.Name)
	}
	team := &Team{trace: part, people: cmp.Or(people, t.People)}
	if team.people == 0 {
		return nil, fmt.Errorf("%s does not tell its people apart; say with --trace-users how many it has, those who sent nothing included", t.Name)
	}
	var err error
	if team.from, team.to, err = period.bounds(t); err != nil {
		return nil, err
	}
	var starts []time.Duration
	for turn := range t.AllTurns() {
		if team.from <= turn.Start && turn.Start < team.to {
			starts = append(starts, turn.Start)
		}
	}
	if len(starts) == 0 {
		return nil, errEmptyPeriod(t, "request is recorded")
	}
	slices.Sort(starts)
	// A few sessions may be all of a short day. So many in so little time are a sample of a busy one.
	const crowd = 100
	team.length = starts[len(starts)-1] - starts[0]
	if team.to-team.from < time.Hour || t.Totals().Span < time.Hour && len(t.Sessions) >= crowd {
		return nil, fmt.Errorf("--users needs whole days, and these requests of %s span %v; multiply them with 'turnload replay --copies'", t.Name, team.length.Round(time.Second))
	}
	c := newCalendar(starts, *inWeek)
	days := c.weekdays()
	if c.meanRequests(days) == 0 {
		return nil, fmt.Errorf("--users draws from weekdays, and these requests of %s are all at a weekend; record a weekday, or use 'turnload srr --rate' or 'turnload replay --copies'", t.Name)
	}
	team.dawn = c.dawn
	if days, team.partialDays, err = c.whole(days); err != nil {
		return nil, fmt.Errorf("--users needs whole days, and these requests of %s are %w", t.Name, err)
	}
	team.findWorkdays(slices.Clone(days), t.leadOver(part))
	if len(team.workdays) == 0 {
		return nil, fmt.Errorf("--only-model leaves no request on the weekdays of %s", t.Name)
	}
	team.weekdays = len(slices.CompactFunc(slices.Clone(days), func(a, b span) bool { return a.day == b.day }))
	if team.usuallyHasCompany() {
		team.holidays = stats.Count(days, func(day span) bool { return c.count(day.from, day.to) == 0 })
		team.weekdays -= team.holidays
	}
	return team, nil
}

// findWorkdays takes days whose times count from so long before the team's trace.
func (team *Team) findWorkdays(days []span, lead time.Duration) {
	for i, day := range days {
		days[i] = span{day.dawn - lead, max(day.from, team.from) - lead, min(day.to, team.to) - lead, day.day}
	}
	type key struct{ person, day int }
	workdays, personOf := map[key]*workday{}, team.dealer()
	for _, tree := range team.trace.Sessions {
		person := personOf(tree)
		for turn := range tree.AllTurns() {
			i := sort.Search(len(days), func(i int) bool { return turn.Start < days[i].to })
			if i == len(days) || turn.Start < days[i].from {
				continue
			}
			k, now := key{person, days[i].day}, stint{tree, &days[i]}
			if workdays[k] == nil {
				workdays[k] = &workday{day: k.day}
				team.workdays = append(team.workdays, workdays[k])
			}
			w := workdays[k]
			w.starts = append(w.starts, turn.Start-now.dawn)
			if !slices.Contains(w.stints[max(0, len(w.stints)-2):], now) { // a day has at most two spans
				w.stints = append(w.stints, now)
			}
		}
	}
	slices.SortStableFunc(team.workdays, func(a, b *workday) int { return len(a.starts) - len(b.starts) })
}

// dealer returns a function that tells whose a session is. Sessions of nobody known are dealt out in
// turn, as are those of a trace in which a whole team goes by one name.
func (team *Team) dealer() func(*Session) int {
	t, dealt, families := team.trace, 0, map[*Node]int{}
	oneName := !slices.ContainsFunc(t.Sessions, func(s *Session) bool { return s.Person != t.Sessions[0].Person })
	return func(tree *Session) int {
		if tree.Person > 0 && !oneName {
			return int(tree.Person) % team.people
		}
		// Without sessions, only a common prefix shows a conversation, which must stay with one person.
		var family *Node
		for node := tree.Turns[0].Prefix; t.Sessionless && node != nil && !node.SystemPrompt; node = node.Parent {
			family = node
		}
		if family == nil || families[family] == 0 {
			dealt++
			families[family] = dealt
		}
		return families[family] % team.people
	}
}

// usuallyHasCompany reports whether so many work on most days that a weekday without any is no chance.
func (team *Team) usuallyHasCompany() bool {
	const company = 5
	atWork, full := map[int]int{}, 0
	for _, w := range team.workdays {
		if atWork[w.day]++; atWork[w.day] == company {
			full++
		}
	}
	return 2*full > len(atWork)
}

// notes says what the days are drawn from, and what to doubt about them.
func (team *Team) notes() []string {
	byDay, all, most := map[int]int{}, 0, 0
	for _, w := range team.workdays {
		byDay[w.day] += len(w.starts)
		all, most = all+len(w.starts), max(most, byDay[w.day])
	}
	days := team.people * team.weekdays
	notes := []string{fmt.Sprintf("drawn from %s of %s: %s, of which %s idle; a day begins at %s UTC", units.Counted(team.weekdays, "weekday"),
		People(team.people), units.Counted(days, "recorded day"), units.Count(days-len(team.workdays)), Clock(team.dawn))}
	if team.length < DayLength/3 {
		notes = append(notes, fmt.Sprintf("the requests span only %v, and the rest of the day counts as idle", team.length.Round(time.Second)))
	}
	if team.partialDays > 0 {
		notes = append(notes, "weekdays left out, as the trace has only a part of their working hours: "+units.Count(team.partialDays))
	}
	if team.holidays > 0 {
		notes = append(notes, "weekdays left out, as nobody worked: "+units.Count(team.holidays))
	}
	if ratio := float64(most) * float64(team.weekdays) / float64(all); ratio >= 2 {
		notes = append(notes, fmt.Sprintf("the busiest weekday had %.1f times the mean requests; if the logs do not all cover the same weeks, choose those with --from and --to", ratio))
	}
	return notes
}

// People spells a count of people.
func People(count int) string {
	if count == 1 {
		return "1 person"
	}
	return units.Count(count) + " people"
}
