package main

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/client/scrape"
	"github.com/turnload/turnload/internal/experiment/run"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/wire/transport"
)

// loadFlags are the groups of flags that every command which sends load has.
type loadFlags struct {
	set      *pflag.FlagSet
	window   windowFlags
	workload workloadFlags
	target   targetFlags
	slo      sloFlags
	shard    shardFlags
	virtual  virtualFlags

	maxErrorRate      percent
	out               string
	metricsListen     string
	gpus              int
	asJSON, noHashIDs bool
}

// register follows the command's own flags, among which it has registered window.
func (f *loadFlags) register(set *pflag.FlagSet) {
	f.set = set
	underHeading(set, "Workload", f.workload.register)
	f.target.register(set)
	underHeading(set, "Without --endpoint", f.virtual.register)
	underHeading(set, "Targets (a miss exits with 3)", f.slo.register)
	underHeading(set, "Targets (a miss exits with 3)", func(set *pflag.FlagSet) {
		set.Var(&f.maxErrorRate, "max-error-rate", "stop once more than this share of the recent requests have failed")
		set.Lookup("max-error-rate").DefValue = "" // without it there is no limit
	})
	underHeading(set, "Output", func(set *pflag.FlagSet) {
		set.StringVar(&f.out, "out", "", "`folder` for the results (default: a new one under runs/)")
		set.IntVar(&f.gpus, "gpus", 0, "add figures for one GPU, of the `N` that the cluster has")
		set.StringVar(&f.metricsListen, "metrics-listen", "", "serve the run's live figures to Prometheus on `HOST:PORT`")
		set.BoolVar(&f.asJSON, "json", false, "print the result as JSON")
		set.BoolVar(&f.noHashIDs, "no-hash-ids", false, "leave the trace's hash ids out of the records")
	})
}

// spec validates the flags, and reports all their faults together with the
// command's own. What it returns lacks the trace.
func (f *loadFlags) spec(command []string, own ...error) (run.Spec, error) {
	spec := run.Spec{Version: version, Out: f.out, MetricsListen: f.metricsListen, GPUs: f.gpus}
	spec.Player.NoHashIDs = f.noHashIDs
	var windowsErr, serverErr, targetsErr error
	spec.Player.Windows, windowsErr = f.window.windows()
	blockSizeErr := f.settleBlockSize(f.set.Changed("trace") || len(command) > 1)
	spec.Server, serverErr = f.target.server()
	shrinkShadowBlock(spec.Server.Cluster, f.workload.transform.Shrink)
	spec.Targets, targetsErr = f.slo.targets()
	errs := append(own, windowsErr, blockSizeErr, f.workload.check(), serverErr, targetsErr,
		notEmpty(f.set, "out", "metrics-listen", "shard", "start-at"), f.shard.apply(&spec), f.virtual.apply(&spec))
	if f.set.Changed("max-error-rate") {
		spec.Player.MaxErrorRate = new(float64(f.maxErrorRate))
	}
	if f.maxErrorRate >= 1 {
		errs = append(errs, errors.New("--max-error-rate must be below 100%"))
	}
	if f.set.Changed("gpus") && f.gpus < 1 {
		errs = append(errs, errors.New("--gpus must be at least 1"))
	}
	if spec.Virtual && spec.MetricsListen != "" {
		errs = append(errs, errors.New("--metrics-listen shows a run in real time, which one under --virtual is not"))
	}
	if spec.Out != "" {
		errs = append(errs, folder.CheckFree(spec.Out))
	}
	spec.CommandLine = slices.Concat([]string{"turnload"}, command, f.repeatable(spec.Server.Secrets()))
	return spec, usage(errors.Join(errs...))
}

// repeatable returns the flags that were given and would repeat the run, without secrets.
func (f *loadFlags) repeatable(secrets client.Secrets) (words []string) {
	f.set.VisitAll(func(flag *pflag.Flag) {
		if !flag.Changed || slices.Contains([]string{"out", "json", "metrics-listen", "start-at", "min-rate", "max-rate", "tolerance", "vary", "budget", "max-concurrency", "max-workers"}, flag.Name) {
			return
		}
		for _, value := range valuesOf(flag) {
			switch flag.Name {
			case "api-key":
				value = client.Hidden
			case "header":
				name, _, _ := strings.Cut(value, ":")
				value = name + ":" + client.Hidden
			case "endpoint", "worker", "prefill", "decode":
				endpoint, _ := transport.ParseEndpoint(value) // a faulty one stops the command
				value = endpoint.String()
			case "scrape":
				target, _ := scrape.ParseTarget(value)
				value = target.String()
			case "extra-body":
				value = secrets.Hide(value)
			}
			words = append(words, "--"+flag.Name+"="+value)
		}
	})
	return words
}
