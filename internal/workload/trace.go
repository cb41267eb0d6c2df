package workload

import (
	"cmp"
	"iter"
	"slices"
	"time"
)

// A Trace is a loaded workload. A reader fills the first group of fields and
// calls Build.
type Trace struct {
	// Name is what the user called the trace, and Digest the hex SHA-256 of
	// its uncompressed content.
	Name, Digest string
	Format       string
	// BlockSize is the tokens that one hash id covers, or 0 without ids.
	BlockSize int
	IDFormat  IDFormat
	// Sessionless marks a trace in which each row stands alone.
	Sessionless bool
	// Untimed marks a trace whose rows have no times, and so all start at 0.
	Untimed bool
	// Origin is the date of the first request, if the times are dates or Unix times.
	Origin time.Time
	// InWeek is how long after a Monday's midnight UTC it starts, if the trace keeps that in place of a date.
	InWeek *time.Duration
	// Models are the names of the recorded models. With SecretModels, no file may keep them.
	Models       []string
	SecretModels bool
	// People is how many the trace tells apart, or 0.
	People int
	// Sessions are the top-level ones. Build puts them in order of start.
	Sessions []*Session
	// ProviderHitRatio is the share of the input that the recorded server took from its cache, if it said.
	ProviderHitRatio *float64
	// Notes tell the user what the reader skipped or had to assume.
	Notes []string

	// Edited marks the result of Edit, which a file may not be able to hold.
	Edited bool
	// From and To are where a Period cut the trace, counted from its old start. Each is 0 if none did.
	From, To time.Duration
	// Served holds for each Model where its requests go, or is nil. Compaction is nil unless the trace comes from Compacted.
	Served     []Served
	Compaction *Compaction
	// Speed is what the recorded times have been divided by, or 0.
	Speed float64
	// Shrink divides every length when a turn is played; 1 leaves them.
	Shrink int
	// MaxOutput caps replies after shrinking; 0 leaves them.
	MaxOutput int
	// SharedPrefix is how many leading tokens, before shrinking, all prompts
	// have in common whatever their ids say.
	SharedPrefix int
}

// AllSessions yields every session, each followed by its subagents.
func (t *Trace) AllSessions() iter.Seq[*Session] {
	return func(yield func(*Session) bool) { walk(t.Sessions, yield) }
}

// AllTurns yields every turn that is not Past, session by session.
func (t *Trace) AllTurns() iter.Seq[*Turn] { return turnsOf(t.AllSessions()) }

// HighestNodeNumber returns the highest Number of any prompt's nodes.
func (t *Trace) HighestNodeNumber() (highest int) {
	seen := PrefixSet{}
	for session := range t.AllSessions() {
		for i := range session.Turns {
			seen.Add(session.Turns[i].Prefix)
		}
	}
	for node := range seen {
		highest = max(highest, node.Number)
	}
	return highest
}

// A Request is a turn with its session.
type Request struct {
	Session *Session
	*Turn
}

// InTimeOrder returns all requests by recorded start, and ties by session.
func (t *Trace) InTimeOrder() []Request {
	var requests []Request
	for session := range t.AllSessions() {
		for i := range session.Turns {
			requests = append(requests, Request{session, &session.Turns[i]})
		}
	}
	slices.SortStableFunc(requests, func(a, b Request) int { return cmp.Compare(a.Start, b.Start) })
	return requests
}

// Input returns the length of a turn's prompt as played.
func (t *Trace) Input(turn *Turn) int { return max(1, turn.Input/t.Shrink) }

// Output returns the length of a turn's reply as played.
func (t *Trace) Output(turn *Turn) int {
	if t.MaxOutput > 0 {
		return min(t.UncappedOutput(turn), t.MaxOutput)
	}
	return t.UncappedOutput(turn)
}

// UncappedOutput is Output without the cap of MaxOutput.
func (t *Trace) UncappedOutput(turn *Turn) int { return max(1, turn.Output/t.Shrink) }

// Position returns where a prefix ends in a prompt as played. Shrunk token j
// belongs to the block that held token (j+1)·Shrink−1, which keeps the share
// of every prefix; dividing the block size would not.
func (t *Trace) Position(prefix *Node) int { return prefix.Len() * t.BlockSize / t.Shrink }

// SharedTokens returns how much of a turn's prompt, as played, is also in
// other top-level sessions.
func (t *Trace) SharedTokens(turn *Turn) int {
	return t.leadingTokens(turn, func(node *Node) bool { return node.SessionTrees >= 2 })
}

// SystemPromptTokens returns how much of a turn's prompt, as played, is the
// system prompt, and so the same in every pass.
func (t *Trace) SystemPromptTokens(turn *Turn) int {
	return t.leadingTokens(turn, func(node *Node) bool { return node.SystemPrompt })
}

// leadingTokens returns the length, as played, of the longest prefix of a prompt that counts. SharedPrefix always does.
func (t *Trace) leadingTokens(turn *Turn, counts func(*Node) bool) int {
	node := turn.Prefix
	for node != nil && !counts(node) {
		node = node.Parent
	}
	return min(t.Input(turn), max(t.Position(node), t.SharedPrefix/t.Shrink))
}

// Totals are the sums over some sessions, with lengths as played.
type Totals struct {
	Sessions, Subagents, Requests int
	Input, Output                 int64
	MaxInput                      int
	// Span runs from the first request's recorded start to the last one's.
	Span time.Duration
	// Life adds up the lives of the top-level sessions.
	Life float64
	// End is when the last session ends if each starts at its recorded time.
	End time.Duration
}

// Totals sums the trace.
func (t *Trace) Totals() Totals {
	sum := Totals{Sessions: len(t.Sessions), Subagents: -len(t.Sessions)}
	for _, session := range t.Sessions {
		sum.Life += session.End.Seconds()
		sum.End = max(sum.End, session.Start+session.End)
		for range session.WithSubagents() {
			sum.Subagents++
		}
	}
	for turn := range t.AllTurns() {
		sum.Requests++
		sum.Input += int64(t.Input(turn))
		sum.Output += int64(t.Output(turn))
		sum.MaxInput = max(sum.MaxInput, t.Input(turn))
		sum.Span = max(sum.Span, turn.Start)
	}
	return sum
}
