package route

import (
	"fmt"
	"slices"
	"time"
)

// Beside its own counts and the shadow cache, a policy knows of the workers only what its real router would.

// Held is how much of a prompt a worker really has in each tier, in tokens from the prompt's start.
type Held struct{ Pool, Host, External int }

// An eventReader is a policy whose index may be fed by the workers' KV events, and so sees
// evictions. Where the driver has those, a candidate's CacheHit is what its pool holds.
type eventReader interface{ usesEvents() bool }

// WithoutEvents returns c for the proxy, which gets no KV events. A policy that reads them by default
// is given the option that turns them off, so that the run says what it did. Asking for them is an error.
func (c Config) WithoutEvents(disaggregated bool) (Config, error) {
	used, _ := c.sidesInUse(disaggregated) // CheckOptions tells the rest
	for _, s := range used {
		if reader, ok := s.policy.(eventReader); !ok || !reader.usesEvents() {
			continue
		}
		if s.eventsOption == "" || s.options.isGiven(s.eventsOption) {
			return c, fmt.Errorf("--policy-option asks %s for KV events, which only --virtual has; the proxy routes by the approximate index", s.name)
		}
		c.Options = append(slices.Clip(c.Options), s.eventsOption+"=false")
	}
	return c, nil
}

// Metrics are a worker's load as its /metrics showed it.
type Metrics struct {
	Running, Waiting int
	KVUsage          float64
	// At is when they were read, or zero if they never were.
	At time.Time
}

// A poller is a policy that reads worker.polled.
type poller interface{ pollInterval() time.Duration }

// PollInterval returns how often the driver must Report the metrics of each worker of a role, or 0 if its policy reads none.
func (r *Router) PollInterval(role Role) time.Duration {
	if polls, ok := r.pools[role].policy.(poller); ok { // a pool's policy never changes, so this needs no lock
		return polls.pollInterval()
	}
	return 0
}

// Report notes a reading of a worker's metrics.
func (r *Router) Report(place Place, metrics Metrics) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if w := r.workerAt(&place); w != nil {
		w.polled, w.routedAtPoll = metrics, w.Routed
	}
}
