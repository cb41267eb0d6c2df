package fit

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"sort"
	"time"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/metrics"
)

const (
	// A fit plays its loads hundreds of times, so it takes only the start of a long run, on a few workers.
	mostRequests = 3000
	mostWorkers  = 4
	mostRanks    = 256
	// fewestObserved is what a worker needs to tell its costs and have a third left for the check.
	fewestObserved = 12
	// primingTime is ample for the simulated engine to cache what the real one had when the run began.
	primingTime = 100 * time.Hour
)

func isRun(path string) bool {
	return files.IsFolder(path) && files.Exists(filepath.Join(path, folder.ManifestFile))
}

// FromRun reads the records of a run folder, which need not have ended. All its workers are taken to be alike.
// Ranks in lockstep wait for each other, so it then takes all those of one worker.
func FromRun(dir string, lockstep bool) (*Measurement, error) {
	run, err := folder.Open(dir)
	if err != nil {
		return nil, err
	}
	m := &Measurement{MaxContext: run.MaxContext, Engine: engine.Kind(run.Dialect), Check: "the error of the means on the last third of each worker's requests, by a fit of the rest"}
	engines, disaggregated := m.readScrapes(run)
	switch {
	case run.Shard != nil:
		return nil, fmt.Errorf("%s is one shard, whose records lack the load of the others; merge them first", dir)
	case disaggregated || run.Cluster != nil && run.Cluster.Disaggregated():
		return nil, fmt.Errorf("%s ran on a disaggregated cluster, and a fit needs workers that both prefill and decode", dir)
	}
	byWorker, err := recordsByWorker(run.Records(folder.RecordsFile))
	if err != nil {
		return nil, err
	}
	if len(byWorker) == 1 && engines > 1 {
		return nil, fmt.Errorf("%s does not say which of %d engines got each request; run behind turnload's proxy, or on one engine", dir, engines)
	}
	if len(byWorker) == 1 && lockstep {
		return nil, fmt.Errorf("%s does not say which data-parallel rank got each request; run behind turnload's proxy", dir)
	}
	primed, _ := recordsByWorker(run.Records(folder.PrimingFile)) // most runs have none
	observed, err := m.addWorkers(dir, byWorker, primed, lockstep, run.Concurrency > 0)
	if err != nil {
		return nil, err
	}
	m.Source = fmt.Sprintf("%s on %s of the run %s", units.Counted(observed, "request"), units.Counted(len(m.Loads), "worker"), filepath.Base(dir))
	if run.Simulated {
		m.Source += " (simulated)"
	}
	if len(byWorker) == 1 && engines == 0 && run.Cluster == nil {
		m.Notes = append(m.Notes, "The run's endpoint is taken for one engine. If it is a router or has several ranks, this profile is wrong.")
	}
	return m, nil
}

// addWorkers adds the loads of the busiest workers in a source of some name, and returns how many requests they observe.
func (m *Measurement) addWorkers(name string, byWorker, primed map[rankID][]metrics.Record, lockstep, closedLoop bool) (observed int, err error) {
	if mostlyBuffered(byWorker) {
		return 0, fmt.Errorf("in %s most replies came all at once, which hides the engine's times; measure it without the gateway that buffers them", name)
	}
	busiest := slices.SortedFunc(maps.Keys(byWorker), func(a, b rankID) int {
		return cmp.Or(len(byWorker[b])-len(byWorker[a]), cmp.Compare(a.url, b.url), a.rank-b.rank)
	})
	if !lockstep {
		busiest = busiest[:min(len(busiest), mostWorkers)]
	} else if len(busiest) > 0 {
		url := busiest[0].url
		busiest = slices.DeleteFunc(busiest, func(w rankID) bool { return w.url != url || w.rank < 0 || w.rank >= mostRanks })
	}
	start := math.Inf(1)
	for _, w := range busiest {
		start = min(start, *byWorker[w][0].DispatchUnix)
	}
	together := new(Load)
	for _, w := range busiest {
		load := loadOf(primed[w], byWorker[w], mostRequests/len(busiest), start, closedLoop)
		if lockstep {
			together.join(load, w.rank)
		} else if len(load.Observations) >= fewestObserved {
			m.Loads, observed = append(m.Loads, load), observed+len(load.Observations)
		}
	}
	if len(together.Observations) >= fewestObserved {
		m.Loads, observed = []*Load{together}, len(together.Observations)
	}
	if observed == 0 {
		return 0, fmt.Errorf("%s: a fit needs %d requests that succeeded on one worker", name, fewestObserved)
	}
	return observed, nil
}

// readScrapes takes the sizes of the block and the pool from the run's first scrapes, if it has any,
// and returns what they tell of its cluster.
func (m *Measurement) readScrapes(run *folder.Run) (engines int, disaggregated bool) {
	file, err := files.Open(run.Path(folder.ScrapesFile))
	if err != nil {
		return 0, false
	}
	defer file.Close()
	seen := make(map[string]bool)
	for row, err := range files.ReadJSONLines[schema.ScrapeRow](file, nil) {
		if err == nil && row.Error == "" && !seen[row.URL] {
			seen[row.URL] = true
			m.takeSizes(row)
			engines += max(1, len(row.Ranks))
			disaggregated = disaggregated || row.Role != ""
		}
	}
	return engines, disaggregated
}

