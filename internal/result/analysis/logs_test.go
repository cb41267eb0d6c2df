package analysis_test

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/testing/testrun"
)

func TestBreakdownInEachForm(t *testing.T) {
	turns := []turn{{Session: 0, TTFT: 1}, {Session: 1, TTFT: 3}, {Session: 2, TTFT: 1}}
	records := testrun.Records(turns...)
	records[1].ProxyRequestID = "renamed"
	first := fmt.Sprintf(`{"request_id": %q, "chosen_idx": 0, "chosen_url": "http://a"}`, turns[0].ID())
	const second, stranger = `{"request_id": "renamed", "chosen_idx": 1.0}`, `{"request_id": "other"}`
	for name, text := range map[string]string{
		"lines, the last torn": first + "\n" + second + "\n" + stranger + "\n{\"request_",
		"BOM and CRLF":         "\ufeff" + first + "\r\n\r\n{}\r\n" + second + "\r\n" + stranger + "\r\n",
		"array":                "\n [" + first + ",\n7,\n" + second + "," + stranger + "]\n",
		"array, cut off":       "[" + first + "," + second + "," + stranger,
	} {
		t.Run(name, func(t *testing.T) {
			path := testenv.WriteFile(t, filepath.Join(t.TempDir(), "log"), text)
			a := analyze(t, testrun.New(t, 10, records), analysis.Inputs{Breakdown: path})
			wantNear(t, "hotspot index", a.HotspotIndex, 1.5)
			if log := a.Logs.Breakdown; log.Rows != 3 || log.Unreadable != 1 || log.Unjoined != 1 || log.Uncovered != 1 || log.FirstError == "" {
				t.Errorf("got %+v", log)
			}
		})
	}
}

func TestInputsThatCannotBeUsed(t *testing.T) {
	dir := t.TempDir()
	for _, in := range []analysis.Inputs{
		{Breakdown: filepath.Join(dir, "absent")}, {Breakdown: dir}, {Breakdown: testenv.WriteFile(t, filepath.Join(dir, "x"), "a,b\n")},
		{EngineLogs: filepath.Join(dir, "absent")}, {EngineLogs: dir},
	} {
		run, err := analysis.Read(testrun.New(t, 10, nil))
		if err == nil {
			_, err = run.Analyze(in)
		}
		flag := "--breakdown: "
		if in.EngineLogs != "" {
			flag = "--engine-logs: "
		}
		if err == nil || !strings.HasPrefix(err.Error(), flag) {
			t.Errorf("%+v: got %v", in, err)
		}
	}
}

// splitRun has a decode worker that reports every prompt as cached.
func splitRun(t *testing.T) (*folder.Run, []turn) {
	turns := []turn{{Turn: 0, Cached: 999}, {Turn: 1, At: 1, Input: 2000, Expected: 1100, Cached: 1999}}
	turns[0].Output = 100
	return testrun.New(t, 10, testrun.Records(turns...)), turns
}

func TestCacheSource(t *testing.T) {
	t.Run("usage that calls new prompts cached is none", func(t *testing.T) {
		run, _ := splitRun(t)
		if a := analyze(t, run, analysis.Inputs{}); a.CacheSource != nil || a.HitRatio != nil || a.Reuse != nil {
			t.Errorf("got %+v", a)
		}
	})
	t.Run("the prefill leg", func(t *testing.T) {
		run, turns := splitRun(t)
		row := func(r turn, cached *int) schema.BreakdownRow {
			return schema.BreakdownRow{RequestID: r.ID(), ChosenURL: "p", Disaggregation: &schema.Disaggregation{PrefillURL: "p", DecodeIndex: 1, DecodeURL: "d", PrefillCachedTokens: cached}}
		}
		testrun.Write(t, run.Path(folder.BreakdownFile), slices.Values([]schema.BreakdownRow{row(turns[0], nil), row(turns[1], new(992))}))
		a := analyze(t, run, analysis.Inputs{})
		wantNear(t, "hit ratio", a.HitRatio, 992.0/3000)
		// The reply was never on the prefill worker.
		if want := (analysis.Tokens{CachedOwn: 992, LostMoved: 108, New: 1900}); *a.CacheSource != analysis.FromBreakdown || a.Reuse.Tokens != want {
			t.Errorf("from %s: %+v", *a.CacheSource, a.Reuse.Tokens)
		}
		if len(a.Workers) != 1 || len(a.DecodeWorkers) != 1 || a.DecodeWorkers[0].RequestCount != 2 {
			t.Errorf("workers %+v and %+v", a.Workers, a.DecodeWorkers)
		}
	})
	t.Run("the prefill workers' counters", func(t *testing.T) {
		run, _ := splitRun(t)
		row := func(role string, at, hits, queries float64) schema.ScrapeRow {
			return schema.ScrapeRow{Unix: testrun.Start + at, URL: role, Role: role, Figures: schema.Figures{Hits: &hits, Queries: &queries}}
		}
		testrun.Write(t, run.Path(folder.ScrapesFile), slices.Values([]schema.ScrapeRow{
			row("prefill", -2, 0, 0), row("prefill", -1, 500, 500),
			row("prefill", 1, 700, 1300), // half of it in the window: 100 of 400
			{Unix: testrun.Start + 2, URL: "prefill", Error: "refused"},
			row("prefill", 5, 200, 600), // after a restart
			row("prefill", 10, 200, 600), row("prefill", 11, 900, 1300),
			row("decode", 0, 0, 0), row("decode", 10, 5000, 5000),
		}))
		a := analyze(t, run, analysis.Inputs{})
		wantNear(t, "hit ratio", a.HitRatio, 0.3)
		if *a.CacheSource != analysis.FromMetrics || a.Reuse != nil || a.Logs.Scrapes.Unreadable != 1 {
			t.Errorf("from %s, with reuse %v and %+v", *a.CacheSource, a.Reuse, a.Logs.Scrapes)
		}
	})
}

