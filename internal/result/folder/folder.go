// Package folder lays out a run folder: it names the files, defines run.json, and
// reads the records and samples.
package folder

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/metrics"
)

// The files of a run folder.
const (
	ManifestFile  = "run.json"
	RecordsFile   = "metrics.jsonl"
	SamplesFile   = "samples.jsonl"
	PrimingFile   = "priming.jsonl"
	ScrapesFile   = "scrapes.jsonl"
	EventsFile    = "events.jsonl"
	BreakdownFile = schema.BreakdownFile
	PoliciesFile  = "policies.json"
	SummaryFile   = "window_summary.json"
	AnalysisFile  = "analysis.json"
	ReportFile    = "report.html"
)

// A Run is a run folder and its manifest.
type Run struct {
	Dir string
	Manifest
}

// Open reads the manifest of a run folder.
func Open(dir string) (*Run, error) {
	path := filepath.Join(dir, ManifestFile)
	manifest, err := ReadJSON[Manifest](path)
	run := &Run{Dir: dir, Manifest: manifest}
	if errors.Is(err, fs.ErrNotExist) {
		if within, _ := fs.Glob(os.DirFS(dir), "*/"+ManifestFile); len(within) > 0 {
			return nil, fmt.Errorf("%s is not a run folder, but holds some, such as %s", dir, filepath.Dir(run.Path(within[0])))
		}
		return nil, fmt.Errorf("%s is not a run folder: it has no %s", dir, ManifestFile)
	} else if err != nil {
		return nil, err
	}
	if run.FormatVersion < 1 {
		return nil, fmt.Errorf("%s has no format_version, so turnload did not write it", path)
	}
	if err := run.validate(); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return run, nil
}

func (m *Manifest) validate() error {
	if m.Command != setup.SRR && m.Command != setup.Replay && !m.IsRealTraffic() {
		return fmt.Errorf("the command is %q, not %s or %s, nor %s", m.Command, setup.SRR, setup.Replay, setup.Report)
	}
	shards := m.Merged
	if m.Shard != nil {
		shards = []setup.Shard{*m.Shard}
	}
	for _, shard := range shards {
		if shard.Index < 0 || shard.Index >= shard.Count {
			return fmt.Errorf("there is no shard %d of %d", shard.Index, shard.Count)
		}
	}
	if min(m.WarmupS, m.SteadyS, m.DrainS) < 0 || m.WarmupS+m.SteadyS+m.DrainS > 1e9 {
		return errors.New("the length of a window is out of range")
	}
	return nil
}

// Path returns the path of a file in the folder.
func (r *Run) Path(name string) string { return filepath.Join(r.Dir, name) }

// Save writes the manifest, whole or not at all.
func (r *Run) Save() error { return WriteJSON(r.Path(ManifestFile), r.Manifest) }

// Records yields the records of RecordsFile or PrimingFile. An error that is no
// *files.LineError ends them.
func (r *Run) Records(name string) iter.Seq2[metrics.Record, error] {
	return rows(r.Path(name), metrics.Read)
}

// Samples returns the samples that can be read, and the count of lines that
// cannot. No figure depends on the file being there.
func (r *Run) Samples() (samples []metrics.Sample, unreadable int, err error) {
	return readable(r.Path(SamplesFile), validateSample)
}

// EventRows returns the changes to the workers that can be read, in order of time, and the
// count of lines that cannot. A run without --event has no such file, and no changes.
func (r *Run) EventRows() (changes []schema.EventRow, unreadable int, err error) {
	return readable(r.Path(EventsFile), func(row *schema.EventRow) error {
		if row.Unix <= 0 || row.Unix > 1e12 || min(row.Event, row.Index, row.Requests) < 0 || row.Event >= len(r.Planned) {
			return errors.New("a value is out of range")
		}
		return nil
	})
}

func readable[T any](path string, validate func(*T) error) (valid []T, unreadable int, err error) {
	read := func(f io.Reader) iter.Seq2[T, error] { return files.ReadJSONLines(f, validate) }
	for row, err := range rows(path, read) {
		switch _, badLine := errors.AsType[*files.LineError](err); {
		case err == nil:
			valid = append(valid, row)
		case badLine:
			unreadable++
		case !errors.Is(err, fs.ErrNotExist):
			return nil, 0, err
		}
	}
	return valid, unreadable, nil
}

func validateSample(s *metrics.Sample) error {
	if s.Unix <= 0 || s.Unix > 1e12 || min(s.LiveSessions, s.SessionsArrived, s.InFlight) < 0 || s.Beats < len(s.LateBeatsS) || s.Beats > 1<<20 {
		return errors.New("a value is out of range")
	}
	if s.Window != metrics.Warmup && s.Window != metrics.Steady && s.Window != metrics.Drain {
		return fmt.Errorf("window %q is not warmup, steady or drain", s.Window)
	}
	return nil
}

func rows[T any](path string, read func(io.Reader) iter.Seq2[T, error]) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		file, err := os.Open(path)
		if err != nil {
			var zero T
			yield(zero, err)
			return
		}
		defer file.Close()
		for row, err := range read(file) {
			if err != nil {
				err = fmt.Errorf("%s: %w", path, err)
			}
			if !yield(row, err) {
				return
			}
		}
	}
}
