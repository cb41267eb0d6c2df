package main

import (
	"encoding/json"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/sizing"
	"github.com/turnload/turnload/internal/result/verdict"
	"github.com/turnload/turnload/internal/testing/testenv"
)

const smallSize = "size --rate 1.5 --max-turns 3 --slo-ttft 400ms --token-time 100us --duration 1m --warmup 10s --drain 10s --budget 80s --policy working_set --survive 1"

func TestLongSizeGivesArgsThatRepeatItsTrial(t *testing.T) {
	testenv.Long(t)
	// With a budget for one round, a set-up's figures are those of the trial that its args play.
	for _, flags := range []string{"", " --disaggregated --kv-offloading-size 8"} {
		out := t.TempDir()
		execute(t.Context(), append(strings.Fields(smallSize+flags), "--out", out), io.Discard, t.Output())
		answer := testenv.Must(sizing.Read(out))
		if len(answer.Setups) != 2 {
			t.Fatalf("%s gives %+v", flags, answer)
		}
		for _, s := range answer.Setups {
			dir := t.TempDir()
			execute(t.Context(), slices.Concat([]string{"srr", "--out", dir}, s.Args, s.LossArgs), io.Discard, io.Discard)
			var summary verdict.Summary
			if err := json.Unmarshal(testenv.Must(os.ReadFile(filepath.Join(dir, folder.SummaryFile))), &summary); err != nil {
				t.Fatal(err)
			}
			steady := summary.Windows.Steady
			if math.Abs(*steady.SLOAttainment-s.Attainment) > 1e-9 || math.Abs(*steady.PrefixCacheHitRatio-*s.HitRatio) > 1e-9 {
				t.Errorf("%s attained %v and hit %v, and its args %v and %v", s.Name, s.Attainment, *s.HitRatio, *steady.SLOAttainment, *steady.PrefixCacheHitRatio)
			}
		}
	}
}
