package route

import (
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/turnload/turnload/internal/schema"
)

// SMetric is the policy of the SMetric fork of vllm-router. It keeps a conversation with the worker
// that has most of it, its home, unless that would miss a TTFT limit which another worker meets.
const SMetric PolicyName = "smetric"

// SMetric's decisions have the names that the fork logs. The first two stay at home.
const (
	HomeMeets      schema.Decision = "home_meets"
	NoneMeetsStick schema.Decision = "none_meets_stick"
	HomeRejected   schema.Decision = "home_rejected"
	LowHit         schema.Decision = "low_hit"
	FirstTurn      schema.Decision = "first_turn"
)

const (
	// learnedRate is the PREFILL_RATE that has the router learn each worker's.
	learnedRate = "null"
	// A learned rate is the 90th percentile of a worker's last requests.
	rateWindow, leastRateSamples, rateQuantile = 64, 8, 0.9
)

// An smetric counts lengths in characters, as the fork does.
type smetric struct {
	cacheAwareIndex
	options *options

	linearCost, attentionCost float64
	prefillRate               float64 // in work a second, or 0 if it is learned
	slack, hitRatio           float64
	limitBase, limitPerChar   float64

	decisions int // so far, which rotates the ties
	prefills  map[*worker]*prefills
	startedAt map[*leg]time.Time // only while rates are learned
}

// prefills are what an smetric knows of one worker's.
type prefills struct {
	pendingWork int64
	rate        float64 // or 0 until it is learned
	samples     []float64
}

// newSMetric has the defaults of the authors' smetric-default.yaml. The fork itself needs nearly all to be given.
func newSMetric(o *options) policy {
	if o.role == Decode {
		o.err = errors.New("--decode-routing smetric does not apply: SMetric chooses only among workers that prefill")
	}
	p := &smetric{options: o, prefills: make(map[*worker]*prefills), startedAt: make(map[*leg]time.Time)}
	p.linearCost = o.number("C_LIN", 1, 0, 1e6, "work for each uncached character")
	p.attentionCost = o.number("C_ATT", 0.0001, 0, 100, "work for each uncached character and each one before it")
	rate := read(o, "PREFILL_RATE", "10000", "work that a worker does in a second, or null to learn that", "a number above 0, or null", func(text string) (string, bool) {
		rate, err := strconv.ParseFloat(text, 64)
		if err != nil {
			return text, text == learnedRate
		}
		return spell(rate), rate > 0 && !math.IsInf(rate, 0)
	})
	p.prefillRate, _ = strconv.ParseFloat(rate, 64) // 0 for learnedRate
	p.slack = o.number("SLACK", 1, 0, 1e9, "factor on the TTFT limit")
	p.hitRatio = o.number("HIT_RATIO", 0.1, 0, 1, "share of the text through the last reply that a home must have")
	p.limitBase = o.number("TTFT_SLO_BASE", 0.2, 0, 1e9, "seconds of the TTFT limit")
	p.limitPerChar = o.number("TTFT_SLO_PER_CHAR", 0.0001, 0, 1e9, "seconds that each character adds to it")
	p.cacheAwareIndex = cacheAwareIndex{
		tokens:    o.count("MAX_TREE_SIZE", 1<<26, 1, math.MaxInt, "characters that a trim of the tree leaves for each worker") / BytesPerToken,
		blockSize: o.config.BlockSize, interval: 30 * time.Second,
	}
	return p
}

func (p *smetric) deployment() string {
	settings := make([]string, len(p.options.list))
	for i, option := range p.options.list {
		settings[i] = option.Name + ": " + option.Value
	}
	return "echo '{" + strings.Join(settings, ", ") + "}' > smetric.yaml && " +
		vllmRouterPolicy{SMetric, p.options.role}.deployment() + " --smetric-config smetric.yaml"
}

// work returns the cost of prefilling the uncached tokens at the end of a prompt.
func (p *smetric) work(uncached, length int) int64 {
	n, l := float64(BytesPerToken*uncached), float64(BytesPerToken*length)
	return int64(math.Ceil(p.linearCost*n + p.attentionCost*n*(l-n/2)))
}

func (p *smetric) choose(q query) choice {
	length := q.Prompt.Length
	limit := p.slack * (p.limitBase + p.limitPerChar*float64(BytesPerToken*length))
	var homeScore, leastScore float64
	home, least := noWorker, noWorker
	homeMeets, anyMeets, tied := false, false, false
	for step := range q.candidates {
		i := (p.decisions + step) % len(q.candidates)
		c := &q.candidates[i]
		if c.Down {
			continue
		}
		state := p.prefillsOf(q.workers[i])
		queued := float64(state.pendingWork + p.work(length-c.CacheHit, length))
		meets, score := true, queued
		if state.rate > 0 {
			meets = queued/state.rate <= limit
			q.setScore(i, "ttft_s", queued/state.rate)
		}
		if p.options.role == Colocated {
			score *= float64(c.NumRequests)
		}
		q.setScore(i, string(SMetric), score)
		anyMeets = anyMeets || meets
		if least == noWorker || score < leastScore {
			least, leastScore, tied = i, score, false
		} else if score == leastScore {
			tied = true
		}
		if home == noWorker || c.CacheHit > q.candidates[home].CacheHit {
			home, homeScore, homeMeets = i, score, meets
		}
	}
	p.decisions++

	away := choice{worker: least, score: new(leastScore), tieBreak: tied}
	away.fallbackScore = away.score
	switch {
	case q.Prompt.ThroughReply == 0:
		away.decision = FirstTurn
	case float64(q.candidates[home].CacheHit) <= p.hitRatio*float64(q.Prompt.ThroughReply):
		away.decision = LowHit
	case homeMeets:
		return choice{worker: home, decision: HomeMeets, score: new(homeScore), fallbackScore: away.score}
	case !anyMeets:
		return choice{worker: home, decision: NoneMeetsStick, score: new(homeScore), fallbackScore: away.score}
	default:
		away.decision = HomeRejected
	}
	return away
}

func (p *smetric) prefillsOf(w *worker) *prefills {
	state := p.prefills[w]
	if state == nil {
		state = &prefills{rate: p.prefillRate}
		p.prefills[w] = state
	}
	return state
}

func (p *smetric) started(l *leg, now time.Time) {
	p.prefillsOf(l.worker).pendingWork += p.work(l.pending, l.request.Prompt.Length)
	if p.prefillRate == 0 {
		p.startedAt[l] = now
	}
}

func (p *smetric) firstToken(l *leg, now time.Time) {
	start, learning := p.startedAt[l]
	if work := p.release(l); learning && work > 0 && now.After(start) {
		p.prefillsOf(l.worker).learn(float64(work) / now.Sub(start).Seconds())
	}
}

func (p *smetric) ended(l *leg, _ time.Time) {
	if !l.hasToken {
		p.release(l)
	}
}

// release takes a leg's work off its worker, and returns it.
func (p *smetric) release(l *leg) int64 {
	work := p.work(l.pending, l.request.Prompt.Length)
	p.prefillsOf(l.worker).pendingWork -= work
	delete(p.startedAt, l)
	return work
}

func (s *prefills) learn(rate float64) {
	if len(s.samples) == rateWindow {
		s.samples = slices.Delete(s.samples, 0, 1)
	}
	if s.samples = append(s.samples, rate); len(s.samples) >= leastRateSamples {
		sorted := append(make([]float64, 0, rateWindow), s.samples...)
		slices.Sort(sorted)
		s.rate = sorted[int(math.Round(rateQuantile*float64(len(sorted)-1)))]
	}
}
