package synth

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/turnload/turnload/internal/workload"
)

const (
	agentProfile      = "agent"
	claudeCodeProfile = "claude-code"
)

// A distribution gives a quantity at the standard normal scores of its
// quantiles, and is log-linear between them: two points make a lognormal that
// stops at each.
type distribution []struct{ score, value float64 }

// The scores of some quantiles. A distribution ends at about 1 in 4,000.
const (
	lowest  = -3.5
	p10     = -1.2816
	p50     = 0
	p90     = 1.2816
	p99     = 2.3263
	highest = 3.5
)

// lognormal returns the distribution with a median and a spread, cut at most.
func lognormal(median, sigma, most float64) distribution {
	return distribution{{lowest, median * math.Exp(lowest*sigma)}, {math.Log(most/median) / sigma, most}}
}

func (d distribution) draw(random *rand.Rand) float64 { return d.at(random.NormFloat64()) }

func (d distribution) at(score float64) float64 {
	for i, upper := range d {
		if score > upper.score {
			continue
		}
		if i == 0 {
			return upper.value
		}
		lower := d[i-1]
		return lower.value * math.Pow(upper.value/lower.value, (score-lower.score)/(upper.score-lower.score))
	}
	return d[len(d)-1].value
}

// A profile is a workload profile: the shape of synthetic traffic. Its options state what its
// distributions come to. Times are in seconds.
type profile struct {
	Options
	turns, firstMessage, newTokens, output, think distribution
	// fromPerson is the chance that a pause is a person's, who then starts a task. It goes by the pause's score.
	fromPerson distribution
	// A request is recorded to take firstToken, and perToken for each token of its reply.
	firstToken, perToken time.Duration

	// A turn whose last prompt lies between compactFrom and compactTo has a
	// chance of compactShare to start again from a summary.
	compactFrom, compactTo int
	compactShare           float64
	summary                distribution
	// trimShare is the share of turns whose prompt shrinks a little, and
	// rewriteShare of those whose history changes from some point on.
	trimShare, rewriteShare float64
	// correlation is that of the scores of a session's turns and its first message.
	correlation float64
	// earlyBoost raises the score of a session's first new tokens, and fades over its next turns.
	earlyBoost float64

	// One session in subagentsEvery launches subagents: too few to leave to chance.
	subagentsEvery                                        int
	subagentSystem                                        int
	subagents, subagentTurns, subagentTask, subagentThink distribution
}

// agent is sized for the built-in simulator, and so that a minute's warmup reaches steady state.
func agent() profile {
	return profile{
		Options: Options{
			Profile: agentProfile, Sessions: 1000, Rate: 1, SystemPrompt: 2048, FirstMessage: 1000,
			Turns: 7, MaxTurns: 40, NewTokens: 400, Output: 60, Think: 1500 * time.Millisecond, MaxContext: 30_000,
		},
		turns:        lognormal(4.8, 0.9, 100),
		firstMessage: lognormal(1000, 0.5, 4000),
		newTokens:    lognormal(292, 0.8, 4000),
		output:       lognormal(53.5, 0.5, 160),
		think:        lognormal(1.09, 0.8, 15),
		fromPerson:   distribution{{lowest, 0.01}, {p50, 0.05}, {p90, 0.5}, {p99, 1}},
		summary:      lognormal(2000, 0.5, 8000),
		firstToken:   50 * time.Millisecond,
		perToken:     9 * time.Millisecond,
	}
}

