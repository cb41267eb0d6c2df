package route

import (
	"bytes"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/schema"
)

func named(index int, rank *int) string {
	if rank == nil {
		return fmt.Sprint(index, " ")
	}
	return fmt.Sprint(index, "r", *rank, " ")
}

func TestEachRankIsAWorkerWithItsOwnCache(t *testing.T) {
	r := NewRouter(usual(Sticky), []string{"a", "b"}, nil)
	r.SetRanks(0, []int{2, 3})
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
	r.SetFault(0, errors.New("gone"))
	for _, session := range []string{"x", "y"} {
		if row := decide(t, r, session, counted(1)).Row; row.ChosenIndex != 1 {
			t.Errorf("%s went to a rank of a server that is down", session)
		}
	}
}

func TestSessionsAndBookingsOutliveAChangeOfRanks(t *testing.T) {
	r := NewRouter(usual(Sticky), []string{"a", "b"}, nil)
	r.SetRanks(0, []int{0, 1})
	decide(t, r, "x", counted(1))
	onLostRank := decide(t, r, "y", counted(2))
	decide(t, r, "z", counted(4))
	r.SetRanks(0, nil)
	r.End(onLostRank, schema.Cut, time.Unix(2, 0))
	wantLoads(t, r, "with one rank left", "[{1 1 1} {1 4 4}]")
	if z, y := decide(t, r, "z", counted(1)).Row, decide(t, r, "y", counted(1)).Row; z.ChosenURL != "b" || y.Decision == Affinity || y.ChosenRank != nil {
		t.Errorf("z got %+v\ny got %+v", z, y)
	}
}

func TestSplitClusterRotatesOverTheRanksOfBothKinds(t *testing.T) {
	r := NewRouter(DefaultConfig(), []string{"p"}, []string{"d", "e"})
	r.SetRanks(0, []int{0, 1})
	r.SetRanks(1, []int{0, 1})
	got := ""
	for range 4 {
		row := decide(t, r, "", counted(1)).Row
		got += named(row.PrefillIndex, row.PrefillRank) + named(row.DecodeIndex, row.DecodeRank)
	}
	if want := "0r0 1r0 0r1 1r1 0r0 2 0r1 1r0 "; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestLastServerOfAKindIsNotPassedOver(t *testing.T) {
	r := NewRouter(DefaultConfig(), []string{"p"}, []string{"d", "e"})
	r.SetRanks(0, []int{0, 1})
	fault := errors.New("unwell")
	if got := [3]bool{r.PassOver(0, fault), r.PassOver(1, fault), r.PassOver(2, fault)}; got != [3]bool{false, true, false} || r.Outage() != nil {
		t.Errorf("passed over: %v; outage: %v", got, r.Outage())
	}
}

func TestShadowForgetsWhenTheLargestTierDoes(t *testing.T) {
	r := NewRouter(usual(Unified), []string{"a"}, nil)
	r.SetCacheSize(0, CacheSize{Pool: 1024, Host: 2048})
	r.SetRanks(0, []int{0, 1})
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
