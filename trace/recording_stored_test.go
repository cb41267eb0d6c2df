package trace

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/turnload/turnload/internal/ingest/recording"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/workload/describe"
)

func filled(role wire.Role, mark int) wire.Message {
	return wire.Message{Role: role, Text: bytes.Repeat(fmt.Appendf(nil, "%4d", mark), 256)}
}

// step records a turn that sends only some messages of its prompt, each of 256 tokens.
func (tp *tape) step(turn int, instructions []byte, sent []wire.Message, whole int, stored wire.Stored) {
	stored.Instructions = instructions != nil
	tp.add(float64(2*turn), float64(2*turn+1), recording.Exchange{
		Conversation: &wire.Conversation{System: instructions, Messages: sent}, Reply: filled(wire.RoleAssistant, turn),
		Usage: usage(len(instructions)/4+256*whole, 256), Stored: stored, Response: fmt.Sprint("r", turn),
	})
}

func TestStoredHistoriesReadAsIfEachRequestHadSentItsOwn(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		chained, whole := newTape(), newTape()
		var histories [][]wire.Message
		lastOf, roots := map[string]int{}, 0
		for turn := range rapid.IntRange(2, 12).Draw(t, "turns") {
			instructions := rapid.SampledFrom([][]byte{nil, filled(wire.RoleSystem, 1).Text, filled(wire.RoleSystem, 2).Text}).Draw(t, "instructions")
			var stored wire.Stored
			before := rapid.IntRange(-1, turn-1).Draw(t, "before")
			if stored.Conversation = rapid.SampledFrom([]string{"", "", "a", "b"}).Draw(t, "conversation"); stored.Conversation != "" {
				before, lastOf[stored.Conversation] = lastOf[stored.Conversation]-1, turn+1
			} else if before >= 0 {
				stored.PreviousResponse = fmt.Sprint("r", before)
			}
			input := []wire.Message{filled(wire.RoleUser, turn)}
			messages := input
			if before >= 0 {
				messages = slices.Concat(histories[before], input)
			} else {
				roots++
			}
			histories = append(histories, slices.Concat(messages, []wire.Message{filled(wire.RoleAssistant, turn)}))
			chained.step(turn, instructions, input, len(messages), stored)
			whole.step(turn, instructions, messages, len(messages), wire.Stored{})
			if rapid.Bool().Draw(t, "restart") {
				chained.encoder.Forget()
			}
		}
		chained.rows = rapid.Permutation(chained.rows).Draw(t, "order")
		got, want := mustParse(t, chained.text(), Options{}), mustParse(t, whole.text(), Options{})
		if got, want := idealHits(got), idealHits(want); got != want {
			t.Errorf("got %d hits, want %d", got, want)
		}
		if len(got.Sessions) != roots {
			t.Errorf("got the sessions %s, want %d", shape(got.Sessions), roots)
		}
	})
}

func TestHistoryFromBeforeTheRecordingIsNotTakenForSharedInstructions(t *testing.T) {
	tp, instructions := newTape(), filled(wire.RoleSystem, 0).Text
	tp.step(0, instructions, []wire.Message{filled(wire.RoleUser, 0)}, 41, wire.Stored{PreviousResponse: "lost"})
	tp.step(1, instructions, []wire.Message{filled(wire.RoleUser, 1)}, 41, wire.Stored{Conversation: "older"})
	tp.step(2, instructions, []wire.Message{filled(wire.RoleUser, 2)}, 43, wire.Stored{PreviousResponse: "r0"})
	w := mustParse(t, tp.text(), Options{})
	requireNote(t, w, "not in the recording, and so share too little: 2")
	if got := idealHits(w); got != 256+42*256 || shape(w.Sessions) != "2,1" {
		t.Errorf("got %d hits in the sessions %s", got, shape(w.Sessions))
	}
}

func TestLongHistoryUnderChangingInstructionsKeepsItsLengthAndSharesNothing(t *testing.T) {
	const turns = 400 // more parts than are moved one by one
	tp := newTape()
	for turn := range turns {
		stored := wire.Stored{Conversation: "c"}
		tp.step(turn, filled(wire.RoleSystem, turn).Text, []wire.Message{filled(wire.RoleUser, turn)}, 2*turn+1, stored)
		tp.rows[turn].InputTokens = nil
	}
	w := mustParse(t, tp.text(), Options{})
	requireSound(t, w)
	if size := describe.SizeOf(w); size.InputTokens != 256*turns*(turns+1) || idealHits(w) != 0 || *size.Sessions != 1 {
		t.Errorf("got %+v", size)
	}
}

func TestRowsOfOverlappingCopiesCountOnceAndTwinsTwice(t *testing.T) {
	for _, withIDs := range []bool{true, false} {
		tp := newTape()
		tp.chat(0, 3)
		tp.rows = append(tp.rows, recording.Row{Version: recording.Version, DroppedRows: 7})
		tp.chat(1, 2)
		tp.rows[4].Start++ // a retry
		tp.rows = append(tp.rows, recording.Row{Version: recording.Version, DroppedRows: 7})
		tp.chat(2, 3) // a twin: the same request at the same time
		if withIDs {
			tp.chat(2, 3)
			for i := range tp.rows {
				tp.rows[i].ID = recording.Hash(i + 1)
			}
		}
		requests := len(tp.rows) - 2
		tp.rows = append(tp.rows, tp.rows[1:]...)
		w := mustParse(t, tp.text(), Options{})
		requireNote(t, w, fmt.Sprint("more than once, and that count once: ", requests-1))
		requireNote(t, w, "could not record: 14")
		if got := describe.SizeOf(w).Requests; got != requests {
			t.Errorf("with ids %v: got %d requests, want %d", withIDs, got, requests)
		}
	}
}
