package traffic_test

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/ingest/recording"
	"github.com/turnload/turnload/internal/ingest/traffic"
	"github.com/turnload/turnload/internal/wire"
)

// text returns so many tokens of four bytes. A chunk, which prompts share whole or not at all, is 64 of them.
func text(letter byte, tokens int) []byte { return bytes.Repeat([]byte{letter}, 4*tokens) }

func user(parts ...[]byte) wire.Message {
	return wire.Message{Role: wire.RoleUser, Text: slices.Concat(parts...)}
}

func assistant(text []byte) wire.Message { return wire.Message{Role: wire.RoleAssistant, Text: text} }

// chat adds a call without a session id, whose text is known.
func (l *testLog) chat(input int, system []byte, reply wire.Message, messages ...wire.Message) *traffic.Call {
	c := l.call("", input, wire.Unreported)
	l.SetText(c, &wire.Conversation{System: system, Messages: messages}, reply)
	return c
}

func TestPromptsShareTheWholeBlocksOfTheirCommonText(t *testing.T) {
	log, system, reply := newLog(), text('s', 105), assistant(text('r', 5))
	log.chat(105+200, system, reply, user(text('b', 200)))
	log.chat(105+640, system, reply, user(text('a', 640)))
	log.chat(105+320+50, system, reply, user(text('a', 320), text('c', 50)))
	log.expectHits(t, 0, 100, 420)
}

func TestAMissingLengthIsEstimatedFromTheOtherPrompts(t *testing.T) {
	// This tokenizer makes a token of two bytes.
	log, reply := newLog(), assistant(text('r', 5))
	log.chat(200, nil, reply, user(text('a', 100)))
	unknown := log.chat(wire.Unreported, nil, reply, user(text('b', 300)))
	if log.finish(); unknown.Input != 600 {
		t.Errorf("1,200 bytes are taken for %d tokens, want 600", unknown.Input)
	}
}

func TestOfEqualQuestionsTheLatestIsContinued(t *testing.T) {
	log, question, answer := newLog(), user(text('q', 100)), assistant(text('r', 5))
	earlier, later := log.chat(100, nil, answer, question), log.chat(100, nil, answer, question)
	next := log.chat(115, nil, answer, question, answer, user(text('n', 10)))
	if log.finish(); next.Row.Session != later.Row.Session || next.Row.Session == earlier.Row.Session {
		t.Errorf("the next turn is in %s, the earlier question in %s and the later in %s", next.Row.Session, earlier.Row.Session, later.Row.Session)
	}
}

func TestASubagentStartsWithinAMinuteOfItsCallersEnd(t *testing.T) {
	task := text('t', 20)
	launch := wire.Message{Role: wire.RoleAssistant, Calls: []wire.ToolCall{{ID: "1", Name: "Task", Arguments: []byte(`{"prompt":"` + string(task) + `"}`)}}}
	for delay, want := range map[time.Duration]bool{-time.Second: false, time.Second: true, 59 * time.Second: true, 61 * time.Second: false} {
		log := newLog()
		caller, child := log.chat(200, text('s', 100), launch, user(text('q', 100))), log.chat(70, text('z', 50), assistant(text('r', 5)), user(task))
		caller.Service, child.Start = 2*time.Minute, 2*time.Minute+delay
		if log.finish(); (child.Subagent != nil) != want {
			t.Errorf("%v after the tool call, the request is a subagent: %v", delay, !want)
		}
	}
}

