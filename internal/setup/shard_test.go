package setup

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// array is the environment of one job of a Slurm array, before any srun.
func array(id, first, last, step, count int) string {
	return fmt.Sprintf("SLURM_PROCID=0 SLURM_ARRAY_TASK_ID=%d SLURM_ARRAY_TASK_MIN=%d SLURM_ARRAY_TASK_MAX=%d SLURM_ARRAY_TASK_STEP=%d SLURM_ARRAY_TASK_COUNT=%d",
		id, first, last, step, count)
}

func TestParse(t *testing.T) {
	for _, c := range []struct{ name, text, env, want string }{
		{"first", "0/3", "", "=0/3"},
		{"last", " 2/3\r", "", "=2/3"},
		{"only", "0/1", "", "=0/1"},
		{"given, under a scheduler", "1/2", "SLURM_PROCID=5 SLURM_NTASKS=8", "=1/2"},
		{"counted from 1", "3/3", "", "count from 0 to 2"},
		{"negative", "-1/3", "", "no shard -1 of 3"},
		{"no shards", "0/0", "", "from 1 to"},
		{"too many", "0/100001", "", "from 1 to"},
		{"no count", "1", "", "not I/N"},
		{"unset index", "/3", "", "not I/N"},
		{"unset count", "auto/", "JOB_COMPLETION_INDEX=0", "not I/N"},
		{"three parts", "0/1/2", "", "not I/N"},
		{"fraction", "0.5/2", "", "not I/N"},

		{"srun", "auto", "SLURM_PROCID=2 SLURM_NTASKS=3 SLURM_STEP_NUM_TASKS=3", "=2/3"},
		{"srun on part of the job", "AUTO", "SLURM_PROCID=1 SLURM_NTASKS=8 SLURM_STEP_NUM_TASKS=2", "=1/2"},
		{"no step size", "auto", "SLURM_PROCID=1 SLURM_NTASKS=4", "=1/4"},
		{"a batch script", "auto", "SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_NTASKS=4", "with srun"},
		{"a batch script of one task", "auto", "SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_NTASKS=1", "=0/1"},
		{"srun in that script", "auto", "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_PROCID=3 SLURM_NTASKS=4", "=3/4"},
		{"srun and its count", "auto/3", "SLURM_PROCID=2 SLURM_STEP_NUM_TASKS=3", "=2/3"},
		{"srun and another count", "auto/4", "SLURM_PROCID=2 SLURM_STEP_NUM_TASKS=3", "the 3 tasks that Slurm started"},
		{"--array=0-31", "auto", array(31, 0, 31, 1, 32), "=31/32"},
		{"--array=1-4", "auto", array(1, 1, 4, 1, 4), "=0/4"},
		{"--array=1-7:2", "auto", array(5, 1, 7, 2, 4), "=2/4"},
		{"--array=1,3,5", "auto", array(3, 1, 5, 1, 3), "as a range"},
		{"array without srun", "auto", array(1, 0, 2, 1, 3) + " SLURM_NTASKS=4", "=1/3"},
		{"array with srun", "auto", array(1, 0, 2, 1, 3) + " SLURM_PROCID=3 SLURM_STEP_NUM_TASKS=4", "=7/12"},

		{"Indexed Job", "auto/3", "JOB_COMPLETION_INDEX=2", "=2/3"},
		{"Indexed Job without a count", "auto", "JOB_COMPLETION_INDEX=0", "auto/N"},
		{"more completions than shards", "auto/3", "JOB_COMPLETION_INDEX=3", "no shard 3 of 3"},
		{"index not expanded", "auto/3", "JOB_COMPLETION_INDEX=$(INDEX)", `JOB_COMPLETION_INDEX is "$(INDEX)"`},
		{"no scheduler", "auto/3", "", "none is set"},
	} {
		t.Run(c.name, func(t *testing.T) {
			env := make(map[string]string)
			for pair := range strings.FieldsSeq(c.env) {
				name, value, _ := strings.Cut(pair, "=")
				env[name] = value
			}
			s, err := parseShard(c.text, func(name string) string { return env[name] })
			checkParsed(t, fmt.Sprintf("%d/%d", s.Index, s.Count), err, c.want)
		})
	}
}

func TestParseStart(t *testing.T) {
	now := time.Date(2030, 1, 2, 15, 0, 0, 0, time.UTC)
	for _, c := range []struct{ text, want string }{
		{"1893596460", "=1m0s"},
		{"1893596460.25\n", "=1m0.25s"},
		{"1893596390", "=-10s"},
		{"2030-01-02T15:01:00Z", "=1m0s"},
		{"2030-01-02t15:01:00.5z", "=1m0.5s"},
		{"2030-01-02 16:01:00+01:00", "=1m0s"},
		{"2030-01-02T10:01:00-0500", "=1m0s"},
		{"2030-01-02T15:01:00", "with a zone"},
		{"15:01", "with a zone"},
		{"NaN", "with a zone"},
		{"$(START_AT)", "with a zone"},
		{"1893596460000", "in seconds"},
		{"Inf", "more than a week"},
		{"2030-01-02T15:01:00+02:00", "too late"},
		{"60", "a minute from now is 1893596460"},
		{"-Inf", "too late"},
	} {
		t.Run(c.text, func(t *testing.T) {
			start, err := parseStart(c.text, now)
			checkParsed(t, start.Sub(now).String(), err, c.want)
		})
	}
}

// checkParsed wants a value, written after "=", or else a part of an error.
func checkParsed(t *testing.T, got string, err error, want string) {
	t.Helper()
	if value, ok := strings.CutPrefix(want, "="); ok {
		if err != nil || got != value {
			t.Errorf("got %s and error %v, want %s", got, err, value)
		}
	} else if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %s and error %v, want an error with %q", got, err, want)
	}
}
