package search

import (
	"math"
	"math/rand/v2"
	"sort"
	"time"

	"github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/workload"
	"github.com/turnload/turnload/metrics"
)

const (
	// sketchTurns is about how many of a trace's turns a sketch looks at.
	sketchTurns = 2000
	// fullest is the share of a worker's time, and of its largest batch, that the mean load may take. The rest is for bursts.
	fullest = 0.7
)

// A sketch says whether a simulated cluster would meet its targets, by averages and without a trial.
// That is too rough for an answer, and saves a search the trials that lead up to one.
type sketch struct {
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

func newSketch(trace *workload.Trace, contextLimit int, c *cluster.Config, targets setup.Targets) *sketch {
	s := &sketch{engine: &c.Simulator.Engine, targets: targets, scatters: c.Routing.Scatters(c.Disaggregated())}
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

func (s *sketch) mean(of func(*sketchedTurn) float64) (sum float64) {
	for i := range s.turns {
		sum += of(&s.turns[i])
	}
	return sum / float64(len(s.turns))
}

// holds takes a session rate and counts of engines. Without decoders, the prefillers do both.
func (s *sketch) holds(rate float64, prefillers, decoders int) bool {
	// A session comes back to a worker once in so many turns.
	period := 1.0
	if s.scatters {
		period = float64(prefillers)
	}
	requestsPerS := rate * s.requests / float64(prefillers)
	keptS := s.retentionS(requestsPerS, period)
	prefillS := func(t *sketchedTurn) float64 {
		if t.gapS*period > keptS {
			return s.prefillS(t.always, t.input)
		}
		return s.prefillS(t.always+t.reused(period), t.input)
	}
	// The Pollaczek-Khinchine formula gives the mean wait of a request that queues.
	meanS := s.mean(prefillS)
	prefilling := requestsPerS * meanS
	waitS := s.mean(func(t *sketchedTurn) float64 { return math.Pow(prefillS(t), 2) }) / (2 * meanS) / (1 - prefilling)

	stalled := prefilling
	if decoders > 0 {
		stalled, requestsPerS = 0, rate*s.requests/float64(decoders)
	}
	tokenS, fits := s.tokenS(requestsPerS * s.output / (1 - stalled))
	if prefilling > fullest || !fits {
		return false
	}
	queueing := prefilling
	if prefillers > 1 { // a router has a second choice
		queueing *= prefilling
	}
	var playedS, recordedS float64
	attained := s.mean(func(t *sketchedTurn) float64 {
		ttft, tpot := prefillS(t)+tokenS, tokenS*(1+t.stall*stalled/(1-stalled))
		if t.queues < queueing {
			ttft += t.wait * waitS
		}
		latency := ttft + tpot*float64(t.output-1)
		if t.recordedS > 0 {
			playedS, recordedS = playedS+latency, recordedS+t.recordedS
		}
		if !s.targets.SLO.Met(&metrics.Record{Status: metrics.StatusOK, InputLength: t.input, RequestedOutputTokens: t.output, TTFTS: &ttft, TPOTS: &tpot, LatencyS: &latency}) {
			return 0
		}
		return 1
	})
	return attained >= s.targets.Attainment && (!s.targets.JudgesTasks() || playedS <= s.targets.TaskSlowdown*recordedS)
}

// reused returns what is left of again after so many turns like this one.
func (t *sketchedTurn) reused(period float64) int {
	return max(0, t.again-int((period-1)*float64(t.input-t.always-t.again)))
}

// retentionS returns how long an LRU cache keeps an unused token, by Che's approximation: each
// token stays that long after its last use, and each use before that adds the time since the one before.
func (s *sketch) retentionS(requestsPerS, period float64) float64 {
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
func (s *sketch) prefillS(cached, input int) float64 {
	tokens := max(1, input-cached)
	idleS := s.stepS(nil)
	return s.stepS([]engine.Work{{Context: cached, Tokens: tokens, Prefill: true}}) + (float64(tokens)/float64(s.engine.MaxBatchedTokens)-1)*idleS
}

// tokenS returns the time between a request's tokens, at the smallest batch that makes so many a second.
func (s *sketch) tokenS(tokensPerS float64) (seconds float64, fits bool) {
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

func (s *sketch) stepS(batch []engine.Work) float64 {
	var times [1]time.Duration
	s.engine.StepTimes(batch, engine.Layout{}, times[:])
	return times[0].Seconds()
}
