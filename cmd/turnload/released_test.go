package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/testing/testenv"
)

// The folder of every released format must give the figures that it gave then.
// Later releases may add keys, and word their sentences anew.
func TestReleasedRunFoldersOpenWhole(t *testing.T) {
	for version := 1; version <= folder.FormatVersion; version++ {
		released, dir := filepath.Join("..", "..", "testdata", "runs", fmt.Sprint("v", version)), t.TempDir()
		if err := os.CopyFS(dir, os.DirFS(released)); err != nil {
			t.Fatal(err)
		}
		results := []string{folder.SummaryFile, folder.AnalysisFile}
		for _, name := range results {
			if err := os.Remove(filepath.Join(dir, name)); err != nil {
				t.Fatal(err)
			}
		}
		if status := execute(t.Context(), []string{"report", dir}, io.Discard, t.Output()); status != 0 {
			t.Fatalf("report exits with %d", status)
		}
		for _, name := range results {
			holdsAllOf(t, name, readJSON(t, filepath.Join(dir, name)), readJSON(t, filepath.Join(released, name)))
		}
		if page := testenv.Must(os.ReadFile(filepath.Join(dir, folder.ReportFile))); version == 1 && !strings.Contains(string(page), "=true --policy=unified --shadow-block-size=512") {
			t.Error("the page's command line does not repeat the routing")
		}
	}
}

func TestReleasedFlagsAreStillThere(t *testing.T) {
	list, err := os.ReadFile("../../testdata/flags-v1.txt")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(list)) {
		name, flags, _ := strings.Cut(line, ":")
		command, rest, err := newRootCommand().Find(strings.Fields(name))
		if err != nil || len(rest) > 0 {
			t.Fatalf("%s is gone: %v", name, err)
		}
		for flag := range strings.FieldsSeq(flags) {
			long, isLong := strings.CutPrefix(flag, "--")
			if isLong && command.Flags().Lookup(long) == nil || !isLong && command.Flags().ShorthandLookup(flag[1:]) == nil {
				t.Errorf("%s has lost %s", name, flag)
			}
		}
	}
}

func TestAReleasedSweepIsTakenUpWithItsRuns(t *testing.T) {
	const released = "../../testdata/sweeps/v1"
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(released)); err != nil {
		t.Fatal(err)
	}
	var stderr strings.Builder
	status := execute(t.Context(), []string{"sweep", "../../testdata/plans/v1.yaml", "--out", dir}, io.Discard, &stderr)
	if status != 0 || !strings.Contains(stderr.String(), "2 runs, of which 2 are done and kept") || !strings.Contains(stderr.String(), "began with cold starts") {
		t.Fatalf("sweep exits with %d:\n%s", status, &stderr)
	}
	hasKeysOf(t, "sweep.json", readJSON(t, filepath.Join(dir, "sweep.json")), readJSON(t, filepath.Join(released, "sweep.json")))
}

func TestASweepDoesNotGoOnUnderAnotherDefaultPolicy(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("../../testdata/sweeps/v1-cells")); err != nil {
		t.Fatal(err)
	}
	for policy, want := range map[string]string{"": "add 'policy: unified' to the plan", ", policy: unified": "of which 1 are done and kept"} {
		plan := testenv.Lines(t, "repeats: 2", "cells: [{name: a, virtual: true, isl: 100, osl: 2, rate: 3, duration: 3s, warmup: 0s, workers: 1"+policy+"}]")
		var stderr strings.Builder
		status := execute(t.Context(), []string{"sweep", plan, "--check", "--out", dir}, io.Discard, &stderr)
		if (status == 0) != (policy != "") || !strings.Contains(stderr.String(), want) {
			t.Errorf("with %q, sweep exits with %d:\n%s", policy, status, &stderr)
		}
	}
}

func TestASearchKeepsItsReleasedKeys(t *testing.T) {
	dir := t.TempDir()
	args := strings.Fields("search --virtual --isl 100 --osl 2 --slo-ttft 1s --duration 20s --min-rate 2 --max-rate 4 --out")
	if status := execute(t.Context(), append(args, dir), io.Discard, t.Output()); status != 0 {
		t.Fatalf("search exits with %d", status)
	}
	hasKeysOf(t, "search.json", readJSON(t, filepath.Join(dir, "search.json")), readJSON(t, "../../testdata/searches/v1/search.json"))
}

