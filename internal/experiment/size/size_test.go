package size

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/experiment/run"
	"github.com/turnload/turnload/internal/result/sizing"
	"github.com/turnload/turnload/internal/testing/testenv"
)

func smallQuestion() question {
	return question{flags: "rate=1.5 max-turns=3 slo-ttft=400ms token-time=100us duration=30s warmup=10s drain=10s budget=8m survive=1"}
}

func TestLongASearchTakesUpWhereItStopped(t *testing.T) {
	testenv.Long(t)
	q, dir := smallQuestion(), t.TempDir()
	want := testenv.Must(q.sizer(t).run(t.Context()))

	ctx, interrupt := context.WithCancel(t.Context())
	s := q.sizer(t, "out="+dir)
	if _, err := Size(ctx, s.Space, io.Discard); !errors.Is(err, run.ErrRefused) {
		t.Errorf("a second search in a folder that is in use gives %v", err)
	}
	second := s.seeds[1]
	s.seeds[1] = func() int64 {
		interrupt()
		return second()
	}
	part, err := s.run(ctx)
	if !errors.Is(err, context.Canceled) || part.Complete || len(part.Setups) != 2 || part.Setups[0].Trials != 1 || !sizing.IsFolder(dir) {
		t.Fatalf("interrupted, the search gives %v and %+v", err, part)
	}
	// As a kill would leave it.
	log := filepath.Join(dir, sizing.TrialsFile)
	testenv.WriteFile(t, log, append(testenv.Must(os.ReadFile(log)), `{"format_version":1,"key":"ab`...))

	got := testenv.Must(q.sizer(t, "out="+dir).run(t.Context()))
	if got.ReusedTrials != part.Trials {
		t.Errorf("%d of %d trials are reused", got.ReusedTrials, part.Trials)
	}
	if got.Folder, got.ReusedTrials = want.Folder, 0; !reflect.DeepEqual(got, want) {
		t.Errorf("taken up, the answer is\n%+v, and in one go\n%+v", got, want)
	}
	if again := testenv.Must(q.sizer(t, "out="+dir).run(t.Context())); again.ReusedTrials != want.Trials {
		t.Errorf("a third search reuses %d of %d trials", again.ReusedTrials, want.Trials)
	}
}

func TestWhatIsTriedUnasked(t *testing.T) {
	fit := filepath.Join(testenv.Root(), "testdata/profiles/v1.yaml")
	for _, c := range []struct {
		question
		count        int
		first, last  string
		lastRejected string
	}{
		{question{}, 2, "built-in worker", "built-in worker, 192 GiB host", ""},
		{question{flags: smallModel()}, 36, "H100 TP1, bf16 KV", "B200 TP4, fp8 KV, 768 GiB host", ""},
		{question{flags: smallModel() + "gpu-memory-utilization=0.1", prices: "h200=3"}, 12, "H200 TP2, bf16 KV", "H200 TP8, fp8 KV, 1536 GiB host", "H200 TP1"},
		{question{flags: smallModel(), Options: Options{Lists: Lists{GPUTypes: []string{"H100", "h100"}, Profiles: []string{fit}}}}, 13, "v1", "H100 TP4, fp8 KV, 768 GiB host", ""},
	} {
		s := c.sizer(t, "rate=1", "slo-ttft=1s", "input-len=100", "output-len=2")
		rejected := ""
		if len(s.rejected) > 0 {
			rejected = s.rejected[len(s.rejected)-1].Name
		}
		if first, last := s.candidates[0].Name, s.candidates[len(s.candidates)-1].Name; len(s.candidates) != c.count || first != c.first || last != c.last || rejected != c.lastRejected {
			t.Errorf("%s gives %d set-ups, from %q to %q, and rejects %v", c.flags, len(s.candidates), first, last, s.rejected)
		}
	}
}

func TestASmallPoolDoesNotWinByHavingLessToDo(t *testing.T) {
	q := question{flags: smallModel() + "rate=1 slo-ttft=9s input-len=100000 output-len=2 gpu-memory-utilization=0.35"}
	q.Lists = Lists{GPUTypes: []string{"H100"}, TensorParallel: []string{"1"}, HostGiB: []string{"0"}}
	s := q.sizer(t)
	if len(s.candidates) != 1 || s.candidates[0].KVCacheDType != "fp8" || !strings.Contains(s.rejected[0].Reason, "the trace has longer ones") {
		t.Errorf("%d set-ups are left, and rejected are %v", len(s.candidates), s.rejected)
	}
}

func TestAnOptionGoesToThePoliciesThatKnowIt(t *testing.T) {
	q := smallQuestion()
	q.Lists = Lists{Policies: []string{"dynamo", "sticky"}, HostGiB: []string{"0"}}
	s := q.sizer(t, "policy-option=session_affinity=1h")
	if dynamo, sticky := s.candidates[0].spec.Cluster.Routing.Options, s.candidates[1].spec.Cluster.Routing.Options; len(dynamo) != 1 || len(sticky) != 0 {
		t.Errorf("dynamo has %q, and sticky %q", dynamo, sticky)
	}
}

func TestATrialLastsBeyondItsEvents(t *testing.T) {
	s := question{flags: "rate=100 input-len=100 output-len=2 slo-ttft=1s event=20m:kill:1 startup=5m"}.sizer(t)
	if steady := s.question.SteadyS; steady != 31*60 {
		t.Errorf("the steady window lasts %v s", steady)
	}
}

// The trials are scripted: the cheap set-up holds in its first round alone.
func TestASetUpThatWasTooDearGetsASecondLook(t *testing.T) {
	q := question{flags: "rate=1 input-len=100 output-len=2 slo-ttft=1s max-workers=1", prices: "H100=1,host=1"}
	q.HostGiB = []string{"1", "9"}
	s := q.sizer(t)
	for i, c := range s.candidates {
		for round := range s.mostRounds {
			played := trial{Requests: tally{1000, 10}, Pace: 1}
			if lucky := i == 0; lucky && round > 0 {
				played.Requests.Missed = 500
			}
			c.tried[1] = append(c.tried[1], played)
		}
	}
	if err := s.choose(t.Context()); err != nil {
		t.Fatal(err)
	}
	if ranked := s.ranked(); len(ranked) != 1 || ranked[0].HostGiB != 9 {
		t.Errorf("the answer is %+v", s.answer(true))
	}
}

// A worker takes 60 ms for a step of up to 64 requests, and so serves 10 a second. No request of a short trial misses so lax a target.
func TestLongSessionsThatSettleAreNoOverload(t *testing.T) {
	testenv.Long(t)
	const worker = "input-len=100 output-len=100 step-time=60ms max-num-seqs=64 slo-ttft=1m duration=20s warmup=0s drain=1m budget=12m "
	for rate, want := range map[string]int{"8": 1, "14": 2} {
		s := question{flags: worker + "rate=" + rate, Options: Options{Lists: Lists{HostGiB: []string{"0"}}}}.sizer(t)
		if err := s.choose(t.Context()); err != nil {
			t.Fatal(err)
		}
		if got := s.candidates[0]; got.workers != want {
			t.Errorf("%s requests a second get %d workers, want %d: %+v", rate, got.workers, want, got.tried)
		}
	}
}
