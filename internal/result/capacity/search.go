// Package capacity holds the trials of a search, and what they say of a cluster.
package capacity

import (
	"cmp"
	"math"
	"slices"

	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/verdict"
	"github.com/turnload/turnload/internal/result/warning"
	"github.com/turnload/turnload/internal/setup"
)

// A Verdict says how a trial went.
type Verdict string

// The verdicts.
const (
	Pass Verdict = "pass"
	Fail Verdict = "fail"
	None Verdict = "none" // the trial says nothing of the server
)

// A Search is search.json. What was not found is nil.
type Search struct {
	Vary setup.Vary `json:"vary"`
	// Estimate is the value of that setting to plan on, and Low and High a 90% interval.
	Estimate *float64 `json:"estimate"`
	Low      *float64 `json:"low"`
	High     *float64 `json:"high"`
	// Range is set where the worker's error outweighs the noise, which is all that Low and High allow for.
	Range *Range `json:"range"`
	// Users is how many people's busiest hour an Estimate of the rate stands for, under --users.
	Users *int `json:"users,omitempty"`
	// GPUs are those of an Estimate of workers.
	GPUs          *int `json:"gpus"`
	GPUsPerWorker *int `json:"gpus_per_worker"`
	// FailValue is the easiest value at which a trial failed, and PassValue the
	// hardest short of that at which one passed. A search of the rate repeats them as PassRate and FailRate.
	PassValue *float64 `json:"pass_value"`
	FailValue *float64 `json:"fail_value"`
	PassRate  *float64 `json:"pass_rate"`
	FailRate  *float64 `json:"fail_rate"`
	// PassTrial is the folder of the last trial that passed at PassValue, and Load describes it.
	PassTrial *string `json:"pass_trial"`
	Load
	Simulated bool `json:"simulated"`
	// Worker is the basis of a simulated one, under the prompts of the whole trace.
	Worker *worker.Basis `json:"worker,omitempty"`
	// Complete is false if the search was interrupted or a trial could not be made.
	Complete bool `json:"complete"`
	// SpentS is the time of all trials, which a budget bounds.
	SpentS float64 `json:"spent_s"`
	Folder string  `json:"folder"`
	Trials []Trial `json:"trials"`

	// First is the manifest of the first trial, whose set-up the others share but for Vary.
	First   *folder.Manifest `json:"-"`
	Targets setup.Targets    `json:"-"`
	// Stopped says why the search is not Complete.
	Stopped string `json:"-"`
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
	TaskAttainment    *float64 `json:"task_attainment"`
	Pace              *float64 `json:"pace"`
}

// A Trial is one run of a search. Its Folder is within the search's.
type Trial struct {
	// Value is that of the setting which the search varies. Rate is 0 if that is the concurrency.
	Value   float64 `json:"value"`
	Rate    float64 `json:"rate"`
	Seed    int64   `json:"seed"`
	Verdict Verdict `json:"verdict"`
	Reason  string  `json:"reason"`
	Folder  string  `json:"folder"`
	// WorkersUsed is how many got a request, if the search varies the workers.
	WorkersUsed int `json:"workers_used,omitempty"`
	Load

	// Level is the logarithm of its load: its Value, corrected for the sessions that its seed drew.
	Level float64 `json:"-"`
	// TooFew reports that it has no verdict because it met its targets on too few requests.
	TooFew bool `json:"-"`
	// Empty reports that it has none because no request fell in its steady window.
	Empty bool `json:"-"`
	// EndedEarly reports that it was stopped once it could not pass.
	EndedEarly bool             `json:"-"`
	Summary    *verdict.Summary `json:"-"`
	Findings   []string         `json:"-"`
}

// Add appends a trial, given the manifest of its run.
func (s *Search) Add(t Trial, run *folder.Manifest) {
	s.First, s.Targets = cmp.Or(s.First, run), run.Targets
	s.Trials, s.Simulated = append(s.Trials, t), s.Simulated || t.Summary.Simulated
	s.Worker = s.Worker.OrBeyond(t.Summary.Basis)
}

