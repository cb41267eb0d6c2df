package workload

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/turnload/turnload/internal/stats"
)

// The periods of a calendar.
const (
	DayLength = 24 * time.Hour
	Week      = 7 * DayLength
)

// TimeOfWeek returns how long after a Monday's midnight UTC the trace starts, or nil if it does not tell.
func (t *Trace) TimeOfWeek() *time.Duration {
	if t.Origin.IsZero() {
		return t.InWeek
	}
	return new(t.Origin.Sub(t.Origin.Truncate(Week))) // the zero Time is a Monday
}

// A calendar divides a trace into its team's days. Traces do not name their time zone,
// so a day begins at the hour that is farthest from any work.
type calendar struct {
	// starts are those of the requests, in order. There is at least one.
	starts []time.Duration
	inWeek time.Duration
	// dawn is the time of day, in UTC, at which days begin.
	dawn time.Duration
}

// A span is a day of a calendar, or a part of one, in the trace's times.
type span struct {
	dawn, from, to time.Duration
	// day is the same for spans that make up one day together.
	day int
}

func newCalendar(starts []time.Duration, inWeek time.Duration) *calendar {
	var byHour [24]float64
	for _, start := range starts {
		byHour[(inWeek+start)%DayLength/time.Hour]++
	}
	c, least := &calendar{starts: starts, inWeek: inWeek}, math.Inf(1)
	for dawn := range byHour {
		nearby := 0.0
		for hour, requests := range byHour {
			apart := math.Abs(float64(hour-dawn) + 0.5)
			nearby += requests * math.Exp(-min(apart, 24-apart))
		}
		if nearby < least {
			c.dawn, least = time.Duration(dawn)*time.Hour, nearby
		}
	}
	return c
}

func (c *calendar) count(from, to time.Duration) int {
	first, _ := slices.BinarySearch(c.starts, from)
	end, _ := slices.BinarySearch(c.starts, to)
	return end - first
}

// weekdays returns the team's days from Monday to Friday, from the first request's day to the last one's.
func (c *calendar) weekdays() []span {
	// East of Greenwich a day begins on the evening before, by UTC.
	east := c.dawn > 13*time.Hour
	days := c.weekdaysIf(east)
	// California and New Zealand sleep at much the same hours, a day apart. Only their weekends tell which it is.
	if c.dawn >= 10*time.Hour && c.dawn <= 17*time.Hour {
		const clearly = 1.1
		others := c.weekdaysIf(!east)
		ours, theirs := c.meanRequests(days), c.meanRequests(others)
		// A single week has no weekend, but the wrong zone takes one of its working days for one.
		if theirs > clearly*ours || len(others) > len(days) && theirs*float64(len(others)) > ours*(float64(len(days))+0.6) {
			return others
		}
	}
	return days
}

func (c *calendar) weekdaysIf(east bool) (days []span) {
	monday := c.dawn - c.inWeek - Week
	if east {
		monday -= DayLength
	}
	for day := int((c.starts[0] - monday) / DayLength); ; day++ {
		dawn := monday + time.Duration(day)*DayLength
		if dawn > c.starts[len(c.starts)-1] {
			return days
		}
		if day%7 < 5 {
			days = append(days, span{dawn, dawn, dawn + DayLength, day})
		}
	}
}

func (c *calendar) meanRequests(days []span) float64 {
	sum := 0
	for _, day := range days {
		sum += c.count(day.from, day.to)
	}
	return float64(sum) / float64(max(1, len(days)))
}

// whole leaves out a first or last day of which the log misses some working hours, which would
// pass for idle ones. If there is no other day, it joins the two into one, unless hours lie between them. It counts those left out.
func (c *calendar) whole(days []span) (_ []span, partial int, err error) {
	first, last := days[0], days[len(days)-1]
	begins, ends := c.starts[0]-first.dawn, c.starts[len(c.starts)-1]+1-last.dawn
	from, to := 0, len(days)
	if begins > 0 && c.usuallyAtWork(days[1:], 0, begins) {
		from++
	}
	if ends < DayLength && c.usuallyAtWork(days[:len(days)-1], ends, DayLength) {
		to--
	}
	if from != to {
		return days[from:to], len(days) - (to - from), nil
	}
	if begins-ends > time.Hour {
		return nil, 0, fmt.Errorf("only parts of two weekdays, and neither has the hours from %s to %s UTC; use a whole weekday", Clock(c.dawn+ends), Clock(c.dawn+begins))
	}
	last.to, last.day = last.dawn+begins, first.day
	return []span{first, last}, 0, nil
}

// usuallyAtWork reports whether most of some days have over a tenth of their requests, and more than a few, between two times after dawn.
func (c *calendar) usuallyAtWork(days []span, from, to time.Duration) bool {
	const few = 10
	return 2*stats.Count(days, func(day span) bool {
		within := c.count(day.dawn+from, day.dawn+to)
		return within > few && 10*within > c.count(day.from, day.to)
	}) > len(days)
}

// Clock spells a time after a midnight as a time of day.
func Clock(at time.Duration) string { return time.Time{}.Add(at).Format("15:04") }
