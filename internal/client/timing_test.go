package client

import (
	"fmt"
	"math"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/turnload/turnload/metrics"
)

// A piece is what one read brings, so many milliseconds after dispatch.
type piece struct {
	at   float64
	text string
}

// steps returns count pieces that come every 10 ms from a start. A # in data becomes the number of the piece.
func steps(start float64, count int, data string) (pieces []piece) {
	for i := range count {
		pieces = append(pieces, piece{start + 10*float64(i), events(strings.ReplaceAll(data, "#", fmt.Sprint(i+1)))})
	}
	return pieces
}

func text(tokens int) string {
	return `{"choices":[{"delta":{"content":"` + strings.Repeat(" tok", tokens) + `"}}]}`
}

// play returns the result of a reply of 80 tokens.
func play(t *testing.T, pieces ...[]piece) *Result {
	s := idleStream(80)
	s.result.Dispatch, s.result.Status = ms(0), metrics.StatusOK
	for _, p := range slices.Concat(pieces...) {
		if err := s.Consume([]byte(p.text), ms(0).Add(time.Duration(p.at*float64(time.Millisecond)))); err != nil {
			t.Fatal(err)
		}
	}
	s.resolveTiming()
	return &s.result
}

// In every case the engine makes its first token at 100 ms and one more every 10 ms, up to 890 ms.
func TestTPOTIsTheEnginesOrUnknown(t *testing.T) {
	const counting = `{"choices":[{"delta":{%s}}],"usage":{"prompt_tokens":7,"completion_tokens":#}}`
	one := func(at float64, text string) []piece { return []piece{{at, text}} }
	end := one(890, events(finish, usage(80)))
	var flushes, trickle, triples []piece
	for at := 290.0; at <= 890; at += 200 {
		flushes = append(flushes, piece{at, strings.Repeat(events(text(1)), 20)})
	}
	for i := range 80 {
		trickle = append(trickle, piece{890 + float64(i/40)*3 + float64(i)/50, events(text(1))})
	}
	for at := 120.0; at <= 870; at += 30 {
		triples = append(triples, piece{at, events(text(3))})
	}
	for name, c := range map[string]struct {
		pieces [][]piece
		want   string
	}{
		"a token an event":             {[][]piece{steps(100, 80, text(1)), end}, "100ms 10ms"},
		"a late finish":                {[][]piece{steps(100, 80, text(1)), one(1500, events(finish, usage(80)))}, "100ms 10ms"},
		"three tokens an event":        {[][]piece{triples, one(890, events(text(2))), end}, "120ms 10ms"},
		"a buffer that holds all":      {[][]piece{one(890, strings.Repeat(events(text(1)), 80)), end}, "890ms unknown"},
		"one that empties unevenly":    {[][]piece{trickle, one(896, events(finish, usage(80)))}, "890ms unknown"},
		"one event, then the finish":   {[][]piece{one(890, events(text(80))), one(950, events(finish, usage(80)))}, "890ms unknown"},
		"a buffer of 20 events":        {[][]piece{flushes, end}, "290ms 10ms"},
		"20 tokens in the first event": {[][]piece{one(290, events(text(20))), steps(300, 60, text(1)), end}, "290ms 10ms"},
		"the same, by its ids": {[][]piece{
			one(290, events(`{"choices":[{"text":"a","token_ids":[`+strings.Repeat("1,", 19)+`1]}]}`)),
			steps(300, 60, `{"choices":[{"text":"a long word","token_ids":[1]}]}`), end,
		}, "290ms 10ms"},
		"hidden reasoning": {[][]piece{
			steps(700, 20, text(1)),
			one(890, events(finish, `{"usage":{"prompt_tokens":7,"completion_tokens":80,"completion_tokens_details":{"reasoning_tokens":60}}}`)),
		}, "700ms 10ms"},
		"streamed reasoning": {[][]piece{
			steps(100, 60, `{"choices":[{"delta":{"reasoning":" hmm"}}]}`), steps(700, 20, text(1)),
			one(890, events(finish, `{"usage":{"prompt_tokens":7,"completion_tokens":80,"reasoning_tokens":60}}`)),
		}, "100ms 10ms"},
		"held text that is counted": {[][]piece{
			steps(100, 60, fmt.Sprintf(counting, "")), steps(100, 80, fmt.Sprintf(counting, `"content":"a"`))[60:], end,
		}, "100ms 10ms"},
		"a tail without text": {[][]piece{steps(100, 20, text(1)), steps(300, 59, text(0)), end}, "100ms 10ms"},
	} {
		r, tpot := play(t, c.pieces...), "unknown"
		if tokens := r.TimedTokens(80); tokens > 0 {
			tpot = fmt.Sprint(r.LastToken.Sub(r.FirstToken) / time.Duration(tokens))
		}
		if got := fmt.Sprint(r.FirstToken.Sub(r.Dispatch), " ", tpot); got != c.want {
			t.Errorf("%s: TTFT and TPOT are %s, want %s", name, got, c.want)
		}
	}
}

