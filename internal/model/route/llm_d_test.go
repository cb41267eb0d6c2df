package route

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/turnload/turnload/internal/schema"
)

// An endpoint is a worker as llm-d knows it. Its metrics are fresh unless they have an age.
type endpoint struct {
	hit, pending, requests int
	running, waiting       int
	usage                  float64
	age                    time.Duration
	unread, down           bool
	held                   *Held
}

func llmDConfig(policy PolicyName, options string) Config {
	config := DefaultConfig()
	config.Policy, config.Options = policy, strings.Fields(options)
	return config.Resolved()
}

func askLLMD(length int, endpoints []endpoint) query {
	q := query{Request: &Request{Prompt: Prompt{Length: length}}, now: time.Unix(100, 0), random: rand.New(rand.NewPCG(1, 0))}
	for _, e := range endpoints {
		c, w := loaded(e.requests, 0, e.pending, e.hit), new(worker)
		if c.Down = e.down; !e.unread {
			w.polled = Metrics{Running: e.running, Waiting: e.waiting, KVUsage: e.usage, At: q.now.Add(-e.age)}
		}
		if q.candidates, q.workers = append(q.candidates, c), append(q.workers, w); e.held != nil {
			q.held = append(q.held, *e.held)
		}
	}
	return q
}

func TestLLMDChooses(t *testing.T) {
	type all = []endpoint
	const (
		precise = "prefixMatchInfoProducerName=precise-prefix-cache-producer"
		limit   = 18 * 16444 // tokens to prefill
	)
	for _, c := range []struct {
		name      string
		policy    PolicyName
		options   string
		length    int // 1024 unless given
		endpoints all
		want      string // worker, decision and score
	}{
		{"three scores add up", LLMD, "", 0, all{{hit: 512, usage: 0.5}, {usage: 0.25}}, "0 llm_d 4.5"},
		{"the longest queue loses all, however short", LLMD, "", 0, all{{hit: 512, waiting: 1}, {}}, "1 llm_d 4"},
		{"a whole prompt outweighs it", LLMD, "", 0, all{{hit: 1024, waiting: 4}, {}}, "0 llm_d 5"},
		{"five waiting rule a worker out", LLMD, "", 0, all{{hit: 1024, waiting: 5}, {}}, "1 llm_d 4"},
		{"and so out of the queues' range", LLMD, "", 0, all{{waiting: 9}, {waiting: 2, hit: 1024}, {}}, "1 llm_d 5"},
		{"so does a KV usage of 0.8", LLMD, "", 0, all{{hit: 1024, usage: 0.8}, {usage: 0.75}}, "1 llm_d 2.5"},
		{"unless there is headroom", LLMD, "headroom=0.25", 0, all{{hit: 1024, usage: 0.875, waiting: 6}, {usage: 0.75}}, "0 llm_d 3.25"},
		{"and a stale reading", LLMD, "", 0, all{{hit: 1024, age: 201 * time.Millisecond}, {age: 200 * time.Millisecond}}, "1 llm_d 4"},
		{"if none is left, all stay", LLMD, "", 0, all{{hit: 1024, usage: 1}, {age: time.Hour}, {down: true}}, "0 saturated 5"},
		{"a worker never read has no score for load", LLMD, "", 0, all{{hit: 1024, unread: true}, {age: time.Hour}}, "1 saturated 4"},
		{"the default ignores what it has sent since the poll", LLMD, "", 0, all{{hit: 1024, requests: 50}, {}}, "0 llm_d 7"},
		{"a last short block counts as whole", LLMD, "", 961, all{{hit: 512}}, "0 llm_d 5.5"},
		{"only the start of a long prompt counts", LLMD, "", 500000, all{{hit: 131072}}, "0 llm_d 7"},
		{"the match's length may count", LLMD, "matchLengthWeight=0.5 matchLengthScaleTokens=2048", 0, all{{hit: 1024}}, "0 llm_d 5.875"},
		{"weights are options", LLMD, "queue-scorer=0 prefix-cache-scorer=1", 0, all{{hit: 512, waiting: 1}, {}}, "0 llm_d 2.5"},
		{"events tell of tiers", LLMD, precise + " cpu=0.5", 0, all{{held: &Held{Pool: 512, Host: 1024}}, {held: &Held{Pool: 704}}}, "0 llm_d 6.25"},

		{"agents stay with 0.8 of the prompt", LLMDAgentic, "queueThresholdTokens=1024", 1280, all{{hit: 1024, pending: 512}, {hit: 768}}, "0 affinity 0.25"},
		{"below that the fewest tokens win", LLMDAgentic, "queueThresholdTokens=2048", 0, all{{hit: 768, pending: 1024}, {}}, "1 llm_d_agentic 0.5"},
		{"they wait 18 s longer", LLMDAgentic, "queueThresholdTokens=2048", 0, all{{hit: 1024, pending: limit + 1}, {pending: 1}}, "0 affinity 0"},
		{"but no more", LLMDAgentic, "queueThresholdTokens=2048", 0, all{{hit: 1024, pending: limit + 1}, {}}, "1 load_override 0.5"},
		{"or for ever", LLMDAgentic, "maxTTFTPenaltyMs=0", 0, all{{hit: 1024, pending: 1 << 30}, {}}, "0 affinity 0"},
		{"or not at all", LLMDAgentic, "explorationProbability=1 queueThresholdTokens=2048", 0, all{{hit: 1024, pending: 2000}, {}}, "1 llm_d_agentic 0.5"},
		{"limits cannot undo the affinity", LLMDAgentic, "", 0, all{{hit: 1024, usage: 1}, {}}, "0 affinity 1"},
		{"they do place a new session", LLMDAgentic, "queueThresholdTokens=2048", 0, all{{usage: 0.8}, {pending: 512}}, "1 llm_d_agentic 0.25"},
		{"counting what the poll has missed", LLMDAgentic, "queueThresholdTokens=2048", 0, all{{requests: 7, running: 2}, {pending: 512, requests: 7, running: 3}}, "1 llm_d_agentic 0.25"},
	} {
		config := llmDConfig(c.policy, c.options)
		if err := config.CheckOptions(false); err != nil {
			t.Fatal(err)
		}
		got := NewRouter(config).pools[Colocated].policy.choose(askLLMD(cmp.Or(c.length, 1024), c.endpoints))
		if got := fmt.Sprintf("%d %s %v", got.worker, got.decision, *got.score); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestLLMDBreaksTiesEvenly(t *testing.T) {
	p, q := newPolicy(llmDConfig(LLMD, "")), askLLMD(1024, []endpoint{{}, {usage: 0.1}, {}, {down: true}, {}})
	var counts [5]int
	for range 3000 {
		if c := p.choose(q); c.tieBreak {
			counts[c.worker]++
		}
	}
	if min(counts[0], counts[2], counts[4]) < 900 || counts[1]+counts[3] > 0 {
		t.Errorf("the workers got %v", counts)
	}
}

func TestLLMDSizesItsOwnIndex(t *testing.T) {
	for _, c := range []struct {
		policy  PolicyName
		options string
		cache   CacheSize
		want    string // blocks x tokens
	}{
		{LLMD, "", CacheSize{Pool: 1600, Host: 1 << 20, Block: 16}, "100x64"},
		{LLMD, "", CacheSize{Pool: 1280, Block: 128}, "20x64"},
		{LLMD, "", CacheSize{}, "31250x64"},
		{LLMD, "autoTune=false blockSizeTokens=128 lruCapacityPerServer=7", CacheSize{Pool: 1600, Block: 16}, "7x128"},
		{LLMDAgentic, "", CacheSize{Pool: 1600, Block: 16}, "1570000x256"},
	} {
		r := NewRouter(llmDConfig(c.policy, c.options))
		r.Join(Server{Cache: c.cache})
		if got := fmt.Sprintf("%dx%d", r.Workers()[0].ShadowBlocks, r.BlockSize()); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestLLMDRemembersOnlyTheStartOfAPrompt(t *testing.T) {
	r := colocated(llmDConfig(LLMD, "maxPrefixTokensToMatch=200"), "a")
	prompt := TokenPrompt("", make([]uint32, 1000), r.BlockSize())
	decide(t, r, "", prompt)
	if hit, blocks := decide(t, r, "", prompt).Row.CacheHit, r.Workers()[0].CachedBlocks; hit != 192 || blocks != 3 {
		t.Errorf("a hit of %d in %d blocks, want 192 in 3", hit, blocks)
	}
}

func bothSides(prefill, decode PolicyName, options ...string) Config {
	config := DefaultConfig()
	config.PrefillRouting, config.DecodeRouting, config.Options = SideRouting(prefill), SideRouting(decode), options
	return config
}

func TestLLMDDecodeWorkers(t *testing.T) {
	// The first request stays open. The second has its prompt, which only one of the profiles prefers to an idle worker.
	for policy, wantSame := range map[PolicyName]bool{LLMD: true, LLMDAgentic: false} {
		r := disaggregated(bothSides(policy, policy), []string{"p"}, "d", "e")
		prompt := TokenPrompt("", make([]uint32, 1024), r.BlockSize())
		first, second := decide(t, r, "", prompt), decide(t, r, "", prompt)
		if same := first.Row.DecodeURL == second.Row.DecodeURL; same != wantSame {
			t.Errorf("%s decodes on %s and then on %s", policy, first.Row.DecodeURL, second.Row.DecodeURL)
		}
	}
}

func TestLLMDRefusesWhatItWouldNotFollow(t *testing.T) {
	for options, want := range map[string]string{
		"flowControl=true":              "holds requests back",
		"lruCapacityPerServer=9":        "does not apply", // autoTune would override it
		"affinityThreshold=0.5":         "does not apply",
		"refresh-metrics-interval=10ms": "from 50ms",
		"refresh-metrics-interval=50":   "must be a duration",
		"speculativeIndexing=true":      "does not apply",
	} {
		if err := llmDConfig(LLMD, options).CheckOptions(false); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", options, err, want)
		}
	}
}

// describePicker lists the profiles of a config, with each plugin's weight and parameters.
func describePicker(t *testing.T, text string) (description string) {
	var config struct {
		Plugins []struct {
			Type, Name string
			Parameters map[string]any
		}
		Profiles []struct {
			Name    string
			Plugins []struct {
				Ref    string `yaml:"pluginRef"`
				Weight float64
			}
		} `yaml:"schedulingProfiles"`
	}
	if err := yaml.Unmarshal([]byte(text), &config); err != nil {
		t.Fatalf("%v in\n%s", err, text)
	}
	types := make(map[string]string)
	for _, plugin := range config.Plugins {
		types[cmp.Or(plugin.Name, plugin.Type)] = plugin.Type
		description += fmt.Sprintln(plugin.Type, plugin.Parameters)
	}
	for _, profile := range config.Profiles {
		description += profile.Name + ":"
		for _, plugin := range profile.Plugins {
			description += fmt.Sprintf(" %s*%v", types[plugin.Ref], plugin.Weight)
		}
		description += "\n"
	}
	return description
}

func TestLLMDGivesItsOwnConfig(t *testing.T) {
	for _, c := range []struct {
		config Config
		want   []string
	}{
		{llmDConfig(LLMD, "prefix-cache-scorer=4.5 kvCacheUtilThreshold=0.9"), []string{
			"default: queue-scorer*2 kv-cache-utilization-scorer*2 prefix-cache-scorer*4.5\n", "kvCacheUtilThreshold:0.9",
		}},
		{llmDConfig(LLMDAgentic, ""), []string{
			"default: prefix-cache-affinity-filter*0 token-load-scorer*1\n", "peakPrefillThroughput:16444", "inflight-load-producer",
			"autoTune:false blockSizeTokens:256 lruCapacityPerServer:1570000 maxPrefixTokensToMatch:262144",
		}},
		{llmDConfig(LLMD, "prefixMatchInfoProducerName="+preciseProducer), []string{"prefixMatchInfoProducerName:" + preciseProducer, "name:cpu weight:0.8"}},
		{bothSides(LLMDAgentic, LLMD, "decode.active-request-scorer=7"), []string{
			"prefill: prefill-filter*0 prefix-cache-affinity-filter*0 token-load-scorer*1\ndecode: decode-filter*0 prefix-cache-scorer*3 active-request-scorer*7\n",
		}},
		{bothSides(InTurn, LLMDAgentic), []string{"prefill: prefill-filter*0\ndecode: decode-filter*0 active-request-scorer*1\n"}},
	} {
		deployments := c.config.Deployments(c.config.Policy == "")
		if len(deployments) != 1 {
			t.Fatalf("got %v, want one", deployments)
		}
		for _, want := range c.want {
			if got := describePicker(t, deployments[0].Text); !strings.Contains(got, want) {
				t.Errorf("%q is not in\n%s", want, got)
			}
		}
	}
}

func TestLLMDCountsWholeBlocksUntilTheFirstToken(t *testing.T) {
	r := colocated(llmDConfig(LLMDAgentic, "queueThresholdTokens=1024"), "a")
	short := func() *Assignment { return decide(t, r, "", Prompt{Length: 10}) }
	answered, dropped := short(), short()
	r.FirstToken(answered, time.Unix(2, 0))
	r.End(answered, schema.Finished, time.Unix(2, 0))
	r.End(dropped, schema.Abandoned, time.Unix(2, 0))
	if got := fmt.Sprint(*dropped.Row.ChosenScore, *short().Row.ChosenScore, *short().Row.ChosenScore); got != "0.5 0.75 0.5" {
		t.Errorf("scores of %s, want those of 2, 1 and 2 blocks of 256", got)
	}
}