// claudeCode follows the quantiles of 710 sessions that Callan Fox of WEKA recorded.
func claudeCode() profile {
	return profile{
		Options: Options{
			Profile: claudeCodeProfile, Sessions: 200, Rate: 0.05, SystemPrompt: 14_336, FirstMessage: 10_050,
			Turns: 68.5, MaxTurns: 1200, NewTokens: 1370, Output: 439, Think: 151 * time.Second, MaxContext: 1_000_000,
		},
		turns:        distribution{{lowest, 2}, {p10, 7}, {p50, 45}, {p90, 155}, {p99, 330}, {highest, 700}},
		firstMessage: distribution{{lowest, 100}, {p10, 1110}, {p50, 10_050}, {0.7, 85_000}, {p90, 244_500}, {p99, 701_800}, {highest, 850_000}},
		newTokens:    distribution{{lowest, 1}, {p10, 14}, {p50, 200}, {p90, 2100}, {p99, 11_500}, {highest, 60_000}},
		output:       distribution{{lowest, 20}, {p10, 105}, {p50, 216}, {p90, 899}, {p99, 3663}, {highest, 16_000}},
		think:        distribution{{lowest, 1}, {p10, 4}, {p50, 9}, {0.6, 18}, {p90, 124}, {p99, 2389}, {highest, 60_000}},
		fromPerson:   distribution{{lowest, 0.005}, {p50, 0.012}, {0.6, 0.025}, {p90, 0.17}, {p99, 0.55}, {highest, 1}},
		firstToken:   2 * time.Second,
		perToken:     18 * time.Millisecond,

		compactFrom: 145_000, compactTo: 168_000, compactShare: 0.08,
		summary:   distribution{{lowest, 50}, {p10, 500}, {p50, 18_660}, {p90, 47_200}, {p99, 61_200}},
		trimShare: 0.0046, rewriteShare: 0.024,
		// Sessions that resume a large context are the shorter ones.
		correlation: -0.45,
		// An agent starts by reading files.
		earlyBoost: 1.2,

		subagentsEvery: 42,
		subagentSystem: 8448,
		subagents:      distribution{{p10, 1}, {p50, 3}, {p90, 8}, {p99, 12}},
		subagentTurns:  distribution{{lowest, 2}, {p10, 5}, {p50, 11}, {p90, 17}, {p99, 24}},
		subagentTask:   distribution{{lowest, 300}, {p10, 648}, {p50, 1887}, {p90, 3829}, {p99, 9811}},
		subagentThink:  lognormal(6, 0.6, 60),
	}
}

// override puts the options that are set in place of the profile's own.
func (p *profile) override(o Options) error {
	counts := []int{o.Sessions, o.SystemPrompt, o.FirstMessage, o.MaxTurns, o.NewTokens, o.Output, o.MaxContext}
	if slices.Min(counts) < 0 || slices.Max(counts) > workload.MaxTokens {
		return errors.New("a synthetic workload's counts and lengths must be from 0 to 16,777,216")
	}
	if !(min(o.Rate, o.Turns) >= 0) || math.IsInf(max(o.Rate, o.Turns), 1) || o.Think < 0 {
		return errors.New("a synthetic workload's rate, turns and think time must be finite and not negative")
	}
	p.Seed = o.Seed
	p.Sessions, p.Rate = cmp.Or(o.Sessions, p.Sessions), cmp.Or(o.Rate, p.Rate)
	p.SystemPrompt, p.MaxContext = cmp.Or(o.SystemPrompt, p.SystemPrompt), cmp.Or(o.MaxContext, p.MaxContext)
	// The tail grows with the mean, unless the options cut it.
	p.MaxTurns = cmp.Or(o.MaxTurns, int(min(float64(p.MaxTurns)*max(1, o.Turns/p.Turns), workload.MaxTokens)))
	rescale(p.turns, &p.Turns, o.Turns)
	rescale(p.firstMessage, &p.FirstMessage, o.FirstMessage)
	rescale(p.newTokens, &p.NewTokens, o.NewTokens)
	rescale(p.output, &p.Output, o.Output)
	rescale(p.think, &p.Think, o.Think)
	if p.SystemPrompt+p.longestReply() >= p.MaxContext {
		return fmt.Errorf("a context of %d tokens leaves no room after a system prompt of %d and a reply of up to %d",
			p.MaxContext, p.SystemPrompt, p.longestReply())
	}
	if float64(p.Sessions)*max(1, min(p.Turns, float64(p.MaxTurns))) > maxRequests {
		return errTooLarge
	}
	return nil
}

// rescale moves a distribution from its typical value to the wanted one, unless that is 0.
func rescale[T int | float64 | time.Duration](d distribution, typical *T, wanted T) {
	if wanted == 0 {
		return
	}
	for i := range d {
		d[i].value *= float64(wanted) / float64(*typical)
	}
	*typical = wanted
}

func (p *profile) longestReply() int {
	return max(1, min(int(p.output[len(p.output)-1].value), p.MaxContext/2))
}

// profileFor returns the profile that options name, with their values in place of its own.
func profileFor(o Options) (profile, error) {
	var p profile
	switch cmp.Or(o.Profile, agentProfile) {
	case agentProfile:
		p = agent()
	case claudeCodeProfile:
		p = claudeCode()
	default:
		return p, fmt.Errorf("unknown workload profile %q: want %s or %s", o.Profile, agentProfile, claudeCodeProfile)
	}
	err := p.override(o)
	return p, err
}
