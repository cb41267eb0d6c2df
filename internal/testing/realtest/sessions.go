package realtest

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/metrics"
)

const (
	traceBlock = 64
	// blocksPerTurn makes a turn's new input several times any engine's rounding.
	blocksPerTurn = 4
)

// Sessions writes a trace of sessions that share nothing and never think.
// Each turn adds 256 tokens to the prompt, and asks for 8.
func Sessions(t testing.TB, sessions, turns int) string {
	var rows []string
	for session := range sessions {
		var hashIDs []int
		parent := -1
		for turn := range turns {
			for range blocksPerTurn {
				hashIDs = append(hashIDs, session*turns*blocksPerTurn+len(hashIDs))
			}
			chat := session*turns + turn
			rows = append(rows, fmt.Sprintf(
				`{"chat_id":%d,"parent_chat_id":%d,"turn":%d,"timestamp":0,"input_length":%d,"output_length":8,"block_size":%d,"hash_ids":%s}`,
				chat, parent, turn+1, len(hashIDs)*traceBlock, traceBlock, testenv.Must(json.Marshal(hashIDs))))
			parent = chat
		}
	}
	return testenv.Lines(t, rows...)
}

// Succeeded checks that the run has so many requests, and that all succeeded.
func (r Run) Succeeded(t testing.TB, requests int) {
	t.Helper()
	for _, record := range r.Records {
		if record.Status != metrics.StatusOK {
			t.Fatalf("a request did not succeed: %s", testenv.Must(json.Marshal(record)))
		}
	}
	if len(r.Records) != requests {
		t.Fatalf("%d requests, want %d", len(r.Records), requests)
	}
}

// Moves counts the turns of a run of [Sessions] that went to another worker than the turn before. It goes by
// cached tokens, not by what a router says: only the worker that served a turn has its prompt cached.
func (r Run) Moves() int {
	moves := 0
	lastPrompt := make(map[string]int)
	for _, record := range r.Records {
		if stats.Or(record.CachedTokens, 0) < lastPrompt[record.SessionID]-traceBlock {
			moves++
		}
		lastPrompt[record.SessionID] = record.InputTokens()
	}
	return moves
}
