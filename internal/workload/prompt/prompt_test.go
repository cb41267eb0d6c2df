package prompt

import (
	"bytes"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/openai"
	"github.com/turnload/turnload/internal/workload"
)

const testBlock = 4

type row struct {
	input, output int
	ids           []uint64
}

func build(sessions ...[]row) *workload.Trace {
	var tree workload.Tree
	trace := &workload.Trace{BlockSize: testBlock}
	for n, rows := range sessions {
		session := new(workload.Session)
		for i, r := range rows {
			session.Turns = append(session.Turns, workload.Turn{
				Input: r.input, Output: r.output, Prefix: tree.Insert(workload.Global, nil, r.ids),
				Parent: i - 1, Start: time.Duration(n+i) * time.Second, Service: workload.Unknown,
			})
		}
		trace.Sessions = append(trace.Sessions, session)
	}
	trace.Build()
	return trace
}

func idsOf(p *Prompt, vocabSize int) (ids []uint32) {
	for piece := range p.IDs(vocabSize) {
		ids = append(ids, piece...)
	}
	return ids
}

func messagesOf(chat Chat, p *Prompt) (messages []message) {
	for _, m := range chat.Conversation(p).Messages {
		messages = append(messages, message{string(m.Role), string(m.Content())})
	}
	return messages
}

func commonPrefix[T comparable](a, b []T) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

// A sent is a prompt as the server saw it, and the reply that it gave.
type sent struct {
	*Prompt
	tokens, reply []uint32
	expected      int
}

// A stage plays sessions one after the other. Its replies have ids that no prompt draws.
type stage struct {
	run    *Run
	nextID uint32
}

func newStage(options Options) *stage {
	return &stage{NewRun(options), 1 << 30}
}

func (s *stage) play(arrival int, session *workload.Session) (turns []sent) {
	w := s.run.NewWriter(arrival, session)
	for i := range session.Turns {
		p := w.Prompt(i)
		turn := sent{Prompt: p, tokens: idsOf(p, DefaultVocabSize), expected: p.ExpectedCached()}
		for range session.Trace.Output(&session.Turns[i]) {
			s.nextID++
			turn.reply = append(turn.reply, s.nextID)
		}
		p.MarkServed()
		w.Finish(i, p, &Reply{IDs: turn.reply})
		turns = append(turns, turn)
	}
	return turns
}

func drawSessions(t *rapid.T) (sessions [][]row) {
	roundUp := rapid.IntRange(0, 1).Draw(t, "roundUp") * (testBlock - 1)
	for range rapid.IntRange(1, 4).Draw(t, "sessions") {
		var rows []row
		var last row
		for range rapid.IntRange(1, 5).Draw(t, "turns") {
			r := row{input: max(1, last.input+rapid.IntRange(-6, 14).Draw(t, "growth")), output: rapid.IntRange(0, 7).Draw(t, "output")}
			count := (r.input + roundUp) / testBlock
			r.ids = slices.Clone(last.ids[:min(count, max(0, len(last.ids)-rapid.IntRange(0, 2).Draw(t, "dropped")))])
			for len(r.ids) < count {
				r.ids = append(r.ids, rapid.Uint64Range(0, 2).Draw(t, "id"))
			}
			rows, last = append(rows, r), r
		}
		sessions = append(sessions, rows)
	}
	return sessions
}

func TestPromptsKeepTheirPromises(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sessions := drawSessions(t)
		trace := build(sessions...)
		trace.Shrink, trace.SharedPrefix = rapid.IntRange(1, 3).Draw(t, "shrink"), rapid.SampledFrom([]int{0, 0, 6}).Draw(t, "shared")
		s := newStage(Options{Salt: "salt", FeedReplies: rapid.Bool().Draw(t, "feed")})
		var earlier []sent
		var earlierRows []row
		for n, session := range trace.Sessions {
			turns := s.play(n, session)
			for i, turn := range turns {
				r := sessions[n][i]
				if len(turn.tokens) != max(1, r.input/trace.Shrink) {
					t.Fatalf("%d tokens for a length of %d", len(turn.tokens), r.input)
				}
				held := 0
				for j, other := range earlier {
					promised := min(max(commonPrefix(r.ids, earlierRows[j].ids)*testBlock, trace.SharedPrefix)/trace.Shrink, len(turn.tokens), len(other.tokens))
					if got := commonPrefix(turn.tokens, other.tokens); got < promised {
						t.Fatalf("two prompts share %d tokens, and their ids %d", got, promised)
					}
					held = max(held, commonPrefix(turn.tokens, slices.Concat(other.tokens, other.reply)))
				}
				// Two unrelated tokens are equal once in 31,000 times.
				if held != turn.expected && held != turn.expected+1 {
					t.Fatalf("a perfect cache holds %d tokens, but %d were expected", held, turn.expected)
				}
				if turn.ReplyFed {
					history := slices.Concat(turns[i-1].tokens, turns[i-1].reply)
					if commonPrefix(turn.tokens, history) != min(len(history), len(turn.tokens)) {
						t.Fatalf("%v is said to continue %v", turn.tokens, history)
					}
				}
				earlier, earlierRows = append(earlier, turn), append(earlierRows, r)
			}
		}
	})
}