func TestTheAnswerStartsAfterTheReasoning(t *testing.T) {
	reasoning := steps(100, 3, `{"choices":[{"delta":{"reasoning_content":"hm"}}]}`)
	if r := play(t, reasoning); !r.OnlyReasoning {
		t.Errorf("reasoning alone: %+v", r)
	}
	if r := play(t, reasoning, steps(400, 2, text(1))); r.OnlyReasoning || r.FirstAnswer != ms(400) || r.MaxGap != 280*time.Millisecond {
		t.Errorf("reasoning and an answer: %+v", r)
	}
}

func TestGapsKeepTheirCountAndSum(t *testing.T) {
	r := play(t, steps(100, 3, text(1)), steps(130.1, 1, text(1)), steps(141.1, 1, text(1)), steps(641.1, 1, text(1)))
	if got := fmt.Sprint(r.Gaps.means()); got != "[[10033 3] [11000 1] [500000 1]]" {
		t.Errorf("got %s", got)
	}
}

func TestAddAllCountsAsAddDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// Runs of nearly equal gaps, on both sides of a bucket's edge at 1,024 µs.
		gap := rapid.OneOf(rapid.IntRange(1_023_998, 1_024_002), rapid.IntRange(0, 3_000_000))
		var single, together Gaps
		var times []time.Duration
		now, longest := time.Second, time.Duration(0)
		for _, ns := range rapid.SliceOf(gap).Draw(t, "gaps") {
			single.Add(time.Duration(ns))
			now, longest = now+time.Duration(ns), max(longest, time.Duration(ns))
			times = append(times, now)
		}
		if got := together.AddAll(time.Second, times); got != longest || !slices.Equal(together.buckets, single.buckets) {
			t.Fatalf("longest %v of %v, want %v of %v", got, together.buckets, longest, single.buckets)
		}
	})
}

func TestITLFromRecordsIsNearTheExactFigures(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var exact []float64
		var tally metrics.Tally
		for _, gaps := range rapid.SliceOfN(rapid.SliceOfN(rapid.IntRange(0, 2_000_000), 1, 200), 1, 10).Draw(t, "micros") {
			r := Result{Status: metrics.StatusOK}
			for _, micros := range gaps {
				r.Gaps.Add(time.Duration(micros) * time.Microsecond)
				exact = append(exact, float64(micros)/1e6)
			}
			record := metrics.Record{Window: metrics.Steady, MaxGapS: new(float64(slices.Max(gaps)) / 1e6)}
			r.FillRecord(&record)
			tally.Add(&record)
		}
		got, want := tally.Summary(metrics.Steady, time.Second).ITL, metrics.Describe(exact)
		near := func(got, want *float64, share float64) bool { return math.Abs(*got-*want) <= share**want+1e-6 }
		if got.Count != want.Count || !near(got.Mean, want.Mean, 0) || !near(got.Max, want.Max, 0) ||
			!near(got.P50, want.P50, 1.0/16) || !near(got.P99, want.P99, 1.0/16) {
			t.Fatalf("mean %v, p50 %v, p99 %v; want %v, %v, %v", *got.Mean, *got.P50, *got.P99, *want.Mean, *want.P50, *want.P99)
		}
	})
}

