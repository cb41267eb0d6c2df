package describe

import "github.com/turnload/turnload/internal/workload"

// A UsersDay is a weekday of so many people.
type UsersDay struct {
	Users               int    `json:"users"`
	Requests            int    `json:"requests"`
	BusiestHourRequests int    `json:"busiest_hour_requests"`
	BusiestHourUTC      string `json:"busiest_hour_utc"`
	// Rate is the sessions a second that bring as many requests as the busiest hour has.
	Rate float64 `json:"rate"`
}

// DayOf describes a day, with a rate for the sessions of a trace.
func DayOf(day *workload.Day, sessions *workload.Trace) *UsersDay {
	return &UsersDay{day.Users, day.Requests, day.BusiestHour, workload.Clock(day.BusiestFrom), sessions.SessionRate(day.BusiestHour)}
}

// UsersAt returns how many people's busiest hour a session rate stands for.
func (d *UsersDay) UsersAt(rate float64) int { return int(float64(d.Users) * rate / d.Rate) }
