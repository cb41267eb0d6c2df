package traffic_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/ingest/rows"
	"github.com/turnload/turnload/internal/ingest/traffic"
	"github.com/turnload/turnload/internal/workload"
)

// A testLog has blocks of 10 tokens, so that hits can be worked out by hand.
type testLog struct {
	*traffic.Log
	builder *rows.Builder
	calls   []*traffic.Call
}

func newLog() *testLog {
	builder := rows.NewBuilder("test")
	builder.Trace.BlockSize = 10
	return &testLog{Log: traffic.NewLog(builder), builder: builder}
}

func name(text string) traffic.Name { return traffic.NameOf([]byte(text)) }

// call adds a request that takes a second, and starts ten seconds after the one before.
func (l *testLog) call(session string, input, cached int) *traffic.Call {
	c := l.Add(rows.Position{File: new("test"), Line: len(l.calls) + 1})
	c.Session, c.Input, c.Cached, c.Output = name(session), input, cached, 1
	c.Start, c.Service = time.Duration(len(l.calls))*10*time.Second, time.Second
	l.calls = append(l.calls, c)
	return c
}

func (l *testLog) finish() { l.Finish(traffic.Settings{}) }

// hits finishes the log, and returns how many tokens each call finds in a cache that never evicts.
func (l *testLog) hits(t *testing.T) (hits []int) {
	t.Helper()
	l.finish()
	seen := workload.PrefixSet{}
	for _, c := range l.calls {
		hits = append(hits, 10*seen.Add(c.Prefix).Len())
		if c.Prefix.Len() != c.Input/10 {
			t.Errorf("a prompt of %d tokens has %d blocks", c.Input, c.Prefix.Len())
		}
	}
	return hits
}

func (l *testLog) expectHits(t *testing.T, want ...int) {
	t.Helper()
	if hits := l.hits(t); !slices.Equal(hits, want) {
		t.Errorf("the hits are %v, want %v", hits, want)
	}
}

func (l *testLog) expectNote(t *testing.T, want string) {
	t.Helper()
	if notes := strings.Join(l.builder.Trace.Notes, "\n"); !strings.Contains(notes, want) {
		t.Errorf("no note says %q:\n%s", want, notes)
	}
}

func TestFirstTurnsShareWhatTheyReadUpToTheUsualRead(t *testing.T) {
	log := newLog()
	log.call("a", 1000, 300)
	log.call("b", 1000, 300)
	log.call("c", 1000, 100)
	log.call("d", 1000, 0)
	// These read their own history, which no other session has.
	log.call("resumed", 1000, 900)
	log.call("resumed too", 1000, 800)
	log.expectHits(t, 0, 300, 100, 0, 300, 300)
}

func TestOfTwoUsualReadsTheSmallerIsTheSystemPrompt(t *testing.T) {
	log := newLog()
	log.call("a", 1000, 300)
	log.call("resumed", 1000, 900)
	log.call("b", 1000, 300)
	log.call("resumed too", 1000, 900)
	log.expectHits(t, 0, 300, 300, 300)
}

func TestATurnKeepsOfTheOneBefore(t *testing.T) {
	for what, c := range map[string]struct{ input, cached, want int }{
		"all, if it is longer, even after an eviction": {1500, 0, 1000},
		"all, if it is as long, as a retry is":         {1000, 0, 1000},
		"what was cached, if it is shorter":            {800, 405, 400},
		"nothing, if it is shorter and missed":         {800, 0, 0},
	} {
		t.Run(what, func(t *testing.T) {
			log := newLog()
			log.call("a", 1000, 0)
			log.call("a", c.input, c.cached)
			log.expectHits(t, 0, c.want)
		})
	}
}

func TestATurnPassesOverShortSideCalls(t *testing.T) {
	log := newLog()
	for _, input := range []int{1000, 100, 90, 80, 70, 1200} {
		log.call("a", input, 0)
	}
	log.expectHits(t, 0, 0, 0, 0, 0, 1000)
}

func TestATurnBuildsOnTheLatestOfItsLength(t *testing.T) {
	// The second turn has undone some of the first, and the third goes on from the second.
	log := newLog()
	log.call("a", 1000, 0)
	log.call("a", 800, 600)
	log.call("a", 1200, 800)
	log.expectHits(t, 0, 600, 800)
}

func TestModelsShareNoPrefix(t *testing.T) {
	log := newLog()
	log.call("a", 1000, 300).Model = name("large")
	log.call("a", 1100, 0).Model = name("small")
	log.call("a", 1200, 1000).Model = name("large")
	log.call("b", 1000, 300).Model = name("small")
	log.expectHits(t, 0, 0, 1000, 0)
}

func TestACompactionKeepsOnlyTheSystemPrompt(t *testing.T) {
	log := newLog()
	log.call("a", 1000, 300)
	log.call("a", 1100, 300).NewContext = true
	log.expectHits(t, 0, 300)
}

func TestSubagentsHaveASystemPromptOfTheirOwn(t *testing.T) {
	log := newLog()
	log.call("main", 1000, 300)
	log.call("first", 1000, 200).ParentSession = name("main")
	log.call("second", 1000, 200).ParentSession = name("main")
	log.expectHits(t, 0, 0, 200)
}

func TestLaterTurnsSayNothingOfTheSystemPrompt(t *testing.T) {
	log := newLog()
	log.call("a", 1000, 300)
	log.call("a", 1100, 1000)
	log.call("a", 1200, 1100)
	log.call("b", 1000, 300)
	log.call("resumed", 1000, 900)
	log.call("resumed too", 1000, 900)
	log.expectHits(t, 0, 1000, 1100, 300, 300, 300)
}

func TestAGatewaysRowsShareAllThatTheyRead(t *testing.T) {
	// Each row has an id of its own, so none is known to be a first turn.
	log := newLog()
	log.call("1", 1000, 300).LooseSession = true
	log.call("2", 1000, 900).LooseSession = true
	log.call("3", 1000, 800).LooseSession = true
	log.expectHits(t, 0, 300, 800)
}
