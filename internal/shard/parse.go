// Package shard spreads one run over several processes that never talk to each
// other: it tells each its part and its start, and merges their folders.
package shard

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/turnload/turnload/internal/folder"
)

const (
	maxShards = 100_000
	// farthestStart catches a time in milliseconds, or of the wrong year.
	farthestStart = 7 * 24 * time.Hour
)

// Parse reads "I/N", or "auto" or "auto/N" with the scheduler's variables that getenv gives.
func Parse(text string, getenv func(string) string) (folder.Shard, error) {
	indexText, countText, hasCount := strings.Cut(strings.ToLower(strings.TrimSpace(text)), "/")
	var s folder.Shard
	var err, countErr error
	if indexText == "auto" {
		if s, err = fromScheduler(getenv); err != nil {
			return s, err
		}
		if s.Count == 0 && !hasCount {
			return s, errors.New("a Kubernetes pod is told its index but not the Job's completions; give those as auto/N")
		}
	} else if s.Index, err = strconv.Atoi(indexText); !hasCount {
		err = strconv.ErrSyntax
	}
	if hasCount {
		s.Count, countErr = strconv.Atoi(countText)
	}
	switch {
	case err != nil || countErr != nil:
		return s, fmt.Errorf("%q is not I/N, auto or auto/N", text)
	case s.Count < 1 || s.Count > maxShards:
		return s, fmt.Errorf("the number of shards must be from 1 to %d, not %d", maxShards, s.Count)
	case s.Index < 0 || s.Index >= s.Count:
		return s, fmt.Errorf("there is no shard %d of %d: they count from 0 to %d", s.Index, s.Count, s.Count-1)
	}
	return s, nil
}

// fromScheduler leaves Count at 0 if the scheduler does not tell it.
func fromScheduler(getenv func(string) string) (s folder.Shard, err error) {
	number := func(name string, fallback int) int {
		if getenv(name) == "" {
			return fallback
		}
		n, parseErr := strconv.Atoi(getenv(name))
		if parseErr != nil || n < 0 || n > math.MaxInt32 {
			err = fmt.Errorf("%s is %q, not a count", name, getenv(name))
		}
		return n
	}
	if getenv("SLURM_PROCID") == "" && getenv("SLURM_ARRAY_TASK_ID") == "" {
		if getenv("JOB_COMPLETION_INDEX") == "" {
			return s, errors.New("auto needs Slurm's SLURM_PROCID or SLURM_ARRAY_TASK_ID, or JOB_COMPLETION_INDEX of a Kubernetes Indexed Job; none is set")
		}
		s.Index = number("JOB_COMPLETION_INDEX", 0)
		return s, err
	}
	// Each job of an array may run several tasks.
	first, step := number("SLURM_ARRAY_TASK_MIN", 0), max(1, number("SLURM_ARRAY_TASK_STEP", 1))
	job, jobs := (number("SLURM_ARRAY_TASK_ID", first)-first)/step, number("SLURM_ARRAY_TASK_COUNT", 1)
	tasks := number("SLURM_STEP_NUM_TASKS", number("SLURM_NTASKS", 1))
	s = folder.Shard{Index: job*tasks + number("SLURM_PROCID", 0), Count: jobs * tasks}
	return s, err
}

// ParseStart reads a time, near now, as Unix seconds or RFC 3339.
func ParseStart(text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	// date --rfc-3339 writes a space for the T.
	start, err := time.Parse(time.RFC3339, strings.ToUpper(strings.Replace(text, " ", "T", 1)))
	if seconds, numberErr := strconv.ParseFloat(text, 64); numberErr == nil && !math.IsNaN(seconds) {
		start, err = time.UnixMicro(int64(math.Round(min(max(seconds, 0), 1e11)*1e6))), nil
	}
	if err != nil {
		return start, fmt.Errorf("%q is neither Unix seconds nor RFC 3339 with a zone, such as 2030-01-02T15:04:05Z", text)
	}
	if start.Sub(now).Abs() > farthestStart {
		return start, fmt.Errorf("%s is more than a week from now; Unix times are in seconds", text)
	}
	return start, nil
}
