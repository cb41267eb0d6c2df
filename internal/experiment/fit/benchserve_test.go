package fit

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/testing/testenv"
)

// meansResult is a result without --save-detailed, which each test edits.
const meansResult = `{"date": "20270101-120000", "model_id": "m", "num_prompts": 6, "request_rate": "inf", "burstiness": 1.0, "max_concurrency": 2, ` +
	`"completed": 6, "failed": 0, "total_input_tokens": 600, "total_output_tokens": 60, "request_goodput": null, "mean_ttft_ms": 20.0, "mean_tpot_ms": 10.0}`

func resultWith(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(meansResult) }

// lighter are two benchmarks that let a third be fitted.
func lighter() string {
	return resultWith(`y": 2`, `y": 1`, "20.0", "11", "120000", "110000") + "\n" + resultWith(`y": 2`, `y": 1`, "600", "1200", "120000", "110100") + "\n"
}

func readResults(t *testing.T, text string, where ...string) (*Measurement, error) {
	return FromBenchServe([]string{testenv.WriteFile(t, filepath.Join(t.TempDir(), "results.json"), text)}, where)
}

func mustRead(t *testing.T, text string, where ...string) *Measurement {
	t.Helper()
	m, err := readResults(t, text, where...)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestMeansArePlayedWithTheirOwnRounds(t *testing.T) {
	m := mustRead(t, lighter()+meansResult)
	load := m.Loads[2]
	for i, r := range load.Requests {
		if want := (Request{After: max(none, i-2), Base: none, Prompt: 100, Output: 10}); r != want {
			t.Errorf("request %d is %+v, want %+v", i, r, want)
		}
	}
	if want := (Observation{Last: 5, TTFT: 0.02, TPOT: 0.01, HeldOut: true}); len(load.Observations) != 1 || load.Observations[0] != want {
		t.Errorf("the observations are %+v, want %+v", load.Observations, want)
	}
	if m.Loads[0].Observations[0].HeldOut || !strings.Contains(m.Check, "concurrency 2") {
		t.Errorf("only the heaviest benchmark should be held out, for %q", m.Check)
	}
}

func TestMeansAtARateArriveAsInVLLM(t *testing.T) {
	for burstiness, wantVariation := range map[string]float64{"Infinity": 0, "null": 0, "1.0": 1, "0.25": 2} {
		text := resultWith(`"inf"`, "4.0", "1.0", burstiness, `y": 2`, `y": null`, ": 6,", ": 2000,", "600", "200000", ": 60,", ": 20000,")
		requests := mustRead(t, lighter()+text).Loads[2].Requests
		var squares float64
		for i := 1; i < len(requests); i++ {
			squares += math.Pow((requests[i].Arrival-requests[i-1].Arrival).Seconds()/0.25-1, 2)
		}
		last, variation := requests[len(requests)-1], math.Sqrt(squares/float64(len(requests)))
		if last.Arrival != 500*time.Second || last.After != none || math.Abs(variation-wantVariation) > 0.15 {
			t.Errorf("with a burstiness of %s, the gaps vary by %.2f of their mean, want %v, and the last request is %+v", burstiness, variation, wantVariation, last)
		}
	}
}

func TestLengthsThatDifferAreSpreadAroundTheirMean(t *testing.T) {
	var prompts []int
	sum := 0
	for _, r := range mustRead(t, lighter()+resultWith(": 6,", ": 100,", "600", "100001", ": 60,", ": 1000,")).Loads[2].Requests {
		prompts, sum = append(prompts, r.Prompt), sum+r.Prompt
	}
	if prompts[0] != 1000 || slices.Min(prompts) > 910 || slices.Max(prompts) < 1090 || math.Abs(float64(sum-100_001)) > 500 {
		t.Errorf("prompts of 100,001 tokens in all are played as %v", prompts)
	}
}

// detailedResult has 14 requests from two slots, in another order than they started. The third of them failed.
func detailedResult() string {
	saved := savedResult{Model: "m", Rate: "inf", Concurrency: 2, Completed: 13, InputTokens: 1, OutputTokens: 1}
	for _, i := range []int{1, 0, 13, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12} {
		saved.Inputs, saved.Outputs, saved.TTFTs = append(saved.Inputs, 100+i), append(saved.Outputs, 11), append(saved.TTFTs, 0.25)
		// Speculation sends ten tokens in two events.
		saved.Starts, saved.Gaps = append(saved.Starts, 5000+float64(i)/2), append(saved.Gaps, []float64{0.125, 0.5})
	}
	saved.Outputs[2], saved.TTFTs[2], saved.Gaps[2] = 0, 0, []float64{}
	return strings.Replace(string(testenv.Must(json.Marshal(saved))), "{", `{"failed":1,`, 1)
}

func TestEachDetailedRequestKeepsItsLengthsAndTimes(t *testing.T) {
	m := mustRead(t, detailedResult())
	load := m.Loads[0]
	if len(load.Requests) != 13 || !strings.Contains(strings.Join(m.Notes, ""), "1 request that failed") {
		t.Fatalf("there are %d requests, with the notes %q", len(load.Requests), m.Notes)
	}
	for i, r := range load.Requests {
		want := Request{Arrival: time.Duration(i) * time.Second / 2, After: max(none, i-2), Base: none, Prompt: 100 + i, Output: 11}
		if seen := load.Observations[i]; r != want || seen != (Observation{First: i, Last: i, TTFT: 0.25, TPOT: 0.0625, HeldOut: i >= 8}) {
			t.Errorf("request %d is %+v with %+v, want %+v", i, r, seen, want)
		}
	}
}

func TestResultsAreReadAsPeopleSaveThem(t *testing.T) {
	clean := lighter() + meansResult
	list := "[" + strings.ReplaceAll(clean, "\n", ",\n") + "]"
	for name, text := range map[string]string{
		"from Windows":   "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n") + "\r\n",
		"indented":       strings.ReplaceAll(clean, ", ", ",\n  "),
		"joined by cat":  strings.ReplaceAll(clean, "\n", ""),
		"in a list":      list,
		"twice":          clean + "\n" + clean,
		"newest first":   meansResult + lighter(),
		"Rust's date":    strings.Replace(clean, "20270101-120000", "2027-01-01T12:00:00Z", 1),
		"Python's words": strings.NewReplacer(`"inf"`, "Infinity", "null", "NaN").Replace(clean),
	} {
		m, err := readResults(t, text)
		if err != nil || !slices.EqualFunc(m.Loads, mustRead(t, clean).Loads, func(a, b *Load) bool {
			return slices.Equal(a.Requests, b.Requests) && slices.Equal(a.Observations, b.Observations)
		}) {
			t.Errorf("%s reads as %+v, %v", name, m, err)
		}
	}
}

