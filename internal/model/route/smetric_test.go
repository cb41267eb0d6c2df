package route

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/schema"
)

func smetricConfig(options ...string) Config {
	config := DefaultConfig()
	config.Policy, config.PrefillRouting, config.Options = SMetric, SideRouting(SMetric), options
	return config.Resolved()
}

func TestSMetricChoices(t *testing.T) {
	// The prompt has 4,000 characters, so its limit is 0.6 s, or 6,000 of work. It takes 4,800 without a hit, and 552 with one of 900 tokens.
	type workers = []schema.Candidate
	idle, home := loaded(0, 0, 0, 0), loaded(1, 0, 0, 900)
	for _, test := range []struct {
		name         string
		role         Role
		options      []string
		throughReply int
		workers      workers
		pending      [2]int64
		want         string // worker, decision and score
	}{
		{"a first turn has no home", Colocated, nil, 0, workers{idle, home}, [2]int64{}, "0 first_turn 0"},
		{"requests multiply the work", Colocated, nil, 0, workers{loaded(2, 0, 0, 0), loaded(3, 0, 0, 900)}, [2]int64{0, 3000}, "0 first_turn 9600"},
		{"but not among prefill workers", Prefill, nil, 0, workers{idle, loaded(3, 0, 0, 900)}, [2]int64{0, 3000}, "1 first_turn 3552"},
		{"home at its limit", Colocated, []string{"TTFT_SLO_BASE=0.5", "TTFT_SLO_PER_CHAR=0"}, 900, workers{idle, home}, [2]int64{0, 4448}, "1 home_meets 5000"},
		{"home within the usual limit", Colocated, nil, 900, workers{idle, home}, [2]int64{0, 5447}, "1 home_meets 5999"},
		{"home beyond it", Colocated, nil, 900, workers{idle, home}, [2]int64{0, 5449}, "0 home_rejected 0"},
		{"all beyond it", Colocated, nil, 900, workers{idle, home}, [2]int64{1201, 5449}, "1 none_meets_stick 6001"},
		{"a worker that is down meets nothing", Colocated, nil, 900, workers{down(idle), home}, [2]int64{0, 5449}, "1 none_meets_stick 6001"},
		{"slack widens the limit", Colocated, []string{"slack=2"}, 900, workers{idle, home}, [2]int64{0, 11000}, "1 home_meets 11552"},
		{"a tenth is too little", Colocated, nil, 640, workers{idle, loaded(1, 0, 0, 64)}, [2]int64{}, "0 low_hit 0"},
		{"of the text through the reply", Colocated, nil, 639, workers{idle, loaded(1, 0, 0, 64)}, [2]int64{}, "1 home_meets 4541"},
		{"an unknown rate meets any limit", Colocated, []string{"prefill_rate=null"}, 900, workers{idle, home}, [2]int64{0, 1e6}, "1 home_meets 1.000552e+06"},
	} {
		config := smetricConfig(test.options...)
		given, _ := parseOptions(config.Options)
		p := config.sides(given)[test.role].policy.(*smetric)
		q := ask(config, noWorker, test.workers...)
		q.Prompt.ThroughReply, q.workers = test.throughReply, []*worker{{}, {}}
		for i, w := range q.workers {
			p.prefillsOf(w).pendingWork = test.pending[i]
		}
		c := p.choose(q)
		if got := fmt.Sprint(c.worker, " ", c.decision, " ", *c.score); got != test.want {
			t.Errorf("%s: got %s, want %s", test.name, got, test.want)
		}
	}
}

func TestSMetricTiesRotate(t *testing.T) {
	r, got := colocated(smetricConfig(), "a", "b", "c"), ""
	for range 6 {
		a := decide(t, r, "", Prompt{Length: 10})
		r.End(a, schema.Failed, time.Unix(1, 0))
		got += a.Row.ChosenURL
	}
	if got != "abcabc" {
		t.Errorf("got %s, want abcabc", got)
	}
}

