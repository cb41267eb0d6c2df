package main

import (
	"errors"
	"time"

	"github.com/spf13/pflag"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/verdict"
)

// sloFlags are the targets that a run must meet to exit with 0.
type sloFlags struct {
	set                 *pflag.FlagSet
	ttft, tpot, latency time.Duration
	wanted              folder.Targets
}

func (f *sloFlags) register(set *pflag.FlagSet) {
	f.set = set
	set.DurationVar(&f.ttft, "slo-ttft", 0, "a request must get its first token within this time")
	set.Float64Var(&f.wanted.SLO.PrefillRate, "slo-prefill-rate", 0, "add to that the prompt's length over this many `tokens/s`")
	set.DurationVar(&f.tpot, "slo-tpot", 0, "a request's mean time between tokens must be within this")
	set.DurationVar(&f.latency, "slo-latency", 0, "a request must finish within this time")
	set.Float64Var(&f.wanted.Attainment, "slo-target", 0.9, "`share` of the steady window's requests that must meet the SLO")
	set.StringArrayVar(&f.wanted.Require, "require", nil, "`condition` on the steady summary or the analysis, such as 'ttft_stats_s.p90<2'; repeatable")
	set.StringSliceVar(&f.wanted.FailOn, "fail-on", nil, "`code` of a warning that must not appear; repeatable")
}

func (f *sloFlags) targets() (folder.Targets, error) {
	t := f.wanted
	t.SLO.TTFTS, t.SLO.TPOTS, t.SLO.LatencyS = f.ttft.Seconds(), f.tpot.Seconds(), f.latency.Seconds()
	var idleErr error
	if f.set.Changed("slo-target") && !t.HasSLO() {
		idleErr = errors.New("--slo-target needs an SLO: --slo-ttft, --slo-tpot or --slo-latency")
	}
	return t, errors.Join(
		idleErr,
		inRange(f.set, "slo-ttft", f.ttft, time.Microsecond, longestTime),
		inRange(f.set, "slo-tpot", f.tpot, time.Microsecond, longestTime),
		inRange(f.set, "slo-latency", f.latency, time.Microsecond, longestTime),
		inRange(f.set, "slo-prefill-rate", t.SLO.PrefillRate, 0.001, 1e12),
		inRange(f.set, "slo-target", t.Attainment, 0, 1),
		verdict.CheckTargets(t),
	)
}
