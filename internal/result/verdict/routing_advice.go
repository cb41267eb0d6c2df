package verdict

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/internal/wire"
)

// routingAdvice says, for a run that compared no policies, what routed it, what that did, and how to find something better.
func (r *Result) routingAdvice() string {
	signs := slices.DeleteFunc([]string{r.describeMoves(), r.describeCrowding(), r.describeUnevenLoss()}, func(sign string) bool { return sign == "" })
	text := "The workers were chosen by " + r.describeRouter() + "."
	if len(signs) > 0 {
		text = "Under " + r.describeRouter() + ", " + strings.Join(signs, "; ") + "."
	}
	return text + " " + r.describeNextRun()
}

// knownPolicy returns what chose the workers that prefill, if that was turnload's proxy.
func (r *Result) knownPolicy() (_ route.Variant, known bool) {
	if c := r.Run.Cluster; c != nil {
		if variants := c.Routing.Variants(c.Disaggregated()); len(variants) > 0 {
			return variants[0], true
		}
	}
	logged := route.PolicyName(r.Analysis.LoggedPolicy)
	return route.Variant{Policy: logged}, slices.Contains(route.SideRouting("").Choices(), string(logged))
}

// endpointsAreWorkers reports that the run itself gave each session a worker.
func (r *Result) endpointsAreWorkers() bool {
	return len(r.Run.Endpoints) > 1 && !slices.ContainsFunc(r.Run.WorkerIDs, func(id analysis.WorkerID) bool {
		return id.Rank != analysis.None || !slices.Contains(r.Run.Endpoints, id.Server)
	})
}

func (r *Result) describeRouter() string {
	switch v, known := r.knownPolicy(); {
	case known && v.Policy.Describe() != "":
		return fmt.Sprintf("%s (%s)", r.policyFlags(v.Untuned()), v.Policy.Describe())
	case known:
		return r.policyFlags(v.Untuned())
	case r.endpointsAreWorkers():
		return "the run's own rule for several --endpoint (each new session to the next in turn)"
	case r.ranksOfOneServer():
		return "the server's own choice of rank"
	}
	return "a router whose policy the run cannot see"
}

// describeMoves counts the steady turns that went to another worker than their session's last.
func (r *Result) describeMoves() string {
	last := slices.Repeat([]int32{analysis.None}, len(r.Run.Sessions))
	var later, moved int
	for _, request := range r.Run.Requests {
		if request.Steady && request.Worker != analysis.None && last[request.Session] != analysis.None {
			later++
			if request.Worker != last[request.Session] {
				moved++
			}
		}
		last[request.Session] = request.Worker
	}
	share := stats.Or(stats.Ratio(moved, later), 0)
	if share < 0.01 {
		return ""
	}
	text := units.Percent(share) + " of later turns left their session's worker"
	if workers := len(r.Analysis.Workers); later >= 100 && share > 0.95*(1-1/float64(workers)) {
		text += fmt.Sprintf(", no better than a random choice among %d", workers)
	}
	return text
}

// describeCrowding speaks up if the requests went to so few workers that the others' caches were of little use.
func (r *Result) describeCrowding() string {
	return cmp.Or(r.describeIdleWorkers(), r.describeBusiestWorker())
}

func (r *Result) describeBusiestWorker() string {
	const leastRequests, leastOverMean = 100, 1.6
	busiest, all := r.workerRequests()
	share, workers := stats.Or(stats.Ratio(busiest, all), 0), len(r.Analysis.Workers)
	if all < leastRequests || share <= 0.5 || share*float64(workers) < leastOverMean || r.Analysis.WorkersChanged() {
		return ""
	}
	return fmt.Sprintf("one of the %d workers got %.0f%% of the requests", workers, 100*share)
}

// describeIdleWorkers speaks up if they are a quarter or more.
func (r *Result) describeIdleWorkers() string {
	idle, all := r.Analysis.Scraped.IdlePrefillers, r.Analysis.Scraped.Prefillers
	if 4*idle < all || idle == 0 || idle == all || r.Analysis.WorkersChanged() {
		return ""
	}
	return fmt.Sprintf("%d of the %d workers got no request", idle, all)
}

// describeUnevenLoss speaks up if one worker lost many of its hits while a quarter or more kept nearly all of theirs.
func (r *Result) describeUnevenLoss() string {
	const (
		leastRequests = 30
		little, much  = 0.05, 0.2
	)
	loss := func(w analysis.Worker) float64 { return 1 - *w.HitRatio / *w.ExpectedHitRatio }
	workers := slices.DeleteFunc(slices.Clone(r.Analysis.Workers), func(w analysis.Worker) bool {
		return w.SuccessCount < leastRequests || w.HitRatio == nil || stats.Or(w.ExpectedHitRatio, 0) == 0
	})
	spared := stats.Count(workers, func(w analysis.Worker) bool { return loss(w) < little })
	if spared == 0 || 4*spared < len(r.Analysis.Workers) || r.Analysis.WorkersChanged() {
		return ""
	}
	worst := slices.MaxFunc(workers, func(x, y analysis.Worker) int { return cmp.Compare(loss(x), loss(y)) })
	if loss(worst) < much {
		return ""
	}
	return fmt.Sprintf("worker %s lost %.0f%% of its expected hits while %d of the %d lost under %.0f%%",
		analysis.ShortName(worst.Name), 100*loss(worst), spared, len(r.Analysis.Workers), 100*little)
}

// describeNextRun names the command that shows whether another policy would do better.
func (r *Result) describeNextRun() string {
	const purpose = "To see what the other policies would attain, repeat the run with "
	policy, known := r.knownPolicy()
	switch {
	case r.Run.Virtual:
		return purpose + "--compare-policies."
	case r.Run.BuiltIn():
		return purpose + "--virtual --compare-policies."
	}
	workers := max(len(r.Analysis.Workers), r.Analysis.Scraped.Prefillers)
	shape := fmt.Sprintf("--workers %d", workers)
	if r.Analysis.Disaggregated {
		shape = fmt.Sprintf("--prefill-workers %d --decode-workers %d", workers, max(1, len(r.Analysis.DecodeWorkers)))
	}
	text := purpose + "--virtual --compare-policies " + shape + " in place of the flags for the servers, an --engine-profile from 'turnload fit', and "
	switch {
	case known:
		return text + r.policyFlags(policy) + "."
	case r.endpointsAreWorkers():
		return text + r.policyFlags(route.Variant{Policy: route.Sticky}) + ", which is nearest to that rule."
	case r.ranksOfOneServer():
		return "With --worker in place of --endpoint, turnload's proxy chooses each turn's rank by a --policy."
	case r.Run.Dialect == string(wire.Dynamo):
		return text + r.policyFlags(route.Variant{Policy: route.Dynamo}) + " if its router mode is kv."
	}
	return text + "the policy that models your router, such as cache_aware, llm_d or dynamo."
}
