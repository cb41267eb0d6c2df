package sglang_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"testing"

	simulated "github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/testing/realtest"
	"github.com/turnload/turnload/internal/testing/testenv"
)

// A conversation is its tokens for SGLang, and its spans for the simulator.
type conversation struct {
	tokens  []int
	content simulated.Content
}

// add appends tokens as a span with a name that no other has.
func (c conversation) add(name int, tokens []int) conversation {
	all := slices.Concat(c.tokens, tokens)
	return conversation{all, slices.Clone(c.content).Append(uint64(name), len(all))}
}

// A turn is one request. Its reply has its full length, whether or not it may stop.
type turn struct {
	prompt  conversation
	name    int // of the reply
	length  int
	mayStop bool
}

type reply struct {
	Tokens []int `json:"output_ids"`
}

// generate sends turns in one message, so that they reach the scheduler together, and returns the replies.
func (e engine) generate(t *testing.T, turns []turn) (replies []reply) {
	t.Helper()
	type sampling struct {
		Most        int     `json:"max_new_tokens"`
		Least       int     `json:"min_new_tokens"`
		IgnoreEOS   bool    `json:"ignore_eos"`
		Temperature float64 `json:"temperature"`
	}
	var body struct {
		Prompts  [][]int    `json:"input_ids"`
		Sampling []sampling `json:"sampling_params"`
	}
	for _, u := range turns {
		body.Prompts = append(body.Prompts, u.prompt.tokens)
		body.Sampling = append(body.Sampling, sampling{Most: u.length, Least: u.length, IgnoreEOS: !u.mayStop})
	}
	response := testenv.Must(http.Post(e.url+"/generate", "application/json", bytes.NewReader(testenv.Must(json.Marshal(body)))))
	defer response.Body.Close()
	if err := json.NewDecoder(response.Body).Decode(&replies); err != nil || len(replies) != len(turns) {
		t.Fatalf("%s with %d replies: %v", response.Status, len(replies), err)
	}
	// The scheduler answers this, so it has logged its last batch and will find itself idle.
	if !testenv.Answers(e.url + "/server_info") {
		t.Fatal("the scheduler does not answer")
	}
	return replies
}

// playWaves has sessions with one system prompt take their turns in waves, each more than the pool holds.
func (e engine) playWaves(t *testing.T) (waves [][]turn) {
	random, names := rand.New(rand.NewPCG(5, 0)), 1000
	say := func(c conversation, length int) conversation {
		names++
		return c.add(names, slices.Repeat([]int{names}, length))
	}
	sessions := slices.Repeat([]conversation{say(conversation{}, 70)}, 16)
	// Only replies that may stop are retracted: with ignore_eos, SGLang reserves them whole.
	for _, wave := range []struct {
		message, shortest, longest int
		mayStop                    bool
	}{{8, 100, 104, true}, {150, 1, 20, false}, {20, 50, 54, true}} {
		random.Shuffle(len(sessions), func(i, j int) { sessions[i], sessions[j] = sessions[j], sessions[i] })
		var turns []turn
		for _, c := range sessions {
			prompt := say(c, 1+random.IntN(wave.message))
			names++
			turns = append(turns, turn{prompt, names, wave.shortest + random.IntN(wave.longest-wave.shortest), wave.mayStop})
		}
		for i, reply := range e.generate(t, turns) {
			sessions[i] = turns[i].prompt.add(turns[i].name, reply.Tokens)
		}
		waves = append(waves, turns)
	}
	return waves
}

// A batch is one step. One that decodes has only its number of requests.
type batch struct{ requests, computed, cached int }

// A history is an engine's batches, and the number of requests that it retracted.
type history struct {
	batches   []batch
	retracted int
}

var batchLine = regexp.MustCompile(`Prefill batch, #new-seq: (\d+), #new-token: (\d+), #cached-token: (\d+)|Decode batch, #running-req: (\d+)|#retracted_reqs: (\d+)`)

func readHistory(log string) (h history) {
	for _, match := range batchLine.FindAllStringSubmatch(log, -1) {
		number := func(i int) int { return testenv.Must(strconv.Atoi(match[i])) }
		switch {
		case match[1] != "":
			h.batches = append(h.batches, batch{number(1), number(2), number(3)})
		case match[4] != "":
			h.batches = append(h.batches, batch{requests: number(4)})
		default:
			h.retracted += number(5)
		}
	}
	return h
}

// simulate plays each wave to its end.
func simulate(config simulated.Config, waves [][]turn) (h history) {
	e := simulated.New(config, nil)
	for _, wave := range waves {
		for _, u := range wave {
			r := simulated.NewSpanRequest("", slices.Clone(u.prompt.content), uint64(u.name), u.length)
			if u.mayStop {
				r.Limit = u.length
			}
			e.Add(r)
		}
		for step := e.Schedule(0); len(step.Work) > 0; step = e.Schedule(0) {
			b := batch{requests: len(step.Work)}
			for _, w := range step.Work {
				if w.Prefill {
					b.computed += w.Tokens
				}
				if w.New || w.Resumed {
					b.cached += w.Context
				}
			}
			h.batches = append(h.batches, b)
			e.Complete()
		}
	}
	h.retracted = int(e.Status().Preemptions)
	return h
}

// agreesFor returns the number of batches before the first that differs.
func (h history) agreesFor(other history) (same int) {
	for same < min(len(h.batches), len(other.batches)) && h.batches[same] == other.batches[same] {
		same++
	}
	return same
}

func (h history) String() string {
	var prefills, computed, cached int
	for _, b := range h.batches {
		prefills, computed, cached = prefills+min(b.computed, 1), computed+b.computed, cached+b.cached
	}
	return fmt.Sprintf("%d batches, %d with prefills; %d tokens computed and %d cached; %d retracted", len(h.batches), prefills, computed, cached, h.retracted)
}

func TestRealSchedulerIsTheSimulators(t *testing.T) {
	realtest.Isolated(t)
	const pool, chunk, places = 960, 64, 14
	for name, c := range map[string]struct {
		port, flags string
		page        int
	}{
		"overlap": {"32000", "", 1},
		"pages":   {"33000", "--disable-overlap-schedule", 16},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// An engine of its own, since SGLang's choices depend on how often it has looked at its queue.
			e := startEngine(t, c.port, fmt.Sprintf("%s --page-size %d --max-total-tokens %d --chunked-prefill-size %d --max-running-requests %d --decode-log-interval 1 --skip-server-warmup",
				c.flags, c.page, pool, chunk, places))
			e.Await(t, e.url+"/server_info")
			waves := e.playWaves(t)
			want := readHistory(e.Output())

			config := simulated.Config{
				Kind: simulated.SGLang, MaxBatchedTokens: chunk, MaxSeqs: places, Async: name == "overlap",
				CacheConfig: simulated.CacheConfig{Blocks: pool / c.page, HashUnit: c.page, ContextParallel: 1, PrefixCaching: true},
			}
			got := simulate(config, waves)
			config.Kind = simulated.VLLM
			asVLLM := simulate(config, waves)
			same := got.agreesFor(want)
			t.Logf("real: %v\nsimulated: %v; the first %d equal\nby vLLM's rules: %v; the first %d equal", want, got, same, asVLLM, asVLLM.agreesFor(want))
			if !slices.Equal(got.batches, want.batches) || got.retracted != want.retracted {
				t.Errorf("the simulator goes on with %v, and SGLang with %v", got.batches[same:], want.batches[same:])
			}
			if want.retracted == 0 || slices.Equal(asVLLM.batches, want.batches) {
				t.Error("the load does not retract, or does not tell the schedulers apart")
			}
		})
	}
}
