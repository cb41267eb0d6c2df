// Package sketch says whether a simulated cluster would meet its targets, by averages and without a trial.
// That is too rough for an answer, and saves a search the trials that lead up to one.
package sketch

import (
	"math"
	"math/rand/v2"
	"sort"
	"time"

	"github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/workload"
	"github.com/turnload/turnload/metrics"
)

const (
	// sketchTurns is about how many of a trace's turns a sketch looks at.
	sketchTurns = 2000
	// fullest is the share of a worker's time, and of its largest batch, that the mean load may take. The rest is for bursts.
	fullest = 0.7
)

// A Sketch is of one kind of worker and policy, under one trace.
type Sketch struct {
	engine   *engine.Config
	targets  setup.Targets
	scatters bool // the policy sends a session's turns to any worker
	turns    []sketchedTurn
	// requests are those of a mean session. Over all turns, output is the mean reply and context that of a decode.
	requests, output, context float64
}

type sketchedTurn struct {
	// Of the input, always tokens are in every cache, and again more are if they have been kept for gapS.
	input, output, always, again int
	gapS, recordedS              float64
	// These are draws: uniform for whether it queues, and exponential for how long that and others' prefills take.
	queues, wait, stall float64
}

// New returns nil if no turn fits the context limit.
func New(trace *workload.Trace, contextLimit int, c *cluster.Config, targets setup.Targets) *Sketch {
	s := &Sketch{engine: &c.Simulator.Engine, targets: targets, scatters: c.Routing.Scatters(c.Disaggregated())}
	random, share := rand.New(rand.NewPCG(1, 1)), sketchTurns/float64(trace.Totals().Requests)
	for session := range trace.AllSessions() {
		for i := range session.Turns {
			turn := &session.Turns[i]
			if !trace.Fits(turn, contextLimit) {
				continue
			}
			if s.requests += 1 / float64(len(trace.Sessions)); random.Float64() < share {
				t := sketchTurn(session, turn)
				t.queues, t.wait, t.stall = random.Float64(), random.ExpFloat64(), random.ExpFloat64()
				s.turns = append(s.turns, t)
			}
		}
	}
	if len(s.turns) == 0 {
		return nil
	}
	s.output = s.mean(func(t *sketchedTurn) float64 { return float64(t.output) })
	s.context = s.mean(func(t *sketchedTurn) float64 { return float64(t.output) * float64(t.input+t.output/2) }) / s.output
	return s
}

func sketchTurn(session *workload.Session, turn *workload.Turn) sketchedTurn {
	trace := session.Trace
	t := sketchedTurn{input: trace.Input(turn), output: trace.Output(turn), always: trace.SystemPromptTokens(turn), recordedS: trace.RecordedDuration(turn).Seconds()}
	if turn.Parent != workload.None {
		parent := &session.Turns[turn.Parent]
		common := workload.CommonBlocks(turn.Prefix, parent.Prefix) * trace.BlockSize / trace.Shrink
		if turn.Continues {
			common = trace.Input(parent) + trace.Output(parent)
		}
		t.again, t.gapS = max(0, min(common, t.input)-t.always), max(0, turn.Due-parent.End).Seconds()
	}
	return t
}

func (s *Sketch) mean(of func(*sketchedTurn) float64) (sum float64) {
	for i := range s.turns {
		sum += of(&s.turns[i])
	}
	return sum / float64(len(s.turns))
}

// Holds takes a session rate and counts of engines. Without decoders, the prefillers do both.
func (s *Sketch) Holds(rate float64, prefillers, decoders int) bool {
	load, keepsUp := s.loadOf(rate, prefillers, decoders)
	if !keepsUp {
		return false
	}
	attained, slowdown := s.outcome(load)
	return attained >= s.targets.Attainment && (!s.targets.JudgesTasks() || slowdown <= s.targets.TaskSlowdown)
}

// KeepsUp reports whether so many engines get through the work, whatever the targets are.
func (s *Sketch) KeepsUp(rate float64, prefillers, decoders int) bool {
	_, keepsUp := s.loadOf(rate, prefillers, decoders)
	return keepsUp
}

// AttainedAlone returns the share of requests that meet the SLO on an idle worker whose cache loses nothing.
func (s *Sketch) AttainedAlone() float64 {
	idle := load{prefillS: make([]float64, len(s.turns))}
	idle.tokenS, _ = s.tokenS(0)
	for i, t := range s.turns {
		idle.prefillS[i] = s.prefillS(t.always+t.again, t.input)
	}
	attained, _ := s.outcome(idle)
	return attained
}