func TestFeeding(t *testing.T) {
	first := row{6, 3, []uint64{1, 2}}
	for name, c := range map[string]struct {
		second   row
		other    []row
		noFeed   bool
		fed      bool
		expected int
	}{
		"the partial block is replaced":  {second: row{12, 1, []uint64{1, 3, 4}}, fed: true, expected: 9},
		"the partial block keeps its id": {second: row{12, 1, []uint64{1, 2, 4}}, fed: true, expected: 9},
		"just enough room":               {second: row{9, 1, []uint64{1, 3, 4}}, fed: true, expected: 9},
		"no room":                        {second: row{8, 1, []uint64{1, 3}}, expected: 4},
		"a whole block is lost":          {second: row{12, 1, []uint64{5, 3, 4}}},
		"feeding is off":                 {second: row{12, 1, []uint64{1, 3, 4}}, noFeed: true, expected: 4},
		"another session has the block":  {second: row{12, 1, []uint64{1, 3, 4}}, other: []row{{8, 1, []uint64{1, 3}}}, expected: 4},
		"and has the reply's last block": {second: row{12, 1, []uint64{1, 2, 4}}, other: []row{{12, 1, []uint64{1, 2, 4}}}, expected: 6},
	} {
		t.Run(name, func(t *testing.T) {
			sessions := [][]row{{first, c.second}}
			if c.other != nil {
				sessions = append(sessions, c.other)
			}
			got := newStage(Options{FeedReplies: !c.noFeed}).play(0, build(sessions...).Sessions[0])[1]
			if got.ReplyFed != c.fed || got.expected != c.expected {
				t.Errorf("fed %v with %d tokens expected, want %v and %d", got.ReplyFed, got.expected, c.fed, c.expected)
			}
		})
	}
}

func TestRowsWithoutIDsContinueTheirSessionAlone(t *testing.T) {
	rows := []row{{10, 2, nil}, {20, 2, nil}, {21, 2, nil}}
	trace, s := build(rows, rows), newStage(Options{FeedReplies: true})
	for n, session := range trace.Sessions {
		turns := s.play(n, session)
		if got := []int{turns[0].expected, turns[1].expected, turns[2].expected}; !slices.Equal(got, []int{0, 12, 0}) {
			t.Errorf("session %d expects %v", n, got)
		}
	}
}

func TestAFailedOrUnusableReplyHasAStandIn(t *testing.T) {
	trace := build([]row{{6, 3, []uint64{1}}, {12, 1, []uint64{1, 3, 4}}})
	for _, reply := range []*Reply{nil, {}} {
		w := NewRun(Options{FeedReplies: true}).NewWriter(0, trace.Sessions[0])
		first := w.Prompt(0)
		first.MarkServed()
		w.Finish(0, first, reply)
		if p := w.Prompt(1); p.ReplyFed || p.ReplyMissing != (reply != nil) || p.ExpectedCached() != 6 || p.Len() != 12 {
			t.Errorf("after the reply %v: %+v, expecting %d", reply, p, p.ExpectedCached())
		}
	}
}

func TestEachPassIsFreshButForTheSystemPrompt(t *testing.T) {
	// Block 1 is in three of four sessions, and block 2 in only half.
	trace := build([]row{{12, 1, []uint64{1, 2, 3}}}, []row{{12, 1, []uint64{1, 2, 4}}}, []row{{8, 1, []uint64{1, 5}}}, []row{{4, 1, []uint64{6}}})
	s := newStage(Options{Salt: "a"})
	var expected []int
	var prompts [][]uint32
	for n := range 8 {
		turn := s.play(n, trace.Sessions[n%4])[0]
		expected, prompts = append(expected, turn.expected), append(prompts, turn.tokens)
	}
	if want := []int{0, 8, 4, 0, 4, 8, 4, 0}; !slices.Equal(expected, want) {
		t.Errorf("expected %v, want %v", expected, want)
	}
	if shared := commonPrefix(prompts[0], prompts[4]); shared != 4 {
		t.Errorf("two draws of a session share %d tokens, want 4", shared)
	}
	for salt, want := range map[string]int{"a": 12, "b": 0} {
		if got := commonPrefix(prompts[0], newStage(Options{Salt: salt}).play(0, trace.Sessions[0])[0].tokens); got != want {
			t.Errorf("a run with salt %q shares %d tokens with one of salt a, want %d", salt, got, want)
		}
	}
}

