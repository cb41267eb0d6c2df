package published

import (
	"fmt"
	"slices"
	"testing"

	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/model/predict"
	"github.com/turnload/turnload/internal/testing/testenv"
)

// BenchmarkHeldOut prints the errors of every measured model under the constants that the others give.
// It fails unless predict states those errors.
func BenchmarkHeldOut(b *testing.B) {
	points, guess, pools := readPoints(b), guess(b), readPools(b)
	for b.Loop() {
		samples, folds := newSamples(points, guess), make(map[string]predict.Constants)
		for _, p := range points {
			if _, ok := folds[p.model]; !ok {
				c := derive(samples, guess, p.model)
				c.Reserves = deriveReserves(pools, p.model)
				folds[p.model] = c
			}
		}
		byKind := new(groups)
		fixedLengths(points, folds, byKind)
		lengthSweeps(b, folds, byKind)
		byKind.print()
		for _, stated := range predict.MeasuredErrors() {
			if ttft, tpot := byKind.of(stated.Kind); ttft.spread() != stated.TTFT || tpot.spread() != stated.TPOT {
				b.Errorf("%s: predict.MeasuredErrors must have TTFT %v and TPOT %v", stated.Kind, ttft.spread(), tpot.spread())
			}
		}
		setups := readTable(b, "llmd_setups.csv")
		clusters(b, setups, folds, 1)
		fmt.Println("No prediction, but a diagnosis: the set-up whose GPUs are not named, with workers that take 35% longer.")
		clusters(b, slices.DeleteFunc(setups, func(s row) bool { return s.text("setup") != "qwen32b" }), folds, 1.35)
	}
}

func fixedLengths(points []point, folds map[string]predict.Constants, byKind *groups) {
	type outcome struct {
		latencies
		kind string
		fits bool
	}
	outcomes := make([]outcome, len(points))
	eachAtOnce(len(points), func(i int) {
		p := &points[i]
		if config, prediction, err := p.worker.Derive(folds[p.model]); err == nil && config.MaxContext() >= p.input+p.output {
			outcomes[i] = outcome{p.means(config), prediction.Error.Kind, p.fits(&config)}
		}
	})
	var byModel, byGPU, byEngine, others groups
	refused := make(map[string]int)
	for i, o := range outcomes {
		p := &points[i]
		add := func(g *groups, name string, withTTFT bool) { g.add(name, o.latencies, p.measured, withTTFT) }
		switch few := p.concurrency <= mostForTTFT; {
		case o.kind == "":
			refused[fmt.Sprint(p.model, " on ", p.worker.TensorParallel, " ", p.worker.GPU.Name)]++
		case !o.fits:
			add(&others, "over 128 at once, or beyond the pool", true)
		default:
			add(byKind, predict.AnyKind, few)
			add(byKind, o.kind, few)
			add(&byModel, "all", few)
			add(&byModel, p.model, few)
			add(&byGPU, p.worker.GPU.Name, few)
			add(&byEngine, string(p.worker.Engine.Kind), few)
			if !few {
				add(&others, "9 to 128 at once", true)
			}
		}
	}
	for _, g := range []*groups{&byModel, &byGPU, &byEngine, &others} {
		g.print()
	}
	fmt.Println("refused as too large for the default share of memory:", refused)
}

// lengthSweeps prints the errors of median latencies at prompts of up to 16,384 tokens. No constant was fitted to them.
func lengthSweeps(tb testing.TB, folds map[string]predict.Constants, byKind *groups) {
	var table groups
	wholes := make(map[string]misses)
	for _, r := range readTable(tb, "length_sweeps.csv") {
		p := point{model: r.text("model"), input: r.count("isl"), output: r.count("osl"), concurrency: r.count("concurrency"), shortest: 1}
		p.worker = newWorker(readModel(tb, p.model), r.text("gpu"), engine.VLLM, predict.Deployment{TensorParallel: 8, Quantization: r.text("precision")})
		_, plain, err := p.worker.Derive(folds[p.model])
		testenv.Must(0, err)
		if r.count("mtp") > 0 { // the acceptance is not published, and this is what DeepSeek states for one draft
			p.worker.Engine.Speculation = engine.Speculation{Drafts: 1, Accepted: 1.85}
		}
		config, _, err := p.worker.Derive(folds[p.model])
		testenv.Must(0, err)
		lengths := []string{"up to 4,096", "6,144 to 10,240", "12,288 to 16,384"}
		band, _ := slices.BinarySearch([]int{4096, 10_240}, p.input)
		predicted := p.medians(config)
		name, gaps := p.model+", "+lengths[band], float64(p.output-1)
		// Requests of one length move in step, and a small offset shifts their time between TTFT and TPOT. The sum does not depend on that.
		wholes[name] = append(wholes[name], 1000*(predicted.ttft+gaps*predicted.tpot)/(r.number("ttft_p50_ms")+gaps*r.number("tpot_p50_ms"))-1)
		measured, few := latencies{r.number("ttft_p50_ms") / 1000, r.number("tpot_p50_ms") / 1000}, p.concurrency <= mostForTTFT
		table.add(name, predicted, measured, few)
		byKind.add(plain.Error.Kind, predicted, measured, few)
		byKind.add(predict.AnyKind, predicted, measured, few)
		tb.Logf("%s, %d tokens, %d at once: TTFT %.0f ms for %.0f, TPOT %.1f for %.1f",
			p.model, p.input, p.concurrency, 1000*predicted.ttft, r.number("ttft_p50_ms"), 1000*predicted.tpot, r.number("tpot_p50_ms"))
	}
	table.print()
	for _, name := range table.names {
		fmt.Printf("| %s, the whole request | %v |\n", name, wholes[name])
	}
}
