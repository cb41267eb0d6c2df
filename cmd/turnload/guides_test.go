package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/testing/testenv"
)

// briefly stands before a page's commands. It leaves their own flags to be parsed, and
// adds others that make them short. So short a run may well miss its targets, which is status 3.
const briefly = `
trial="--duration 20s --warmup 5s --drain 5s --budget 1m"
turnload() {
	case " $* " in
	" srr --virtual "*" --retries "*) set -- "$@" --duration 35m --warmup 5m ;;
	" srr "*" --trace "*) set -- "$@" --rate 5 --duration 1s --warmup 0s --drain 1m ;;
	" srr "*) set -- "$@" --duration 2s --drain 2s ;;
	" search "*) set -- "$@" --duration 10m --warmup 1m ;;
	" size "*" --users "*) set -- "$@" $trial --users 10000 ;;
	" size "*) set -- "$@" $trial --rate 2 ;;
	" trace synth "*) set -- "$@" --sessions 5 ;;
	" fit "*) set -- "$@" --duration 1s ;;
	" sweep docs/plans/"*) set -- "$@" --check ;;
	esac
	command turnload "$@" || test $? = 3
}
go() {
	if test "$1" = run; then shift 2 && turnload "$@"; fi
}
`

// Each page's shell blocks run as they stand, beside its YAML files. The hosts
// are simulators, and the reader's logs, trace and profile are small ones.
func TestLongGuidesRunAsWritten(t *testing.T) {
	testenv.Long(t)
	shows := map[string][]string{
		"README.md":   {`^\[simulated\] Plan on \d+ workers \(built-in`, `^\[simulated\] \[unfitted prediction\] `, `^ *Set-up .* a person `, `^ *Hit ratio +\d`},
		"traffic.md":  {`^provider hit ratio 0\.\d+$`, `^Real traffic of`, `wrote traffic.jsonl.zst: sessions 1,`},
		"gpus.md":     {`^pass +prefix_reuse`, `^\[simulated\] \[unfitted prediction\] .* 2 workers \(H200 `, `^\* At the API's prices`, `^ *worker B200 TP4, fp8 KV`, `^ *Hit ratio +\d`},
		"cache.md":    {`^More cache stops paying at`, `^ *built-in worker +\d`, `^ *built-in worker, 128 GiB host +\d`},
		"routing.md":  {`^ *dynamo +\d.* <- this run$`, `^ *working_set +\d`, `defaults +prefill-4x +pinned$`, `^ *python -m dynamo.frontend`, `^ *built-in worker, llm_d +\d`},
		"failures.md": {`^ *kill 8 at 15m0s `, `^\* 13 workers were killed 15m0s into the run, and were back 20m0s later`, `^ *Hit ratio +\d`, `^\* It has no spare`, `^\* It holds the targets when 8 workers`},
		"change.md":   {`(?s)Hit ratio +\d[^\n]* pt .*Hit ratio +\d[^\n]* pt `},
	}
	root := testenv.Root()
	guides := testenv.Must(filepath.Glob(filepath.Join(root, "docs/guides/*.md")))
	for _, path := range append(guides, filepath.Join(root, "README.md"), filepath.Join(root, "docs/experiments.md")) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			commands, files := testenv.Examples(withSimulators(t, string(testenv.Must(os.ReadFile(path)))))
			if len(commands) == 0 {
				t.Fatal("the page has no shell block")
			}
			expectLines(t, runBriefly(t, readersFolder(t, files), commands...), shows[filepath.Base(path)]...)
		})
	}
}

// A reader copies the commands from size's answer, and changes only their hosts.
func TestLongSizePrintsCommandsThatRun(t *testing.T) {
	testenv.Long(t)
	const size = "turnload size --trace traffic.jsonl.zst --slo-ttft 5s --policy working_set --kv-offloading-size 0 --retries 2 --survive 1 "
	dir := readersFolder(t, map[string]string{})
	answer := runBriefly(t, dir, size+"--model-config config.json --gpu-type H200 --tensor-parallel-size 1 --kv-cache-dtype fp8 --max-context 4000")
	printed := regexp.MustCompile(`(?m)^ +turnload (fit|srr|compare) .*$`).FindAllString(answer, -1)
	if len(printed) != 4 {
		t.Fatalf("want a fit, two runs and their comparison in:\n%s", answer)
	}
	commands := strings.ReplaceAll(strings.Join(printed, "\n"), "127.0.0.1:8000", "gpu1:8000")
	output := runBriefly(t, dir, withSimulators(t, commands), size+"--engine-profile fitted.yaml")
	expectLines(t, output, `^ *Hit ratio +\d[^\n]* pt `, `^\[simulated\] .*\(fitted`)
}

