package setup

import (
	"cmp"
	"slices"
	"strings"
)

// A Command is a use of a set-up. It decides which fields can be set, and some defaults.
type Command string

// The commands. Only SRR, Replay and Report make a run folder; the trials of a Search are one of the first two.
const (
	SRR    Command = "srr"
	Replay Command = "replay"
	Search Command = "search"
	Probe  Command = "probe"
	// Fit is the real worker that 'turnload fit' measures.
	Fit   Command = "fit"
	Sim   Command = "sim"
	Proxy Command = "proxy"
	// Worker describes one simulated worker, as an engine profile and the known facts of 'turnload fit' do.
	Worker Command = "worker"
	// Reading is for the commands that only read a trace.
	Reading Command = "trace"
	// Report is a recording or a log of real traffic, which is explained and not played.
	Report Command = "report"
)

// A part is a group of fields that commands take together.
type part struct {
	name, heading string
	commands      []Command
}

// parts are in the order of the help, and of a command line.
func parts() []part {
	const targets, withoutEndpoint = "Targets (a miss exits with 3)", "Without --endpoint"
	runs := []Command{SRR, Replay, Search}
	runsAnd := func(others ...Command) []Command { return slices.Concat(runs, others) }
	return []part{
		{"search", "Search", []Command{Search}},
		{"load", "Load", runs},
		{"workload", "Workload", runs},
		{"span", "Workload", runsAnd(Reading)},
		{"reading", "Workload", runsAnd(Reading)},
		{"server", "Server", runsAnd(Probe, Fit)},
		{"cluster", withoutEndpoint, runsAnd(Probe, Sim)},
		{"routing", withoutEndpoint, runsAnd(Probe, Sim, Proxy)},
		{"worker", withoutEndpoint, runsAnd(Probe, Sim, Worker)},
		{"real workers", withoutEndpoint, runsAnd(Probe)},
		{"virtual", withoutEndpoint, runs},
		{"events", "A bad day", runs},
		{"targets", targets, runs},
		{"output", "Output", runs},
		{"shards", "More than one machine", []Command{SRR, Replay}},
	}
}

// Fields returns the fields that a command takes.
func (c Command) Fields() []*Field {
	return slices.DeleteFunc(slices.Clone(table()), func(f *Field) bool { return !c.takes(f) })
}

// reportKeys are the fields that apply to real traffic, beside those for reading it.
const reportKeys = "from to only-model slo-ttft slo-prefill-rate slo-tpot slo-latency slo-target require fail-on out gpus"

func (c Command) takes(f *Field) bool {
	if c == Report {
		return f.part.name == "reading" || slices.Contains(strings.Fields(reportKeys), f.Key)
	}
	kind := c
	if c == Search {
		kind = SRR
	}
	return slices.Contains(f.part.commands, c) && (len(f.only) == 0 || slices.Contains(f.only, string(kind)))
}

// Flag returns a field's name in a command. A run has three kinds of block; a
// command that has only one calls it --block-size.
func (c Command) Flag(f *Field) string {
	sole := map[Command]string{Sim: engineBlockSize, Worker: engineBlockSize, Proxy: "shadow-block-size", Reading: "trace-block-size", Report: "trace-block-size"}
	if sole[c] == f.Key {
		return "block-size"
	}
	return f.Key
}

// Lookup returns the field that a command knows by a name, or nil.
func (c Command) Lookup(name string) *Field {
	name = Spell(name)
	for _, f := range c.Fields() {
		if c.Flag(f) == name {
			return f
		}
	}
	return nil
}

// Spell returns the usual name of a flag that has two.
func Spell(name string) string {
	return cmp.Or(map[string]string{"isl": "input-len", "osl": "output-len"}[name], name)
}
