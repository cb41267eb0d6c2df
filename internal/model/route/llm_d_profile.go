package route

import "time"

// An llmDScorer is one of llm-d's scoring plugins.
type llmDScorer int

const (
	queueScorer llmDScorer = iota
	kvCacheScorer
	prefixScorer
	tokenLoadScorer
	activeRequestScorer
	llmDScorers
)

func (s llmDScorer) String() string {
	return [llmDScorers]string{"queue-scorer", "kv-cache-utilization-scorer", "prefix-cache-scorer", "token-load-scorer", "active-request-scorer"}[s]
}

// The types of llm-d's other plugins.
const (
	affinityFilter      = "prefix-cache-affinity-filter"
	utilizationDetector = "utilization-detector"
	approximateProducer = "approx-prefix-cache-producer"
	preciseProducer     = "precise-prefix-cache-producer"
	inFlightProducer    = "inflight-load-producer"
)

// An llmDProfile is a scheduling profile with the parameters of its plugins.
// An option that is named after a scorer is its weight; the others have their parameter's name.
type llmDProfile struct {
	name    PolicyName
	options *options
	// parameters are the options of each type of plugin.
	parameters map[string][]Option

	weights           [llmDScorers]float64
	matchLengthWeight float64
	matchLengthScale  int
	maxTokenLoad      int

	affinity struct {
		threshold       float64 // 0 without the filter
		exploration     float64
		maxPenaltyMs    float64
		tokensPerSecond float64
	}
	limits struct {
		waiting           int
		kvUsage, headroom float64
		staleness         time.Duration
	}
	// countsInFlight says that some plugin needs the inflight-load-producer, whose counts the limits then use too.
	countsInFlight  bool
	refreshInterval time.Duration
	llmDIndex
}

// llmDDefaults are what a profile sets.
type llmDDefaults struct {
	name PolicyName
	// weights are also those of prefill workers. Decode workers have theirs from llm-d's disaggregated guides for agents.
	weights, decodeWeights [llmDScorers]float64
	hasAffinity            bool
	tokensPerSecond        float64
	index                  llmDIndex
}

func newLLMD(o *options) policy {
	return &llmD{padding: make(map[*worker]int), llmDProfile: readLLMDProfile(o, llmDDefaults{
		name:            LLMD,
		weights:         [llmDScorers]float64{queueScorer: 2, kvCacheScorer: 2, prefixScorer: 3},
		decodeWeights:   [llmDScorers]float64{activeRequestScorer: 2, prefixScorer: 3},
		tokensPerSecond: 15928,
		index:           llmDIndex{autoTune: true, entries: 31250, blockTokens: llmDLeastBlock, maxTokens: 131072},
	})}
}

func newLLMDAgentic(o *options) policy {
	return &llmD{padding: make(map[*worker]int), llmDProfile: readLLMDProfile(o, llmDDefaults{
		name:          LLMDAgentic,
		weights:       [llmDScorers]float64{tokenLoadScorer: 1},
		decodeWeights: [llmDScorers]float64{activeRequestScorer: 1},
		hasAffinity:   true, tokensPerSecond: 16444,
		index: llmDIndex{entries: 1570000, blockTokens: 256, maxTokens: 262144},
	})}
}

func readLLMDProfile(o *options, usual llmDDefaults) llmDProfile {
	p := llmDProfile{name: usual.name, options: o, parameters: make(map[string][]Option)}
	p.readScorers(usual)
	// A decode worker has no prefill to wait for.
	if o.role != Decode && o.flag(affinityFilter, usual.hasAffinity, "keep only the workers that have most of the prompt") {
		p.readAffinity(usual.tokensPerSecond)
	}
	p.readLimits()
	p.readIndex(usual.index)
	p.countsInFlight = o.role != Colocated || p.weights[tokenLoadScorer]+p.weights[activeRequestScorer]+p.affinity.maxPenaltyMs > 0
	p.refreshInterval = o.duration("refresh-metrics-interval", 50*time.Millisecond, 50*time.Millisecond, time.Hour, "how often each worker's metrics are read")
	if o.flag("flowControl", false, "hold requests back while the workers are saturated; only false is modelled") {
		o.refuse("flowControl is not modelled: it holds requests back, and turnload's router sends each one at once")
	}
	return p
}

// plugin takes the options that read asks for as a plugin's parameters.
func (p *llmDProfile) plugin(kind string, read func(o *options)) {
	before := len(p.options.list)
	read(p.options)
	p.parameters[kind] = p.options.list[before:]
}

