package bench

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/metrics"
)

// BenchmarkBusyMachine opens 500 streams within a second beside four busy processes,
// and reports how far the first token's time is from the server's write. The
// portable build, which has only the time of its own read, runs the same load.
func BenchmarkBusyMachine(b *testing.B) {
	builds := map[string]string{"kernel": testenv.Build(b, "cmd/turnload")}
	b.Setenv("GOFLAGS", "-tags=portable")
	builds["portable"] = testenv.Build(b, "cmd/turnload")
	for range 4 {
		testenv.Start(b, load{}.peer("neighbour"))
	}
	// A token keeps its own time only if the client reads it before the next has come.
	for _, rate := range []int{20, 50} {
		b.Run(fmt.Sprint("500x", rate), func(b *testing.B) {
			l := load{Sessions: 500, Turns: 2, Ramp: time.Second, Input: 1024, Output: 2 * rate, TTFT: trueTTFT, Gap: time.Second / time.Duration(rate), Stamp: true}
			l.withServer(b).compareClocks(b, builds)
		})
	}
}

func (l load) compareClocks(b *testing.B, builds map[string]string) {
	errorsMS := make(map[string][]float64)
	for b.Loop() {
		for name, turnload := range builds {
			dir := filepath.Join(b.TempDir(), "run")
			l.replayInto(b, turnload, dir)
			errorsMS[name] = append(errorsMS[name], firstTokenErrorsMS(b, dir)...)
		}
	}
	for name, all := range errorsMS {
		slices.Sort(all)
		b.ReportMetric(stats.Quantile(all, 0.5), "ms-p50-"+name)
		b.ReportMetric(stats.Quantile(all, 0.95), "ms-p95-"+name)
		b.ReportMetric(stats.Quantile(all, 0.99), "ms-p99-"+name)
	}
}

func firstTokenErrorsMS(b *testing.B, dir string) (errorsMS []float64) {
	file := testenv.Must(os.Open(filepath.Join(dir, folder.RecordsFile)))
	defer file.Close()
	for record, err := range metrics.Read(file) {
		if err != nil {
			b.Fatal(err)
		}
		writtenMicros := testenv.Must(strconv.ParseFloat(record.ResponseID, 64))
		errorsMS = append(errorsMS, math.Abs(*record.FirstTokenUnix*1e3-writtenMicros/1e3))
	}
	return errorsMS
}
