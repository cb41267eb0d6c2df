package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/setup/profile"
)

// profiledConfig returns the cluster that the flags describe on top of --engine-profile.
func (f *simFlags) profiledConfig() (cluster.Config, error) {
	p, err := profile.Read(f.profilePath)
	if err != nil {
		return f.cluster, usagef("--engine-profile: %w", err)
	}
	// Fresh flags take both, so that the command line stays as the user gave it.
	var merged simFlags
	merged.register(pflag.NewFlagSet("profile", pflag.ContinueOnError))
	if err := merged.apply(p.Settings); err != nil {
		return f.cluster, usagef("--engine-profile %s: %w", f.profilePath, err)
	}
	if f.set.Changed("block-size") && merged.set.Changed("num-gpu-blocks-override") {
		// The worker's memory stays the same in blocks of another size.
		fitted := merged.simulator.Engine
		_ = merged.set.Set("num-gpu-blocks-override", fmt.Sprint(fitted.Blocks*fitted.HashUnit/max(1, f.simulator.Engine.HashUnit))) // a number parses
	}
	f.set.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && flag.Name != "engine-profile" && merged.set.Lookup(flag.Name) != nil {
			_ = merged.set.Set(flag.Name, flag.Value.String()) // it has parsed once
		}
	})
	if !f.set.Changed("workers") {
		merged.cluster.Workers = f.cluster.Workers // the command's own default
	}
	merged.capContext = !f.set.Changed("max-model-len")
	merged.simulator.Profile = &p.Fit
	return merged.config()
}

// apply sets the flags that a profile names, and checks their ranges.
func (f *simFlags) apply(settings map[string]string) error {
	known := engineFlags()
	var errs []error
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		name := strings.ReplaceAll(strings.ToLower(strings.TrimLeft(key, "-")), "_", "-")
		switch {
		case known.Lookup(name) == nil:
			errs = append(errs, fmt.Errorf("%q is no setting of one worker; see 'turnload sim --help'", key))
		case f.set.Changed(name):
			errs = append(errs, fmt.Errorf("%s is set twice", name))
		default:
			errs = append(errs, f.set.Set(name, settings[key]))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return f.checkRanges()
}