// predictedTTFT returns what an smetric expects of a prompt that takes 4,000 of work on its only worker, or 0 if it knows no rate.
func predictedTTFT(t *testing.T, r *Router) float64 {
	a := decide(t, r, "", Prompt{Length: 1000})
	r.End(a, schema.Failed, time.Unix(9, 0))
	return a.Row.Candidates[0].Scores["ttft_s"]
}

func TestSMetricCountsWorkUntilTheFirstTokenOrTheEnd(t *testing.T) {
	r, now := colocated(smetricConfig("C_ATT=0"), "a"), time.Unix(2, 0)
	first, second := decide(t, r, "", Prompt{Length: 500}), decide(t, r, "", Prompt{Length: 250})
	got := []float64{predictedTTFT(t, r)}
	for _, event := range []func(){
		func() { r.FirstToken(first, now) },
		func() { r.End(first, schema.Failed, now) },
		func() { r.End(second, schema.Failed, now) },
	} {
		event()
		got = append(got, predictedTTFT(t, r))
	}
	if want := "[0.7 0.5 0.5 0.4]"; fmt.Sprint(got) != want {
		t.Errorf("it predicts TTFTs of %v, want %s", got, want)
	}
}

func TestSMetricLearnsTheRateOfItsFasterPrefills(t *testing.T) {
	r := colocated(smetricConfig("C_ATT=0", "PREFILL_RATE=null"), "a")
	serve := func(seconds ...int64) float64 {
		for _, ttft := range seconds {
			a := decide(t, r, "", Prompt{Length: 1000})
			r.FirstToken(a, time.Unix(1+ttft, 0))
			r.End(a, schema.Failed, time.Unix(99, 0))
		}
		return predictedTTFT(t, r)
	}
	got := []float64{serve(1, 2, 4, 4, 4, 4, 4), serve(4)}
	for range 62 {
		serve(8)
	}
	if got, want := fmt.Sprint(append(got, serve())), "[0 2 8]"; got != want {
		t.Errorf("after 7, 8 and 70 requests it predicts %s, want %s", got, want)
	}
	if left := len(r.pools[Colocated].policy.(*smetric).startedAt); left > 0 {
		t.Errorf("it still holds %d requests that have ended", left)
	}
}

func TestSMetricTrimsItsTreeEveryHalfMinute(t *testing.T) {
	r, prompt := colocated(smetricConfig("MAX_TREE_SIZE=512"), "a"), TokenPrompt("", make([]uint32, 640), fineBlockSize)
	var hits []int
	for _, second := range []int64{1, 30, 31} {
		a, _ := r.Decide(Request{Prompt: prompt}, time.Unix(second, 0))
		hits = append(hits, a.Row.CacheHit)
	}
	if want := "[0 640 128]"; fmt.Sprint(hits) != want {
		t.Errorf("the hits are %v, want %s", hits, want)
	}
}

func TestSMetricOptions(t *testing.T) {
	const want = "echo '{C_LIN: 1, C_ATT: 0.0001, PREFILL_RATE: null, SLACK: 0.25, HIT_RATIO: 0.1, TTFT_SLO_BASE: 0.2, TTFT_SLO_PER_CHAR: 0.0001, MAX_TREE_SIZE: 67108864}' > smetric.yaml" +
		" && vllm-router --vllm-pd-disaggregation --prefill-policy smetric --smetric-config smetric.yaml"
	if got := smetricConfig("prefill.slack=.25", "prefill_rate=null").Deployments(true)[0].Text; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	for _, option := range []string{"PREFILL_RATE=0", "PREFILL_RATE=NaN", "PREFILL_RATE=inf", "PREFILL_RATE=1e999", "PREFILL_RATE=fast", "enable_kv_events=true"} {
		if smetricConfig(option).CheckOptions(false) == nil {
			t.Errorf("%s was accepted", option)
		}
	}
	config := smetricConfig()
	config.DecodeRouting = SideRouting(SMetric)
	if err := config.CheckOptions(true); err == nil || !strings.Contains(err.Error(), "--decode-routing") {
		t.Errorf("for decode workers it gave %v", err)
	}
}
