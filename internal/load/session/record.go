package session

import (
	"fmt"
	"math"
	"time"

	"github.com/turnload/turnload/metrics"
)

func (a *attempt) record() metrics.Record {
	s, r := a.session, a.session.run
	turn := &s.Turns[a.index]
	record := metrics.Record{
		RequestID:             a.requestID(),
		SessionID:             s.id,
		ArrivalIndex:          s.arrival.N,
		TurnID:                turn.ID,
		ChatID:                metrics.ID(turn.ChatID),
		SourceSessionID:       s.ID,
		TraceTimestampS:       turn.Start.Round(time.Microsecond).Seconds(),
		Class:                 metrics.Class(turn.Class.String()),
		RecordedModel:         s.Trace.ModelName(turn.Model),
		Compaction:            turn.Summarizes,
		Task:                  a.taskStep(),
		Window:                r.Windows.At(a.due),
		EndpointURL:           r.server.Endpoints[s.endpoint()],
		DueUnix:               r.clock.unix(a.due),
		InputLength:           s.Trace.Input(turn),
		OutputLength:          s.Trace.UncappedOutput(turn),
		RequestedOutputTokens: a.maxTokens,
		SharedPrefixTokens:    s.Trace.SharedTokens(turn),
		SystemPromptTokens:    s.Trace.SystemPromptTokens(turn),
	}
	record.ProxyRequestID = record.RequestID
	if turn.Type != "" {
		record.RequestType = new(turn.Type)
	}
	if s.parent != nil {
		record.ParentSessionID = &s.parent.id
	}
	if !r.NoHashIDs {
		record.TraceHashIDs = []byte("null")
		if turn.Prefix != nil {
			record.TraceHashIDs = s.Trace.IDFormat.AppendJSON(nil, turn.Prefix)
		}
	}

	if a.result == nil {
		record.Status, record.ErrorKind = metrics.StatusSkipped, new(metrics.KindContextLimit)
		record.Error = new(fmt.Sprintf("%d input and %d output tokens exceed the context limit of %d",
			record.InputLength, a.maxTokens, s.Trace.LimitOf(turn, r.server.MaxContext)))
		return record
	}
	a.addOutcome(&record)
	a.addTimes(&record)
	return record
}

func (a *attempt) taskStep() *metrics.TaskStep {
	s, turn := a.session, &a.session.Turns[a.index]
	if turn.Task == 0 || a.priming {
		return nil
	}
	step := &metrics.TaskStep{Number: int(turn.Task), First: turn.StartsTask, Last: turn.EndsTask, Background: turn.Background}
	if !turn.Background {
		step.PlayedS, step.RecordedS = *seconds(a.inTask), *seconds(turn.InTask)
	}
	if turn.StartsTask {
		step.WholeS = *seconds(max(0, s.RecordedTaskTime(a.index)))
	}
	return step
}

func (a *attempt) addOutcome(record *metrics.Record) {
	result := a.result
	result.FillRecord(record)
	if a.session.run.Retries > 0 {
		record.Attempt, record.Retried = a.retries+1, a.retried
	}
	record.ReplyFed, record.ReplyMissing = a.prompt.ReplyFed, a.prompt.ReplyMissing
	record.ToolTokens = a.prompt.ToolTokens
	record.SystemPromptTokens = max(record.SystemPromptTokens, record.ToolTokens)
	record.SharedPrefixTokens = max(record.SharedPrefixTokens, record.ToolTokens)

	expected := a.expectedCached
	if a.session.run.server.Chat != nil && result.Usage.Prompt > 0 {
		// Chat prompts are only about as long as the trace says.
		scaled := func(tokens int) int {
			return int(math.Round(float64(tokens) * float64(result.Usage.Prompt) / float64(record.InputLength)))
		}
		expected, record.SharedPrefixTokens = scaled(expected), scaled(record.SharedPrefixTokens)
		record.SystemPromptTokens = scaled(record.SystemPromptTokens)
	}
	record.ExpectedCachedTokens = &expected
}

func (a *attempt) addTimes(record *metrics.Record) {
	result, clock := a.result, &a.session.run.clock
	dispatch, finish := clock.at(result.Dispatch), clock.at(result.Finish)
	record.Window, record.SinceFirstAttemptS = a.session.run.Windows.At(a.turnStart), *seconds(dispatch - a.turnStart)
	record.DispatchUnix, record.FinishUnix = new(clock.unix(dispatch)), new(clock.unix(finish))
	record.LatencyS = seconds(finish - dispatch)
	if result.Events == 0 {
		return
	}
	first, last := clock.at(result.FirstToken), clock.at(result.LastToken)
	record.FirstTokenUnix, record.TTFTS = new(clock.unix(first)), seconds(first-dispatch)
	if result.Events > 1 {
		record.MaxGapS = seconds(result.MaxGap.Round(time.Microsecond))
	}
	if !result.FirstAnswer.IsZero() {
		record.FirstAnswerS = seconds(clock.at(result.FirstAnswer) - dispatch)
	} else if !result.OnlyReasoning {
		record.FirstAnswerS = seconds(first - dispatch)
	}
	if tokens := result.TimedTokens(a.maxTokens); tokens > 0 {
		record.TPOTS = seconds((last - first) / time.Duration(tokens))
	}
}

// seconds divides once, so that the number prints without stray digits.
func seconds(d time.Duration) *float64 { return new(float64(d) / float64(time.Second)) }
