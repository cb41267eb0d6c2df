package schema

import (
	"encoding/json"
	"reflect"
	"testing"
)

func TestPlacementReadsKeysOfABreakdownRow(t *testing.T) {
	one := new(1)
	written, err := json.Marshal(BreakdownRow{
		RequestID: "id", Policy: "sticky", ChosenURL: "p", ChosenRank: one, Candidates: []Candidate{{WorkerState: WorkerState{Down: true}}},
		Disaggregation: &Disaggregation{PrefillURL: "p", PrefillRank: one, DecodeURL: "d", DecodeRank: one, PrefillCachedTokens: one, PrefillDoneAt: new(1.5)},
	})
	if err != nil {
		t.Fatal(err)
	}
	var read Placement
	if err := json.Unmarshal(written, &read); err != nil {
		t.Fatal(err)
	}
	for field, value := range reflect.ValueOf(read).Fields() {
		if value.IsZero() {
			t.Errorf("%s is no key of %s", field.Tag, written)
		}
	}
}
