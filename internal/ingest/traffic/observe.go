package traffic

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"github.com/turnload/turnload/internal/ingest/recording"
	"github.com/turnload/turnload/internal/ingest/rows"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/workload"
)

// A failure has what tells the session of a request that got no token.
type failure struct {
	*rows.Failure
	session    Name
	prompt     *part
	ofSubagent bool
}

// Failed notes a request that got no token in the builder's Observations. The session may be 0, and the row nil.
func (l *Log) Failed(f rows.Failure, session Name, row *recording.Row) {
	failed := failure{Failure: &f, session: session}
	if row != nil {
		failed.prompt, failed.ofSubagent = l.addParts(row), row.ParentSession != 0
	}
	l.failures = append(l.failures, failed)
}

// observeUsage keeps what the server reported, before estimates fill the gaps.
func (l *Log) observeUsage() {
	if l.builder.Observations == nil {
		return
	}
	for _, c := range l.calls {
		a := l.builder.AnswerTo(c.Row)
		a.Cached, a.OutputBytes, a.UsageOnly = c.Cached, c.OutputBytes, c.hashes == nil
		a.InputCounted, a.OutputCounted = c.Input != wire.Unreported, c.Output != wire.Unreported && !c.PartialOutput
	}
}

// observePrefixes completes the Observations, once the calls have their sessions and prefixes.
func (l *Log) observePrefixes(r *renderer) {
	if l.builder.Observations == nil {
		return
	}
	l.findChanges(r)
	l.findIdealHits()
	l.placeFailures()
}

// findIdealHits plays the calls on a cache that never evicts. A prompt is in it from
// its first token on or, where the log has no time for that, from its reply's end.
func (l *Log) findIdealHits() {
	cachedAt := func(c *Call) time.Duration {
		if ttft := l.builder.AnswerTo(c.Row).TTFT; ttft != workload.Unknown {
			return c.Start + ttft
		}
		return c.End()
	}
	waiting := slices.SortedStableFunc(slices.Values(l.calls), func(a, b *Call) int { return cmp.Compare(cachedAt(a), cachedAt(b)) })
	held, promptEnds := workload.PrefixSet{}, map[*workload.Node]bool{}
	enter := func(c *Call) {
		held.Add(c.Prefix)
		promptEnds[c.Prefix] = true
	}
	size := l.builder.Trace.BlockSize
	for _, c := range l.calls {
		for ; len(waiting) > 0 && cachedAt(waiting[0]) <= c.Start && waiting[0].Number < c.Number; waiting = waiting[1:] {
			enter(waiting[0])
		}
		a, possible := l.builder.AnswerTo(c.Row), 0
		if last := c.Previous; last != nil && last.Number < c.Number {
			enter(last) // it has been answered, whatever the clocks say
			if a.Change == "" {
				possible = last.Input + last.Output
			}
		}
		hit := c.Prefix
		for hit != nil && !held[hit] {
			hit = hit.Parent
		}
		counted := hit
		for counted != nil && !promptEnds[counted] {
			counted = counted.Parent
		}
		a.Ideal = hit.Len() * size
		if cached := min(a.Cached, c.Input); cached >= 0 {
			// Only the ends of prompts are the server's counts. What lies between them is estimated from bytes.
			doubt := (hit.Len() - counted.Len()) * size / estimateDivisor
			if a.UsageOnly && cached > a.Ideal || !a.UsageOnly && a.Ideal-doubt <= cached && cached <= max(a.Ideal+doubt+size, possible) {
				a.Ideal = cached
			}
		}
	}
}

// estimateDivisor sets how far off a count of tokens from bytes may be: by a quarter.
const estimateDivisor = 4

// mergeFailures sorts them, and drops those that a log repeats, as it does on each span around a request.
func (l *Log) mergeFailures() {
	slices.SortStableFunc(l.failures, func(a, b failure) int {
		return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(b.Service, a.Service))
	})
	latest := map[Name]failure{}
	l.failures = slices.DeleteFunc(l.failures, func(f failure) bool {
		last, seen := latest[f.session]
		// Only a recording has outcomes, and it knows its own repeats.
		if seen && f.Outcome == "" && f.Model == last.Model {
			within := f.session != 0 && f.Start+f.Service <= last.Start+last.Service
			if within || f.Start == last.Start && f.Service == last.Service {
				return true
			}
		}
		latest[f.session] = f
		return false
	})
	for _, f := range l.failures {
		l.builder.Observations.Failures = append(l.builder.Observations.Failures, f.Failure)
	}
}

// placeFailures finds for each failure the next call with its prompt, or else the one that it continues, or the nearest of its session.
func (l *Log) placeFailures() {
	byPrompt, bySession := map[*part][]*Call{}, map[Name][]*Call{}
	amongAgents := false
	for _, c := range l.calls {
		if c.hashes != nil {
			byPrompt[c.hashes.prompt] = append(byPrompt[c.hashes.prompt], c)
			amongAgents = amongAgents || c.hashes.prompt.tools != nil
		}
		if c.Session != 0 {
			bySession[c.Session] = append(bySession[c.Session], c)
		}
	}
	type attempt struct {
		session Name
		prompt  *part
	}
	l.mergeFailures()
	failsAgain := map[attempt]bool{}
	for _, f := range slices.Backward(l.failures) {
		next := func(calls []*Call) int {
			return sort.Search(len(calls), func(i int) bool { return calls[i].Start >= f.Start })
		}
		same, own := byPrompt[f.prompt], bySession[f.session]
		if i := next(same); i < len(same) && same[i].Session == f.session {
			f.Near = same[i].Row
			continue
		}
		if len(own) > 0 {
			f.Near = own[max(0, next(own)-1)].Row
		}
		// A first message without tools is then a side call's, and fails no task.
		if f.prompt == nil || amongAgents && f.prompt.tools == nil && f.prompt.reply == nil {
			continue
		}
		before := byPrompt[f.prompt.lastReply().before]
		if i := next(before) - 1; i >= 0 && before[i].Session == f.session {
			f.Near = before[i].Row
		}
		hasUser, hasResult := f.prompt.sinceReply()
		f.Final = !failsAgain[attempt{f.session, f.prompt}]
		f.FromPerson = hasUser && (!hasResult || f.prompt.followsUnanswered()) && !f.ofSubagent
		failsAgain[attempt{f.session, f.prompt}] = true
	}
}
