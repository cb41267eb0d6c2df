package setup

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/turnload/turnload/internal/wire"
)

const needsRate = "--rate is required: the sessions that start in a second; or give --users, for the busiest hour of so many people"

// Resolve checks a set-up, and fills in the fields that follow from others, from
// an engine profile or from the environment. It reports all faults together, by
// the names of the command's flags. It is called once, after the fields are set.
func (s *Setup) Resolve(getenv func(string) string) error {
	s.Cluster = s.Cluster.Clone()
	switch s.Command {
	case Reading:
		return errors.Join(s.checkFields(), s.resolveUsers())
	case Proxy:
		if err := s.checkFields(); err != nil {
			return err
		}
		s.implyUnified()
		s.followShadowBlocks()
		return nil
	case Sim, Worker:
		if err := s.checkFields(); err != nil {
			return err
		}
		if err := s.resolveSimulator(getenv); err != nil {
			return err
		}
		s.followShadowBlocks()
		return cmp.Or(s.checkProxyUnused(), s.resolvePolicyOptions())
	case Probe, Fit:
		return s.resolveDestination(getenv)
	}
	// In this order, since later steps read what earlier ones fill in.
	return errors.Join(
		s.resolveBlockSize(), s.resolveDestination(getenv), s.resolveStages(), s.resolveLoad(), s.resolveTrace(), s.resolveUsers(),
		s.resolveVirtual(), s.resolveShard(getenv), s.resolveStart(), s.resolveSearch(), s.resolveEvents(), s.checkModelMap(),
		refuseIf(s.IsGiven("slo-target") && !s.Targets.HasSLO() && !s.Targets.JudgesTasks(),
			"--slo-target needs an SLO: --slo-ttft, --slo-tpot, --slo-latency or --slo-task-slowdown"),
		refuseIf(s.MaxErrorRate != nil && *s.MaxErrorRate >= 1, "--max-error-rate must be below 100%%"),
	)
}

// resolveDestination resolves where the load goes. A cluster is worked out only from values that are in range.
func (s *Setup) resolveDestination(getenv func(string) string) error {
	if err := s.splitURLLists(); err != nil {
		return err
	}
	err := s.checkFields()
	if err == nil {
		err = s.resolveCluster(getenv)
	}
	return errors.Join(err, s.resolveServer(getenv))
}

func (s *Setup) resolveLoad() error {
	usual := min(duration(s.SteadyS)/5, time.Minute).Truncate(time.Millisecond).Seconds()
	byDefault(s, "warmup", &s.WarmupS, usual)
	byDefault(s, "drain", &s.DrainS, usual)
	return errors.Join(
		refuseIf(s.Command == SRR && !s.IsGiven("rate", "stage", "users"), needsRate),
		refuseIf(s.SteadyS == 0 && s.DrainS > 0 && !s.IsGiven("duration"), "--drain needs --duration; without it a replay lasts until every session is done"),
		refuseIf(s.Command == Replay && s.WarmStart && s.Concurrency == 0,
			"--warm-start needs --concurrency; at recorded times, --from joins the sessions that are under way"),
	)
}

func (s *Setup) resolveVirtual() error {
	if !s.Virtual {
		return errors.Join(
			refuseIf(s.StepLogs, "--step-logs needs --virtual; over HTTP the simulator always keeps them"),
			refuseIf(s.ComparePolicies, "--compare-policies needs --virtual, since it repeats the run under every policy; on real workers, give each policy a cell of 'turnload sweep'"))
	}
	byDefault(s, "no-hash-ids", &s.HashIDs, false) // they would cost more than all the rest
	if s.BuiltIn() {
		s.Dialect, s.Model = string(wire.VLLM), s.Cluster.Simulator.Model
	}
	errs := []error{
		refuseIf(s.API != "completions", "--virtual sends no text, so --api must be completions"),
		refuseIf(s.MetricsListen != "", "--metrics-listen shows a run in real time, which one under --virtual is not"),
	}
	for _, key := range []string{"endpoint", "worker", "prefill", "decode", "scrape", "shard", "start-at", "extra-body"} {
		errs = append(errs, refuseIf(s.IsGiven(key), "--virtual simulates the whole cluster in this process, so --%s does not apply", key))
	}
	return errors.Join(errs...)
}

// byDefault gives a value to a field that was not set.
func byDefault[T any](s *Setup, key string, field *T, value T) {
	if !s.IsGiven(key) {
		*field = value
	}
}

func refuseIf(wrong bool, format string, args ...any) error {
	if wrong {
		return fmt.Errorf(format, args...)
	}
	return nil
}
