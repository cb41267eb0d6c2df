package main

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/turnload/turnload/internal/testing/testenv"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"turnload": main})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script",
		Setup: func(env *testscript.Env) error {
			env.Setenv("ROOT", testenv.Root())
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits":    exits,
			"meets":    meets,
			"perfect":  perfect,
			"freeport": func(ts *testscript.TestScript, _ bool, args []string) { ts.Setenv(args[0], testenv.FreePort(t)) },
		},
	})
}
