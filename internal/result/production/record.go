package production

import (
	"fmt"
	"iter"
	"net/http"
	"path/filepath"
	"strconv"
	"time"

	"github.com/turnload/turnload/internal/ingest/rows"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/workload"
	"github.com/turnload/turnload/metrics"
)

// Records yields a record for each request, in the order of their starts. Its id is the file and the line that tell of it.
func (t *Traffic) Records() iter.Seq[metrics.Record] {
	return func(yield func(metrics.Record) bool) {
		uses := make(map[string]int, len(t.requests))
		for _, r := range t.requests {
			id := filepath.Base(*r.at.File) + ":" + strconv.Itoa(r.at.Line)
			if uses[id]++; uses[id] > 1 {
				id += "#" + strconv.Itoa(uses[id])
			}
			if !yield(t.record(r, id)) {
				return
			}
		}
	}
}

func (t *Traffic) record(r *request, id string) metrics.Record {
	// Every log numbers its sessions from 1, and a comparison pairs those of one source.
	source := fmt.Sprintf("%.8s:%s", t.Trace.Digest, r.session)
	record := metrics.Record{
		RequestID: id, ProxyRequestID: id, SessionID: r.session, SourceSessionID: source, ArrivalIndex: r.arrival, TurnID: r.turn,
		Class: metrics.Class(r.class.String()), RecordedModel: t.Trace.ModelName(r.model), Task: r.task,
		Window: metrics.Steady, TraceTimestampS: seconds(r.start - t.start),
		DueUnix: seconds(r.start), DispatchUnix: new(seconds(r.start)), FinishUnix: new(seconds(r.end)),
	}
	if r.parent != "" {
		record.ParentSessionID = &r.parent
	}
	if f := r.failure; f != nil {
		record.LatencyS = known(f.Service)
		addEnding(&record, f.Ending, false)
		return record
	}
	addEnding(&record, r.answer.Ending, true)
	addTokens(&record, r.row, r.answer)
	addTimes(&record, r.row, r.answer)
	return record
}

// addEnding sets the status. answered reports that some of the reply came.
func addEnding(record *metrics.Record, e rows.Ending, answered bool) {
	if e.HTTPStatus > 0 {
		record.HTTPStatus = &e.HTTPStatus
	}
	end := func(status metrics.Status, kind metrics.ErrorKind, message string) {
		record.Status, record.ErrorKind, record.Error = status, &kind, &message
	}
	switch {
	case e.HTTPStatus >= http.StatusMultipleChoices:
		end(metrics.StatusError, metrics.KindHTTP, fmt.Sprintf("status %d", e.HTTPStatus))
	case e.Outcome == schema.Abandoned:
		end(metrics.StatusCancelled, metrics.KindAbandoned, "the client left")
	case e.Outcome == schema.Cut:
		end(metrics.StatusError, metrics.KindTruncated, "the server broke off its answer")
	case e.Outcome == schema.Failed:
		end(metrics.StatusError, metrics.KindStreamError, "the answer was an error")
	case answered:
		record.Status = metrics.StatusOK
	case e.Outcome == schema.Finished:
		end(metrics.StatusError, metrics.KindProtocol, "the answer had neither tokens nor usage")
	default:
		record.Status, record.Error = metrics.StatusError, new("the log says that it failed")
	}
}

func addTokens(record *metrics.Record, row *rows.Row, a *rows.Answer) {
	record.ChatID = metrics.ID(strconv.Itoa(row.Number))
	record.InputLength, record.OutputLength, record.RequestedOutputTokens = row.Input, row.Output, row.Output
	if a.InputCounted {
		record.EffectiveInputLength = &row.Input
	}
	if a.OutputCounted {
		record.ActualOutputTokens = &row.Output
	}
	if a.Cached >= 0 {
		record.CachedTokens = new(min(a.Cached, row.Input))
	}
	record.ExpectedCachedTokens, record.PrefixChange, record.ResentTokens, record.UsageOnly = &a.Ideal, a.Change, a.Resent, a.UsageOnly
}

// fastestToken is below any engine's time between tokens.
const fastestToken = 100 * time.Microsecond

func addTimes(record *metrics.Record, row *rows.Row, a *rows.Answer) {
	record.LatencyS = known(row.Service)
	if a.TTFT == workload.Unknown || a.TTFT > row.Service {
		return
	}
	record.TTFTS, record.FirstTokenUnix = known(a.TTFT), new(seconds(row.Start+a.TTFT))
	// With more tokens than bytes, some were reasoning that was never sent.
	if !a.OutputCounted || row.Output < 2 || a.OutputBytes > 0 && a.OutputBytes < row.Output {
		return
	}
	if tpot := (row.Service - a.TTFT) / time.Duration(row.Output-1); tpot >= fastestToken {
		record.TPOTS = new(tpot.Seconds())
	} else {
		record.EarlyTokens = row.Output - 1
	}
}

// seconds has whole microseconds, as every time of a record does.
func seconds(d time.Duration) float64 { return float64(d.Round(time.Microsecond).Microseconds()) / 1e6 }

func known(d time.Duration) *float64 {
	if d == workload.Unknown {
		return nil
	}
	return new(seconds(d))
}
