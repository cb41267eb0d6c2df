package sweep

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/turnload/turnload/internal/experiment/run"
	"github.com/turnload/turnload/internal/setup"
)

// load turns each cell into a run of a version of turnload, and loads its
// trace, so that every mistake in a plan shows before anything runs.
func (p *Plan) load(ctx context.Context, version string, getenv func(string) string) error {
	var traces run.Traces
	var errs []error
	var optionsLeftOut []string
	for i := range p.Cells {
		cell := &p.Cells[i]
		s, err := cell.setup(filepath.Dir(p.path))
		if err == nil {
			optionsLeftOut = append(optionsLeftOut, cell.setPolicyOptions(&s)...)
			err = run.Resolve(&s, getenv)
		}
		if err == nil {
			cell.spec, err = traces.Load(ctx, s)
		}
		if err == nil {
			err = cell.spec.Check(cell.spec.MaxContext)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("%s, cell %s: %w", p.path, cell.Name, err))
		}
		cell.spec.Version, cell.Servers.Dir = version, filepath.Dir(p.path)
	}
	if errs != nil {
		return errors.Join(errs...)
	}
	return p.checkDefaultOptions(optionsLeftOut)
}

func (c *Cell) setup(planDir string) (setup.Setup, error) {
	s := setup.New(setup.SRR)
	var errs []error
	for _, setting := range c.Settings {
		if err := setting.apply(&s, planDir); err != nil {
			errs = append(errs, fmt.Errorf("line %d: %w", setting.Line, err))
		}
	}
	if c.inheritsStartup && !s.EventPlan().StartsWorkers() { // as the calm cell that the others are compared with
		s.Unset(startupKey)
	}
	return s, errors.Join(errs...)
}

func (setting *Setting) apply(s *setup.Setup, planDir string) error {
	field := setup.SRR.Lookup(setting.Flag)
	switch {
	case slices.Contains([]string{"out", "json", "salt"}, setting.Flag):
		return fmt.Errorf("%s is the sweep's to set: each run gets a folder and a salt of its own", setting.Flag)
	case field == nil || field.Key == "shard" || field.Key == "start-at":
		return fmt.Errorf("%q is no flag that a cell can set; see 'turnload srr --help'", setting.Flag)
	case field.Key == "compare-policies":
		return errors.New("compare-policies is for one run; in a sweep, give each policy a cell")
	case !field.IsList() && len(setting.Values) > 1:
		return fmt.Errorf("%s takes one value; give each value a cell of its own", setting.Flag)
	}
	for _, value := range setting.Values {
		if err := s.Set(field.Key, field.Locate(value, planDir)); err != nil {
			return fmt.Errorf("invalid value %q for %s: %w", value, setting.Flag, err)
		}
	}
	return nil
}
