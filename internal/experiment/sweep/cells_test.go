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
	plan := testenv.Must(ReadPlan(path))
	if err := plan.load(t.Context(), "", os.Getenv); err != nil {
		t.Fatal(err)
	}
	for i := 1; i < len(plan.Cells); i++ {
		for j, earlier := range plan.Cells[:i] {
			if shared := plan.Cells[i].spec.Workload == earlier.spec.Workload; shared != (i == 1 && j == 0) {
				t.Errorf("%s and %s share a trace: %v", earlier.Name, plan.Cells[i].Name, shared)
			}
		}
	}
}
