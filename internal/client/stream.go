package client

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/sse"
	"github.com/turnload/turnload/internal/wire/transport"
)

// A stream is the state of one request while its answer arrives. It leaves the CPU's cache between
// tokens, so the fields that a token touches come first, and together.
type stream struct {
	client *Client

	sawEvent, sawID, done, broken bool
	// onPace reports that the last gap between token events was at most 1.5 times the mean of the earlier ones.
	onPace bool
	// These report that the reply has had reasoning, a tool call, and anything but reasoning.
	reasoned, called, answered bool
	// firstBurst is what came together with the first token.
	received, firstBurst delivery
	serverError          string
	// preamble holds what came before the first event, which is the whole
	// answer if that is no stream at all.
	preamble []byte
	splitter sse.Splitter
	request  Request
	result   Result

	reply        wire.ReplyBuilder
	lastMergedAt time.Time // of the last read that was counted as merged
	finishedAt   time.Time
	// readDelay returns how long the piece in hand lay unread.
	readDelay func() time.Duration
}

// dispatch starts the request's clock.
func (s *stream) dispatch() {
	s.result.Dispatch = time.Now()
	if s.request.OnDispatch != nil {
		s.request.OnDispatch(s.result.Dispatch)
	}
}

// errStop ends the reading of a stream after its closing event or an error event.
var errStop = errors.New("the stream is over")

// read consumes the stream, and returns the error that cut it short, if any.
// It allocates nothing for a token event.
func (s *stream) read(resp *transport.Response) error {
	s.readDelay = resp.Waited
	err := resp.Stream(&s.client.poller, s)
	if errors.Is(err, errStop) {
		return nil
	}
	// An event without its closing blank line counts if it is whole.
	if !s.broken {
		if last := s.splitter.Flush(); len(last) > 0 && errors.Is(s.handleEvent(last, resp.ReadAt()), errStop) {
			return nil
		}
	}
	return err
}

// Consume implements transport.Consumer.
func (s *stream) Consume(piece []byte, at time.Time) error {
	for rest := piece; len(rest) > 0; {
		data, after, err := s.splitter.Next(rest)
		rest = after
		if err == nil && len(data) > 0 {
			events := s.result.Events
			err = s.handleEvent(data, at)
			if s.result.Events > events {
				s.checkMerged(at, len(rest) > 0)
			}
		}
		if err != nil {
			s.broken = true
			return err
		}
	}
	if !s.sawEvent {
		s.preamble = append(s.preamble, piece[:min(len(piece), 8*maxServerText-len(s.preamble))]...)
	}
	return nil
}

// Urgent implements transport.Consumer. The kernel keeps only the timestamp of the latest unread piece, so a late
// read of the first token would inflate TTFT. One of the last would inflate TPOT, and delay the next turn.
func (s *stream) Urgent() bool {
	events, tokens := s.received.events, s.received.tokens()
	return events == 0 || s.result.FinishReason != "" || s.request.MaxTokens-tokens <= (tokens+events-1)/events
}

// handleEvent folds in an event that was read at the given time.
func (s *stream) handleEvent(data []byte, at time.Time) error {
	e, r := s.client.events.Get().(*wire.Event), &s.result
	defer s.client.events.Put(e)
	kind := s.splitter.Kind()
	if kind == sse.Failure {
		s.serverError = cmp.Or(wire.ErrorMessage(data), blankError)
		return errStop
	}
	decode := s.client.decoder.Decode
	if r.Events == 0 {
		decode = s.client.decoder.Parse // which also reads the reply's id and its workers
	}
	if err := decode(s.client.api, data, e); err != nil {
		if kind == sse.Other && data[0] != '{' {
			return nil // a ping may carry anything
		}
		return fmt.Errorf("%w: %s", err, data)
	}
	s.sawEvent, s.preamble = true, nil
	s.readIDs(e)
	r.Usage.Update(e.Usage)
	// A parser that holds text back may still count the tokens as they come.
	if e.Token || (e.RunningUsage && r.FinishReason == "" && e.Usage.Completion > s.received.tokens()) {
		s.handleTokens(e, at)
	}
	if e.FinishReason != "" {
		r.FinishReason, s.finishedAt = e.FinishReason, at
	}
	s.done, s.serverError = e.Done, e.Error
	if s.done || s.serverError != "" {
		return errStop
	}
	return nil
}

func (s *stream) handleTokens(e *wire.Event, at time.Time) {
	r, req := &s.result, &s.request
	s.timeTokens(e, at)
	if r.Events == 1 && req.OnFirstToken != nil {
		req.OnFirstToken()
	}
	s.called = s.called || len(e.Calls) > 0

	// A reply far longer than asked for fails the request anyway, so the excess is not kept.
	const maxTokenBytes = 256
	switch {
	case !req.KeepReply:
	case s.client.api.TakesMessages():
		if s.received.bytes <= maxTokenBytes*req.MaxTokens {
			s.reply.Add(e)
		}
	case len(e.IDs) > 0 && r.IDCount <= req.MaxTokens:
		if r.IDs == nil {
			r.IDs = make([]uint32, 0, min(req.MaxTokens, 16<<10))
		}
		r.IDs = append(r.IDs, e.IDs...)
	}
}
