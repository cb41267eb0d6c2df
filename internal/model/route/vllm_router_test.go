package route

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"
)

func localURLs(count int) (urls []string) {
	for i := range count {
		urls = append(urls, fmt.Sprint("http://127.0.0.1:", 8001+i))
	}
	return urls
}

// places returns the URL of the worker of each of so many sessions.
func places(t *testing.T, r *Router, sessions int) (urls []string) {
	for n := range sessions {
		urls = append(urls, decide(t, r, fmt.Sprint(strings.Repeat("k", n%9), n), counted(1)).Row.ChosenURL)
	}
	return urls
}

func TestConsistentHashHasTheRealRing(t *testing.T) {
	got := ""
	for _, url := range places(t, colocated(usual(ConsistentHash), localURLs(5)...), 40) {
		got += url[len(url)-1:]
	}
	// As under vllm-router 0.1.17.
	if want := "3311312224334535152131544114251135341545"; got != want {
		t.Errorf("the sessions are on workers %s, want %s", got, want)
	}
}

func TestConsistentHashFollowsTheWorkersThatAreUp(t *testing.T) {
	const sessions = 300
	urls := localURLs(4)
	r := colocated(usual(ConsistentHash), urls[:3]...)
	ofThree := places(t, r, sessions)
	joined := r.Join(Server{URL: urls[3]})
	ofFour := places(t, r, sessions)
	for i := range ofFour {
		if ofFour[i] != ofThree[i] && ofFour[i] != urls[3] {
			t.Fatalf("session %d moved from %s to %s", i, ofThree[i], ofFour[i])
		}
	}
	if !slices.Contains(ofFour, urls[3]) {
		t.Error("the new worker got no session")
	}
	r.Update(joined, func(s *Server) { s.Fault = errors.New("gone") })
	if !slices.Equal(places(t, r, sessions), ofThree) {
		t.Error("a worker that is down differs from one that never joined")
	}
}

func TestTextKey(t *testing.T) {
	for text, want := range map[string]string{
		``: "request:",
		`{"user":"u","session_params":{"a":{},"session_id":7}}`: "session:7",
		`{"session_params":{"a":1},"user" : "u"}`:               "user:u",
		`{"session_params":{"session_id":"s"`:                   "session:s",
		`{"role":"user","user":"u","user_id":"i"}`:              "user:i",
		`{"user_id":"{\"session_id\":\"s\"}"}`:                  `user:{\`,
		`{'session_id':'s'}`:                                    "session:s",
		`a user: b c`:                                           "user:b",
		`user: "open`:                                           `request:user: "open`,
		`user:`:                                                 "request:user:",
	} {
		if got := TextKey([]byte(text)); got != want {
			t.Errorf("%s has the key %s, want %s", text, got, want)
		}
	}
}

func TestDrawsAreEvenAmongWorkersThatAreUp(t *testing.T) {
	const draws = 6000
	// Of the three that are up, the least busy is in two of three pairs, and the next wins the third.
	for _, test := range []struct {
		policy PolicyName
		role   Role
		shares []float64
	}{
		{Random, Colocated, []float64{1. / 3, 0, 1. / 3, 1. / 3}},
		{PowerOfTwo, Colocated, []float64{0, 0, 2. / 3, 1. / 3}},
		{PowerOfTwo, Prefill, []float64{1. / 3, 0, 1. / 3, 1. / 3}},
		{PowerOfTwo, Decode, []float64{1. / 3, 0, 1. / 3, 1. / 3}},
	} {
		config := usual(test.policy)
		p := test.policy.listed().build(&options{role: test.role})
		q := ask(config, noWorker, loaded(9, 0, 0, 0), down(loaded(0, 0, 0, 0)), loaded(1, 0, 0, 0), loaded(2, 0, 0, 0))
		q.random = NewRouter(config).random
		counts := make([]int, len(test.shares))
		for range draws {
			counts[p.choose(q).worker]++
		}
		for i, want := range test.shares {
			if got := float64(counts[i]) / draws; math.Abs(got-want) > 0.03 || (got == 0) != (want == 0) {
				t.Errorf("%s among %s workers gave worker %d a share of %.3f, want %.3f", test.policy, test.role, i, got, want)
			}
		}
	}
}

func TestPowerOfTwoTakesTheOnlyWorker(t *testing.T) {
	if _, err := colocated(usual(PowerOfTwo), "a").Decide(Request{}, time.Time{}); err != nil {
		t.Error(err)
	}
}
