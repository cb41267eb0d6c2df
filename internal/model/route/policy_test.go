package route

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/schema"
)

const promptLength = 1000

func usual(policy PolicyName) Config {
	config := DefaultConfig()
	config.Policy = policy
	return config.Resolved()
}

func loaded(requests, ongoing, pending, hit int) schema.Candidate {
	return schema.Candidate{WorkerState: schema.WorkerState{Load: schema.Load{NumRequests: requests, OngoingTokens: ongoing, PendingPrefillTokens: pending}}, CacheHit: hit}
}

func down(c schema.Candidate) schema.Candidate {
	c.Down = true
	return c
}

// ask returns the query for a prompt of promptLength.
func ask(config Config, affinity int, candidates ...schema.Candidate) query {
	for i := range candidates {
		c := &candidates[i]
		c.LinearScore, c.LMetricScore = config.linearScore(c), config.lmetricScore(c, promptLength)
	}
	return query{Request: &Request{Prompt: Prompt{Length: promptLength}}, candidates: candidates, affinity: affinity}
}

func newPolicy(config Config) policy { return config.sides(nil)[Colocated].policy }

func TestPolicies(t *testing.T) {
	type workers = []schema.Candidate
	idle := loaded(0, 0, 0, 0)
	for _, c := range []struct {
		name     string
		config   Config
		affinity int
		workers  workers
		want     string // worker, decision and score
	}{
		{"load_only ignores cache and session", usual(LoadOnly), 0, workers{loaded(2, 0, 0, 1000), loaded(1, 9000, 9000, 0)}, "1 load_only 1"},
		{"sticky starts as load_only", usual(Sticky), noWorker, workers{loaded(2, 0, 0, 1000), idle}, "1 load_only 0"},
		{"sticky stays under any load", usual(Sticky), 1, workers{idle, loaded(99, 9000, 9000, 0)}, "1 affinity 99"},
		{"linear trades load for cache", usual(Linear), 0, workers{loaded(1, 100, 0, 0), loaded(9, 600, 0, 512)}, "1 linear 88"},
		{"alpha weighs the cache", Config{Policy: Linear, LinearOptions: LinearOptions{0.5}}, 1, workers{loaded(1, 100, 0, 0), loaded(9, 600, 0, 512)}, "0 linear 100"},
		{"lmetric multiplies", usual(LMetric), noWorker, workers{loaded(1, 0, 600, 0), loaded(3, 0, 12, 512)}, "1 lmetric 1500"},
		{"lmetric keeps no affinity", usual(LMetric), 0, workers{loaded(1, 0, 0, 999), idle}, "1 lmetric 0"},
		{"lmetric plus one", Config{Policy: LMetric, LMetricOptions: LMetricOptions{true}}, noWorker, workers{idle, loaded(1, 0, 0, 900)}, "1 lmetric 200"},
		{"lmetric ties go to fewer new tokens", usual(LMetric), noWorker, workers{loaded(1, 0, 0, 0), loaded(2, 0, 0, 500)}, "1 lmetric 1000"},
		{"and then to fewer requests", usual(LMetric), noWorker, workers{loaded(2, 0, 0, 0), loaded(1, 0, 1000, 0)}, "1 lmetric 2000"},
		{"unified places a new session", usual(Unified), noWorker, workers{loaded(1, 0, 0, 999), idle}, "1 fallback_new 0"},
		{"unified stays above half cached", usual(Unified), 1, workers{idle, loaded(1, 0, 0, 501)}, "1 affinity 499"},
		{"unified moves at half cached", usual(Unified), 1, workers{idle, loaded(1, 0, 0, 500)}, "0 fallback_low_cache 0"},
		{"unified counts a mean under 1 as 1", usual(Unified), 2, workers{idle, idle, loaded(2, 0, 0, 900)}, "2 affinity 200"},
		{"unified stays at twice the mean", usual(Unified), 2, workers{idle, loaded(3, 0, 0, 0), loaded(6, 0, 0, 900)}, "2 affinity 600"},
		{"unified moves above it", usual(Unified), 2, workers{idle, loaded(3, 0, 0, 0), loaded(7, 0, 0, 900)}, "0 fallback_overload 0"},
		{"the factor is a setting", Config{Policy: Unified, UnifiedOptions: UnifiedOptions{3}}, 2, workers{idle, idle, loaded(7, 0, 0, 900)}, "2 affinity 700"},
		{"the mean leaves out workers that are down", usual(Unified), 2, workers{down(idle), idle, loaded(8, 0, 0, 900)}, "2 affinity 800"},
	} {
		choice := newPolicy(c.config).choose(ask(c.config, c.affinity, c.workers...))
		if got := fmt.Sprintf("%d %s %v", choice.worker, choice.decision, *choice.score); got != c.want || choice.tieBreak {
			t.Errorf("%s: got %s, tie %v; want %s", c.name, got, choice.tieBreak, c.want)
		}
	}
}

var simpleRules = []PolicyName{RoundRobin, LoadOnly, Sticky, Linear, LMetric, Unified}

