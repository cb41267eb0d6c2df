// Package aiperf writes a run's records in the form of AIPerf's, for the tools that read those.
package aiperf

import (
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/metrics"
)

// File is the name under which AIPerf looks for the records.
const File = "profile_export.jsonl"

// HoldsOwnRun reports whether a folder has the summary of a run that AIPerf made itself.
func HoldsOwnRun(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, "profile_export_aiperf.json"))
	return err == nil
}

type row struct {
	Metadata metadata `json:"metadata"`
	Metrics  figures  `json:"metrics"`
	Error    *failure `json:"error,omitempty"`
}

type metadata struct {
	Arrival       int     `json:"session_num"`
	RequestID     string  `json:"x_request_id"`
	Session       string  `json:"x_correlation_id"`
	SourceSession string  `json:"conversation_id"`
	TurnIndex     int     `json:"turn_index"`
	Parent        *string `json:"parent_correlation_id,omitempty"`
	Root          string  `json:"root_correlation_id"`
	Depth         int     `json:"agent_depth"`
	DueNS         int64   `json:"credit_issued_ns"`
	StartNS       int64   `json:"request_start_ns"`
	EndNS         int64   `json:"request_end_ns"`
	// Client and Processor name processes of AIPerf, not workers of a cluster.
	Client    string `json:"worker_id"`
	Processor string `json:"record_processor_id"`
	Phase     string `json:"benchmark_phase"`
	Cancelled bool   `json:"was_cancelled"`
}

type figures struct {
	TTFT    *figure `json:"time_to_first_token,omitempty"`
	Latency *figure `json:"request_latency,omitempty"`
	TPOT    *figure `json:"inter_token_latency,omitempty"`
	Input   *figure `json:"input_sequence_length,omitempty"`
	Output  *figure `json:"output_sequence_length,omitempty"`
	Cached  *figure `json:"usage_prompt_cache_read_tokens,omitempty"`
}

type figure struct {
	Value float64 `json:"value"`
	Unit  string  `json:"unit"`
}

type failure struct {
	Code    *int               `json:"code,omitempty"`
	Type    *metrics.ErrorKind `json:"type,omitempty"`
	Message string             `json:"message"`
}

// Write writes a row for each request of the run that was sent.
func Write(w io.Writer, run *folder.Run, simulated bool) error {
	// A subagent's records may come before its parent's, so the parents are learned first.
	parents := make(map[string]string)
	err := eachSent(run, func(record *metrics.Record) error {
		if record.ParentSessionID != nil {
			parents[record.SessionID] = *record.ParentSessionID
		}
		return nil
	})
	if err != nil {
		return err
	}
	client := "turnload"
	if simulated {
		client = "turnload-simulated" // the format has no other place to say so
	}
	return eachSent(run, func(record *metrics.Record) error {
		return files.WriteJSONLine(w, newRow(record, parents, client))
	})
}

func eachSent(run *folder.Run, visit func(*metrics.Record) error) error {
	for record, err := range run.Records(folder.RecordsFile) {
		if _, badLine := errors.AsType[*files.LineError](err); badLine {
			continue // the summary warns of it
		}
		if err == nil && record.DispatchUnix != nil && record.FinishUnix != nil {
			err = visit(&record)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func newRow(r *metrics.Record, parents map[string]string, client string) row {
	root, depth := rootOf(r.SessionID, parents)
	// AIPerf has no drain. What it calls warmup is all that its figures leave out.
	phase := "warmup"
	if r.Window == metrics.Steady {
		phase = "profiling"
	}
	out := row{Metadata: metadata{
		Arrival: r.ArrivalIndex, RequestID: r.RequestID, Session: r.SessionID, SourceSession: r.SourceSessionID,
		TurnIndex: max(r.TurnID-1, 0), Parent: r.ParentSessionID, Root: root, Depth: depth,
		DueNS: nanoseconds(r.DueUnix), StartNS: nanoseconds(*r.DispatchUnix), EndNS: nanoseconds(*r.FinishUnix),
		Client: client, Processor: client, Phase: phase, Cancelled: r.Status == metrics.StatusCancelled,
	}}
	switch r.Status {
	case metrics.StatusOK:
		// AIPerf knows no retries, so a success spans its turn, or its figures would be better than the run's.
		earlier := nanoseconds(r.SinceFirstAttemptS)
		out.Metadata.DueNS, out.Metadata.StartNS = out.Metadata.DueNS-earlier, out.Metadata.StartNS-earlier
		out.Metrics = figures{
			TTFT: milliseconds(r.TurnTTFTS()), Latency: milliseconds(r.TurnLatencyS()), TPOT: milliseconds(r.TPOTS),
			Input: tokens(new(r.InputTokens())), Output: tokens(new(r.OutputTokens())), Cached: tokens(r.CachedTokens),
		}
	case metrics.StatusError:
		out.Error = &failure{Code: r.HTTPStatus, Type: r.ErrorKind, Message: stats.Or(r.Error, "")}
	}
	return out
}

// maxDepth is far beyond any agent's, and ends the walk in a damaged file whose parents form a loop.
const maxDepth = 64

// rootOf returns the top of a session's tree, and how far above the session it is.
func rootOf(session string, parents map[string]string) (root string, depth int) {
	root = session
	for parents[root] != "" && depth < maxDepth {
		root = parents[root]
		depth++
	}
	return root, depth
}

// nanoseconds rounds to the record's microseconds first: a float64 of 19 digits would make up the last three.
func nanoseconds(unix float64) int64 { return int64(math.Round(unix*1e6)) * 1000 }

func milliseconds(seconds *float64) *figure {
	if seconds == nil {
		return nil
	}
	return &figure{math.Round(*seconds*1e9) / 1e6, "ms"}
}

func tokens(count *int) *figure {
	if count == nil {
		return nil
	}
	return &figure{float64(*count), "tokens"}
}
