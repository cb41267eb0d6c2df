package run

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/summary"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/internal/workload"
)

// A preview is what a run is about to do, by the trace's own timing.
type preview struct {
	spec       *Spec
	connection *Connection
	run        *folder.Run
	basis      *worker.Basis // or nil
	totals     workload.Totals
	priming    priming
	schedule   schedule // of a replay that makes one pass
}

func newPreview(spec *Spec, c *Connection, run *folder.Run) *preview {
	p := &preview{spec: spec, connection: c, run: run, basis: spec.BasisOf(&run.Manifest), totals: spec.Workload.Totals(), priming: spec.priming(run.MaxContext)}
	if spec.onePass() {
		p.schedule = spec.schedule()
	}
	return p
}

func (p *preview) print(w io.Writer) {
	table := units.Table{Columns: []units.Column{{Width: 8, Text: true}, {Gap: 1, Text: true}}}
	line := func(name string, parts ...string) {
		for _, part := range parts {
			if part != "" {
				table.Add(name, part)
				name = ""
			}
		}
	}
	line("Trace", slices.Concat([]string{p.describeTrace()}, p.describeWorkload(), p.spec.Workload.Notes, []string{p.describeGrownPool()})...)
	line("Server", p.describeServer()...)
	line("Worker", p.describeWorker()...)
	line("Load", p.describeLoad(), p.describeEmptySlots(), p.describeShard())
	line("Time", p.describeTime())
	line("Events", p.describeEvents()...)
	line("Expect", p.describeRates(), p.describeColdStart())
	line("Priming", p.describePriming()...)
	line("Assumed", p.describeAssumptions()...)
	line("Folder", p.run.Dir)
	fmt.Fprintln(w, table.String())
}

func (p *preview) describeTrace() string {
	w, t := p.spec.Workload, p.totals
	parts := []string{w.Format, units.Counted(t.Sessions, "session")}
	if w.Sessionless {
		parts[1] = "each row its own session"
	}
	if t.Subagents > 0 {
		parts = append(parts, units.Counted(t.Subagents, "subagent"))
	}
	parts = append(parts, units.Counted(t.Requests, "request"))
	if w.BlockSize > 0 {
		parts = append(parts, fmt.Sprintf("block size %d", w.BlockSize))
	} else {
		parts = append(parts, "no hash ids")
	}
	parts = append(parts, "span "+rounded(t.Span))
	if w.Shrink > 1 {
		parts = append(parts, fmt.Sprintf("lengths divided by %d", w.Shrink))
	}
	return w.Name + ": " + strings.Join(parts, ", ")
}

func (p *preview) describeGrownPool() string {
	if !p.spec.PoolHasGrown() {
		return ""
	}
	return "each simulated pool has grown to " + units.Count(p.spec.Cluster.Simulator.Engine.PoolTokens()) + " tokens, to hold the longest turn; --num-gpu-blocks-override sizes it"
}

func (p *preview) describeServer() []string {
	s := p.run.Settings
	where := strings.Join(s.Endpoints, " ")
	switch {
	case p.spec.Virtual:
		where = "the built-in simulator (" + strings.Join(s.Simulator, " ") + "), in virtual time: every figure is simulated"
	case p.spec.BuiltIn():
		where = "the built-in simulator (" + strings.Join(s.Simulator, " ") + "): every figure is simulated"
	case p.run.Simulated:
		where += ", turnload's simulator: every figure is simulated"
	case p.spec.Cluster != nil:
		where += ", a proxy started for this run"
	}
	dialect, limit := s.Dialect, "no known context limit"
	if p.connection.Guessed {
		dialect += " (assumed; see --server)"
	}
	if s.MaxContext > 0 {
		limit = "context limit " + units.Count(s.MaxContext)
	}
	api := s.API
	if s.Tools > 0 {
		api += " with " + units.Counted(s.Tools, "tool")
	}
	return append([]string{where, fmt.Sprintf("%s %s, model %s, %s", dialect, api, cmp.Or(s.Model, "left out"), limit)}, p.connection.Notes...)
}

func (p *preview) describeWorker() []string {
	if !p.spec.BuiltIn() {
		return append(p.basis.Lines(), p.describeNoVerdict())
	}
	return slices.Concat(p.spec.Cluster.Simulator.Lines(p.basis), []string{p.describeNoVerdict()})
}

func (p *preview) describeNoVerdict() string {
	if why := p.basis.WhyNoVerdict(); why != "" {
		return "No target on speed can pass: " + why + "."
	}
	return ""
}

