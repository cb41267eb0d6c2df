package setup

import (
	"fmt"
	"testing"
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
		server := resolved(t, Probe, args+" --api-key key --header X-Team:a")
		if got := fmt.Sprint(server.ScrapeTargets()[0].Headers); got != want {
			t.Errorf("%s: sends %s, want %s", args, got, want)
		}
	}
}

// Nothing is sent here: the flags are only read.
func TestWhichKeyTheFlagsChoose(t *testing.T) {
	t.Setenv("OPENAI_API_KEY", "openai")
	for _, c := range []struct{ own, args, want string }{
		{"", "--endpoint https://api.openai.com/v1/chat/completions", "openai"},
		{"", "--endpoint https://EU.api.openai.com:443", "openai"},
		{"", "--endpoint https://api.openai.com --scrape gpu.test", "openai"},
		{"", "--endpoint https://api.openai.com --scrape gpu.test --scrape-auth", ""},
		{"", "--endpoint https://api.openai.com --api-key=", ""},
		{"", "--endpoint https://api.openai.com --insecure", ""},
		{"", "--endpoint https://api.openai.com,https://gpu.test", ""},
		{"", "--endpoint api.openai.com", ""},
		{"", "--endpoint https://api.openai.com:8443", ""},
		{"", "--endpoint https://api.openai.com.gpu.test", ""},
		{"", "--endpoint https://myapi.openai.com", ""},
		{"", "--endpoint https://api.openai.com@gpu.test", ""},
		{"", "--worker gpu.test", ""},
		{"own", "--endpoint https://api.openai.com", "own"},
		{"own", "--worker gpu.test", "own"},
		{"own", "--endpoint gpu.test --api-key given", "given"},
		{"own", "--endpoint gpu.test --api-key=", ""},
		{"own", "--workers 1", ""},
	} {
		t.Setenv("TURNLOAD_API_KEY", c.own)
		server := resolved(t, Probe, c.args)
		if announced := server.DescribeKey(); server.APIKey != c.want || (announced != "") != (c.want != "") {
			t.Errorf("%+v: the key is %q, announced as %q", c, server.APIKey, announced)
		}
	}
}
