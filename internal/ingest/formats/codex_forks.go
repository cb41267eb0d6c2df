package formats

import (
	"cmp"
	"slices"
	"time"

	"github.com/turnload/turnload/internal/ingest/traffic"
)

// A fork writes the history that it copies in one go, with new timestamps. So an entry
// that took less than quickestRequest is a copy, and one that took more than slowestCopy is not.
const (
	quickestRequest = 50 * time.Millisecond
	slowestCopy     = 2 * time.Second
)

// codexOriginals finds a request by a thread that holds it, as its own or as a copy.
type codexOriginals map[codexKey]codexOriginal

type codexKey struct {
	session traffic.Name
	codexUsage
}

type codexOriginal struct {
	*codexRequest
	call *traffic.Call
}

// finish makes requests of what each thread did itself.
func (d *codex) finish(in *input) error {
	d.endTurn(0)
	// A thread is older than its forks.
	slices.SortStableFunc(d.threads, func(a, b *codexThread) int {
		return cmp.Or(cmp.Compare(a.created, b.created), cmp.Compare(len(a.forkOf), len(b.forkOf)),
			cmp.Compare(a.session, b.session), cmp.Compare(len(b.requests), len(a.requests)))
	})
	originals := codexOriginals{}
	for _, t := range d.threads {
		var previous *traffic.Call
		history := originals.history(t)
		for i := range t.requests {
			r := &t.requests[i]
			key := codexKey{t.session, r.codexUsage}
			original := originals[key]
			if i < history {
				original = originals.inAncestor(t, r)
			}
			switch {
			case r.input == 0:
				if i >= history {
					in.counts[countedNoUsage]++
				}
			case original.call != nil && (i < history || original.written == r.written):
				originals[key], previous = original, original.call
				in.counts[countedCopies]++
			case i < history:
				in.counts["skipped requests that a fork has copied from a thread whose file was not read"]++
			default:
				c, err := t.addCall(in, r, previous)
				if err != nil {
					return err
				}
				originals[key], previous = codexOriginal{r, c}, nil
			}
		}
	}
	return nil
}

// history returns how many of a thread's first requests are copied from another's.
func (originals codexOriginals) history(t *codexThread) (count int) {
	if len(t.forkOf) == 0 && t.parent == 0 {
		return 0
	}
	for i := range t.requests {
		r := &t.requests[i]
		took := r.written - r.start
		switch {
		case r.maker == t.session && !slices.Contains(t.forkOf, t.session):
			return count
		case slices.Contains(t.forkOf, r.maker) && r.maker != t.session, r.written < t.created, took < quickestRequest, originals.inAncestor(t, r).call != nil:
			count = i + 1
		case took > slowestCopy:
			return count
		}
	}
	return count
}

// inAncestor returns a request's original in a thread that t forks, if that had made it by then.
func (originals codexOriginals) inAncestor(t *codexThread, r *codexRequest) codexOriginal {
	for _, ancestor := range t.forkOf {
		original := originals[codexKey{ancestor, r.codexUsage}]
		if original.call != nil && original.written <= t.created && (original.response == r.response || r.response == 0) {
			return original
		}
	}
	return codexOriginal{}
}

// addCall adds a thread's own request. previous is the last one that it copied, if this follows that.
func (t *codexThread) addCall(in *input, r *codexRequest, previous *traffic.Call) (*traffic.Call, error) {
	c, err := in.addCall(r.at, r.start)
	if c != nil {
		c.Service, c.Input, c.Cached, c.Output = between(r.start, r.end), r.input, r.cached, r.output
		c.Session, c.ParentSession, c.Model, c.NewContext, c.Previous = t.session, t.parent, r.model, r.newContext, previous
		c.StartsTask, c.Summarizes = r.startsTask, r.summarizes
	}
	return c, err
}