// A load is what requests meet on a worker.
type load struct {
	// prefillS has the time of each turn's own.
	prefillS []float64
	// A share of them queue for a mean of waitS, and others' prefills take a share of a decode's time.
	queueing, waitS, stalled, tokenS float64
}

func (s *Sketch) loadOf(rate float64, prefillers, decoders int) (l load, keepsUp bool) {
	// A session comes back to a worker once in so many turns.
	period := 1.0
	if s.scatters {
		period = float64(prefillers)
	}
	requestsPerS := rate * s.requests / float64(prefillers)
	keptS := s.retentionS(requestsPerS, period)
	var sum, squares float64
	for _, t := range s.turns {
		cached := t.always
		if t.gapS*period <= keptS {
			cached += t.reused(period)
		}
		seconds := s.prefillS(cached, t.input)
		l.prefillS, sum, squares = append(l.prefillS, seconds), sum+seconds, squares+seconds*seconds
	}
	prefilling := requestsPerS * sum / float64(len(s.turns))
	// The Pollaczek-Khinchine formula gives the mean wait of a request that queues.
	l.queueing, l.waitS, l.stalled = prefilling, squares/(2*sum)/(1-prefilling), prefilling
	if prefillers > 1 { // a router has a second choice
		l.queueing *= prefilling
	}
	if decoders > 0 {
		l.stalled, requestsPerS = 0, rate*s.requests/float64(decoders)
	}
	l.tokenS, keepsUp = s.tokenS(requestsPerS * s.output / (1 - l.stalled))
	return l, keepsUp && prefilling <= fullest
}

// outcome returns the share of requests that meet the SLO, and their time over their recorded time.
func (s *Sketch) outcome(l load) (attained, slowdown float64) {
	var playedS, recordedS float64
	for i, t := range s.turns {
		ttft, tpot := l.prefillS[i]+l.tokenS, l.tokenS*(1+t.stall*l.stalled/(1-l.stalled))
		if t.queues < l.queueing {
			ttft += t.wait * l.waitS
		}
		latency := ttft + tpot*float64(t.output-1)
		if t.recordedS > 0 {
			playedS, recordedS = playedS+latency, recordedS+t.recordedS
		}
		if s.targets.SLO.Met(&metrics.Record{Status: metrics.StatusOK, InputLength: t.input, RequestedOutputTokens: t.output, TTFTS: &ttft, TPOTS: &tpot, LatencyS: &latency}) {
			attained++
		}
	}
	return attained / float64(len(s.turns)), stats.Or(stats.Ratio(playedS, recordedS), 0)
}

// reused returns what is left of again after so many turns like this one.
func (t *sketchedTurn) reused(period float64) int {
	return max(0, t.again-int((period-1)*float64(t.input-t.always-t.again)))
}

// retentionS returns how long an LRU cache keeps an unused token, by Che's approximation: each
// token stays that long after its last use, and each use before that adds the time since the one before.
func (s *Sketch) retentionS(requestsPerS, period float64) float64 {
	const longestS = 100_000
	size := float64(max(s.engine.PoolTokens(), s.engine.HostTokens()))
	return float64(sort.Search(longestS, func(keptS int) bool {
		return size < requestsPerS*s.mean(func(t *sketchedTurn) float64 {
			reused := t.reused(period)
			return float64(reused)*min(t.gapS*period, float64(keptS)) + float64(t.input+t.output-t.always-reused)*float64(keptS)
		})
	}))
}

// prefillS returns the time that a prompt adds to the steps of its worker.
func (s *Sketch) prefillS(cached, input int) float64 {
	tokens := max(1, input-cached)
	idleS := s.stepS(nil)
	return s.stepS([]engine.Work{{Context: cached, Tokens: tokens, Prefill: true}}) + (float64(tokens)/float64(s.engine.MaxBatchedTokens)-1)*idleS
}

// tokenS returns the time between a request's tokens, at the smallest batch that makes so many a second.
func (s *Sketch) tokenS(tokensPerS float64) (seconds float64, fits bool) {
	most := min(s.engine.MaxSeqs, max(1, int(math.Round(float64(s.engine.PoolTokens())/s.context))))
	var batch []engine.Work
	for size := 0; size < most; size += 1 + size/16 {
		for len(batch) <= size {
			batch = append(batch, engine.Work{Context: int(s.context), Tokens: 1 + s.engine.Drafts})
		}
		if seconds = s.stepS(batch) / max(1, s.engine.Accepted); tokensPerS*seconds <= fullest*float64(len(batch)) {
			return seconds, true
		}
	}
	return 0, false
}

func (s *Sketch) stepS(batch []engine.Work) float64 {
	var times [1]time.Duration
	s.engine.StepTimes(batch, engine.Layout{}, times[:])
	return times[0].Seconds()
}
