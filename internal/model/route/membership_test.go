package route

import (
	"bytes"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/schema"
)

var errGone = errors.New("gone")

func fail(s *Server)    { s.Fault = errGone }
func drain(s *Server)   { s.Draining = true }
func restart(s *Server) { s.Fault, s.Draining = nil, false }

func withRanks(ranks ...int) func(*Server) { return func(s *Server) { s.Ranks = ranks } }

func named(index int, rank *int) string {
	if rank == nil {
		return fmt.Sprint(index, " ")
	}
	return fmt.Sprint(index, "r", *rank, " ")
}

func TestEachRankIsAWorkerWithItsOwnCache(t *testing.T) {
	r := colocated(usual(Sticky), "a", "b")
	r.Update(0, withRanks(2, 3))
	got := ""
	for _, session := range []string{"x", "y", "z", "y", "x", "z"} {
		row := decide(t, r, session, counted(600)).Row
		got += fmt.Sprint(named(row.ChosenIndex, row.ChosenRank), row.CacheHit, ", ")
	}
	if want := "0r2 0, 0r3 0, 1 0, 0r3 512, 0r2 512, 1 512, "; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if b, _ := r.Decide(Request{Session: "x", Prompt: counted(1), Pin: new(1)}, time.Unix(1, 0)); *b.Row.ChosenRank != 3 || *b.Row.AffinityRank != 2 {
		t.Errorf("a pinned request went from rank %d to %d", *b.Row.AffinityRank, *b.Row.ChosenRank)
	}
	r.Update(0, fail)
	for _, session := range []string{"x", "y"} {
		if row := decide(t, r, session, counted(1)).Row; row.ChosenIndex != 1 {
			t.Errorf("%s went to a rank of a server that is down", session)
		}
	}
}

func TestSessionsAndRequestsOutliveAChangeOfRanks(t *testing.T) {
	r := colocated(usual(Sticky), "a", "b")
	r.Update(0, withRanks(0, 1))
	decide(t, r, "x", counted(1))
	onLostRank := decide(t, r, "y", counted(2))
	decide(t, r, "z", counted(4))
	r.Update(0, withRanks())
	r.End(onLostRank, schema.Cut, time.Unix(2, 0))
	wantLoads(t, r, "with one rank left", "[{1 1 1} {1 4 4}]")
	if z, y := decide(t, r, "z", counted(1)).Row, decide(t, r, "y", counted(1)).Row; z.ChosenURL != "b" || y.Decision == Affinity || y.ChosenRank != nil {
		t.Errorf("z got %+v\ny got %+v", z, y)
	}
}

