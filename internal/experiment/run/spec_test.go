package run

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/ingest/formats"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/workload"
)

func TestShardsDivideTheLimits(t *testing.T) {
	var got []float64
	for index := range 3 {
		spec := specOf(nil, "concurrency=16 max-request-rate=6")
		spec.Shard = &setup.Shard{Index: index, Count: 3}
		got = append(got, float64(spec.player().Concurrency), spec.player().MaxRequestRate)
	}
	if fmt.Sprint(got) != "[6 2 5 2 5 2]" {
		t.Errorf("concurrency and rate by shard: %v", got)
	}
}

// twoTurns is a trace of one session that lives 100 s: it sends 100 tokens at 0 s and 300 at 99 s.
func twoTurns(t *testing.T) *workload.Trace {
	loaded, err := formats.Open(t.Context(), testenv.Lines(t,
		`{"chat_id":1,"parent_chat_id":-1,"timestamp":0,"input_length":100,"output_length":45}`,
		`{"chat_id":2,"parent_chat_id":1,"timestamp":99,"input_length":300,"output_length":45}`), formats.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return loaded
}

func TestExpectedLiveSessionsFollowLittlesLaw(t *testing.T) {
	for warmStart, want := range map[bool]string{false: "30 150 0.5", true: "300 300 1"} {
		spec := specOf(twoTurns(t), fmt.Sprint("rate=3 warmup=10s duration=40s warm-start=", warmStart))
		m := spec.manifest(new(Connection))
		if got := fmt.Sprint(m.ExpectedLiveAtStart, m.ExpectedLiveAtEnd, *m.OfferedLoadFraction); got != want {
			t.Errorf("warm start %v: live at the start, at the end, and offered load are %s, want %s", warmStart, got, want)
		}
	}
}

func TestThePlanExpectsThisShardsShareOfTheLoad(t *testing.T) {
	spec := specOf(twoTurns(t), "rate=4")
	spec.Shard = &setup.Shard{Count: 2}
	connection := new(Connection)
	got := newPreview(&spec, connection, &folder.Run{Manifest: spec.manifest(connection)}).describeRates()
	if want := "about 200 live sessions, 4.00 requests/s, 800 input and 180 output tokens/s"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestPlannedTurnsAreThoseOfTheSteadyWindow(t *testing.T) {
	spec := specOf(twoTurns(t), "rate=50 warm-start=true warmup=20s duration=40s")
	l := load{spec: &spec}
	for arrival := range l.arrivals {
		if arrival.At >= time.Minute {
			break
		}
	}
	// 2 turns of 50 sessions a second for 40 s, within three standard deviations.
	if l.plannedTurns < 3800 || l.plannedTurns > 4200 {
		t.Errorf("%d turns were planned, want about 4,000", l.plannedTurns)
	}
}

func TestALongVirtualRunStopsFoldingEarly(t *testing.T) {
	for _, c := range []struct {
		name              string
		requests          int
		playedS, plannedS float64
		want              bool
	}{
		{"on course for 200,000", 100_000, 50, 100, false},
		{"on course for 300,000", 60_000, 20, 100, true},
		{"a burst before the first sample", 20_000, -1e9, 100, false},
		{"slower than planned", 260_000, 300, 100, true},
		{"all at once", 1000, 0, 0, false},
	} {
		if got := outgrowsFold(c.requests, c.playedS, c.plannedS); got != c.want {
			t.Errorf("%s: got %v", c.name, got)
		}
	}
}

// specOf returns a run with only the fields that settings name, as KEY=VALUE. It has no server.
func specOf(trace *workload.Trace, settings string) Spec {
	spec := Spec{Setup: setup.New(setup.Replay), Workload: trace}
	spec.Cluster = nil
	for setting := range strings.FieldsSeq(settings) {
		key, value, _ := strings.Cut(setting, "=")
		if err := spec.Set(key, value); err != nil {
			panic(err)
		}
	}
	return spec
}
