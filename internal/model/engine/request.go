package engine

import "time"

// Generated token ids lie in [FirstToken, EndToken).
const (
	FirstToken = 1000
	EndToken   = 32000
)

// A Prefix is the hash of a sequence of tokens. The next token is a function
// of it, as at temperature 0, so whoever has a prompt's Prefix can write the
// reply and the engine need only say how far it has got.
type Prefix uint64

func (p Prefix) with(token uint32) Prefix {
	const golden = 0x9e3779b97f4a7c15
	p = (p + Prefix(token) + 1) * golden
	return p ^ p>>29
}

// Generate returns the token that follows p, and extends p by it.
func (p *Prefix) Generate() uint32 {
	token := FirstToken + uint32(*p>>32)%(EndToken-FirstToken)
	*p = p.with(token)
	return token
}

// A Role is a request's part in a disaggregated cluster.
type Role int

const (
	// Colocated is prefilled and decoded here.
	Colocated Role = iota
	// Export keeps its blocks when it has finished, until it is removed.
	Export
	// Import receives its prompt's KV from another engine.
	Import
)

type state int

const (
	gone state = iota
	waiting
	loading
	running
	ending
	held
)

// A Request is one prompt and its reply. It holds hashes, not tokens. Once
// added it belongs to the engine, and others only read it.
type Request struct {
	ID        string
	Role      Role
	Arrival   time.Duration
	Prompt    int
	MaxTokens int
	// Limit is the max_tokens of a request that lets its reply stop sooner. It is 0 with ignore_eos.
	Limit  int
	Prefix Prefix // of a prompt that was given as tokens

	Queued    time.Duration // when it reaches the queue
	Started   time.Duration // when it was first scheduled
	Generated int
	Blocks    int    // that it holds, cached or not
	Cached    int    // prompt tokens that were not computed here, however they came
	Loaded    int    // of those, how many came from outside the pool
	Source    Source // of the Loaded tokens

	state     state
	content   Content // of the prompt and the whole reply
	lastNode  *node   // ends the cached prefix that it uses; nil until it is admitted
	computed  int     // tokens whose KV is in the pool
	published int     // tokens whose blocks the caches have been offered
	preempted bool
	load      load
	loadEnd   time.Duration
	// nearlyFits says that it was last refused with room for its attention blocks.
	nearlyFits bool
	holding
	drafting
	overlapping
}

// NewRequest hashes a prompt, which is not empty. The prompt and maxTokens
// together must fit the pool.
func (c *Config) NewRequest(id string, prompt []uint32, maxTokens int) *Request {
	r := &Request{ID: id, Prompt: len(prompt), MaxTokens: maxTokens}
	length := len(prompt) + maxTokens
	r.content = make(Content, 0, length/c.HashUnit)
	prefix, unitEnd := Prefix(0), c.HashUnit
	for i := range length {
		if i < len(prompt) {
			prefix = prefix.with(prompt[i])
			r.Prefix = prefix
		} else {
			prefix.Generate()
		}
		if i+1 == unitEnd {
			r.content = r.content.Append(uint64(prefix), unitEnd)
			unitEnd += c.HashUnit
		}
	}
	return r
}

// NewSpanRequest is NewRequest for a prompt whose tokens are never made. The
// request takes the content over, and its reply is one span with the given name.
func NewSpanRequest(id string, prompt Content, replyName uint64, maxTokens int) *Request {
	length := prompt.Len()
	return &Request{ID: id, Prompt: length, MaxTokens: maxTokens, content: prompt.Append(replyName, length+maxTokens)}
}

// Finished reports whether the reply is whole.
func (r *Request) Finished() bool { return r.Generated == r.MaxTokens }

func (r *Request) length() int { return r.Prompt + r.Generated }
