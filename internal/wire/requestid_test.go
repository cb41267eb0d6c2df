package wire

import (
	"testing"

	"pgregory.net/rapid"
)

func TestARequestIDReadsBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		awkward := rapid.StringOfN(rapid.RuneFrom([]rune("a1:%+ é\n")), 0, 20, -1)
		id := RequestID{awkward.Draw(t, "session"), rapid.Int().Draw(t, "turn"), awkward.Draw(t, "chat"), rapid.IntMin(0).Draw(t, "index"), rapid.IntRange(0, 100).Draw(t, "retries")}
		if got, ok := ParseRequestID(id.String()); !ok || got != id {
			t.Fatalf("%q read as %+v", id, got)
		}
	})
	for _, text := range []string{"", "cmpl-1", "s:1:0", "s:one:c:0", "s:1:c:0-0", "s:1:c:0.", "s:1:c:0.0"} {
		if id, ok := ParseRequestID(text); ok {
			t.Errorf("%q read as %+v", text, id)
		}
	}
}
