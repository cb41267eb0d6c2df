package report

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/result/sizing"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/workload/describe"
	"github.com/turnload/turnload/metrics"
)

func sampleAnswer(t *testing.T) *sizing.Answer {
	a := &sizing.Answer{Complete: true, Folder: t.TempDir(), Notes: []string{hostile}, Rejected: []sizing.Rejected{{Name: hostile, Reason: hostile}}}
	a.Question = sizing.Question{
		Trace: hostile, Rate: 0.05, UsersDay: &describe.UsersDay{Users: 400}, HostPrice: new(0.001),
		Targets: setup.Targets{SLO: metrics.SLO{TTFTS: 5}, Attainment: 0.9},
	}
	add := func(c sizing.Choice, workers int, tie sizing.Tie) {
		s := sizing.Setup{Choice: c, Low: new(12), High: new(40), Confirmed: true, Tie: tie, Limit: sizing.CacheLimit, Margin: &worker.Margin{}}
		s.Count = sizing.Count{Size: a.SizeOf(&c, workers), Attainment: 0.93}
		s.Counts = []sizing.Count{{Size: a.SizeOf(&c, workers-1), Attainment: 0.8}, s.Count}
		a.Setups = append(a.Setups, s)
	}
	// An hour of these costs 105, 112 and 120.
	add(sizing.Choice{Name: "B200 TP4, fp8 KV, 1000 GiB host", GPUType: "B200", GPUsPerWorker: 4, KVCacheDType: "fp8", HostGiB: 1000, GPUPrice: new(5.0)}, 5, sizing.NoTie)
	add(sizing.Choice{Name: "H200 TP8, fp8 KV", GPUType: "H200", GPUsPerWorker: 8, KVCacheDType: "fp8", GPUPrice: new(2.0)}, 7, sizing.NoiseTie)
	add(sizing.Choice{Name: "B200 TP8, bf16 KV", GPUType: "B200", GPUsPerWorker: 8, KVCacheDType: "bf16", GPUPrice: new(5.0)}, 3, sizing.WorkerError)
	a.WithOneSpare = &sizing.Variant{Size: new(a.SizeOf(&a.Setups[0].Choice, 6))}
	a.Routers = []sizing.Variant{{Name: "llm_d", Size: a.WithOneSpare.Size}, {Name: "dynamo", Reason: hostile}}
	a.API = &sizing.APICost{CostPerMonth: 200_000}
	a.Commands = &sizing.Commands{Serve: []string{"vllm serve " + strings.Repeat("--a-long-flag=1 ", 60) + "--last"}, Router: []string{hostile}}
	return a
}

func sizePage(t *testing.T) string {
	answer := sampleAnswer(t)
	if err := WriteSize(answer); err != nil {
		t.Fatal(err)
	}
	return filepath.Join(answer.Folder, sizing.PageFile)
}

func TestAnAnswerSaysWhatWouldChangeIt(t *testing.T) {
	rows := sizeView{sampleAnswer(t)}.changesPanel().Table.Rows
	for i, want := range [][2]string{
		{"H200 costs under 1.88 an hour", "H200 TP8, fp8 KV"}, // 105 over 56 GPUs
		{"needs over 21 GPUs", "H200 TP8, fp8 KV"},            // 20 GPUs times 112/105
		{"costs over 0.0024 an hour", "H200 TP8, fp8 KV"},     // 7 more over 5,000 GiB
		{"lack the host memory", "H200 TP8, fp8 KV"},
		{"too much accuracy", "B200 TP8, bf16 KV"},
	} {
		if len(rows) != 5 || !strings.Contains(rows[i][0].Text, want[0]) || rows[i][1].Text != want[1] {
			t.Fatalf("want %q in row %d of %v", want, i, rows)
		}
	}
}

func TestAnAnswerIsPlannedOnOnlyIfItIsWholeAndSure(t *testing.T) {
	for want, change := range map[string]func(*sizing.Answer){
		"Plan on 5 workers (B200 TP4, fp8 KV, 1000 GiB host) for 0.05 sessions/s, the busiest hour of 400 people: 20 GPUs (range: 12 to 40), at 76,650 a month, or 192 a person.": func(*sizing.Answer) {},
		"cannot tell its cost from that of H200 TP8, fp8 KV. * Within the workers' errors, it may also cost more than B200 TP8, bf16 KV.":                                         func(*sizing.Answer) {},
		"it takes about 6 workers (24 GPUs, 15,330 more a month)": func(*sizing.Answer) {},
		"=1 --last":                   func(*sizing.Answer) {},
		"(range: 12 or more)":         func(a *sizing.Answer) { a.Setups[0].High = nil },
		"[incomplete] The search sto": func(a *sizing.Answer) { a.Complete = false },
		"too few or too short":        func(a *sizing.Answer) { a.Setups[0].Confirmed = false },
		"No set-up holds":             func(a *sizing.Answer) { a.Setups = nil },
	} {
		answer := sampleAnswer(t)
		change(answer)
		var printed strings.Builder
		if err := PrintSize(&printed, answer); err != nil {
			t.Fatal(err)
		}
		text, sure := strings.Join(strings.Fields(printed.String()), " "), answer.Complete && answer.Setups != nil && answer.Setups[0].Confirmed
		if !strings.Contains(text, want) || strings.Contains(text, "Plan on") != sure || strings.Contains(text, "\x1b") {
			t.Errorf("want %q in:\n%s", want, &printed)
		}
	}
}
