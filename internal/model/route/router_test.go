package route

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/schema"
)

// counted returns the prompt 0, 1, ... of the given length, in the default blocks.
func counted(length int) Prompt {
	ids := make([]uint32, length)
	for i := range ids {
		ids[i] = uint32(i)
	}
	return TokenPrompt("", ids, DefaultBlockSize)
}

func colocated(config Config, urls ...string) *Router {
	r := NewRouter(config)
	for _, url := range urls {
		r.Join(Server{URL: url})
	}
	return r
}

func disaggregated(config Config, prefill []string, decode ...string) *Router {
	r := NewRouter(config)
	for _, url := range prefill {
		r.Join(Server{URL: url, Role: Prefill})
	}
	for _, url := range decode {
		r.Join(Server{URL: url, Role: Decode})
	}
	return r
}

func decide(t *testing.T, r *Router, session string, prompt Prompt) *Assignment {
	t.Helper()
	b, err := r.Decide(Request{Session: session, Prompt: prompt}, time.Unix(1, 0))
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func wantLoads(t *testing.T, r *Router, when, want string) {
	t.Helper()
	var loads []schema.Load
	for _, w := range r.Workers() {
		loads = append(loads, w.Load)
	}
	if got := fmt.Sprint(loads); got != want {
		t.Errorf("%s the loads are %s, want %s", when, got, want)
	}
}

func TestLoadFollowsARequestOnTheCallersClock(t *testing.T) {
	r := colocated(usual(Sticky), "a", "b")
	first, second := decide(t, r, "s", counted(600)), decide(t, r, "s", counted(700))
	wantLoads(t, r, "after two turns", "[{2 1300 788} {0 0 0}]")
	r.FirstToken(second, time.Unix(2, 0))
	wantLoads(t, r, "after a first token", "[{2 1300 600} {0 0 0}]")
	r.End(second, schema.Finished, time.Unix(3, 0))
	r.End(first, schema.Abandoned, time.Unix(4, 0))
	r.End(first, schema.Abandoned, time.Unix(4, 0))
	wantLoads(t, r, "at the end", "[{0 0 0} {0 0 0}]")
	if row := second.Row; [3]float64{row.DecidedAt, *row.FirstTokenAt, row.DoneAt} != [3]float64{1, 2, 3} {
		t.Errorf("the times are wrong in %+v", row)
	}
}

func TestDisaggregatedRequestLeavesEachWorkerInItsTime(t *testing.T) {
	r := disaggregated(DefaultConfig(), []string{"p"}, "d", "e")
	b := decide(t, r, "", counted(10))
	wantLoads(t, r, "at the start", "[{1 10 10} {1 10 0} {0 0 0}]")
	if next := decide(t, r, "", counted(5)); next.Row.MeanRequests != 1 {
		t.Errorf("the prefill workers' mean load is %v, want 1", next.Row.MeanRequests)
	}
	r.PrefillDone(b, time.Unix(2, 0))
	wantLoads(t, r, "after the prefill", "[{1 5 5} {1 10 0} {1 5 0}]")
	r.Update(1, fail)
	if err := r.ReplaceDecode(b, time.Unix(2, 0)); err != nil || b.Row.DecodeURL != "e" {
		t.Errorf("moved to %s: %v", b.Row.DecodeURL, err)
	}
	wantLoads(t, r, "after the move", "[{1 5 5} {0 0 0} {2 15 0}]")
	r.Update(2, fail)
	if _, err := r.Decide(Request{Prompt: counted(1)}, time.Unix(3, 0)); !errors.Is(err, ErrNoWorker) {
		t.Errorf("without a decode worker the error is %v", err)
	}
}

func TestRequestsWithoutASessionShareNoAffinity(t *testing.T) {
	r := colocated(usual(Sticky), "a", "b")
	decide(t, r, "", counted(10))
	if row := decide(t, r, "", counted(10)).Row; row.AffinityIndex != nil || row.SessionID != nil || row.ChosenIndex != 1 {
		t.Errorf("got %+v", row)
	}
}

func TestOnlyTheLongestIdleSessionIsForgotten(t *testing.T) {
	r := colocated(usual(Sticky), "a")
	r.pools[Colocated].sessions.Resize(2)
	for _, session := range []string{"a", "b", "a", "", "c"} {
		decide(t, r, session, counted(1))
	}
	if decide(t, r, "a", counted(1)).Row.AffinityIndex == nil || decide(t, r, "b", counted(1)).Row.AffinityIndex != nil {
		t.Error("want a remembered, and b forgotten")
	}
}

func TestWorkerThatWasDownHasAnEmptyShadow(t *testing.T) {
	r := colocated(DefaultConfig(), "a")
	decide(t, r, "s", counted(600))
	r.Update(0, fail)
	r.Update(0, restart)
	if hit := decide(t, r, "s", counted(600)).Row.CacheHit; hit != 0 {
		t.Errorf("the hit is %d", hit)
	}
}

func TestOnlyTheSessionsOfAPrefillWorkerThatIsDownMove(t *testing.T) {
	config := DefaultConfig().Resolved()
	config.PrefillRouting = BySession
	r := disaggregated(config, []string{"a", "b", "c"}, "d")
	var before [30]int
	for session := range before {
		before[session] = decide(t, r, fmt.Sprint(session), counted(1)).Row.ChosenIndex
	}
	r.Update(0, fail)
	for session, was := range before {
		if now := decide(t, r, fmt.Sprint(session), counted(1)).Row.ChosenIndex; now == 0 || (was != 0 && now != was) {
			t.Errorf("session %d went from worker %d to %d", session, was, now)
		}
	}
}
