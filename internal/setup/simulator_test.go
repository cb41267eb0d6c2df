package setup

import (
	"os"
	"path/filepath"
	"reflect"
	"testing"
)

func TestSimFaultAddsOnlyTheFaultToItsDocumentedSetUp(t *testing.T) {
	for fault, setUp := range map[string]string{
		"joint-hit":     "--hybrid --prefill-workers 1 --decode-workers 1",
		"unaligned-hit": "--hybrid --speculative --decode-context-parallel-size 2 --kv-store-blocks 100000 --enable-prefix-caching=false",
	} {
		got, want := resolved(t, Sim, "--fault "+fault).Cluster, resolved(t, Sim, setUp).Cluster
		if string(got.Simulator.Engine.Fault) != fault {
			t.Errorf("--fault %s gives the fault %q", fault, got.Simulator.Engine.Fault)
		}
		if got.Simulator.Engine.Fault = ""; !reflect.DeepEqual(got, want) {
			t.Errorf("--fault %s gives\n%+v, want\n%+v", fault, got, want)
		}
	}
}

func TestAnEmptyFaultSwitchesAProfilesOff(t *testing.T) {
	path := filepath.Join(t.TempDir(), "worker.yaml")
	if err := os.WriteFile(path, []byte("engine_profile: 1\nsettings: {fault: unaligned-hit}"), 0o666); err != nil {
		t.Fatal(err)
	}
	checkValues(t, new(resolved(t, Sim, "--engine-profile "+path)), "fault=unaligned-hit hybrid=true")
	checkValues(t, new(resolved(t, Sim, "--fault= --engine-profile "+path)), "fault= hybrid=false")
}
