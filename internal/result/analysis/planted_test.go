package analysis_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/testing/testrun"
	"github.com/turnload/turnload/metrics"
)

// A plant plays requests on the simulator's engines in virtual time. Its
// engines prefill 20,000 tokens a second and take 10 ms a step.
type plant struct {
	config   engine.Config
	workers  [3][]*planted
	sessions int
}

type planted struct {
	turn
	request     *engine.Request
	first, last time.Duration
	admitted    bool
}

func newPlant() *plant {
	p := &plant{config: engine.Config{
		MaxBatchedTokens: 8192, MaxSeqs: 64, CacheConfig: engine.CacheConfig{Blocks: 20_000, HashUnit: 16, ContextParallel: 1, PrefixCaching: true},
		Cost: engine.Cost{Step: 10 * time.Millisecond, Token: 50 * time.Microsecond, Scale: 1},
	}}
	// The background is light, and meets every SLO of the tests.
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 120 {
		p.send(turn{Session: p.session(), At: float64(i) / 2, Input: 200 + random.IntN(400), Output: 20}, i%3)
	}
	return p
}

func (p *plant) session() int {
	p.sessions++
	return p.sessions
}

// send adds a turn, whose prompt extends its session's earlier ones.
func (p *plant) send(t turn, worker int) {
	t.Worker = fmt.Sprint("w", worker)
	request := p.config.NewRequest("cmpl-"+t.ID()+"-0", slices.Repeat([]uint32{uint32(t.Session)}, t.Input), t.Output)
	request.Arrival = folder.Duration(t.At)
	p.workers[worker] = append(p.workers[worker], &planted{turn: t, request: request})
}

func (p *plant) play(sent []*planted) (steps []schema.Step, snapshots []schema.Snapshot) {
	e, of := engine.New(p.config, nil), make(map[*engine.Request]*planted)
	slices.SortStableFunc(sent, func(a, b *planted) int { return int(a.request.Arrival - b.request.Arrival) })
	for _, s := range sent {
		of[s.request] = s
		e.Add(s.request)
	}
	for now := time.Duration(0); now != engine.Never; {
		step := e.Schedule(now)
		if len(step.Work) == 0 {
			now = e.Next(now)
			continue
		}
		row := schema.Step{Unix: testrun.Start + now.Seconds(), DoneUnix: testrun.Start + (now + step.Duration).Seconds()}
		for _, s := range sent {
			if s.request.Arrival <= now && !s.admitted {
				row.Waiting++
			}
		}
		for _, w := range step.Work {
			phase := map[bool]string{true: schema.PhasePrefill, false: schema.PhaseDecode}[w.Prefill]
			row.Requests = append(row.Requests, schema.Scheduled{ID: w.Request.ID, Phase: phase, New: w.New, Resumed: w.Resumed})
			if w.New {
				of[w.Request].admitted = true
				row.Waiting--
			}
		}
		if steps = append(steps, row); len(steps)%10 == 0 {
			snapshots = append(snapshots, schema.Snapshot{Unix: row.Unix, TotalBlocks: p.config.Blocks, FreeBlocks: e.Status().FreeBlocks})
		}
		now += step.Duration
		for _, r := range e.Complete() {
			if of[r].last = now; r.Generated == 1 {
				of[r].first = now
			}
		}
	}
	return steps, snapshots
}

// run returns the folder of what was sent, with the engines' logs if asked.
func (p *plant) run(t *testing.T, slo metrics.SLO, logs bool, edit func([]metrics.Record)) *folder.Run {
	run := testrun.New(t, 100, nil, testrun.SLO(slo))
	var records []metrics.Record
	for i, sent := range p.workers {
		if steps, snapshots := p.play(sent); logs {
			testrun.Write(t, run.Path(fmt.Sprintf("engine_%d.jsonl", i)), slices.Values(steps))
			testrun.Write(t, run.Path(fmt.Sprintf("kv_%d.jsonl", i)), slices.Values(snapshots))
		}
		for _, s := range sent {
			s.TTFT, s.TPOT, s.Cached = s.first.Seconds()-s.At, (s.last-s.first).Seconds()/float64(s.Output-1), s.request.Cached
			records = append(records, s.Record())
		}
	}
	if edit != nil {
		edit(records)
	}
	testrun.Write(t, run.Path(folder.RecordsFile), slices.Values(records))
	return run
}

