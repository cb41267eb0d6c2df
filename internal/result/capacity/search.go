// Package capacity holds the trials of a search, and what they say of a cluster.
package capacity

import (
	"slices"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/summary"
)

// A Verdict says how a trial went.
type Verdict string

// The verdicts.
const (
	Pass Verdict = "pass"
	Fail Verdict = "fail"
	None Verdict = "none" // the trial says nothing of the server
)

// A Search is search.json. A rate that was not found is nil.
type Search struct {
	PassRate *float64 `json:"pass_rate"`
	FailRate *float64 `json:"fail_rate"`
	// Load is what PassRate stands for.
	Load
	Simulated bool `json:"simulated"`
	// Complete is false if the search was interrupted or a trial could not be made.
	Complete bool    `json:"complete"`
	Folder   string  `json:"folder"`
	Trials   []Trial `json:"trials"`

	// Workload names the trace.
	Workload string         `json:"-"`
	Targets  folder.Targets `json:"-"`
}

// A Load describes a trial's steady window.
type Load struct {
	// CarriedRate is the session rate that brings as many turns in the long run.
	CarriedRate       *float64 `json:"carried_rate"`
	LiveSessions      *float64 `json:"live_sessions"`
	RequestsPerS      *float64 `json:"requests_per_s"`
	InputTokensPerS   *float64 `json:"input_tokens_per_s"`
	OutputTokensPerS  *float64 `json:"output_tokens_per_s"`
	GoodputTokensPerS *float64 `json:"goodput_tokens_per_s"`
	SLOAttainment     *float64 `json:"slo_attainment"`
	Pace              *float64 `json:"pace"`
}

// A Trial is one run of a search. Its Folder is within the search's.
type Trial struct {
	Rate    float64 `json:"rate"`
	Verdict Verdict `json:"verdict"`
	Reason  string  `json:"reason"`
	Folder  string  `json:"folder"`
	Load

	Summary *summary.Summary `json:"-"`
}

// Passed returns the trial at the passing rate, if there is one.
func (s *Search) Passed() *Trial {
	i := slices.IndexFunc(s.Trials, func(t Trial) bool { return s.PassRate != nil && t.Rate == *s.PassRate && t.Verdict == Pass })
	if i < 0 {
		return nil
	}
	return &s.Trials[i]
}
