package analysis

import (
	"cmp"
	"errors"
	"io/fs"
	"math"
	"slices"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/summary"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/metrics"
)

// None stands for a worker, a decode worker or an engine that is not known.
const None = -1

// A Request is what is kept of a record that was sent, small enough for a
// million of them. Times are seconds from the start of the run, and what is
// unknown is NaN.
type Request struct {
	ID string
	// Session indexes Run.Sessions, and Worker Run.WorkerIDs.
	Session, Worker int32
	Turn            int32

	Input, Output, Expected int32
	// Cached is by the run's cache source, and 0 without one.
	Cached int32

	Steady, OK, MetSLO bool
	Failed             bool // with an error, as opposed to cancelled
	// IsRetry reports that an attempt at the same turn came before it, and Retried that one followed.
	IsRetry, Retried bool
	Cause            Cause
	// hitReported says that Cached is known, and serverFailed that the error is one that a healthy server does not give.
	hitReported, serverFailed bool
	// hitReportedOrZero takes its place for a server that leaves out a count of 0.
	hitReportedOrZero bool
	// cutInTime reports a cancelled request that could still have met the SLO.
	cutInTime bool
	usageOnly bool
	// background reports a subagent's turn for which its task does not wait.
	background bool

	Dispatch, Finish    float64
	TTFT, TPOT, Latency float64
	// sinceFirstAttempt runs from its turn's start to its dispatch. The other times are its own.
	sinceFirstAttempt float64

	lag, delay    float32
	batch         float32 // the mean context, in tokens, that its worker decoded with it
	task          int32   // its number in its arrival, or 0
	shared        int32
	systemPrompt  int32
	sharedNode    int32 // in Run.prefixes
	decodeWorker  int32
	prefillCached int32
	inBreakdown   bool
	engine        engineTrace
}

// FirstToken returns when the first token came.
func (r *Request) FirstToken() float64 { return r.Dispatch + r.TTFT }

// turnStart returns when its turn's first attempt left.
func (r *Request) turnStart() float64 { return r.Dispatch - r.sinceFirstAttempt }

// Decoder returns the worker that made the reply.
func (r *Request) Decoder() int32 {
	if r.decodeWorker != None {
		return r.decodeWorker
	}
	return r.Worker
}

// Uncached returns the tokens that the server had to prefill.
func (r *Request) Uncached() int32 { return r.Input - r.Cached }

// A Session is one top-level session or subagent.
type Session struct {
	ID, Source string
	Arrival    int
	// Parent is the id of the session that launched a subagent.
	Parent string
}

// An ErrorGroup is the requests of any window, or of priming, that failed with one kind and HTTP status.
type ErrorGroup struct {
	Kind       metrics.ErrorKind
	HTTPStatus int
	Count      int
	First      string
}

// A Run is a run folder in memory.
type Run struct {
	*folder.Run
	Facts *summary.Facts
	// Requests are in the order of their dispatch.
	Requests  []*Request
	Sessions  []Session
	WorkerIDs []WorkerID
	Errors    []ErrorGroup
	// Gauges are the workers' pools and queues over time, once Analyze has run.
	Gauges []*Gauges

	primed    []*Request
	sessionOf map[string]int32
	workerOf  map[WorkerID]int32
	prefixes  *prefixTree
	// aliases are the ids that a server answered with in place of the one sent.
	aliases map[string]*Request
	// changes holds the requests of real traffic whose client changed their prefix.
	changes map[*Request]prefixChange
}

func newRun(dir *folder.Run) *Run {
	return &Run{
		Run: dir, prefixes: newPrefixTree(dir.Trace),
		sessionOf: make(map[string]int32), workerOf: make(map[WorkerID]int32), aliases: make(map[string]*Request), changes: make(map[*Request]prefixChange),
	}
}

// Read summarizes a run and loads its records, in one pass over them.
func Read(dir *folder.Run) (*Run, error) {
	run := newRun(dir)
	var err error
	run.Facts, err = summary.Read(dir, func(record *metrics.Record) { run.add(record, &run.Requests) })
	if err != nil {
		return nil, err
	}
	run.rebase(run.Requests...)
	slices.SortStableFunc(run.Requests, byDispatch)
	return run, nil
}

// add appends a record's request to a list and returns it, unless it was never sent.
func (run *Run) add(record *metrics.Record, list *[]*Request) (r *Request) {
	if record.Status != metrics.StatusSkipped && record.DispatchUnix != nil {
		r = run.request(record)
		*list = append(*list, r)
	}
	if record.Status == metrics.StatusError {
		run.addError(record)
	}
	return r
}

// addPriming is add for a request that filled the caches before the clock started.
func (run *Run) addPriming(record *metrics.Record) *Request {
	r := run.add(record, &run.primed)
	if r != nil {
		r.Steady = false
		run.rebase(r)
	}
	return r
}

