package shard

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/verdict"
	"github.com/turnload/turnload/internal/result/warning"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/testing/testrun"
	"github.com/turnload/turnload/metrics"
)

// pairedTrace has twelve sessions of three turns and a subagent. All share one
// block, and each shares many more with its neighbour, which another shard plays.
func pairedTrace() string {
	var rows strings.Builder
	for s := range 12 {
		hashes := []int{0}
		for b := range 40 {
			hashes = append(hashes, 1000*(1+s/2)+b)
		}
		start, parent := 0.1*float64(s), -1
		for turn := range 3 {
			hashes = append(hashes, 100_000+100*s+2*turn, 100_001+100*s+2*turn)
			fmt.Fprintf(&rows, `{"chat_id":%d,"parent_chat_id":%d,"session_id":"s%d","timestamp":%g,"time_to_parent_chat":0.3,"input_length":%d,"output_length":4,"hash_ids":%s}`+"\n",
				10*s+turn, parent, s, start+0.4*float64(turn), 16*len(hashes), testenv.Must(json.Marshal(hashes)))
			parent = 10*s + turn
		}
		fmt.Fprintf(&rows, `{"chat_id":%d,"parent_chat_id":-1,"session_id":"sub%d","parent_session_id":"s%d","async":true,"timestamp":%g,"input_length":32,"output_length":4,"hash_ids":[0,%d]}`+"\n",
			10*s+9, s, s, start+0.2, 200_000+s)
	}
	return rows.String()
}

// A witness stands before a simulator, and notes the bodies sent under each request id.
type witness struct {
	url    string
	mu     sync.Mutex
	bodies map[string]string
}

func newWitness(t *testing.T, turnload string) *witness {
	// One request at a time, so that each finds all before it in the cache.
	sim := exec.Command(turnload, "sim", "--listen=127.0.0.1:0", "--time-scale=0.02", "--max-num-seqs=1")
	relay := httputil.NewSingleHostReverseProxy(testenv.Must(url.Parse(testenv.Serve(t, sim, 1)[0])))
	w := &witness{bodies: make(map[string]string)}
	server := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			body := testenv.Must(io.ReadAll(r.Body))
			r.Body = io.NopCloser(bytes.NewReader(body))
			w.mu.Lock()
			w.bodies[r.Header.Get("X-Request-Id")] += fmt.Sprintf("%x ", sha256.Sum256(body))
			w.mu.Unlock()
		}
		relay.ServeHTTP(reply, r)
	}))
	t.Cleanup(server.Close)
	w.url = server.URL
	return w
}

func (w *witness) saw() map[string]string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return maps.Clone(w.bodies)
}

func TestShardsSendWhatOneRunSends(t *testing.T) {
	turnload, trace := testenv.Build(t, "cmd/turnload"), filepath.Join(t.TempDir(), "trace.jsonl")
	testenv.WriteFile(t, trace, pairedTrace())
	// The drain is long enough for every session to end, however busy the machine.
	srr := []string{"srr", "--trace", trace, "--rate=12", "--warmup=0s", "--duration=3s", "--drain=2m"}
	for name, command := range map[string][]string{
		"srr":        append(slices.Clip(srr), "--warm-start=false"),
		"warm start": append(slices.Clip(srr), "--warm-start"),
		"replay":     {"replay", trace},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir, alone, together := t.TempDir(), newWitness(t, turnload), newWitness(t, turnload)
			run := func(args ...string) {
				cmd := exec.Command(turnload, args...)
				cmd.Dir = dir
				if output, err := cmd.CombinedOutput(); err != nil {
					t.Errorf("%v: %v\n%s", args, err, output)
				}
			}
			common := slices.Concat(command, []string{"--seed=7", "--salt=pepper", "--start-at", time.Now().Add(3 * time.Second).Format(time.RFC3339Nano)})
			var runs sync.WaitGroup
			runs.Go(func() { run(slices.Concat(common, []string{"--endpoint", alone.url, "--out=whole"})...) })
			for _, part := range []string{"0/3", "1/3", "2/3"} {
				runs.Go(func() {
					run(slices.Concat(common, []string{"--endpoint", together.url, "--shard", part, "--out=shards/{shard}"})...)
				})
			}
			runs.Wait()
			if run("merge", "shards", "-o", "merged"); t.Failed() {
				return
			}

			whole, merged := testenv.Must(folder.Open(filepath.Join(dir, "whole"))), testenv.Must(folder.Open(filepath.Join(dir, "merged")))
			checkSame(t, "bodies", together.saw(), alone.saw())
			checkSame(t, "due times", schedule(t, merged), schedule(t, whole))
			if name == "warm start" {
				if got, want := len(records(t, merged, folder.PrimingFile)), len(records(t, whole, folder.PrimingFile)); got != want || want == 0 {
					t.Errorf("the shards primed %d sessions, and one run %d", got, want)
				}
			}
			if got, want := testrun.Summary(t, merged.Dir).SessionsArrived, testrun.Summary(t, whole.Dir).SessionsArrived; got != want {
				t.Errorf("%d sessions arrived in the shards, and %d in one run", got, want)
			}
			checkPercentiles(t, dir)
			checkLowerBound(t, testrun.Summary(t, merged.Dir), testrun.Summary(t, whole.Dir))
		})
	}
}

