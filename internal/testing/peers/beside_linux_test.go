package peers

import (
	"fmt"
	"math"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/testing/realtest"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/testing/testrun"
)

// A load is three requests for each stream, with replies of so many tokens at a rate.
type load struct{ streams, rate, output int }

func (l load) requests() int { return 3 * l.streams }

// A client is a command for a shell, and the way to its median TTFT in seconds.
type client struct {
	command string
	ttft    func(dir string) float64
}

func BenchmarkBesideVLLM(b *testing.B) {
	program := testenv.Must(filepath.Glob(filepath.Join(realtest.Installed(b, "vllm/lib"), "*/site-packages/vllm/vllm-rs")))[0]
	peer := client{
		program + " bench serve --backend vllm --base-url $URL --model tiny --tokenizer " + realtest.Model(b) + " --dataset-name random --prompt-token-ids " +
			"--random-input-len $INPUT --random-output-len $OUTPUT --ignore-eos --num-prompts $COUNT --max-concurrency $STREAMS " +
			"--disable-tqdm --save-result --result-dir $OUT --result-filename result.json",
		func(dir string) float64 {
			type result struct {
				TTFT float64 `json:"median_ttft_ms"`
			}
			return testenv.Must(folder.ReadJSON[result](filepath.Join(dir, "result.json"))).TTFT / 1000
		},
	}
	for _, l := range []load{{200, 50, 200}, {2000, 10, 50}} {
		b.Run(fmt.Sprintf("%dx%d", l.streams, l.rate), func(b *testing.B) { l.beside(b, peer) })
	}
}

func BenchmarkBesideAIPerf(b *testing.B) {
	peer := client{
		realtest.Installed(b, "aiperf/bin/aiperf") + " profile --url $URL --artifact-dir $OUT --model tiny --tokenizer " + realtest.Model(b) +
			" --endpoint-type completions --streaming --request-count $COUNT --concurrency $STREAMS --isl $INPUT --osl $OUTPUT " +
			"--use-server-token-count --no-gpu-telemetry --no-server-metrics --ui none",
		func(dir string) float64 {
			type result struct {
				TTFT struct{ P50 float64 } `json:"time_to_first_token"`
			}
			return testenv.Must(folder.ReadJSON[result](filepath.Join(dir, "profile_export_aiperf.json"))).TTFT.P50 / 1000
		},
	}
	load{200, 50, 200}.beside(b, peer)
}

// beside gives both clients the load in turn.
func (l load) beside(b *testing.B, peer client) {
	turnload := client{
		"turnload replay --endpoint $URL --out $OUT --model tiny --sessions $COUNT --concurrency $STREAMS --isl $INPUT --osl $OUTPUT",
		func(dir string) float64 { return *testrun.Summary(b, dir).Windows.Steady.TTFT.P50 },
	}
	// A first run reads the program from the disk and compiles its Python, which later ones do not pay for.
	load{1, 50, 2}.play(b, peer)

	pairs := testenv.Pairs{}
	for b.Loop() {
		theirs, ours := l.play(b, peer), l.play(b, turnload)
		pairs.Add("CPU-s", ours.CPU.Seconds(), theirs.CPU.Seconds())
		pairs.Add("MiB", ours.PeakMiB, theirs.PeakMiB)
		pairs.Add("ms-off-handler", 1000*ours.offHandlerS, 1000*theirs.offHandlerS)
		pairs.Add("ms-off-socket", 1000*ours.offSocketS, 1000*theirs.offSocketS)
	}
	pairs.Report(b)
}

// An outcome is what a client cost, and how far its median TTFT was from each of the server's own.
type outcome struct {
	testenv.Cost
	offHandlerS, offSocketS float64
}

// play runs a client against a new server.
func (l load) play(b *testing.B, c client) outcome {
	server := exec.Command(os.Args[0])
	server.Env = append(os.Environ(), fmt.Sprintf("%s=%d %d", serverVariable, l.output, time.Second/time.Duration(l.rate)))
	url, dir := "http://"+testenv.Serve(b, server, 1)[0], b.TempDir()
	cmd := realtest.Shell("exec "+c.command, "URL="+url, "OUT="+dir,
		fmt.Sprint("COUNT=", l.requests()), fmt.Sprint("STREAMS=", l.streams), fmt.Sprint("INPUT=", input), fmt.Sprint("OUTPUT=", l.output))
	cmd.Dir = b.TempDir()
	cost := testenv.Measure(b, cmd)

	truth := testenv.Must(http.Get(url + "/truth"))
	defer truth.Body.Close()
	var count int
	var inHandler, atSocket float64
	if _, err := fmt.Fscan(truth.Body, &count, &inHandler, &atSocket); err != nil || count != l.requests() {
		b.Fatalf("the server had %d requests from %s: %v", count, c.command, err)
	}
	ttft := c.ttft(dir)
	return outcome{cost, math.Abs(ttft - inHandler), math.Abs(ttft - atSocket)}
}
