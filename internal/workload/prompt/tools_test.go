package prompt

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/turnload/turnload/internal/wire"
)

// A template counts two tokens a word, five a message, seven a call and a hundred a tool.
type template struct{ reasoning ReasoningUse }

func (t template) count(c *wire.Conversation) (int, error) {
	tokens := 3 + 100*len(c.Tools)
	for _, m := range c.Messages {
		tokens += 5 + 2*len(bytes.Fields(m.Content())) + 7*len(m.Calls)
		if t.reasoning == ReasoningRefused && len(m.Reasoning) > 0 {
			return 0, errors.New("unknown field")
		}
		if t.reasoning == ReasoningKept {
			tokens += 2 * len(bytes.Fields(m.Reasoning))
		}
	}
	return tokens, nil
}

func TestMeasureChatFindsTheTemplate(t *testing.T) {
	for _, use := range []ReasoningUse{ReasoningKept, ReasoningDropped, ReasoningRefused} {
		for tools, want := range map[int]string{0: "2 8 10 0", 3: "2 308 17 300"} {
			c, err := MeasureChat("salt", tools, 0, template{use}.count)
			if got := fmt.Sprint(c.PerWord, c.PerRequest, c.PerExchange, c.ToolTokens); err != nil || got != want || c.Reasoning != use {
				t.Errorf("%d tools: %s and %v, want %s and %v", tools, got, c.Reasoning, want, use)
			}
		}
	}
}

func TestPromptsKeepTheirLengthWhateverTheReplies(t *testing.T) {
	words := func(n int) []byte { return bytes.Repeat([]byte(" w"), n) }
	replies := []Reply{
		{Message: wire.Message{Text: words(100)}, Tokens: 200},
		{Message: wire.Message{Text: words(3)}, Tokens: 6},
		{Message: wire.Message{Reasoning: words(80), Text: words(20)}, Tokens: 200},
		{Message: wire.Message{Reasoning: words(90), Text: words(10)}, Tokens: 200, ReasoningTokens: 180},
		{Message: wire.Message{Text: words(20)}, Tokens: 200, ReasoningTokens: 160},
		{},
	}
	rapid.Check(t, func(t *rapid.T) {
		server := template{ReasoningUse(rapid.IntRange(0, 2).Draw(t, "reasoning"))}
		tools := rapid.IntRange(0, 2).Draw(t, "tools")
		chat, _ := MeasureChat("salt", tools, 0, server.count)
		rows := []row{{1000, 200, nil}, {1300, 200, nil}, {1600, 200, nil}, {1900, 200, nil}}
		w := NewRun(Options{FeedReplies: true, Chat: chat}).NewWriter(0, build(rows).Sessions[0])
		var before []message
		for i, r := range rows {
			p := w.Prompt(i)
			conversation := chat.Conversation(p)
			tokens, err := server.count(conversation)
			if err != nil || tokens < r.input-2 || tokens > r.input+2 || commonPrefix(messagesOf(*chat, p), before) != len(before) {
				t.Fatalf("turn %d has %d tokens, want %d; %v", i, tokens, r.input, err)
			}
			if last := conversation.Messages[2*i]; (last.Role == wire.RoleTool) != (i > 0 && tools > 0) {
				t.Fatalf("turn %d ends in a message of the role %s", i, last.Role)
			}
			reply := rapid.SampledFrom(replies).Draw(t, "reply")
			reply.PromptTokens = tokens
			before = messagesOf(*chat, p)
			w.Finish(i, p, &reply)
		}
	})
}

func TestTheServersCountCorrectsDrift(t *testing.T) {
	chat := Chat{PerWord: 1}
	w := NewRun(Options{FeedReplies: true, Chat: &chat}).NewWriter(0, build([]row{{1000, 10, nil}, {1200, 10, nil}}).Sessions[0])
	w.Finish(0, w.Prompt(0), &Reply{Message: wire.Message{Text: []byte("a")}, Tokens: 10, PromptTokens: 1050})
	if got := len(strings.Fields(messagesOf(chat, w.Prompt(1))[2].Content)); got != 140 {
		t.Errorf("the second turn adds %d words, want 140", got)
	}
}

func TestWhatAChatExpectsCached(t *testing.T) {
	chat := Chat{PerWord: 1, PerRequest: 300, Tools: Tools("", 3), ToolTokens: 300}
	trace := build([]row{{1000, 10, nil}, {1200, 10, nil}}, []row{{200, 1, nil}}, []row{{900, 1, nil}})
	for want, message := range map[int]wire.Message{1010: {Text: []byte("a")}, 1000: {Reasoning: []byte("a")}} {
		run := NewRun(Options{FeedReplies: true, Chat: &chat})
		w := run.NewWriter(0, trace.Sessions[0])
		first := w.Prompt(0)
		first.MarkServed()
		w.Finish(0, first, &Reply{Message: message, Tokens: 10})
		got := []int{w.Prompt(1).ExpectedCached(), run.NewWriter(1, trace.Sessions[1]).Prompt(0).ExpectedCached(), run.NewWriter(2, trace.Sessions[2]).Prompt(0).ExpectedCached()}
		if !slices.Equal(got, []int{want, 200, 300}) {
			t.Errorf("the next turn and two new sessions expect %v, want %d and the tools", got, want)
		}
	}
}

func TestEveryCallThatGoesBackIsSoundAndAnswered(t *testing.T) {
	c := &wire.Conversation{Tools: Tools("", 1), Messages: []wire.Message{{Role: wire.RoleUser}}}
	calls := []wire.ToolCall{{ID: "a", Name: "f", Arguments: []byte(`{"x": 1}`)}, {Name: "g"}, {ID: "c", Name: "h", Arguments: []byte(`{"cut`)}}
	Continue(c, wire.Message{Reasoning: []byte("hm"), Text: []byte("so "), Calls: calls}, wire.Message{Text: []byte("input")})
	var got string
	for _, m := range c.Messages[1:] {
		got += fmt.Sprintf("%s|%s|%s|%s|%s\n", m.Role, m.Reasoning, m.Text, m.Calls, m.CallID)
	}
	if want := `assistant|hm|so h{"cut|[{a f {"x": 1}} {c00000101 g {}}]|` + "\ntool||input|[]|a\ntool||ok|[]|c00000101\n"; got != want || calls[1].ID != "" {
		t.Errorf("got\n%s", got)
	}
}