// runBriefly returns what the commands print in a reader's folder.
func runBriefly(t *testing.T, dir string, commands ...string) string {
	t.Helper()
	shell := exec.CommandContext(t.Context(), "sh", "-ec", briefly+strings.Join(commands, "\n"))
	shell.Dir = dir
	shell.Env = append(os.Environ(), "HOME="+dir, "HF_HUB_OFFLINE=1", "TURNLOAD_API_KEY=")
	output, err := shell.CombinedOutput()
	if err != nil {
		t.Fatalf("%v:\n%s", err, output)
	}
	return string(output)
}

func expectLines(t *testing.T, output string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(output) {
			t.Errorf("no match for %s in:\n%s", pattern, output)
		}
	}
}

// withSimulators returns a page in which each host:8000 is a simulated worker of its own.
func withSimulators(t *testing.T, page string) string {
	addresses := make(map[string]string)
	return regexp.MustCompile(`[a-z][\w.-]*:\d{4,5}\b`).ReplaceAllStringFunc(page, func(host string) string {
		if addresses[host] == "" {
			addresses[host] = startSimulator(t)
		}
		return addresses[host]
	})
}

func startSimulator(t *testing.T) (address string) {
	ctx, stop := context.WithCancel(t.Context())
	urls, stdout := io.Pipe()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		args := "sim --listen 127.0.0.1:0 --num-gpu-blocks-override 4000 --max-model-len 4096 --step-time 2ms --token-time 5us"
		stdout.CloseWithError(fmt.Errorf("sim exits with %d", execute(ctx, strings.Fields(args), stdout, io.Discard)))
	}()
	t.Cleanup(func() {
		stop()
		<-ended
	})
	return strings.TrimPrefix(strings.TrimSpace(testenv.Must(bufio.NewReader(urls).ReadString('\n'))), "http://")
}

// readersFolder returns a folder with a page's files, whose plans are cut to minutes on a few workers,
// and with those that its reader has from other pages.
func readersFolder(t *testing.T, files map[string]string) string {
	dir, root := t.TempDir(), testenv.Root()
	if err := os.CopyFS(filepath.Join(dir, "docs/plans"), os.DirFS(filepath.Join(root, "docs/plans"))); err != nil {
		t.Fatal(err)
	}
	files["worker.yaml"] = "engine_profile: 1"
	files["config.json"] = string(testenv.Must(os.ReadFile(filepath.Join(root, "internal/model/shape/testdata/dense.json"))))
	files["Qwen/Qwen3-Coder-480B-A35B-Instruct/config.json"] = files["config.json"] // an id is looked up on disk first
	files[".claude/projects/app/session.jsonl"] = string(testenv.Must(os.ReadFile(filepath.Join(root, "testdata/traces/claude-code.jsonl"))))
	for i, person := range []string{"alice", "bob", "carol"} {
		own := strings.NewReplacer("2026-05-04", fmt.Sprintf("2026-05-%02d", 4+i), `"demo"`, `"`+person+`"`, `"id":"m`, `"id":"`+person)
		files["team-logs/"+person+"/projects/app/session.jsonl"] = own.Replace(files[".claude/projects/app/session.jsonl"])
	}
	for name, text := range files {
		text = regexp.MustCompile(`\b(warmup|duration): \d+[mh]\b`).ReplaceAllString(text, "$1: 2m")
		text = regexp.MustCompile(`\bworkers: \d+`).ReplaceAllString(text, "workers: 4")
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	synth := "trace synth --sessions 20 --system-prompt 1024 --first-message 20 --new-tokens 20 --output-tokens 4 --think 50ms --max-context 4000 -o"
	if status := execute(t.Context(), append(strings.Fields(synth), filepath.Join(dir, "traffic.jsonl.zst")), io.Discard, io.Discard); status != 0 {
		t.Fatalf("trace synth exits with %d", status)
	}
	return dir
}
