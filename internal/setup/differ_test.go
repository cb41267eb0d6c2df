package setup

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

func differencesOf(setups ...Setup) (text string) {
	var public []*Setup
	for _, s := range setups {
		public = append(public, new(s.Public()))
	}
	for _, difference := range Differences(public...) {
		text += fmt.Sprintf("%s%q ", difference.Key, difference.Values)
	}
	return text
}

func TestDifferencesAreOfResolvedValues(t *testing.T) {
	for _, c := range []struct{ a, b, want string }{
		{"", "--policy working_set --workers 4 --warmup 1m --step-time 6ms --warm-start=false", ""},
		{"--seed 1 --salt a --out a", "--seed 2 --salt b --out b", ""},
		{"", "--alpha 2 --kv-offloading-size 8", `alpha["1" "2"] kv-offloading-size["" "8"] `},
		{"--endpoint a.test", "--endpoint b.test", `endpoint["http://a.test" "http://b.test"] `},
		{"--kv-offloading-size 0 --gpus 2", "", `gpus["2" ""] `},
		{"--endpoint a.test", "--fault=", `endpoint["http://a.test" ""] `},
		// The simulator's forty defaults are no news beside a real server.
		{"--endpoint a.test", "--max-num-seqs 8", `endpoint["http://a.test" ""] max-num-seqs["" "8"] `},
		// The shadow cache's block is no difference where it follows from the policy, nor is the spelling of options.
		{"", "--policy unified", `policy["working_set" "unified"] `},
		{"", "--shadow-block-size 512", `shadow-block-size["64" "512"] `},
		{"--policy cache_aware --policy-option router=smg --policy-option cache_threshold=0.90", "--policy cache_aware --policy-option cache-threshold=.9 --policy-option router=SMG", ""},
		{"--policy cache_aware --policy-option router=sglang-router", "--policy cache_aware --policy-option router=smg", `policy-option["" "router=smg"] `},
		{"--policy sticky", "--prefill-workers 1 --decode-workers 3", `prefill-workers["" "1"] decode-workers["" "3"] policy["sticky" ""] `},
	} {
		if got := differencesOf(resolved(t, SRR, "--rate 1 "+c.a), resolved(t, SRR, "--rate 1 "+c.b)); got != c.want {
			t.Errorf("%q and %q differ in %s, want %s", c.a, c.b, got, c.want)
		}
	}
}

func TestAProfileThatChangedUnderItsNameIsADifference(t *testing.T) {
	path := filepath.Join(t.TempDir(), "worker.yaml")
	with := func(stepTime string) Setup {
		if err := os.WriteFile(path, []byte("engine_profile: 1\nsettings: {step-time: "+stepTime+"}"), 0o666); err != nil {
			t.Fatal(err)
		}
		return resolved(t, SRR, "--rate 1 --engine-profile "+path)
	}
	before, after := with("6ms"), with("30ms")
	if got := differencesOf(before, after); got != `step-time["6ms" "30ms"] ` {
		t.Errorf("the runs differ in %s", got)
	}
	if got := fmt.Sprint(after.ChangesSince(before.Public())); got != "[step-time]" {
		t.Errorf("a sweep would find the changes %s", got)
	}
}

func TestWhatARunLearntFromItsServerIsNoChange(t *testing.T) {
	now := resolved(t, SRR, "--rate 1 --endpoint a.test --vocab-size 500")
	earlier := now.Public()
	earlier.Model, earlier.Dialect, earlier.MaxContext = "llama", "sglang", 4096
	if changes := now.ChangesSince(earlier); changes != nil {
		t.Errorf("got the changes %s", changes)
	}
	earlier.VocabSize = 600
	if got := fmt.Sprint(now.ChangesSince(earlier)); got != "[vocab-size]" {
		t.Errorf("got the changes %s", got)
	}
}

func TestAPlanThatIsTheSameHasNoChanges(t *testing.T) {
	for _, line := range []string{"--endpoint a.test --model= --vocab-size 0", "--scrape a.test"} {
		now := resolved(t, SRR, "--rate 1 "+line)
		earlier := now.Public()
		earlier.Model, earlier.VocabSize, earlier.Scrape = "llama", 32000, append(earlier.Scrape, "http://127.0.0.1:1/metrics")
		if changes := now.ChangesSince(earlier); changes != nil {
			t.Errorf("%s has the changes %s", line, changes)
		}
	}
}
