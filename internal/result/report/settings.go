package report

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/internal/workload"
)

func (r runView) subtitle() string {
	if r.Run.Virtual {
		return "In virtual time"
	} else if r.Run.IsRealTraffic() {
		return r.period()
	}
	return time.Unix(int64(r.Summary.RunStartUnix), 0).UTC().Format("2 Jan 2006, 15:04 UTC")
}

// setUp returns what a reader must know of a run to make sense of its verdict.
func (r runView) setUp() []fact {
	m, windows := &r.Run.Manifest, &r.Summary.Windows
	load := describeLoad(m, windows.Warmup.WallClockS, windows.Steady.WallClockS)
	var codes []string
	for _, warning := range r.Summary.Warnings {
		codes = append(codes, warning.Code)
	}
	facts := []fact{{"Load", load}, {"Server", describeServer(&m.Setup)}}
	if m.IsRealTraffic() {
		facts = []fact{{"Load", describeTraffic(m)}}
	}
	return append(facts, fact{"Targets", describeTargets(m.Targets)}, fact{"Warnings", cmp.Or(strings.Join(codes, ", "), "none")})
}

func describeLoad(m *folder.Manifest, warmupS, steadyS float64) string {
	return joinKnown(", ",
		units.Counted(m.Trace.Sessions, "session")+" in the trace",
		when(m.Compacted > 0, units.Count(m.Compacted)+" compacted to fit "+units.Count(m.MaxContext)+" tokens"),
		when(m.Trace.Transform.Shrink > 1, fmt.Sprintf("shrunk %d times", m.Trace.Transform.Shrink)),
		when(m.WarmStart, "warm start"),
		when(warmupS > 0, units.Length(warmupS)+" of warmup"),
		when(steadyS > 0, units.Length(steadyS)+" measured"))
}

func describeTargets(t setup.Targets) string {
	return cmp.Or(joinKnown("; ",
		when(t.HasSLO(), fmt.Sprintf("%s, for %.4g%% of requests", describeSLO(t.SLO), 100*t.Attainment)),
		when(t.JudgesTasks(), fmt.Sprintf("a slowdown within %gx, for %.4g%% of tasks", t.TaskSlowdown, 100*t.Attainment)),
		strings.Join(t.Require, "; "),
		when(len(t.FailOn) > 0, "no warning "+strings.Join(t.FailOn, " or "))), "none")
}

func describeServer(settings *setup.Setup) string {
	server := strings.Join(settings.Endpoints, ", ")
	switch {
	case settings.BuiltIn():
		// The flags that the words below do not cover, such as an engine profile.
		flags := settings.SimulatorFlags("workers", "prefill-workers", "decode-workers", "policy", "policy-option", "prefill-routing", "decode-routing")
		server = "the built-in simulator" + when(len(flags) > 0, " ("+clip(strings.Join(flags, " "), 160)+")")
	case settings.Cluster != nil:
		server = "turnload's proxy"
	case len(settings.Endpoints) > 2:
		server = units.Counted(len(settings.Endpoints), "endpoint")
	}
	var workers, routing string
	if c := settings.Cluster; c != nil && c.Disaggregated() {
		workers = fmt.Sprintf("%d prefill and %d decode workers", c.PrefillWorkers, c.DecodeWorkers)
		prefill, decode := string(c.Routing.PrefillRouting), string(c.Routing.DecodeRouting)
		routing = joinKnown(", ", when(prefill != "", "prefill routing "+prefill), when(decode != "" && decode != route.InTurn, "decode routing "+decode))
	} else if c != nil {
		workers, routing = when(c.Workers > 0, units.Counted(c.Workers, "worker")), when(c.Routing.Policy != "", "policy "+string(c.Routing.Policy))
	}
	if c := settings.Cluster; c != nil && len(c.Routing.Options) > 0 {
		routing += " (" + clip(strings.Join(c.Routing.Options, " "), 160) + ")"
	}
	return joinKnown(", ", server, workers, when(settings.GPUCount() > 0, units.Counted(settings.GPUCount(), "GPU")), routing,
		when(!settings.BuiltIn() && settings.Model != "", "model "+settings.Model), when(settings.API != "", settings.API+" API"))
}

func (r runView) settingsPanels() []panel {
	m := &r.Run.Manifest
	t := &table{Head: []string{"Setting", "value"}, Words: map[int]bool{1: true}}
	facts := append([]fact{
		{"Trace", fmt.Sprintf("%s: %s, %s", m.Trace.Name, units.Counted(m.Trace.Sessions, "session"), units.Counted(m.Trace.Requests, "request"))},
		{"Digest", m.Trace.Digest},
		{"Endpoints", strings.Join(m.Endpoints, ", ")},
		{"Simulator", strings.Join(m.Simulator, " ")},
		{"Server", joinKnown(" ", m.Dialect, m.API, m.Model)},
		{"Seed and salt", fmt.Sprintf("%d, %s", m.Seed, m.Salt)},
		{"Sequentiality", fmt.Sprintf("%s in %s", units.Counted(r.Analysis.Sequentiality.Violations, "overlapping turn"), units.Counted(r.Analysis.Sequentiality.Sessions, "session"))},
		{"turnload", m.Version},
	}, logFacts(&r.Analysis.Logs)...)
	for _, f := range facts {
		if f.Text != "" {
			t.add(f.Name, f.Text)
		}
	}
	return []panel{
		{Title: "To repeat this run", Wide: true, Code: units.ShellLine(m.CommandLine), Missing: "run.json holds no command line."},
		{Wide: true, Table: t},
	}
}

func workloadName(trace string) string {
	if trace == "built-in" {
		return "the built-in workload"
	}
	return trace
}

func workloadTitle(m *folder.Manifest) string {
	name := workloadName(m.Trace.Name)
	title := "Replay of " + name
	if m.Command == setup.SRR {
		title = fmt.Sprintf("%.4g sessions/s of %s", m.Rate, name)
		if len(m.Stages) > 1 {
			title += fmt.Sprintf(", the mean of %d stages", len(m.Stages))
		}
	} else if m.IsRealTraffic() {
		title = "Real traffic of " + name
	} else if m.Concurrency > 0 {
		title += fmt.Sprintf(", %s at a time", units.Counted(m.Concurrency, "session"))
	}
	if m.Users > 0 && m.Command == setup.SRR {
		title += ", for the busiest hour of " + workload.People(m.Users)
	} else if m.Users > 0 {
		title = "A day of " + workload.People(m.Users) + ", from " + name
		if played := m.WarmupS + m.SteadyS; m.SteadyS > 0 && played < m.Trace.SpanS {
			title = "The first " + units.Length(played) + " of a" + title[1:]
		}
	}
	if m.Shard != nil {
		title += fmt.Sprintf(", shard %d/%d", m.Shard.Index, m.Shard.Count)
	}
	return plain(title)
}
