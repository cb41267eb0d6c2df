// Package setup holds the set-up: one value that says all that a run does.
//
// Flags, engine profiles, a sweep's cells and a search's steps set its fields.
// run.json stores it, and the printed command line and what compare reports are
// derived from it. All of that goes through one table, which is read from the
// fields' tags: see Field.
package setup

import (
	"crypto/tls"
	"math"
	"slices"
	"time"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/load/session"
	"github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/model/shape"
	"github.com/turnload/turnload/internal/workload"
	"github.com/turnload/turnload/internal/workload/describe"
	"github.com/turnload/turnload/metrics"
)

// A Setup is made by New, changed by Set, and completed by Resolve. Those never
// write to what a copy shares, so a Setup can be copied by assignment. Its JSON
// keys are those of run.json.
type Setup struct {
	Command Command `json:"command"`
	// Given lists the keys of the fields that were set. The others hold a default, or what follows from the rest.
	Given []string `json:"given"`

	Seed int64  `json:"seed" part:"workload" flag:"seed" match:"shards" compare:"no" help:"fixes the arrival times and the draws"`
	Salt string `json:"salt" part:"workload" flag:"salt" match:"shards" compare:"no" nonempty:"true" help:"fixes the tokens and the ids (default: new each run, so that no run warms the next)"`

	Trace    Trace `json:"trace" part:"workload"`
	Settings `json:"settings"`
	Targets  Targets `json:"targets" part:"targets"`
	// Shard is set if the run plays only a part of the schedule.
	Shard *Shard `json:"shard"`
	// UsersDay is the day of --users, once Edit has drawn it. TimeOfDayS is when a replay of it begins, from midnight UTC.
	UsersDay   *describe.UsersDay `json:"users_day,omitempty"`
	TimeOfDayS *float64           `json:"time_of_day_s,omitempty"`

	Search SearchOptions `json:"-" part:"search"`

	// A SteadyS of 0 means that the steady window lasts until the run ends.
	SteadyS float64 `json:"steady_s" part:"load" flag:"duration" unit:"s" range:"1ms..8760h" match:"workload" help:"length of the steady window, which the figures cover"`
	WarmupS float64 `json:"warmup_s" part:"load" flag:"warmup" unit:"s" range:"0s..8760h" match:"workload" help:"load before it (default: a fifth of --duration, at most 1m)"`
	DrainS  float64 `json:"drain_s" part:"load" flag:"drain" unit:"s" range:"0s..8760h" match:"shards" help:"time after it for live sessions to go on (default: as for --warmup)"`

	model *shape.Model
}

// Settings are the fields that run.json keeps under "settings".
type Settings struct {
	Load   `part:"load"`
	Server `part:"server"`
	Events `part:"events"`

	// Cluster is the simulator or the proxy that a run starts, or nil if it is given endpoints.
	Cluster       *cluster.Config `json:"cluster,omitempty" part:"cluster"`
	EngineProfile string          `json:"engine_profile,omitempty" part:"cluster" flag:"engine-profile" arg:"file" path:"true" nonempty:"true" help:"take each worker's settings from this file; other flags override it"`
	// Simulator spells a simulated Cluster as flags of 'turnload sim'. Public fills it in.
	Simulator []string `json:"simulator"`

	WorkerURLs  []string `json:"worker_urls,omitempty" part:"real workers" flag:"worker" arg:"URL" secret:"url" help:"put the proxy in front of the real worker at this URL, in place of the simulator; repeat the flag or list several"`
	PrefillURLs []string `json:"prefill_urls,omitempty" part:"real workers" flag:"prefill" arg:"URL" secret:"url" help:"the same for a prefill worker's URL"`
	DecodeURLs  []string `json:"decode_urls,omitempty" part:"real workers" flag:"decode" arg:"URL" secret:"url" help:"the same for a decode worker's URL"`

	// A virtual clock starts on 1 January 2000.
	Virtual  bool `json:"virtual,omitempty" part:"virtual" flag:"virtual" help:"run the simulator in virtual time, without sockets or sleeping"`
	StepLogs bool `json:"step_logs,omitempty" part:"virtual" flag:"step-logs" help:"with --virtual, also keep step logs, KV snapshots and the router's candidates"`

	ComparePolicies bool `json:"compare_policies,omitempty" part:"virtual" flag:"compare-policies" compare:"no" help:"with --virtual, play the same arrivals under every other policy too, and report how each did"`

	MaxErrorRate *Percent `json:"max_error_rate,omitempty" part:"targets" flag:"max-error-rate" arg:"percent" help:"stop once more than this share of the recent requests have failed"`

	Output   `part:"output"`
	Sharding `part:"shards"`
}

