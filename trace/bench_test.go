package trace

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/workload"
)

// BenchmarkLoadMooncake loads copies of the Mooncake conversation trace, one
// hour after another, each with ids of its own.
func BenchmarkLoadMooncake(b *testing.B) {
	w := workload.Reveal(mustOpen(b, testenv.Shared(b, "traces/mooncake/conversation_trace.jsonl.zst"), Options{}))
	for _, copies := range []int{1, 10, 100} {
		b.Run(fmt.Sprintf("%dx", copies), func(b *testing.B) {
			benchmarkLoad(b, func(file io.Writer) {
				var ids []uint64
				for hour := range copies {
					for turn := range w.AllTurns() {
						ids = ids[:0]
						for _, node := range turn.Prefix.AppendPath(nil) {
							for _, id := range node.IDs {
								ids = append(ids, id+uint64(hour)*1_000_000)
							}
						}
						writeMooncakeRow(file, int(turn.Start.Milliseconds())+hour*3_600_000, turn.Input, ids)
					}
				}
			})
		})
	}
}

// BenchmarkLoadLongPrompts loads 100,000 rows of 30,000 tokens. Every 20 rows
// share all but their last 1,000 tokens.
func BenchmarkLoadLongPrompts(b *testing.B) {
	for _, size := range []int{512, 64, 16} {
		b.Run(fmt.Sprintf("block=%d", size), func(b *testing.B) {
			benchmarkLoad(b, func(file io.Writer) {
				ids, next := make([]uint64, (30_000+size-1)/size), uint64(0)
				for i := range 100_000 {
					fresh := ids[29_000/size:]
					if i%20 == 0 {
						fresh = ids
					}
					for j := range fresh {
						fresh[j] = next
						next++
					}
					writeMooncakeRow(file, i, 30_000, ids)
				}
			})
		})
	}
}

// BenchmarkLoadClaudeCode loads 100 MB of transcripts: sessions of 200 turns, whose tool results are 8 kB.
func BenchmarkLoadClaudeCode(b *testing.B) {
	benchmarkLoad(b, func(file io.Writer) {
		for i := range 12_000 {
			turn := claudeTurn(strconv.Itoa(i/200), "", strconv.Itoa(i), 2*i, 20_000+i%200*2000, 18_000+i%200*2000)
			_, _ = io.WriteString(file, strings.Replace(turn, "SECRET", strings.Repeat("a tool's result ", 500), 1)) // Flush reports it
		}
	})
}

func writeMooncakeRow(file io.Writer, ms, input int, ids []uint64) {
	line := fmt.Appendf(make([]byte, 0, 100+10*len(ids)), `{"timestamp":%d,"input_length":%d,"output_length":100,"hash_ids":[`, ms, input)
	for _, id := range ids {
		line = append(strconv.AppendUint(line, id, 10), ',')
	}
	_, _ = file.Write(append(line[:len(line)-1], "]}\n"...)) // Flush reports it
}

// benchmarkLoad reports the time that a file takes to load, and the memory that its trace keeps.
func benchmarkLoad(b *testing.B, write func(io.Writer)) {
	file, err := os.Create(filepath.Join(b.TempDir(), "trace.jsonl"))
	if err != nil {
		b.Fatal(err)
	}
	defer file.Close()
	buffered := bufio.NewWriterSize(file, 1<<20)
	write(buffered)
	if err := buffered.Flush(); err != nil {
		b.Fatal(err)
	}
	size, _ := file.Seek(0, io.SeekCurrent)
	b.SetBytes(size)

	before := liveHeap()
	var trace *Trace
	for b.Loop() {
		trace = mustOpen(b, file.Name(), Options{})
	}
	b.ReportMetric(float64(liveHeap()-before)/(1<<20), "kept-MiB")
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*trace.Size().Requests), "ns/row")
}

func liveHeap() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
