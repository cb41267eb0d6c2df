package workload

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/turnload/turnload/internal/units"
)

// candidateDraws is how many draws are looked at for a typical one.
const candidateDraws = 31

// A Day is a typical weekday of some people, each of whom has the day of one of a Team.
// It depends on no seed, so that all runs of as many people stand for one load.
type Day struct {
	Users, Requests int
	// BusiestHour is the most requests that start within an hour, and BusiestFrom that hour's time of day in UTC.
	BusiestHour int
	BusiestFrom time.Duration

	team *Team
	// copies holds how many people have each of the team's workdays.
	copies []int
}

// A timedRequest is a request of the team's workday with some index.
type timedRequest struct {
	start   time.Duration
	workday int
}

// Day draws the days of so many people. Idle days get their share of them, and all workdays as many as
// go round. The rest are spread evenly from light days to heavy ones, in the most typical of several ways.
func (team *Team) Day(users int) *Day {
	var requests []timedRequest
	for i, w := range team.workdays {
		for _, start := range w.starts {
			requests = append(requests, timedRequest{start, i})
		}
	}
	slices.SortFunc(requests, func(a, b timedRequest) int { return cmp.Compare(a.start, b.start) })

	each := float64(users) / (float64(team.people) * float64(team.weekdays))
	atWork := max(1, int(math.Round(each*float64(len(team.workdays)))))
	draws := make([]*Day, candidateDraws)
	for i := range draws {
		draws[i] = &Day{Users: users, team: team, copies: spread(atWork, len(team.workdays), (float64(i)+0.5)/candidateDraws)}
		draws[i].measure(requests)
	}
	slices.SortStableFunc(draws, func(a, b *Day) int { return a.BusiestHour - b.BusiestHour })
	usualPeak, usualRequests := float64(draws[candidateDraws/2].BusiestHour), each*float64(len(requests))
	oddness := func(d *Day) float64 {
		return math.Abs(float64(d.BusiestHour)/usualPeak-1) + math.Abs(float64(d.Requests)/usualRequests-1)
	}
	return slices.MinFunc(draws, func(a, b *Day) int { return cmp.Compare(oddness(a), oddness(b)) })
}

// spread shares a count among places as evenly as it can. A phase from 0 to 1 chooses those that get one more.
func spread(count, places int, phase float64) []int {
	shares := make([]int, places)
	upTo := func(place int) int { return int(float64(place)*float64(count)/float64(places) + phase) }
	for i := range shares {
		shares[i] = upTo(i+1) - upTo(i)
	}
	return shares
}

func (d *Day) measure(requests []timedRequest) {
	for i, w := range d.team.workdays {
		d.Requests += d.copies[i] * len(w.starts)
	}
	d.BusiestHour, d.BusiestFrom = BusiestHour(requests, func(r timedRequest) (time.Duration, int) { return r.start, d.copies[r.workday] })
	d.BusiestFrom = (d.team.dawn + d.BusiestFrom) % DayLength
}

// BusiestHour returns the most requests that start within an hour, and when the first of them does.
// The items are in time order, and each stands for some requests.
func BusiestHour[T any](items []T, requests func(T) (start time.Duration, count int)) (most int, from time.Duration) {
	sum, first := 0, 0
	for _, item := range items {
		at, count := requests(item)
		if count == 0 {
			continue
		}
		sum += count
		for ; ; first++ {
			start, early := requests(items[first])
			if early > 0 && at-start < time.Hour {
				if sum > most {
					most, from = sum, start
				}
				break
			}
			sum -= early
		}
	}
	return most, from
}

// SessionRate returns the sessions a second, drawn from the trace, that bring so many requests an hour in the long run.
func (t *Trace) SessionRate(requestsAnHour int) float64 {
	return float64(requestsAnHour) / float64(t.Totals().Requests) * float64(len(t.Sessions)) / time.Hour.Seconds()
}

// Notes says what was drawn.
func (d *Day) Notes() []string {
	atWork := 0
	for _, copies := range d.copies {
		atWork += copies
	}
	notes := append([]string{fmt.Sprintf("a day of %s, %s of them at work: %s, %s of them in the hour from %s UTC",
		People(d.Users), units.Count(atWork), units.Counted(d.Requests, "request"), units.Count(d.BusiestHour), Clock(d.BusiestFrom))}, d.team.notes()...)
	const fewestWorkdays = 100
	if workdays := len(d.copies); workdays < fewestWorkdays && atWork > 2*workdays {
		notes = append(notes, "so few recorded days peak more sharply than a larger team would, so the busiest hour tends to err high; record more days")
	}
	return notes
}