func checkSame(t *testing.T, what string, got, want map[string]string) {
	t.Helper()
	if len(got) != len(want) || len(want) < 48 {
		t.Errorf("%s: %d requests from the shards, and %d from one run", what, len(got), len(want))
	}
	for id := range want {
		if got[id] != want[id] {
			t.Errorf("%s of %s: %q from the shards, and %q from one run", what, id, got[id], want[id])
		}
	}
}

func records(t *testing.T, run *folder.Run, name string) (all []metrics.Record) {
	for record, err := range run.Records(name) {
		if err != nil || record.Status != metrics.StatusOK {
			t.Fatalf("%s: error %v, record %+v", run.Path(name), err, record)
		}
		all = append(all, record)
	}
	return all
}

// schedule tells by request id when each request was due, to the microsecond. The
// loop is closed, so one that waits for another counts from that one.
func schedule(t *testing.T, run *folder.Run) map[string]string {
	micros := func(unix float64) int64 { return int64(math.Round(unix * 1e6)) }
	all := records(t, run, folder.RecordsFile)
	dispatched, finished := make(map[string]int64), make(map[string]int64)
	for _, r := range all {
		turn := r.SessionID + "#" + strconv.Itoa(r.TurnID)
		dispatched[turn], finished[turn] = micros(*r.DispatchUnix), micros(*r.FinishUnix)
	}
	due := make(map[string]string)
	for _, r := range all {
		after := finished[r.SessionID+"#"+strconv.Itoa(r.TurnID-1)]
		if r.ParentSessionID != nil {
			after = dispatched[*r.ParentSessionID+"#1"]
		}
		due[r.RequestID] += fmt.Sprintf("%d ", micros(r.DueUnix)-after)
	}
	return due
}

// checkPercentiles holds the merged summary against the shards' own records.
func checkPercentiles(t *testing.T, dir string) {
	var ttft []float64
	for _, shard := range []string{"0", "1", "2"} {
		for _, r := range records(t, testenv.Must(folder.Open(filepath.Join(dir, "shards", shard))), folder.RecordsFile) {
			if r.Window == metrics.Steady {
				ttft = append(ttft, *r.TTFTS)
			}
		}
	}
	slices.Sort(ttft)
	stats := testrun.Summary(t, filepath.Join(dir, "merged")).Windows.Steady.TTFT
	if stats.Count != len(ttft) || len(ttft) == 0 {
		t.Fatalf("the summary counts %d requests, and the shards %d", stats.Count, len(ttft))
	}
	for p, got := range map[float64]*float64{0.5: stats.P50, 0.9: stats.P90, 0.99: stats.P99, 1: stats.Max} {
		rank, part := math.Modf(p * float64(len(ttft)-1))
		below, above := ttft[int(rank)], ttft[min(int(rank)+1, len(ttft)-1)]
		if want := below + part*(above-below); math.Abs(*got-want) > 1e-6 {
			t.Errorf("TTFT at %v is %v, want %v", p, *got, want)
		}
	}
}

// checkLowerBound wants no warning, although the server hits far more than the shards could expect.
func checkLowerBound(t *testing.T, merged, whole verdict.Summary) {
	steady := merged.Windows.Steady
	if merged.Warned(warning.CachedAboveExpected) || steady.PrefixCacheHitRatio == nil {
		t.Fatalf("false warning: %v", merged.Warnings)
	}
	if hit, expected := *steady.PrefixCacheHitRatio, *steady.ExpectedCacheHitRatio; hit < expected+0.05 {
		t.Errorf("hit ratio %v against %v expected (%v in one run) would never have raised the warning", hit, expected, *whole.Windows.Steady.ExpectedCacheHitRatio)
	}
}
