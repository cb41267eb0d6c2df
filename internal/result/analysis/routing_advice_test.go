package analysis_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/testing/testrun"
)

// sessionsOn returns 24 sessions of 6 turns, with the worker and the hit that place gives each turn.
func sessionsOn(place func(session, turn int) (worker int, hits bool)) (turns []turn) {
	for session := range 24 {
		for i := range 6 {
			worker, hits := place(session, i)
			next := turn{Session: session, Turn: i, At: float64(10*session + i), Worker: fmt.Sprint("http://w", worker), Input: 1600 * (i + 1), Expected: 1600 * i}
			if hits {
				next.Cached = next.Expected
			}
			turns = append(turns, next)
		}
	}
	return turns
}

func TestRoutingAdviceSaysWhatIsKnown(t *testing.T) {
	moving := sessionsOn(func(session, turn int) (int, bool) { return (session + turn) % 6, false })
	staying := func(hits func(worker int) bool) []turn {
		return sessionsOn(func(session, _ int) (int, bool) { return session % 3, hits(session % 3) })
	}
	oneFull := staying(func(worker int) bool { return worker > 0 })
	for name, c := range map[string]struct {
		turns  []turn
		edit   func(*folder.Manifest)
		logged string
		says   []string
	}{
		"an unknown router": {turns: moving, says: []string{
			"a router whose policy the run cannot see, 100.0% of later turns left their session's worker, no better than a random choice among 6",
			"--virtual --compare-policies --workers 6", "the policy that models your router",
		}},
		"Dynamo":           {turns: moving, edit: func(m *folder.Manifest) { m.Dialect = "dynamo" }, says: []string{"--policy dynamo if"}},
		"a proxy's log":    {turns: moving, logged: "load_only", says: []string{"Under --policy load_only (the worker with the fewest requests)", "and --policy load_only."}},
		"a foreign policy": {turns: moving, logged: "mine", says: []string{"cannot see"}},
		"the run's proxy": {
			turns: moving, says: []string{"Under --policy linear (", "'turnload fit', and --policy linear."},
			edit: func(m *folder.Manifest) {
				m.Cluster = new(cluster.DefaultConfig())
				m.Cluster.Simulator, m.Cluster.Routing.Policy = nil, "linear"
			},
		},
		"one full worker": {
			turns: oneFull, edit: func(m *folder.Manifest) { m.Endpoints = []string{"http://w0", "http://w1", "http://w2"} },
			says: []string{"several --endpoint", "lost 100% of its expected hits while 2 of the 3 lost under 5%", "--policy sticky"},
		},
		"all as full": {turns: staying(func(int) bool { return false })},
	} {
		run := testrun.New(t, 300, testrun.Records(c.turns...))
		if c.edit != nil {
			c.edit(&run.Manifest)
		}
		if c.logged != "" {
			testrun.Write(t, run.Path(folder.BreakdownFile), slices.Values([]schema.BreakdownRow{{RequestID: c.turns[0].ID(), Policy: c.logged}}))
		}
		findings := strings.Join(analyze(t, run, analysis.Inputs{}).Findings, "\n")
		if strings.Contains(findings, "--compare-policies") != (c.says != nil) || slices.ContainsFunc(c.says, func(part string) bool { return !strings.Contains(findings, part) }) {
			t.Errorf("%s: want %q in:\n%s", name, c.says, findings)
		}
	}
}
