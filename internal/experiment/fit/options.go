package fit

import (
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/setup"
)

// Options are the arguments and flags of 'turnload fit', by whose names its errors go.
type Options struct {
	// Inputs holds a run folder or a table, or nothing if Server names a worker to measure.
	Inputs []string
	Where  []string
	Out    string

	Server        setup.Setup
	Duration      time.Duration
	DurationGiven bool

	// Known is what the user knows of the worker.
	Known setup.Setup
}

// Resolve checks the options, and resolves their set-ups.
func (o *Options) Resolve(getenv func(string) string) error {
	live := len(o.Inputs) == 0
	switch {
	case o.Server.IsGiven("endpoint") != live:
		return errors.New("give one of --endpoint URL, a run folder and a CSV table")
	case len(o.Where) > 0 && (live || files.IsFolder(o.Inputs[0])):
		return errors.New("--where is for a table")
	case o.Out == "":
		return errors.New("give -o FILE for the engine profile")
	case files.IsFolder(o.Out) || !files.IsFolder(filepath.Dir(o.Out)):
		return fmt.Errorf("-o %s must name a file in a folder that exists", o.Out)
	case !live && files.Same(o.Inputs[0], o.Out):
		return fmt.Errorf("-o %s would replace the table", o.Out)
	case !live && (len(o.Server.Given) > 0 || o.DurationGiven):
		return fmt.Errorf("--%s is for a fit with --endpoint", append(o.Server.Given, "duration")[0])
	case o.Duration < time.Second || o.Duration > 24*time.Hour:
		return fmt.Errorf("--duration must be from 1s to 24h, not %v", o.Duration)
	case !live:
		return o.Known.Resolve(getenv)
	}
	err := errors.Join(o.Known.Resolve(getenv), o.Server.Resolve(getenv))
	if err == nil && (len(o.Server.Endpoints) > 1 || len(o.Server.Scrape) > 1) {
		return errors.New("fit takes one worker: one --endpoint, and at most one --scrape")
	}
	return err
}

// ReadInput returns what the run folder or the table tells.
func (o *Options) ReadInput() (*Measurement, error) {
	if files.IsFolder(o.Inputs[0]) {
		return FromRun(o.Inputs[0])
	}
	return FromTable(o.Inputs[0], o.Where)
}
