package recording

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/wire"
)

func said(role wire.Role, text string) wire.Message {
	return wire.Message{Role: role, Text: []byte(text)}
}

func exchange(messages ...wire.Message) Exchange {
	return Exchange{Conversation: &wire.Conversation{Messages: messages}, Usage: wire.NoUsage()}
}

func TestRowsRebuildEveryPromptFromEarlierOnes(t *testing.T) {
	message := rapid.Custom(func(t *rapid.T) wire.Message {
		size := rapid.SampledFrom([]int{0, 1, 256, 257, maxChunks * 256, maxChunks*256 + 1}).Draw(t, "size")
		m := said(rapid.SampledFrom([]wire.Role{wire.RoleUser, wire.RoleAssistant}).Draw(t, "role"), strings.Repeat("x", size))
		for _, id := range rapid.SliceOfN(rapid.StringMatching("[ab]"), 0, 2).Draw(t, "calls") {
			m.Calls = append(m.Calls, wire.ToolCall{ID: id, Name: "f", Arguments: m.Text})
		}
		return m
	})
	rapid.Check(t, func(t *rapid.T) {
		encoder, prompts := NewEncoder(Key{1}), map[Hash][]Part{0: nil}
		encoder.written.Resize(rapid.IntRange(1, 30).Draw(t, "memory"))
		for _, messages := range rapid.SliceOfN(rapid.SliceOfN(message, 1, 3), 1, 8).Draw(t, "prompts") {
			var row Row
			text, _ := json.Marshal(encoder.Encode(exchange(messages...)))
			if err := json.Unmarshal(text, &row); err != nil {
				t.Fatal(err)
			}
			parts := prompts[row.Base]
			for _, part := range row.Parts {
				parts = append(slices.Clip(parts), part)
				prompts[part.ID] = parts
			}
			if alone := NewEncoder(Key{1}).Encode(exchange(messages...)).Parts; !reflect.DeepEqual(parts, alone) {
				t.Fatalf("rebuilt %+v\nwant    %+v", parts, alone)
			}
		}
	})
}

func TestShortenedWholeRowsAreThoseOfEncode(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		direct, hasher, writer := NewEncoder(Key{1}), NewEncoder(Key{1}), NewEncoder(Key{1})
		for _, texts := range rapid.SliceOfN(rapid.SliceOfN(rapid.StringMatching("[ab]"), 1, 3), 1, 8).Draw(t, "prompts") {
			x := exchange()
			for _, text := range texts {
				x.Conversation.Add(said(wire.RoleUser, text))
			}
			if got, want := writer.Shorten(hasher.EncodeWhole(x)), direct.Encode(x); !reflect.DeepEqual(got, want) {
				t.Fatalf("got %+v\nwant %+v", got, want)
			}
		}
	})
}

func TestRowsDoNotGrowWithTheContext(t *testing.T) {
	encoder, text := NewEncoder(Key{1}), ""
	var messages []wire.Message
	for turn := range 100 {
		news := strings.Repeat(fmt.Sprintf("%4d", turn), 250)
		messages, text = append(messages, said(wire.RoleTool, news)), text+news
		if row := encoder.Encode(exchange(messages...)); len(row.Parts) != 1 || row.Parts[0].Bytes != len(news) {
			t.Fatalf("turn %d of a conversation has the parts %+v", turn, row.Parts)
		}
		if row := encoder.Encode(exchange(said(wire.RoleUser, text))); len(row.Parts) > 2 {
			t.Fatalf("turn %d of one growing text has %d parts", turn, len(row.Parts))
		}
	}
}

