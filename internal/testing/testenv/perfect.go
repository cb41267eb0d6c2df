package testenv

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
)

// A Perfect is a server that answers at once, from a prefix cache that never
// evicts. It shares no code with the product, so tests can check the product against it.
// Chat costs it one token a word and three a message.
type Perfect struct {
	URL string
	// Block is the size of the cache's blocks, 1 if unset.
	Block int
	// Forget keeps requests out of Requests, for runs that are too large.
	Forget bool
	// Before, if set, sees each request first, and returns true if it has answered.
	Before func(http.ResponseWriter, *http.Request, *Seen) bool

	mu       sync.Mutex
	prefixes map[uint64]struct{}
	requests []*Seen
}

// A Seen is a request that a Perfect got.
type Seen struct {
	Header         http.Header     `json:"-"`
	Prompt         []uint32        `json:"-"`
	Messages       []Message       `json:"messages"`
	MaxTokens      int             `json:"max_tokens"`
	ReturnTokenIDs bool            `json:"return_token_ids"`
	Body           json.RawMessage `json:"-"`
	// Reply and Text are what was generated.
	Reply []uint32 `json:"-"`
	Text  string   `json:"-"`
}

// A Message is one message of a chat.
type Message struct{ Role, Content string }

// decode takes the ids out of the body first, which is ten times as fast.
func (s *Seen) decode() error {
	head, rest, _ := bytes.Cut(s.Body, []byte(`"prompt":[`))
	ids, tail, found := bytes.Cut(rest, []byte("]"))
	if !found {
		return json.Unmarshal(s.Body, s)
	}
	s.Prompt = make([]uint32, 1, len(ids)/4+1)
	for _, c := range ids {
		if id := &s.Prompt[len(s.Prompt)-1]; c >= '0' && c <= '9' {
			*id = 10**id + uint32(c-'0')
		} else if c == ',' {
			s.Prompt = append(s.Prompt, 0)
		} else {
			return fmt.Errorf("%q in a list of ids", c)
		}
	}
	return json.Unmarshal(slices.Concat(head, []byte(`"prompt":null`), tail), s)
}

// Start serves p on loopback until the test ends, and returns it.
func (p *Perfect) Start(t testing.TB) *Perfect {
	server := httptest.NewServer(p)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	p.URL = server.URL
	return p
}

// Requests returns the requests so far, in the order in which they came.
func (p *Perfect) Requests() []*Seen {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.requests)
}

func (p *Perfect) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost {
		http.NotFound(w, r)
		return
	}
	seen := &Seen{Header: r.Header}
	seen.Body, _ = io.ReadAll(r.Body) // a cut body does not decode
	if err := seen.decode(); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	cached := p.generate(seen)
	if p.Before != nil && p.Before(w, r, seen) {
		return
	}
	ids := []byte("null")
	if seen.ReturnTokenIDs {
		ids, _ = json.Marshal(seen.Reply) // numbers always marshal
	}
	field := fmt.Sprintf(`"text":%q`, seen.Text)
	if seen.Messages != nil {
		field = fmt.Sprintf(`"delta":{"content":%q}`, seen.Text)
	}
	w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprintf(w, "data: {\"choices\":[{%s,\"token_ids\":%s,\"finish_reason\":\"length\"}]}\n\n", field, ids)
	fmt.Fprintf(w, "data: {\"choices\":[],\"usage\":{\"prompt_tokens\":%d,\"completion_tokens\":%d,\"prompt_tokens_details\":{\"cached_tokens\":%d}}}\n\ndata: [DONE]\n\n",
		len(seen.Prompt), seen.MaxTokens, cached)
}

// generate makes up a reply, and returns how much of the prompt was cached.
func (p *Perfect) generate(seen *Seen) (cached int) {
	var text strings.Builder
	for range seen.MaxTokens {
		word := fmt.Sprint(" w", rand.Uint32())
		text.WriteString(word)
		seen.Reply = append(seen.Reply, wordsToTokens(word)...)
	}
	seen.Text = text.String()
	if seen.Messages != nil {
		for _, m := range seen.Messages {
			seen.Prompt = append(seen.Prompt, wordsToTokens("<start> "+m.Role+" "+m.Content+" <end>")...)
		}
		seen.Prompt = append(seen.Prompt, wordsToTokens("<start> assistant")...)
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if p.prefixes == nil {
		p.prefixes = make(map[uint64]struct{})
	}
	if !p.Forget {
		p.requests = append(p.requests, seen)
	}
	hash, block := uint64(1), max(1, p.Block)
	for i, id := range slices.Concat(seen.Prompt, seen.Reply) {
		hash = (hash ^ hash>>29 ^ uint64(id)) * 0x9e3779b97f4a7c15
		if (i+1)%block != 0 {
			continue
		}
		if _, held := p.prefixes[hash]; !held {
			p.prefixes[hash] = struct{}{}
		} else if i < len(seen.Prompt) {
			cached = i + 1
		}
	}
	return cached
}

func wordsToTokens(text string) (tokens []uint32) {
	for word := range strings.FieldsSeq(text) {
		hash := fnv.New32a()
		hash.Write([]byte(word))
		tokens = append(tokens, 40_000+hash.Sum32()%100_000) // apart from any id of a prompt
	}
	return tokens
}
