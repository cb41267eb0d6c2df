package traffic

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"github.com/turnload/turnload/internal/wire"
)

const (
	// maxHandover is how long after a summary its agent goes on from it.
	maxHandover = 3 * time.Second
	// maxCompaction is how long a tool and the summary after it may take.
	maxCompaction = 10 * time.Minute
)

// rejoinCompacted is for requests without a session id, where no message links the two sides of a compaction.
// It joins a session that breaks off in mid-task to one that starts just after a summary, with the same tools and system prompt.
func rejoinCompacted(sessions []*session) []*session {
	// brokenOff holds the last calls of such sessions, by their preamble.
	brokenOff := map[*part][]*Call{}
	var helpers []*Call
	for _, s := range sessions {
		last := s.calls[len(s.calls)-1]
		if last.hashes == nil || last.strictSession() != 0 {
			continue
		}
		p := last.hashes.prompt
		switch hasUser, hasResult := p.sinceReply(); {
		case len(last.hashes.replyCalls) > 0:
			brokenOff[p.preamble] = append(brokenOff[p.preamble], last)
		case last.hashes.continues && hasUser && hasResult:
			preamble := last.Previous.hashes.prompt.preamble
			brokenOff[preamble] = append(brokenOff[preamble], last)
		case len(s.calls) == 1 && p.tools == nil:
			helpers = append(helpers, last)
		}
	}
	slices.SortStableFunc(helpers, byEnd)
	for _, calls := range brokenOff {
		slices.SortStableFunc(calls, byEnd)
	}
	for _, s := range sessions {
		if len(s.calls) == 0 {
			continue
		}
		c := s.calls[0]
		if c.hashes == nil || c.hashes.prompt.tools == nil || c.strictSession() != 0 || s.parent != nil {
			continue
		}
		for _, last := range slices.Backward(endedBefore(c, brokenOff[c.hashes.prompt.preamble], maxCompaction)) {
			if summary := c.summaryAfter(last, helpers); summary != nil {
				if summary != last {
					last.session.absorb(summary.session)
				}
				last.session.absorb(s)
				break
			}
		}
	}
	for _, s := range sessions {
		s.parent = s.parent.current()
	}
	return slices.DeleteFunc(sessions, func(s *session) bool { return s.absorbedBy != nil })
}

func byEnd(a, b *Call) int { return cmp.Compare(a.End(), b.End()) }

// endedBefore returns those of some calls, in the order of their ends, that ended at most so long before c began.
func endedBefore(c *Call, calls []*Call, within time.Duration) []*Call {
	until := func(at time.Duration) int {
		return sort.Search(len(calls), func(i int) bool { return calls[i].End() > at })
	}
	end := until(c.Start + endSlack)
	return calls[max(until(c.Start-within), end-maxCandidates):end]
}

// summaryAfter returns the request whose reply c may start from, if it goes on from last: that itself, or one of some helpers. It may be nil.
func (c *Call) summaryAfter(last *Call, helpers []*Call) *Call {
	size := c.hashes.prompt.messageBytes()
	calls := last.session.calls
	if calls[len(calls)-1] != last || last.Number > c.Number || last.session.isWithin(c.session) ||
		last.Model != c.Model || last.Person != c.Person || size >= last.hashes.prompt.messageBytes() {
		return nil
	}
	candidates := []*Call{last}
	if len(last.hashes.replyCalls) > 0 {
		candidates = helpers
	}
	for _, summary := range endedBefore(c, candidates, maxHandover) {
		between := summary == last || len(summary.session.calls) == 1 && last.Number < summary.Number && summary.Number < c.Number
		if between && summary.OutputBytes > wire.ChunkSize && size > summary.OutputBytes/2 {
			return summary
		}
	}
	return nil
}

// absorb appends a later session's calls.
func (s *session) absorb(later *session) {
	for _, c := range later.calls {
		c.session = s
	}
	s.calls, later.calls, later.absorbedBy = append(s.calls, later.calls...), nil, s
}

// current returns the session that now has the calls of s, which may be nil.
func (s *session) current() *session {
	for s != nil && s.absorbedBy != nil {
		s = s.absorbedBy
	}
	return s
}
