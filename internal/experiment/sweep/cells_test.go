package sweep

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/turnload/turnload/internal/testing/testenv"
)

func TestCellsShareATraceThatTheyPlayAlike(t *testing.T) {
	path := filepath.Join(t.TempDir(), "plan.yaml")
	err := os.WriteFile(path, []byte(`defaults: {rate: 1}
cells: [{name: a}, {name: b, workers: 2}, {name: c, max-turns: 2}, {name: d, isl: 9, osl: 9}, {name: e, isl: 8, osl: 9}, {name: f, to: 1m}]`), 0o666)
	if err != nil {
		t.Fatal(err)
	}
	setups := testenv.Must(LoadCells(t.Context(), path, testenv.Must(ReadPlan(path)).Cells, "", os.Getenv))
	for i := 1; i < len(setups); i++ {
		for j, earlier := range setups[:i] {
			if shared := setups[i].Spec.Workload == earlier.Spec.Workload; shared != (i == 1 && j == 0) {
				t.Errorf("%s and %s share a trace: %v", earlier.Name, setups[i].Name, shared)
			}
		}
	}
}
