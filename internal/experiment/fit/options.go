package fit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/ingest/formats"
	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/setup"
)

// Options are the arguments and flags of 'turnload fit', by whose names its errors go.
type Options struct {
	// Inputs holds a run folder, a recording or a log, a table or results of 'vllm bench serve', or nothing if Server names a worker to measure.
	Inputs []string
	Where  []string
	Out    string

	Server        setup.Setup
	Duration      time.Duration
	DurationGiven bool

	// Traffic says which part of a recording or a log to take.
	Traffic setup.Setup

	// Known is what the user knows of the worker.
	Known setup.Setup
	// asGiven is Known before it was resolved.
	asGiven setup.Setup
}

// Resolve checks the options, and resolves their set-ups.
func (o *Options) Resolve(getenv func(string) string) error {
	o.asGiven = o.Known
	live := len(o.Inputs) == 0
	switch {
	case o.Server.IsGiven("endpoint") != live:
		return errors.New("give one of --endpoint URL, a run folder, a recording, a CSV table and results of 'vllm bench serve'")
	case len(o.Where) > 0 && (live || isRun(o.Inputs[0])):
		return errors.New("--where is for a table, or for results of 'vllm bench serve'")
	case len(o.Traffic.Given) > 0 && live:
		return o.errNoTraffic()
	case o.Out == "":
		return errors.New("give -o FILE for the engine profile")
	case files.IsFolder(o.Out) || !files.IsFolder(filepath.Dir(o.Out)):
		return fmt.Errorf("-o %s must name a file in a folder that exists", o.Out)
	case slices.ContainsFunc(o.Inputs, func(input string) bool { return files.Same(input, o.Out) }):
		return fmt.Errorf("-o %s would replace the measurements", o.Out)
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

// Learn adds to Known what a measurement tells of the worker's kind, unless the user has said that. It returns notes on it.
func (o *Options) Learn(m *Measurement, getenv func(string) string) (notes []string, err error) {
	known, learned := o.asGiven, ""
	set := func(flag string, value any) {
		err, learned = cmp.Or(err, known.Set(flag, fmt.Sprint(value))), fmt.Sprintf("%s --%s %v", learned, flag, value)
	}
	if m.Engine == engine.SGLang && !known.IsGiven(engineKey) {
		set(engineKey, m.Engine)
	}
	if m.Speculation.Drafts > 0 && !known.IsGiven(draftsKey) {
		set(draftsKey, m.Speculation.Drafts)
		set(acceptedKey, m.Speculation.Accepted)
	}
	if m.Ranks > 1 && !known.IsGiven(ranksKey) {
		set(ranksKey, m.Ranks)
	}
	if learned == "" {
		return nil, nil
	}
	if err = cmp.Or(err, known.Resolve(getenv)); err != nil {
		return nil, fmt.Errorf("the measurements show%s: %w", learned, err)
	}
	o.Known = known
	return []string{"The measurements show" + learned + ", so the profile has that."}, nil
}

func (o *Options) errNoTraffic() error {
	return fmt.Errorf("--%s is for a recording or a log", o.Traffic.Given[0])
}

// ReadInput returns what the inputs tell.
func (o *Options) ReadInput(ctx context.Context) (*Measurement, error) {
	first := o.Inputs[0]
	switch isTraffic := !isRun(first) && formats.HoldsTraffic(ctx, first); {
	case isTraffic && len(o.Inputs) > 1:
		return nil, errors.New("fit takes one recording or log; put several files in one folder, and name that")
	case isTraffic && len(o.Where) > 0:
		return nil, errors.New("--where is for a table, or for results of 'vllm bench serve'; a recording has --from, --to and --only-model")
	case isTraffic:
		return FromTraffic(ctx, first, o.Traffic, &o.Known)
	case len(o.Traffic.Given) > 0:
		return nil, o.errNoTraffic()
	case isRun(first) && len(o.Inputs) == 1:
		if run, err := folder.Open(first); err == nil && run.IsRealTraffic() {
			return fromRealRecords(first, run.Records(folder.RecordsFile), &o.Known)
		}
	}
	if len(o.Inputs) > 1 || isJSON(first) {
		return FromBenchServe(o.Inputs, o.Where)
	}
	if !files.IsFolder(first) {
		return FromTable(first, o.Where)
	}
	if paths, err := benchFilesIn(first); len(paths) > 0 || err != nil {
		return FromBenchServe(o.Inputs, o.Where)
	}
	return FromRun(first, o.Known.Cluster.Simulator.Lockstep)
}
