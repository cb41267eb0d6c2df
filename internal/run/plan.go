package run

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/turnload/turnload/internal/load/workload"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/summary"
	"github.com/turnload/turnload/internal/units"
)

// A plan is what a run is about to do, by the trace's own timing.
type plan struct {
	spec       *Spec
	connection *Connection
	run        *folder.Run
	totals     workload.Totals
	// primers and primerTokens count the priming of a warm start.
	primers, primerTokens int
}

func newPlan(spec *Spec, c *Connection, run *folder.Run) *plan {
	p := &plan{spec: spec, connection: c, run: run, totals: spec.workload().Totals()}
	for arrival := range spec.arrivals() {
		if arrival.At >= 0 {
			break
		}
		for s := range arrival.Session.WithSubagents() {
			if index := s.PrimingTurn(arrival.At, spec.length(), c.Config.MaxContext); index != workload.None {
				p.primers++
				p.primerTokens += s.Trace.Input(&s.Turns[index])
			}
		}
	}
	return p
}

func (p *plan) print(w io.Writer) {
	table := units.Table{Columns: []units.Column{{Width: 8, Text: true}, {Gap: 1, Text: true}}}
	line := func(name string, parts ...string) {
		for _, part := range parts {
			if part != "" {
				table.Add(name, part)
				name = ""
			}
		}
	}
	line("Trace", append([]string{p.describeTrace(), p.describeOverlong()}, p.spec.Trace.Notes()...)...)
	line("Server", p.describeServer()...)
	line("Load", p.describeLoad(), p.describeShard())
	line("Time", p.describeTime())
	line("Expect", p.describeRates(), p.describeColdStart())
	line("Priming", p.describePriming())
	line("Folder", p.run.Dir)
	fmt.Fprintln(w, table.String())
}

func (p *plan) describeTrace() string {
	w, t := p.spec.workload(), p.totals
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

func (p *plan) describeOverlong() string {
	if limit := p.connection.Config.MaxContext; limit > 0 {
		if overlong := p.spec.workload().Overlong(limit); overlong > 0 {
			return units.Counted(overlong, "turn") + " over the context limit will be skipped"
		}
	}
	return ""
}

func (p *plan) describeServer() []string {
	s := p.run.Settings
	where := strings.Join(s.Endpoints, " ")
	switch {
	case p.spec.Server.BuiltIn():
		where = "the built-in simulator (" + strings.Join(s.Simulator, " ") + "): every figure is simulated"
	case p.run.Simulated:
		where += ", turnload's simulator: every figure is simulated"
	case p.spec.Server.Cluster != nil:
		where += ", a proxy started for this run"
	}
	dialect, limit := s.Server, "no known context limit"
	if p.connection.Guessed {
		dialect += " (assumed; see --server)"
	}
	if s.MaxContext > 0 {
		limit = "context limit " + units.Count(s.MaxContext)
	}
	return []string{where, fmt.Sprintf("%s %s, model %s, %s", dialect, s.API, cmp.Or(s.Model, "left out"), limit)}
}

func (p *plan) describeLoad() string {
	var load string
	switch spec := p.spec; {
	case spec.Rate > 0:
		load = fmt.Sprintf("%.4g sessions/s as Poisson arrivals, seed %d", spec.Rate, spec.Seed)
	case spec.Player.Concurrency > 0:
		load = units.Counted(spec.Player.Concurrency, "session") + " at a time"
	default:
		load = "sessions at their recorded times, turns by " + string(spec.Player.Dispatch)
	}
	return load + ", salt " + p.run.Salt
}

func (p *plan) describeShard() string {
	shard := p.spec.Shard
	if shard == nil {
		return ""
	}
	text := fmt.Sprintf("shard %d of %d, which sends that share of it", shard.Index, shard.Count)
	if p.spec.Player.StartAt.IsZero() {
		text += "; give all shards one --start-at, or they will not merge"
	}
	return text
}

// replayTime estimates how long one pass through the trace takes.
func (p *plan) replayTime() time.Duration {
	if slots := p.spec.Player.Concurrency; slots > 0 {
		return max(folder.Duration(min(p.totals.Life/float64(slots), 1e9)), p.spec.workload().LongestLife())
	}
	return p.totals.End
}

func (p *plan) describeTime() string {
	w := p.spec.Player.Windows
	text := fmt.Sprintf("%v warmup + %v steady + up to %v drain = %v", w.Warmup, w.Steady, w.Drain, p.spec.length())
	if w.Steady == 0 {
		text = "until every session is done: about " + rounded(p.replayTime()) + " on a server as fast as the recorded one"
	}
	if start := p.spec.Player.StartAt; !start.IsZero() {
		text += ", from " + start.Format(time.RFC3339)
	}
	return text
}

func (p *plan) describeRates() string {
	// passes is how many times a second the whole trace is played.
	passes := p.spec.Rate / float64(p.totals.Sessions) * p.run.Share()
	if p.spec.cycles() {
		passes = float64(p.spec.share().Concurrency) / max(p.totals.Life, 1e-3)
	} else if p.spec.Rate == 0 {
		passes = p.run.Share() / max(p.replayTime().Seconds(), 1e-3)
	}
	return fmt.Sprintf("about %s live sessions, %s requests/s, %s input and %s output tokens/s",
		units.Number(passes*p.totals.Life), units.Number(passes*float64(p.totals.Requests)),
		units.Number(passes*float64(p.totals.Input)), units.Number(passes*float64(p.totals.Output)))
}

func (p *plan) describeColdStart() string {
	if offered := p.run.OfferedLoadFraction; offered != nil && *offered < summary.LeastOfferedLoad {
		return "in the long run; from a cold start the steady window gets " + units.Percent(*offered) + " of that (see --warm-start)"
	}
	return ""
}

func (p *plan) describePriming() string {
	if !p.spec.WarmStart {
		return ""
	}
	return fmt.Sprintf("%s under way, %s prompt tokens, before the clock starts", units.Counted(p.primers, "session"), units.Count(p.primerTokens))
}

func rounded(d time.Duration) string {
	if d < time.Minute {
		return d.Round(10 * time.Millisecond).String()
	}
	return d.Round(time.Second).String()
}
