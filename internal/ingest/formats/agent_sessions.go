package formats

import (
	"cmp"
	"slices"
	"time"

	"github.com/turnload/turnload/internal/ingest/rows"
	"github.com/turnload/turnload/internal/ingest/traffic"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/workload"
)

// An agentSession is a session of pi or OpenCode. Both log each reply once with its usage,
// and both copy the replies into a fork with their times.
type agentSession struct {
	name    traffic.Name
	launch  traffic.Launch
	created time.Duration
	replies []*agentReply
}

// An agentReply is one request.
type agentReply struct {
	agentRequest
	at rows.Position
	// end is 0 if it is not known.
	end         time.Duration
	outputBytes int
	// asked marks the first reply after a person's message.
	asked, summarizes, newContext bool
	// aborted marks a reply that failed because its person stopped it.
	failed, aborted bool
	// previous is the reply that the prompt ends with, or nil.
	previous *agentReply
	call     *traffic.Call
}

// An agentRequest holds what only the copies of a reply agree in.
type agentRequest struct {
	agentUsage
	start           time.Duration
	model, response traffic.Name
}

// An agentUsage has an input that includes the cached tokens, and is 0 if the reply has no usage.
type agentUsage struct {
	input, cached, output int
	hasCache              bool
}

// readAgentUsage reads an input count that leaves out the tokens which were read from the cache, or written to it.
func readAgentUsage(rec *record, read, written int) agentUsage {
	u := agentUsage{cached: max(0, read), output: rec.reported("output"), hasCache: read > 0 || written > 0}
	if u.input = max(0, rec.reported("input")) + u.cached + max(0, written); u.input > workload.MaxTokens {
		rec.fail("input", "with the cached ones, %d are above the limit of 16,777,216", u.input)
	}
	return u
}

// addAgentSessions makes requests of the replies. One that several sessions hold belongs to the oldest.
func (in *input) addAgentSessions(sessions []*agentSession) error {
	slices.SortStableFunc(sessions, func(a, b *agentSession) int {
		return cmp.Or(cmp.Compare(a.created, b.created), cmp.Compare(a.name, b.name))
	})
	// The agents write 0 for a server that does not say what it had cached.
	reportsCache := map[traffic.Name]bool{}
	for _, s := range sessions {
		for _, r := range s.replies {
			reportsCache[r.model] = reportsCache[r.model] || r.hasCache
		}
	}
	originals := map[agentRequest]*agentReply{}
	for _, s := range sessions {
		if s.launch.Parent != 0 {
			in.logs.Launched(s.name, s.launch)
		}
		retried := map[*agentReply]bool{}
		for _, r := range s.replies {
			if r.previous != nil && r.previous.failed && !r.asked {
				retried[r.previous] = true
			}
		}
		for i, r := range s.replies {
			r.passSkipped()
			original := originals[r.agentRequest]
			switch {
			case original != nil:
				if r.call = original.call; r.call != nil {
					in.counts[countedCopies]++
				}
				continue
			case r.failed && (r.input == 0 || r.output <= 0 && r.outputBytes == 0):
				in.failed(countedFailed, func() {
					in.logs.Failed(rows.Failure{
						At: r.at, Ending: r.ending(), Start: r.start, Service: between(r.start, r.end), Model: workload.Model(r.model),
						Final: !retried[r], FromPerson: r.asked && s.launch.Parent == 0,
					}, s.name, nil)
				})
			case r.input == 0:
				in.counts[countedNoUsage]++
			default:
				if err := r.addCall(in, s.name, i == 0, reportsCache[r.model]); err != nil {
					return err
				}
			}
			originals[r.agentRequest] = r
		}
	}
	return nil
}

// passSkipped takes over what the reply before would have carried, if that does not play.
func (r *agentReply) passSkipped() {
	if skipped := r.previous; skipped != nil && skipped.call == nil {
		r.previous, r.asked, r.newContext = skipped.previous, r.asked || skipped.asked, r.newContext || skipped.newContext
	}
}

func (r *agentReply) addCall(in *input, session traffic.Name, first, reportsCache bool) (err error) {
	if r.call, err = in.addCall(r.at, r.start); r.call == nil {
		return err
	}
	c := r.call
	c.Service, c.Input, c.Cached, c.Output = between(r.start, r.end), r.input, r.cached, r.output
	c.Session, c.Model, c.OutputBytes, c.PartialOutput = session, r.model, r.outputBytes, r.failed
	c.StartsTask, c.Summarizes, c.NewContext = r.asked, r.summarizes, r.newContext || r.previous == nil && !first
	if r.previous != nil {
		c.Previous = r.previous.call
	}
	if !reportsCache {
		c.Cached = wire.Unreported
	}
	if answer := in.AnswerTo(c.Row); answer != nil {
		answer.Ending = r.ending()
	}
	return nil
}

func (r *agentReply) ending() rows.Ending {
	switch {
	case r.aborted:
		return rows.Ending{Outcome: schema.Abandoned}
	case r.failed:
		return rows.Ending{Outcome: schema.Failed}
	}
	return rows.Ending{}
}
