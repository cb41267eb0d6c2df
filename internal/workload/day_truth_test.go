package workload

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/testing/testenv"
)

// A madePerson works about eight hours on four weekdays in five, with a break for lunch.
type madePerson struct {
	draws *rand.Rand
	// sessionsADay and usualStart differ from person to person.
	sessionsADay float64
	usualStart   time.Duration
}

func newMadePerson(seed, number int) *madePerson {
	draws := rand.New(rand.NewPCG(uint64(seed), uint64(number)))
	return &madePerson{draws, 4 * math.Exp(0.6*draws.NormFloat64()), hours(9 + draws.NormFloat64())}
}

func hours(count float64) time.Duration { return time.Duration(count * float64(time.Hour)) }

// weekday returns the starts of each session's requests, from midnight.
func (p *madePerson) weekday() (sessions [][]time.Duration) {
	d := p.draws
	if d.Float64() < 0.2 {
		return nil
	}
	start := p.usualStart + hours(0.5*d.NormFloat64())
	for worked := 0.0; ; {
		if worked += 7 * d.ExpFloat64() / p.sessionsADay; worked >= 7 {
			return sessions
		}
		var starts []time.Duration
		at := start + hours(worked)
		if worked > 3 {
			at += time.Hour
		}
		for more := true; more; more = d.Float64() < 0.75 { // tasks
			for range 1 + int(8*math.Exp(d.NormFloat64())) {
				starts, at = append(starts, at), at+Scale(15*s, d.ExpFloat64())
			}
			at += Scale(5*time.Minute, d.ExpFloat64())
		}
		sessions = append(sessions, starts)
	}
}

func mostInAnHour(starts []time.Duration) float64 {
	slices.Sort(starts)
	most := 0
	for i, start := range starts {
		end, _ := slices.BinarySearch(starts, start+time.Hour)
		most = max(most, end-i)
	}
	return float64(most)
}

// trueBusiestHour returns the mean over a week of the busiest hour of a whole made team.
func trueBusiestHour(seed, people int) (mean float64) {
	var days [5][]time.Duration
	for number := range people {
		p := newMadePerson(seed, number)
		for day := range days {
			days[day] = append(days[day], slices.Concat(p.weekday()...)...)
		}
	}
	for _, starts := range days {
		mean += mostInAnHour(starts) / float64(len(days))
	}
	return mean
}

// recordMadeTeam returns some weekdays of a team's first people, who live in California, and that record's busiest hour.
func recordMadeTeam(seed, people, weekdays int) (*Trace, float64) {
	var sessions []*Session
	var all []time.Duration
	for number := range people {
		p := newMadePerson(seed, number)
		for day := range weekdays {
			midnight := time.Duration(day+day/5*2)*DayLength + 8*time.Hour
			for _, starts := range p.weekday() {
				sessions = append(sessions, sessionOf(number+1, midnight, starts...))
				for _, start := range starts {
					all = append(all, midnight+start)
				}
			}
		}
	}
	return teamTrace(people, sessions...), mostInAnHour(all)
}

func TestLongTwentyPeopleTellTheBusiestHourOfFourHundred(t *testing.T) {
	testenv.Long(t)
	const recorded, users, seeds = 20, 400, 101
	truths := make([]float64, seeds)
	for seed := range truths {
		truths[seed] = trueBusiestHour(seed, users)
	}
	for _, weekdays := range []int{1, 5, 10, 20} {
		var drawn, misses, scaled []float64
		for seed, truth := range truths {
			trace, peak := recordMadeTeam(seed, recorded, weekdays)
			excess := float64(dayOf(t, trace, users, 0).BusiestHour)/truth - 1
			drawn, misses, scaled = append(drawn, excess), append(misses, math.Abs(excess)), append(scaled, peak*users/recorded/truth-1)
		}
		percentile := func(values []float64, q float64) float64 {
			return 100 * stats.Quantile(slices.Sorted(slices.Values(values)), q)
		}
		t.Logf("%2d weekdays: --users is off by %+.0f%% (p10 %+.0f%%, p90 %+.0f%%; %.0f%% either way); the scaled peak by %+.0f%% (%+.0f%%, %+.0f%%)",
			weekdays, percentile(drawn, 0.5), percentile(drawn, 0.1), percentile(drawn, 0.9), percentile(misses, 0.5),
			percentile(scaled, 0.5), percentile(scaled, 0.1), percentile(scaled, 0.9))
		if weekdays >= 5 && (math.Abs(percentile(drawn, 0.5)) > 15 || percentile(scaled, 0.5) < 30) || weekdays >= 10 && percentile(misses, 0.5) > 15 {
			t.Errorf("from %d weekdays, want --users within 15%% at the median, and the scaled peak well above the truth", weekdays)
		}
	}
}
