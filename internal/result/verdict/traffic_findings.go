package verdict

import (
	"fmt"

	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/metrics"
)

// worthAdvice is the share of all prefill from which a loss gets a finding of its own.
const worthAdvice = 0.05

// trafficSlowFinding is silent where a log has no first tokens, without which slowness has no causes.
func (r *Result) trafficSlowFinding() finding {
	if r.Summary.Windows.Steady.TTFT.Count == 0 {
		return finding{}
	}
	return r.slowFinding()
}

// attributionFinding divides the prefill between the client, the server and what was new.
func (r *Result) attributionFinding() finding {
	t := r.Analysis.Attribution
	if t == nil && r.Summary.Completed.Steady > 0 {
		return finding{weightSlow, "The log has neither text nor sessions, so it cannot show which cache hits were lost. turnload record can."}
	} else if t == nil || t.Prefilled() == 0 {
		return finding{}
	}
	share := func(tokens int64) string { return units.Percent(float64(tokens) / float64(t.Prefilled())) }
	if t.Cached == nil {
		return finding{weightSlow, fmt.Sprintf("The traffic offers a hit ratio of %s. The cached tokens are unknown, and so is what the server lost.", r.ExpectedHits())}
	}
	text := fmt.Sprintf("The cache served %s of prompt tokens. Of the rest, the client lost %s", units.Maybe(units.Percent, r.Analysis.HitRatio), share(t.LostByClient))
	if t.LostByServer != nil {
		text += ", the server " + share(*t.LostByServer)
	}
	if t.UsageOnlyRequests > 0 {
		text += fmt.Sprintf(", and either side %s, for which the log lacks the text", share(t.LostUnattributed))
	}
	text += "; " + share(t.New) + " was new"
	if t.UsageOnlyRequests > 0 {
		text += ", as far as lengths show"
	}
	return finding{weightSlow, text + "."}
}

// clientFinding says what to do about the client's dearest change.
func (r *Result) clientFinding() finding {
	t := r.Analysis.Attribution
	if t == nil || t.LostByClient == 0 {
		return finding{}
	}
	kind := t.RankedChanges()[0]
	loss := t.Client[kind]
	share := float64(loss.Tokens) / float64(t.Prefilled())
	if float64(t.LostByClient) < worthAdvice*float64(t.Prefilled()) {
		return finding{}
	}
	what, advice := DescribeChange(kind)
	return finding{min(share, 0.99), fmt.Sprintf("The client lost most by %s: %s in %s, such as %s. %s",
		what, units.Counted(int(loss.Tokens), "token"), units.Counted(loss.Requests, "request"), loss.WorstRequest, advice)}
}

// DescribeChange names a change of the prefix, and says how to avoid it.
func DescribeChange(kind metrics.PrefixChange) (what, advice string) {
	switch kind {
	case metrics.ChangeTools:
		return "a change in the tools", "Keep the tools, their definitions and their order fixed for a whole session."
	case metrics.ChangeSystem:
		return "a change in the system prompt", "Move what varies, such as a time or a status, into the last message."
	case metrics.ChangeReasoning:
		return "dropped reasoning", "Have the agent send earlier reasoning back, and the chat template keep it."
	case metrics.ChangeCompaction:
		return "compaction", "Compact less often, and ask for the summary with the same tools and system prompt."
	case metrics.ChangeHistory:
		return "edited history", "Have the agent append, and leave earlier messages and tool results as they were."
	case metrics.ChangeModel:
		return "a change of model", "Keep a session on one model, since each has its own cache."
	case metrics.ChangeShortened:
		return "a shorter prompt", "A recording would show which part was dropped."
	}
	return string(kind), ""
}

// serverFinding tells eviction from routing by when the losses came.
func (r *Result) serverFinding() finding {
	t := r.Analysis.Attribution
	if t == nil {
		return finding{}
	}
	byServer := stats.Or(t.LostByServer, 0)
	lost := max(byServer, t.LostUnattributed)
	share := float64(lost) / float64(max(1, t.Prefilled()))
	if share < worthAdvice {
		return finding{}
	}
	const pause, longPause = 10, 300 // seconds
	tokens := units.Counted(int(lost), "token")
	text := fmt.Sprintf("The server lost %s that an unlimited cache would have held", tokens)
	switch paused, inSessions := lostAfter(t.ByIdleTime, pause), lostAfter(t.ByIdleTime, 0); {
	case lost > byServer:
		text = fmt.Sprintf("Prompts that had not shrunk missed %s, %s of them after a pause of 5 minutes or more, when a cache may have expired. "+
			"To tell the server's losses from the client's, use turnload record.", tokens, units.Percent(min(1, float64(lostAfter(t.ByIdleTime, longPause))/float64(lost))))
	case r.Analysis.NoCacheShown:
		text += ", and no request had a hit: prefix caching may be off, or a gateway may zero the count. Run turnload probe."
	case 2*inSessions < lost:
		text += ", mostly at the start of sessions, which share a prefix with earlier ones: look at the routing, and at the size of the KV cache."
	case 2*paused > inSessions:
		text += fmt.Sprintf(", mostly after pauses of %d s or more, which points to eviction: add KV cache or offload it. 'turnload trace cache' says how much.", pause)
	default:
		text += fmt.Sprintf(", mostly within %d s of the session's last turn: route each session to one worker, or enlarge a KV cache that is full.", pause)
	}
	return finding{min(share, 0.99), text}
}

// lostAfter sums the losses after idle times of at least so many seconds.
func lostAfter(bands analysis.IdleBands, seconds float64) (lost int64) {
	for _, band := range bands {
		if band.FromS >= seconds {
			lost += band.LostTokens
		}
	}
	return lost
}
