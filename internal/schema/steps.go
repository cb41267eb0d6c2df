package schema

import "encoding/json"

// BreakdownFile is the name of the router's log, beside the workers' logs.
const BreakdownFile = "breakdown.jsonl"

// The phases of a request within a step.
const (
	PhasePrefill = "prefill"
	PhaseDecode  = "decode"
)

// A Step is one row of engine_<i>.jsonl, stamped when the step began.
type Step struct {
	Unix float64 `json:"t_unix"`
	// DoneUnix is when the step ended, if the log says.
	DoneUnix float64 `json:"t_done_unix,omitempty"`
	// A row with DroppedRows is no step. It stands for so many that were lost
	// from Unix to DoneUnix, to a full or slow disk.
	DroppedRows int `json:"dropped_rows,omitempty"`

	Monotonic float64  `json:"t_monotonic"`
	StepID    int64    `json:"step_id"`
	Worker    WorkerID `json:"worker_id"`

	TotalTokens   int `json:"total_scheduled_tokens"`
	PrefillTokens int `json:"prefill_tokens"`
	DecodeTokens  int `json:"decode_tokens"`

	New              int `json:"n_new"`
	Resumed          int `json:"n_resumed"`
	RunningScheduled int `json:"n_running_scheduled"` // scheduled, and neither new nor resumed
	RunningTotal     int `json:"n_running_total"`
	Waiting          int `json:"n_waiting"`
	Preempted        int `json:"n_preempted"`

	PreemptedIDs []string    `json:"preempted_ids"`
	Requests     []Scheduled `json:"per_req"`
}

// Scheduled is one request's part in a Step.
type Scheduled struct {
	// ID wraps the request's X-Request-Id, as in cmpl-<id>-0 or chatcmpl-<id>.
	// vLLM may add a random suffix.
	ID      string `json:"rid"`
	Tokens  int    `json:"n"`
	Phase   string `json:"phase"`
	New     bool   `json:"is_new"`
	Resumed bool   `json:"is_resumed"`
}

// A Snapshot is one row of kv_<i>.jsonl: the KV pool at one moment.
type Snapshot struct {
	Unix float64 `json:"t_unix"`
	// DroppedRows and DoneUnix stand for lost rows, as in a Step.
	DroppedRows int     `json:"dropped_rows,omitempty"`
	DoneUnix    float64 `json:"t_done_unix,omitempty"`

	Worker      WorkerID `json:"worker_id"`
	TotalBlocks int      `json:"total_blocks"`
	// FreeBlocks are held by no request. They include CachedBlocks, which
	// still hold a prefix that a request could hit.
	FreeBlocks   int       `json:"free_blocks"`
	CachedBlocks int       `json:"cached_blocks"`
	Running      []Holding `json:"running"`
}

// A Holding is the number of blocks that one running request holds.
type Holding struct {
	ID     string `json:"rid"`
	Blocks int    `json:"blocks"`
}

// A WorkerID names an engine. Logs spell it as a string or as a number.
type WorkerID string

// UnmarshalJSON accepts either spelling.
func (w *WorkerID) UnmarshalJSON(data []byte) error {
	var number json.Number
	if json.Unmarshal(data, &number) == nil {
		*w = WorkerID(number)
		return nil
	}
	return json.Unmarshal(data, (*string)(w))
}
