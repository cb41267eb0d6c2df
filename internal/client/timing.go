package client

import (
	"time"

	"github.com/turnload/turnload/internal/wire"
)

// FastestStep is shorter than any engine's step, and far longer than the gap
// between events that leave a buffer together.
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
	inFirstBurst := s.received == s.firstBurst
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
	s.received = delivery{r.Events, r.IDCount, s.received.bytes + e.Size(), s.received.counted}
	if e.RunningUsage {
		s.received.counted = e.Usage.Completion
	}
	if inFirstBurst {
		s.firstBurst = s.received
	}

	isAnswer := len(e.Text)+len(e.Calls) > 0
	if r.OnlyReasoning && isAnswer {
		r.FirstAnswer = at
	}
	s.answered = s.answered || isAnswer
	s.reasoned = s.reasoned || len(e.Reasoning) > 0
	r.OnlyReasoning = s.reasoned && !s.answered
}

// checkMerged counts a token event that may have the timestamp of whatever followed it. The kernel
// keeps one timestamp for all unread bytes, and a ping, the usage or even the connection's end
// moves it. Most replies end right after their last token, so the event counts only if it was read
// late and also came later than the pace so far.
func (s *stream) checkMerged(at time.Time, followed bool) {
	const timelyRead = 2 * time.Millisecond // a shorter wait is usual in a busy poller
	isLast := s.result.FinishReason != "" || s.received.tokens() >= s.request.MaxTokens
	if (followed || isLast) && !s.onPace && s.readDelay() > timelyRead {
		s.countMerged(at)
	}
}

func (s *stream) countMerged(at time.Time) {
	if !at.Equal(s.lastMergedAt) {
		s.result.MergedReads++
		s.lastMergedAt = at
	}
}

// resolveTiming works out which tokens lie between the first and the last token
// event. One event for each token is the rule, but gateways buffer, parsers
// hold text back, and some tokens are never sent.
func (s *stream) resolveTiming() {
	r := &s.result
	if r.Events == 0 {
		return
	}
	tokens := r.TimedTokens(s.request.MaxTokens) + 1
	if !s.reasoned {
		r.HiddenTokens = max(0, min(r.Usage.Reasoning, tokens-s.received.tokens()))
	}
	visible, first := tokens-r.HiddenTokens, s.firstBurst.tokens()
	if uncounted := visible - s.received.tokens(); uncounted > 0 && s.endsInSilence(visible) {
		r.LastToken = s.finishedAt
	} else if uncounted > 0 && s.received.bytes > 0 {
		// The events hold several tokens each, and only their text tells how many.
		byText := (visible*s.firstBurst.bytes + s.received.bytes/2) / s.received.bytes
		first = min(max(first, byText), first+uncounted)
	}
	wait, span := r.FirstToken.Sub(r.Dispatch), r.LastToken.Sub(r.FirstToken)
	if span < time.Duration(visible)*FastestStep && span <= wait/10 {
		first = visible // the whole reply came out of a buffer
	}
	r.EarlyTokens = max(0, r.HiddenTokens+min(first, visible)-1)
}

// endsInSilence reports whether a reply's last tokens had no text, as is common past an ignored end of sequence.
// Such a reply has too little text for its tokens, and finishes well after its last token event.
func (s *stream) endsInSilence(tokens int) bool {
	const fewBytesPerToken, noticeableWait = 3, 25 * time.Millisecond
	r, usualGap := &s.result, noticeableWait
	if later := r.Events - s.firstBurst.events; later > 0 {
		usualGap = r.LastToken.Sub(r.FirstToken) / time.Duration(later)
	}
	return s.received.bytes < fewBytesPerToken*tokens && s.finishedAt.After(r.LastToken.Add(2*usualGap))
}
