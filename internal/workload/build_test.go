package workload

import (
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

const s = time.Second

func at(start, service, think time.Duration) Turn {
	return Turn{Input: 10, Output: 5, Start: start, Service: service, Think: think}
}

func chain(turns ...Turn) *Session {
	for i := range turns {
		turns[i].Parent = i - 1
	}
	return &Session{Turns: turns}
}

func built(sessions ...*Session) *Trace {
	t := &Trace{BlockSize: 4, Sessions: sessions}
	t.Build()
	return t
}

func TestNoServiceTimeIsCountedTwice(t *testing.T) {
	// The next turn was recorded at 10 s. This server takes 3 s, or else 20 s.
	for name, test := range map[string]struct {
		service, think time.Duration
		fast, slow     time.Duration
	}{
		"a think time":         {8 * s, 5 * s, 8 * s, 25 * s},
		"a think time of 0":    {Unknown, 0, 3 * s, 20 * s},
		"a service time":       {8 * s, Unknown, 5 * s, 22 * s},
		"overlapping requests": {11 * s, Unknown, 3 * s, 20 * s},
		"only starts":          {Unknown, Unknown, 10 * s, 20 * s},
	} {
		session := chain(at(0, test.service, Unknown), at(10*s, Unknown, test.think))
		built(session)
		if fast, slow := session.Turns[1].DueAfter(0, 3*s), session.Turns[1].DueAfter(0, 20*s); fast != test.fast || slow != test.slow {
			t.Errorf("with %s the turn is due at %v or %v, want %v or %v", name, fast, slow, test.fast, test.slow)
		}
	}
}

func TestParentAwaitsOnlyTheSubagentsThatItWaitedFor(t *testing.T) {
	child := func(id string, start, service time.Duration) *Session {
		session := chain(at(start, service, Unknown))
		session.ID, session.Async = id, id == "async"
		return session
	}
	// The think time before the turn at 12 s includes the subagents' run.
	parent := chain(at(0, s, Unknown), at(12*s, s, 11*s), at(40*s, s, 27*s))
	parent.Children = []*Session{
		child("outlasts", 5*s, 25*s), child("async", 4*s, s), child("second", 3*s, 7*s), child("first", 2*s, 2*s), child("last", 45*s, 5*s),
	}
	built(parent)

	awaited := func(i int) (ids []string) {
		for _, index := range parent.Turns[i].Awaits {
			ids = append(ids, parent.Children[index].ID)
		}
		return ids
	}
	if turn := parent.Turns[1]; !slices.Equal(awaited(1), []string{"first", "second"}) || turn.Wait != 0 || turn.Remainder != 2*s {
		t.Errorf("turn 2 awaits %v: %+v", awaited(1), turn)
	}
	if turn := parent.Turns[2]; !slices.Equal(awaited(2), []string{"outlasts"}) || turn.Remainder != 10*s || turn.Due != 40*s {
		t.Errorf("turn 3 awaits %v: %+v", awaited(2), turn)
	}
	if last := parent.Children[4]; last.After != 2 || last.Delay != 4*s || !last.FromFinish || parent.End != 50*s {
		t.Errorf("the last subagent starts %v after turn index %d, and the session ends at %v", last.Delay, last.After, parent.End)
	}
}

// drawSession draws a session whose requests have service times and do not overlap.
func drawSession(t *rapid.T, start time.Duration, depth int) *Session {
	// Steps of 2 s keep clear of the slack that Build allows a recorded clock.
	draw := func(most int) time.Duration { return 2 * s * time.Duration(rapid.IntRange(0, most).Draw(t, "")) }
	var turns []Turn
	next := start
	for range rapid.IntRange(1, 5).Draw(t, "turns") {
		think, service := draw(5), 2*s+draw(2)
		turns = append(turns, at(next+think, service, rapid.SampledFrom([]time.Duration{think, Unknown}).Draw(t, "think")))
		next += think + service
	}
	session := chain(turns...)
	for range rapid.IntRange(0, depth).Draw(t, "subagents") {
		child := drawSession(t, start+draw(20)-4*s, depth-1)
		child.Async = rapid.Bool().Draw(t, "async")
		session.Children = append(session.Children, child)
	}
	return session
}

func TestTimelineRepeatsTheRecording(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		trace := built(drawSession(t, -100*s, 2), drawSession(t, -120*s, 2))
		faster := trace.Edit(func(edited *Trace) {
			for _, session := range edited.Sessions {
				session.ScaleTimes(0.5)
			}
		})
		if trace.Sessions[0].Start != 0 || 2*faster.Totals().End != trace.Totals().End {
			t.Fatalf("starts at %v; ends at %v, and at %v twice as fast", trace.Sessions[0].Start, trace.Totals().End, faster.Totals().End)
		}
		for _, top := range slices.Concat(trace.Sessions, faster.Sessions) {
			for turn := range top.AllTurns() {
				if top.Start+turn.Due != turn.Start || turn.End > top.End {
					t.Fatalf("in a session from %v for %v: %+v", top.Start, top.End, turn)
				}
			}
		}
	})
}

