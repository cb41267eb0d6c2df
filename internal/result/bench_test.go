package result

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/testing/testrun"
	"github.com/turnload/turnload/metrics"
)

// BenchmarkReport runs turnload report on a run with 9 workers and a breakdown,
// in which most requests miss the SLO. Sessions of one turn take the most memory.
// Run it with -benchtime 1x.
func BenchmarkReport(b *testing.B) {
	turnload := testenv.Build(b, "cmd/turnload")
	for _, size := range [][2]int{{100_000, 8}, {1_000_000, 8}, {1_000_000, 1}} {
		count, turns := size[0], size[1]
		b.Run(fmt.Sprintf("records=%d/turns=%d", count, turns), func(b *testing.B) {
			run := largeRun(b, count, turns)
			for b.Loop() {
				cmd := exec.Command(turnload, "report", run.Dir)
				if output, err := cmd.CombinedOutput(); err != nil {
					b.Fatalf("%v\n%s", err, output)
				}
				page, err := os.Stat(run.Path(folder.ReportFile))
				if err != nil {
					b.Fatal(err)
				}
				peak := float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) / 1024
				if runtime.GOOS == "darwin" {
					peak /= 1024
				}
				b.ReportMetric(float64((cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()).Microseconds())/float64(count), "cpu-µs/record")
				b.ReportMetric(peak, "peak-MiB")
				b.ReportMetric(float64(page.Size())/1e3, "page-kB")
				if peak > 1024 || page.Size() > 5e6 {
					b.Errorf("over 1 GiB of memory or 5 MB of page")
				}
			}
		})
	}
}

func largeRun(b *testing.B, count, turns int) *folder.Run {
	const perSecond, live = 100, 200
	run := testrun.New(b, float64(count)/perSecond, nil, testrun.SLO(metrics.SLO{TTFTS: 0.1}))
	random := rand.New(rand.NewPCG(1, 1))
	turn := func(i int) testrun.Turn {
		n := i / live % turns
		return testrun.Turn{
			Session: i/(live*turns)*live + i%live, Turn: n, At: float64(i) / perSecond, Worker: fmt.Sprint("http://worker:800", i%9),
			TTFT: 0.3 * random.ExpFloat64(), TPOT: 0.01 * (1 + random.Float64()), Input: 1000 * (n + 2), Expected: 1000 * (n + 1), Cached: random.IntN(1000 * (n + 1)),
			Shared: 1000, HashIDs: "[1,2,3,4,5,6,7,8,9,10" + strings.Repeat(",123456", 10*n) + "]",
		}
	}
	testrun.Write(b, run.Path(folder.RecordsFile), func(yield func(metrics.Record) bool) {
		for i := 0; i < count && yield(turn(i).Record()); i++ {
		}
	})
	testrun.Write(b, run.Path(folder.BreakdownFile), func(yield func(map[string]string) bool) {
		for i := 0; i < count && yield(map[string]string{"request_id": turn(i).ID(), "chosen_url": turn(i).Worker}); i++ {
		}
	})
	return run
}