// delay adds a second to the TTFT of every tenth record.
func delay(records []metrics.Record, also func(*metrics.Record)) {
	for i := 0; i < len(records); i += 10 {
		r := &records[i]
		*r.TTFTS++
		*r.FinishUnix++
		also(r)
	}
}

func TestPlantedCauses(t *testing.T) {
	testenv.Long(t)
	ttft, tpot := metrics.SLO{TTFTS: 0.3}, metrics.SLO{TPOTS: 0.015}
	for name, c := range map[string]struct {
		want      analysis.Cause
		slo       metrics.SLO
		needsLogs bool
		plant     func(*plant)
		edit      func([]metrics.Record)
	}{
		"errors": {want: analysis.Error, slo: ttft, edit: func(records []metrics.Record) {
			delay(records, func(r *metrics.Record) { testrun.Fail(r, "boom") })
		}},
		"a stalled client": {want: analysis.ClientLag, slo: ttft, edit: func(records []metrics.Record) {
			delay(records, func(r *metrics.Record) { r.DueUnix-- })
		}},
		"a stall after the engine": {want: analysis.Unknown, slo: ttft, edit: func(records []metrics.Record) {
			delay(records, func(*metrics.Record) {})
		}},
		"long first prompts": {want: analysis.LargeInput, slo: ttft, plant: func(p *plant) {
			for i := range 10 {
				p.send(turn{Session: p.session(), At: 0.3 + 6*float64(i), Input: 16_000, Output: 5}, 0)
			}
		}},
		"prompts so long that attention costs most": {want: analysis.LargeInput, slo: metrics.SLO{TTFTS: 5}, plant: func(p *plant) {
			p.config.Cost.Attention = 8 * time.Microsecond
			for i := range 600 {
				p.send(turn{Session: p.session(), At: float64(i) / 7, Input: 1200, Output: 2}, 0)
			}
			for i := range 6 {
				p.send(turn{Session: p.session(), At: 61 + 16*float64(i/2), Input: 45_000, Output: 2}, 1+i%2)
			}
		}},
		"a session that moves": {want: analysis.LostCache, slo: ttft, plant: func(p *plant) {
			// It grows on one worker, and then visits the others.
			for first := range 3 {
				session := p.session()
				for i := range 7 {
					worker := (first + max(0, i-4)) % 3
					p.send(turn{Session: session, Turn: i, At: 70 + float64(8*first+i), Input: 3200 * (i + 1), Expected: 3200 * i, Output: 5}, worker)
				}
			}
		}},
		"a burst of prompts on one worker": {want: analysis.Queue, slo: ttft, plant: func(p *plant) {
			for i := range 40 {
				p.send(turn{Session: p.session(), At: 20 + float64(i)/100, Input: 2000, Output: 5}, 1)
			}
		}},
		"a worker out of sequences": {want: analysis.Queue, slo: ttft, plant: func(p *plant) {
			p.config.MaxSeqs = 2
			for i := range 12 {
				p.send(turn{Session: p.session(), At: 20 + float64(i)/10, Input: 300, Output: 150}, 1)
			}
		}},
		"a pool that admits one at a time": {want: analysis.FullPool, slo: ttft, needsLogs: true, plant: func(p *plant) {
			p.config.Blocks = 300
			for i := range 8 {
				p.send(turn{Session: p.session(), At: 70 + float64(i)/5, Input: 3000, Output: 100}, 2)
			}
		}},
		"small prompts behind one that does not fit": {want: analysis.FullPool, slo: ttft, needsLogs: true, plant: func(p *plant) {
			// The first holds 60% of the pool.
			p.config.Blocks = 1000
			p.send(turn{Session: p.session(), At: 70, Input: 9300, Output: 400}, 2)
			p.send(turn{Session: p.session(), At: 71, Input: 9300, Output: 5}, 2)
			for i := range 12 {
				p.send(turn{Session: p.session(), At: 71.1 + float64(i)/10, Input: 100, Output: 5}, 2)
			}
		}},
		"a gateway that is slow for all": {want: analysis.OutsideEngine, slo: ttft, needsLogs: true, edit: func(records []metrics.Record) {
			for i := range records {
				records[i].DueUnix -= 2
				*records[i].DispatchUnix -= 2
				*records[i].TTFTS += 2
			}
		}},
		"replies that outgrow the pool": {want: analysis.FullPool, slo: metrics.SLO{TPOTS: 0.012}, needsLogs: true, plant: func(p *plant) {
			p.config.Blocks = 200
			for range 12 {
				p.send(turn{Session: p.session(), At: 70, Input: 100, Output: 500}, 2)
			}
		}},
		"a large batch, with tiny prefills in most steps": {want: analysis.LargeContext, slo: tpot, needsLogs: true, plant: func(p *plant) {
			p.config.Cost.Context = 2 * time.Millisecond
			for i := range 200 {
				p.send(turn{Session: p.session(), At: 72 + float64(i)/15, Input: 16, Output: 2}, 0)
			}
			for range 20 {
				p.send(turn{Session: p.session(), At: 70, Input: 1000, Output: 300}, 0)
			}
		}},
		"large batches on every worker": {want: analysis.LargeContext, slo: tpot, plant: func(p *plant) {
			p.config.Cost.Context = 2 * time.Millisecond
			for i := range 30 {
				p.send(turn{Session: p.session(), At: 70, Input: 1000, Output: 300}, i%3)
			}
		}},
		"a pause that piles replies up": {want: analysis.Unknown, slo: tpot, edit: func(records []metrics.Record) {
			for i := range records {
				if r := &records[i]; *r.DispatchUnix > testrun.Start+20 && *r.DispatchUnix < testrun.Start+30 {
					*r.FinishUnix = testrun.Start + 31
					*r.TPOTS = (*r.FinishUnix - *r.FirstTokenUnix) / 19
				}
			}
		}},
		"prefills beside decodes": {want: analysis.PrefillInterference, slo: tpot, plant: func(p *plant) {
			for i := range 10 {
				p.send(turn{Session: p.session(), At: 0.1 + 6*float64(i), Input: 8000, Output: 5}, 0)
			}
		}},
	} {
		for _, logs := range []bool{true, false} {
			if c.needsLogs && !logs {
				continue
			}
			t.Run(fmt.Sprintf("%s/logs=%t", name, logs), func(t *testing.T) {
				p := newPlant()
				if c.plant != nil {
					c.plant(p)
				}
				slow := analyze(t, p.run(t, c.slo, logs, c.edit), analysis.Inputs{}).SlowRequests
				if slow.Count < 5 || 10*slow.Causes[c.want] < 8*slow.Count {
					t.Errorf("want %v for at least 80%% of at least 5 misses, got %v", c.want, slow.Causes)
				}
			})
		}
	}
}

