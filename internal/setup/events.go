package setup

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/units"
)

const defaultStartup = 10 * time.Minute

// Events say what befalls the simulated workers during a run.
type Events struct {
	Planned []cluster.Event `json:"events,omitempty" flag:"event" arg:"AT:ACTION[:N]" help:"at a time from the steady window's start, kill, lose (kill for good), drain or add N simulated workers, or restart all, N at a time (rolling); repeatable"`
	// StartupS is 0 in a run in which no worker starts.
	StartupS float64 `json:"startup_s,omitempty" flag:"startup" unit:"s" range:"0s..8760h" help:"time until a worker that was killed, drained or added takes requests (default 10m)"`
}

// EventPlan returns the events as a simulator takes them.
func (e Events) EventPlan() cluster.Plan {
	return cluster.Plan{Events: e.Planned, Startup: duration(e.StartupS)}
}

// LostAtStart returns how many workers are gone for the whole steady window.
func (e Events) LostAtStart() (lost int) {
	for _, event := range e.Planned {
		if event.Action == cluster.Lose && event.AtS == 0 {
			lost += event.Workers
		}
	}
	return lost
}

// LoseWorkers has a resolved set-up lose so many simulated workers for good at the steady window's start,
// as if flags had said so. Either side of a disaggregated cluster may be the one that cannot spare them, so both do.
func (s *Setup) LoseWorkers(n int) {
	losses := []cluster.Event{{Action: cluster.Lose, Workers: n}}
	if s.Disaggregated() {
		losses = append(losses, losses[0])
		losses[0].Side, losses[1].Side = route.Prefill.String(), route.Decode.String()
	}
	s.Planned = slices.Concat(losses, s.Planned)
	s.Give("event")
}

func (s *Setup) resolveEvents() error {
	starts := s.EventPlan().StartsWorkers()
	switch {
	case !starts && s.IsGiven("startup"):
		return errors.New("--startup needs an --event after which a worker starts: kill, drain, add or rolling")
	case len(s.Planned) == 0:
		return nil
	case s.IsGiven("endpoint", "worker", "prefill", "decode"):
		return fmt.Errorf("--event acts on the built-in simulator, which --%s replaces; stop a real worker yourself, during a run with --retries",
			s.firstGiven("endpoint", "worker", "prefill", "decode"))
	case s.IsGiven("shard"):
		return errors.New("--event does not go with --shard, since each shard has a simulator of its own")
	case starts:
		byDefault(s, "startup", &s.StartupS, defaultStartup.Seconds())
	}
	var errs []error
	for number := range s.Planned {
		errs = append(errs, s.checkEvent(number))
	}
	added := s.EventPlan().Added()
	engines := (s.Cluster.WorkerCount() + added) * s.Cluster.Simulator.Ranks
	return errors.Join(append(errs, refuseIf(added > 0 && engines > mostEngines,
		"with the workers that --event adds there are %s engines, and the simulator holds %s", units.Count(engines), units.Count(mostEngines)))...)
}

func (s *Setup) checkEvent(number int) error {
	e, end, workers := s.Planned[number], duration(s.SteadyS+s.DrainS), s.workersBefore(number)
	switch {
	case e.Side != "" && !s.Disaggregated():
		return fmt.Errorf("--event %v names a side, which needs --prefill-workers and --decode-workers", e)
	case s.SteadyS > 0 && e.At() >= end:
		return fmt.Errorf("--event %v comes too late: the run ends %v after its steady window starts; raise --duration", e, end)
	case e.Action != cluster.Add && e.Workers > workers && s.Search.Vary != VaryWorkers:
		return fmt.Errorf("--event %v takes more workers than the %d that are up by then", e, max(workers, 0))
	}
	return nil
}

// workersBefore returns the most workers that the event with a number can find up.
func (s *Setup) workersBefore(number int) (count int) {
	e := s.Planned[number]
	for i := range s.Cluster.WorkerCount() {
		if e.Concerns(s.Cluster.Role(i)) {
			count++
		}
	}
	for i, other := range s.Planned {
		started := other.Action != cluster.Lose && other.At()+duration(s.StartupS) <= e.At()
		switch {
		case cmp.Or(cmp.Compare(other.AtS, e.AtS), cmp.Compare(i, number)) >= 0, other.Action == cluster.Rolling:
		case other.Action == cluster.Add && started && e.Concerns(s.Cluster.AddedRole(other)):
			count += other.Workers
		case other.Action != cluster.Add && !started && (e.Side == "" || e.Side == other.Side):
			count -= other.Workers
		}
	}
	return count
}
