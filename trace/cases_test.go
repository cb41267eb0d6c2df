package trace

import (
	"encoding/json"
	"maps"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/testing/testenv"
)

// TestHardLogs holds logs that other tools have misread to figures that were worked out apart from this package.
func TestHardLogs(t *testing.T) {
	var truth map[string]map[string]any
	if err := json.Unmarshal([]byte(contentOf(t, testenv.Shared(t, "cases/truth.json"))), &truth); err != nil || len(truth) == 0 {
		t.Fatalf("no figures: %v", err)
	}
	// Those are requests to send through the recorder.
	maps.DeleteFunc(truth, func(name string, _ map[string]any) bool { return strings.HasSuffix(name, ".wire.jsonl") })
	for name, figures := range truth {
		t.Run(name, func(t *testing.T) {
			delete(figures, "accept") // a remark
			requireFigures(t, mustOpen(t, testenv.Shared(t, "cases/"+name), Options{}), figures, 0.0005)
		})
	}
}
