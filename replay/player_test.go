package replay_test

import (
	"iter"
	"slices"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/metrics"
	"github.com/turnload/turnload/replay"
	"github.com/turnload/turnload/srr"
	"github.com/turnload/turnload/trace"
)

func discard(metrics.Record) error { return nil }

func TestNilAndZeroValuesAreErrors(t *testing.T) {
	p := replay.Player{Target: replay.Target{Endpoints: []string{new(testenv.Perfect).Start(t).URL}}}
	all := []iter.Seq[replay.Arrival]{nil, slices.Values([]replay.Arrival{{Session: new(trace.Session)}})}
	for _, unloaded := range []*trace.Trace{nil, {}} {
		all = append(all, replay.Recorded(unloaded), replay.Cycled(unloaded), srr.Arrivals(unloaded, 1, 1), srr.WarmArrivals(unloaded, 1, 1))
	}
	for i, arrivals := range all {
		if p.Run(t.Context(), arrivals, discard) == nil {
			t.Errorf("arrivals %d were played", i)
		}
	}
	if p.Run(t.Context(), slices.Values([]replay.Arrival{}), nil) == nil {
		t.Error("a run needs no emit")
	}
	if _, err := srr.Search(t.Context(), srr.SearchOptions{MinRate: 1, MaxRate: 2, Tolerance: 1}, nil); err == nil {
		t.Error("a search needs no trials")
	}
}

func TestErrorsNameFields(t *testing.T) {
	p := replay.Player{Target: replay.Target{
		Endpoints: []string{"ftp://host"}, API: "rest", MaxContext: -1, VocabSize: 1, APIKey: "a\nb", Headers: []string{"no colon"},
		ExtraBody: "[]", SessionHeader: "a b", EchoHeader: "a b", WorkerHeader: "a b", Timeout: -1,
	}}
	err := p.Run(t.Context(), slices.Values([]replay.Arrival{}), discard)
	if err == nil || strings.Contains(err.Error(), "--") || strings.Count(err.Error(), "Target.") < 10 {
		t.Errorf("got %v", err)
	}
}

func TestAnErrorQuotesAValueAsItWasGiven(t *testing.T) {
	p := replay.Player{Target: replay.Target{Endpoints: []string{"http://127.0.0.1:1"}, Server: "--model"}}
	err := p.Run(t.Context(), slices.Values([]replay.Arrival{}), discard)
	if err == nil || !strings.HasPrefix(err.Error(), "Target.Server: ") || !strings.Contains(err.Error(), `"--model"`) {
		t.Errorf("got %v", err)
	}
}
