package fit

import (
	"slices"
	"time"

	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/setup"
)

// The flags of the costs that grow with the context. They decide an agent's times, and short prompts hardly show them.
const (
	contextTimeKey   = "context-time"
	attentionTimeKey = "attention-time"
	mixedTimeKey     = "mixed-context-time"
)

// A term is one cost that a fit can move.
type term struct {
	flag string
	in   func(*engine.Cost) *time.Duration
	// typical is its size for an 8B model on an H100, unless it is predicted. An optional term is 0 unless the data asks for it.
	typical             time.Duration
	optional, predicted bool
	// width is the change, in its unit, over which its slopes are taken. It is found at first use.
	width float64
}

func allTerms() []term {
	return []term{
		{flag: "step-time", in: func(c *engine.Cost) *time.Duration { return &c.Step }, typical: 6 * time.Millisecond},
		{flag: "expert-time", in: func(c *engine.Cost) *time.Duration { return &c.Experts }},
		{flag: "token-time", in: func(c *engine.Cost) *time.Duration { return &c.Token }, typical: 27 * time.Microsecond},
		{flag: contextTimeKey, in: func(c *engine.Cost) *time.Duration { return &c.Context }, typical: 49 * time.Microsecond},
		{flag: attentionTimeKey, in: func(c *engine.Cost) *time.Duration { return &c.Attention }, typical: 880 * time.Nanosecond},
		{flag: mixedTimeKey, in: func(c *engine.Cost) *time.Duration { return &c.MixedContext }, typical: 49 * time.Microsecond, optional: true},
		{flag: "request-time", in: func(c *engine.Cost) *time.Duration { return &c.Request }, typical: 5 * time.Millisecond, optional: true},
		{flag: "prompt-time", in: func(c *engine.Cost) *time.Duration { return &c.Prompt }, typical: time.Millisecond, optional: true},
	}
}

// termsOf returns the costs of a worker that are not given. With a model, each that is predicted starts there.
func termsOf(known *setup.Setup) []term {
	terms, worker := allTerms(), known.Cluster.Simulator
	for i := range terms {
		t := &terms[i]
		if cost := *t.in(&worker.Engine.Cost); worker.Prediction != nil && cost > 0 {
			t.typical, t.predicted, t.optional = cost, true, false
		}
	}
	return slices.DeleteFunc(terms, func(t term) bool { return t.typical == 0 || known.IsGiven(t.flag) })
}

// origin is the value at which a term starts.
func (t term) origin() float64 {
	if t.optional {
		return 0
	}
	return 1
}

func (t term) growsWithContext() bool { return t.flag == contextTimeKey || t.flag == attentionTimeKey }