func TestInterferenceIndex(t *testing.T) {
	turns := []turn{{Session: 0, TPOT: 0.06}, {Session: 1, TPOT: 0.01}, {Session: 2, TPOT: 0.02}, {Session: 3, TPOT: 0.05}, {Session: 4, TPOT: 0.01}, {Session: 5}}
	wrappers := []string{"cmpl-%s-0", "cmpl-%s-0-8f3a1c2d", "chatcmpl-%s", "chatcmpl-%s-8f3a1c2d", "%s"}
	part := func(phase string, i int) schema.Scheduled {
		return schema.Scheduled{ID: fmt.Sprintf(wrappers[i], turns[i].ID()), Phase: phase}
	}
	at := float64(testrun.Start)
	step := func(parts ...schema.Scheduled) schema.Step {
		at += 0.01
		return schema.Step{Unix: at, Requests: parts}
	}
	const p, d = schema.PhasePrefill, schema.PhaseDecode
	run := testrun.New(t, 10, testrun.Records(turns...))
	if a := analyze(t, run, analysis.Inputs{}); a.InterferenceIndex != nil {
		t.Error("there is an index without a step log")
	}
	testrun.Write(t, run.Path("engine_0.jsonl"), slices.Values([]schema.Step{
		step(part(p, 0)), step(part(d, 0), part(p, 1)), step(part(d, 1)),
		// This engine leaves its decodes out of a step with a prefill.
		step(part(p, 3)), step(part(d, 3)), step(part(p, 4)), step(part(d, 3), part(d, 4)),
		step(schema.Scheduled{ID: "cmpl-stranger-0", Phase: d}),
	}))
	// A prefill on another engine at the same time is no interference.
	at = testrun.Start
	testrun.Write(t, run.Path("engine_1.jsonl"), slices.Values([]schema.Step{step(part(p, 2)), step(part(d, 2))}))
	a := analyze(t, run, analysis.Inputs{})
	// The p90 of 50 and 60 ms, over that of 10, 10 and 20 ms.
	wantNear(t, "interference index", a.InterferenceIndex, 59.0/18)
	if want := (analysis.Log{Rows: 10, Unjoined: 1, Uncovered: 1}); *a.Logs.Steps != want {
		t.Errorf("got %+v", a.Logs.Steps)
	}
}

func TestCompressedLogOfAKilledRun(t *testing.T) {
	var packed bytes.Buffer
	packer, err := zstd.NewWriter(&packed)
	for i := 0; i < 3 && err == nil; i++ {
		fmt.Fprintf(packer, `{"t_unix": %d, "worker_id": 0, "total_blocks": 10, "free_blocks": 10, "running": []}`+"\n", testrun.Start+i)
		err = packer.Flush()
	}
	if err != nil {
		t.Fatal(err)
	}
	run := testrun.New(t, 10, nil)
	testenv.WriteFile(t, run.Path("kv_0.jsonl.zst"), packed.String()[:packed.Len()-3])
	if log := analyze(t, run, analysis.Inputs{}).Logs.KVSnapshots; log.Rows != 2 || log.Unreadable != 1 {
		t.Errorf("got %+v", log)
	}
}
