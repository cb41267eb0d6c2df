package main

import (
	"errors"
	"fmt"

	"github.com/spf13/pflag"

	"github.com/turnload/turnload/internal/experiment/run"
)

// virtualFlags run the built-in simulator in virtual time.
type virtualFlags struct {
	set               *pflag.FlagSet
	virtual, stepLogs bool
}

func (f *virtualFlags) register(set *pflag.FlagSet) {
	f.set = set
	set.BoolVar(&f.virtual, "virtual", false, "run the simulator in virtual time, without sockets or sleeping")
	set.BoolVar(&f.stepLogs, "step-logs", false, "with --virtual, also keep step logs, KV snapshots and the router's candidates")
}

func (f *virtualFlags) apply(spec *run.Spec) error {
	spec.Virtual, spec.StepLogs = f.virtual, f.stepLogs
	if !f.virtual && f.stepLogs {
		return errors.New("--step-logs needs --virtual; over HTTP the simulator always keeps them")
	} else if !f.virtual {
		return nil
	}
	if !f.set.Changed("no-hash-ids") {
		spec.Player.NoHashIDs = true // they would cost more than all the rest
	}
	var errs []error
	for _, name := range []string{"endpoint", "worker", "prefill", "decode", "scrape", "shard", "start-at", "extra-body"} {
		if f.set.Changed(name) {
			errs = append(errs, fmt.Errorf("--virtual simulates the whole cluster in this process, so --%s does not apply", name))
		}
	}
	if spec.Server.API != "completions" {
		errs = append(errs, errors.New("--virtual sends no text, so --api must be completions"))
	}
	return errors.Join(errs...)
}
