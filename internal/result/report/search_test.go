package report

import (
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/result/capacity"
	"github.com/turnload/turnload/internal/result/summary"
)

func TestASearchOwnsUpToALightTrial(t *testing.T) {
	for carried, want := range map[float64]bool{1.7: true, 1.95: false, 2.4: false} {
		search := &capacity.Search{PassRate: new(2.0), FailRate: new(2.2), Trials: []capacity.Trial{
			{Rate: 2.2, Load: capacity.Load{CarriedRate: new(1.0)}, Verdict: capacity.Fail, Summary: &summary.Summary{}},
			{Rate: 2, Load: capacity.Load{CarriedRate: &carried}, Verdict: capacity.Pass, Summary: &summary.Summary{}},
		}}
		var terminal, page strings.Builder
		if PrintSearch(&terminal, search) != nil || SearchPage(&page, search) != nil {
			t.Fatal("the search cannot be shown")
		}
		for _, text := range []string{strings.Join(strings.Fields(terminal.String()), " "), page.String()} {
			if !strings.Contains(text, "holds 2 sessions/s, and does not hold 2.2.") ||
				strings.Contains(text, "plan on that") != want || strings.Contains(text, "as 1.7 sessions/s") != want {
				t.Errorf("a pass at 2 sessions/s that carried %v gives:\n%s", carried, terminal.String())
			}
		}
	}
}
