package grid

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
)

var (
	half          = flag.String("half", "tuning", "the cells to play: tuning, held-out or both")
	cellPattern   = flag.String("cells", "", "of those, only the ones whose names match this, such as 'weka/.*/64/edge'")
	seeds         = flag.Int("seeds", 5, "number of seeds")
	subject       = flag.String("subject", string(ours), "the policy to hold against the others, with any options, such as 'dynamo session_affinity=1h'; empty for none")
	resultsPath   = flag.String("results", "", "file that keeps the runs' figures, so that each is played once")
	rerunPattern  = flag.String("rerun", string(ours)+".*", "policies whose figures in that file are out of date")
	rivalPattern  = flag.String("rivals", ".*", "rivals to play where that file lacks their figures")
	thorough      = flag.Bool("thorough", false, "give every rival every seed, however far behind it is")
	printCommands = flag.Bool("commands", false, "play nothing, and print the subject's command line for each cell")
)

// BenchmarkGrid compares the policies with the load in proportion to the workers.
func BenchmarkGrid(b *testing.B) { compare(b, gridCells()) }

// BenchmarkGrowth compares them as workers are added under one load.
func BenchmarkGrowth(b *testing.B) {
	if outcomes := compare(b, growthCells()); len(outcomes) > 0 && *subject != "" {
		printFall(os.Stdout, outcomes, policy(*subject))
	}
}

// compare plays the cells that the flags choose, and prints the tables.
func compare(b *testing.B, cells []cell) (outcomes []outcome) {
	if !slices.Contains([]string{"tuning", "held-out", "both"}, *half) || *seeds < 1 {
		b.Fatal("-half must be tuning, held-out or both, and -seeds at least 1")
	}
	cells = slices.DeleteFunc(named(cells), func(c cell) bool { return *half != "both" && c.heldOut != (*half == "held-out") })
	player, subject := newPlayer(b), policy(*subject)
	if *printCommands {
		for _, c := range cells {
			fmt.Println("#", c.name)
			for _, words := range player.commands(c, subject, 1) {
				fmt.Println(strings.Join(words, " "))
			}
		}
		return nil
	}

	// A run is one thread, and its heap is small.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	defer debug.SetGCPercent(debug.SetGCPercent(400))
	results, mayPlay := openResults(player, *resultsPath, matcher(*rerunPattern)), matcher(*rivalPattern)
	others := slices.DeleteFunc(rivals(), func(p policy) bool { return p == subject })
	for _, c := range cells {
		o := outcome{cell: c}
		o.runs, o.bestRival = race(others, *seeds, *thorough, func(p policy, seed int) (figures, bool) { return results.of(c, p, seed, mayPlay(p)) })
		if o.bestRival == "" {
			fmt.Printf("%s is left out: no rival has figures there.\n", c.name)
			continue
		}
		for seed := 1; seed <= *seeds && subject != ""; seed++ {
			f, _ := results.of(c, subject, seed, true)
			o.runs[subject] = append(o.runs[subject], f)
		}
		outcomes = append(outcomes, o)
	}
	fmt.Println()
	if subject != "" {
		printCells(os.Stdout, outcomes, subject)
	}
	printPolicies(os.Stdout, outcomes, subject)
	return outcomes
}

// named returns the cells that -cells chooses.
func named(cells []cell) []cell {
	pattern := regexp.MustCompile(*cellPattern)
	return slices.DeleteFunc(cells, func(c cell) bool { return !pattern.MatchString(c.name) })
}

// matcher tests whole names against a pattern.
func matcher(pattern string) func(policy) bool {
	whole := regexp.MustCompile("^(" + pattern + ")$")
	return func(p policy) bool { return whole.MatchString(string(p)) }
}