func TestAFolderGivesItsResultsAndNoOtherFile(t *testing.T) {
	dir := t.TempDir()
	if err := os.Mkdir(filepath.Join(dir, "heavy"), 0o777); err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"light.jsonl": lighter(), "heavy/run=0.json": meansResult, "heavy/summary.json": "[" + meansResult + "]",
		"config.json": `{"hidden_size": 64}`, "heavy/run=0.pytorch.json": `[{"benchmark": {}}]`, "notes.txt": "{",
	} {
		testenv.WriteFile(t, filepath.Join(dir, name), text)
	}
	if m, err := (&Options{Inputs: []string{dir}}).ReadInput(t.Context()); err != nil || len(m.Loads) != 3 {
		t.Errorf("got %+v, %v", m, err)
	}
}

func TestWherePicksResultsByAnyKey(t *testing.T) {
	tagged := func(tp string) string {
		return strings.NewReplacer(`"model_id"`, `"tp": "`+tp+`", "model_id"`, "10.0", tp).Replace(lighter() + meansResult)
	}
	if _, err := readResults(t, tagged("2")+tagged("4")); err == nil || !strings.Contains(err.Error(), `differ in tp ["2" "4"]`) {
		t.Errorf("two set-ups give %v", err)
	}
	if m := mustRead(t, tagged("2")+tagged("4"), "tp=4"); len(m.Loads) != 3 || m.Loads[0].Observations[0].TPOT != 0.004 {
		t.Errorf("--where tp=4 gives %+v", m.Loads)
	}
}

