// Package synth makes workloads that need no trace file.
package synth

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/turnload/turnload/internal/ingest/formats"
	"github.com/turnload/turnload/internal/ingest/rows"
	"github.com/turnload/turnload/internal/workload"
)

// Options are the fields of trace.SynthOptions, which explains them. Their names
// and their order are part of a synthetic trace's digest.
type Options struct {
	Profile      string
	Seed         uint64
	Sessions     int
	Rate         float64
	SystemPrompt int
	FirstMessage int
	Turns        float64
	MaxTurns     int
	NewTokens    int
	Output       int
	Think        time.Duration
	MaxContext   int
}

const (
	blockSize = 64
	// The limits on a synthetic workload, which is held in memory.
	maxRequests = 5_000_000
	maxBlocks   = 200_000_000
)

var errTooLarge = errors.New("the workload is beyond the limit of 5,000,000 requests, 200,000,000 distinct blocks or 20 years")

// BuiltIn returns the workload of a run that names no trace. Its seed does not follow
// the run's, so that runs with different seeds draw from one trace and can be compared.
func BuiltIn() (*workload.Trace, error) { return Agents(Options{Seed: 42}) }

// Agents makes a workload of agent sessions. The same options always make the same one.
func Agents(options Options) (*workload.Trace, error) {
	p, err := profileFor(options)
	if err != nil {
		return nil, err
	}
	s := synthesizer{Builder: rows.NewBuilder("built-in"), profile: p}
	s.Trace.BlockSize, s.Trace.Format = blockSize, "synthetic"
	arrivals := rand.New(rand.NewPCG(p.Seed, 0))
	start := time.Duration(0)
	for i := range p.Sessions {
		// A stream for each session keeps the first ones the same however many follow.
		s.random, s.people = rand.New(rand.NewPCG(p.Seed, uint64(i)+1)), rand.New(rand.NewPCG(^p.Seed, uint64(i)))
		if err := s.session(i+1, start); err != nil {
			return nil, err
		}
		start += seconds(arrivals.ExpFloat64() / p.Rate)
	}
	if err := s.Build(); err != nil {
		return nil, err
	}
	if p.Profile != agentProfile {
		s.Trace.Name += " " + p.Profile
	}
	s.Trace.Digest = fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%+v", p.Options)))
	return s.Trace, nil
}

// seconds returns a drawn time, to the millisecond.
func seconds(s float64) time.Duration {
	return workload.Scale(time.Second, s).Round(time.Millisecond)
}

// A synthesizer draws sessions into rows.
type synthesizer struct {
	*rows.Builder
	profile
	// people draws which turns start a task, and random all else.
	random, people *rand.Rand
	ids            []uint64
}

// A conversation is the state of one agent while its turns are drawn.
type conversation struct {
	id    string
	agent *rows.Subagent
	// Every prompt opens with systemTokens tokens, whose ids count from systemID.
	systemID     uint64
	systemTokens int
	last         *rows.Row
	turns        int
}

func (s *synthesizer) session(number int, start time.Duration) error {
	id := "s" + strconv.Itoa(number)
	main := conversation{id: id, systemTokens: s.SystemPrompt}
	score := s.random.NormFloat64()
	turns := min(s.MaxTurns, whole(s.turns.at(score)))
	score = s.correlation*score + math.Sqrt(1-s.correlation*s.correlation)*s.random.NormFloat64()
	launchAfter := workload.None
	if turns > 1 && s.subagentsEvery > 0 && number%s.subagentsEvery == s.subagentsEvery/2 {
		launchAfter = s.random.IntN(turns - 1)
	}
	resume := start
	for i := range turns {
		if i == 0 {
			s.open(&main, start, whole(s.firstMessage.at(score)))
			main.last.StartsTask, main.last.SystemTokens = true, int32(s.SystemPrompt)
		} else {
			s.answer(&main, resume)
		}
		resume = main.last.End()
		if i == launchAfter {
			resume = s.launch(id, resume)
		}
		if len(s.Rows) > maxRequests || s.NewIDs() > maxBlocks || resume >= workload.MaxTime {
			return errTooLarge
		}
	}
	return nil
}

// launch runs subagents side by side, and returns when the last one is done.
func (s *synthesizer) launch(parent string, start time.Duration) (finish time.Duration) {
	for i := range s.count(s.subagents) {
		child := conversation{
			id:       parent + "/agent" + strconv.Itoa(i+1),
			agent:    &rows.Subagent{Parent: parent},
			systemID: subagentSystemIDs, systemTokens: min(s.subagentSystem, s.MaxContext/2),
		}
		s.open(&child, start, s.count(s.subagentTask))
		for range s.count(s.subagentTurns) - 1 {
			s.answer(&child, child.last.End())
		}
		finish = max(finish, child.last.End())
	}
	return finish
}

