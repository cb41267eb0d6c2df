// Package traffic turns the requests of a recording or a log into trace rows.
// Those have neither hash ids nor, often, sessions. Both are worked out here:
// from the hashed chunks of the prompts where there are any, and else from usage.
//
// No name or hash of the source reaches the rows, so a converted trace can be shared.
package traffic

import (
	"cmp"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/turnload/turnload/internal/ingest/recording"
	"github.com/turnload/turnload/internal/ingest/rows"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/workload"
)

// A Name stands for a session or a model. It is 0 for none.
type Name uint64

// NameOf returns the Name of some text.
func NameOf(text []byte) Name {
	if len(text) == 0 {
		return 0
	}
	return Name(xxhash.Sum64(text))
}

// A Call is one request to a model.
type Call struct {
	// Row has the times and lengths. A length may be wire.Unreported.
	*rows.Row
	// Cached is what the server took from its cache, or wire.Unreported.
	Cached int
	// OutputBytes is the size of the reply's text, and 0 if that is not known.
	OutputBytes int

	// Model is the number that the rows.Builder gave it.
	Model, Session, ParentSession Name
	// LooseSession marks a Session that may be new for each request, as a trace
	// id is. Prompts that continue each other overrule it.
	LooseSession bool
	// PartialOutput marks an Output that was logged before the reply had ended.
	PartialOutput bool
	// NewContext marks the first request after a compaction.
	NewContext bool
	// Summarizes marks the request for a compaction's summary.
	Summarizes bool
	// Dropped marks a call that has turned out not to be one.
	Dropped bool
	// Previous is the request that this one follows, if that is in another session, as after a fork.
	Previous *Call

	hashes  *hashes // nil if only usage is known
	session *session
}

// hashes are what a recording's row says of a prompt and its reply.
type hashes struct {
	prompt                            *part
	replyCalls, replyLines, userLines []recording.Hash
	billingLine                       recording.Hash
	// stored is set for a step in a history that the server keeps, and follows is the call of the step before.
	stored  *storedStep
	follows *Call

	// continues marks a prompt that repeats the reply of its call's Previous, and continued the call of that reply.
	continues, continued, answered, hasSideCall bool
}

// Merge drops another log entry of the same request, and takes from it what c lacks.
func (c *Call) Merge(other *Call) {
	other.Dropped = true
	if c.Input == wire.Unreported {
		c.Input = other.Input
	}
	if c.Output == wire.Unreported {
		c.Output = other.Output
	}
	if c.Cached == wire.Unreported {
		c.Cached = min(other.Cached, c.Input)
	}
	if c.hashes == nil && other.hashes != nil {
		c.hashes, c.OutputBytes = new(*other.hashes), other.OutputBytes
	}
	if c.Session == 0 || c.LooseSession && other.strictSession() != 0 {
		c.Session, c.ParentSession, c.LooseSession = other.Session, other.ParentSession, other.LooseSession
	}
	c.Model, c.Person = cmp.Or(c.Model, other.Model), cmp.Or(c.Person, other.Person)
}

// A Launch is what a parent's log says of a subagent.
type Launch struct {
	Parent Name
	Async  bool
}

// A Log gathers the calls of one trace.
type Log struct {
	builder  *rows.Builder
	calls    []*Call
	parts    map[recording.Hash]*part
	launches map[Name]Launch
	encoder  *recording.Encoder
	failures []failure
}

// NewLog returns a Log whose calls become rows of b.
func NewLog(b *rows.Builder) *Log {
	return &Log{builder: b, parts: map[recording.Hash]*part{}, launches: map[Name]Launch{}}
}

// Add adds a call of which nothing is known yet, for the caller to fill.
func (l *Log) Add(at rows.Position) *Call {
	c := &Call{Row: l.builder.Add(at), Cached: wire.Unreported}
	c.Input, c.Output = wire.Unreported, wire.Unreported
	l.calls = append(l.calls, c)
	return c
}

// Holds reports whether a call has been neither dropped nor rolled back with a bad row.
func (l *Log) Holds(c *Call) bool {
	return !c.Dropped && c.Number <= len(l.builder.Rows) && l.builder.Rows[c.Number-1] == c.Row
}

// Launched says how a subagent was launched.
func (l *Log) Launched(subagent Name, launch Launch) { l.launches[subagent] = launch }

// Unanswered takes the row of a request that got no token. Later rows may still build on its parts.
func (l *Log) Unanswered(row *recording.Row) {
	if prompt := l.addParts(row); prompt != nil {
		prompt.unanswered = true
	}
}

// SetHashes gives a call the prompt and reply of a recording's row. For a
// row that has been read before, c is nil: it may have other parts.
func (l *Log) SetHashes(c *Call, row *recording.Row) {
	prompt := l.addParts(row)
	if c != nil && prompt != nil {
		c.OutputBytes = row.OutputBytes
		c.hashes = &hashes{prompt: prompt, replyCalls: row.ReplyCalls, replyLines: row.ReplyLines, userLines: row.UserLines, billingLine: row.BillingLine}
		c.hashes.stored = l.storedOf(row, prompt)
	}
}