func TestTiesRotateEvenly(t *testing.T) {
	idle, busy := loaded(0, 0, 0, 0), loaded(1, 1, 1, 0)
	for _, policy := range simpleRules {
		var choice choice
		p := newPolicy(usual(policy))
		got, want := "", "034034 true"
		for range 6 {
			choice = p.choose(ask(usual(policy), noWorker, idle, busy, down(idle), idle, idle))
			got += fmt.Sprint(choice.worker)
		}
		if policy == RoundRobin {
			want = "013401 false"
		}
		if got = fmt.Sprint(got, " ", choice.tieBreak); got != want {
			t.Errorf("%s: got %s, want %s", policy, got, want)
		}
	}
}

func TestUnifiedMovesItsRotationOnlyWhenItFallsBack(t *testing.T) {
	config, idle := usual(Unified), loaded(0, 0, 0, 0)
	p, got := newPolicy(config), ""
	for _, affinity := range []int{noWorker, 2, noWorker} {
		got += fmt.Sprint(p.choose(ask(config, affinity, idle, idle, loaded(1, 0, 0, 900))).worker)
	}
	if got != "021" {
		t.Errorf("got %s, want 021", got)
	}
}

// fastest is a policy with an option, state and a named score: it takes the
// worker whose last first token came soonest, and guesses for one that has had none.
type fastest struct {
	guess time.Duration

	rotation
	startedAt map[*leg]time.Time
	ttft      map[*worker]time.Duration
	events    []string
}

// useFastest gives a role that policy.
func useFastest(r *Router, role Role) *fastest {
	p := &fastest{guess: 2 * time.Second, startedAt: map[*leg]time.Time{}, ttft: map[*worker]time.Duration{}}
	r.pools[role].name, r.pools[role].policy = "fastest", p
	return p
}

func (p *fastest) choose(q query) choice {
	for i, w := range q.workers {
		q.candidates[i].SetScore("ttft_s", cmp.Or(p.ttft[w], p.guess).Seconds())
	}
	return p.lowest(q, "fastest", func(a, b *schema.Candidate) int { return cmp.Compare(a.Scores["ttft_s"], b.Scores["ttft_s"]) })
}

func (p *fastest) note(event string, l *leg, now time.Time) {
	p.events = append(p.events, fmt.Sprintf("%s %s %d", l.worker.URL, event, now.Unix()))
}

func (p *fastest) started(l *leg, now time.Time) {
	p.note("started", l, now)
	p.startedAt[l] = now
}

func (p *fastest) firstToken(l *leg, now time.Time) {
	p.note("token", l, now)
	p.ttft[l.worker] = now.Sub(p.startedAt[l])
}

func (p *fastest) ended(l *leg, now time.Time) {
	p.note("ended", l, now)
	delete(p.startedAt, l)
}

func TestNewPolicyLearnsFromRequestsAndLogsItsScores(t *testing.T) {
	r := colocated(DefaultConfig(), "a", "b")
	useFastest(r, Colocated)
	slow, quick := decide(t, r, "", counted(1)), decide(t, r, "", counted(1))
	r.FirstToken(quick, time.Unix(2, 0))
	r.FirstToken(slow, time.Unix(6, 0))
	r.Join(Server{URL: "c"})
	row, err := json.Marshal(decide(t, r, "", counted(1)).Row)
	want := `"policy":"fastest","decision":"fastest","chosen_idx":1,.*` +
		`"lmetric_score":1,"scores":\{"ttft_s":5\}.*"scores":\{"ttft_s":1\}.*"scores":\{"ttft_s":2\}`
	if err != nil || !regexp.MustCompile(want).Match(row) {
		t.Errorf("got %s, %v", row, err)
	}
}

func TestEachSidesPolicyIsToldOfItsOwnLegsOnce(t *testing.T) {
	r := disaggregated(DefaultConfig(), []string{"p"}, "d", "e")
	prefill, decode := useFastest(r, Prefill), useFastest(r, Decode)
	a := decide(t, r, "", counted(1))
	r.PrefillDone(a, time.Unix(2, 0))
	r.Update(1, fail)
	if err := r.ReplaceDecode(a, time.Unix(3, 0)); err != nil {
		t.Fatal(err)
	}
	r.FirstToken(a, time.Unix(4, 0))
	r.End(a, schema.Finished, time.Unix(5, 0))
	r.End(a, schema.Finished, time.Unix(6, 0))
	got := fmt.Sprint(prefill.events, decode.events)
	if want := "[p started 1 p token 2 p ended 2] [d started 1 d ended 3 e started 3 e token 4 e ended 5]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestDecodeSideTakesAnyPolicy(t *testing.T) {
	r := disaggregated(DefaultConfig(), []string{"p"}, "d", "e")
	r.pools[Decode].policy = newPolicy(usual(Sticky))
	got := ""
	for _, session := range []string{"x", "x", "y", "x"} {
		got += decide(t, r, session, counted(1)).Row.DecodeURL
	}
	if got != "dded" {
		t.Errorf("got %s, want dded", got)
	}
}
