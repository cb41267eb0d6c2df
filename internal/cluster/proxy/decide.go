package proxy

import (
	"slices"
	"time"

	"github.com/turnload/turnload/internal/cluster/route"
)

// A decision is where a request goes, booked there, and why.
type decision struct {
	front, decode booking // decode only in a split cluster
	rank          rank
	row           route.Row
}

// decide routes a prompt. It fails only if every worker of a kind is down.
func (c *cluster) decide(session string, prompt route.Prompt) (decision, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.outage(); err != nil {
		return decision{}, err
	}
	var d decision
	d.row = route.Row{InputLength: prompt.Length, DecidedAt: unixNow(), Candidates: c.candidates(prompt)}
	affinity := c.sessions.Worker(session)
	if affinity != route.NoWorker {
		d.row.AffinityIndex = &affinity
	}
	if len(c.decode) == 0 {
		c.applyPolicy(&d.row, affinity)
	} else {
		c.applySplit(&d, session)
	}

	w := c.workers[d.row.ChosenIndex]
	d.row.ChosenURL, d.row.CacheHit = w.url, d.row.Candidates[w.index].CacheHit
	d.row.CacheRatio = float64(d.row.CacheHit) / float64(prompt.Length)
	d.front = w.book(prompt.Length, prompt.Length-d.row.CacheHit)
	w.shadow.Add(prompt.Blocks)
	w.account.CachedBlocks = w.shadow.Len()
	w.account.hitTokens += d.row.CacheHit
	c.sessions.Set(session, w.index)
	return d, nil
}

func (c *cluster) candidates(prompt route.Prompt) []route.Candidate {
	candidates := make([]route.Candidate, len(c.workers))
	for i, w := range c.workers {
		hit := c.config.BlockSize * w.shadow.Match(prompt.Blocks)
		candidates[i] = c.config.Rules.Scored(route.Candidate{Worker: w.account.Worker, CacheHit: hit}, prompt.Length)
	}
	return candidates
}

func (c *cluster) applyPolicy(row *route.Row, affinity int) {
	choice := c.config.Rules.Choose(route.Query{InputLength: row.InputLength, Affinity: affinity, Turn: c.turn}, row.Candidates)
	c.turn = choice.Turn
	row.Policy, row.Decision, row.ChosenIndex = string(c.config.Rules.Policy), choice.Decision, choice.Worker
	row.ChosenScore, row.FallbackScore = choice.Score, choice.FallbackScore
	row.MeanRequests, row.TieBreakUsed = route.MeanRequests(row.Candidates), choice.TieBreak
}

// A target is a place for a prefill: a worker, or under Mooncake one of its ranks.
type target struct {
	*worker
	rank rank
}

func (c *cluster) applySplit(d *decision, session string) {
	var targets []target
	for _, w := range c.front {
		for _, rank := range w.ranks {
			targets = append(targets, target{w, rank})
		}
		if w.bootstrap == nil {
			targets = append(targets, target{worker: w})
		}
	}
	var chosen target
	if c.config.PrefillRouting == BySession && session != "" {
		// Only the sessions of a worker that is down move, and they spread over all the others.
		if chosen = targets[route.HashSession(session, len(targets))]; chosen.down() {
			targets = slices.DeleteFunc(targets, target.down)
			chosen = targets[route.HashSession(session, len(targets))]
		}
		d.row.Decision = route.SessionHash
	} else {
		chosen = inTurn(targets, &c.turn)
		d.row.Decision = route.Decision(route.RoundRobin)
	}
	d.rank = chosen.rank
	d.row.Policy, d.row.ChosenIndex = string(c.config.PrefillRouting), chosen.index
	d.row.MeanRequests = route.MeanRequests(d.row.Candidates[:len(c.front)])
	d.row.Split = &route.Split{PrefillIndex: chosen.index, PrefillURL: chosen.url}
	if chosen.bootstrap != nil {
		d.row.PrefillRank = new(chosen.rank.number)
	}
	c.bookDecode(d)
}

func (c *cluster) bookDecode(d *decision) {
	w := inTurn(c.decode, &c.decodeTurn)
	d.decode = w.book(d.row.InputLength, 0)
	d.row.DecodeIndex, d.row.DecodeURL = w.index, w.url
}

// replaceDecode moves a request whose decode worker could not be reached to the next one.
func (c *cluster) replaceDecode(d *decision) error {
	c.release(&d.decode)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := allDown(c.decode); err != nil {
		return err
	}
	c.bookDecode(d)
	return nil
}

// inTurn returns the next of the choices that is up, of which there must be one.
func inTurn[T interface{ down() bool }](choices []T, turn *int) T {
	for {
		i := *turn % len(choices)
		if *turn = i + 1; !choices[i].down() {
			return choices[i]
		}
	}
}

func unixNow() float64 { return float64(time.Now().UnixMicro()) / 1e6 }
