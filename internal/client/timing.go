package client

import (
	"time"

	"github.com/turnload/turnload/internal/wire"
)

// FastestStep is less than any engine takes for a step, and far more than a buffer takes to empty an event.
const FastestStep = 250 * time.Microsecond

// A delivery is how much of a reply had come by some moment.
type delivery struct {
	events, ids, bytes int
	// counted is the server's own running count, if it sends one.
	counted int
}

// tokens returns the fewest tokens that the delivery can hold.
func (d delivery) tokens() int { return max(d.events, d.ids, d.counted) }

// timeTokens notes that the event, which carries tokens, was read at the given time.
func (s *stream) timeTokens(e *wire.Event, at time.Time) {
	r := &s.result
	inFirstBurst := s.all == s.firstBurst
	if r.Events == 0 {
		r.FirstToken = at
	} else {
		gap := at.Sub(r.LastToken)
		r.MaxGap = max(r.MaxGap, gap)
		r.Gaps.Add(gap)
		if gap == 0 {
			s.countMerged(at)
		}
		s.onPace = r.Events > 1 && 2*gap*time.Duration(r.Events-1) <= 3*r.LastToken.Sub(r.FirstToken)
		// A sped-up simulator steps faster than an engine, but then answers sooner too.
		inFirstBurst = inFirstBurst && gap <= min(FastestStep, r.FirstToken.Sub(r.Dispatch)/20)
	}
	r.LastToken = at
	r.Events++
	r.IDCount += len(e.IDs)
	s.all = delivery{r.Events, r.IDCount, s.all.bytes + e.Size(), s.all.counted}
	if e.RunningUsage {
		s.all.counted = e.Usage.Completion
	}
	if inFirstBurst {
		s.firstBurst = s.all
	}

	isAnswer := len(e.Text)+len(e.Calls) > 0
	if r.OnlyReasoning && isAnswer {
		r.FirstAnswer = at
	}
	s.answered = s.answered || isAnswer
	s.reasoned = s.reasoned || len(e.Reasoning) > 0
	r.OnlyReasoning = s.reasoned && !s.answered
}

// checkStamp counts a token event whose time may be that of whatever came after it. The
// kernel keeps one time for all that lies unread, which a ping, the usage or even the
// connection's end moves. Most replies end right after their last token, so this
// counts only if the read was late and the token seems so too.
func (s *stream) checkStamp(at time.Time, followed bool) {
	const promptRead = 2 * time.Millisecond // a busy poller looks once a millisecond
	isLast := s.result.FinishReason != "" || s.all.tokens() >= s.request.MaxTokens
	if (followed || isLast) && !s.onPace && s.waited() > promptRead {
		s.countMerged(at)
	}
}

func (s *stream) countMerged(at time.Time) {
	if !at.Equal(s.mergedAt) {
		s.result.MergedReads++
		s.mergedAt = at
	}
}

// settleTiming works out which tokens lie between the first and the last token
// event. One event for each token is the rule, but gateways buffer, parsers
// hold text back, and some tokens are never sent.
func (s *stream) settleTiming() {
	r := &s.result
	if r.Events == 0 {
		return
	}
	tokens := r.TimedTokens(s.request.MaxTokens) + 1
	if !s.reasoned {
		r.HiddenTokens = max(0, min(r.Usage.Reasoning, tokens-s.all.tokens()))
	}
	visible, first := tokens-r.HiddenTokens, s.firstBurst.tokens()
	if untold := visible - s.all.tokens(); untold > 0 && s.endsInSilence(visible) {
		r.LastToken = s.finishedAt
	} else if untold > 0 && s.all.bytes > 0 {
		// The events hold several tokens each, and only their text tells how many.
		byText := (visible*s.firstBurst.bytes + s.all.bytes/2) / s.all.bytes
		first = min(max(first, byText), first+untold)
	}
	wait, span := r.FirstToken.Sub(r.Dispatch), r.LastToken.Sub(r.FirstToken)
	if span < time.Duration(visible)*FastestStep && span <= wait/10 {
		first = visible // the whole reply came out of a buffer
	}
	r.EarlyTokens = max(0, r.HiddenTokens+min(first, visible)-1)
}

// endsInSilence reports a reply whose last tokens had no text, as those after an
// ignored end of sequence often have: it has too little text, and finished late.
func (s *stream) endsInSilence(tokens int) bool {
	const fewBytesPerToken, noticeableWait = 3, 25 * time.Millisecond
	r, usualGap := &s.result, noticeableWait
	if later := r.Events - s.firstBurst.events; later > 0 {
		usualGap = r.LastToken.Sub(r.FirstToken) / time.Duration(later)
	}
	return s.all.bytes < fewBytesPerToken*tokens && s.finishedAt.After(r.LastToken.Add(2*usualGap))
}
