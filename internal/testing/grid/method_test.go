package grid

import (
	"encoding/json"
	"fmt"
	"math"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/result/summary"
	"github.com/turnload/turnload/internal/testing/testenv"
)

func cellNamed(name string) cell {
	cells := gridCells()
	return cells[slices.IndexFunc(cells, func(c cell) bool { return c.name == name })]
}

func attaining(points ...float64) (runs []figures) {
	for _, p := range points {
		runs = append(runs, figures{Attainment: p})
	}
	return runs
}

func TestEachHalfHasEveryPairOfValuesEquallyOften(t *testing.T) {
	surplus := make(map[string]int)
	for _, c := range gridCells() {
		values := strings.Split(c.name, "/")
		for i, a := range values {
			for _, b := range values[i:] {
				surplus[a+" "+b] += map[bool]int{true: 1, false: -1}[c.heldOut]
			}
		}
	}
	for pair, cells := range surplus {
		if cells != 0 {
			t.Errorf("%s: the held-out half has %d cells more", pair, cells)
		}
	}
}

func TestLongTheCommandLinesGiveTheSameFigures(t *testing.T) {
	const missedTarget = 3 // an exit status
	turnload, player := testenv.Build(t, "cmd/turnload"), newPlayer(t)
	for name, policy := range map[string]policy{
		"claude-code/large/host/4/edge": "consistent_hash",
		"mooncake/default/gpu/4/edge":   "cache_aware router=smg",
	} {
		c, dir := cellNamed(name), t.TempDir()
		commands := player.commands(c, policy, 2)
		commands[len(commands)-1] = append(commands[len(commands)-1], "--json")
		var output []byte
		for _, words := range commands {
			command := exec.Command(turnload, words[1:]...)
			command.Dir = dir
			var err error
			if output, err = command.Output(); command.ProcessState.ExitCode() != missedTarget {
				player.check(err)
			}
		}
		var printed summary.Figures
		player.check(json.Unmarshal(output, &printed))
		steady := printed.Windows.Steady
		if got, want := player.play(c, policy, 2), (figures{100 * *steady.SLOAttainment, 100 * *steady.PrefixCacheHitRatio}); got != want {
			t.Errorf("%s: got %+v, and the command %+v", name, got, want)
		}
	}
}

func TestARivalStopsOnceItIsHopeless(t *testing.T) {
	table := map[policy][]figures{
		"early": attaining(90, 80, 85), "late": attaining(85, 86, 86), "fading": attaining(84, 70, 99), "poor": attaining(79, 99, 99),
	}
	for thorough, want := range map[bool]string{false: "late 3 3 2 1", true: "poor 3 3 3 3"} {
		runs, best := race([]policy{"poor", "fading", "early", "late"}, 3, thorough, func(p policy, seed int) (figures, bool) { return table[p][seed-1], true })
		if got := fmt.Sprint(best, " ", len(runs["early"]), len(runs["late"]), len(runs["fading"]), len(runs["poor"])); got != want {
			t.Errorf("thorough %v: got %q, want %q", thorough, got, want)
		}
	}
}

func TestALeadIsPairedBySeed(t *testing.T) {
	points, standardError := lead(attaining(51, 73, 92, 0), attaining(50, 70, 90))
	if math.Abs(points-2) > 1e-9 || math.Abs(standardError-1/math.Sqrt(3)) > 1e-9 {
		t.Errorf("got %v ±%v, want 2 ±0.577", points, standardError)
	}
}

func TestResultsAreKeptUnlessThePolicyOrTheCellHasChanged(t *testing.T) {
	path, c := filepath.Join(t.TempDir(), "results.jsonl"), cellNamed("built-in/default/gpu/4/edge")
	c.traffic.requests = 100
	played, _ := openResults(newPlayer(t), path, matcher("")).of(c, "sticky", 1, true)
	faster := c
	faster.rate *= 2
	kept := openResults(newPlayer(t), path, matcher("stick"))
	if got, _ := kept.of(c, "sticky", 1, false); got != played || played.Attainment == 0 {
		t.Errorf("played %+v, and read %+v", played, got)
	}
	if _, ok := kept.of(faster, "sticky", 1, false); ok {
		t.Error("a changed cell kept its figures")
	}
	if _, ok := openResults(newPlayer(t), path, matcher("sticky")).of(c, "sticky", 1, false); ok {
		t.Error("a policy to rerun kept its figures")
	}
}