func (p *preview) describeLoad() string {
	var load string
	switch spec := p.spec; {
	case len(spec.Stages) > 0:
		for _, stage := range spec.Stages {
			load += fmt.Sprintf("%.4g sessions/s for %v, ", stage.Rate, folder.Duration(stage.DurationS))
		}
		load += fmt.Sprintf("as Poisson arrivals, seed %d", spec.Seed)
	case spec.Rate > 0 && spec.Users > 0:
		load = fmt.Sprintf("%.4g sessions/s, for the busiest hour of %s, as Poisson arrivals, seed %d", spec.Rate, workload.People(spec.Users), spec.Seed)
	case spec.Users > 0:
		load = fmt.Sprintf("the day of %s from %s UTC, turns by %s, seed %d", workload.People(spec.Users), workload.Clock(folder.Duration(*spec.TimeOfDayS)), spec.Dispatch, spec.Seed)
	case spec.Rate > 0:
		load = fmt.Sprintf("%.4g sessions/s as Poisson arrivals, seed %d", spec.Rate, spec.Seed)
	case spec.Concurrency > 0:
		load = units.Counted(spec.Concurrency, "session") + " at a time"
	default:
		load = "sessions at their recorded times, turns by " + string(spec.Dispatch)
	}
	return load + ", salt " + p.run.Salt
}

func (p *preview) describeShard() string {
	shard := p.spec.Shard
	if shard == nil {
		return ""
	}
	text := fmt.Sprintf("shard %d of %d, which sends that share of it", shard.Index, shard.Count)
	if p.spec.StartAt.IsZero() {
		text += "; give all shards one --start-at, or they will not merge"
	}
	return text
}

// describeEmptySlots names a concurrency that the trace is too small for.
func (p *preview) describeEmptySlots() string {
	if p.spec.cycles() || p.spec.Concurrency <= p.totals.Sessions {
		return ""
	}
	return fmt.Sprintf("The trace has %s, so the figures are not those of --concurrency %d. With --duration it is played again to fill the slots.",
		units.Counted(p.totals.Sessions, "session"), p.spec.Concurrency)
}

func (p *preview) describeTime() string {
	w := p.spec.Windows()
	text := fmt.Sprintf("%v warmup + %v steady + up to %v drain = %v", w.Warmup, w.Steady, w.Drain, p.spec.Length())
	if w.Steady == 0 {
		text = "until every session is done: about " + rounded(p.spec.loadTime()) + " on a server as fast as the recorded one"
	}
	if start := p.spec.StartAt; !start.IsZero() {
		text += ", from " + start.Format(time.RFC3339)
	}
	return text
}

func (p *preview) describeRates() string {
	// passes is how many times a second the whole trace is played.
	passes := p.spec.Rate / float64(p.totals.Sessions) * p.run.Share()
	if p.spec.cycles() {
		passes = float64(p.spec.player().Concurrency) / max(p.totals.Life, 1e-3)
	} else if p.spec.Rate == 0 {
		passes = p.run.Share() / max(p.spec.passTime().Seconds(), 1e-3)
	}
	over := ""
	if p.spec.TimeOfDayS != nil {
		over = ", on average over the day"
	}
	return fmt.Sprintf("about %s live sessions, %s requests/s, %s input and %s output tokens/s%s",
		units.Number(passes*p.totals.Life), units.Number(passes*float64(p.totals.Requests)),
		units.Number(passes*float64(p.totals.Input)), units.Number(passes*float64(p.totals.Output)), over)
}

func (p *preview) describeColdStart() string {
	if offered := p.run.OfferedLoadFraction; offered != nil && *offered < summary.LeastOfferedLoad {
		return "in the long run; from a cold start the steady window gets " + units.Percent(*offered) + " of that (see --warm-start)"
	}
	return ""
}

func (p *preview) describePriming() []string {
	if !p.spec.primes() {
		return nil
	}
	speed := "at the simulator's speed"
	if !p.spec.BuiltIn() {
		speed = "if it has " + units.Counted(p.spec.prefillWorkers(), "worker") + " of " + units.Count(assumedPrefillRate) + " tokens/s"
	}
	return []string{
		fmt.Sprintf("%s under way, %s prompt tokens, before the clock starts", units.Counted(p.priming.sessions, "session"), units.Count(p.priming.tokens)),
		fmt.Sprintf("about %s %s; the whole run about %s", rounded(p.priming.time), speed, rounded(p.priming.time+p.spec.loadTime())),
	}
}

func rounded(d time.Duration) string {
	if d < time.Minute {
		return d.Round(10 * time.Millisecond).String()
	}
	return d.Round(time.Second).String()
}