// Load says when sessions and their turns are sent.
type Load struct {
	// Rate is over all shards, and 0 for a replay. Stages, if any, fill the steady window in order, and Rate is their mean.
	Rate        float64          `json:"rate" only:"srr" flag:"rate" arg:"sessions" range:"1e-6..1e6" match:"workload" help:"sessions that start in a second"`
	Stages      []Stage          `json:"stages,omitempty" only:"srr" flag:"stage" arg:"RATE:DURATION" match:"workload" help:"a part of the steady window, in place of --rate and --duration; repeatable"`
	Dispatch    session.Dispatch `json:"dispatch" only:"replay" flag:"dispatch" choices:"think,timestamp" nonempty:"true" match:"workload" help:"think waits the recorded time after each turn; timestamp holds turns to their recorded times"`
	Concurrency int              `json:"concurrency" only:"replay" flag:"concurrency" arg:"N" range:"1..1000000" match:"workload" help:"keep N sessions going, whatever their recorded starts"`
	WarmStart   bool             `json:"warm_start" flag:"warm-start" match:"workload" help:"begin with the sessions that would already be under way, and prime their contexts; a replay needs --concurrency for it (default: if a cold start would carry under 90% of the load)"`

	FeedReplies    bool    `json:"feed_replies" part:"workload" flag:"no-feed-replies" negated:"true" match:"workload" help:"build prompts from the hash ids alone, without the server's real replies"`
	SkipOverlong   bool    `json:"skip_overlong" part:"workload" flag:"skip-overlong" help:"skip the turns that exceed the context limit, in place of compacting their sessions"`
	MaxRequestRate float64 `json:"max_request_rate" part:"workload" flag:"max-request-rate" range:"0.001..1e9" match:"workload" help:"safety cap on requests a second (default: no cap)"`
	Retries        int     `json:"retries,omitempty" part:"workload" flag:"retries" arg:"N" range:"0..100" match:"shards" help:"send a failed request again up to N times, as the agents' SDKs do"`

	Span `part:"span"`
}

// Span says which part of a trace is used, and how many times over.
type Span struct {
	People
	workload.Period
	OnlyModels []string `json:"only_models,omitempty" flag:"only-model" arg:"GLOB" list:"comma" match:"workload" help:"use only the requests whose recorded model matches, such as '*opus*'; repeatable"`
	Copies     int      `json:"copies,omitempty" only:"replay trace" flag:"copies" arg:"N" range:"1..10000000" match:"workload" help:"use N independent copies of the trace, at slightly shifted times"`
	// FromS and ToS, unless 0, are those bounds in seconds from the trace's start. They are known once it is loaded.
	FromS float64 `json:"from_s,omitempty"`
	ToS   float64 `json:"to_s,omitempty"`
}

