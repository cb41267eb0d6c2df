package setup

import (
	"errors"
	"slices"
)

// IsRealTraffic reports a set-up that describes a recording or a log, and no load that turnload sent.
func (s *Setup) IsRealTraffic() bool { return s.Command == Report }

// ResolveTraffic is Resolve for a Report on the recording or the log at a path.
func (s *Setup) ResolveTraffic(path string) error {
	s.Trace.Path, s.Cluster = path, nil
	return errors.Join(
		s.checkFields(),
		refuseIf(s.IsGiven("slo-target") && !s.Targets.HasSLO(), "--slo-target needs an SLO: --slo-ttft, --slo-tpot or --slo-latency"),
	)
}

// TrafficCommandLine is CommandLine for a Report.
func (s Setup) TrafficCommandLine() []string { return slices.Insert(s.CommandLine(), 2, s.Trace.Path) }
