package cluster

import (
	"slices"
	"testing"

	"github.com/turnload/turnload/internal/model/route"
)

func parseEvents(t *testing.T, texts ...string) []Event {
	events := make([]Event, len(texts))
	for i, text := range texts {
		if err := events[i].Set(text); err != nil {
			t.Fatal(text, err)
		}
	}
	return events
}

func TestAnEventPrintsAsItIsRead(t *testing.T) {
	for text, want := range map[string]string{
		"20m:kill": "20m0s:kill:1", "0:lose:2": "0s:lose:2", "1.5s: Drain :decode": "1.5s:drain:1:decode", "1h30m:add:256:prefill": "1h30m0s:add:256:prefill",
	} {
		if e := parseEvents(t, text, want); e[0] != e[1] || e[0].String() != want {
			t.Errorf("%q is read as %v, want %s", text, e[0], want)
		}
	}
	for _, text := range []string{"", "20m", "kill", "20:kill", "-1s:kill", "9000h:kill", "1s:", "1s:decode", "1s:kill:", "1s:kill:0", "1s:kill:257", "1s:kill:1:2", "1s:kill:decode:1"} {
		if e := new(Event); e.Set(text) == nil {
			t.Errorf("%q is read as %v", text, e)
		}
	}
}

func TestAddedWorkersAreNumberedInTheOrderOfTheirStart(t *testing.T) {
	config := Config{PrefillWorkers: 2, DecodeWorkers: 1}
	got := config.Roles(Plan{Events: parseEvents(t, "2m:add:2:prefill", "0s:kill", "1m:add")})
	if want := []route.Role{route.Prefill, route.Prefill, route.Decode, route.Decode, route.Prefill, route.Prefill}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
