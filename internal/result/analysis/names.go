package analysis

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/stats"
)

// A WorkerID is the owner of a cache: a server, or one of its data-parallel
// ranks. A rank of None is a server that has only one, or an unknown one of its several.
type WorkerID struct {
	Server string
	Rank   int32
}

func (id WorkerID) String() string {
	if id.Rank == None {
		return id.Server
	}
	return fmt.Sprintf("%s rank %d", id.Server, id.Rank)
}

// ShortName returns a worker's name without the scheme of its URL.
func ShortName(name string) string {
	return strings.TrimPrefix(strings.TrimPrefix(name, "http://"), "https://")
}

// address returns what all names of a server have in common: a router may leave out the scheme, or add the API's path.
func address(name string) string {
	return strings.TrimSuffix(strings.TrimRight(ShortName(name), "/"), "/v1")
}

// compareNames puts gpu9 before gpu10.
func compareNames(x, y string) int { return cmp.Or(len(x)-len(y), strings.Compare(x, y)) }

func rank(reported *int) int32 {
	if reported == nil || *reported < 0 {
		return None
	}
	return tokens(*reported)
}

func (run *Run) worker(server string, rank int32) int32 {
	id := WorkerID{strings.TrimRight(server, "/"), rank}
	index, ok := run.workerOf[id]
	if !ok {
		index = int32(len(run.WorkerIDs))
		run.workerOf[id] = index
		run.WorkerIDs = append(run.WorkerIDs, id)
	}
	return index
}

// nameWorkers completes what the records and the breakdown say of each
// request's worker from the scrapes and the step logs, and names the gauges.
func (a *analyzer) nameWorkers() {
	all := slices.Concat(a.primed, a.Requests)
	sole := a.soleServer()
	for _, r := range all {
		if r.Worker == None && sole != "" {
			r.Worker = a.worker(sole, None)
		}
		if logged := r.engine; logged.index != None {
			r.Worker = a.nameByEngine(r.Worker, logged.index)
			if logged.lastIndex != logged.index {
				r.decodeWorker = a.nameByEngine(r.decodeWorker, logged.lastIndex)
			}
		}
	}
	handedOver := stats.Count(all, func(r *Request) bool { return r.decodeWorker != None })
	// A few requests are on two engines because a router tried them again.
	a.Disaggregated = a.Disaggregated || 2*handedOver > len(all) || a.decoders != nil
	if !a.Disaggregated {
		for _, r := range all {
			r.decodeWorker = None
		}
	}
	a.listGauges()
}

// nameByEngine gives a worker the rank of the engine that ran its request, and
// that engine's name if it has none.
func (a *analyzer) nameByEngine(worker, index int32) int32 {
	engine := a.engines[index]
	id := a.idOf(engine)
	switch {
	case worker != None && (engine.rank == None || a.WorkerIDs[worker].Rank != None):
		id = a.WorkerIDs[worker]
	case worker != None:
		id.Server = a.WorkerIDs[worker].Server
	case engine.worker != None:
		id = a.WorkerIDs[engine.worker]
	}
	engine.worker = a.worker(id.Server, id.Rank)
	return engine.worker
}

// soleServer returns the only scraped server that reads prompts, if its
// counters show that it read just about as much as the run sent.
func (a *analyzer) soleServer() string {
	if len(a.prefillers) != 1 {
		return ""
	}
	sent := 0.0
	for _, r := range a.Requests {
		if !math.IsNaN(r.TTFT) {
			sent += float64(r.Input)
		}
	}
	if math.Abs(a.prefillers[0].queries.total-sent) > sent/10 || sent == 0 {
		return ""
	}
	return a.prefillers[0].Name
}

func (a *analyzer) listGauges() {
	decoders := make(map[int32]bool)
	for _, r := range a.Requests {
		decoders[r.decodeWorker] = true
	}
	for _, engine := range a.engines {
		if engine.pool == nil {
			continue
		}
		engine.pool.Name = a.idOf(engine).String()
		if engine.worker != None {
			engine.pool.Name = a.WorkerIDs[engine.worker].String()
		}
		if a.Disaggregated && engine.worker != None {
			engine.pool.Role = schema.Prefill
			if decoders[engine.worker] {
				engine.pool.Role = schema.Decode
			}
		}
		a.Gauges = append(a.Gauges, engine.pool)
	}
	for _, server := range slices.Concat(a.servers, a.routers) {
		if len(server.ranks) == 0 {
			a.Gauges = append(a.Gauges, &server.Gauges)
		}
		for _, rank := range server.ranks {
			rank.Role = server.Role
			a.Gauges = append(a.Gauges, &rank.Gauges)
		}
	}
	slices.SortStableFunc(a.Gauges, func(x, y *Gauges) int { return compareNames(x.Name, y.Name) })
}