func (run *Run) readPriming() *Log {
	log := &Log{}
	for record, err := range run.Records(folder.PrimingFile) {
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if log.count(err) {
			run.addPriming(&record)
		}
	}
	slices.SortStableFunc(run.primed, byDispatch)
	return log
}

func byDispatch(a, b *Request) int {
	return cmp.Or(cmp.Compare(a.Dispatch, b.Dispatch), cmp.Compare(a.Finish, b.Finish))
}

// Since turns Unix seconds into seconds from the start of the run.
func (run *Run) Since(unix float64) float64 { return unix - run.Facts.RunStartUnix }

func (run *Run) rebase(requests ...*Request) {
	for _, r := range requests {
		r.Dispatch, r.Finish = run.Since(r.Dispatch), run.Since(r.Finish)
	}
}

func (run *Run) request(record *metrics.Record) *Request {
	input := tokens(record.InputTokens())
	r := &Request{
		ID: record.RequestID, Session: run.session(record), Turn: int32(record.TurnID),
		Worker: None, decodeWorker: None,
		Input: input, Output: tokens(record.OutputTokens()),
		Expected:     min(input, tokens(stats.Or(record.ExpectedCachedTokens, 0))),
		Cached:       min(input, tokens(stats.Or(record.CachedTokens, 0))),
		shared:       min(input, tokens(record.SharedPrefixTokens)),
		systemPrompt: min(input, tokens(record.SystemPromptTokens)),
		hitReported:  record.CachedTokens != nil, hitReportedOrZero: record.CachedKnown(false), serverFailed: isServerFailure(record),
		Steady: record.Window == metrics.Steady, MetSLO: run.Targets.SLO.Met(record),
		OK: record.Status == metrics.StatusOK, Failed: record.Status == metrics.StatusError,
		Dispatch: *record.DispatchUnix, Finish: stats.Or(record.FinishUnix, *record.DispatchUnix),
		TTFT: stats.Or(record.TTFTS, math.NaN()), TPOT: stats.Or(record.TPOTS, math.NaN()), Latency: stats.Or(record.LatencyS, math.NaN()),
		lag:    float32(*record.DispatchUnix - record.DueUnix),
		engine: engineTrace{index: None},
	}
	r.cutInTime, r.usageOnly = summary.CutInTime(run.Targets.SLO, record), record.UsageOnly
	r.IsRetry, r.Retried, r.sinceFirstAttempt = record.IsRetry(), record.Retried, record.SinceFirstAttemptS
	if step := record.Task; step != nil {
		r.task, r.background = tokens(step.Number), step.Background
	}
	if record.PrefixChange != "" {
		run.changes[r] = prefixChange{record.PrefixChange, min(input, tokens(record.ResentTokens))}
	}
	r.sharedNode = run.prefixes.add(record.TraceHashIDs, r.shared, r.systemPrompt)
	if alias := record.ProxyRequestID; alias != "" && alias != r.ID {
		run.aliases[alias] = r
	}
	if record.ResponseID != "" {
		run.aliases[trimRoute(record.ResponseID)] = r
	}
	server := stats.Or(record.RoutedInstance, "")
	if server == "" && len(run.Endpoints) > 1 {
		server = record.EndpointURL
	}
	if server != "" {
		r.Worker = run.worker(server, rank(record.RoutedRank))
	}
	// Dynamo names a decode worker also where one worker does both.
	if decoder := stats.Or(record.DecodeInstance, server); decoder != server {
		r.decodeWorker = run.worker(decoder, rank(record.DecodeRank))
	}
	return r
}

func (run *Run) session(record *metrics.Record) int32 {
	index, ok := run.sessionOf[record.SessionID]
	if !ok {
		index = int32(len(run.Sessions))
		run.sessionOf[record.SessionID] = index
		run.Sessions = append(run.Sessions, Session{record.SessionID, record.SourceSessionID, record.ArrivalIndex, stats.Or(record.ParentSessionID, "")})
	}
	return index
}

func (run *Run) addError(record *metrics.Record) {
	const maxGroups = 100
	kind, status := stats.Or(record.ErrorKind, "unknown"), stats.Or(record.HTTPStatus, 0)
	if i := slices.IndexFunc(run.Errors, func(g ErrorGroup) bool { return g.Kind == kind && g.HTTPStatus == status }); i >= 0 {
		run.Errors[i].Count++
	} else if len(run.Errors) < maxGroups {
		run.Errors = append(run.Errors, ErrorGroup{kind, status, 1, stats.Or(record.Error, "")})
	}
}

// maxTokens bounds a count, so that the sum of two still fits an int32.
const maxTokens = 1 << 29

func tokens(n int) int32 { return int32(min(max(n, 0), maxTokens)) }