func TestAStoredSearchAndSweepAreRebuiltWhole(t *testing.T) {
	for stored, result := range map[string]string{"searches/v1-trials": "search.json", "sweeps/v1-cells": "sweep.json"} {
		stored, dir := filepath.Join("../../testdata", stored), filepath.Join(t.TempDir(), filepath.Base(stored))
		if err := errors.Join(os.CopyFS(dir, os.DirFS(stored)), os.Remove(filepath.Join(dir, result))); err != nil {
			t.Fatal(err)
		}
		if status := execute(t.Context(), []string{"report", dir}, io.Discard, t.Output()); status != 0 {
			t.Fatalf("report exits with %d", status)
		}
		// The stored result names its folders from their parent.
		text := strings.ReplaceAll(string(testenv.Must(os.ReadFile(filepath.Join(dir, result)))), filepath.Dir(dir)+"/", "")
		holdsAllOf(t, result, readJSON(t, testenv.WriteFile(t, filepath.Join(dir, "moved.json"), text)), readJSON(t, filepath.Join(stored, result)))
	}
}

// hasKeysOf checks keys and types, but no values. Of a list it checks the entries that both have.
func hasKeysOf(t *testing.T, key string, got, want any) {
	if got != nil && want != nil && reflect.TypeOf(got) != reflect.TypeOf(want) {
		t.Errorf("%s is %v, and was %v", key, got, want)
	}
	gotObject, _ := got.(map[string]any)
	wantObject, _ := want.(map[string]any)
	for name, value := range wantObject {
		if _, ok := gotObject[name]; !ok {
			t.Errorf("%s.%s is gone", key, name)
		}
		hasKeysOf(t, key+"."+name, gotObject[name], value)
	}
	gotList, _ := got.([]any)
	wantList, _ := want.([]any)
	for i := range min(len(gotList), len(wantList)) {
		hasKeysOf(t, fmt.Sprint(key, ".", i), gotList[i], wantList[i])
	}
}

func readJSON(t *testing.T, path string) (value any) {
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &value)
	}
	if err != nil {
		t.Fatal(err)
	}
	return value
}

func holdsAllOf(t *testing.T, key string, got, want any) {
	switch want := want.(type) {
	case map[string]any:
		object, _ := got.(map[string]any)
		for name, value := range want {
			if _, ok := object[name]; !ok {
				t.Errorf("%s.%s is gone", key, name)
			} else if !slices.Contains([]string{"findings", "message", "reason", "notes"}, name) {
				holdsAllOf(t, key+"."+name, object[name], value)
			}
		}
	case []any:
		list, _ := got.([]any)
		if len(list) != len(want) {
			t.Fatalf("%s has %d entries, want %d", key, len(list), len(want))
		}
		for i := range want {
			holdsAllOf(t, fmt.Sprint(key, ".", i), list[i], want[i])
		}
	case float64:
		// Processors differ in the last digit, where they fuse a multiplication and an addition.
		if number, ok := got.(float64); !ok || math.Abs(number-want) > 1e-12*math.Abs(want) {
			t.Errorf("%s is %v, want %v", key, got, want)
		}
	default:
		if got != want {
			t.Errorf("%s is %v, want %v", key, got, want)
		}
	}
}

func TestTheSecretsThatAReleaseKeptInExtraBodyAreNotShown(t *testing.T) {
	const released = "../../testdata/runs/v1"
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(released)); err != nil {
		t.Fatal(err)
	}
	const body = `{"api_key":"SECRET"}`
	manifest := readJSON(t, filepath.Join(dir, folder.ManifestFile)).(map[string]any)
	manifest["command_line"] = append(manifest["command_line"].([]any), "--extra-body="+body)
	manifest["settings"].(map[string]any)["extra_body"] = body
	if err := folder.WriteJSON(filepath.Join(dir, folder.ManifestFile), manifest); err != nil {
		t.Fatal(err)
	}
	var shown strings.Builder
	status := execute(t.Context(), []string{"report", dir}, &shown, &shown) + execute(t.Context(), []string{"compare", dir, "--vs", released}, &shown, &shown)
	page, err := os.ReadFile(filepath.Join(dir, folder.ReportFile))
	if status != 0 || err != nil || !strings.Contains(shown.String(), "--extra-body") || strings.Contains(shown.String()+string(page), "SECRET") {
		t.Errorf("the status is %d (%v), after:\n%s", status, err, &shown)
	}
}
