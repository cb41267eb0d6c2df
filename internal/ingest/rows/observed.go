package rows

import (
	"time"

	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/workload"
	"github.com/turnload/turnload/metrics"
)

// Observations are what a recording or a log says of its server. A trace has no use for
// them, so they are gathered only for a Builder that is given a place for them.
type Observations struct {
	// Answers holds one for each row.
	Answers map[*Row]*Answer
	// Failures are the requests that ended without a token, and so have no row.
	Failures []*Failure
}

// An Ending is how a request ended.
type Ending struct {
	// Outcome is "" and HTTPStatus 0 where the log does not say.
	Outcome    schema.Outcome
	HTTPStatus int
}

// An Answer is what became of a row's request.
type Answer struct {
	Ending
	// TTFT may be workload.Unknown.
	TTFT time.Duration
	// Cached is the server's count, or negative.
	Cached int
	// InputCounted and OutputCounted report that the row has the server's lengths, and no estimates.
	InputCounted, OutputCounted bool
	// OutputBytes is the size of the reply's text, and 0 if that is not known.
	OutputBytes int

	// Ideal is what a cache that never evicts would have held when the request came.
	Ideal int
	// Resent is how much of the prompt would have been a hit without the client's Change.
	Resent int
	Change metrics.PrefixChange
	// UsageOnly reports that the log lacks the prompt's text.
	UsageOnly bool
}

// A Failure is a request that got no token.
type Failure struct {
	At Position
	Ending
	// Service may be workload.Unknown.
	Start, Service time.Duration
	Model          workload.Model
	// Near is its retry, or else the row before it in its session, or any there, or nil.
	Near *Row
	// Final reports that it is known not to have been sent again. FromPerson is set if it carried a person's message.
	Final, FromPerson bool
}

// AnswerTo returns the Answer of a row, for the caller to fill. It is nil unless there are Observations.
func (b *Builder) AnswerTo(r *Row) *Answer {
	if b.Observations == nil {
		return nil
	}
	if b.Observations.Answers[r] == nil {
		b.Observations.Answers[r] = &Answer{TTFT: workload.Unknown}
	}
	return b.Observations.Answers[r]
}
