package analysis

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/turnload/turnload/internal/result/summary"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/metrics"
)

// An Outage is a time in which a server served nothing.
type Outage struct {
	// Worker is the server's name, or nil if every request of the run failed meanwhile.
	Worker *string `json:"worker"`
	// FromS counts from the start of the run. LengthS is from the first sign of
	// the outage to the last, so it may have been longer.
	FromS          float64 `json:"from_s"`
	LengthS        float64 `json:"length_s"`
	FailedRequests int     `json:"failed_requests"`
	// Ended reports that the server came back. RecoveryS is the time from then
	// until TTFTs were as before, and nil if they were not or that is not known.
	Ended     bool     `json:"ended"`
	RecoveryS *float64 `json:"recovery_s"`

	// date is that of FromS, in real traffic.
	date time.Time
}

func (o *Outage) end() float64 { return o.FromS + o.LengthS }

// A healthCheck is any sign of whether a server was up.
type healthCheck struct {
	at float64
	up bool
}

// isServerFailure reports an error that a working server does not give. One that sheds load with 429 works.
func isServerFailure(record *metrics.Record) bool {
	switch stats.Or(record.ErrorKind, "") {
	case metrics.KindConnect, metrics.KindTruncated, metrics.KindStreamError:
		return record.Status == metrics.StatusError
	case metrics.KindTimeout:
		return record.Status == metrics.StatusError && record.TTFTS == nil // a reply may just be long
	case metrics.KindHTTP:
		return stats.Or(record.HTTPStatus, 0) >= 500
	}
	return false
}

func (a *analyzer) findOutages() {
	// A rank does not go down alone, and a request that fails may not name one.
	requests := make(map[string][]*Request)
	for _, r := range a.Requests {
		for _, worker := range []int32{r.Worker, r.decodeWorker} {
			if worker != None {
				server := address(a.WorkerIDs[worker].Server)
				requests[server] = append(requests[server], r)
			}
		}
	}
	found := make(map[string][]Outage)
	for server, own := range requests {
		found[server] = outagesIn(requestChecks(own))
	}
	for _, server := range a.servers {
		found[address(server.Name)] = append(found[address(server.Name)], outagesIn(server.health)...)
	}
	for url, times := range a.downAtProxy {
		found[address(url)] = append(found[address(url)], outagesIn(a.proxyChecks(times))...)
	}

	total := confirmOutages(outagesIn(requestChecks(a.Requests)), a.Requests)
	a.Outages = append([]Outage{}, total...)
	for _, server := range slices.Sorted(maps.Keys(found)) {
		for _, o := range confirmOutages(found[server], requests[server]) {
			covers := func(all Outage) bool { return min(all.end(), o.end())-max(all.FromS, o.FromS) >= o.LengthS/2 }
			if !slices.ContainsFunc(total, covers) {
				o.Worker = &server
				a.Outages = append(a.Outages, o)
			}
		}
	}
	slices.SortStableFunc(a.Outages, func(x, y Outage) int { return cmp.Compare(y.LengthS, x.LengthS) })
	a.Outages = a.Outages[:min(len(a.Outages), 100)]
	for i := range a.Outages {
		a.Outages[i].RecoveryS = a.recovery(&a.Outages[i])
		if date, ok := a.Date(a.Outages[i].FromS); ok {
			a.Outages[i].date = date
		}
	}
}

func requestChecks(requests []*Request) []healthCheck {
	var checks []healthCheck
	for _, r := range requests {
		if r.OK || r.serverFailed {
			checks = append(checks, healthCheck{r.Finish, r.OK})
		}
	}
	slices.SortStableFunc(checks, func(x, y healthCheck) int { return cmp.Compare(x.at, y.at) })
	return checks
}