func TestCallsAndLinesLinkAReplyToLaterRequests(t *testing.T) {
	const task = "Find every caller of the function that is named below."
	encoder, asked := NewEncoder(Key{1}), exchange(said(wire.RoleUser, "hi"))
	asked.Reply = wire.Message{Role: wire.RoleAssistant, Calls: []wire.ToolCall{
		{ID: "one", Name: "task"}, {ID: "two", Name: "task", Arguments: []byte(`{"jobs":[{"prompt":"short\n` + task + `"}]}`)},
	}}
	first := encoder.Encode(asked)
	next := encoder.Encode(exchange(said(wire.RoleUser, "hi"), asked.Reply))
	subagent := encoder.Encode(exchange(said(wire.RoleUser, "Do this:\r\n  "+task+"\r\n")))
	if got := []Hash{next.Parts[0].Call, next.Parts[1].Call}; !slices.Equal(got, first.ReplyCalls) || got[0] == got[1] {
		t.Errorf("the calls %x came back as %x", first.ReplyCalls, got)
	}
	if len(first.ReplyLines) != 1 || !slices.Equal(subagent.UserLines, first.ReplyLines) {
		t.Errorf("the reply has the lines %x, and the subagent %x", first.ReplyLines, subagent.UserLines)
	}
}

func TestNoHashIsTheSameUnderAnotherKey(t *testing.T) {
	long := strings.Repeat("a guessed text ", 40)
	x := exchange(said(wire.RoleUser, long))
	x.Session, x.ParentSession, x.Model = "s", "p", "m"
	x.Response, x.Stored = "r", wire.Stored{PreviousResponse: "q", Conversation: "c"}
	x.Reply.Calls = []wire.ToolCall{{ID: "c", Arguments: []byte(`"` + long + `"`)}}
	ours, _ := json.Marshal(NewEncoder(Key{1}).Encode(x))
	theirs, _ := json.Marshal(NewEncoder(Key{2}).Encode(x))
	hashes := 0
	for field := range bytes.SplitSeq(theirs, []byte(`"`)) {
		if new(Hash).UnmarshalText(field) == nil {
			hashes++
			if bytes.Contains(ours, field) {
				t.Errorf("%s does not depend on the key", field)
			}
		}
	}
	if hashes != 19 {
		t.Errorf("found %d hashes in %s", hashes, theirs)
	}
}

// A recorder that is upgraded goes on in the same file, and its rows share a
// prefix with older ones only if it hashes as before.
func TestVersion1IsHashedAsEver(t *testing.T) {
	const line = "A line that is long enough to be hashed by itself."
	reply := wire.Message{
		Role: wire.RoleAssistant, Reasoning: []byte("Hm."), Text: []byte("Looking."),
		Calls: []wire.ToolCall{{ID: "call", Name: "read", Arguments: []byte(`{"task":"` + line + `"}`)}},
	}
	x := exchange(said(wire.RoleUser, "Why?"), reply, said(wire.RoleTool, strings.Repeat("x", 300)), said(wire.RoleUser, line))
	x.Conversation.System = []byte("Be brief.")
	x.Conversation.Tools = []wire.Tool{{Name: "read", Description: []byte("Reads."), Schema: []byte(`{"type":"object"}`)}}
	x.Session, x.ParentSession, x.Model, x.Reply = "session", "parent", "model", reply
	got := testenv.Must(json.Marshal(NewEncoder(Key{1}).Encode(x)))
	if want := bytes.TrimSpace(testenv.Must(os.ReadFile("testdata/v1.jsonl"))); !bytes.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestLongMemoryStopsGrowing(t *testing.T) {
	testenv.Long(t)
	encoder, messages := NewEncoder(Key{1}), make([]wire.Message, 64)
	heapAfter := func(rounds int, name string) uint64 {
		for i := range rounds * maxWritten / len(messages) {
			messages[0] = said(wire.RoleUser, fmt.Sprint(name, i))
			encoder.Encode(exchange(messages...))
		}
		var memory runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&memory)
		return memory.HeapAlloc
	}
	full, later := heapAfter(2, "a"), heapAfter(4, "b")
	if later > full*3/2 || later > 64<<20 {
		t.Errorf("the heap went from %d to %d bytes", full, later)
	}
	runtime.KeepAlive(encoder)
}
