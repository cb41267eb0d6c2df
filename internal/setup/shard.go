package setup

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

const (
	maxShards = 100_000
	// farthestStart catches a time in milliseconds, or of the wrong year.
	farthestStart = 7 * 24 * time.Hour
	// oldestStart catches a time left over from an earlier run, all of whose
	// sessions would be sent at once.
	oldestStart = time.Hour
	// shardMark stands in --out for the shard's index.
	shardMark = "{shard}"
)

// A Shard plays the arrivals whose number is Index modulo Count.
type Shard struct {
	Index int `json:"index"`
	Count int `json:"count"`
}

// Sharding lets several machines play one schedule.
type Sharding struct {
	ShardText string `json:"shard,omitempty" flag:"shard" arg:"I/N" nonempty:"true" compare:"no" help:"play only the arrivals whose number is I modulo N: I/N, auto (Slurm) or auto/N (Kubernetes); {shard} in --out becomes I"`
	StartText string `json:"-" flag:"start-at" arg:"time" nonempty:"true" repeat:"no" help:"time at which the clock starts, as Unix seconds or RFC 3339; shards without --salt take theirs from it"`
	// StartAt is zero for a run that starts when it is ready.
	StartAt time.Time `json:"-"`
}

func (s *Setup) resolveShard(getenv func(string) string) error {
	if s.ShardText == "" {
		return refuseIf(strings.Contains(s.Out, shardMark), "--out has %s in it, which needs --shard", shardMark)
	}
	shard, err := parseShard(s.ShardText, getenv)
	if err != nil {
		return fmt.Errorf("--shard: %w", err)
	}
	s.Shard, s.Out = &shard, strings.ReplaceAll(s.Out, shardMark, strconv.Itoa(shard.Index))
	return nil
}

func (s *Setup) resolveStart() (err error) {
	if s.StartText == "" {
		return nil
	}
	if s.StartAt, err = parseStart(s.StartText, time.Now()); err != nil {
		return fmt.Errorf("--start-at: %w", err)
	}
	if s.IsGiven("shard") && !s.IsGiven("salt") {
		// The start is the same for all shards and new each run, as a salt must be.
		s.Salt = strconv.FormatInt(s.StartAt.UnixMicro(), 36)
	}
	return nil
}

// parseShard reads "I/N", or "auto" or "auto/N" with the scheduler's variables that getenv gives.
func parseShard(text string, getenv func(string) string) (s Shard, err error) {
	indexText, countText, hasCount := strings.Cut(strings.ToLower(strings.TrimSpace(text)), "/")
	index, indexErr := strconv.Atoi(indexText)
	count, countErr := strconv.Atoi(countText)
	switch auto := indexText == "auto"; {
	case hasCount && countErr != nil, !auto && (indexErr != nil || !hasCount):
		return s, fmt.Errorf("%q is not I/N, auto or auto/N", text)
	case auto:
		if s, err = fromScheduler(getenv); err != nil {
			return s, err
		}
	default:
		s.Index = index
	}
	switch {
	case hasCount && s.Count != 0 && s.Count != count:
		return s, fmt.Errorf("%s does not fit the %d tasks that Slurm started; auto alone takes their number", text, s.Count)
	case hasCount:
		s.Count = count
	case s.Count == 0:
		return s, errors.New("the scheduler tells the index but not the number of shards; give it as auto/N, for Kubernetes the Job's completions")
	}
	switch {
	case s.Count < 1 || s.Count > maxShards:
		return s, fmt.Errorf("the number of shards must be from 1 to %d, not %d", maxShards, s.Count)
	case s.Index < 0 || s.Index >= s.Count:
		return s, fmt.Errorf("there is no shard %d of %d: they count from 0 to %d", s.Index, s.Count, s.Count-1)
	}
	return s, nil
}

// fromScheduler leaves Count at 0 if the scheduler does not tell it.
func fromScheduler(getenv func(string) string) (s Shard, err error) {
	number := func(name string, fallback int) int {
		if getenv(name) == "" {
			return fallback
		}
		n, parseErr := strconv.Atoi(getenv(name))
		if parseErr != nil || n < 0 || n > math.MaxInt32 {
			err = fmt.Errorf("%s is %q, not a count", name, getenv(name))
			return fallback
		}
		return n
	}
	switch {
	case getenv("SLURM_ARRAY_TASK_ID") != "":
		first, step := number("SLURM_ARRAY_TASK_MIN", 0), max(1, number("SLURM_ARRAY_TASK_STEP", 1))
		job, jobs := (number("SLURM_ARRAY_TASK_ID", 0)-first)/step, number("SLURM_ARRAY_TASK_COUNT", 0)
		if last := first + (jobs-1)*step; jobs > 0 && number("SLURM_ARRAY_TASK_MAX", last) != last {
			return s, errors.New("the ids of this Slurm job array are a list; give them as a range, such as --array=0-7 or 1-7:2")
		}
		// Each job may start several tasks with srun. Without srun it is one
		// process, however many SLURM_NTASKS has set aside.
		tasks := number("SLURM_STEP_NUM_TASKS", 1)
		s = Shard{Index: job*tasks + number("SLURM_PROCID", 0), Count: jobs * tasks}
	case getenv("SLURM_PROCID") != "":
		// A batch script has a rank and the job's tasks too, but no step, and is one process.
		if getenv("SLURM_JOB_ID") != "" && getenv("SLURM_STEP_ID") == "" && number("SLURM_NTASKS", 1) > 1 {
			return s, errors.New("this Slurm job has several tasks, and without srun only the first shard would be played; start turnload with srun")
		}
		s = Shard{Index: number("SLURM_PROCID", 0), Count: number("SLURM_STEP_NUM_TASKS", number("SLURM_NTASKS", 0))}
	case getenv("JOB_COMPLETION_INDEX") != "":
		s.Index = number("JOB_COMPLETION_INDEX", 0)
	default:
		err = errors.New("auto needs Slurm's SLURM_PROCID or SLURM_ARRAY_TASK_ID, or JOB_COMPLETION_INDEX of a Kubernetes Indexed Job; none is set")
	}
	return s, err
}

// parseStart reads a time, near now, as Unix seconds or RFC 3339.
func parseStart(text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	// date --rfc-3339 writes a space for the T, and its %z has no colon.
	normal := strings.ToUpper(strings.Replace(text, " ", "T", 1))
	start, err := time.Parse(time.RFC3339, normal)
	if err != nil {
		start, err = time.Parse("2006-01-02T15:04:05Z0700", normal)
	}
	if seconds, numberErr := strconv.ParseFloat(text, 64); numberErr == nil && !math.IsNaN(seconds) {
		start, err = time.UnixMicro(int64(math.Round(min(max(seconds, 0), 1e11)*1e6))), nil
	}
	switch {
	case err != nil:
		return start, fmt.Errorf("%q is neither Unix seconds nor RFC 3339 with a zone, such as 2030-01-02T15:04:05Z", text)
	case start.After(now.Add(farthestStart)):
		return start, fmt.Errorf("%s is more than a week from now; Unix times are in seconds", text)
	case start.Before(now.Add(-oldestStart)):
		return start, fmt.Errorf("%s was more than an hour ago, so it is too late to start; a minute from now is %d", text, now.Unix()+60)
	}
	return start, nil
}
