// Package shard merges the folders of a run that was spread over several
// processes, which never talk to each other.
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
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/warning"
	"github.com/turnload/turnload/internal/stats"
)

// Merge writes the shards' records, samples and manifest as one run folder,
// which is yet to be reported on. The files appear together at the end, so that
// the folder can be used again after an error or a kill.
func (s *Set) Merge(ctx context.Context, dir string) (merged *folder.Run, err error) {
	records, err := folder.Claim(dir)
	if err != nil {
		return nil, err
	}
	defer records.Close()
	staging := filepath.Join(dir, ".merging")
	defer os.RemoveAll(staging)
	if err := errors.Join(os.RemoveAll(staging), os.Mkdir(staging, 0o777)); err != nil {
		return nil, err
	}
	merged = &folder.Run{Dir: staging, Manifest: s.manifest()}
	// Shards that scraped at all scraped the same workers, whose counters must count once.
	scraper := slices.IndexFunc(s.runs, func(run *folder.Run) bool { return len(run.Scrape) > 0 && !run.BuiltIn() })
	var scrapers []*folder.Run
	merged.Scrape = nil
	if scraper >= 0 {
		scrapers, merged.Scrape = s.runs[scraper:scraper+1], s.runs[scraper].Scrape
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
		_ = os.Remove(records.Name()) // an empty one is in no one's way
		return nil, err
	}
	for _, name := range []string{folder.SamplesFile, folder.PrimingFile, folder.ScrapesFile, folder.RecordsFile, folder.ManifestFile} {
		if err := os.Rename(merged.Path(name), filepath.Join(dir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	merged.Dir = dir
	return merged, nil
}

func (s *Set) manifest() folder.Manifest {
	m := s.runs[0].Manifest
	m.Shard, m.Warnings, m.Ending = nil, s.warnings(), s.ending()
	m.Unset("shard")
	// Not the set-up's own, which by now has the addresses of the shard's simulator.
	m.CommandLine = slices.DeleteFunc(slices.Clone(m.CommandLine), func(word string) bool { return strings.HasPrefix(word, "--shard=") })
	m.Endpoints = nil
	for _, run := range s.runs {
		m.Merged = append(m.Merged, *run.Shard)
		m.Simulated, m.ServerBasis = m.Simulated || run.Simulated, cmp.Or(m.ServerBasis, run.ServerBasis)
		for _, url := range run.Endpoints {
			if !slices.Contains(m.Endpoints, url) {
				m.Endpoints = append(m.Endpoints, url)
			}
		}
	}
	if len(s.Problems) > 0 {
		m.Warnings = append(m.Warnings, folder.Warning{
			Code:    warning.ShardsIncomplete,
			Message: "These shards were merged by force, and the figures are not those of the planned load: " + strings.Join(s.Problems, "; ") + ".",
		})
	}
	return m
}

// warnings passes on each kind of the shards' own warnings once, in the words of the first.
func (s *Set) warnings() (warnings []folder.Warning) {
	shards := make(map[string][]string) // by code
	for _, run := range s.runs {
		for _, warning := range run.Warnings {
			if shards[warning.Code] == nil {
				warnings = append(warnings, warning)
			}
			shards[warning.Code] = append(shards[warning.Code], strconv.Itoa(run.Shard.Index))
		}
	}
	for i, warning := range warnings {
		indexes := shards[warning.Code]
		warnings[i].Message = "In shard " + indexes[0] + ": " + warning.Message
		if len(indexes) > 1 {
			warnings[i].Message += " Other shards with this warning: " + list(indexes[1:]) + "."
		}
	}
	return warnings
}

// ending is that of the last shard to end. If one was killed there is none, and
// the report takes the last sign of life, as for any killed run.
func (s *Set) ending() *folder.Ending {
	var last folder.Ending
	for _, run := range s.runs {
		ending := run.Ending
		if ending == nil {
			return nil
		}
		last.Unix, last.Interrupted = max(last.Unix, ending.Unix), last.Interrupted || ending.Interrupted
		last.PlannedTurns += ending.PlannedTurns
		if growth := ending.PlannedGrowth; growth != nil {
			last.PlannedGrowth = new(stats.Or(last.PlannedGrowth, 0) + *growth)
		}
		if late := ending.SimLatenessP99S; late != nil && (last.SimLatenessP99S == nil || *late > *last.SimLatenessP99S) {
			last.SimLatenessP99S = late
		}
		if ending.Cause != "" && (last.Cause == "" || ending.Broken() && !last.Broken()) {
			last.Stop, last.OverErrorRate, last.Cause = ending.Stop, ending.OverErrorRate, fmt.Sprintf("shard %d: %s", run.Shard.Index, ending.Cause)
		}
	}
	return &last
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
	return files.Create(ctx, merged.Path(name), func(w io.Writer) error {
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
		return fmt.Errorf("reading a shard: %v", err) //nolint:errorlint // files.Create would drop the path of a wrapped error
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
