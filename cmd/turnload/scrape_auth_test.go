package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func TestTheKeyGoesOnlyToScrapesOfTheServerItself(t *testing.T) {
	const sent = "[{X-Team a} {Authorization Bearer key}]"
	for args, want := range map[string]string{
		"--endpoint gpu.test:8000 --scrape gpu.test:8000":                 sent,
		"--worker gpu.test:8000 --scrape gpu.test:8000":                   sent,
		"--endpoint gpu.test:8000 --scrape gpu.test:9090":                 "[]",
		"--endpoint https://gpu.test:8000 --scrape gpu.test:8000":         "[]",
		"--endpoint gpu.test:8000 --scrape other.test:8000 --scrape-auth": sent,
		"--endpoint gpu.test:8000 --scrape me:password@gpu.test:8000":     "[]",
	} {
		var flags targetFlags
		set := pflag.NewFlagSet("", pflag.ContinueOnError)
		flags.register(set)
		if err := set.Parse(strings.Fields(args + " --api-key key --header X-Team:a")); err != nil {
			t.Fatal(err)
		}
		server, err := flags.server()
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(server.Scrape[0].Headers); got != want {
			t.Errorf("%s: sends %s, want %s", args, got, want)
		}
	}
}