func TestResultsThatCannotBeFittedAreRefusedWithTheCause(t *testing.T) {
	third := func(pairs ...string) string { return lighter() + resultWith(pairs...) }
	detailed := func(old, new string) string { return strings.Replace(detailedResult(), old, new, 1) }
	for text, want := range map[string]string{
		third(`"m"`, `"other"`):                                 `several models, ["m" "other"]`,
		third(`"failed": 0`, `"failed": 1`):                     "result 3: 1 request failed and 6 succeeded",
		third(`"failed": 0,`, "", `s": 6,`, `s": 9,`):           "3 requests failed",
		third(`"total_output_tokens": 60,`, ""):                 "pooling model",
		third(`"request_rate": "inf",`, ""):                     "nothing says how its requests were sent",
		third(`"inf"`, `"fast"`):                                "result 3: request_rate must be",
		third(`"date"`, `"mode": "multi_turn", "date"`):         "multi-turn",
		third(`"date"`, `"ramp_up_strategy": "linear", "date"`): "ramp-up",
		third("mean_t", "median_t"):                             "neither mean_ttft_ms nor mean_tpot_ms",
		third("10.0", "0.01"):                                   "all at once",
		third("10.0", `"10"`):                                   "mean_tpot_ms holds a JSON string",
		third("600", "6000000000"):                              "mean lengths must be",
		third(": 6,", ": 9000,", `y": 2`, `y": null`):           "up to 4,096 requests at once",
		third("}", ""):                                          "result 3: its JSON is cut off",
		"[" + strings.ReplaceAll(third("}", "},"), "\n", ","):   "cut off",
		meansResult:                "a fit needs 3 results, or 12 requests",
		`{"hidden_size": 64}`:      "no result of 'vllm bench serve'",
		detailed("[0.25,", "["):    "an item for every request",
		detailed("[0.25,", "[-1,"): "request 1 has lengths or times",
		strings.ReplaceAll(detailedResult(), "0.125,0.5", "1e-6,0"): "all at once",
	} {
		if _, err := readResults(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngives %v, want %q", text, err, want)
		}
	}
}

func TestSpeculationInTheResultsBecomesAKnownFact(t *testing.T) {
	counts := `"spec_decode_num_drafts": 100, "spec_decode_draft_tokens": 290, "spec_decode_accepted_tokens": 150, "date"`
	m := mustRead(t, lighter()+resultWith(`"date"`, counts))
	for flags, want := range map[string]engine.Speculation{"": {Drafts: 3, Accepted: 2.5}, "num-speculative-tokens=1 accepted-tokens=1.5": {Drafts: 1, Accepted: 1.5}} {
		o := Options{Known: *workerWith(t, flags), asGiven: *workerWith(t, flags)}
		if _, err := o.Learn(m, nil); err != nil || engineOf(&o.Known).Speculation != want {
			t.Errorf("with %q, the worker has %+v, want %+v: %v", flags, engineOf(&o.Known).Speculation, want, err)
		}
	}
}

func TestPromptsThatEarlierBenchmarksCachedDoNotMakeAWorkerFast(t *testing.T) {
	t.Parallel()
	truth := workerWith(t, "step-time=12ms token-time=60us")
	for name, c := range map[string]struct {
		edit   func(*savedResult)
		cached [4]int
		note   bool
	}{
		"one seed":               {asSaved, [4]int{0, 4, 8, 12}, true},
		"one seed, in the means": {meansOnly, [4]int{0, 4, 8, 12}, true},
		"own seeds":              {asSaved, [4]int{}, false},
		"own seeds, in means":    {meansOnly, [4]int{}, false},
	} {
		m := benchmarked(t, truth, c.edit,
			benchmark{2000, 32, 1, 4, c.cached[0]}, benchmark{2000, 32, 2, 4, c.cached[1]}, benchmark{2000, 32, 4, 3, c.cached[2]}, benchmark{2000, 32, 8, 2, c.cached[3]})
		result := fitTo(t, m, workerWith(t, "max-num-batched-tokens=8192 async-scheduling=false request-time=0 prompt-time=0 mixed-context-time=0"))
		expectCost(t, result, "token-time", 60*time.Microsecond, 0.05)
		if noted := strings.Contains(strings.Join(result.Notes, ""), "3 of the 4 benchmarks"); noted != c.note {
			t.Errorf("%s: the notes are %q", name, result.Notes)
		}
	}
}

func TestBenchmarksThatAllHitTheCacheAreRefused(t *testing.T) {
	t.Parallel()
	model := smallMoE(t)
	m := benchmarked(t, workerWith(t, model), meansOnly, benchmark{8000, 32, 1, 4, 4}, benchmark{4000, 32, 2, 2, 4}, benchmark{8000, 32, 4, 1, 4})
	if _, err := Fit(t.Context(), m, workerWith(t, model)); err == nil || !strings.Contains(err.Error(), "every prompt was in the prefix cache") {
		t.Errorf("got %v", err)
	}
}