func TestReadsThatHoldSeveralTokensAreCounted(t *testing.T) {
	merged := []piece{{200, tokens(3)}, {210, tokens(1) + events(`{"choices":[]}`)}, {230, tokens(2)}}
	if r := play(t, steps(100, 5, token), merged); r.MergedReads != 2 || r.Events != 11 {
		t.Errorf("%d merged reads among %d events, want 2 among 11", r.MergedReads, r.Events)
	}
}

func TestConnectingAndUploadingArePartsOfTTFT(t *testing.T) {
	c := connect(t, Config{}, func(conn *net.TCPConn, _ *http.Request, _ []byte) bool {
		_, err := fmt.Fprint(conn, streamOf(tokens(1), events(finish, done)))
		return err == nil
	})
	for _, reused := range []bool{false, true} {
		r, record := c.Do(t.Context(), asking(1, 100_000)), metrics.Record{}
		r.FillRecord(&record)
		connect, upload, ttft := *record.ConnectS, *record.UploadS, r.FirstToken.Sub(r.Dispatch).Seconds()
		if (connect == 0) != reused || upload <= 0 || connect+upload > ttft+1e-9 {
			t.Errorf("reused %v: %v s to connect and %v s to upload, of %v s", reused, connect, upload, ttft)
		}
	}
}

func TestATokenThatMayHaveALaterSegmentsTimeIsCounted(t *testing.T) {
	const late, prompt = 30 * time.Millisecond, time.Millisecond
	for name, c := range map[string]struct {
		before int
		last   piece
		waited time.Duration
		want   int
	}{
		"a first token and a ping":           {0, piece{150, events(token) + ": ping\n\n"}, late, 1},
		"a first token alone":                {0, piece{150, events(token)}, late, 0},
		"a last token and the usage":         {9, piece{250, events(token, finish, usage(10))}, late, 1},
		"a last token, which a FIN may move": {79, piece{950, events(token)}, late, 1},
		"a last token at its usual time":     {9, piece{191, events(token, finish, usage(10))}, late, 0},
		"a stall of the server":              {9, piece{250, events(token, finish, usage(10))}, prompt, 0},
		"two tokens and the usage":           {9, piece{250, events(token, token, usage(11))}, late, 1},
	} {
		s := idleStream(80)
		s.readDelay = func() time.Duration { return c.waited }
		for _, p := range append(steps(100, c.before, token), c.last) {
			if err := s.Consume([]byte(p.text), ms(int(p.at))); err != nil {
				t.Fatal(err)
			}
		}
		if s.result.MergedReads != c.want {
			t.Errorf("%s: %d merged reads, want %d", name, s.result.MergedReads, c.want)
		}
	}
}

func TestAFINThatMovesAnUnreadTokenIsCounted(t *testing.T) {
	const pause = 20 * time.Millisecond
	held, closed := make(chan struct{}), make(chan struct{})
	c := connect(t, Config{}, func(conn *net.TCPConn, _ *http.Request, _ []byte) bool {
		say(conn, streamHeader+chunk(tokens(1)))
		<-held
		fmt.Fprint(conn, chunk(events(`{"choices":[{"text":"tok","finish_reason":"length"}]}`)))
		time.Sleep(pause)
		conn.Close()
		close(closed)
		return false
	})
	request := asking(2, 1)
	request.OnFirstToken = func() { // the client falls behind
		close(held)
		<-closed
		time.Sleep(pause)
	}
	r := c.Do(t.Context(), request)
	if !r.KernelTimed {
		t.Skip("this system has no kernel's times")
	}
	if r.Events != 2 || r.MergedReads != 1 {
		t.Errorf("%d events, %v apart, and %d merged reads", r.Events, r.MaxGap, r.MergedReads)
	}
}
