package grid

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/experiment/run"
	"github.com/turnload/turnload/internal/ingest/synth"
	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/workload"
)

// A policy is a name and its options as words, such as "cache_aware router=smg".
type policy string

const ours = policy(route.WorkingSet)

// rivals returns every other policy, and Dynamo as its documentation offers it for agents.
func rivals() (all []policy) {
	for _, variant := range route.EveryVariant(false) {
		p := policy(variant.Name())
		if p != ours {
			all = append(all, p)
		}
		if p == "dynamo" {
			all = append(all, "dynamo session_affinity=1h")
		}
	}
	return all
}

func (p policy) settings() string {
	return "policy=" + strings.Join(strings.Fields(string(p)), " policy-option=")
}

// The trace of a workload profile has the size of that in docs/experiments.md.
const profileSessions, profileContext = 500, 262_144

// A player makes virtual runs in this process. It loads each trace once.
type player struct {
	testing.TB
	traces map[string]*workload.Trace
}

func newPlayer(tb testing.TB) *player {
	return &player{tb, make(map[string]*workload.Trace)}
}

func (p *player) check(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

func (p *player) setUp(c cell, policy policy, seed int) setup.Setup {
	s := setup.New(setup.SRR)
	// The salt decides the sessions' ids, which some policies hash.
	for setting := range strings.FieldsSeq(fmt.Sprintf("%s %s seed=%d salt=grid%[3]d", c.settings(), policy.settings(), seed)) {
		key, value, _ := strings.Cut(setting, "=")
		p.check(s.Set(key, value))
	}
	if t := c.traffic; t.sharedTrace != "" {
		p.check(s.Set("trace", testenv.Shared(p, t.sharedTrace)))
	} else if t.profile != "" {
		p.check(s.Set("trace", t.profile+".jsonl.zst"))
	}
	p.check(run.Resolve(&s, os.Getenv))
	return s
}

// commands returns the command lines that give the figures of play.
func (p *player) commands(c cell, policy policy, seed int) [][]string {
	s := p.setUp(c, policy, seed)
	commands := [][]string{s.CommandLine()}
	if profile := c.traffic.profile; profile != "" {
		const synthesize = "turnload trace synth --profile %s --sessions %d --max-context %d -o %s"
		return slices.Insert(commands, 0, strings.Fields(fmt.Sprintf(synthesize, profile, profileSessions, profileContext, s.Trace.Path)))
	}
	return commands
}

func (p *player) trace(t traffic, s *setup.Setup) *workload.Trace {
	if p.traces[t.name] == nil {
		var whole *workload.Trace
		if t.profile != "" {
			whole = testenv.Must(synth.Agents(synth.Options{Profile: t.profile, Seed: 42, Sessions: profileSessions, MaxContext: profileContext}))
		} else {
			whole = testenv.Must(s.OpenTrace(p.Context()))
		}
		p.traces[t.name] = testenv.Must(s.Edit(whole))
	}
	return p.traces[t.name]
}

// figures are those of a run's steady window, in percent.
type figures struct {
	Attainment float64 `json:"attainment"`
	HitRatio   float64 `json:"hit_ratio"`
}

func (p *player) play(c cell, policy policy, seed int) figures {
	spec := run.Spec{Setup: p.setUp(c, policy, seed)}
	spec.Workload = p.trace(c.traffic, &spec.Setup)
	spec.UseTrace(spec.Workload)
	steady, err := spec.Measure(p.Context())
	if err != nil || steady.SkippedCount > 0 || steady.SLOAttainment == nil {
		p.Fatalf("%s, %s, seed %d: %d requests sent, %d too long, error %v", c.name, policy, seed, steady.RequestCount, steady.SkippedCount, err)
	}
	return figures{100 * *steady.SLOAttainment, 100 * stats.Or(steady.PrefixCacheHitRatio, 0)}
}
