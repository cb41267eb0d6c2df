package setup

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestAPublicSetUpHoldsNoSecret(t *testing.T) {
	t.Setenv("TURNLOAD_API_KEY", "SECRET0")
	for _, line := range []string{
		"--endpoint http://me:SECRET1@gpu.test/v1?key=SECRET2 --scrape decode=me:SECRET3@gpu.test:9090",
		"--worker me:SECRET1@a.test,me:SECRET2@b.test --api-key SECRET3 --model SECRET3",
		`--prefill me:SECRET1@a.test --decode me:SECRET2@b.test --header X-Key:SECRET3 --extra-body {"api_key":"SECRET4","tag":"SECRET0"}`,
	} {
		s := resolved(t, SRR, "--rate 1 "+line)
		stored, err := json.Marshal(s.Public())
		if shown := string(stored) + strings.Join(s.CommandLine(), " "); err != nil || strings.Contains(shown, "SECRET") {
			t.Errorf("%s shows %s (%v)", line, shown, err)
		}
		if sent := s.Client(); !strings.Contains(sent.APIKey, "SECRET") || !strings.Contains(s.OwnURLs()[0], "SECRET1") {
			t.Errorf("%s: the run has lost its credentials", line)
		}
	}
}

func TestTheCommandLineHasWhatWasGivenAndRepeatsTheRun(t *testing.T) {
	for _, c := range []struct {
		command    Command
		line, want string
	}{
		{SRR, "--out dir --metrics-listen :0 --rate 2 --kv-offloading-size 0.1", "turnload srr --rate=2 --kv-offloading-size=0.1"},
		{SRR, "--stage 1:1m --stage 0.5:90s --block-size 32", "turnload srr --stage=1:1m0s --stage=0.5:1m30s --engine-block-size=32"},
		{Replay, "t.jsonl --block-size 32 --endpoint a.test,b.test", "turnload replay t.jsonl --trace-block-size=32 --endpoint=http://a.test --endpoint=http://b.test"},
		{Replay, "--isl 8 --osl 2 --concurrency 4 --no-hash-ids=false", "turnload replay --concurrency=4 --input-len=8 --output-len=2 --no-hash-ids=false"},
	} {
		if got := strings.Join(resolved(t, c.command, c.line).CommandLine(), " "); got != c.want {
			t.Errorf("%s: got %s, want %s", c.line, got, c.want)
		}
	}
}
