package result

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/turnload/turnload/internal/result/compare"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/report"
)

// FuzzRunFolder damages one file of a small run at a time. A folder that opens
// must give every view, whatever its other files hold. Each run writes files, so
// fuzz with -fuzzminimizetime 1x, or minimizing takes all the time.
func FuzzRunFolder(f *testing.F) {
	const record = `{"request_id":"s:1:1:0","session_id":"s","window":"steady","status":"ok","routed_instance":"a","t_due_unix":101,"t_dispatch_unix":101,` +
		`"t_finish_unix":103,"ttft_s":1.5,"tpot_s":0.1,"latency_s":2,"input_length":900,"requested_output_tokens":6,"cached_tokens":16,` +
		`"expected_cached_tokens":600,"shared_prefix_tokens":64,"trace_hash_ids":[1,"x"]}` + "\n"
	files := [][2]string{
		{folder.ManifestFile, `{"format_version":1,"command":"srr","steady_s":9,"run_start_unix":100,"warmup_end_unix":100,"steady_end_unix":109,"drain_end_unix":110,` +
			`"trace":{"block_size":32,"sessions":1,"span_s":1,"transform":{"shrink":1,"shared_prefix":0}},"targets":{"slo":{"ttft_s":1,"prefill_rate":0}},"ending":{"t_unix":110}}`},
		{folder.RecordsFile, record + `{"request_id":"s:2:2:1","session_id":"s","window":"steady","status":"error","t_due_unix":104,"t_dispatch_unix":104}` + "\n"},
		{folder.PrimingFile, record},
		{folder.SamplesFile, `{"t_unix":101,"window":"steady","live_sessions":1,"scheduling_delay_s":0.1,"beats":2,"late_beats_s":[0.1]}`},
		{folder.BreakdownFile, `[{"request_id":"s:1:1:0","chosen_idx":0,"chosen_url":"p","prefill_url":"p","decode_idx":1,"decode_url":"d","prefill_cached_tokens":16,"t_prefill_done_unix":102}]`},
		{folder.ScrapesFile, `{"t_unix":101,"url":"p","cache_hits":1,"cache_queries":2,"waiting":1}` + "\n" + `{"t_unix":102,"url":"p","cache_hits":3,"cache_queries":9,"kv_usage":1}`},
		{"engine_0.jsonl", `{"t_unix":101.5,"per_req":[{"rid":"cmpl-s:1:1:0-0","phase":"prefill"}]}` + "\n" + `{"t_unix":102,"per_req":[{"rid":"s:1:1:0","phase":"decode"}],"preempted_ids":["x"]}`},
		{"kv_0.jsonl", `{"t_unix":101,"total_blocks":9,"free_blocks":1,"cached_blocks":1}`},
	}
	for i, file := range files {
		f.Add(uint8(i), []byte(file[1]))
	}
	f.Fuzz(func(t *testing.T, which uint8, content []byte) {
		dir := t.TempDir()
		for i, file := range files {
			if i == int(which)%len(files) {
				file[1] = string(content)
			}
			if err := os.WriteFile(filepath.Join(dir, file[0]), []byte(file[1]), 0o666); err != nil {
				t.Fatal(err)
			}
		}
		run, err := folder.Open(dir)
		if err != nil {
			return
		}
		result, err := write(run)
		if err != nil {
			t.Fatal(err)
		}
		cells := compare.Cells([]compare.Cell{{Dirs: []string{dir}}, {Dirs: []string{dir}}})
		if err := errors.Join(report.Print(io.Discard, result), report.WriteCSV(io.Discard, result), report.PrintCells(io.Discard, cells), json.NewEncoder(io.Discard).Encode(cells)); err != nil {
			t.Fatal(err)
		}
	})
}