func TestUsageShowsWhetherOldReasoningIsKept(t *testing.T) {
	// The last prompt has 710 tokens with the reasoning and 330 without, and estimates from bytes are never exact.
	for what, c := range map[string]struct{ input, hit int }{"kept": {710, 600}, "dropped": {340, 200}} {
		t.Run(what, func(t *testing.T) {
			log, question := newLog(), user(text('q', 200))
			thought := wire.Message{Role: wire.RoleAssistant, Reasoning: text('t', 380), Calls: []wire.ToolCall{{ID: "1", Name: "read", Arguments: text('a', 9)}}}
			result, answer := wire.Message{Role: wire.RoleTool, CallID: "1", Text: text('f', 10)}, assistant(text('r', 10))
			log.chat(200, nil, thought, question)
			log.chat(600, nil, answer, question, thought, result)
			log.chat(c.input, nil, answer, question, thought, result, answer, user(text('n', 100)))
			log.expectHits(t, 0, 200, c.hit)
		})
	}
}

// recorded adds a call as the recorder writes it.
func (l *testLog) recorded(input int, exchange recording.Exchange) *traffic.Call {
	c := l.call("", input, wire.Unreported)
	l.SetHashes(c, new(recording.NewEncoder(recording.Key{}).Encode(exchange)))
	return c
}

func TestWithBillingLinesLeftInSessionsShareOnlyTheirTools(t *testing.T) {
	log := newLog()
	for _, session := range []byte("ab") {
		log.recorded(500, recording.Exchange{Conversation: &wire.Conversation{
			Tools: []wire.Tool{{Name: "read", Description: text('t', 99)}}, System: text('s', 300),
			BillingLine: []byte{session}, Messages: []wire.Message{user(text(session, 100))},
		}})
	}
	log.expectHits(t, 0, 400)
	log.expectNote(t, "from 0.400 to 0.100")
}

func TestAnUnrecordedHistoryIsWhatTheLengthLeaves(t *testing.T) {
	// Both go on from a response of 600 tokens, behind instructions of 300.
	log := newLog()
	for _, letter := range []byte("ab") {
		log.recorded(1000, recording.Exchange{
			Conversation: &wire.Conversation{System: text('s', 300), Messages: []wire.Message{user(text(letter, 100))}},
			Stored:       wire.Stored{PreviousResponse: "lost", Instructions: true},
		})
	}
	log.expectHits(t, 0, 900)
}

func TestAShortRequestThatQuotesAUserJustThenIsASideCall(t *testing.T) {
	for what, c := range map[string]struct {
		system   int
		after    time.Duration
		sideCall bool
	}{"a title": {20, 29 * time.Second, true}, "too late": {20, 31 * time.Second, false}, "too long": {900, 20 * time.Second, false}} {
		log, system, question, answer := newLog(), text('s', 1000), user(text('q', 20)), assistant(text('r', 10))
		log.chat(1020, system, answer, question)
		log.chat(1040, system, answer, question, answer, user(text('n', 10)))
		lone := log.chat(c.system+20, text('z', c.system), answer, question)
		lone.Start = c.after
		if log.finish(); (lone.Subagent != nil && lone.Subagent.Async) != c.sideCall {
			t.Errorf("%s: the request is the subagent %+v", what, lone.Subagent)
		}
	}
}

func TestThreeMissesShowThatSystemMessagesMoveToTheFront(t *testing.T) {
	// In place, the last turn hits all of the one before. At the front, it hits the system prompt and the earlier reminders.
	for misses, want := range map[int]int{2: 1370, 3: 320} {
		log, system, answer := newLog(), text('s', 300), assistant(text('r', 10))
		messages, input := []wire.Message{user(text('q', 1000))}, 1300
		log.chat(input, system, answer, messages...).Cached = 0
		for turn := range 2 + misses {
			cached := input
			messages, input = append(messages, answer, user(text('a'+byte(turn), 10))), input+20
			if turn >= 2 {
				messages = append(messages, wire.Message{Role: wire.RoleSystem, Text: text('A'+byte(turn), 10)})
				input, cached = input+10, 300
			}
			log.chat(input, system, answer, messages...).Cached = cached
		}
		if hits := log.hits(t); hits[len(hits)-1] != want {
			t.Errorf("after %d misses the hits are %v, want the last to be %d", misses, hits, want)
		}
	}
}
