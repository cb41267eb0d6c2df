package routers_test

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/testing/testenv"
)

// A duel gives the model and Dynamo's selector the same requests. The selector is asked for its choice,
// and is then made to book the model's, so that the two stay in one state whatever they choose.
type duel struct {
	// options set up both. With others, the model has those instead.
	options, others string
	decisions       int
	role            route.Role
	blockSize       int
}

// A tally counts a duel's decisions.
type tally struct {
	// agreed are those in which the selector chose the model's worker, or one of its equals.
	agreed, tied, sameCost int
	// These chose a worker of the lowest cost.
	modelCheapest, realCheapest int
}

const duelWorkers = 6

// So that no prompt expires, however long the test takes.
const approximate = "use_kv_events=false router_ttl_secs=1h "

func TestRealDynamoSelectorAgreesWithTheModel(t *testing.T) {
	testenv.Real(t)
	for name, d := range map[string]duel{
		"defaults":          {decisions: 2000},
		"approximate index": {options: approximate, decisions: 1000},
		"weights":           {options: "overlap_score_credit=1.5 prefill_load_scale=3 decode_active_request_weight=20 host_cache_hit_weight=0.4 disk_cache_hit_weight=0.1"},
		"decay":             {options: "overlap_score_credit_decay=2 prefill_load_scale=4"},
		"long blocks":       {options: approximate + "decode_active_request_weight=5 overlap_score_credit_decay=1", blockSize: 64},
		"predicted prompts": {options: "router_predicted_ttl_secs=1h"},
		"session affinity":  {options: "session_affinity=1h"},
		"no reuse assumed":  {options: approximate + "router_assume_kv_reuse=false"},
		"no prefill load":   {options: "router_track_prefill_tokens=false overlap_score_credit=0.5"},
		// The selector knows no roles, so it gets as options what the frontend sets for decode workers.
		"decode workers": {
			options: "decode_active_request_weight=3 overlap_score_credit=0 router_assume_kv_reuse=false router_track_prefill_tokens=false",
			others:  "decode_active_request_weight=3", role: route.Decode,
		},
	} {
		t.Run(name, func(t *testing.T) {
			d.decisions = cmp.Or(d.decisions, 500)
			got := d.play(t)
			if 100*min(got.agreed, got.sameCost) < 99*d.decisions || 10*got.tied > d.decisions {
				t.Error("want 99% to agree in choice and in cost, and at most 10% tied")
			}
		})
	}
}

func TestRealDynamoSelectorTellsWrongModels(t *testing.T) {
	testenv.Real(t)
	for name, others := range map[string]string{
		"shared blocks count twice":     "router_assume_kv_reuse=false",
		"host memory is as good as GPU": "host_cache_hit_weight=1",
		"evictions go unseen":           approximate,
	} {
		t.Run(name, func(t *testing.T) {
			if got := (duel{others: others, decisions: 500}).play(t); got.agreed >= 495 {
				t.Error("it would pass for right")
			}
		})
	}
}

func TestRealDynamoSelectorDrawsAsTheModelDoes(t *testing.T) {
	const decisions = 2000
	got := duel{options: approximate + "router_temperature=0.3", decisions: decisions}.play(t)
	// The difference of the two counts has a standard deviation of at most this.
	if deviation := math.Sqrt(decisions / 2); math.Abs(float64(got.realCheapest-got.modelCheapest)) > 5*deviation || 100*got.sameCost < 99*decisions {
		t.Error("want the same costs, and the cheapest worker drawn about as often")
	}
}

func TestRealDynamoFrontendHasTheModelsOptions(t *testing.T) {
	for _, options := range []string{"", "use_kv_events=false router_approximate_cache_policy=lru router_ttl_secs=1.5 session_affinity=90m"} {
		settings := startSelector(t, options).settings
		for _, option := range route.Dynamo.Options(dynamoConfig(options).Options...) {
			setting, exists := settings[option.Name]
			want := option.Value
			if duration, err := time.ParseDuration(want); err == nil {
				want = fmt.Sprint(duration.Seconds())
			}
			if got := fmt.Sprint(cmp.Or[any](setting, 0)); !exists || got != want || settings["router_mode"] != "kv" {
				t.Errorf("with %q, the frontend has %s=%s in the mode %s, and the model %s", options, option.Name, got, settings["router_mode"], want)
			}
		}
	}
}

// An openRequest is one that both routers count.
type openRequest struct {
	selection
	assignment *route.Assignment
	blocks     []uint64
	worker     int
}

// A match is a duel under way.
type match struct {
	duel
	tally
	real   *selector
	model  *route.Router
	caches [duelWorkers]tieredCache
	costs  map[string]float64 // the model's, of each worker that the selector chose
}

func (d duel) play(t *testing.T) tally {
	m := d.start(t)
	random := rand.New(rand.NewPCG(1, 2))
	agents := newAgents(random)
	var prefilling, decoding []*openRequest
	takeAny := func(list *[]*openRequest) *openRequest {
		i := random.IntN(len(*list))
		request := (*list)[i]
		*list = slices.Delete(*list, i, i+1)
		return request
	}
	for number := range d.decisions {
		session, tokens := agents.nextTurn()
		prefilling = append(prefilling, m.decide(selection{ID: strconv.Itoa(number), Session: session, Tokens: tokens}))
		for random.IntN(len(prefilling)+1) > 5 {
			decoding = append(decoding, m.firstToken(takeAny(&prefilling)))
		}
		for random.IntN(len(decoding)+1) > 12 {
			request := takeAny(&decoding)
			m.model.End(request.assignment, schema.Finished, time.Time{})
			m.real.call("free_reservation", request.ID)
		}
	}
	for id, cost := range m.real.costs() {
		if own, ok := m.costs[id]; ok && math.Abs(own-cost) < 1e-3 {
			m.sameCost++
		}
	}
	t.Logf("of %d decisions: %+v", d.decisions, m.tally)
	return m.tally
}

