package testenv

import (
	"bytes"
	"fmt"
	"maps"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/stats"
)

// A Cost is what a process used from its start to its end, with the children that it waited for.
type Cost struct {
	CPU, Wall time.Duration
	// PeakMiB is at least that of the process which started it.
	PeakMiB float64
}

// Measure runs a command, which must succeed.
func Measure(t testing.TB, cmd *exec.Cmd) Cost {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	began := time.Now()
	if err := cmd.Run(); err != nil {
		t.Fatalf("%v: %v\n%s", cmd.Args, err, stderr.Bytes())
	}
	state := cmd.ProcessState
	peak := float64(state.SysUsage().(*syscall.Rusage).Maxrss) / 1024
	if runtime.GOOS == "darwin" { // it counts bytes
		peak /= 1024
	}
	return Cost{state.UserTime() + state.SystemTime(), time.Since(began), peak}
}

// Pairs gathers the figures of a benchmark whose two sides take turns, by their units.
type Pairs map[string][]float64

// Add takes a figure of both sides, and its ratio.
func (p Pairs) Add(unit string, ours, theirs float64) {
	for suffix, value := range map[string]float64{"": ours, "-theirs": theirs, "-ratio": ours / theirs} {
		p[unit+suffix] = append(p[unit+suffix], value)
	}
}

// Report reports each figure's median, and logs its range.
func (p Pairs) Report(b *testing.B) {
	b.Helper()
	var ranges []string // in one line, since a benchmark's log is cut after ten
	for _, unit := range slices.Sorted(maps.Keys(p)) {
		values := slices.Sorted(slices.Values(p[unit]))
		b.ReportMetric(stats.Quantile(values, 0.5), unit)
		ranges = append(ranges, fmt.Sprintf("%s %.3g to %.3g", unit, values[0], values[len(values)-1]))
	}
	b.Log(strings.Join(ranges, ", "))
}
