package shard

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/metrics"
)

const origin = 1.9e9

// writeShards writes three whole shards of a ten-second run, each as edit leaves
// it, and returns the folder that holds them.
func writeShards(t *testing.T, edit func(index int, run *folder.Run)) string {
	parent := t.TempDir()
	for i := range 3 {
		run := &folder.Run{Dir: filepath.Join(parent, strconv.Itoa(i)), Manifest: folder.Manifest{
			FormatVersion: folder.FormatVersion, Setup: setup.New(setup.SRR), Ending: &folder.Ending{Unix: origin + 10},
		}}
		run.Salt, run.SteadyS, run.Shard, run.Cluster = "salt", 10, &setup.Shard{Index: i, Count: 3}, nil
		run.Start(time.Unix(origin, 0))
		testenv.Must(folder.Claim(run.Dir)).Close()
		edit(i, run)
		if err := run.Save(); err != nil {
			t.Fatal(err)
		}
	}
	return parent
}

func mergeIn(t *testing.T, parent string) *folder.Run {
	return testenv.Must(testenv.Must(Gather([]string{parent})).Merge(t.Context(), filepath.Join(parent, "merged")))
}

func TestGatherNamesTheOddShard(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*folder.Run)
		want []string
	}{
		"another address":   {func(r *folder.Run) { r.Endpoints = []string{"http://127.0.0.2"} }, nil},
		"done early":        {func(r *folder.Run) { r.Ending.Unix -= 5 }, nil},
		"stopped with them": {func(r *folder.Run) { r.Ending.Unix, r.Ending.Interrupted = origin+9.5, true }, nil},
		"stopped alone":     {func(r *folder.Run) { r.Ending.Unix, r.Ending.Interrupted = origin+4, true }, []string{"0 stopped 6.00 s before"}},
		"killed":            {func(r *folder.Run) { r.Ending = nil }, []string{"0 was killed"}},
		"never started":     {func(r *folder.Run) { r.Bounds = folder.Bounds{} }, []string{"0 never started", "shard 0/3 is missing"}},
		"seed and rate":     {func(r *folder.Run) { r.Seed, r.Rate = 7, 2 }, []string{"0 is foreign: it differs from 1 in --rate, --seed"}},
		"start":             {func(r *folder.Run) { r.Start(time.Unix(origin+60, 0)) }, []string{"0 is foreign: it differs from 1 in its start"}},
		"trace":             {func(r *folder.Run) { r.Trace.Digest = "other" }, []string{"0 is foreign: it differs from 1 in the trace"}},
		"shrink":            {func(r *folder.Run) { r.Trace.Transform.Shrink = 4 }, []string{"0 is foreign: it differs from 1 in --shrink"}},
		"targets":           {func(r *folder.Run) { r.Targets.FailOn = []string{"not_steady"} }, []string{"0 is foreign: it differs from 1 in --fail-on"}},
		"count":             {func(r *folder.Run) { r.Shard.Count = 4 }, []string{"0 is foreign: it differs from 1 in the share of the shards", "shard 0/3 is missing"}},
		"index":             {func(r *folder.Run) { r.Shard.Index = 2 }, []string{"shard 2/3 is doubled: 2 repeats 0", "shard 0/3 is missing"}},
	} {
		t.Run(name, func(t *testing.T) {
			parent := writeShards(t, func(i int, run *folder.Run) {
				if i == 0 {
					c.edit(run)
				}
			})
			got := testenv.Must(Gather([]string{parent})).Problems
			if !slices.EqualFunc(got, c.want, func(problem, want string) bool {
				return strings.HasPrefix(strings.ReplaceAll(problem, parent+"/", ""), want)
			}) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestMergeSamples(t *testing.T) {
	sample := func(at float64, arrived, live int, late ...float64) metrics.Sample {
		return metrics.Sample{
			Unix: origin + at, Window: metrics.Steady, SessionsArrived: arrived, LiveSessions: live, InFlight: live,
			SteadySessionS: float64(arrived), Beats: 100, LateBeatsS: late,
		}
	}
	shards := [][]metrics.Sample{
		{sample(0, 1, 1), sample(1, 2, 2, 0.9), sample(2, 3, 3), sample(3, 4, 4), sample(3.5, 4, 0)},
		{sample(0, 10, 10, 0.1, 0.2), sample(2.2, 20, 20, 0.3), sample(2.5, 20, 0)}, // starved, and missed a second
		{sample(0, 100, 100), sample(1, 200, 200)},                                  // killed
	}
	merged := mergeIn(t, writeShards(t, func(i int, run *folder.Run) {
		var lines string
		for _, s := range shards[i] {
			lines += string(testenv.Must(json.Marshal(s))) + "\n"
		}
		testenv.WriteFile(t, run.Path(folder.SamplesFile), lines)
		if i == 2 {
			run.Ending = nil
		}
	}))

	got, _, err := merged.Samples()
	want := []metrics.Sample{sample(0, 111, 111, 0.1, 0.2), sample(1, 212, 212), sample(2.2, 223, 23, 0.3), sample(3, 224, 4), sample(3.5, 224, 0)}
	want[1].Beats, want[4].Beats = 0, 0
	if got, want := testenv.Must(json.Marshal(got)), testenv.Must(json.Marshal(want)); err != nil || !slices.Equal(got, want) {
		t.Errorf("error %v, and\n got %s\nwant %s", err, got, want)
	}
}

func TestMergeKeepsLinesApartAndCountsScrapesOnce(t *testing.T) {
	merged := mergeIn(t, writeShards(t, func(i int, run *folder.Run) {
		testenv.WriteFile(t, run.Path(folder.RecordsFile), []string{"a\ntorn", "", "c\n"}[i])
		if i > 0 {
			run.Scrape = []string{"http://127.0.0.1/metrics"}
			testenv.WriteFile(t, run.Path(folder.ScrapesFile), "scraped by "+strconv.Itoa(i)+"\n")
		}
	}))
	for name, want := range map[string]string{folder.RecordsFile: "a\ntorn\nc\n", folder.ScrapesFile: "scraped by 1\n"} {
		if got := string(testenv.Must(os.ReadFile(merged.Path(name)))); got != want {
			t.Errorf("%s holds %q, want %q", name, got, want)
		}
	}
}

func TestInterruptedMergeLeavesTheFolderFree(t *testing.T) {
	parent := writeShards(t, func(_ int, run *folder.Run) { testenv.WriteFile(t, run.Path(folder.RecordsFile), "a\n") })
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	out := t.TempDir()
	if _, err := testenv.Must(Gather([]string{parent})).Merge(ctx, out); err == nil {
		t.Error("no error")
	}
	if left := testenv.Must(os.ReadDir(out)); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}

func TestMergeTakesOverFromOneThatWasKilled(t *testing.T) {
	parent := writeShards(t, func(_ int, run *folder.Run) { testenv.WriteFile(t, run.Path(folder.RecordsFile), "a\n") })
	out := filepath.Join(parent, "merged")
	testenv.Must(folder.Claim(out)).Close()
	testenv.Must(folder.Claim(filepath.Join(out, ".merging"))).Close()
	testenv.WriteFile(t, filepath.Join(out, ".merging", folder.ScrapesFile), "stale\n")
	merged := mergeIn(t, parent)
	if _, err := os.Stat(merged.Path(folder.ScrapesFile)); err == nil || string(testenv.Must(os.ReadFile(merged.Path(folder.RecordsFile)))) != "a\na\na\n" {
		t.Errorf("the folder holds %v", testenv.Must(os.ReadDir(out)))
	}
}

func TestAMergedRunRepeatsWhatWasGivenAndNotWhatAShardStarted(t *testing.T) {
	merged := mergeIn(t, writeShards(t, func(i int, run *folder.Run) {
		run.CommandLine = []string{"turnload", "srr", "--scrape=http://a.test/metrics", "--shard=" + strconv.Itoa(i) + "/3"}
		run.Scrape = []string{"http://a.test/metrics", "http://127.0.0.1:40971/metrics"}
		run.Give("scrape", "shard")
	}))
	if got := strings.Join(merged.CommandLine, " "); got != "turnload srr --scrape=http://a.test/metrics" {
		t.Errorf("the command line is %s", got)
	}
}
