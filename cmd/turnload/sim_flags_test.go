package main

import (
	"reflect"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/turnload/turnload/internal/model/cluster"
)

func simConfigOf(t *testing.T, args string) cluster.Config {
	t.Helper()
	var flags simFlags
	set := pflag.NewFlagSet("sim", pflag.ContinueOnError)
	flags.register(set)
	if err := set.Parse(strings.Fields(args)); err != nil {
		t.Fatal(err)
	}
	config, err := flags.config()
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func TestSimFaultAddsOnlyTheFaultToItsDocumentedSetUp(t *testing.T) {
	for fault, setUp := range map[string]string{
		"joint-hit":     "--hybrid --prefill-workers 1 --decode-workers 1",
		"unaligned-hit": "--hybrid --speculative --decode-context-parallel-size 2 --kv-store-blocks 100000 --enable-prefix-caching=false",
	} {
		got, want := simConfigOf(t, "--fault "+fault), simConfigOf(t, setUp)
		if string(got.Simulator.Engine.Fault) != fault {
			t.Errorf("--fault %s gives the fault %q", fault, got.Simulator.Engine.Fault)
		}
		if got.Simulator.Engine.Fault = ""; !reflect.DeepEqual(got, want) {
			t.Errorf("--fault %s gives\n%+v, want\n%+v", fault, got, want)
		}
	}
}