// proxyChecks takes each routed request as a check, which failed at the given times.
func (a *analyzer) proxyChecks(down []float64) []healthCheck {
	slices.Sort(down)
	var checks []healthCheck
	for _, r := range a.Requests {
		if _, isDown := slices.BinarySearch(down, r.Dispatch); r.inBreakdown {
			checks = append(checks, healthCheck{r.Dispatch, !isDown})
		}
	}
	return checks
}

// outagesIn returns the stretches of failed checks that are too long to be a passing error.
func outagesIn(checks []healthCheck) []Outage {
	const leastChecks, leastSeconds = 3, 2
	var outages []Outage
	for first := 0; first < len(checks); first++ {
		next := first
		for next < len(checks) && !checks[next].up {
			next++
		}
		if next-first >= leastChecks && checks[next-1].at-checks[first].at >= leastSeconds {
			outages = append(outages, Outage{FromS: checks[first].at, LengthS: checks[next-1].at - checks[first].at, Ended: next < len(checks)})
		}
		first = next
	}
	return outages
}

// confirmOutages joins the outages of one server that overlap, and keeps those in the
// middle of which it was not at work: a full server refuses requests too.
func confirmOutages(outages []Outage, requests []*Request) []Outage {
	slices.SortStableFunc(outages, func(x, y Outage) int { return cmp.Compare(x.FromS, y.FromS) })
	var joined []Outage
	for _, o := range outages {
		if last := len(joined) - 1; last < 0 || o.FromS > joined[last].end() {
			joined = append(joined, o)
		} else {
			joined[last].LengthS = max(joined[last].end(), o.end()) - joined[last].FromS
			joined[last].Ended = joined[last].Ended || o.Ended
		}
	}
	atWork := make([]bool, len(joined))
	for _, r := range requests {
		// The first outage that is not over when the request leaves.
		i, _ := slices.BinarySearchFunc(joined, r.Dispatch, func(o Outage, at float64) int { return cmp.Compare(o.end(), at) })
		for ; i < len(joined) && joined[i].FromS <= r.Finish; i++ {
			middle := joined[i].FromS + joined[i].LengthS/2
			atWork[i] = atWork[i] || r.OK && (r.Dispatch <= middle && r.Finish >= middle || r.Dispatch > joined[i].FromS && r.Finish < joined[i].end())
			if r.Failed {
				joined[i].FailedRequests++
			}
		}
	}
	var confirmed []Outage
	for i, o := range joined {
		if !atWork[i] {
			confirmed = append(confirmed, o)
		}
	}
	return confirmed
}

// recovery returns how long after an outage TTFTs are as before the first, or
// nil if the requests up to the next outage do not show that.
func (a *analyzer) recovery(o *Outage) *float64 {
	if !o.Ended {
		return nil
	}
	first, next := o.FromS, math.Inf(1)
	for _, other := range a.Outages {
		first = min(first, other.FromS)
		if other.FromS > o.end() {
			next = min(next, other.FromS)
		}
	}
	var usual []float64
	var after []summary.TimedRequest
	for _, r := range a.Requests {
		switch {
		case r.OK && r.FirstToken() <= first:
			usual = append(usual, TTFT(r))
		case r.OK && r.Dispatch >= o.end() && r.FirstToken() < next:
			after = append(after, summary.TimedRequest{At: r.Dispatch - o.end(), TTFT: TTFT(r)})
		}
	}
	if len(usual) < summary.FewestCalm {
		return nil
	}
	return summary.Recovery(after, stats.Percentile(usual, 0.9))
}

// Describe says who was down, and when.
func (o *Outage) Describe() string {
	subject := "Every request failed"
	if o.Worker != nil {
		subject = "Worker " + *o.Worker + " was down"
	}
	if !o.date.IsZero() {
		return fmt.Sprintf("%s for %s from %s UTC", subject, units.Length(o.LengthS), o.date.Format("2 Jan 15:04:05"))
	}
	return fmt.Sprintf("%s for %s from %s into the run", subject, units.Length(o.LengthS), units.Length(max(0, o.FromS)))
}
