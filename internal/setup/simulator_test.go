package setup

import (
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
