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

// A Role is a request's part in a split cluster.
type Role int

const (
	// Whole is prefilled and decoded here.
	Whole Role = iota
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

	Generated int
	Cached    int           // prompt tokens that were not computed here, however they came
	Started   time.Duration // when it was first scheduled

	state     state
	prefix    Prefix
	unit      int
	hashes    []Prefix // one for each whole hash unit
	blocks    []blockID
	computed  int // tokens whose KV is in the pool
	inherited int // of those, how many came from a cache or another engine
	published int // blocks that the caches have been offered
	preempted bool
	loadEnd   time.Duration
	loadFails bool
}

// NewRequest hashes a prompt, which is not empty. The prompt and maxTokens
// together must fit the pool.
func (c Config) NewRequest(id string, prompt []uint32, maxTokens int) *Request {
	r := &Request{ID: id, Prompt: len(prompt), MaxTokens: maxTokens, unit: c.HashUnit}
	r.hashes = make([]Prefix, 0, len(prompt)/r.unit+16)
	prefix, left := Prefix(0), r.unit
	for _, token := range prompt {
		prefix = prefix.with(token)
		left--
		if left == 0 {
			r.hashes, left = append(r.hashes, prefix), r.unit
		}
	}
	r.prefix = prefix
	return r
}

// Prefix returns the hash of the prompt and the reply so far.
func (r *Request) Prefix() Prefix { return r.prefix }

// Blocks returns the number of blocks that r holds.
func (r *Request) Blocks() int { return len(r.blocks) }

// Finished reports whether the reply is whole.
func (r *Request) Finished() bool { return r.Generated == r.MaxTokens }

func (r *Request) length() int { return r.Prompt + r.Generated }

func (r *Request) generate() {
	r.prefix.Generate()
	r.Generated++
	if r.length()%r.unit == 0 {
		r.hashes = append(r.hashes, r.prefix)
	}
}

// key names a group's object that ends at length end, a multiple of the hash unit.
func (r *Request) key(group, end int) key {
	return key(r.hashes[end/r.unit-1].with(uint32(group)))
}
