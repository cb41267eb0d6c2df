package analysis

import (
	"cmp"
	"slices"

	"github.com/turnload/turnload/internal/stats"
)

// A batchCost says how one worker's TPOT grows with the context that it decodes at once.
type batchCost struct {
	// Beyond small tokens of context, each adds perToken seconds to a TPOT.
	small, perToken float64
}

// newBatchCost sets the replies in a worker's smallest batches against those in its larger
// ones. It goes by medians, as a stall also piles replies up, and then is the cause and not they.
func (d *diagnosis) newBatchCost(requests []*Request) batchCost {
	const fewest = 20
	replies := slices.DeleteFunc(requests, func(r *Request) bool { return !(r.Finish > r.FirstToken()) })
	measureBatches(replies)
	replies = slices.DeleteFunc(replies, func(r *Request) bool { return !r.OK || !(r.TPOT > 0) || r.Output < 2 })
	if len(replies) < fewest {
		return batchCost{}
	}
	slices.SortFunc(replies, func(x, y *Request) int { return cmp.Compare(x.batch, y.batch) })
	medians := func(replies []*Request) (batch, tpot float64) {
		var tpots []float64
		for _, r := range replies {
			tpots = append(tpots, r.TPOT-d.stall(r)/float64(r.Output-1))
		}
		return float64(replies[len(replies)/2].batch), stats.Percentile(tpots, 0.5)
	}
	small, quick := medians(replies[:len(replies)/10])
	large, slow := medians(replies[len(replies)/2:])
	// Batches of much the same size do not show it.
	if large < 1.2*small {
		return batchCost{}
	}
	return batchCost{small, stats.Or(stats.Known(max(0, slow-quick)/(large-small)), 0)}
}

// measureBatches gives each of a worker's replies the mean, over its time, of the prompt tokens of all that were decoding.
func measureBatches(replies []*Request) {
	type edge struct {
		at    float64
		reply int32
		sign  float32
	}
	edges := make([]edge, 0, 2*len(replies))
	for i, r := range replies {
		edges = append(edges, edge{r.FirstToken(), int32(i), 1}, edge{r.Finish, int32(i), -1})
	}
	slices.SortFunc(edges, func(x, y edge) int { return cmp.Compare(x.at, y.at) })
	var tokens, integral, last float64
	atStart := make([]float64, len(replies))
	for _, e := range edges {
		r := replies[e.reply]
		integral, last = integral+tokens*(e.at-last), e.at
		tokens += float64(e.sign) * float64(r.Input)
		if e.sign > 0 {
			atStart[e.reply] = integral
		} else {
			r.batch = float32((integral - atStart[e.reply]) / (r.Finish - r.FirstToken()))
		}
	}
}

// batching returns how much longer a reply took for the size of its batches.
func (d *diagnosis) batching(r *Request) float64 {
	if r.Decoder() == None {
		return 0
	}
	c := d.batchCosts[r.Decoder()]
	return max(0, float64(r.batch)-c.small) * c.perToken * float64(r.Output-1)
}
