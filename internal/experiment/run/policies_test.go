package run

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/verdict"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/testing/testenv"
)

// virtualSpec takes settings as KEY=VALUE, with spaces between.
func virtualSpec(t *testing.T, traces *Traces, command setup.Command, settings string) Spec {
	t.Helper()
	s := setup.New(command)
	for setting := range strings.FieldsSeq("virtual=true salt=s " + settings) {
		key, value, _ := strings.Cut(setting, "=")
		if err := s.Set(key, value); err != nil {
			t.Fatal(err)
		}
	}
	s.Out = filepath.Join(t.TempDir(), "run")
	if err := Resolve(&s, os.Getenv); err != nil {
		t.Fatal(err)
	}
	return testenv.Must(traces.Load(t.Context(), s))
}

func TestEachComparedPolicyIsARunOfItsOwn(t *testing.T) {
	const tight = "seed=7 warm-start=true duration=8s slo-ttft=100ms num-gpu-blocks-override=1500 skip-overlong=true "
	for name, c := range map[string]struct {
		command   setup.Command
		load, own string
		// kept is what the other policies keep of own.
		kept  string
		tuned bool
	}{
		"from a coarse shadow cache": {command: setup.SRR, load: tight + "rate=2 shrink=2 workers=3", own: "policy=sticky"},
		"from a tuned router": {
			command: setup.Replay, load: tight + "concurrency=16 workers=2 data-parallel-size=2", tuned: true,
			own: "policy=cache_aware policy-option=router=smg policy-option=cache_threshold=0.9",
		},
		"disaggregated": {
			command: setup.SRR, load: tight + "rate=2 prefill-workers=3 decode-workers=2 decode-routing=cache_aware", tuned: true,
			own: "prefill-routing=cache_aware policy-option=balance_abs_threshold=0", kept: "policy-option=decode.balance_abs_threshold=0",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var traces Traces
			play := func(settings string) *verdict.Result {
				return testenv.Must(Execute(t.Context(), virtualSpec(t, &traces, c.command, c.load+" "+settings), io.Discard))
			}
			compared := play(c.own + " compare-policies=true")
			disaggregated, rows := compared.Run.Disaggregated(), compared.Summary.PolicyComparison.Policies
			if extra := len(rows) - len(route.EveryVariant(disaggregated)); extra < 0 || (extra == 1) != c.tuned {
				t.Errorf("%d rows, of which %d are extra", len(rows), extra)
			}
			for _, row := range rows {
				settings, role := "policy=", route.Colocated
				if disaggregated {
					settings, role = "prefill-routing=", route.Prefill
				}
				settings = strings.Join(slices.Concat([]string{c.kept + " " + settings + string(row.Policy)}, row.OptionsFor(role)), " policy-option=")
				if row.Own {
					settings, row.Own = c.own, false
				}
				if want := play(settings).PolicyOutcome(); !reflect.DeepEqual(row, want) || row.RequestCount == 0 {
					t.Errorf("%s: got %+v, want %+v", settings, row, want)
				}
			}
		})
	}
}

func TestAnInterruptedComparisonKeepsTheRun(t *testing.T) {
	spec := virtualSpec(t, new(Traces), setup.SRR, "rate=2 duration=10s warm-start=true slo-ttft=10s compare-policies=true")
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	spec.AfterLoad = func() error {
		interrupt()
		return nil
	}
	if _, err := Execute(ctx, spec, io.Discard); !errors.Is(err, context.Canceled) {
		t.Errorf("it ended with %v", err)
	}
	s := testenv.Must(verdict.Read(testenv.Must(folder.Open(spec.Out)), analysis.Inputs{})).Summary
	if c := s.PolicyComparison; s.Verdict.State != verdict.Passed || len(c.Policies) != 1 || len(c.NotPlayed) != len(route.EveryVariant(false))-1 {
		t.Errorf("%+v, with %+v", s.Verdict, c)
	}
}

func TestLargeRunsGoFewerAtOnce(t *testing.T) {
	for bytesEach, want := range map[uint64]int{50 << 20: 16, 1 << 30: 4, 20 << 30: 1} {
		if got := runsAtOnce(policiesMemory, bytesEach, 16); got != want {
			t.Errorf("of %d bytes each: %d at once, want %d", bytesEach, got, want)
		}
	}
}
