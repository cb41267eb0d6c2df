package wire

import (
	"bytes"
	"fmt"
	"testing"
)

func agentTurn(system string, later ...Message) *Conversation {
	return &Conversation{
		Tools:  []Tool{{"read", bytes.Repeat([]byte("d"), 294), []byte("{}"), false}},
		System: []byte(system),
		Messages: append([]Message{
			{Role: RoleUser, Text: []byte("fix it")},
			{Role: RoleAssistant, Reasoning: []byte("hmm"), Calls: []ToolCall{{system + "-id", "read", []byte("{}")}}},
			{Role: RoleTool, Text: []byte("a file"), CallID: system + "-id"},
		}, later...),
	}
}

func sharedBytes(t Template, a, b *Conversation) (size int) {
	first, second := t.Chain(0, a.Chunks()), t.Chain(0, b.Chunks())
	for i := range min(len(first), len(second)) {
		if first[i].Hash == second[i].Hash {
			size += first[i].Size
		}
	}
	return size
}

func TestChunksCoverEachPart(t *testing.T) {
	var got string
	for _, chunk := range agentTurn("be brief").Chunks() {
		got += fmt.Sprintln(chunk.Kind, chunk.Size, chunk.First, chunk.Message)
	}
	if want := "tools 256 true -1\ntools 44 false -1\nsystem 8 true -1\nuser 6 true 0\nreasoning 3 true 1\ncall 6 true 1\nresult 6 true 2\n"; got != want {
		t.Errorf("got\n%s", got)
	}
}

func TestTheTemplateDecidesWhatIsShared(t *testing.T) {
	first := agentTurn("be brief")
	toolLoop := agentTurn("be brief", Message{Role: RoleAssistant, Text: []byte("done")})
	newQuestion := agentTurn("be brief", Message{Role: RoleUser, Text: []byte("more")})
	otherIDs, otherRole := agentTurn("be brief"), agentTurn("be brief")
	otherIDs.Messages[1].Calls[0].ID, otherIDs.Messages[2].CallID = "x", "x"
	otherRole.Messages[0].Role = RoleSystem
	for name, c := range map[string]struct {
		template Template
		second   *Conversation
		want     int
	}{
		"a tool loop":                {Template{}, toolLoop, 329},
		"other call ids":             {Template{}, otherIDs, 329},
		"another role":               {Template{}, otherRole, 308},
		"reasoning dropped":          {Template{}, newQuestion, 314},
		"reasoning kept":             {Template{KeepsReasoning: true}, newQuestion, 329},
		"tools first":                {Template{}, agentTurn("be kind"), 300},
		"system first":               {Template{SystemFirst: true}, agentTurn("be kind"), 0},
		"system first, and the same": {Template{SystemFirst: true}, toolLoop, 329},
	} {
		if got := sharedBytes(c.template, first, c.second); got != c.want {
			t.Errorf("%s: %d bytes shared, want %d", name, got, c.want)
		}
	}
}