func TestStepLogsSplitTheFirstTokensTime(t *testing.T) {
	const gateway, skew = 0.2, 600.0
	for name, clockError := range map[string]float64{"on the client's clock": 0, "on a clock that is off": skew} {
		p := newPlant()
		p.config.MaxSeqs = 2
		for i := range 20 {
			p.send(turn{Session: p.session(), At: 20 + float64(i)/10, Input: 2000, Output: 100}, 1)
		}
		run := p.run(t, metrics.SLO{}, true, func(records []metrics.Record) {
			for i := range records {
				*records[i].DispatchUnix -= gateway + clockError
				*records[i].FinishUnix -= clockError
				*records[i].TTFTS += gateway
			}
		})
		run.Start(time.Unix(testrun.Start-int64(clockError)-1, 0))
		run.Ending.Unix -= clockError
		var queue, prefill, count float64
		for _, s := range slices.Concat(p.workers[:]...) {
			queue += (s.request.Started - s.request.Arrival).Seconds()
			prefill += (s.first - s.request.Started).Seconds()
			count++
		}
		got := analyze(t, run, analysis.Inputs{}).FirstToken
		near := func(got, want float64) bool { return math.Abs(got-want) < 0.01 }
		// A clock that is off cannot be told from a gateway, but the queue is the same.
		if !near(*got.QueueS, queue/count) || clockError == 0 && (!near(got.BeforeEngineS, gateway) || !near(*got.PrefillS, prefill/count)) {
			t.Errorf("%s: %g, %g and %g s; want %g, %g and %g", name, got.BeforeEngineS, *got.QueueS, *got.PrefillS, gateway, queue/count, prefill/count)
		}
	}
}