// Server says where requests go and what they carry. replay.Target documents the fields.
// A run fills in those that it leaves open from the server's answers.
type Server struct {
	Endpoints     []string `json:"endpoints" flag:"endpoint" arg:"URL" secret:"url" nonempty:"true" found:"true" compare:"given" help:"URL of an LLM server or router; repeat the flag or list several (default: the built-in simulator)"`
	API           string   `json:"api" flag:"api" arg:"API" nonempty:"true" match:"shards" help:"completions sends token ids; chat, messages and responses send text (default: by the endpoint's route, else completions)"`
	Tools         int      `json:"tools,omitempty" flag:"tools" arg:"N" match:"workload" help:"define N tools, and send each turn's new input as the result of a call"`
	Dialect       string   `json:"server" flag:"server" arg:"dialect" nonempty:"true" found:"true" help:"the server's dialect: vllm, sglang, llamacpp, trtllm, dynamo or openai (default: from /v1/models, else vllm)"`
	Model         string   `json:"model" flag:"model" arg:"name" secret:"text" found:"true" match:"shards" help:"model name (default: from /v1/models)"`
	ModelMap      []string `json:"model_map,omitempty" only:"srr replay" flag:"model-map" arg:"RECORDED=SERVED,..." list:"comma" secret:"text" match:"shards" help:"send the requests of each recorded model, which may be a glob, to a model or adapter of the endpoint; the rest go to --model"`
	MaxContext    int      `json:"max_context" flag:"max-context" arg:"tokens" range:"2..1073741824" found:"true" match:"skipping" help:"context limit in tokens (default: from /v1/models)"`
	VocabSize     int      `json:"vocab_size" flag:"vocab-size" arg:"N" found:"true" match:"shards" help:"draw token ids below N (default 32000, or the server's if smaller)"`
	WaitS         float64  `json:"wait_s,omitempty" flag:"wait" unit:"s" range:"0s..8760h" help:"poll this long for a server that is starting"`
	TimeoutS      float64  `json:"timeout_s" flag:"timeout" unit:"s" range:"1ms..8760h" match:"shards" help:"time limit of one request"`
	APIKey        string   `json:"api_key,omitempty" flag:"api-key" arg:"key" secret:"key" compare:"no" help:"bearer key, or '' for none (default: $TURNLOAD_API_KEY, or $OPENAI_API_KEY for api.openai.com)"`
	Headers       []string `json:"headers,omitempty" flag:"header" arg:"Name:value" secret:"header" help:"extra header; repeatable"`
	ExtraBody     string   `json:"extra_body" flag:"extra-body" arg:"JSON" secret:"text" match:"shards" help:"JSON object of extra fields for every request"`
	SessionHeader string   `json:"session_header" flag:"session-header" arg:"header" help:"also send the session id as this header"`
	EchoHeader    string   `json:"echo_header" flag:"echo-header" arg:"header" help:"on later turns, send back this header of the router's answer"`
	WorkerHeader  string   `json:"worker_header" flag:"worker-header" arg:"header" help:"read the worker's name from this header (default X-Routed-Instance)"`
	Trust
	Scrape     []string `json:"scrape" flag:"scrape" arg:"[prefill=|decode=]URL" secret:"scrape" found:"true" compare:"given" help:"sample a worker's Prometheus metrics at this URL; repeat the flag or list several"`
	ScrapeAuth bool     `json:"scrape_auth,omitempty" flag:"scrape-auth" help:"send the key and --header to every --scrape, not only to those at a server's own host and port"`

	// HeaderNames lists the Headers without their values. Public fills it in.
	HeaderNames []string `json:"header_names"`

	keySource string
	tls       *tls.Config
}

// Output says what a run keeps and shows.
type Output struct {
	Out           string `json:"-" flag:"out" arg:"folder" nonempty:"true" repeat:"no" help:"folder for the results (default: a new one under runs/)"`
	GPUs          int    `json:"gpus,omitempty" flag:"gpus" arg:"N" range:"1..1000000000" help:"add figures for one GPU, of the N that the cluster has"`
	MetricsListen string `json:"-" flag:"metrics-listen" arg:"HOST:PORT" nonempty:"true" repeat:"no" help:"serve the run's live figures to Prometheus at this address"`
	HashIDs       bool   `json:"hash_ids" flag:"no-hash-ids" negated:"true" help:"leave the trace's hash ids out of the records"`
}

const defaultDuration = 5 * time.Minute

