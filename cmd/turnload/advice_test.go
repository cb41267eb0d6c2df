package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/testing/testenv"
)

// A setUp is one point of a grid of simulated clusters.
type setUp struct {
	rate   float64
	blocks int
	policy string
}

// A grid is the set-ups on which one workload is played.
type grid struct {
	name, synth, load string
	rates             []float64
	// The last pool is only the remedy for the one before it.
	blocks   []int
	policies []string
}

// The advice is right if taking it gains more hits than the other remedy would.
// Better routing is the better of sticky and unified, and more cache is twice the pool.
func TestLongCacheAdviceNamesTheBetterRemedy(t *testing.T) {
	testenv.Long(t)
	const agents, hour = "--profile claude-code --sessions 50 --max-context 131072", "--duration 1h --max-think 10m"
	policies := []string{"load_only", "lmetric", "unified", "sticky"}
	var cases, advised, right int
	for _, g := range []grid{
		{"built-in", "--sessions 1000", "--duration 1m", []float64{1, 2, 4}, []int{2000, 4000, 8000, 16_000},
			[]string{"round_robin", "lmetric", "linear", "unified", "sticky"}},
		{"claude-code", agents, hour, []float64{0.002, 0.006}, []int{8192, 16_384, 32_768, 65_536}, policies},
		{"16 workers", agents, hour + " --workers 16", []float64{0.006}, []int{8192, 16_384, 32_768}, policies},
	} {
		c, a, r := g.judge(t)
		t.Logf("%s: %d of %d set-ups get advice, and for %d it is right", g.name, a, c, r)
		cases, advised, right = cases+c, advised+a, right+r
	}
	if 2*advised < cases || 10*right < 9*advised {
		t.Errorf("%d of %d set-ups get advice, and for %d it is right; want half, and nine in ten", advised, cases, right)
	}
}

func (g grid) judge(t *testing.T) (cases, advised, right int) {
	dir := t.TempDir()
	turnloadIn(t, dir, "trace synth --seed 7 -o trace.jsonl.zst "+g.synth)
	hits, findings := map[setUp]float64{}, map[setUp]string{}
	for _, rate := range g.rates {
		for _, blocks := range g.blocks {
			for _, policy := range g.policies {
				s := setUp{rate, blocks, policy}
				hits[s], findings[s] = s.run(t, dir, g.load)
			}
		}
	}
	for s, found := range findings {
		larger, measured := hits[setUp{s.rate, 2 * s.blocks, s.policy}]
		if !measured {
			continue
		}
		cases++
		routing, size := strings.Contains(found, "look at the routing"), strings.Contains(found, "size of the KV cache")
		if !routing && !size {
			continue
		}
		advised++
		routed := max(hits[setUp{s.rate, s.blocks, "sticky"}], hits[setUp{s.rate, s.blocks, "unified"}])
		if routing == (routed > larger) {
			right++
		} else {
			t.Logf("%+v has %.3f, with routing %.3f and with more cache %.3f: %s", s, hits[s], routed, larger, found)
		}
	}
	return cases, advised, right
}

// run plays the trace in dir, and returns the hit ratio and the cache finding.
func (s setUp) run(t *testing.T, dir, load string) (hitRatio float64, finding string) {
	out := filepath.Join(t.TempDir(), "run")
	turnloadIn(t, dir, fmt.Sprintf("srr --virtual --trace trace.jsonl.zst --warm-start --seed 7 --salt advice --rate %v --num-gpu-blocks-override %d --policy %s --out %s %s",
		s.rate, s.blocks, s.policy, out, load))
	var analysis struct {
		HitRatio float64 `json:"prefix_cache_hit_ratio"`
		Findings []string
	}
	content, err := os.ReadFile(filepath.Join(out, "analysis.json"))
	if err := cmp.Or(err, json.Unmarshal(content, &analysis)); err != nil {
		t.Fatal(err)
	}
	for _, text := range analysis.Findings {
		if strings.HasPrefix(text, "The cache served") {
			finding = text
		}
	}
	return analysis.HitRatio, finding
}