// Axis returns that of the trials' values.
func (s *Search) Axis() setup.Axis {
	if s.First == nil {
		return setup.Axis{Vary: s.Vary}
	}
	return setup.Axis{Vary: s.Vary, Lost: s.First.LostAtStart()}
}

// AnyPassed reports whether a trial has passed.
func (s *Search) AnyPassed() bool {
	return slices.ContainsFunc(s.Trials, func(t Trial) bool { return t.Verdict == Pass })
}

// Passed returns the trial at PassValue, if there is one.
func (s *Search) Passed() *Trial { return s.trialAt(s.PassValue, Pass) }

// Failed returns the trial at FailValue, if there is one.
func (s *Search) Failed() *Trial { return s.trialAt(s.FailValue, Fail) }

// TooFew returns the last trial that met its targets on too few requests, if there is one.
func (s *Search) TooFew() *Trial { return s.lastTrial(func(t Trial) bool { return t.TooFew }) }

func (s *Search) trialAt(value *float64, verdict Verdict) *Trial {
	return s.lastTrial(func(t Trial) bool { return value != nil && t.Value == *value && t.Verdict == verdict })
}

func (s *Search) lastTrial(matches func(Trial) bool) *Trial {
	for i, t := range slices.Backward(s.Trials) {
		if matches(t) {
			return &s.Trials[i]
		}
	}
	return nil
}

// Warnings returns those of the Passed trial that hold for the search too. Its
// estimate rests on the requests of all trials, and is corrected for their pace.
func (s *Search) Warnings() (warnings []folder.Warning) {
	if passed := s.Passed(); passed != nil {
		for _, w := range passed.Summary.Warnings {
			if w.Code != warning.FewSamples && w.Code != warning.OffPace {
				warnings = append(warnings, folder.Warning{Code: w.Code, Message: passed.Folder + ": " + w.Message})
			}
		}
	}
	return warnings
}

// Conclude fills in what follows from the trials. swing returns the relative
// standard deviation of the load, from window to window, at a value.
func (s *Search) Conclude(swing func(value float64) float64) {
	s.bracket()
	s.Estimate, s.Low, s.High = nil, nil, nil
	if !s.AnyPassed() {
		return
	}
	edge := s.Edge()
	level := edge.Quantile(0.5)
	if s.FailValue == nil {
		level = math.Log(s.Axis().Load(*s.PassValue))
	}
	low, estimate, high := edge.LongRun(swing(s.Axis().Nearest(math.Exp(level))))
	value := func(level float64) *float64 { return new(s.Axis().Within(math.Exp(level))) }
	lightest, heaviest := value(low), value(high)
	switch {
	case s.FailValue != nil:
		s.Estimate = value(estimate)
	// No trial has shown where the edge is, only where it is not.
	case s.Axis().IsFewest(*s.PassValue):
		s.Estimate, heaviest = s.PassValue, s.PassValue
	default:
		lightest, heaviest = value(min(low, level+1e-9)), nil
	}
	s.Low, s.High = byLoad(s.Vary, lightest, heaviest)
}

func (s *Search) bracket() {
	s.PassValue, s.FailValue, s.PassTrial, s.Load = nil, nil, nil, Load{}
	lightestFirst := func(a, b Trial) int {
		// At one value, "fail" sorts before "pass".
		return cmp.Or(cmp.Compare(s.Axis().Load(a.Value), s.Axis().Load(b.Value)), cmp.Compare(a.Verdict, b.Verdict))
	}
	for _, trial := range slices.SortedStableFunc(slices.Values(s.Trials), lightestFirst) {
		if trial.Verdict == Fail && !trial.failedIdle() {
			s.FailValue = &trial.Value
			break
		} else if trial.Verdict == Pass {
			s.PassValue = &trial.Value
		}
	}
	if idle := s.FailedIdle(); s.FailValue == nil && idle != nil {
		s.FailValue = new(idle.Value)
	}
	if passed := s.Passed(); passed != nil {
		s.PassTrial, s.Load = new(passed.Folder), passed.Load
	}
	if s.Vary == setup.VaryRate {
		s.PassRate, s.FailRate = s.PassValue, s.FailValue
	}
}
