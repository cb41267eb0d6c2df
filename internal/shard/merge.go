package shard

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/archive"
	"github.com/turnload/turnload/internal/folder"
	"github.com/turnload/turnload/internal/verdict"
)

// A Set is the shards to be merged.
type Set struct {
	runs []*folder.Run
	// Problems says what keeps the shards from being one whole run.
	Problems []string
}

// Gather reads the folders of shards. Of a shard that is given twice it keeps the first.
func Gather(dirs []string) (*Set, error) {
	set := new(Set)
	seen := make(map[folder.Shard]string)
	for _, dir := range dirs {
		run, err := folder.Open(dir)
		if err != nil {
			return nil, err
		}
		if run.RunStartUnix == nil {
			set.problem("%s never started its clock", dir)
			continue
		}
		if run.Shard == nil {
			return nil, fmt.Errorf("%s is foreign: it is a whole run, not one made with --shard", dir)
		}
		if first, doubled := seen[*run.Shard]; doubled {
			set.problem("shard %d/%d is doubled: %s repeats %s", run.Shard.Index, run.Shard.Count, dir, first)
			continue
		}
		seen[*run.Shard] = dir
		set.runs = append(set.runs, run)
	}
	if len(set.runs) == 0 {
		return nil, errors.New("no shard started its clock")
	}
	slices.SortStableFunc(set.runs, func(a, b *folder.Run) int { return cmp.Compare(a.Shard.Index, b.Shard.Index) })

	first := set.runs[0]
	for _, run := range set.runs[1:] {
		if differing := differences(&first.Manifest, &run.Manifest); len(differing) > 0 {
			set.problem("%s is foreign: it differs from %s in %s", run.Dir, first.Dir, strings.Join(differing, ", "))
		}
	}
	var missing []string
	for i := range first.Shard.Count {
		if _, ok := seen[folder.Shard{Index: i, Count: first.Shard.Count}]; !ok {
			missing = append(missing, fmt.Sprint(i))
		}
	}
	if len(missing) > 0 {
		set.problem("of %d shards, %d are missing: %s", first.Shard.Count, len(missing), strings.Join(missing[:min(len(missing), 20)], ", "))
	}
	return set, nil
}

func (s *Set) problem(format string, args ...any) {
	s.Problems = append(s.Problems, fmt.Sprintf(format, args...))
}

// Merge writes the shards' records, samples and manifest as one run folder,
// which is yet to be reported on. On an error it removes the files again.
func (s *Set) Merge(ctx context.Context, dir string) (merged *folder.Run, err error) {
	records, err := folder.Claim(dir)
	if err != nil {
		return nil, err
	}
	records.Close()
	merged = &folder.Run{Dir: dir, Manifest: s.manifest()}
	// Shards that scraped at all scraped the same workers, whose counters must count once.
	scraper := slices.IndexFunc(s.runs, func(run *folder.Run) bool { return len(run.Settings.Scrape) > 0 && run.Settings.Simulator == nil })
	var scrapers []*folder.Run
	if merged.Settings.Scrape = nil; scraper >= 0 {
		scrapers, merged.Settings.Scrape = s.runs[scraper:scraper+1], s.runs[scraper].Settings.Scrape
	}
	err = errors.Join(
		concatenate(ctx, merged, folder.RecordsFile, s.runs),
		concatenate(ctx, merged, folder.PrimingFile, s.runs),
		concatenate(ctx, merged, folder.ScrapesFile, scrapers),
		s.mergeSamples(ctx, merged),
	)
	if err == nil {
		err = merged.Save()
	}
	if err != nil {
		for _, name := range []string{folder.RecordsFile, folder.PrimingFile, folder.ScrapesFile, folder.SamplesFile} {
			_ = os.Remove(merged.Path(name)) // some were never written
		}
		return nil, err
	}
	return merged, nil
}

func (s *Set) manifest() folder.Manifest {
	m := s.runs[0].Manifest
	m.Shard, m.Warnings, m.Ending, m.Settings.Endpoints = nil, nil, new(folder.Ending), nil
	m.CommandLine = slices.DeleteFunc(slices.Clone(m.CommandLine), func(word string) bool { return strings.HasPrefix(word, "--shard=") })
	var causes []string
	for _, run := range s.runs {
		m.Merged = append(m.Merged, *run.Shard)
		m.Simulated = m.Simulated || run.Simulated
		for _, url := range run.Settings.Endpoints {
			if !slices.Contains(m.Settings.Endpoints, url) {
				m.Settings.Endpoints = append(m.Settings.Endpoints, url)
			}
		}
		name := fmt.Sprintf("shard %d", run.Shard.Index)
		for _, warning := range run.Warnings {
			m.Warnings = append(m.Warnings, folder.Warning{Code: warning.Code, Message: "In " + name + ": " + warning.Message})
		}
		ending := cmp.Or(run.Ending, &folder.Ending{Unix: *run.RunStartUnix, Interrupted: true, Cause: "it was killed"})
		m.Ending.Unix, m.Ending.Interrupted = max(m.Ending.Unix, ending.Unix), m.Ending.Interrupted || ending.Interrupted
		if late := ending.SimLatenessP99S; late != nil && (m.Ending.SimLatenessP99S == nil || *late > *m.Ending.SimLatenessP99S) {
			m.Ending.SimLatenessP99S = late
		}
		if ending.Cause != "" {
			causes = append(causes, name+": "+ending.Cause)
		}
	}
	m.Ending.Cause = strings.Join(causes, "; ")
	if len(s.Problems) > 0 {
		m.Warnings = append(m.Warnings, folder.Warning{
			Code:    verdict.ShardsIncomplete,
			Message: "These shards were merged by force, and are not one whole run: " + strings.Join(s.Problems, "; ") + ".",
		})
	}
	return m
}

// concatenate joins one file of several runs as it is, so that a line which
// cannot be read is still counted. Only the records must be there.
func concatenate(ctx context.Context, merged *folder.Run, name string, runs []*folder.Run) error {
	var paths []string
	for _, run := range runs {
		if _, err := os.Stat(run.Path(name)); name == folder.RecordsFile || !errors.Is(err, fs.ErrNotExist) {
			paths = append(paths, run.Path(name))
		}
	}
	if len(paths) == 0 {
		return nil
	}
	return archive.Create(ctx, merged.Path(name), func(w io.Writer) error {
		for _, path := range paths {
			if err := copyLines(w, path); err != nil {
				return err
			}
		}
		return nil
	})
}

// copyLines ends a torn last line, which would otherwise take the next file's first with it.
func copyLines(w io.Writer, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("reading a shard: %v", err) //nolint:errorlint // archive.Create would drop the path of a wrapped error
	}
	defer file.Close()
	for lines := bufio.NewReaderSize(file, 256<<10); ; {
		line, readErr := lines.ReadBytes('\n')
		if readErr == io.EOF && len(line) > 0 {
			line = append(line, '\n')
		}
		if _, err := w.Write(line); err != nil || readErr == io.EOF {
			return err
		} else if readErr != nil {
			return readErr
		}
	}
}