func (p *llmDProfile) readScorers(usual llmDDefaults) {
	weights := usual.weights
	if p.options.role == Decode {
		weights = usual.decodeWeights
	}
	for scorer, favours := range [llmDScorers]string{
		queueScorer: "a short queue", kvCacheScorer: "low KV usage", prefixScorer: "a cached prompt",
		tokenLoadScorer: "few tokens to prefill", activeRequestScorer: "few open requests",
	} {
		if scorer := llmDScorer(scorer); scorer != tokenLoadScorer || p.options.role != Decode {
			p.weights[scorer] = p.options.number(scorer.String(), weights[scorer], 0, 1e6, "weight of "+favours)
		}
	}
	if p.weights[prefixScorer] > 0 {
		p.plugin(prefixScorer.String(), func(o *options) {
			p.matchLengthWeight = o.number("matchLengthWeight", 0, 0, 1, "part of the prefix score that goes by the match's length, not its share")
			p.matchLengthScale = o.count("matchLengthScaleTokens", 8192, 1, 1<<30, "match that gets the full score for length")
		})
	}
	if p.weights[tokenLoadScorer] > 0 {
		p.plugin(tokenLoadScorer.String(), func(o *options) {
			p.maxTokenLoad = o.count("queueThresholdTokens", 4194304, 1, 1<<30, "tokens to prefill at which their score is 0")
		})
	}
}

func (p *llmDProfile) readAffinity(tokensPerSecond float64) {
	f := &p.affinity
	p.plugin(affinityFilter, func(o *options) {
		f.threshold = o.number("affinityThreshold", 0.8, 0, 1, "share of the prompt that a worker must have")
		f.exploration = o.number("explorationProbability", 0, 0, 1, "chance that a request skips the affinity")
		f.maxPenaltyMs = o.number("maxTTFTPenaltyMs", 18000, 0, 1e9, "longer wait for prefill that ends the affinity; 0 for none")
		f.tokensPerSecond = o.number("peakPrefillThroughput", tokensPerSecond, 1, 1e9, "tokens a second, from which that wait is estimated")
	})
}

func (p *llmDProfile) readLimits() {
	limits := &p.limits
	p.plugin(utilizationDetector, func(o *options) {
		limits.waiting = o.count("queueDepthThreshold", 5, 1, 1<<30, "waiting requests from which a worker is left out")
		limits.kvUsage = o.number("kvCacheUtilThreshold", 0.8, 0.001, 1, "KV usage from which a worker is left out")
		limits.staleness = o.duration("metricsStalenessThreshold", 200*time.Millisecond, time.Millisecond, 24*time.Hour, "age of metrics above which a worker is left out")
		limits.headroom = o.number("headroom", 0, 0, 1e6, "share by which a worker may exceed the first two")
	})
}

func (p *llmDProfile) readIndex(usual llmDIndex) {
	x := &p.llmDIndex
	*x = usual
	x.shadowBlock = p.options.config.BlockSize
	x.precise = p.options.choice("prefixMatchInfoProducerName", []string{approximateProducer, preciseProducer}, "the index; the precise one needs KV events, and so --virtual") == preciseProducer
	if o := p.options; x.precise {
		x.blockTokens = o.count("blockSizeTokens", 16, 1, 1<<20, "tokens in a block of the index")
		x.gpuWeight = o.number("gpu", 1, 0, 1, "weight of a block in the pool")
		x.cpuWeight = o.number("cpu", 0.8, 0, 1, "weight of a block in host memory")
		return
	}
	p.plugin(approximateProducer, func(o *options) {
		// With autoTune, llm-d ignores the next two wherever the engine tells its blocks.
		if x.autoTune = o.flag("autoTune", usual.autoTune, "give the index as many entries as the engine has blocks"); x.autoTune {
			x.blockTokens, x.entries = llmDLeastBlock, 31250
		} else {
			x.blockTokens = o.count("blockSizeTokens", usual.blockTokens, llmDLeastBlock, 1<<20, "tokens in a block of the index")
			x.entries = o.count("lruCapacityPerServer", usual.entries, 1, 1<<26, "blocks that the index remembers of a worker")
		}
		x.maxTokens = o.count("maxPrefixTokensToMatch", usual.maxTokens, x.blockTokens, 1<<30, "tokens of a prompt that the index looks at")
	})
}
