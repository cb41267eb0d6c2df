package proxy

import (
	"bytes"
	"cmp"
	"io"
	"sync"

	"github.com/cespare/xxhash/v2"
	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/valyala/fastjson"

	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/openai"
	"github.com/turnload/turnload/internal/wire/serve"
	"github.com/turnload/turnload/internal/wire/sse"
	"github.com/turnload/turnload/internal/wire/transport"
)

const (
	// maxStored bounds the responses and conversations whose workers are known. One that is forgotten is routed as if new.
	maxStored = 1 << 17
	// maxStoredBlocks bounds their prompts, at 8 bytes a block. One that is forgotten is taken to miss the cache.
	maxStoredBlocks = 4 << 20
	// maxStoredAnswer bounds an event, or an unstreamed answer, in which an id is looked for.
	maxStoredAnswer = 16 << 20
)

// A storedHistory is a response or a conversation that only one worker has.
type storedHistory struct {
	holder  route.Place
	session string
	history history
	// Its blocks are the first blockCount of a chain.
	chain, blockCount int
}

// A storedIndex finds a storedHistory by its id. It is safe for concurrent use.
type storedIndex struct {
	mu      sync.Mutex
	entries *simplelru.LRU[uint64, storedHistory] // without their blocks
	// chains hold the blocks. A response extends the chain of the one before it, so that a session's turns share one.
	chains                 *simplelru.LRU[int, []uint64]
	lastChain, totalBlocks int
}

func newStoredIndex() *storedIndex {
	x := new(storedIndex)
	x.entries, _ = simplelru.NewLRU[uint64, storedHistory](maxStored, nil) // the size is above 0
	x.chains, _ = simplelru.NewLRU(maxStored, func(_ int, blocks []uint64) { x.totalBlocks -= cap(blocks) })
	return x
}

// find returns nil for an id that is empty or unknown.
func (x *storedIndex) find(id string) *storedHistory {
	if id == "" {
		return nil
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	s, known := x.entries.Get(xxhash.Sum64String(id))
	if !known {
		return nil
	}
	if blocks, held := x.chains.Peek(s.chain); held {
		s.history.blocks = blocks[:s.blockCount]
	}
	return &s
}

// add notes a history under each id that is not empty, and returns its chain. That is a new one unless it extends s.chain.
func (x *storedIndex) add(s storedHistory, ids ...string) (chain int) {
	x.mu.Lock()
	defer x.mu.Unlock()
	blocks := s.history.blocks
	// A block stands for all before it.
	if old, held := x.chains.Peek(s.chain); held && len(old) <= len(blocks) && old[len(old)-1] == blocks[len(old)-1] {
		x.chains.Remove(s.chain)
	} else {
		x.lastChain++
		s.chain = x.lastChain
	}
	if len(blocks) > 0 {
		x.chains.Add(s.chain, blocks)
		for x.totalBlocks += cap(blocks); x.totalBlocks > maxStoredBlocks; {
			x.chains.RemoveOldest()
		}
	}
	s.history.blocks, s.blockCount = nil, len(blocks)
	for _, id := range ids {
		if id != "" {
			x.entries.Add(xxhash.Sum64String(id), s)
		}
	}
	return s.chain
}

// followStored adds to a Responses request the history that it continues.
// It sets the request's watcher, if a later request may continue this one.
func (r *request) followStored(body *wire.Request, routed *route.Request) {
	var earlier storedHistory
	if before := r.stored.find(cmp.Or(body.Stored.PreviousResponse, body.Stored.Conversation)); before != nil {
		earlier, routed.Holder, routed.Session = *before, &before.holder, cmp.Or(routed.Session, before.session)
	}
	whole := earlier.history.continuedBy(body, r.config.BlockSize)
	routed.Prompt = whole.prompt()
	if body.Stored.NoStore && body.Stored.Conversation == "" {
		return
	}
	r.upstream = withHeader(r.upstream, "Accept-Encoding", "") // the id must be readable as it passes
	r.watcher = &storedWatcher{
		index: r.stored, decoder: &r.decoder, stored: storedHistory{session: routed.Session, history: whole, chain: earlier.chain},
		conversation: body.Stored.Conversation, blockSize: r.config.BlockSize, streamed: body.Stream,
		splitter: sse.Splitter{Limit: maxStoredAnswer},
	}
}

// passNewConversation relays a worker's answer to POST /conversations, and notes where that is.
func (p *Proxy) passNewConversation(call *serve.Call, answer *transport.Response, w *worker) {
	call.Stream(copyHeader(call, answer), func(client io.Writer) error {
		defer answer.Close()
		head, err := io.ReadAll(io.LimitReader(answer, 64<<10))
		p.stored.add(storedHistory{holder: route.Place{Index: w.index}}, fastjson.GetString(head, "id"))
		if err == nil {
			_, err = io.Copy(client, io.MultiReader(bytes.NewReader(head), answer))
		}
		return err
	})
}

// A storedWatcher reads a Responses answer, and adds it to the index before the client can name it.
type storedWatcher struct {
	index        *storedIndex
	decoder      *wire.Decoder
	stored       storedHistory
	conversation string
	blockSize    int
	streamed     bool

	splitter   sse.Splitter
	text       []byte // decoding overwrites what it is given
	event      wire.Event
	id         string
	replyBytes int
}

// read takes the next piece of the answer. What it cannot read holds no id.
func (w *storedWatcher) read(piece []byte) {
	if !w.streamed {
		if len(w.text) <= maxStoredAnswer && w.id == "" && len(piece) > 0 {
			w.text = append(w.text, piece...)
			if bytes.HasSuffix(bytes.TrimSpace(piece), []byte("}")) {
				w.decode(bytes.Clone(w.text))
			}
		}
		return
	}
	w.text = append(w.text[:0], piece...)
	for rest := w.text; len(rest) > 0; {
		var data []byte
		data, rest, _ = w.splitter.Next(rest)
		w.decode(data)
	}
}

func (w *storedWatcher) decode(data []byte) {
	if len(data) == 0 || wire.TooManyValues(data) || w.decoder.Decode(openai.Responses{}, data, &w.event) != nil {
		return
	}
	w.replyBytes += w.event.Size()
	if len(w.event.ID) == 0 {
		return
	}
	// The first event names the response, and the last one completes its history.
	w.id = cmp.Or(w.id, string(w.event.ID))
	answered := w.stored
	answered.history.prefix = w.stored.history.withUnknown(xxhash.Sum64String(w.id), partBytes+w.replyBytes, w.blockSize)
	w.stored.chain = w.index.add(answered, w.id, w.conversation)
}
