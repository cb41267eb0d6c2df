package schema

// A Change is what happens to a worker because of an event.
type Change string

// The changes. A killed worker goes Killed, Ready; a drained one Draining, Gone, Ready;
// an added one Starting, Ready. The run may end before Ready, and a lost worker never gets there.
const (
	Killed   Change = "killed"   // its requests fail, and its caches are lost
	Draining Change = "draining" // it gets no new requests
	Gone     Change = "gone"     // its last request has ended, and its caches are lost
	Starting Change = "starting" // a new worker, which takes no requests yet
	Ready    Change = "ready"    // it takes requests, with empty caches
)

// An EventRow is one line of events.jsonl: one change to one simulated worker, with all its ranks.
type EventRow struct {
	Unix float64 `json:"t_unix"`
	// Event is the cause's place among the "events" of run.json, from 0, and Action is that event's.
	Event  int    `json:"event"`
	Action string `json:"action"`
	Change Change `json:"change"`

	// Index and URL name the worker as the breakdown and the records do. Its scrapes are of URL + "/metrics".
	Index int    `json:"idx"`
	URL   string `json:"url"`
	Role  string `json:"role,omitempty"`
	// Requests is how many the router had in flight there.
	Requests int `json:"num_requests"`
}