func TestDisaggregatedClusterRotatesOverTheRanksOfBothKinds(t *testing.T) {
	r := disaggregated(DefaultConfig(), []string{"p"}, "d", "e")
	r.Update(0, withRanks(0, 1))
	r.Update(1, withRanks(0, 1))
	got := ""
	for range 4 {
		row := decide(t, r, "", counted(1)).Row
		got += named(row.PrefillIndex, row.PrefillRank) + named(row.DecodeIndex, row.DecodeRank)
	}
	if want := "0r0 1r0 0r1 1r1 0r0 2 0r1 1r0 "; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestLastServerOfARoleIsSpared(t *testing.T) {
	r := disaggregated(DefaultConfig(), []string{"p"}, "d", "e")
	r.Update(0, withRanks(0, 1))
	fault := errors.New("unwell")
	if got := [3]bool{r.FailUnlessLast(0, fault), r.FailUnlessLast(1, fault), r.FailUnlessLast(2, fault)}; got != [3]bool{false, true, false} || r.Outage() != nil {
		t.Errorf("failed: %v; outage: %v", got, r.Outage())
	}
}

func TestShadowForgetsWhenTheLargestTierDoes(t *testing.T) {
	r := colocated(usual(Unified), "a")
	r.Update(0, func(s *Server) { s.Cache = CacheSize{Pool: 1024, Host: 2048} })
	r.Update(0, withRanks(0, 1))
	hit := func(prompt Prompt) int {
		decide(t, r, "s", prompt)
		return decide(t, r, "s", prompt).Row.Candidates[0].CacheHit
	}
	if got := hit(counted(5000)); got != 2048 {
		t.Errorf("of token ids, %d hit", got)
	}
	// These 2,048 words fill host memory, and count as 3,072 tokens.
	words := TextPrompt("", bytes.Repeat([]byte(" token"), 2048), 512)
	if decide(t, r, "w", words); decide(t, r, "w", words).Row.CacheHit != words.Length {
		t.Error("words that the worker holds are forgotten")
	}
}

func TestIndicesStayAsServersJoinAndLeave(t *testing.T) {
	r := disaggregated(DefaultConfig(), []string{"p"}, "d")
	early := decide(t, r, "", counted(10))
	if index := r.Join(Server{URL: "q", Role: Prefill, Ranks: []int{0, 1}}); index != 2 {
		t.Errorf("the third server has the index %d", index)
	}
	r.Update(0, drain)
	row := decide(t, r, "", counted(5)).Row
	got := named(row.PrefillIndex, row.PrefillRank) + named(row.DecodeIndex, row.DecodeRank) + "of "
	for _, c := range row.Candidates {
		got += c.URL + named(c.Index, c.Rank)
	}
	if want := "2r0 1 of p0 q2r0 q2r1 d1 "; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	r.End(early, schema.Finished, time.Unix(2, 0))
	wantLoads(t, r, "after the early request", "[{0 0 0} {1 5 5} {0 0 0} {1 5 0}]")
}

func TestSessionLeavesAWorkerThatIsGoneAndDoesNotMoveBack(t *testing.T) {
	for name, leave := range map[string]func(*Server){"failed": fail, "draining": drain} {
		t.Run(name, func(t *testing.T) {
			r := colocated(usual(Sticky), "a", "b")
			inFlight := decide(t, r, "s", counted(600))
			if !r.Update(0, leave) || r.Update(0, leave) {
				t.Error("only the first update takes the server down")
			}
			moved := decide(t, r, "s", counted(700))
			if row := moved.Row; row.ChosenIndex != 1 || *row.AffinityIndex != 0 || row.Decision == Affinity || !row.Candidates[0].Down {
				t.Errorf("got %+v", row)
			}
			r.FirstToken(inFlight, time.Unix(2, 0))
			wantLoads(t, r, "while it is down", "[{1 600 0} {1 700 700}]")
			r.Update(0, restart)
			r.End(inFlight, schema.Finished, time.Unix(3, 0))
			wantLoads(t, r, "once it is back", "[{0 0 0} {1 700 700}]")
			if row := decide(t, r, "s", counted(700)).Row; row.ChosenIndex != 1 || row.Candidates[0].CacheHit != 0 {
				t.Errorf("got %+v", row)
			}
		})
	}
}

func TestNoPolicyBelievesInACacheThatWasLost(t *testing.T) {
	configs := []Config{dynamoWith("use_kv_events=false router_approximate_cache_policy=lru")}
	for _, name := range DefaultPolicy.Choices() {
		configs = append(configs, usual(PolicyName(name)))
	}
	for _, config := range configs {
		r := colocated(config, "a")
		r.Update(0, func(s *Server) { s.Cache.Pool = 10_000 })
		prompt := TokenPrompt("", make([]uint32, 2048), r.BlockSize())
		cut := decide(t, r, "s", prompt)
		r.Update(0, fail)
		r.Update(0, restart)
		r.End(cut, schema.Cut, time.Unix(1, 0)) // a worker may be back before its requests have ended
		if hit := decide(t, r, "s", prompt).Row.CacheHit; hit > 0 {
			t.Errorf("%s %v expects a hit of %d", config.Policy, config.Options, hit)
		}
	}
}

func TestGoodHealthDoesNotUndoADrain(t *testing.T) {
	r := colocated(DefaultConfig(), "a")
	r.Update(0, drain)
	if r.Update(0, func(s *Server) { s.Fault = nil }) || !r.Down(0) {
		t.Error("the server is back")
	}
}

func TestOutageLastsUntilEachRoleHasAWorker(t *testing.T) {
	r := NewRouter(DefaultConfig())
	for _, role := range []Role{Decode, Prefill} {
		if _, err := r.Decide(Request{}, time.Unix(1, 0)); !errors.Is(err, ErrNoWorker) {
			t.Fatalf("with %d workers the error is %v", len(r.Workers()), err)
		}
		r.Join(Server{Role: role})
	}
	decide(t, r, "", counted(1))
	r.Update(0, drain)
	r.Join(Server{Role: Decode, Fault: errGone})
	if err := r.Outage(); !errors.Is(err, ErrNoWorker) || !errors.Is(err, errGone) {
		t.Errorf("got %v, want the fault as the cause", err)
	}
}