// New returns a command's set-up with nothing given.
func New(command Command) Setup {
	s := Setup{Command: command, Given: []string{}, Seed: 42, Targets: Targets{Attainment: 0.9}}
	s.Trace.Transform = workload.Transform{Speed: 1, ThinkScale: new(1.0), Shrink: 1}
	s.Load = Load{Dispatch: session.DispatchThink, FeedReplies: true, Span: Span{Copies: 1}}
	s.TimeoutS, s.HashIDs, s.Cluster = client.DefaultTimeout.Seconds(), true, new(cluster.DefaultConfig())
	switch command {
	case SRR:
		s.SteadyS = defaultDuration.Seconds()
	case Search:
		s.SteadyS, s.Search = defaultDuration.Seconds(), defaultSearchOptions()
	case Probe:
		s.TimeoutS = time.Minute.Seconds() // ample for requests so small
	case Sim:
		s.Cluster.Workers = 1
	}
	return s
}

// IsGiven reports whether any of some fields was set.
func (s *Setup) IsGiven(keys ...string) bool { return s.firstGiven(keys...) != "" }

func (s *Setup) firstGiven(keys ...string) string {
	for _, key := range keys {
		if slices.Contains(s.Given, fieldOf(key).Key) {
			return key
		}
	}
	return ""
}

// Give marks fields as set, for a caller that has assigned to them, so that the command line has them.
func (s *Setup) Give(keys ...string) {
	for _, key := range keys {
		if !s.IsGiven(key) {
			s.Given = append(slices.Clip(s.Given), key)
		}
	}
}

// Windows returns the lengths of the run's windows.
func (s *Setup) Windows() metrics.Windows {
	return metrics.Windows{Warmup: duration(s.WarmupS), Steady: duration(s.SteadyS), Drain: duration(s.DrainS)}
}

func duration(seconds float64) time.Duration {
	return time.Duration(math.Round(seconds * float64(time.Second)))
}

// Targets are what the user asks a run to meet.
type Targets struct {
	SLO          metrics.SLO `json:"slo"`
	TaskSlowdown float64     `json:"slo_task_slowdown,omitempty" flag:"slo-task-slowdown" arg:"X" range:"0.001..1e6" match:"shards" help:"a task, from a person's message to the last answer, must take at most X times its recorded time"`
	Attainment   float64     `json:"slo_target" flag:"slo-target" arg:"share" range:"0..1" match:"shards" help:"share of the steady window's requests that must meet the SLO, and of its tasks that must be within the slowdown"`
	Require      []string    `json:"require" flag:"require" arg:"condition" match:"shards" help:"condition on the steady summary or the analysis, such as 'ttft_stats_s.p90<2'; repeatable"`
	FailOn       []string    `json:"fail_on" flag:"fail-on" arg:"code" list:"comma" match:"shards" help:"code of a warning that must not appear; repeatable"`
}

// HasSLO reports whether any latency limit is set.
func (t Targets) HasSLO() bool { return t.SLO != (metrics.SLO{}) }

// JudgesTasks reports whether tasks have a limit.
func (t Targets) JudgesTasks() bool { return t.TaskSlowdown > 0 }

// Tally returns one that holds records to the targets.
func (t Targets) Tally() metrics.Tally {
	return metrics.Tally{SLO: t.SLO, TaskSlowdown: t.TaskSlowdown}
}

// taggedSLO holds the tags of metrics.SLO, which is public and should not show them.
type taggedSLO struct {
	TTFTS       float64 `flag:"slo-ttft" unit:"s" range:"1us..8760h" match:"shards" help:"a request must get its first token within this time"`
	PrefillRate float64 `flag:"slo-prefill-rate" arg:"tokens/s" range:"0.001..1e12" match:"shards" help:"add to that the prompt's length over this rate"`
	TPOTS       float64 `flag:"slo-tpot" unit:"s" range:"1us..8760h" match:"shards" help:"a request's mean time between tokens must be within this"`
	LatencyS    float64 `flag:"slo-latency" unit:"s" range:"1us..8760h" match:"shards" help:"a request must finish within this time"`
}

var _ = metrics.SLO(taggedSLO{}) // the two have the same fields
