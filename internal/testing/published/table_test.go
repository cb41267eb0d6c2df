package published

import (
	"encoding/csv"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/model/predict"
	"github.com/turnload/turnload/internal/model/shape"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/testing/testenv"
)

// A row of a CSV file knows its header.
type row struct{ columns, cells []string }

func readTable(tb testing.TB, name string) (rows []row) {
	file := testenv.Must(files.Open(testenv.Shared(tb, "gpu/"+name)))
	defer file.Close()
	lines := testenv.Must(csv.NewReader(file).ReadAll())
	for _, cells := range lines[1:] {
		rows = append(rows, row{lines[0], cells})
	}
	return rows
}

func (r row) text(column string) string { return r.cells[slices.Index(r.columns, column)] }

// number returns 0 for an empty cell.
func (r row) number(column string) float64 {
	if r.text(column) == "" {
		return 0
	}
	return testenv.Must(strconv.ParseFloat(r.text(column), 64))
}

func (r row) count(column string) int { return int(r.number(column)) }

func readModel(tb testing.TB, name string) *shape.Model {
	return testenv.Must(shape.Parse(testenv.Must(os.ReadFile(testenv.Shared(tb, "gpu/models/"+name+".json")))))
}

// newWorker returns a worker with its engine's defaults.
func newWorker(model *shape.Model, gpuName string, kind engine.Kind, deployment predict.Deployment) predict.Worker {
	gpu, ok := predict.FindGPU(gpuName)
	if !ok {
		panic("unknown GPU " + gpuName)
	}
	w := predict.Worker{Model: model, GPU: gpu, Deployment: deployment, Ranks: 1, Engine: engine.DefaultConfig()}
	w.Engine.Kind = kind
	w.Engine = w.Defaults()
	return w
}

// misses are predictions over their measurements, less 1.
type misses []float64

func (m *misses) add(predicted, measured float64) {
	if measured > 0 {
		*m = append(*m, predicted/measured-1)
	}
}

func (m misses) spread() predict.Spread {
	sizes := make([]float64, len(m))
	for i, miss := range m {
		sizes[i] = math.Abs(miss)
	}
	rounded := func(p float64) float64 { return math.Round(100*stats.Percentile(sizes, p)) / 100 }
	return predict.Spread{Median: rounded(0.5), P90: rounded(0.9)}
}

// String returns cells of a Markdown table: the count, the median and the p90 of the misses' sizes, and their own median.
func (m misses) String() string {
	if len(m) == 0 {
		return "0 | | |"
	}
	spread := m.spread()
	return fmt.Sprintf("%d | %.0f | %.0f | %+.0f", len(m), 100*spread.Median, 100*spread.P90, 100*stats.Percentile(slices.Clone(m), 0.5))
}

// groups collects misses under names, in the order in which those first come.
type groups struct {
	names      []string
	ttft, tpot map[string]*misses
}

func (g *groups) of(name string) (ttft, tpot *misses) {
	if g.ttft == nil {
		g.ttft, g.tpot = make(map[string]*misses), make(map[string]*misses)
	}
	if g.ttft[name] == nil {
		g.names, g.ttft[name], g.tpot[name] = append(g.names, name), new(misses), new(misses)
	}
	return g.ttft[name], g.tpot[name]
}

func (g *groups) add(name string, predicted, measured latencies, withTTFT bool) {
	ttft, tpot := g.of(name)
	tpot.add(predicted.tpot, measured.tpot)
	if withTTFT {
		ttft.add(predicted.ttft, measured.ttft)
	}
}

func (g *groups) print() {
	fmt.Println("| | TPOT: rows | median | p90 | bias | TTFT: rows | median | p90 | bias |")
	for _, name := range g.names {
		fmt.Printf("| %s | %v | %v |\n", name, g.tpot[name], g.ttft[name])
	}
}