func TestTimelineDoesNotOverflow(t *testing.T) {
	session := chain(slices.Repeat([]Turn{at(0, MaxTime, MaxTime)}, 40)...)
	trace := built(session).Edit(func(edited *Trace) { edited.Sessions[0].ScaleTimes(math.Inf(1)) })
	for turn := range trace.AllTurns() {
		if turn.Start != 0 || turn.Due < 0 || turn.End < turn.Due {
			t.Fatalf("%+v", turn)
		}
	}
}

func TestContinuesNeedsTheWholeBlocksAndRoom(t *testing.T) {
	for name, test := range map[string]struct {
		input int
		ids   []uint64
		want  bool
	}{
		"replaces the partial block": {15, []uint64{1, 2, 8, 9}, true},
		"has no room for the reply":  {14, []uint64{1, 2, 8, 9}, false},
		"changes a whole block":      {15, []uint64{1, 7, 3, 9}, false},
		"has no ids":                 {15, nil, true},
	} {
		var tree Tree
		session := chain(at(0, s, Unknown), at(s, s, Unknown))
		first, second := &session.Turns[0], &session.Turns[1]
		first.Prefix = tree.Insert(Global, nil, []uint64{1, 2, 3})
		second.Input, second.Prefix = test.input, tree.Insert(Global, nil, test.ids)
		built(session)
		if second.Continues != test.want || (first.LastContinuation == 1) != test.want {
			t.Errorf("a turn that %s: continues %v, last continuation %d", name, second.Continues, first.LastContinuation)
		}
	}
}

func TestSharing(t *testing.T) {
	var tree Tree
	session := func(ids ...uint64) *Session {
		turn := at(0, s, Unknown)
		turn.Input, turn.Prefix = 4*len(ids), tree.Insert(Global, nil, ids)
		return chain(turn, turn)
	}
	parent := session(1, 2, 3, 4)
	parent.Children = []*Session{session(1, 2, 3, 5)}
	trace := built(parent, session(1, 2, 6), session(1, 7), session(8))

	type marks struct {
		trees          int
		shared, common bool
	}
	var got []marks
	for _, node := range parent.Turns[0].Prefix.AppendPath(nil) {
		got = append(got, marks{node.SessionTrees, node.Shared, node.SystemPrompt})
	}
	// Two sessions of four are not more than half.
	if want := []marks{{3, true, true}, {2, true, false}, {1, true, false}, {1, false, false}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if got := trace.SharedTokens(&parent.Turns[0]); got != 8 {
		t.Errorf("%d tokens are shared with other sessions, want 8", got)
	}
}

func TestOfferedLoadAndLiveSessions(t *testing.T) {
	trace := built(chain(at(0, s, Unknown), at(15*s, s, Unknown), at(39*s, s, Unknown)), chain(at(0, 2*s, Unknown)))
	// From 10 to 20 s, first turns come throughout, the second turn for half the time, and the third not yet.
	if got := trace.OfferedLoad(10*s, 20*s); got != 2.5/4 {
		t.Errorf("offered load %v", got)
	}
	if early, late := trace.LiveSessions(10*s), trace.LiveSessions(time.Hour); early != 6 || late != 21 || trace.LongestLife() != 40*s {
		t.Errorf("%v live sessions, then %v; the longest lives %v", early, late, trace.LongestLife())
	}
}

func TestTurnRoundedToBeforeItsSubagentsEndAwaitsIt(t *testing.T) {
	parent := chain(at(0, s, Unknown), at(10*s, s, Unknown), at(20*s, s, Unknown))
	parent.Children = []*Session{chain(at(2*s, 8900*time.Millisecond, Unknown))}
	built(parent)
	if len(parent.Turns[1].Awaits) != 1 {
		t.Errorf("got %+v", parent.Turns)
	}
}

func TestOverlongCountsLengthsAsPlayed(t *testing.T) {
	trace := built(chain(at(0, s, Unknown)))
	shrunk := trace.Edit(func(t *Trace) { t.Shrink = 5 })
	if whole, small := trace.Overlong(3), shrunk.Overlong(3); whole != 1 || small != 0 {
		t.Errorf("got %d and %d, want 1 and 0", whole, small)
	}
}
