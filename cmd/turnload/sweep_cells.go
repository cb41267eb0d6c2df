package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/spf13/pflag"

	"github.com/turnload/turnload/internal/experiment/run"
	"github.com/turnload/turnload/internal/experiment/sweep"
	"github.com/turnload/turnload/internal/workload"
)

// A traceKey tells which cells can share a loaded trace.
type traceKey struct {
	path    string
	options string
}

// traceCache keeps the memory of a plan from growing with its cells.
type traceCache struct {
	loaded map[traceKey]*workload.Trace
	// played holds a spec for each way in which cells cut and transform a loaded trace.
	played map[traceKey][]run.Spec
}

// share gives a spec the trace of an earlier cell that plays the same, in place of its own copy.
func (c *traceCache) share(key traceKey, spec *run.Spec) {
	own := spec.Trace
	for _, earlier := range c.played[key] {
		other := earlier.Trace
		if other.Digest == own.Digest && slices.Equal(other.Notes, own.Notes) &&
			earlier.From == spec.From && earlier.To == spec.To && reflect.DeepEqual(earlier.Transform, spec.Transform) {
			spec.Trace = earlier.Trace
			return
		}
	}
	c.played[key] = append(c.played[key], *spec)
}

// readCells gives each cell's settings to the flags of srr and loads its trace,
// so that every mistake in a plan shows before anything runs.
func readCells(ctx context.Context, planPath string, cells []sweep.Cell) ([]sweep.Setup, error) {
	traces := &traceCache{make(map[traceKey]*workload.Trace), make(map[traceKey][]run.Spec)}
	var setups []sweep.Setup
	var errs []error
	for _, cell := range cells {
		spec, err := readCell(ctx, filepath.Dir(planPath), cell, traces)
		if err != nil {
			errs = append(errs, fmt.Errorf("%s, cell %s: %w", planPath, cell.Name, err))
		}
		setups = append(setups, sweep.Setup{Name: cell.Name, Spec: spec, Servers: cell.Servers})
	}
	return setups, errors.Join(errs...)
}

func readCell(ctx context.Context, planDir string, cell sweep.Cell, traces *traceCache) (run.Spec, error) {
	var flags srrFlags
	flags.register(pflag.NewFlagSet(cell.Name, pflag.ContinueOnError))
	var errs []error
	for _, setting := range cell.Settings {
		if err := applySetting(flags.set, planDir, setting); err != nil {
			errs = append(errs, fmt.Errorf("line %d: %w", setting.Line, err))
		}
	}
	if len(errs) > 0 {
		return run.Spec{}, errors.Join(errs...)
	}
	var key traceKey
	spec, err := flags.load(ctx, func(ctx context.Context, path string) (t *workload.Trace, err error) {
		options, _ := flags.workload.read.options() // load has checked them
		key = traceKey{path, fmt.Sprintf("%#v", options)}
		if traces.loaded[key] == nil {
			traces.loaded[key], err = flags.workload.open(ctx, path)
		}
		return traces.loaded[key], err
	}, flags.checkRate())
	if err != nil {
		return spec, err
	}
	traces.share(key, &spec)
	return spec, spec.Check(spec.Server.MaxContext)
}

func applySetting(set *pflag.FlagSet, planDir string, setting sweep.Setting) error {
	flag := set.Lookup(setting.Flag)
	if slices.Contains([]string{"out", "json", "salt"}, setting.Flag) {
		return fmt.Errorf("%s is the sweep's to set: each run gets a folder and a salt of its own", setting.Flag)
	} else if flag == nil {
		return fmt.Errorf("%q is no flag that a cell can set; see 'turnload srr --help'", setting.Flag)
	} else if _, repeatable := flag.Value.(pflag.SliceValue); !repeatable && len(setting.Values) > 1 {
		return fmt.Errorf("%s takes one value; give each value a cell of its own", setting.Flag)
	}
	for _, value := range setting.Values {
		if isPath := slices.Contains([]string{"trace", "ca-cert", "engine-profile"}, setting.Flag); isPath && value != "" && !filepath.IsAbs(value) {
			var err error
			// Absolute, so that the sweep can be taken up from any folder.
			if value, err = filepath.Abs(filepath.Join(planDir, value)); err != nil {
				return err
			}
		}
		if err := set.Set(setting.Flag, value); err != nil {
			return err
		}
	}
	return nil
}