// SetText hashes a call's prompt and reply as the recorder would have.
func (l *Log) SetText(c *Call, prompt *wire.Conversation, reply wire.Message) {
	if l.encoder == nil {
		l.encoder = recording.NewEncoder(recording.Key{}) // its hashes never leave the Log
	}
	row := l.encoder.Encode(recording.Exchange{Conversation: prompt, Reply: reply, Usage: wire.NoUsage()})
	l.SetHashes(c, &row)
}

// defaultBlockSize is about the length of a chunk.
const defaultBlockSize = 64

// Finish gives the rows their sessions, missing lengths and hash ids.
func (l *Log) Finish(settings Settings) {
	b := l.builder
	l.calls = slices.DeleteFunc(l.calls, func(c *Call) bool { return !l.Holds(c) })
	slices.SortStableFunc(l.calls, inTimeOrder)
	b.Rows = b.Rows[:0]
	for i, c := range l.calls {
		c.Number, c.ModelNumber, b.Rows = i+1, workload.Model(c.Model), append(b.Rows, c.Row)
	}
	b.Trace.SecretModels = true
	b.Trace.BlockSize = cmp.Or(b.Trace.BlockSize, defaultBlockSize)

	var hashed, unhashed []*Call
	for _, c := range l.calls {
		if c.hashes != nil {
			hashed = append(hashed, c)
		} else {
			unhashed = append(unhashed, c)
		}
	}
	l.restoreHistories(hashed)
	l.measureParts(hashed)
	l.observeUsage()
	l.completeUsage()
	l.findSessions()
	rendered := l.prefixesFromChunks(hashed, settings)
	l.prefixesFromUsage(unhashed)
	l.observePrefixes(rendered)
	l.compareWithProvider()
	l.calls, l.parts, l.encoder, l.failures = nil, nil, nil, nil
}

// inTimeOrder orders calls by their start. An agent writes its turns in order, but a gateway's
// rows come in any, and may have whole seconds. There the turn that ends first, or is shorter, came first.
func inTimeOrder(a, b *Call) int {
	switch {
	case a.Start != b.Start:
		return cmp.Compare(a.Start, b.Start)
	case a.LooseSession && b.LooseSession:
		return cmp.Or(cmp.Compare(a.End(), b.End()), a.Input-b.Input, a.Output-b.Output, a.Cached-b.Cached, cmp.Compare(a.Session, b.Session))
	case a.LooseSession:
		return 1
	case b.LooseSession:
		return -1
	}
	return 0
}

// bytesPerToken is about what tokenizers make of English and code.
const bytesPerToken = 4

// completeUsage estimates reply lengths, and adds cached tokens to a count that leaves them out.
func (l *Log) completeUsage() {
	estimated, uncounted := 0, 0
	for _, c := range l.calls {
		if fromText := min(c.OutputBytes/bytesPerToken, workload.MaxTokens); c.Output == wire.Unreported || c.PartialOutput && fromText > c.Output {
			c.Output = fromText
			estimated++
		}
		if c.Input != wire.Unreported && c.Cached > c.Input {
			c.Input = min(c.Input+c.Cached, workload.MaxTokens)
			uncounted++
		}
	}
	l.builder.NoteCount(estimated, "reply lengths estimated at 4 bytes a token, for lack of a final count")
	l.builder.NoteCount(uncounted, "prompts to whose length the cached tokens were added, as those exceeded it")
}

// compareWithProvider sets the hit ratio that the server reported, and notes it beside the ideal one.
func (l *Log) compareWithProvider() {
	// Some servers leave a count of 0 out. One that has sent a 0 does not.
	sendsZero := slices.ContainsFunc(l.calls, func(c *Call) bool { return c.Cached == 0 })
	var input, cached, ideal float64
	seen, reported := workload.PrefixSet{}, false
	for _, c := range l.calls {
		hit := seen.Add(c.Prefix).Len() * l.builder.Trace.BlockSize
		if c.Cached != wire.Unreported || !sendsZero {
			input, cached, ideal = input+float64(c.Input), cached+float64(min(max(0, c.Cached), c.Input)), ideal+float64(hit)
		}
		reported = reported || c.Cached != wire.Unreported
	}
	if !reported || input == 0 {
		return
	}
	l.builder.Trace.ProviderHitRatio = new(cached / input)
	l.builder.Notef("the provider reported a hit ratio of %.3f, where the ideal one is %.3f", cached/input, ideal/input)
	if cached > ideal+0.05*input {
		cause := "the ideal cache starts empty, and holds only whole blocks of prompts"
		if len(l.parts) > 0 {
			cause += "; or the chat template needs " + l.builder.Names.SystemFirst + " or " + l.builder.Names.OldReasoning
		}
		l.builder.Notef("the provider's hit ratio is the higher: %s", cause)
	}
}
