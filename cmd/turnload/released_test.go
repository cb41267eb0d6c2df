package main

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/turnload/turnload/internal/result/folder"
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
			} else if name != "findings" && name != "message" {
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
