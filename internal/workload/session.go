package workload

import (
	"iter"
	"math"
	"time"
)

// Unknown stands for a duration that the trace does not record.
const Unknown time.Duration = -1

// Never is later than any time of a run.
const Never time.Duration = math.MaxInt64

// None stands for no turn where the index of one is expected.
const None = -1

// MaxTokens is the longest prompt or reply that a trace may hold.
const MaxTokens = 1 << 24

// A Turn is one request. A reader fills the first group of fields, and Build
// derives the rest.
type Turn struct {
	// ID is the trace's turn number, or the position from 1.
	ID int
	// ChatID is the trace's id for the request, or the row number from 1.
	ChatID string
	// Type is the trace's label for the request, if it has one.
	Type string
	// Input and Output are the recorded lengths in tokens.
	Input, Output int
	// Prefix covers the prompt's hash ids, and is nil if it has none.
	Prefix *Node
	// Parent is the index of the earlier turn of the session that this one
	// answers: the one before it, unless the conversation branches; or None.
	Parent int
	// Start is the recorded start. Readers may use any origin; Build moves
	// the trace's first start to 0.
	Start time.Duration
	// Service is how long the request took, or Unknown.
	Service time.Duration
	// Think is the recorded idle time between the previous turn's finish and
	// this one's start, or Unknown. It includes the time that subagents ran.
	Think time.Duration
	Model Model
	// Class is taken to be Subagent for a subagent's turn that says Main.
	Class Class
	// StartsTask marks a turn of a top-level session that carries a person's message.
	StartsTask bool

	// Wait is the time from the previous turn's finish to when this one is
	// due; with FromDispatch, from that turn's dispatch. For a first turn it
	// counts from the session's start.
	Wait         time.Duration
	FromDispatch bool
	// Awaits holds the indexes of the session's Children that must finish
	// first, and Remainder the wait after the last of them.
	Awaits    []int
	Remainder time.Duration
	// Continues reports that the prompt starts with its Parent's prompt and
	// has room for that turn's reply.
	Continues bool
	// LastContinuation is the index of the last turn that Continues this one, or None.
	LastContinuation int
	// Due and End put the turn on the trace's own timeline, counted from
	// the start of its top-level session: where it would fall on a server as
	// fast as the recorded one.
	Due, End time.Duration
	// Past marks a turn from before the start of a trace that Between has cut.
	// It is no part of the load, and is sent only to prime its session.
	Past bool
	// Summarizes marks a request for a summary that Compacted has added.
	Summarizes bool

	// EndsTask marks the last answer of a task, and Background a subagent's turn for which that does not wait.
	EndsTask, Background bool
	// Task counts the tasks of a top-level session from 1. It is 0 for a turn in none.
	Task int32
	// InTask is where the turn ends on a TaskClock, by the recorded durations.
	InTask time.Duration
}

// A Session is a conversation whose turns go one after the other. A reader
// fills the first group of fields, and Build derives the rest.
type Session struct {
	// ID is the trace's name for the session, or else its first ChatID.
	ID string
	// Turns are in time order. There is at least one.
	Turns []Turn
	// Children are the session's subagents.
	Children []*Session
	// Async marks a subagent for which its parent does not wait.
	Async bool
	// TasksUnknown marks a top-level session that does not tell its tasks, though others may.
	TasksUnknown bool
	// Person counts the trace's People from 1. It is 0 if unknown, and for a subagent.
	Person int32
	// SystemTokens is the length of its system prompt and tools, if the trace states it.
	SystemTokens int
	// Finish is when a subagent is recorded to have ended, on the clock of
	// Start. Build raises it to the end of the session's last request, so 0
	// will do where nothing more is known.
	Finish time.Duration

	// Trace is the trace that the session belongs to.
	Trace *Trace
	// Number tells the sessions of a trace apart, subagents included.
	Number int
	// Copy tells apart, from 1, the sessions that Copies made of one. It is 0 in other traces.
	Copy int
	// Start is the first recorded start of the session or any subagent.
	Start time.Duration
	// A subagent starts Delay after the dispatch of its parent's turn with index After,
	// or with FromFinish after that turn's finish; if After is None, after its parent's start.
	After      int
	Delay      time.Duration
	FromFinish bool
	// endsMidTask reports that the session has lost the end of its last task.
	endsMidTask bool
	// End is when the session and all its subagents are done, on the timeline
	// of Turn.Due. For a top-level session that is its life.
	End time.Duration
}

// WithSubagents yields the session and then all its subagents, at any depth.
func (s *Session) WithSubagents() iter.Seq[*Session] {
	return func(yield func(*Session) bool) { walk([]*Session{s}, yield) }
}

// AllTurns yields the turns of the session and of its subagents, unless they are Past.
func (s *Session) AllTurns() iter.Seq[*Turn] { return turnsOf(s.WithSubagents()) }

// walk yields each session and then its subagents, and reports whether it got through all.
func walk(sessions []*Session, yield func(*Session) bool) bool {
	for _, s := range sessions {
		if !yield(s) || !walk(s.Children, yield) {
			return false
		}
	}
	return true
}

func turnsOf(sessions iter.Seq[*Session]) iter.Seq[*Turn] {
	return func(yield func(*Turn) bool) {
		for s := range sessions {
			for i := range s.Turns {
				if !s.Turns[i].Past && !yield(&s.Turns[i]) {
					return
				}
			}
		}
	}
}
