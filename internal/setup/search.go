package setup

import (
	"errors"
	"time"

	"github.com/turnload/turnload/internal/model/cluster"
)

// SearchOptions say what a search varies, and how far. They are no part of its trials.
type SearchOptions struct {
	Vary           Vary          `flag:"vary" choices:"rate,concurrency,workers" nonempty:"true" repeat:"no" help:"find the highest rate, the most concurrency, or the fewest workers for --rate"`
	Budget         time.Duration `flag:"budget" repeat:"no" help:"the most time for all trials, which is spent near the edge; under --virtual, simulated time"`
	MinRate        float64       `flag:"min-rate" arg:"sessions" range:"1e-6..1e6" repeat:"no" help:"the fewest sessions a second to try; with --budget or --virtual there is no default"`
	MaxRate        float64       `flag:"max-rate" arg:"sessions" range:"1e-6..1e6" repeat:"no" help:"the most sessions a second to try"`
	MaxConcurrency int           `flag:"max-concurrency" arg:"sessions" range:"1..1000000" repeat:"no" help:"the most concurrent sessions to try"`
	MaxWorkers     int           `flag:"max-workers" arg:"workers" range:"1..256" repeat:"no" help:"the most simulated workers to try"`
	Tolerance      Percent       `flag:"tolerance" arg:"percent" repeat:"no" help:"stop when the result is known to within this"`
	Survive        int           `flag:"survive" arg:"N" range:"0..128" repeat:"no" help:"the targets must hold when N simulated workers are killed at the steady window's start, and stay down"`

	// Min and Max bound what is varied. Start is its first value, or 0 to choose one by the trace. Resolve fills them in.
	Min, Max, Start float64
}

func defaultSearchOptions() SearchOptions {
	return SearchOptions{Vary: VaryRate, MinRate: 0.5, MaxRate: 1000, MaxConcurrency: 100_000, MaxWorkers: cluster.MaxWorkers, Tolerance: 0.1}
}

func (s *Setup) resolveSearch() error {
	if s.Command != Search {
		return nil
	}
	o := &s.Search
	errs := []error{
		refuseIf(!s.Targets.HasSLO() && !s.Targets.JudgesTasks() && len(s.Targets.Require) == 0,
			"a search needs a target: --slo-ttft, --slo-tpot, --slo-latency, --slo-task-slowdown or --require"),
		refuseIf(o.Tolerance < 0.001, "--tolerance must be at least 0.1%%"),
		refuseIf(s.IsGiven("budget") && o.Budget <= 0, "--budget must be positive"),
		refuseIf(s.IsGiven("warm-start") && !s.WarmStart, "the trials of a search are always warm-started"),
		refuseIf(s.IsGiven("stage"), "each trial of a search has one rate, so --stage does not apply"),
		refuseIf(s.ComparePolicies, "--compare-policies is for one run: give it to srr or replay, at the load and the workers that the search finds"),
		s.boundSearch(), s.checkSurvive(),
	}
	for _, bound := range [][2]string{{"min-rate", "rate"}, {"max-rate", "rate"}, {"max-concurrency", "concurrency"}, {"max-workers", "workers"}} {
		errs = append(errs, refuseIf(s.IsGiven(bound[0]) && o.Vary != Vary(bound[1]), "--%s needs --vary %s", bound[0], bound[1]))
	}
	s.WarmStart = true
	s.Give("warm-start")
	return errors.Join(errs...)
}

func (s *Setup) checkSurvive() error {
	lost, c := s.Search.Survive, s.Cluster
	switch {
	case lost == 0:
		return nil
	case !s.BuiltIn():
		return errors.New("--survive kills simulated workers, and these are real")
	case s.Search.Vary == VaryWorkers:
		return nil // boundSearch checks it
	case c.Disaggregated():
		return refuseIf(lost >= min(c.PrefillWorkers, c.DecodeWorkers), "--survive %d takes so many workers of each side, and would leave one side none", lost)
	}
	return refuseIf(lost >= c.Workers, "--survive %d leaves none of --workers %d", lost, c.Workers)
}

// Refines reports whether a search goes on near the edge once it has found it.
func (s *Setup) Refines() bool { return s.Search.Budget > 0 || s.Virtual }

func (s *Setup) boundSearch() error {
	o := &s.Search
	switch o.Vary {
	case VaryRate:
		o.Min, o.Max, o.Start = o.MinRate, o.MaxRate, o.MinRate
		if s.Refines() {
			byDefault(s, "min-rate", &o.Min, lowestRate)
			o.Start = 0
		}
		return errors.Join(
			refuseIf(o.Min > o.Max, "--min-rate is above --max-rate"),
			refuseIf(s.IsGiven("rate"), "a search chooses its rates; bound them with --min-rate and --max-rate, not --rate"))
	case VaryConcurrency:
		o.Min, o.Max = 1, float64(o.MaxConcurrency)
		return refuseIf(s.IsGiven("rate"), "under --vary concurrency a session starts when another ends, so --rate does not apply")
	case VaryWorkers:
		o.Min, o.Max = float64(1+o.Survive+s.LostAtStart()), float64(o.MaxWorkers)
		if s.IsGiven("worker") {
			o.Max = float64(min(len(s.WorkerURLs), o.MaxWorkers))
			o.Start = o.Max
		} else if s.IsGiven("workers") && s.BuiltIn() {
			o.Start = max(o.Min, float64(s.Cluster.Workers))
		}
		return errors.Join(
			refuseIf(!s.IsGiven("rate", "users"), needsRate),
			refuseIf(o.Min > float64(o.MaxWorkers), "losing %.0f workers leaves none of --max-workers %d", o.Min-1, o.MaxWorkers),
			refuseIf(s.IsGiven("gpus"), "--gpus counts those of one cluster, and --vary workers tries many"),
			refuseIf(s.Cluster == nil || s.Disaggregated(),
				"--vary workers needs the simulator or a list of --worker, and no disaggregated cluster; a sweep can compare other clusters"))
	}
	return nil // checkFields has reported it
}
