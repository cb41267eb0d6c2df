package setup

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
)

func decodeFile(t *testing.T, name string) Setup {
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	s, err := Decode(data)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func checkValues(t *testing.T, s *Setup, want string) {
	t.Helper()
	for setting := range strings.FieldsSeq(want) {
		key, value, _ := strings.Cut(setting, "=")
		if got := s.Text(fieldOf(key)); got != value {
			t.Errorf("--%s is %q, want %q", key, got, value)
		}
	}
}

// The first release kept only its simulator's flags. The values here are the
// defaults that it had: if one of today's changes, Decode must keep the old one.
func TestARunThatKeptOnlyFlagsGetsItsSimulator(t *testing.T) {
	s := decodeFile(t, "flags-only.json")
	checkValues(t, &s, `rate=2 duration=1s warmup=200ms shrink=8 speed=1 dispatch=think copies=1 max-num-seqs=8 time-scale=0.5
		workers=0 prefill-workers=1 decode-workers=1 policy= connector=nixl prefill-routing=rr shadow-block-size=512 alpha=1 overload-factor=2
		num-gpu-blocks-override=26624 engine-block-size=16 max-model-len=425984 max-num-batched-tokens=8192 enable-prefix-caching=true
		step-time=6ms token-time=27µs context-time=49µs attention-time=880ns kv-bytes-per-token=131072 transfer-latency=1ms transfer-rate=40`)
	const want = "turnload srr --rate=2 --duration=1s --salt=s --shrink=8 --prefill-workers=1 --decode-workers=1 --shadow-block-size=512 --max-num-seqs=8 --time-scale=0.5"
	if got := strings.Join(s.CommandLine(), " "); got != want {
		t.Errorf("the command line is %s", got)
	}
}

func TestARunThatKeptItsClusterNeedsNoProfile(t *testing.T) {
	s := decodeFile(t, "with-cluster.json")
	checkValues(t, &s, "trace=mooncake.jsonl from=0s trace-block-size=512 engine-profile=v1.yaml workers=2 policy=unified step-time=10ms engine-block-size=32 no-hash-ids=true")
	const want = "turnload replay mooncake.jsonl --salt=s --from=0s --trace-block-size=512 --workers=2 --engine-profile=v1.yaml --policy=unified --virtual=true"
	if got := strings.Join(s.CommandLine(), " "); got != want {
		t.Errorf("the command line is %s", got)
	}
}

func TestARunOfTheFirstReleaseKeepsItsRouting(t *testing.T) {
	for flags, want := range map[string]string{
		`"--worker=a.test"`:                         "--policy=unified",
		`"--worker=a.test", "--overload-factor=3"`:  "--policy=unified",
		`"--worker=a.test", "--shrink=4"`:           "--policy=unified --shadow-block-size=512",
		`"--worker=a.test", "--policy=sticky"`:      "",
		`"--prefill=a.test", "--decode=b.test"`:     "",
		`"--endpoint=http://a.test", "--shrink=16"`: "",
	} {
		var words []string
		line := `["turnload", "srr", ` + flags + `]`
		s, err := Decode([]byte(`{"command": "srr", "command_line": ` + line + `}`))
		if err != nil || json.Unmarshal([]byte(line), &words) != nil {
			t.Fatal(flags, err)
		}
		if added := strings.Join(s.CompleteCommandLine(words)[len(words):], " "); added != want {
			t.Errorf("to repeat %s takes %q, want %q", flags, added, want)
		}
	}
}

func TestTheConversionKeepsEveryKey(t *testing.T) {
	for _, name := range []string{"flags-only.json", "with-cluster.json"} {
		var old, now struct{ Settings, Trace, Targets map[string]json.RawMessage }
		oldData, _ := os.ReadFile("testdata/" + name)
		nowData, _ := json.Marshal(decodeFile(t, name).Public())
		if json.Unmarshal(oldData, &old) != nil || json.Unmarshal(nowData, &now) != nil || len(old.Settings) == 0 {
			t.Fatalf("%s cannot be read", name)
		}
		for i, object := range []map[string]json.RawMessage{old.Settings, old.Trace, old.Targets} {
			for key := range object {
				if []map[string]json.RawMessage{now.Settings, now.Trace, now.Targets}[i][key] == nil {
					t.Errorf("%s loses %s", name, key)
				}
			}
		}
	}
}

func TestAnOldRunAndTodaysDifferOnlyInWhatWasChanged(t *testing.T) {
	old, err := Decode([]byte(`{"command": "srr", "steady_s": 300, "warmup_s": 60, "drain_s": 60,
		"command_line": ["turnload", "srr", "--rate=1", "--endpoint=http://a.test", "--extra-body={\"api_key\":\"abcd\",\"top_k\":1}", "--warm-start"],
		"settings": {"rate": 1, "api": "completions", "endpoints": ["http://a.test"], "model": "m", "dispatch": "", "warm_start": true}}`))
	if err != nil || old.Cluster != nil {
		t.Fatalf("got the cluster %v, %v", old.Cluster, err)
	}
	for topK, want := range map[int]string{1: "[]", 2: "[extra-body]"} {
		now := resolved(t, SRR, fmt.Sprintf(`--rate 1 --endpoint a.test --warm-start --extra-body {"api_key":"abcd","top_k":%d}`, topK))
		if got := fmt.Sprint(now.ChangesSince(old)); got != want {
			t.Errorf("with top_k %d the changes are %s", topK, got)
		}
	}
}

func TestADamagedRunIsRefusedOrReadButNeverPanics(t *testing.T) {
	for _, flags := range []string{`"--block-size=0"`, `"--decode-context-parallel-size=0"`, `"--kv-bytes-per-token=0", "--kv-offloading-size=1"`} {
		if _, err := Decode([]byte(`{"command": "srr", "settings": {"simulator": [` + flags + `]}}`)); err == nil {
			t.Errorf("the simulator %s is taken", flags)
		}
	}
	if _, err := Decode([]byte(`{"command": "srr", "command_line": ["turnload", "srr", "--shrink=0"], "settings": {"simulator": []}}`)); err == nil {
		t.Error("--shrink=0 is taken")
	}
	s, err := Decode([]byte(`{"command": "srr", "given": ["kv-offloading-size"],
		"settings": {"cluster": {"simulator": {"engine": {"block_size": 0, "kv_offloading_bytes": 9007199254740993}}}}}`))
	if flags := fmt.Sprint(s.SimulatorFlags()); err != nil || !strings.Contains(flags, "--kv-offloading-size=8388608") {
		t.Errorf("got %s, %v", flags, err)
	}
}