// The ranges of made-up ids. The main system prompt's count from 0.
const (
	subagentSystemIDs = workload.MaxTokens / blockSize
	messageIDs        = 1_000_000
)

// open adds a turn whose prompt is the system prompt and a message, with no history.
func (s *synthesizer) open(c *conversation, start time.Duration, message int) {
	r := s.turn(c, start)
	r.Input = min(c.systemTokens+message, s.MaxContext-r.Output)
	s.ids = s.ids[:0]
	for block := range r.Input / blockSize {
		if block < c.systemTokens/blockSize {
			s.ids = append(s.ids, c.systemID+uint64(block))
		} else {
			s.ids = append(s.ids, s.NewID(messageIDs))
		}
	}
	r.Prefix = s.Tree.Insert(workload.Global, nil, s.ids)
}

// answer adds a turn that follows a pause from resume on.
func (s *synthesizer) answer(c *conversation, resume time.Duration) {
	last, pause := c.last, s.think
	if c.agent != nil {
		pause = s.subagentThink
	}
	pauseScore := s.random.NormFloat64()
	start := min(resume+seconds(pause.at(pauseScore)), workload.MaxTime)
	score := s.random.NormFloat64() + s.earlyBoost*math.Exp(-float64(c.turns)/10)
	input := last.Input + last.Output + whole(s.newTokens.at(score))
	switch kind := s.random.Float64(); {
	case input > s.MaxContext-s.longestReply(), s.compacts(last.Input):
		s.open(c, start, min(s.count(s.summary), max(1, (last.Input-c.systemTokens)/3)))
	case kind < s.trimShare:
		// The agent drops some of its recent history.
		r := s.turn(c, start)
		r.Input = last.Input - int(s.random.Float64()*float64(last.Input-c.systemTokens)/10)
		r.Prefix = s.Tree.Truncate(last.Prefix, r.Input/blockSize)
	default:
		kept := last.Prefix
		if kind < s.trimShare+s.rewriteShare {
			lost := s.random.Float64() * float64(last.Input-c.systemTokens)
			kept = s.Tree.Truncate(kept, (last.Input-int(lost))/blockSize)
		}
		r := s.turn(c, start)
		r.Input, r.Prefix = input, s.Extend(kept, input/blockSize, messageIDs)
	}
	c.last.Think = max(0, start-last.End())
	// After its subagents, an agent goes on with the same task.
	c.last.StartsTask = c.agent == nil && resume == last.End() && s.people.Float64() < s.fromPerson.at(pauseScore)
}

func (s *synthesizer) compacts(input int) bool {
	return input > s.compactFrom && input < s.compactTo && s.random.Float64() < s.compactShare
}

// turn adds a row with a reply, and leaves its prompt to the caller.
func (s *synthesizer) turn(c *conversation, start time.Duration) *rows.Row {
	r := s.Add(rows.Position{})
	r.Session, r.Subagent, r.Start = c.id, c.agent, start
	r.Output = min(s.count(s.output), s.longestReply())
	r.Service = s.firstToken + time.Duration(r.Output)*s.perToken
	c.last = r
	c.turns++
	return r
}

func (s *synthesizer) count(d distribution) int { return whole(d.draw(s.random)) }

// whole rounds a drawn value to a count of at least 1.
func whole(value float64) int { return int(max(1, min(value+0.5, workload.MaxTokens))) }

// MaxShapeRequests bounds the trace of a Shape. A run with a duration plays it again and again.
const MaxShapeRequests = 1_000_000

// A Shape stands in for a trace: single requests of one size, which share nothing.
type Shape struct {
	Input  int `json:"input_len" flag:"input-len" range:"1..16777216" arg:"tokens" help:"in place of a trace, send single requests of so many prompt tokens (also --isl)"`
	Output int `json:"output_len" flag:"output-len" range:"1..16777216" arg:"tokens" help:"and so many reply tokens (also --osl)"`
}

// Trace returns so many requests of the shape, and at least one.
func (s Shape) Trace(ctx context.Context, requests int) (*workload.Trace, error) {
	var text strings.Builder
	for id := range max(1, requests) {
		fmt.Fprintf(&text, `{"chat_id":%d,"parent_chat_id":-1,"timestamp":0,"input_length":%d,"output_length":%d}`+"\n", id+1, s.Input, s.Output)
	}
	name := fmt.Sprintf("%d tokens in and %d out", s.Input, s.Output)
	return formats.Read(ctx, name, strings.NewReader(text.String()), formats.Options{})
}