func TestTokensStayInTheVocabulary(t *testing.T) {
	p := NewRun(Options{}).NewWriter(0, build([]row{{200_000, 1, nil}}).Sessions[0]).Prompt(0)
	for size, lowest := range map[int]uint32{DefaultVocabSize: 1000, 256: 128, MaxVocabSize: 1000} {
		ids := idsOf(p, size)
		slack := uint32(size / 1000)
		if low, high := slices.Min(ids), slices.Max(ids); low < lowest || low > lowest+slack || high >= uint32(size) || high < uint32(size)-1-slack {
			t.Errorf("for a vocabulary of %d the ids run from %d to %d", size, low, high)
		}
	}
}

type message struct{ Role, Content string }

func TestChatHistoryIsATruePrefix(t *testing.T) {
	chat := Chat{PerWord: 1.5, PerRequest: 7, PerExchange: 9}
	rapid.Check(t, func(t *rapid.T) {
		rows := []row{{input: rapid.IntRange(1, 600).Draw(t, "first"), output: 5}}
		for range 6 {
			rows = append(rows, row{input: rows[len(rows)-1].input + 5 + rapid.IntRange(0, 200).Draw(t, "new"), output: 5})
		}
		w := NewRun(Options{FeedReplies: true, Chat: &chat}).NewWriter(0, build(rows).Sessions[0])
		var history []message
		var reply *Reply
		for i, r := range rows {
			p := w.Prompt(i)
			messages := messagesOf(chat, p)
			if len(messages) != 2*i+1 || commonPrefix(messages, history) != len(history) || (reply != nil && messages[2*i-1].Content != string(reply.Message.Text)) {
				t.Fatalf("%q does not continue %q", messages, history)
			}
			tokens := chat.PerRequest + float64(i)*(chat.PerExchange+5)
			for j, m := range messages {
				if m.Role != []string{"user", "assistant"}[j%2] || m.Content == "" {
					t.Fatalf("message %d is %q", j, m)
				} else if j%2 == 0 {
					tokens += chat.PerWord * float64(len(strings.Fields(m.Content)))
				}
			}
			// Only a turn too short for the template's own tokens may run over.
			if miss := tokens - float64(r.input); miss < -1-maxHeadroom*float64(r.input) || (miss > 1 && strings.Contains(messages[2*i].Content, " ")) {
				t.Fatalf("turn %d has %v tokens, want %d", i, tokens, r.input)
			}
			if history, reply = messages, nil; rapid.Bool().Draw(t, "succeeds") {
				reply = &Reply{Message: wire.Message{Role: wire.RoleAssistant, Text: []byte("a \"quoted\"\n<ré>ply")}, Tokens: 5}
			}
			w.Finish(i, p, reply)
		}
	})
}

func TestChatTurnsMakeRoomForShortOnes(t *testing.T) {
	// Each later turn adds its reply and nothing else, and so runs 20 tokens further over.
	rows := []row{{1000, 5, nil}, {1005, 5, nil}, {1010, 5, nil}, {1015, 5, nil}, {1020, 5, nil}}
	chat := Chat{PerWord: 1, PerExchange: 19}
	first := NewRun(Options{Chat: &chat}).NewWriter(0, build(rows).Sessions[0]).Prompt(0)
	if got := len(strings.Fields(messagesOf(chat, first)[0].Content)); got != 960 {
		t.Errorf("the first turn has %d words, want 960: 40 short, so that the last is 40 over", got)
	}
}

// BenchmarkRender reports the time to generate and render a prompt of 100,000
// tokens, as a share of what json.Marshal takes to render its ids alone.
func BenchmarkRender(b *testing.B) {
	ids := make([]uint64, 100_000/testBlock)
	w := NewRun(Options{}).NewWriter(0, build([]row{{100_000, 1, ids}}).Sessions[0])
	writer, _ := wire.NewBodyWriter(openai.Completions{}, wire.BodyOptions{})
	plain := idsOf(w.Prompt(0), DefaultVocabSize)
	var body bytes.Buffer
	var ours, theirs time.Duration
	for b.Loop() {
		body.Reset()
		start := time.Now()
		err := writer.Write(&body, wire.Body{Prompt: wire.Prompt{IDs: w.Prompt(0).IDs(DefaultVocabSize)}})
		middle := time.Now()
		if err != nil || json.NewEncoder(io.Discard).Encode(plain) != nil {
			b.Fatal(err)
		}
		ours, theirs = ours+middle.Sub(start), theirs+time.Since(middle)
	}
	b.ReportMetric(float64(ours.Nanoseconds())/float64(b.N), "ns/op")
	b.ReportMetric(float64(ours)/float64(theirs), "x-json.Marshal")
}
