package shard

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/verdict"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/units"
)

// maxListed bounds the shards that a message names.
const maxListed = 20

// A Set is the shards to be merged.
type Set struct {
	// The first run is one of the majority, and lends the merged run its settings.
	runs []*folder.Run
	// Problems says what keeps the shards from being one whole run.
	Problems []string
}

// Gather reads the folders of shards, or folders that hold those. The largest
// group of shards that agree is the run, and others are foreign. Of a shard that
// is there twice it keeps the run's own, and of those the first.
func Gather(dirs []string) (*Set, error) {
	runs, err := open(dirs)
	if err != nil {
		return nil, err
	}
	set := new(Set)
	groups := set.group(runs)
	if len(groups) == 0 {
		return nil, fmt.Errorf("there is no shard to merge: %s", strings.Join(set.Problems, "; "))
	}
	first := groups[0][0]
	seen := make(map[setup.Shard]string)
	for i, group := range groups {
		for _, run := range group {
			earlier, doubled := seen[*run.Shard]
			if i > 0 {
				set.problem("%s is foreign: it differs from %s in %s", run.Dir, first.Dir, strings.Join(differences(&first.Manifest, &run.Manifest), ", "))
			} else if doubled {
				set.problem("shard %d/%d is doubled: %s repeats %s", run.Shard.Index, run.Shard.Count, run.Dir, earlier)
			}
			if !doubled {
				seen[*run.Shard], set.runs = run.Dir, append(set.runs, run)
			}
		}
	}
	set.checkMissing(first.Shard.Count, seen)
	set.checkEndings()
	for _, run := range set.runs {
		if err := set.checkRecords(run); err != nil {
			return nil, err
		}
	}
	return set, nil
}

func (s *Set) problem(format string, args ...any) {
	s.Problems = append(s.Problems, fmt.Sprintf(format, args...))
}

func open(dirs []string) (runs []*folder.Run, err error) {
	for _, dir := range dirs {
		for _, path := range runsIn(dir) {
			run, err := folder.Open(path)
			if err != nil {
				return nil, err
			}
			// An earlier merge may lie beside its shards.
			if len(run.Merged) == 0 {
				runs = append(runs, run)
			}
		}
	}
	if len(runs) == 0 {
		return nil, errors.New("there is no shard to merge, only a run that is merged already")
	}
	return runs, nil
}

// runsIn returns the run folders directly inside a folder or, if it is one itself or holds none, the folder.
func runsIn(dir string) (paths []string) {
	manifests, _ := fs.Glob(os.DirFS(dir), "*/"+folder.ManifestFile) // folder.Open says what is wrong with it
	if len(manifests) == 0 || files.Exists(filepath.Join(dir, folder.ManifestFile)) {
		return []string{dir}
	}
	for _, manifest := range manifests {
		paths = append(paths, filepath.Join(dir, filepath.Dir(manifest)))
	}
	return paths
}

// group puts together the shards that agree, the largest group first.
func (s *Set) group(runs []*folder.Run) (groups [][]*folder.Run) {
	for _, run := range runs {
		switch {
		case run.Shard == nil:
			s.problem("%s is foreign: it is a whole run, made without --shard", run.Dir)
		case run.RunStartUnix == nil:
			s.problem("%s never started its clock", run.Dir)
		default:
			i := slices.IndexFunc(groups, func(group []*folder.Run) bool { return len(differences(&group[0].Manifest, &run.Manifest)) == 0 })
			if i < 0 {
				i, groups = len(groups), append(groups, nil)
			}
			groups[i] = append(groups[i], run)
		}
	}
	for _, group := range groups {
		slices.SortStableFunc(group, func(a, b *folder.Run) int { return cmp.Compare(a.Shard.Index, b.Shard.Index) })
	}
	slices.SortStableFunc(groups, func(a, b []*folder.Run) int { return cmp.Compare(len(b), len(a)) })
	return groups
}

func (s *Set) checkMissing(count int, seen map[setup.Shard]string) {
	var missing []string
	for i := 0; i < count && len(missing) <= maxListed; i++ {
		if seen[setup.Shard{Index: i, Count: count}] == "" {
			missing = append(missing, strconv.Itoa(i))
		}
	}
	if len(missing) == 1 {
		s.problem("shard %s/%d is missing", missing[0], count)
	} else if len(missing) > 1 {
		s.problem("of %d shards, these are missing: %s", count, list(missing))
	}
}

func list(indexes []string) string {
	if len(indexes) > maxListed {
		return strings.Join(indexes[:maxListed], ", ") + " and more"
	}
	return strings.Join(indexes, ", ")
}

// checkEndings finds the shards that left the server a lighter load for the rest of
// the run. Shards that were all stopped at once are a whole run, only a shorter one.
func (s *Set) checkEndings() {
	var last float64
	for _, run := range s.runs {
		if run.Ending != nil {
			last = max(last, run.Ending.Unix)
		}
	}
	for _, run := range s.runs {
		switch ending := run.Ending; {
		case ending == nil:
			s.problem("%s was killed, or is still running", run.Dir)
		case ending.Interrupted && last-ending.Unix > slack:
			s.problem("%s stopped %s before the last shard: %q", run.Dir, units.Seconds(last-ending.Unix), ending.Cause)
		}
	}
}

// checkRecords finds a shard that was copied only in part, by the count in its own summary.
func (s *Set) checkRecords(run *folder.Run) error {
	var lines lineCounter
	if err := copyLines(&lines, run.Path(folder.RecordsFile)); err != nil {
		return err
	}
	var summary verdict.Summary
	if text, err := os.ReadFile(run.Path(folder.SummaryFile)); err == nil {
		_ = json.Unmarshal(text, &summary) // a shard can be merged without one
	}
	sent, skipped := summary.Attempted, summary.Skipped
	if written := sent.Warmup + sent.Steady + sent.Drain + skipped.Warmup + skipped.Steady + skipped.Drain; int(lines) < written {
		s.problem("%s holds %d of the %d records that the shard wrote; copy it again", run.Path(folder.RecordsFile), lines, written)
	}
	return nil
}

type lineCounter int

func (c *lineCounter) Write(text []byte) (int, error) {
	*c += lineCounter(bytes.Count(text, []byte{'\n'}))
	return len(text), nil
}

// slack is how far apart, in seconds, shards may start or be stopped and still count as one run.
const slack = 1

// differences names what two shards of one run would have in common, and these do not.
func differences(a, b *folder.Manifest) (names []string) {
	theirs := b.Traits()
	for i, trait := range a.Traits() {
		if trait != theirs[i] {
			names = append(names, trait.Name)
		}
	}
	if math.Abs(*a.RunStartUnix-*b.RunStartUnix) > slack {
		names = append(names, "its start (--start-at)")
	}
	return names
}