func (m *Measurement) takeSizes(row schema.ScrapeRow) {
	size := func(figure *float64) int {
		if tokens := stats.Or(figure, 0); tokens >= 1 && tokens < 1<<40 {
			return int(tokens)
		}
		return 0
	}
	m.BlockTokens, m.PoolTokens = cmp.Or(m.BlockTokens, size(row.BlockSize)), cmp.Or(m.PoolTokens, size(row.PoolTokens))
}

// A rankID names one engine of a run.
type rankID struct {
	url  string
	rank int
}

// recordsByWorker returns the requests that loaded each worker, in order of dispatch. Of a
// long run it returns the first few thousand.
func recordsByWorker(records iter.Seq2[metrics.Record, error]) (map[rankID][]metrics.Record, error) {
	byWorker := make(map[rankID][]metrics.Record)
	for r, err := range records {
		if _, unreadable := errors.AsType[*files.LineError](err); unreadable {
			continue // as a kill leaves the last line
		} else if err != nil {
			return nil, err
		}
		served := r.Status == metrics.StatusOK || r.FirstTokenUnix != nil
		if !served || r.DispatchUnix == nil || r.FinishUnix == nil || min(r.InputTokens(), r.OutputTokens()) < 1 || r.InputTokens()+r.OutputTokens() > 1<<24 {
			continue
		}
		// Records come in order of their end, so twice as many hold nearly all that started first.
		w := rankID{stats.Or(r.RoutedInstance, r.EndpointURL), stats.Or(r.RoutedRank, 0)}
		if len(byWorker[w]) < 2*mostRequests {
			r.TraceHashIDs = nil
			byWorker[w] = append(byWorker[w], r)
		}
	}
	for _, records := range byWorker {
		slices.SortStableFunc(records, func(a, b metrics.Record) int { return cmp.Compare(*a.DispatchUnix, *b.DispatchUnix) })
	}
	return byWorker, nil
}

// loadOf returns the first so many requests of a worker, each of which hits what it really hit.
// In a closed loop a request also waits for the latest to end before it, or else a model
// that is a little slow would build an endless queue.
func loadOf(primed, records []metrics.Record, most int, start float64, closedLoop bool) *Load {
	load := new(Load)
	// What a request hit beyond its session's last turn is a part of this first prompt.
	common := load.add(Request{After: none, Base: none, Prompt: 1, Output: 1})
	lastTurn := make(map[string]int)
	add := func(r metrics.Record, arrival time.Duration) int {
		cached := stats.Or(r.CachedTokens, stats.Or(r.ExpectedCachedTokens, 0))
		request := Request{Arrival: arrival, After: none, Base: common, Shared: max(0, min(cached, r.InputTokens())), Prompt: r.InputTokens(), Output: r.OutputTokens()}
		if last, ok := lastTurn[r.SessionID]; ok {
			request.After = last
			if request.Shared <= load.Requests[last].Prompt+load.Requests[last].Output {
				request.Base = last
			}
		}
		if request.Base == common {
			load.Requests[common].Prompt = max(load.Requests[common].Prompt, request.Shared)
		}
		lastTurn[r.SessionID] = load.add(request)
		return lastTurn[r.SessionID]
	}
	for _, r := range primed {
		add(r, 0)
	}

	// The requests that are left out would have slowed those that end after the first of them.
	end := *records[len(records)-1].FinishUnix + primingTime.Seconds()
	if len(records) > most {
		end, records = *records[most].DispatchUnix, records[:most]
	}
	type ending struct {
		unix  float64
		index int
	}
	var endings []ending // in order
	endedBy := func(unix float64) int {
		return sort.Search(len(endings), func(i int) bool { return endings[i].unix > unix })
	}
	for _, r := range records {
		index := add(r, primingTime+seconds(min(*r.DispatchUnix-start, 1e8)))
		if ended := endedBy(*r.DispatchUnix); closedLoop && ended > 0 && load.Requests[index].After == none {
			load.Requests[index].After = endings[ended-1].index
		}
		endings = slices.Insert(endings, endedBy(*r.FinishUnix), ending{*r.FinishUnix, index})
		if r.Status == metrics.StatusOK && r.TTFTS != nil && *r.FinishUnix <= end {
			load.Observations = append(load.Observations, Observation{First: index, Last: index, TTFT: *r.TTFTS, TPOT: stats.Or(r.TPOTS, 0)})
		}
	}
	load.holdOutLastThird()
	return load
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

func mostlyBuffered(byWorker map[rankID][]metrics.Record) bool {
	buffered, all := 0, 0
	for _, records := range byWorker {
		all += len(records)
		for i := range records {
			if records[i].Buffered() {
				buffered++
			}
		}
	}
	return 2*buffered > all
}