func (d duel) start(t *testing.T) *match {
	config := dynamoConfig(cmp.Or(d.others, d.options))
	config.DecodeRouting, config.BlockSize = route.SideRouting(route.Dynamo), d.blockSize
	m := &match{duel: d, real: startSelector(t, d.options), model: route.NewRouter(config), costs: make(map[string]float64)}
	for worker := range duelWorkers {
		m.model.Join(route.Server{Role: d.role, Cache: route.CacheSize{Block: d.blockSize}})
		m.real.call("join", worker, m.model.BlockSize())
	}
	if d.role == route.Decode {
		m.model.Join(route.Server{Role: route.Prefill})
	}
	return m
}

func (m *match) decide(s selection) *openRequest {
	prompt := route.TokenPrompt("", s.Tokens, m.model.BlockSize())
	a := testenv.Must(m.model.Decide(route.Request{Session: s.Session, Prompt: prompt, Held: func(place route.Place) route.Held {
		return m.caches[place.Index].held(prompt.Blocks, m.model.BlockSize())
	}}, time.Time{}))
	chosen, costs := a.Last().Index, make([]float64, duelWorkers)
	for _, c := range a.Row.Candidates {
		if c.Index < duelWorkers {
			costs[c.Index] = c.Scores["dynamo_cost"]
		}
	}
	equals := func(cost float64) (workers []int) {
		for worker := range costs {
			if math.Abs(costs[worker]-cost) < 1e-9 {
				workers = append(workers, worker)
			}
		}
		return workers
	}
	acceptable, cheapest := equals(costs[chosen]), equals(slices.Min(costs))
	if a.Row.Decision == route.Affinity {
		acceptable = []int{chosen}
	}
	asked := s
	asked.ID = "ask-" + s.ID
	realChoice := m.real.call("select", asked)
	count(&m.agreed, slices.Contains(acceptable, realChoice))
	count(&m.tied, len(acceptable) > 1)
	count(&m.modelCheapest, slices.Contains(cheapest, chosen))
	count(&m.realCheapest, slices.Contains(cheapest, realChoice))

	s.Allowed, m.costs[asked.ID] = []int{chosen}, costs[realChoice]
	m.real.call("book", s)
	return &openRequest{s, a, prompt.Blocks, chosen}
}

func count(counter *int, holds bool) {
	if holds {
		*counter++
	}
}

func (m *match) firstToken(r *openRequest) *openRequest {
	m.model.FirstToken(r.assignment, time.Time{})
	m.real.call("prefill_complete", r.ID)
	if m.real.settings["use_kv_events"] == true {
		m.real.call("publish", r.worker, r.Tokens, r.blocks, m.caches[r.worker].store(r.blocks))
	}
	return r
}

// A tieredCache is a worker's pool, host memory and store. Each keeps the blocks of its last few prompts.
type tieredCache struct {
	prompts [][]uint64
	users   [3]map[uint64]int
}

// store returns the blocks that each tier evicts.
func (c *tieredCache) store(blocks []uint64) (evicted [3][]uint64) {
	c.prompts = append(c.prompts, blocks)
	for tier, kept := range []int{3, 8, 16} {
		if c.users[tier] == nil {
			c.users[tier] = make(map[uint64]int)
		}
		for _, block := range blocks {
			c.users[tier][block]++
		}
		if len(c.prompts) <= kept {
			continue
		}
		for _, block := range slices.Backward(c.prompts[len(c.prompts)-1-kept]) {
			if c.users[tier][block]--; c.users[tier][block] == 0 {
				evicted[tier] = append(evicted[tier], block)
			}
		}
	}
	return evicted
}

func (c *tieredCache) held(blocks []uint64, blockSize int) route.Held {
	tokens := func(tier int) (length int) {
		for length < len(blocks) && c.users[tier][blocks[length]] > 0 {
			length++
		}
		return length * blockSize
	}
	return route.Held{Pool: tokens(0), Host: tokens(1), External: tokens(2)}
}

// agents are sessions that grow turn by turn. A new one starts from one of three system prompts, or forks another.
type agents struct {
	random   *rand.Rand
	systems  [3][]uint32
	names    [40]int
	contexts [40][]uint32
	started  int
}

func newAgents(random *rand.Rand) *agents {
	a := &agents{random: random}
	for i := range a.systems {
		a.systems[i] = a.extend(nil, 500)
	}
	return a
}

func (a *agents) extend(tokens []uint32, most int) []uint32 {
	tokens = slices.Clip(tokens)
	for range 20 + a.random.IntN(most) {
		tokens = append(tokens, a.random.Uint32N(1000))
	}
	return tokens
}

func (a *agents) nextTurn() (session string, tokens []uint32) {
	i := a.random.IntN(len(a.contexts))
	if a.contexts[i] == nil || a.random.IntN(8) == 0 {
		parent := a.contexts[a.random.IntN(len(a.contexts))]
		a.started++
		a.names[i], a.contexts[i] = a.started, a.systems[a.random.IntN(len(a.systems))]
		if parent != nil && a.random.IntN(4) == 0 {
			a.contexts[i] = parent[:a.random.IntN(len(parent))]
		}
	}
	a.contexts[i] = a.extend(a.contexts[i], 250)
	return strconv.Itoa(a.names[i]), a.contexts[i]
}
